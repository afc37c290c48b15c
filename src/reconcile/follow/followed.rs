//! The follower's state for one DaemonSet: on which nodes a run may make room, and why the other nodes cannot be
//! helped.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use super::{
    eviction_log::{EvictionLog, revision_of},
    status::FollowedStatus,
    trial::{Trial, bound_pod, trial},
};
use crate::{
    kubernetes::controller::revisions::Revisions,
    model::*,
    predict::Inputs,
    reconcile::{
        options::RunOptions,
        request::{LeaseSeen, NewEvent},
        run::first_pod_created,
    },
    simulate::room::{NoRoomCause, Unhelped},
};

/// How often the warning Event is repeated. The API server deletes Events after an hour by default.
const REPEAT_OF_WARNING: Duration = Duration::from_secs(1800);

#[derive(Default)]
pub(super) struct Followed {
    revision: Option<u32>,
    /// When we saw the template change. After a rollback the revision can have old pods, so their age does not show
    /// this.
    changed_at: Time,
    /// The nodes on which the scheduler has found the DaemonSet's pod unschedulable.
    pub stranded: BTreeSet<Text>,
    /// The nodes in `stranded` that cannot be helped, each with the reason and the time of that finding.
    pub unhelped: BTreeMap<Text, (Unhelped, Time)>,
    /// Nodes on which we have evicted, and whose pod is not bound yet.
    pub being_cleared: BTreeSet<Text>,
    pub manual_run_lease: ManualRunLease,
    pub last_run: Time,
    /// The last progress message about this DaemonSet, kept so that it is not repeated.
    pub last_note: String,
    /// The reason of the last Event about the DaemonSet's state, and when that Event was issued.
    announced: Option<(EventReason, Time)>,
    /// Since when every node in `stranded` has been in `unhelped`.
    all_unhelped_since: Option<Time>,
    /// The pods that a dry run has reported it would evict.
    pub planned: BTreeSet<Key>,
    pub evictions: usize,
    cleared_nodes: usize,
}

/// What we last read of the DaemonSet's own Lease, which a manual run of `make-room` or `pace` holds.
#[derive(Default)]
pub(super) struct ManualRunLease {
    pub read_at: Option<Time>,
    /// The Lease if it has a holder, and since when we have seen it unchanged.
    seen: Option<(LeaseSeen, Time)>,
}

/// The nodes that a run may claim.
#[derive(Default)]
pub(super) struct Selection {
    pub nodes: BTreeSet<Text>,
    /// The revision has yet to pass its trial, so the run clears only one node at a time.
    pub is_trial: bool,
}

impl ManualRunLease {
    pub fn record(&mut self, lease: Option<LeaseSeen>, now: Time) {
        self.read_at = Some(now);
        let since = self.seen.take().filter(|(seen, _)| Some(seen) == lease.as_ref()).map_or(now, |(_, since)| since);
        self.seen = lease.filter(|lease| !lease.holder.is_empty()).map(|lease| (lease, since));
    }

    /// Whether the Lease was held at the last read, and that read is less than a Lease duration old. The Lease is read
    /// only when there is work to do, so the last read may be long ago.
    pub fn was_held_lately(&self, now: Time) -> bool {
        self.is_held() && self.seen.as_ref().is_some_and(|(lease, _)| self.read_at > Some(now - lease.duration))
    }

    /// Whether the Lease was held at the last read. A Lease that has not been renewed for its duration belongs to a
    /// dead run, and counts as free.
    pub fn is_held(&self) -> bool {
        self.seen.as_ref().is_some_and(|(lease, since)| self.read_at < Some(*since + lease.duration))
    }
}

impl Followed {
    /// Updates the state from the cluster. Returns a progress message for each cleared node whose pod has been bound.
    pub fn update(&mut self, cluster: &Cluster, ds: &DaemonSet, stranded: BTreeSet<Text>, now: Time) -> Vec<String> {
        let revision = revision_of(ds);
        if self.revision.replace(revision).is_some_and(|before| before != revision) {
            (self.changed_at, self.announced) = (now, None);
            self.unhelped.clear();
            self.being_cleared.clear();
        }
        self.unhelped.retain(|node, _| stranded.contains(node));
        self.stranded = stranded;
        if self.stranded.is_empty() {
            self.planned.clear();
            self.last_note.clear();
        }
        let mut lines = Vec::new();
        self.being_cleared.retain(|node| {
            let has_its_pod = bound_pod(cluster, ds, node).is_some();
            if has_its_pod {
                self.cleared_nodes += 1;
                lines.push(format!("The pod is bound on {node}."));
            }
            !has_its_pod && cluster.node(node).is_some()
        });
        lines
    }

    /// Selects the stranded nodes that a run may claim. Nodes that are skipped because of a failed trial or a backoff
    /// are recorded in `unhelped`.
    pub fn select(&mut self, inputs: &Inputs, ds: &DaemonSet, log: &EvictionLog, options: &RunOptions) -> Selection {
        let clock = &inputs.clock;
        // Planning is expensive on a large cluster, so a node that could not be helped is skipped for a while.
        let is_refused = |node: &Text| {
            self.unhelped.get(node).is_some_and(|(_, at)| !clock.has_passed(*at + options.ask_again_after() * 2))
        };
        let mut nodes: BTreeSet<Text> = self.stranded.iter().filter(|node| !is_refused(node)).cloned().collect();
        if nodes.is_empty() || self.is_too_new(inputs, ds, options.revision_delay) {
            return Selection::default();
        }

        let revision = revision_of(ds);
        let is_proven = match trial(inputs, ds, log, options) {
            Trial::Passed => true,
            Trial::NotBegun => false,
            Trial::UnderWay => return Selection::default(),
            Trial::Failed(why) => {
                for node in &nodes {
                    self.note_unhelped(Unhelped::new(node, NoRoomCause::RevisionUnproven, &why), clock.now);
                }
                return Selection::default();
            }
        };

        nodes.retain(|node| match log.next_attempt(node, revision, options.batch_timeout) {
            Some(next) if !clock.has_passed(next) => {
                let why = format!("the room that was made there did not last, so the next try is at {next}");
                self.note_unhelped(Unhelped::new(node, NoRoomCause::BackingOff, why), clock.now);
                false
            }
            _ => true,
        });
        Selection { nodes, is_trial: !is_proven }
    }

    /// Whether the revision is younger than `delay`, counted from the template change or from its first pod, whichever
    /// is later.
    fn is_too_new(&self, inputs: &Inputs, ds: &DaemonSet, delay: Duration) -> bool {
        let revisions = Revisions::of(&inputs.cluster.revisions, ds);
        let own = inputs.cluster.pods().filter_map(Pod::as_daemon_pod).filter(|pod| pod.daemon.owner == ds.uid);
        let first_pod = first_pod_created(own.filter(|pod| revisions.is_current(pod.daemon)), inputs.clock.now);
        !delay.is_zero() && !inputs.clock.has_passed(self.changed_at.max(first_pod.unwrap_or_default()) + delay)
    }

    pub fn note_unhelped(&mut self, unhelped: Unhelped, now: Time) {
        if self.stranded.contains(&unhelped.node) {
            self.unhelped.insert(unhelped.node.clone(), (Unhelped { victims: Vec::new(), ..unhelped }, now));
        }
    }

    /// Returns an Event if the DaemonSet's state has changed, or if the last Event is due to be repeated.
    pub fn announcement(&mut self, key: &Key, options: &RunOptions, now: Time) -> Option<NewEvent> {
        let waiting = self.stranded.len() - self.unhelped.len();
        let first_unhelped = self.unhelped.values().next().filter(|_| waiting == 0);
        self.all_unhelped_since = first_unhelped.map(|_| self.all_unhelped_since.unwrap_or(now));
        let (reason, repeat, message) = match first_unhelped {
            // Wait a little before warning, since the scheduler may be about to retry the pod and bind it.
            Some(_) if self.all_unhelped_since > Some(now - options.ask_again_after()) => return None,
            Some((first, _)) => {
                let (nodes, Unhelped { node, why, .. }) = (count(self.unhelped.len(), "node"), first);
                (
                    EventReason::CannotHelp,
                    REPEAT_OF_WARNING,
                    format!("No room can be made now on {nodes}. On {node}, {why}."),
                )
            }
            None if waiting > 0 => {
                let (nodes, delay) = (count(waiting, "node"), age(options.revision_delay));
                let message = format!(
                    "The pod is Pending on {nodes}. Workload pods are evicted for it where the rules allow, once its \
                     revision is {delay} old."
                );
                (EventReason::Working, EventReason::REPEATED_EVERY, message)
            }
            None => return None,
        };
        if self.announced.is_some_and(|(last, at)| last == reason && now < at + repeat) {
            return None;
        }
        self.announced = Some((reason, now));
        Some(NewEvent { about: (Kind::DaemonSet, key.clone()), reason, message })
    }

    pub fn status(&self, key: &Key) -> FollowedStatus {
        let mut unhelped_nodes = BTreeMap::new();
        for (unhelped, _) in self.unhelped.values() {
            *unhelped_nodes.entry(unhelped.cause).or_default() += 1;
        }
        FollowedStatus {
            key: key.clone(),
            evictions: self.evictions,
            cleared_nodes: self.cleared_nodes,
            waiting_nodes: self.stranded.len() - self.unhelped.len(),
            unhelped_nodes,
            planned_evictions: self.planned.len(),
        }
    }
}

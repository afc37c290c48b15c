//! Counts pod starts and container restarts as the watch reports them, so that none falls between two scrapes.

use std::{collections::VecDeque, time::Duration};

use super::{Seat, Seen};
use crate::model::*;

/// The window in which starts count as simultaneous.
pub const RECENT: Duration = Duration::from_secs(60);

named_enum!(Cause { Create = "create", ScaleOut = "scale_out", Update = "update", Replace = "replace" });

#[derive(Clone, Debug, Default)]
pub struct Starts {
    by_daemonset: HashMap<Uid, Ledger>,
    /// Also counts DaemonSets that are gone, so that it never falls.
    pub cluster_total: [u64; 4],
    predecessors: HashMap<Seat, Predecessor>,
    /// When we saw a node join or change its labels or taints. Timestamps are too coarse to order a burst.
    node_changed: HashMap<Text, Time>,
}

#[derive(Clone, Debug, Default)]
struct Ledger {
    created: Option<Time>,
    total: [u64; 4],
    restarts: u64,
    recent: VecDeque<Start>,
    /// Successors of available pods that are not ready yet.
    starting: HashSet<Uid>,
}

#[derive(Clone, Debug)]
struct Start {
    at: Time,
    node: Text,
    /// `None` for a container restart.
    cause: Option<Cause>,
    /// For an update of an available pod: how many such were starting then, itself included.
    overlap: Option<usize>,
}

#[derive(Clone, Debug)]
struct Predecessor {
    revision_hash: Text,
    available: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct StartCounts {
    /// By [`Cause`].
    pub total: [u64; 4],
    pub recent: [u64; 4],
    pub restarts: u64,
    pub recent_restarts: u64,
    /// Nodes with a recent start or restart, leaving out updates within the budget. A loop on one node counts once.
    pub herd: usize,
    /// When the oldest recent start stops being recent.
    pub expires: Option<Time>,
}

fn owner<'a>(cluster: &'a Cluster, member: Member<'a>) -> Option<&'a DaemonSet> {
    in_namespace(&cluster.daemonsets, &member.pod.key.namespace).find(|ds| ds.uid == member.daemon.owner)
}

impl Predecessor {
    fn of(cluster: &Cluster, member: Member, now: Time) -> Self {
        let min_ready = owner(cluster, member).map(|ds| ds.min_ready).unwrap_or_default();
        let available = member.daemon.is_available(min_ready, now);
        Predecessor { revision_hash: member.daemon.origin.revision_hash.clone(), available }
    }
}

impl Starts {
    pub(super) fn pod_put(&mut self, cluster: &Cluster, old: Option<Member>, new: Member, seen: Seen, now: Time) {
        let node = new.pod.node.clone();
        let Some(old) = old else {
            let (cause, of_available) = self.cause_of(cluster, new, now);
            let at = if seen == Seen::Live { now } else { new.daemon.created };
            let ledger = self.by_daemonset.entry(new.daemon.owner).or_default();
            ledger.total[cause as usize] += 1;
            self.cluster_total[cause as usize] += 1;
            let overlap = of_available.then_some(ledger.starting.len() + 1);
            ledger.starting.extend((of_available && !new.daemon.ready).then_some(new.daemon.uid));
            return ledger.recent.push_back(Start { at, node, cause: Some(cause), overlap });
        };
        if new.daemon.ready {
            self.has_started(new);
        }
        if new.pod.deletion.is_some() {
            // Judged now, since a terminating pod soon stops being ready.
            self.pod_removed(cluster, old, now);
        }
        if new.daemon.restarts > old.daemon.restarts {
            let ledger = self.by_daemonset.entry(new.daemon.owner).or_default();
            ledger.restarts += u64::from(new.daemon.restarts - old.daemon.restarts);
            if seen == Seen::Live {
                ledger.recent.push_back(Start { at: now, node, cause: None, overlap: None });
            }
        }
    }

    fn has_started(&mut self, Member { daemon, .. }: Member) {
        self.by_daemonset.entry(daemon.owner).and_modify(|ledger| _ = ledger.starting.remove(&daemon.uid));
    }

    pub(super) fn pod_removed(&mut self, cluster: &Cluster, old: Member, now: Time) {
        self.has_started(old);
        if old.pod.deletion.is_none() && siblings(cluster, old).all(|other| !other.pod.is_live()) {
            self.predecessors.insert((old.daemon.owner, old.pod.node.clone()), Predecessor::of(cluster, old, now));
        }
    }

    fn cause_of(&mut self, cluster: &Cluster, new: Member, now: Time) -> (Cause, bool) {
        let remembered = self.predecessors.remove(&(new.daemon.owner, new.pod.node.clone()));
        let beside = || siblings(cluster, new).max_by_key(|other| other.pod.is_live());
        match remembered.or_else(|| beside().map(|other| Predecessor::of(cluster, other, now))) {
            Some(before) if before.revision_hash != new.daemon.origin.revision_hash => {
                (Cause::Update, before.available)
            }
            Some(_) => (Cause::Replace, false),
            None if self.node_came_later(cluster, new) => (Cause::ScaleOut, false),
            None => (Cause::Create, false),
        }
    }

    fn node_came_later(&self, cluster: &Cluster, new: Member) -> bool {
        // An object that its own watch has not reported yet is the newer one.
        let Some(daemonset) = owner(cluster, new) else { return false };
        let Some(node) = cluster.node(&new.pod.node) else { return true };
        // `pace create` relabels nodes that were there first.
        let held_back = daemonset.template.placement.gates().any(|gate| gate.operator == Operator::NotIn);
        let created = self.by_daemonset.get(&daemonset.uid).and_then(|ledger| ledger.created);
        node.created > daemonset.created || !held_back && self.node_changed.get(&node.name).copied() > created
    }

    pub(super) fn node_put(&mut self, old: Option<&Node>, new: &Node, now: Time) {
        if old.is_none_or(|old| old.labels != new.labels || old.taints != new.taints) {
            self.node_changed.insert(new.name.clone(), now);
        }
    }

    pub(super) fn node_removed(&mut self, name: &str) {
        self.node_changed.remove(name);
    }

    pub(super) fn daemonset_created(&mut self, uid: Uid, now: Time) {
        self.by_daemonset.entry(uid).or_default().created = Some(now);
    }

    pub(super) fn daemonset_removed(&mut self, uid: Uid) {
        self.by_daemonset.remove(&uid);
    }

    pub(super) fn expire(&mut self, cluster: &Cluster, now: Time) {
        let alive: HashSet<Uid> = cluster.daemonsets.values().map(|daemonset| daemonset.uid).collect();
        self.by_daemonset.retain(|uid, ledger| {
            ledger.recent.retain(|start| now < start.at + RECENT);
            ledger.recent.shrink_to(2 * ledger.recent.len());
            alive.contains(uid) || !ledger.recent.is_empty()
        });
        self.predecessors.retain(|(uid, node), _| alive.contains(uid) && cluster.node(node).is_some());
    }

    /// Recent starts by [`Cause`] in the whole cluster.
    pub fn cluster_recent(&self, now: Time) -> StartCounts {
        let mut all = StartCounts { total: self.cluster_total, ..StartCounts::default() };
        self.by_daemonset.values().flat_map(|ledger| &ledger.recent).for_each(|start| _ = all.count(start, now));
        all
    }

    /// Updates of available pods are orderly while no more than `budget` and `few` of them overlap.
    pub fn of(&self, daemonset: Uid, budget: usize, few: usize, now: Time) -> StartCounts {
        let Some(ledger) = self.by_daemonset.get(&daemonset) else { return StartCounts::default() };
        let mut counts = StartCounts { total: ledger.total, restarts: ledger.restarts, ..StartCounts::default() };
        let (mut herd, mut updates) = (HashSet::default(), HashSet::default());
        let recent: Vec<_> = ledger.recent.iter().filter(|start| counts.count(start, now)).collect();
        let orderly = recent.iter().all(|start| start.overlap <= Some(budget.max(few)));
        for start in recent.into_iter().filter(|start| !orderly || start.overlap.is_none()) {
            if start.cause == Some(Cause::Update) { &mut updates } else { &mut herd }.insert(&start.node);
        }
        if updates.len() > budget {
            herd.extend(updates);
        }
        StartCounts { herd: herd.len(), ..counts }
    }
}

impl StartCounts {
    /// Counts the start if it is recent, and says whether it is.
    fn count(&mut self, start: &Start, now: Time) -> bool {
        let ends = start.at + RECENT;
        if now >= ends {
            return false;
        }
        self.expires = Some(self.expires.map_or(ends, |sooner| sooner.min(ends)));
        match start.cause {
            Some(cause) => self.recent[cause as usize] += 1,
            None => self.recent_restarts += 1,
        }
        true
    }
}

/// The DaemonSet's other pods on the same node.
fn siblings<'a>(cluster: &'a Cluster, of: Member<'a>) -> impl Iterator<Item = Member<'a>> {
    let members = cluster.pods_on(&of.pod.node).iter().filter_map(Pod::member);
    members.filter(move |other| other.daemon.owner == of.daemon.owner && other.daemon.uid != of.daemon.uid)
}

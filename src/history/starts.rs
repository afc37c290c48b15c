//! Counts pod starts and container restarts as the watch reports them, so that none falls between two scrapes.

use std::{collections::VecDeque, time::Duration};

use super::{DaemonSetOnNode, updates::Updates};
use crate::{
    kubernetes::kubelet::{BACKOFF_RESET, has_crashed_repeatedly},
    model::*,
};

/// The window in which starts count as simultaneous.
const RECENT: Duration = Duration::from_secs(60);

named_enum!(StartCause { Create = "create", ScaleOut = "scale_out", Update = "update", Replace = "replace" });

/// How we learnt of a change.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Seen {
    /// A watch reported the change, so it has just happened.
    Live,
    /// A relist showed the change, so it happened at some time while the watch was down.
    Late,
}

#[derive(Clone, Debug, Default)]
pub struct Starts {
    pub updates: Updates,
    by_daemonset: HashMap<Uid, StartLog>,
    /// All starts in the cluster, indexed by [`StartCause`]. It includes deleted DaemonSets, so that the counter never
    /// falls.
    cluster_total: [u64; 4],
    /// The pod that last left each node, kept until its replacement is created.
    predecessors: HashMap<DaemonSetOnNode, Predecessor>,
    /// When we saw each node join, or change its labels or taints. The objects' own timestamps are in whole seconds,
    /// which is too coarse to tell whether the node or the DaemonSet came first.
    node_changed: HashMap<Text, Time>,
}

#[derive(Clone, Debug, Default)]
struct StartLog {
    /// When we saw the DaemonSet appear.
    created: Option<Time>,
    total: [u64; 4],
    restarts: u64,
    recent: VecDeque<Start>,
    /// New pods that have replaced an available pod in an update, and are not Ready yet.
    starting: HashSet<Uid>,
}

#[derive(Clone, Debug)]
struct Start {
    at: Time,
    node: Text,
    /// `None` for a container restart.
    cause: Option<StartCause>,
    /// Set only if the pod replaced an available pod in an update: how many such pods were not Ready yet at that
    /// moment, this one included.
    overlap: Option<u32>,
    /// The pods per minute that `pace` had announced on the DaemonSet at that moment, if it was running.
    paced_rate: Option<usize>,
}

/// The pod that a new pod replaces on its node.
#[derive(Clone, Debug)]
struct Predecessor {
    revision_hash: Text,
    available: bool,
    /// The pod was in a crash loop, so it does not count as working even if it was available at that moment.
    is_between_crashes: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct StartCounts {
    /// `total` and `recent` count pod starts, indexed by [`StartCause`]. Recent means within the last minute.
    pub total: [u64; 4],
    pub recent: [u64; 4],
    pub restarts: u64,
    pub recent_restarts: u64,
    /// The number of nodes with a recent start or restart, apart from the orderly ones that [`Starts::of_daemonset`]
    /// leaves out. A crash loop on one node counts once.
    pub herd: usize,
    /// When the oldest recent start stops being recent.
    pub expires: Option<Time>,
}

impl Starts {
    pub(super) fn pod_created(&mut self, cluster: &Cluster, pod: DaemonPod, seen: Seen, now: Time) {
        let predecessor = self.take_predecessor(cluster, pod, now);
        let cause = match &predecessor {
            Some(before) if before.revision_hash != pod.daemon.meta.revision_hash => StartCause::Update,
            Some(_) => StartCause::Replace,
            None if self.node_came_later(cluster, pod) => StartCause::ScaleOut,
            None => StartCause::Create,
        };
        self.cluster_total[cause as usize] += 1;
        let log = self.by_daemonset.entry(pod.daemon.owner).or_default();
        log.total[cause as usize] += 1;

        let at = if seen == Seen::Live { now } else { pod.daemon.created.min(now) };
        if let (StartCause::Update, Some(before)) = (cause, &predecessor) {
            self.updates.note(pod, before.available && !before.is_between_crashes, at);
        }

        let mut overlap = None;
        if cause == StartCause::Update && predecessor.is_some_and(|before| before.available) {
            overlap = Some(log.starting.len() as u32 + 1);
            if !pod.daemon.ready {
                log.starting.insert(pod.daemon.uid);
            }
        }
        let paced_rate = owner(cluster, pod).and_then(|ds| ds.paced_rate).map(usize::from);
        log.recent.push_back(Start { at, node: pod.node.clone(), cause: Some(cause), overlap, paced_rate });
    }

    pub(super) fn pod_updated(&mut self, cluster: &Cluster, old: DaemonPod, new: DaemonPod, seen: Seen, now: Time) {
        if new.daemon.ready {
            self.stop_waiting_for(new);
        }
        if new.deletion.is_some() {
            // Record the pod's availability as its deletion begins, since a terminating pod soon stops being Ready.
            self.pod_removed(cluster, old, now);
        }
        if new.daemon.restarts > old.daemon.restarts {
            let log = self.by_daemonset.entry(new.daemon.owner).or_default();
            log.restarts += u64::from(new.daemon.restarts - old.daemon.restarts);
            if seen == Seen::Live {
                log.recent.push_back(Start {
                    at: now,
                    node: new.node.clone(),
                    cause: None,
                    overlap: None,
                    paced_rate: None,
                });
            }
        }
    }

    pub(super) fn pod_removed(&mut self, cluster: &Cluster, pod: DaemonPod, now: Time) {
        self.stop_waiting_for(pod);
        if pod.deletion.is_none() && siblings(cluster, pod).all(|other| !other.is_live()) {
            self.predecessors.insert((pod.daemon.owner, pod.node.clone()), Predecessor::of(cluster, pod, now));
        }
    }

    fn stop_waiting_for(&mut self, pod: DaemonPod) {
        if let Some(log) = self.by_daemonset.get_mut(&pod.daemon.owner) {
            log.starting.remove(&pod.daemon.uid);
        }
    }

    /// Finds the pod that `pod` replaces: the one that last left the node, or else one that is still there, as with
    /// `maxSurge`.
    fn take_predecessor(&mut self, cluster: &Cluster, pod: DaemonPod, now: Time) -> Option<Predecessor> {
        self.predecessors.remove(&(pod.daemon.owner, pod.node.clone())).or_else(|| {
            let sibling = siblings(cluster, pod).max_by_key(|other| other.is_live())?;
            Some(Predecessor::of(cluster, sibling, now))
        })
    }

    /// Whether the pod's node joined, or may have become eligible, after the DaemonSet was created. That makes the
    /// start a scale-out.
    fn node_came_later(&self, cluster: &Cluster, pod: DaemonPod) -> bool {
        // If the pod arrives before its DaemonSet or its node, the object that is still missing must be the newer one.
        let Some(daemonset) = owner(cluster, pod) else { return false };
        let Some(node) = cluster.node(&pod.node) else { return true };
        if node.created > daemonset.created {
            return true;
        }
        // `pace create` lets pods in by relabelling existing nodes, and that is not a scale-out.
        let is_held_back = daemonset.template.spec.placement.gates().any(|gate| gate.operator == Operator::NotIn);
        let created = self.by_daemonset.get(&daemonset.uid).and_then(|log| log.created);
        !is_held_back && self.node_changed.get(&node.name).copied() > created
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

    /// Forgets the starts that are not recent any more, and the entries for deleted DaemonSets and nodes.
    pub fn expire(&mut self, cluster: &Cluster, now: Time) {
        let alive: HashSet<Uid> = cluster.daemonsets.values().map(|daemonset| daemonset.uid).collect();
        self.by_daemonset.retain(|uid, log| {
            log.recent.retain(|start| start.is_recent(now));
            log.recent.shrink_to(2 * log.recent.len());
            alive.contains(uid) || !log.recent.is_empty()
        });
        self.predecessors.retain(|(uid, node), _| alive.contains(uid) && cluster.node(node).is_some());
        self.updates.expire(now);
    }

    /// How many starts are stored, recent or not.
    #[cfg(test)]
    pub fn held(&self) -> usize {
        self.by_daemonset.values().map(|log| log.recent.len()).sum()
    }

    pub fn of_cluster(&self, now: Time) -> StartCounts {
        let mut counts = StartCounts { total: self.cluster_total, ..StartCounts::default() };
        for start in self.by_daemonset.values().flat_map(|log| &log.recent).filter(|start| start.is_recent(now)) {
            counts.add(start);
        }
        counts
    }

    /// Counts one DaemonSet's starts. `budget` is its `maxUnavailable` or `maxSurge` as a number of pods, and
    /// `harmless` is the largest number of pods that is never a herd.
    ///
    /// Three kinds of start are left out of the herd. Updates of available pods are left out if at most
    /// `budget.max(harmless)` of the new pods were waiting to become Ready at any one time. The remaining updates are
    /// left out if they are on at most `budget` nodes. Starts by `pace` are left out while they keep to its rate.
    pub fn of_daemonset(&self, daemonset: Uid, budget: usize, harmless: usize, now: Time) -> StartCounts {
        let Some(log) = self.by_daemonset.get(&daemonset) else { return StartCounts::default() };
        let mut counts = StartCounts { total: log.total, restarts: log.restarts, ..StartCounts::default() };
        let recent = || log.recent.iter().filter(|start| start.is_recent(now));
        let is_orderly = recent().filter_map(|start| start.overlap).all(|pods| pods as usize <= budget.max(harmless));

        let paced_starts = recent().filter(|start| start.paced_rate.is_some()).count();

        let (mut herd, mut updated) = (HashSet::default(), HashSet::default());
        for start in recent() {
            counts.add(start);
            if start.paced_rate.is_some_and(|rate| paced_starts <= rate) {
                continue;
            }
            if start.cause != Some(StartCause::Update) {
                herd.insert(&start.node);
            } else if start.overlap.is_none() || !is_orderly {
                updated.insert(&start.node);
            }
        }
        if updated.len() > budget {
            herd.extend(updated);
        }
        StartCounts { herd: herd.len(), ..counts }
    }
}

impl Start {
    fn is_recent(&self, now: Time) -> bool {
        now < self.at + RECENT
    }
}

impl StartCounts {
    fn add(&mut self, start: &Start) {
        let ends = start.at + RECENT;
        self.expires = Some(self.expires.map_or(ends, |sooner| sooner.min(ends)));
        match start.cause {
            Some(cause) => self.recent[cause as usize] += 1,
            None => self.recent_restarts += 1,
        }
    }
}

impl Predecessor {
    fn of(cluster: &Cluster, pod: DaemonPod, now: Time) -> Self {
        let min_ready = owner(cluster, pod).map(|ds| ds.min_ready).unwrap_or_default();
        let available = pod.daemon.is_available(min_ready, now);
        let has_crashed_lately = pod.daemon.last_crash().is_some_and(|exit| now < exit.finished_at + BACKOFF_RESET);
        let is_between_crashes = has_crashed_lately && has_crashed_repeatedly(pod.daemon);
        Predecessor { revision_hash: pod.daemon.meta.revision_hash.clone(), available, is_between_crashes }
    }
}

fn owner<'a>(cluster: &'a Cluster, pod: DaemonPod<'a>) -> Option<&'a DaemonSet> {
    cluster.daemonsets.in_namespace(&pod.pod.key.namespace).find(|ds| ds.uid == pod.daemon.owner)
}

/// The DaemonSet's other pods on the same node.
fn siblings<'a>(cluster: &'a Cluster, of: DaemonPod<'a>) -> impl Iterator<Item = DaemonPod<'a>> {
    let pods = cluster.pods_on(&of.node).iter().filter_map(Pod::as_daemon_pod);
    pods.filter(move |other| other.daemon.owner == of.daemon.owner && other.daemon.uid != of.daemon.uid)
}

#[cfg(test)]
mod tests;

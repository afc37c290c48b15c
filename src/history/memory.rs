//! The timers and other state that one analysis hands to the next.

use std::{collections::BTreeMap, time::Duration};

use crate::model::*;

/// A DaemonSet's UID and a node's name.
pub type DaemonSetOnNode = (Uid, Text);

/// Each analysis starts with an empty memory and copies over only the entries that still apply, so a problem that has
/// ended is forgotten.
#[derive(Clone, Debug, Default)]
pub struct AnalysisMemory {
    /// Since when the DaemonSet has had no running pod on the node.
    pub uncovered: HashMap<DaemonSetOnNode, Time>,
    /// Since when the DaemonSet's pod on the node has been crashing or not Ready, after it had started.
    pub unhealthy: HashMap<DaemonSetOnNode, Time>,
    /// Since when the node has been NotReady because this DaemonSet, its network agent, does not work there.
    pub not_ready: HashMap<DaemonSetOnNode, Time>,
    /// The nodes on which the pod of the DaemonSet's current revision fails.
    pub failures: HashMap<DaemonSetOnNode, FailureMemory>,
    /// Since when the scheduler's decision on a pod has contradicted our prediction, by the pod's UID.
    pub contradicted: HashMap<Uid, Time>,
    /// Since when an alert's condition has held, by the alert's identity.
    pub conditions: HashMap<String, Time>,
    /// Each DaemonSet's `FailedCreate` event. It is kept here while pods are missing, because events expire.
    pub refusals: HashMap<Uid, Refusal>,
    pub rollouts: HashMap<Uid, RolloutMemory>,
    pub pools: BTreeMap<Text, PoolMemory>,
}

/// How the current revision fails on one node. The times are by our clock, which may differ from the kubelet's.
#[derive(Clone, Debug)]
pub struct FailureMemory {
    /// The digest of the template that fails.
    pub digest: Text,
    /// The most recent reason for the failure.
    pub reason: Reason,
    pub since: Time,
    /// When the pod was last down, or last restarted a container.
    pub last_seen: Time,
    pub restarts: u32,
    /// Whether the old pod that the failing pod replaced was working. `None` if there was no old pod, or we cannot
    /// tell.
    pub old_pod_worked: Option<bool>,
}

/// The rollout of the template that has this `digest`.
#[derive(Clone, Debug)]
pub struct RolloutMemory {
    pub digest: Text,
    pub began: Time,
    /// The revision has reached every node. Pods that fail afterwards do not reset this.
    pub complete: bool,
}

/// What a node pool's nodes looked like, kept so that a pool that is scaled to zero can still be judged.
#[derive(Clone, Debug)]
pub struct PoolMemory {
    pub samples: Vec<NodeSample>,
    /// Since when the pool has had no node.
    pub empty_since: Option<Time>,
}

impl AnalysisMemory {
    /// Pauses the timers of problems for `blind`, a period in which we could not see the cluster, by moving their
    /// start later.
    pub fn skip(&mut self, blind: Duration) {
        let per_node =
            self.uncovered.values_mut().chain(self.unhealthy.values_mut()).chain(self.not_ready.values_mut());
        let timers = per_node.chain(self.contradicted.values_mut());
        for since in timers.chain(self.conditions.values_mut()) {
            *since = *since + blind;
        }
        for failure in self.failures.values_mut() {
            (failure.since, failure.last_seen) = (failure.since + blind, failure.last_seen + blind);
        }
    }
}

//! The operator's choices that shape an analysis.

use std::time::Duration;

use crate::model::*;

pub const DEFAULT_POOL_LABELS: [&str; 10] = [
    "scheduling.cast.ai/node-template",
    "karpenter.sh/nodepool",
    "karpenter.sh/provisioner-name",
    "eks.amazonaws.com/nodegroup",
    "alpha.eksctl.io/nodegroup-name",
    "cloud.google.com/gke-nodepool",
    "kubernetes.azure.com/agentpool",
    "agentpool",
    "kops.k8s.io/instancegroup",
    "node.kubernetes.io/instance-type",
];

#[derive(Clone, Debug)]
pub struct Settings {
    /// The node labels that may name a node's pool. The first one that a node has counts.
    pub pool_labels: Vec<String>,
    /// How long a node counts as new after it has joined or become Ready.
    pub node_grace: Duration,
    /// The utilization above which Cluster Autoscaler keeps a node.
    pub scale_down_threshold: f64,
    /// The namespaces to report on. Empty means all.
    pub namespaces: Vec<String>,
    pub excluded_namespaces: Vec<String>,
    /// The keys of the DaemonSet labels that are copied into reports and alerts.
    pub daemonset_labels: Vec<String>,
    /// Whether to keep the pod headroom of every node, and not only of the worst nodes.
    pub all_pod_headroom: bool,
    pub thresholds: Thresholds,
}

/// The values of the `--alert.*` flags. A hold is how long a condition must last before its alert fires.
#[derive(Clone, Debug)]
pub struct Thresholds {
    pub critical_hold: Duration,
    pub warning_hold: Duration,
    pub drift_ratio: f64,
    pub drift_cpu: i64,
    pub drift_memory: i64,
    pub herd_pods: usize,
    pub herd_min_pods: usize,
    pub herd_ratio: f64,
    pub preempted_pods: usize,
    pub preemption_window: Duration,
}

impl Thresholds {
    /// The hold of `DaemonSetRevisionFailing`: two fifths of the critical hold, so 2 minutes by default. It is shorter
    /// because the rollout keeps spreading the failure.
    pub fn revision_hold(&self) -> Duration {
        self.critical_hold / 5 * 2
    }

    pub fn is_herd(&self, pods: usize, eligible: usize) -> bool {
        pods >= self.herd_pods || (pods >= self.herd_min_pods && pods as f64 >= self.herd_ratio * eligible as f64)
    }

    /// How many pods to replace at once: a tenth of the eligible nodes, rounded up, or fewer if that would be a herd.
    pub fn herd_free_limit(&self, eligible: usize) -> usize {
        (1..=eligible.div_ceil(10)).rfind(|pods| !self.is_herd(*pods, eligible)).unwrap_or(1)
    }

    /// Whether an edit that starts `burst` pods at once is a herd that the update strategy's `budget` did not ask for.
    pub fn is_herd_risk(&self, burst: usize, budget: usize, eligible: usize) -> bool {
        burst > budget && self.is_herd(burst, eligible)
    }
}

impl Settings {
    pub fn reports(&self, daemonset: &DaemonSet) -> bool {
        let listed = |list: &[String]| list.iter().any(|namespace| **namespace == *daemonset.key.namespace);
        !daemonset.ignored
            && (self.namespaces.is_empty() || listed(&self.namespaces))
            && !listed(&self.excluded_namespaces)
    }
}

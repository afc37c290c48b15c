//! Tells a pool's permanent taints from those that come and go.
//!
//! It covers `KnownEphemeralTaints` of Karpenter 1.14, and `utils/taints` of Cluster Autoscaler 1.36.

use crate::model::*;

/// The taints that Kubernetes itself sets under `node.kubernetes.io/`. The prefix alone is not enough, since people
/// also put permanent taints there.
const CONDITION_TAINTS: [&str; 8] = [
    "not-ready",
    "unreachable",
    "unschedulable",
    "memory-pressure",
    "disk-pressure",
    "pid-pressure",
    "network-unavailable",
    "out-of-service",
];

/// Whether the taint is meant to be removed once the node has started up. `karpenter` is the node's NodePool, if it has
/// one.
pub fn is_startup_taint(taint: &Taint, karpenter: Option<&KarpenterPool>) -> bool {
    ["startup-taint.", "ignore-taint.", "readiness.k8s.io/", "nidhogg.uswitch.com/"]
        .iter()
        .any(|prefix| taint.key.starts_with(prefix))
        || taint.key.ends_with("/agent-not-ready")
        || matches!(
            &*taint.key,
            "karpenter.sh/unregistered"
                | "node.cloudprovider.kubernetes.io/uninitialized"
                | "node.cluster.x-k8s.io/uninitialized"
                | "cni.istio.io/not-ready"
        )
        || karpenter.is_some_and(|pool| pool.startup_taints.iter().any(|startup| startup.key == taint.key))
}

/// Returns the taints that a new node of the pool would keep too, sorted.
pub(super) fn lasting_taints<'a>(node: &'a Node, karpenter: Option<&KarpenterPool>) -> Vec<&'a Taint> {
    let is_temporary = |taint: &Taint| {
        taint.key.strip_prefix("node.kubernetes.io/").is_some_and(|name| CONDITION_TAINTS.contains(&name))
            || ["node.cloudprovider.kubernetes.io/", "status-taint."].iter().any(|prefix| taint.key.starts_with(prefix))
            || matches!(
                &*taint.key,
                "DeletionCandidateOfClusterAutoscaler"
                    | "NodeWithImpairedVolumes"
                    | "node.cluster.x-k8s.io/outdated-revision"
            )
            || taint.announces_deletion()
            || is_startup_taint(taint, karpenter)
    };
    let mut taints: Vec<_> = node.taints.iter().filter(|taint| !is_temporary(taint)).collect();
    taints.sort();
    taints
}

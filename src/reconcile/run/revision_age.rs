//! Delays evictions until Karpenter knows the size of the new revision's pod. Karpenter sizes a new node by each
//! DaemonSet's newest pod, and looks at those pods once a minute. If an evicted pod's replacement needs a node sooner,
//! that node can be too small for the new revision.

use std::time::Duration;

use crate::{model::*, predict::Judge, simulate::room::Clearing};

/// Whether a node that Karpenter adds for a clearing's replacement pods would have room for the new revision.
pub(super) enum NewNodes {
    /// A new node would have the right size, or the question does not arise.
    Fit,
    /// The revision's first pod is younger than `--revision-delay`.
    TooEarly,
    /// The revision has no pod yet.
    NoPodYet,
}

/// The latest time at which the oldest of these pods can have been created. Kubernetes cuts timestamps to whole
/// seconds, so a second is added.
pub fn first_pod_created<'a>(pods: impl Iterator<Item = DaemonPod<'a>>, now: Time) -> Option<Time> {
    pods.map(|pod| pod.daemon.created.unless_far_ahead_of(now) + Time::TIMESTAMP_STEP).min()
}

pub(super) fn new_nodes(judge: &Judge, clearing: &Clearing, delay: Duration) -> NewNodes {
    let (cluster, clock, daemonset) = (judge.inputs.cluster, &judge.inputs.clock, judge.daemonset);
    let is_of_karpenter = |node: &Node| node.labels.get("karpenter.sh/nodepool").is_some();
    let has_karpenter = || cluster.keys(Kind::KarpenterPool).next().is_some() || cluster.nodes().any(is_of_karpenter);
    let asks_for_a_node = clearing.victims.iter().any(|victim| victim.replacement.may_need_new_node());
    if delay.is_zero() || !asks_for_a_node || !has_karpenter() {
        return NewNodes::Fit;
    }
    match first_pod_created(daemonset.pods.iter().copied().filter(|pod| daemonset.is_current(*pod)), clock.now) {
        Some(created) if clock.has_passed(created + delay) => NewNodes::Fit,
        Some(_) => NewNodes::TooEarly,
        None => NewNodes::NoPodYet,
    }
}

//! Finds the nodes that went down soon after they got a DaemonSet's new pod, since an agent can take its node down.

use std::time::Duration;

use crate::{
    history::{FailureMemory, SUSPECT_FOR},
    model::*,
    predict::{DaemonSetInfo, DaemonSetNode, Inputs},
};

/// The kubelet first reports a pod as not Ready within this time of accepting it. So a later transition to not Ready
/// means that the pod had been Ready.
pub(super) const FIRST_REPORT: Duration = Duration::from_secs(5);

/// Nodes also go down for unrelated reasons, so fewer outages than this prove little.
const MIN_DOWNED_NODES: usize = 3;

#[derive(Clone, Copy)]
pub struct Outages {
    /// How many nodes went down after they got the new pod, including those that have since been deleted.
    pub downed: usize,
    /// How many nodes got the new pod, including the `downed` ones.
    pub reached: usize,
}

impl Outages {
    pub fn of(inputs: &Inputs, daemonset: &DaemonSetInfo) -> Outages {
        let has_new_pod =
            |node: &&DaemonSetNode| node.own_pods.iter().any(|pod| pod.bound && daemonset.is_current(*pod));
        let is_down = |node: &&DaemonSetNode| pod_that_preceded_outage(inputs, daemonset, node).is_some();
        let lost = lost_nodes(inputs, daemonset).count();
        Outages {
            downed: daemonset.nodes.iter().filter(is_down).count() + lost,
            reached: daemonset.nodes.iter().filter(has_new_pod).count() + lost,
        }
    }

    /// Whether at least half of the nodes that got the new pod went down.
    pub fn affect_half_of_updated_nodes(self) -> bool {
        self.downed > 0 && 2 * self.downed >= self.reached
    }

    /// Whether too many nodes went down for it to be a coincidence.
    pub fn are_significant(self) -> bool {
        self.affect_half_of_updated_nodes() && self.downed >= MIN_DOWNED_NODES
    }
}

/// Returns the failure of the current revision that the previous analysis found on the node.
pub(super) fn remembered_failure<'i>(
    inputs: &'i Inputs,
    daemonset: &DaemonSetInfo,
    node: &Text,
) -> Option<&'i FailureMemory> {
    let failures = &inputs.history.last_analysis()?.failures;
    if failures.is_empty() {
        return None;
    }
    failures.get(&(daemonset.uid, node.clone())).filter(|earlier| earlier.digest == daemonset.template.digest)
}

/// Returns the nodes that went down with the new pod and were then deleted. They are remembered because automatic node
/// repair would otherwise erase the evidence.
pub fn lost_nodes<'i>(
    inputs: &'i Inputs,
    daemonset: &'i DaemonSetInfo,
) -> impl Iterator<Item = (&'i Text, &'i FailureMemory)> {
    let remembered = inputs.history.last_analysis().into_iter().flat_map(|previous| &previous.failures);
    let lost = remembered.filter(|((owner, node), failure)| {
        failure.reason == Reason::NodeNotReady
            && *owner == daemonset.uid
            && failure.digest == daemonset.template.digest
            && inputs.cluster.node(node).is_none()
            && !inputs.clock.has_passed(failure.last_seen + SUSPECT_FOR)
    });
    lost.map(|((_, node), failure)| (node, failure))
}

/// Returns the new pod that started on the node shortly before the node went down. A removal that was announced, for
/// example by a taint, is not an outage.
pub(super) fn pod_that_preceded_outage<'a>(
    inputs: &Inputs,
    daemonset: &DaemonSetInfo,
    node: &DaemonSetNode<'a>,
) -> Option<DaemonPod<'a>> {
    if node.node.readiness == Readiness::Ready || node.state == NodeState::Virtual {
        return None;
    }
    // An autoscaler may taint a node for removal after it has died. The outage still counts if we saw it before the
    // taint.
    let earlier = remembered_failure(inputs, daemonset, node.name());
    if node.node.is_being_removed() && earlier.is_none_or(|earlier| earlier.reason != Reason::NodeNotReady) {
        return None;
    }
    let down_since = node.node.readiness_since.unless_far_ahead_of(inputs.clock.now);
    let preceded = |pod: &DaemonPod| {
        let has_started = pod.is_running() || pod.started.is_some();
        // A dead kubelet starts no pods, so a pod that started did so before the outage, whatever the timestamps say. A
        // NotReady node must have been Ready before, which a joining node has not.
        let was_up_then = node.node.readiness == Readiness::Unknown
            || (down_since >= pod.daemon.created && down_since > node.node.created + FIRST_REPORT);
        has_started && was_up_then && down_since < pod.daemon.created + SUSPECT_FOR
    };
    node.own_pods.iter().copied().filter(|pod| daemonset.is_current(*pod)).find(preceded)
}

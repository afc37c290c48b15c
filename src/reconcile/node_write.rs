//! Works out how claiming, cordoning or releasing changes a node. Each change starts from a fresh read of the node and
//! is written with that read's resourceVersion, so two runs never hold the same node.

use crate::model::*;

#[derive(Clone, Debug)]
pub enum NodeWrite {
    /// Claims the node, and cordons it if `cordon` is set. `takes_over` is the dead run's claim that this one replaces.
    Claim {
        claim: NodeClaim,
        cordon: bool,
        takes_over: Option<NodeClaim>,
    },
    Release {
        holder: Text,
    },
}

/// Everything that a run writes on a node, apart from the gate labels of `pace`.
#[derive(Clone, Debug, PartialEq)]
pub struct NodeMarks {
    pub claim: Option<NodeClaim>,
    /// The DaemonSet whose run has cordoned the node. Only such a cordon is lifted when the claim is released.
    pub cordoned_for: Option<Key>,
    pub cordoned: bool,
}

impl NodeMarks {
    pub fn of(node: &Node) -> NodeMarks {
        NodeMarks {
            claim: node.claim.as_deref().cloned(),
            cordoned_for: node.cordoned_for.clone(),
            cordoned: node.cordoned,
        }
    }
}

/// The node's claim. A node that has only the `cordoned-for` annotation, as older releases of this program leave it,
/// counts as having a claim without a holder.
pub fn claim_on(node: &Node) -> Option<NodeClaim> {
    let of_cordon = |Key { namespace, name }| NodeClaim { namespace, daemonset: name, ..NodeClaim::default() };
    node.claim.as_deref().cloned().or_else(|| node.cordoned_for.clone().map(of_cordon))
}

/// Whether this is a live workload pod that does not finish by itself. If many such pods leave a cordoned node,
/// somebody is probably draining it.
pub(super) fn is_long_running(pod: &Pod) -> bool {
    pod.is_workload() && pod.bound && pod.is_live() && !pod.info.eviction.runs_once
}

impl NodeWrite {
    /// Whether [`NodeWrite::applied_to`] looks at the node's pods.
    pub fn needs_pods(&self, node: &Node) -> bool {
        matches!(self, NodeWrite::Release { .. }) && node.cordoned && node.cordoned_for.is_some()
    }

    /// Returns the marks that the node should have after this write, and the reason if a release leaves the cordon in
    /// place. Returns `None` if a claim fails because the node's present claim is not the expected one.
    ///
    /// `is_cordon_ours` is false once somebody has lifted our cordon and set one of their own.
    pub fn applied_to(
        &self,
        node: &Node,
        pods: &[Pod],
        is_cordon_ours: bool,
    ) -> Option<(NodeMarks, Option<&'static str>)> {
        let (present, mut marks) = (claim_on(node), NodeMarks::of(node));
        match self {
            NodeWrite::Claim { claim, cordon, takes_over } => {
                let is_ours = present.as_ref().is_some_and(|present| present.holder == claim.holder);
                if !is_ours && present != *takes_over {
                    return None;
                }
                if marks.cordoned_for.is_some() || (*cordon && !node.cordoned) {
                    marks.cordoned_for = Some(claim.daemonset_key());
                }
                marks.cordoned |= cordon;
                marks.claim = Some(claim.clone());
                Some((marks, None))
            }
            NodeWrite::Release { holder } => {
                let Some(claim) = present.filter(|claim| claim.holder == *holder) else { return Some((marks, None)) };
                let mut why_left = None;
                if self.needs_pods(node) {
                    why_left = why_cordon_stays(node, pods, &claim, is_cordon_ours);
                    marks.cordoned = why_left.is_some();
                }
                Some((NodeMarks { claim: None, cordoned_for: None, ..marks }, why_left))
            }
        }
    }
}

/// Why our cordon must stay when the node is released, if it must. `kubectl drain` and `kubectl cordon` write nothing
/// to a node that is cordoned already, so a drain can only be inferred from the pods that have gone.
fn why_cordon_stays(node: &Node, pods: &[Pod], claim: &NodeClaim, is_cordon_ours: bool) -> Option<&'static str> {
    let gone = claim.staying_pods.saturating_sub(pods.iter().filter(|pod| is_long_running(pod)).count());
    if !is_cordon_ours {
        Some("somebody else has cordoned it since")
    } else if node.is_being_removed() {
        Some("it is being removed")
    } else if gone > claim.staying_pods / 2 {
        Some("most of its other pods have gone, as in a drain")
    } else {
        None
    }
}

//! The types in which the [`Judge`](super::Judge) gives its results.

use std::fmt;

use serde::Serialize;

use super::DaemonSetNode;
use crate::model::*;

/// Whether the DaemonSet would have a running pod on a node. All code that acts or gives advice relies on this answer.
#[derive(Clone, Debug)]
pub enum Answer<'a> {
    Runs { preempts: bool },
    DoesNotRun(Reasons),
    NotKnown { why: Doubt<'a>, preempts: bool },
}

/// Why the answer for a node is not known.
#[derive(Clone, Debug)]
pub enum Doubt<'a> {
    /// This Pending pod may be given the room first.
    Rival(&'a Pod),
    NotModelled(String),
    /// The node is dead or virtual.
    Node(NodeState),
}

impl fmt::Display for Doubt<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Doubt::Rival(pod) => write!(f, "the Pending pod {} may take the room first", pod.key),
            Doubt::NotModelled(what) => write!(f, "not modelled: {what}"),
            Doubt::Node(state) => write!(f, "the node is {state}, so the new pod cannot be judged"),
        }
    }
}

impl Answer<'_> {
    /// Whether the pod is blocked, or runs only because the scheduler evicts others.
    pub fn meets_an_obstacle(&self) -> bool {
        matches!(
            self,
            Answer::DoesNotRun(_) | Answer::Runs { preempts: true } | Answer::NotKnown { preempts: true, .. }
        )
    }

    /// Whether the pod is blocked only for reasons that evicting other pods could remove.
    pub fn lacks_only_room(&self) -> bool {
        matches!(self, Answer::DoesNotRun(reasons) if reasons.are_resolvable_by_eviction())
    }
}

/// Counts of the answers over all nodes, used to summarise how a change would go.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    /// Nodes on which the pod would be blocked, or would evict others.
    pub obstructed: usize,
    pub not_known: usize,
}

impl Tally {
    pub fn fits_everywhere(self) -> bool {
        self.obstructed == 0 && self.not_known == 0
    }
}

/// The next pod's verdict and headroom on one node. This is cheap enough to compute for every node, unlike the victims
/// and explanations that [`Judge::describe`](super::Judge::describe) adds.
pub struct NodeOutcome<'a> {
    pub node: &'a DaemonSetNode<'a>,
    pub verdict: Verdict,
    pub reasons: Reasons,
    /// What the pod requests on this node.
    pub request: &'a Resources,
    pub headroom: Resources,
    /// The scheduler would preempt other pods for this one, even if the kubelet then rejects it.
    pub evicts: bool,
}

impl NodeOutcome<'_> {
    /// The largest request that would fit.
    pub fn room(&self, resource: &str) -> i64 {
        self.headroom.get(resource).saturating_add(self.request.get(resource))
    }

    /// A sort key that puts the worst node first: by verdict, then by [`NodeOutcome::share_left`].
    pub fn rank(&self) -> (Verdict, i64) {
        (self.verdict, self.share_left())
    }

    /// The smallest ratio of headroom to allocatable among the requested resources, in billionths. For example, 100m
    /// left of 4 cores is 25,000,000.
    pub fn share_left(&self) -> i64 {
        let allocatable = &self.node.node.allocatable;
        let requested = self.headroom.iter().filter(|left| self.request.get(left.0) > 0);
        let billionths = |left: Amount| (1e9 * left.1 as f64 / allocatable.get(left.0).max(1) as f64) as i64;
        requested.map(billionths).min().unwrap_or_default()
    }
}

/// A [`NodeOutcome`] with its victims and explanations, for display and for JSON.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct NodeVerdict {
    pub node: Text,
    pub nodepool: Text,
    pub verdict: Verdict,
    pub reasons: Reasons,
    /// `None` if a pod on the node cannot be decoded.
    pub headroom: Option<Resources>,
    pub victims: Vec<Key>,
    /// The shortfalls, who holds a port, what is not modelled, or why the node is left out.
    pub details: Vec<String>,
}

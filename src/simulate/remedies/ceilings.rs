//! Computes the largest request that fits on every node, as the nodes are and after replacing the fullest.

use serde::Serialize;

use super::empty_node::EmptyNodeFit;
use crate::{model::*, predict::Judge};

/// For each resource, the largest effective request that fits on every node without evictions.
#[derive(Clone, Debug, Serialize)]
pub struct Ceiling {
    /// How many of the tightest nodes are replaced by empty ones first.
    pub nodes_replaced: usize,
    /// The names of the replaced nodes. They are the same for every resource.
    pub nodes: Vec<Text>,
    pub request: Resources,
}

/// The ceilings after replacing 0, 1, 5 and 10 nodes. Empty if no node needs a pod, or one has a pod that is
/// unreadable.
pub fn ceilings(judge: &Judge) -> Vec<Ceiling> {
    let mut outcomes: Vec<_> = judge.outcomes().iter().filter(|outcome| outcome.node.needs_pod()).collect();
    if outcomes.is_empty() || outcomes.iter().any(|outcome| outcome.node.has_unreadable_pod) {
        return Vec::new();
    }
    outcomes.sort_by_cached_key(|outcome| outcome.share_left());
    let mut when_empty = EmptyNodeFit::new(judge.next, &judge.index.scheduler);
    let mut ceilings = Vec::new();
    for nodes_replaced in [0, 1, 5, 10].into_iter().filter(|replaced| *replaced <= outcomes.len()) {
        let (replaced, kept) = outcomes.split_at(nodes_replaced);
        let mut request = judge.next.request().clone();
        for Amount(resource, _) in judge.next.request().iter().filter(|amount| amount.0 != PODS) {
            let on_new_nodes = replaced.iter().map(|outcome| {
                when_empty.on(outcome.node).headroom().get(resource).saturating_add(outcome.request.get(resource))
            });
            let least = on_new_nodes.chain(kept.iter().map(|outcome| outcome.room(resource))).min();
            request.set(resource, least.unwrap_or(0).max(0));
        }
        let nodes = replaced.iter().map(|outcome| outcome.node.name().clone()).collect();
        ceilings.push(Ceiling { nodes_replaced, nodes, request });
    }
    ceilings
}

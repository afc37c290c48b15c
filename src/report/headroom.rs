//! Computes a DaemonSet's headroom over its nodes, and a node's headroom over its DaemonSets.

use std::collections::BTreeMap;

use crate::{
    kubernetes::dra::class_supplying,
    model::*,
    predict::{ClusterIndex, DaemonSetNode, IndexedNode, NodeOutcome},
};

/// Returns the smallest pod headroom, overall and by pool. If a node has a pod that cannot be decoded, its pool's
/// figure and the overall figure are withheld.
pub(super) fn smallest_headroom(
    pools: &[Text],
    outcomes: &[NodeOutcome],
) -> (Option<Resources>, BTreeMap<Text, Resources>) {
    let mut smallest: Vec<Option<Resources>> = vec![None; pools.len()];
    let mut is_withheld = vec![false; pools.len()];
    for NodeOutcome { node, headroom, .. } in outcomes.iter().filter(|outcome| outcome.node.needs_pod()) {
        lower(&mut smallest[node.pool], headroom);
        if node.has_unreadable_pod {
            is_withheld[node.pool] = true;
        }
    }
    let (mut overall, mut by_pool) = (None, BTreeMap::new());
    for (position, headroom) in smallest.into_iter().enumerate() {
        if let Some(headroom) = headroom
            && !is_withheld[position]
        {
            lower(&mut overall, &headroom);
            by_pool.insert(pools[position].clone(), headroom);
        }
    }
    if is_withheld.contains(&true) { (None, by_pool) } else { (overall, by_pool) }
}

/// Returns the node with the least headroom, and how many other nodes tie with it. Returns `None` unless that headroom
/// is under a tenth of the node's allocatable.
pub(super) fn tight_limiting_node(outcomes: &[NodeOutcome], resource: &str) -> Option<(Text, usize)> {
    let counted = || outcomes.iter().filter(|outcome| outcome.node.needs_pod());
    let least = counted().min_by_key(|outcome| outcome.headroom.get(resource))?;
    let headroom = least.headroom.get(resource);
    let tied = || counted().filter(|outcome| outcome.headroom.get(resource) == headroom).count() - 1;
    (headroom < least.node.node.allocatable.get(resource) / 10).then(|| (least.node.name().clone(), tied()))
}

fn lower(smallest: &mut Option<Resources>, headroom: &Resources) {
    smallest.get_or_insert_with(|| headroom.clone()).merge(headroom, i64::min);
}

/// What a node would have left once its DaemonSets have grown by `growth`. `None` for a dead or virtual node, and for a
/// node with a pod that cannot be decoded.
pub fn node_headroom(
    cluster: &Cluster,
    index: &ClusterIndex,
    node: &IndexedNode,
    growth: &Resources,
) -> Option<Resources> {
    if !node.state.can_run_pods() || node.has_unreadable_pod {
        return None;
    }
    let mut left = &node.info.free - growth;
    // An extended resource that a DRA DeviceClass supplies is not in allocatable, so it must not show as a shortfall.
    for Amount(resource, _) in growth.iter().filter(|amount| node.node.allocatable.get(amount.0) == 0) {
        if class_supplying(cluster, index.release(), resource).is_some() {
            left.set(resource, 0);
        }
    }
    Some(left)
}

/// How much more a DaemonSet's next pod requests than its present pod on the node. It is never negative.
pub fn growth(node: &DaemonSetNode, next: &Resources) -> Resources {
    let mut growth = next.clone();
    for pod in node.own_pods.iter().filter(|pod| pod.occupies_node()) {
        growth.merge_listed(&(next - &pod.info.request), |least, more| least.min(more).max(0));
    }
    growth
}

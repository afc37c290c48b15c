//! Makes a template for new nodes out of a pool's live ones.

use std::{cmp::Reverse, collections::BTreeMap};

use super::taints::lasting_taints;
use crate::{model::*, predict::IndexedNode};

/// How many nodes vote on which labels are the pool's.
const VOTERS: usize = 9;

/// By node, the number of DRA devices of each driver.
pub(super) type DevicesByNode<'a> = HashMap<&'a Text, BTreeMap<Text, u64>>;

/// Counts only the latest generation of each device pool.
pub(super) fn devices_by_node(slices: &Table<DeviceSlice>) -> DevicesByNode<'_> {
    let mut latest = HashMap::default();
    for slice in slices.values() {
        let generation = latest.entry((&slice.driver, &slice.pool)).or_insert(slice.generation);
        *generation = slice.generation.max(*generation);
    }
    let mut by_node = DevicesByNode::default();
    for slice in slices.values().filter(|slice| latest[&(&slice.driver, &slice.pool)] == slice.generation) {
        *by_node.entry(&slice.node).or_default().entry(slice.driver.clone()).or_default() += slice.devices;
    }
    by_node
}

/// Picks the most typical of the best nodes, and strips it of what is its own. Also returns that node's state.
/// There must be a node.
pub(super) fn sample(
    cluster: &Cluster,
    pool: &str,
    instance_type: &str,
    nodes: &[&IndexedNode],
    devices: &DevicesByNode,
) -> (NodeSample, NodeState) {
    let karpenter = cluster.karpenter_pools.named(pool);
    let mut nodes: Vec<_> = nodes.iter().map(|indexed| (*indexed, lasting_taints(indexed.node, karpenter))).collect();
    let mut nodes_with_taints = HashMap::<_, usize>::default();
    for (_, taints) in &nodes {
        *nodes_with_taints.entry(taints.clone()).or_default() += 1;
    }
    nodes.sort_by_cached_key(|(indexed, taints)| {
        let passing_taints = indexed.node.taints.len() - taints.len();
        let typicality = (Reverse(nodes_with_taints[taints]), taints.len(), passing_taints);
        (indexed.state, indexed.has_unreadable_pod, typicality, Reverse(indexed.node.created))
    });
    let (best, taints) = &nodes[0];

    let voters: Vec<_> = nodes.iter().take(VOTERS).filter(|(indexed, _)| indexed.state == best.state).collect();
    let is_the_pools = |key: &str| {
        let votes = voters.iter().filter(|(indexed, _)| indexed.node.labels.get(key).is_some()).count();
        // Two voters cannot outvote each other.
        let has_majority = 2 * votes > voters.len() || voters.len() == 2;
        has_majority && key != HOSTNAME && !key.starts_with(GATE_PREFIX)
    };
    let on_every_node = best
        .info
        .pods
        .iter()
        .filter(|pod| pod.occupies_node() && (pod.info.per_node || has_unreadable_owner(cluster, pod)));
    let sample = NodeSample {
        instance_type: instance_type.into(),
        node: best.node.name.clone(),
        node_created: best.node.created,
        settled: best.state == NodeState::Healthy,
        template: NodeTemplate {
            labels: best.node.labels.filtered(is_the_pools),
            taints: taints.iter().copied().cloned().collect(),
            allocatable: best.node.allocatable.clone(),
            devices: devices.get(&best.node.name).cloned().unwrap_or_default(),
            static_pods: on_every_node.map(|pod| &pod.info.request).sum(),
        },
    };
    (sample, best.state)
}

/// A pod whose DaemonSet we could not read still comes with every node.
fn has_unreadable_owner(cluster: &Cluster, pod: &Pod) -> bool {
    let is_owner = |ds: &Unreadable| ds.key.namespace == pod.key.namespace && pod.key.name.starts_with(&*ds.key.name);
    pod.daemon.is_some() && cluster.unreadable_of(Kind::DaemonSet).any(is_owner)
}

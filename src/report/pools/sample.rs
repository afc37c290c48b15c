//! Builds a template for a pool's new nodes from its live nodes.

use std::cmp::Reverse;

use super::taints::lasting_taints;
use crate::{kubernetes::dra::Inventory, model::*, predict::IndexedNode};

/// At most this many nodes vote on which labels belong to the pool, and not to a single node.
const VOTERS: usize = 9;

/// Picks the most typical of the healthiest nodes, and removes what is particular to it, such as its hostname and
/// temporary taints. Also returns that node's state. `nodes` must not be empty.
pub(super) fn sample(
    cluster: &Cluster,
    pool: &str,
    instance_type: &str,
    nodes: &[&IndexedNode],
    inventory: &Inventory,
) -> (NodeSample, NodeState) {
    let karpenter = cluster.karpenter_pools.named(pool);
    let mut nodes: Vec<_> = nodes.iter().map(|indexed| (*indexed, lasting_taints(indexed.node, karpenter))).collect();
    let mut nodes_with_taints = HashMap::<_, usize>::default();
    for (_, taints) in &nodes {
        *nodes_with_taints.entry(taints.clone()).or_default() += 1;
    }
    nodes.sort_by_cached_key(|(indexed, taints)| {
        let temporary_taints = indexed.node.taints.len() - taints.len();
        let typicality = (Reverse(nodes_with_taints[taints]), taints.len(), temporary_taints);
        (indexed.state, indexed.has_unreadable_pod, typicality, Reverse(indexed.node.created))
    });
    let (best, taints) = &nodes[0];

    let voters: Vec<_> = nodes.iter().take(VOTERS).filter(|(indexed, _)| indexed.state == best.state).collect();
    let is_pool_label = |key: &str| {
        let votes = voters.iter().filter(|(indexed, _)| indexed.node.labels.get(key).is_some()).count();
        // With two voters a tie cannot be broken, so the label is kept.
        let has_majority = 2 * votes > voters.len() || voters.len() == 2;
        has_majority && key != HOSTNAME && !key.starts_with(GATE_PREFIX)
    };
    let on_every_node = best
        .info
        .pods
        .iter()
        .filter(|pod| pod.occupies_node() && (pod.info.per_node || has_unreadable_owner(cluster, pod)));
    let device_details = typical_devices(inventory, best, voters.iter().map(|(indexed, _)| *indexed));
    let sample = NodeSample {
        instance_type: instance_type.into(),
        node: best.node.name.clone(),
        node_created: best.node.created,
        settled: best.state == NodeState::Healthy,
        template: NodeTemplate {
            labels: best.node.labels.filtered(is_pool_label),
            taints: taints.iter().copied().cloned().collect(),
            allocatable: best.node.allocatable.clone(),
            devices: count_by_driver(&device_details),
            device_details,
            static_pods: on_every_node.map(|pod| &pod.info.request).sum(),
        },
    };
    (sample, best.state)
}

/// Returns the node's devices. A string attribute that differs between the voters, such as a serial number, is replaced
/// by a placeholder.
fn typical_devices<'a>(
    inventory: &Inventory,
    node: &IndexedNode,
    voters: impl Iterator<Item = &'a IndexedNode<'a>>,
) -> Vec<Device> {
    let mut devices: Vec<Device> = inventory.devices(&node.node.name).into_iter().cloned().collect();
    for other in voters.flat_map(|voter| inventory.devices(&voter.node.name)) {
        if let Some(own) = devices.iter_mut().find(|own| (&own.driver, &own.name) == (&other.driver, &other.name)) {
            for (name, value) in &mut own.attributes {
                if matches!(value, Attribute::String(_)) && other.attributes.get(name) != Some(value) {
                    *value = Attribute::String("differs by node".into());
                }
            }
        }
    }
    devices
}

/// Whether the pod seems to belong to a DaemonSet that cannot be decoded. Such a pod still comes with every new node.
fn has_unreadable_owner(cluster: &Cluster, pod: &Pod) -> bool {
    let is_owner = |ds: &Unreadable| ds.key.namespace == pod.key.namespace && pod.key.name.starts_with(&*ds.key.name);
    // The name alone would take a pod of agent-extra for one of agent.
    let has_readable_owner = || cluster.daemonsets.values().any(|ds| pod.owner() == Some(ds.uid));
    pod.daemon.is_some() && cluster.unreadable_of(Kind::DaemonSet).any(is_owner) && !has_readable_owner()
}

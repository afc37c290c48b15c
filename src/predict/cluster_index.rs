//! Indexes the cluster in one pass over all pods, so that a question about a DaemonSet costs only one step per node.

use super::Settings;
use crate::{
    history::Clock,
    kubernetes::{
        releases::Release,
        scheduler::{NodeInfo, SchedulerCache},
    },
    model::*,
};

/// The cluster's nodes and DaemonSet pods, arranged once for an analysis and shared by all DaemonSets.
pub struct ClusterIndex<'a> {
    /// All nodes, sorted by name.
    pub nodes: Vec<IndexedNode<'a>>,
    /// The names of the node pools.
    pub pools: Vec<Text>,
    pub scheduler: SchedulerCache<'a>,
    pub(super) pods_by_owner: HashMap<Uid, OwnedPods<'a>>,
}

/// A node with the facts about it that are the same for every DaemonSet.
pub struct IndexedNode<'a> {
    pub node: &'a Node,
    pub info: NodeInfo<'a>,
    pub state: NodeState,
    /// This node's position in [`ClusterIndex::nodes`].
    pub position: usize,
    /// The position of the node's pool in [`ClusterIndex::pools`].
    pub pool: usize,
    /// A pod on the node could not be decoded, so the node's unrequested resources are not known.
    pub has_unreadable_pod: bool,
    /// The highest priority among the workload pods that occupy the node, or `None` if there are none.
    pub highest_workload_priority: Option<i32>,
    /// Like `highest_workload_priority`, but without the system-critical classes, which no other class can outrank.
    pub highest_ordinary_priority: Option<i32>,
    pub lowest_static_pod_priority: Option<i32>,
}

/// One DaemonSet's pods.
#[derive(Default)]
pub(super) struct OwnedPods<'a> {
    /// The pods whose node exists, in the order of [`ClusterIndex::nodes`].
    pub on_nodes: Vec<DaemonPod<'a>>,
    /// For each pod in `on_nodes`, the position of its node.
    pub node_positions: Vec<usize>,
    /// Pods whose node does not exist.
    pub without_node: Vec<DaemonPod<'a>>,
}

impl<'a> ClusterIndex<'a> {
    pub fn new(cluster: &'a Cluster, settings: &Settings, clock: &Clock) -> Self {
        let mut index = ClusterIndex {
            nodes: Vec::with_capacity(cluster.entries().len()),
            pools: Vec::new(),
            scheduler: SchedulerCache::new(cluster),
            pods_by_owner: HashMap::default(),
        };
        index.add_pods_without_node(cluster.queued_pods.values());

        let with_unreadable_pod: HashSet<&Text> = cluster.unreadable_of(Kind::Pod).map(|pod| &pod.node).collect();
        let mut pool_positions = HashMap::default();
        let no_pool = Text::from("none");
        for entry in cluster.entries() {
            let Some(node) = &entry.node else {
                index.add_pods_without_node(entry.pods.iter());
                continue;
            };
            let pool = settings.pool_labels.iter().find_map(|label| node.labels.get(label)).unwrap_or(&no_pool);
            let pool = *pool_positions.entry(pool).or_insert_with(|| {
                index.pools.push(pool.clone());
                index.pools.len() - 1
            });
            let state = node.state(clock.now, settings.node_grace);
            if state == NodeState::New {
                clock.wake_at(node.settles_at(clock.now, settings.node_grace));
            }
            index.add_node(IndexedNode {
                node,
                info: NodeInfo::new(node, &entry.pods),
                state,
                position: index.nodes.len(),
                pool,
                has_unreadable_pod: with_unreadable_pod.contains(&node.name),
                highest_workload_priority: None,
                highest_ordinary_priority: None,
                lowest_static_pod_priority: None,
            });
        }
        index
    }

    fn add_node(&mut self, mut node: IndexedNode<'a>) {
        for pod in node.info.pods {
            let priority = pod.info.priority;
            if let Some(pod) = pod.as_daemon_pod() {
                let owned = self.pods_by_owner.entry(pod.daemon.owner).or_default();
                owned.on_nodes.push(pod);
                owned.node_positions.push(node.position);
            } else if pod.info.is_static {
                node.lowest_static_pod_priority =
                    Some(priority.min(node.lowest_static_pod_priority.unwrap_or(priority)));
            } else if pod.occupies_node() && pod.is_workload() {
                node.highest_workload_priority = node.highest_workload_priority.max(Some(priority));
                if priority < CRITICAL_PRIORITY {
                    node.highest_ordinary_priority = node.highest_ordinary_priority.max(Some(priority));
                }
            }
        }
        self.scheduler.add_node(&node.info);
        self.nodes.push(node);
    }

    fn add_pods_without_node(&mut self, pods: impl Iterator<Item = &'a Pod>) {
        for pod in pods.filter_map(Pod::as_daemon_pod) {
            self.pods_by_owner.entry(pod.daemon.owner).or_default().without_node.push(pod);
        }
    }

    pub fn release(&self) -> Release {
        self.scheduler.release
    }

    pub fn pool_of(&self, node: &IndexedNode) -> &Text {
        &self.pools[node.pool]
    }
}

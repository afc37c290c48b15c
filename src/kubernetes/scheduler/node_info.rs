//! A node with the totals of its pods, computed once and reused for every pod that is tried on the node.
//!
//! Mirrors `NodeInfo` in `pkg/scheduler/framework/types.go`.

use crate::model::*;

pub struct NodeInfo<'a> {
    pub node: &'a Node,
    /// All pods that are bound, pinned or nominated to the node, whether or not they take resources.
    pub pods: &'a [Pod],
    /// Allocatable minus the requests of the pods that occupy the node.
    pub free: Resources,
    /// Live pods that are nominated to the node, and not yet bound.
    pub(super) nominated: Vec<&'a Pod>,
    /// This field and the next two cover only the pods that occupy the node.
    pub(super) pods_with_ports: Vec<&'a Pod>,
    pub(super) pods_with_anti_affinity: Vec<&'a Pod>,
    lowest_priority: i32,
}

impl<'a> NodeInfo<'a> {
    pub fn new(node: &'a Node, pods: &'a [Pod]) -> Self {
        let mut info = NodeInfo {
            node,
            pods,
            free: node.allocatable.clone(),
            nominated: Vec::new(),
            pods_with_ports: Vec::new(),
            pods_with_anti_affinity: Vec::new(),
            lowest_priority: i32::MAX,
        };
        for pod in pods {
            if pod.occupies_node() {
                info.add_bound_pod(pod);
            } else if pod.nominated && pod.is_live() {
                info.nominated.push(pod);
            }
        }
        info
    }

    fn add_bound_pod(&mut self, pod: &'a Pod) {
        self.free -= &pod.info.request;
        self.lowest_priority = self.lowest_priority.min(pod.info.priority);
        if !pod.info.ports.is_empty() {
            self.pods_with_ports.push(pod);
        }
        if !pod.info.anti_affinity.is_empty() {
            self.pods_with_anti_affinity.push(pod);
        }
    }

    pub fn has_pod_below(&self, priority: i32) -> bool {
        self.lowest_priority < priority
    }

    /// The nominated pods of at least this priority. The scheduler reserves their room against a pod of this priority.
    pub fn nominated_ahead_of(&self, priority: i32) -> impl Iterator<Item = &'a Pod> {
        self.nominated.iter().copied().filter(move |pod| pod.info.priority >= priority)
    }
}

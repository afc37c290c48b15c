//! Records the state on which an eviction or a deletion was decided. A watch can lag, and a process can be suspended,
//! so the executor reads these objects again from the API server just before it writes.

use crate::model::*;

/// The pod to remove, and the state of the objects that justified removing it.
#[derive(Clone, Debug)]
pub struct Basis {
    /// The pod to evict or delete.
    pub pod: Key,
    pub node: Text,
    pub daemonset: DaemonSet,
    /// The pods of any DaemonSet that are pinned to the node but not bound yet. They must be read by name, since a list
    /// by `spec.nodeName` does not return them.
    pub pending_pods: Vec<Key>,
    /// The pod's workload, and the labels that all of its pods share, which serve as the selector for listing them.
    pub workload: Option<(Workload, Labels)>,
    on_node: Option<NodeFacts>,
    siblings: Siblings,
}

#[derive(Clone, Debug, PartialEq)]
struct NodeFacts {
    node: Node,
    /// For each pod: its key, its start time, its request, whether it is bound, and whether it is live.
    pods: Vec<(Key, Option<Time>, Resources, bool, bool)>,
    /// Whether the pod to evict or delete is Ready.
    is_pod_ready: bool,
}

/// Counts the live pods of the workload, including the pod that is to be evicted.
#[derive(Clone, Copy, Debug, Default)]
struct Siblings {
    ready: usize,
    not_ready: usize,
}

impl Basis {
    pub fn of(cluster: &Cluster, daemonset: &DaemonSet, pod: &Pod) -> Basis {
        let is_pending = |other: &&Pod| other.daemon.is_some() && !other.bound && other.is_live();
        let shared_labels = |workload: &Workload| {
            let mut labels = Labels::clone(&pod.labels);
            for sibling in pods_of(cluster, workload).filter(|sibling| sibling.labels != pod.labels) {
                labels = labels.filtered(|key| sibling.labels.get(key) == pod.labels.get(key));
            }
            (workload.clone(), labels)
        };
        let mut basis = Basis {
            pod: pod.key.clone(),
            node: pod.node.clone(),
            daemonset: daemonset.clone(),
            pending_pods: cluster.pods_on(&pod.node).iter().filter(is_pending).map(|other| other.key.clone()).collect(),
            workload: pod.workload().map(shared_labels),
            on_node: None,
            siblings: Siblings::default(),
        };
        (basis.on_node, basis.siblings) = (basis.node_in(cluster), basis.siblings_in(cluster));
        basis
    }

    /// Whether the decision is still valid: the DaemonSet, the node and the node's pods are unchanged, and the workload
    /// is no less available. `fresh` needs to hold only the objects that the public fields name, and the pods that are
    /// bound to the node.
    pub fn holds_in(&self, fresh: &Cluster) -> bool {
        let siblings = self.siblings_in(fresh);
        fresh.daemonsets.get(&self.daemonset.key).is_some_and(|now| now.is_same_version(&self.daemonset))
            && self.node_in(fresh) == self.on_node
            && siblings.ready >= self.siblings.ready
            && siblings.not_ready <= self.siblings.not_ready
    }

    fn node_in(&self, cluster: &Cluster) -> Option<NodeFacts> {
        let counts = |pod: &&Pod| pod.occupies_node() || self.pending_pods.contains(&pod.key);
        let facts = |pod: &Pod| (pod.key.clone(), pod.started, pod.info.request.clone(), pod.bound, pod.is_live());
        Some(NodeFacts {
            node: cluster.node(&self.node)?.clone(),
            pods: cluster.pods_on(&self.node).iter().filter(counts).map(facts).collect(),
            is_pod_ready: cluster.pod(&self.node, &self.pod).is_some_and(Pod::is_ready),
        })
    }

    fn siblings_in(&self, cluster: &Cluster) -> Siblings {
        let mut siblings = Siblings::default();
        for pod in self.workload.iter().flat_map(|(workload, _)| pods_of(cluster, workload)) {
            if pod.is_ready() {
                siblings.ready += 1;
            } else {
                siblings.not_ready += 1;
            }
        }
        siblings
    }
}

fn pods_of<'a>(cluster: &'a Cluster, workload: &'a Workload) -> impl Iterator<Item = &'a Pod> {
    cluster.pods().filter(move |pod| pod.workload() == Some(workload) && pod.is_live())
}

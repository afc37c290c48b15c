//! A DaemonSet reduced to what matters for a new node: where it runs, and what it requests.

use crate::{
    kubernetes::node_matching::mismatch,
    model::*,
    predict::{ClusterIndex, DaemonSetInfo, Inputs, NextPod},
    report::requests::Requests,
};

pub struct DaemonSetSize {
    pub key: Key,
    /// The controller's placement without `pace`'s gates, since the pods that `pace` holds back will come too.
    pub(super) placement: Placement,
    pub(super) next: NextPod,
    /// The `planning` request: for each resource, the largest of the admitted, observed and next requests.
    planning: Resources,
}

impl DaemonSetSize {
    pub fn of(daemonset: &DaemonSetInfo, next: &NextPod) -> DaemonSetSize {
        // Once a new template has rolled out, none of today's pods is left to observe.
        let observed = if next.is_of_new_template { None } else { daemonset.newest_pod(|pod| pod.is_running()) };
        DaemonSetSize {
            key: daemonset.key.clone(),
            placement: daemonset.placement.ungated(),
            next: next.clone(),
            planning: Requests::new(&daemonset.template, next, observed.map(|pod| &pod.pod.info.request)).planning,
        }
    }

    pub fn of_all(inputs: &Inputs, index: &ClusterIndex) -> Vec<DaemonSetSize> {
        let daemonsets = inputs.cluster.active_daemonsets().map(|ds| inputs.daemonset(index, ds));
        daemonsets.map(|daemonset| DaemonSetSize::of(&daemonset, &inputs.next_pod(&daemonset))).collect()
    }

    pub(super) fn lands_on(&self, node: &Node) -> bool {
        let with_admission = &self.next.spec.placement.node_selector;
        mismatch(&self.placement, node).is_none()
            && with_admission.iter().all(|(key, value)| node.labels.has(key, value))
    }

    /// The request to count on `node`. This is the `planning` request, unless the pod's size depends on the node and
    /// the node's size is known.
    pub(super) fn request_on(&self, node: &Node) -> Resources {
        if self.next.depends_on_node() && node.allocatable.cpu > 0 {
            self.next.resources_on(node).request()
        } else {
            self.planning.clone()
        }
    }
}

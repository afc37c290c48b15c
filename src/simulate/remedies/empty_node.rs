//! Checks whether the next pod would fit on a fresh copy of a node, which has the other DaemonSets' pods and the static
//! pods, but no workloads yet.

use crate::{
    kubernetes::scheduler::{Framework, SchedulerCache},
    predict::{DaemonSetNode, NextPod},
};

pub(super) struct EmptyNodeFit<'a> {
    framework: Framework<'a>,
    next: &'a NextPod,
}

impl<'a> EmptyNodeFit<'a> {
    pub fn new(next: &'a NextPod, cache: &SchedulerCache<'a>) -> Self {
        EmptyNodeFit { framework: Framework::new(&next.pod, cache), next }
    }

    /// The scheduler's filters, set up for a fresh copy of `node`.
    pub fn on(&mut self, node: &DaemonSetNode<'a>) -> &Framework<'a> {
        let info = &node.indexed.info;
        self.framework.set_request(self.next.request_on(node));
        self.framework.set_bare_node(info);
        for pod in info.pods.iter().filter(|pod| !pod.is_workload() && pod.owner() != self.next.pod.owner()) {
            // Another DaemonSet's pod that is Pending here would come to the new node too.
            let is_waiting = pod.daemon.is_some() && !pod.bound && pod.is_live();
            if pod.occupies_node() || is_waiting {
                self.framework.add_pod(pod);
            }
        }
        &self.framework
    }
}

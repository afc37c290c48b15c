//! On which nodes the API server would refuse to create a DaemonSet's next pod, and why.

use super::{
    DaemonSetInfo, DaemonSetNode, NextPod,
    quota::{QuotaOutcome, check_quotas},
};
use crate::{kubernetes::admission, model::*};

pub(super) struct Refusals<'a> {
    /// Why built-in admission would refuse the pod.
    pub messages: Vec<String>,
    pub quota: QuotaOutcome<'a>,
    /// Those of the pod's sizes that it would refuse, where the size depends on the node.
    sizes: Vec<&'a Pod>,
    everywhere: Reasons,
    /// Those that hold only where a pod is missing now.
    on_bare_nodes: Reasons,
}

impl<'a> Refusals<'a> {
    pub fn of(cluster: &Cluster, daemonset: &DaemonSetInfo<'a>, next: &'a NextPod) -> Self {
        let mut messages = next.refusals.clone();
        let namespace = &daemonset.key.namespace;
        let refusals_of = |pod: &PodResources| admission::refusals_of_resources(&cluster.limit_ranges, namespace, pod);
        if next.sizes().is_empty() {
            messages.extend(refusals_of(&next.spec.resources));
        }
        let (mut everywhere, mut on_bare_nodes) = (Reasons::default(), Reasons::default());
        if !messages.is_empty() {
            everywhere.add(Reason::Admission);
        }
        let mut sizes = Vec::new();
        for sized in next.sizes().iter().filter_map(|(_, pod)| pod.as_daemon_pod()) {
            for refusal in refusals_of(&sized.daemon.spec.resources) {
                sizes.push(sized.pod);
                if !messages.contains(&refusal) {
                    messages.push(refusal);
                }
            }
        }
        if let Some(message) = &next.dry_run_refusal {
            everywhere.add(RefusalCause::of_message(message).reason());
        }
        if !next.is_of_new_template {
            if let Some(refusal) = daemonset.refusal_of_every_pod() {
                everywhere.add(refusal.cause.reason());
            } else if let Some(refusal) = daemonset.refusal {
                on_bare_nodes.add(refusal.cause.reason());
            }
        }
        Refusals { messages, quota: check_quotas(&cluster.quotas, daemonset, next), sizes, everywhere, on_bare_nodes }
    }

    /// `pod` is the next pod as it is sized for the node.
    pub fn on(&self, node: &DaemonSetNode, pod: &Pod) -> Reasons {
        let mut reasons = self.everywhere;
        if node.own_pods.is_empty() {
            reasons.add_all(self.on_bare_nodes);
        }
        if self.quota.refused_nodes.contains(node.name()) {
            reasons.add(Reason::Quota);
        }
        if pod.is_among(&self.sizes) {
            reasons.add(Reason::Admission);
        }
        reasons
    }
}

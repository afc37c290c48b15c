//! Predicts on which nodes the API server would refuse to create a DaemonSet's next pod, and why.

use super::{
    DaemonSetInfo, DaemonSetNode, NextPod,
    quota::{QuotaOutcome, check_quotas},
};
use crate::{kubernetes::admission, model::*};

pub(super) struct Refusals<'a> {
    /// Why built-in admission would refuse the pod.
    pub messages: Vec<String>,
    pub quota: QuotaOutcome<'a>,
    /// If the pod's size depends on the node, the sizes that admission would refuse.
    sizes: Vec<&'a Pod>,
    everywhere: Reasons,
    /// The reasons that apply only to nodes that have no pod of the DaemonSet now.
    on_nodes_without_pod: Reasons,
}

impl<'a> Refusals<'a> {
    pub fn of(cluster: &Cluster, daemonset: &DaemonSetInfo<'a>, next: &'a NextPod) -> Self {
        let mut messages = next.refusals.clone();
        let namespace = &daemonset.key.namespace;
        let refusals_of = |pod: &PodResources| admission::refusals_of_resources(&cluster.limit_ranges, namespace, pod);
        if next.sizes().is_empty() {
            messages.extend(refusals_of(&next.spec.resources));
        }
        let (mut everywhere, mut on_nodes_without_pod) = (Reasons::default(), Reasons::default());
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
                on_nodes_without_pod.add(refusal.cause.reason());
            }
        }
        Refusals {
            messages,
            quota: check_quotas(&cluster.quotas, daemonset, next),
            sizes,
            everywhere,
            on_nodes_without_pod,
        }
    }

    /// Returns the reasons for a refusal on `node`. `pod` is the next pod as sized for that node.
    pub fn on(&self, node: &DaemonSetNode, pod: &Pod) -> Reasons {
        let mut reasons = self.everywhere;
        if node.own_pods.is_empty() {
            reasons.add_all(self.on_nodes_without_pod);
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

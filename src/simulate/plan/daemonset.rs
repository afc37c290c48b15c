//! The plan for one DaemonSet.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{
    apply::Edit,
    outlook::{Outlook, outlook},
};
use crate::{
    model::*,
    predict::{
        ClusterIndex, DaemonSetInfo, DryRun, Inputs, NextPod, NodeOutcome, NodeVerdict, Predictor, count_verdicts,
    },
    simulate::{
        queued_pods::gap_at_risk,
        remedies::{Ceiling, Remedy, RemedySearch},
    },
};

#[derive(Debug, Serialize)]
pub struct DaemonSetPlan {
    pub namespace: Text,
    pub name: Text,
    pub change: Edit,
    /// That of the pod that the present template would give.
    pub request_before: Option<Resources>,
    pub request: Resources,
    pub verdicts: BTreeMap<Verdict, usize>,
    /// What the API server would hold against the pod.
    pub refusals: Vec<String>,
    pub burst: usize,
    pub budget: usize,
    pub herd: bool,
    pub rollout: Outlook,
    pub nodes_left_without_pod: usize,
    /// Pods that the controller would delete and not replace, because their nodes are no longer eligible.
    pub removed_pods: Vec<RemovedPod>,
    pub largest_requests: Vec<Ceiling>,
    /// In JSON, the presenter adds their commands.
    #[serde(skip)]
    pub remedies: Vec<Remedy>,
    pub warnings: Vec<String>,
    /// Worst first.
    pub nodes: Vec<NodeVerdict>,
}

#[derive(Debug, Serialize)]
pub struct RemovedPod {
    pub node: Text,
    pub pod: Key,
    pub why: String,
}

/// The next pod of a DaemonSet that may differ from the cluster's of that name.
pub(super) fn proposed_pod(
    inputs: &Inputs,
    index: &ClusterIndex,
    proposed: &DaemonSetInfo,
    dry_run: Option<&DryRun>,
) -> NextPod {
    let existing = inputs.cluster.daemonsets.get(&proposed.key);
    let mut next = inputs.next_pod(proposed);
    next.is_of_new_template = existing.is_none_or(|existing| existing.template.digest != proposed.template.digest);
    if let Some(dry_run) = dry_run {
        next.adopt(dry_run);
    }
    if let Some(existing) = existing
        && next.is_of_new_template
        && !matches!(dry_run, Some(DryRun::Admitted(_)))
    {
        next.doubts.extend(unexplained_refusal(inputs, index, existing));
    }
    next
}

/// If we cannot tell why today's template is refused, we cannot tell whether another would be.
fn unexplained_refusal(inputs: &Inputs, index: &ClusterIndex, existing: &DaemonSet) -> Option<String> {
    let present = inputs.daemonset(index, existing);
    let refusal = present.refusal_of_every_pod()?;
    let next = inputs.next_pod(&present);
    if !Predictor::new(inputs.cluster, index, &present, &next).objections().is_empty() {
        return None;
    }
    Some(format!("what refuses today's pods ({}); --server-dry-run asks", refusal.message))
}

/// The verdicts for a DaemonSet on the nodes that `wanted` names, without the rest of a plan.
pub fn verdicts(inputs: &Inputs, ds: &DaemonSet, wanted: impl Fn(&str) -> bool) -> Vec<NodeVerdict> {
    let index = inputs.index();
    let daemonset = inputs.daemonset(&index, ds);
    let next = proposed_pod(inputs, &index, &daemonset, None);
    let mut predictor = Predictor::new(inputs.cluster, &index, &daemonset, &next);
    let mut verdicts = Vec::new();
    for node in daemonset.nodes.iter().filter(|node| wanted(node.name())) {
        let outcome = predictor.outcome(node);
        verdicts.push(predictor.describe(&outcome));
    }
    verdicts
}

impl DaemonSetPlan {
    /// `outcomes` are the predictor's. The caller fills in `request_before`.
    pub(super) fn new(
        inputs: &Inputs,
        index: &ClusterIndex,
        daemonset: &DaemonSetInfo,
        next: &NextPod,
        predictor: &mut Predictor,
        outcomes: &[NodeOutcome],
        change: Edit,
    ) -> Self {
        let cluster = inputs.cluster;
        let mut warnings = Vec::from_iter(gap_at_risk(&cluster.queued_pods, daemonset, next, outcomes));
        if predictor.is_short_of_quota_for_some() {
            warnings.push(
                "A quota is shared by all nodes, so other nodes than those named may be the ones refused.".into(),
            );
        }
        if let Some(existing) = cluster.daemonsets.get(&daemonset.key)
            && next.is_of_new_template
            && !has_overridden_requests(next)
        {
            let present = inputs.next_pod(&inputs.daemonset(index, existing));
            if present.vpa.is_none() && has_overridden_requests(&present) {
                let text =
                    "A webhook changes the requests of today's pods. --server-dry-run shows its effect on the new one.";
                warnings.push(text.into());
            }
        }

        let (burst, budget) = (daemonset.burst(), daemonset.budget());
        let is_unpaced = change == Edit::Create || burst > budget;
        let (rollout, nodes_left_without_pod) = outlook(daemonset, outcomes);
        let search = RemedySearch { cluster, index, daemonset, next, outcomes };
        let largest_requests = search.ceilings();
        DaemonSetPlan {
            namespace: daemonset.key.namespace.clone(),
            name: daemonset.key.name.clone(),
            change,
            request_before: None,
            request: next.request().clone(),
            verdicts: count_verdicts(cluster, daemonset, outcomes),
            refusals: predictor.objections(),
            burst,
            budget,
            herd: is_unpaced && inputs.settings.thresholds.is_herd(burst, daemonset.eligible),
            rollout,
            nodes_left_without_pod,
            removed_pods: removed_pods(daemonset),
            remedies: search.remedies(&largest_requests),
            largest_requests,
            warnings,
            nodes: predictor.describe_all(),
        }
    }

    pub fn key(&self) -> Key {
        Key { namespace: self.namespace.clone(), name: self.name.clone() }
    }
}

/// Whether a container's requests differ from what built-in admission gives it.
fn has_overridden_requests(next: &NextPod) -> bool {
    next.admitted.containers.iter().any(|admitted| {
        let real = next.spec.resources.container(&admitted.name);
        real.is_some_and(|real| real.resources.requests != admitted.resources.requests)
    })
}

fn removed_pods(daemonset: &DaemonSetInfo) -> Vec<RemovedPod> {
    let unwanted = daemonset.unwanted_pods().into_iter();
    unwanted
        .map(|(pod, why)| RemovedPod { node: pod.node.clone(), pod: pod.key.clone(), why: why.to_string() })
        .collect()
}

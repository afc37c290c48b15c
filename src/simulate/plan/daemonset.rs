//! The plan for one DaemonSet.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{
    differences::{self, Difference, SurvivingField},
    harm::Harm,
    impact::Impact,
    outlook::Outlook,
    proposal::Proposal,
    risks,
    successor::Edit,
    victims::{self, Victim},
    warnings,
};
use crate::{
    model::*,
    predict::{DaemonSetInfo, Judge, NodeVerdict},
    simulate::{
        remedies::{Ceiling, Remedy, ceilings, remedies_for_fit},
        room::RoomPlan,
    },
};

#[derive(Debug, Serialize)]
pub struct DaemonSetPlan {
    pub namespace: Text,
    pub name: Text,
    pub change: Edit,
    /// The differences between the live DaemonSet and the one that would be stored.
    pub differences: Vec<Difference>,
    /// The live fields that the manifest omits, and that applying it keeps.
    pub surviving: Vec<SurvivingField>,
    /// The request of the live template's next pod. `None` for a new or deleted DaemonSet.
    pub request_before: Option<Resources>,
    pub request: Resources,
    pub verdicts: BTreeMap<Verdict, usize>,
    /// Why the API server would refuse the DaemonSet or its pod.
    pub refusals: Vec<String>,
    /// How many pods would start at once.
    pub burst: usize,
    pub budget: usize,
    /// The field that sets `budget`: `maxUnavailable` or `maxSurge`.
    #[serde(skip)]
    pub limiting_field: &'static str,
    pub herd: bool,
    pub rollout: Outlook,
    pub nodes_left_without_pod: usize,
    /// The pods that the scheduler would preempt, with the disruptive ones first.
    pub victims: Vec<Victim>,
    /// Pods that the controller would delete and not replace, because their nodes are no longer eligible.
    pub removed_pods: Vec<RemovedPod>,
    pub largest_requests: Vec<Ceiling>,
    /// serde skips these because `present` writes them to the JSON itself, with their commands.
    #[serde(skip)]
    pub remedies: Vec<Remedy>,
    pub warnings: Vec<String>,
    /// The subset of `warnings` that is about applying the manifest, and so matters even if the DaemonSet is unchanged.
    #[serde(skip)]
    pub merge_warnings: Vec<String>,
    /// With `--make-room`, the evictions that the verdicts assume to have happened.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub make_room: Option<RoomPlan>,
    /// Each node's verdict, worst first.
    pub nodes: Vec<NodeVerdict>,
    #[serde(skip)]
    pub(super) impact: Impact,
}

#[derive(Debug, Serialize)]
pub struct RemovedPod {
    pub node: Text,
    pub pod: Key,
    pub why: String,
}

impl DaemonSetPlan {
    /// The caller fills in `request_before`.
    pub(super) fn new(judge: &Judge, proposal: &Proposal, change: Edit) -> Self {
        let &Judge { inputs, index, daemonset, next, .. } = judge;
        let cluster = inputs.cluster;
        let existing = cluster.daemonsets.get(&daemonset.key);
        let nodes = judge.describe_all();
        let evicted = nodes.iter().flat_map(|node| node.victims.iter().filter_map(|key| cluster.pod(&node.node, key)));
        let victims = victims::of(cluster, index, evicted);
        let differences = existing.map(|existing| differences::between(existing, daemonset)).unwrap_or_default();
        let surviving = existing
            .zip(proposal.as_written.as_ref())
            .map(|(live, written)| differences::surviving(live, written, daemonset));

        let risks = risks::of_stall(judge, proposal.makes_room);
        let doubt = warnings::worse_if_all_survives(judge, proposal);
        let outcomes: Vec<_> = judge.outcomes().iter().filter(|outcome| outcome.node.needs_pod()).collect();
        let mut impact = Impact::new(judge, change, &outcomes, &victims, !risks.is_empty());
        impact.rollout = impact.rollout.with_risks(false, doubt.is_some());
        let is_stored = proposal.refusals.is_empty();
        if !is_stored {
            // The API server refuses the change, so no pod is replaced.
            let refusals = proposal.refusals.clone();
            let rollout = Outlook::Refused;
            impact = Impact { rollout, refusals, herd: None, nodes_left_without_pod: 0, removed_pods: 0, ..impact };
        }
        let mut warnings = [victims::warnings(&victims), risks, proposal.warnings.clone()].concat();
        warnings.extend(doubt);
        warnings.extend(existing.and_then(|existing| warnings::of_ownership(existing, proposal, &differences)));
        warnings.extend(warnings::of_pod(inputs, index, daemonset, next));
        if let Some(contested) = judge.contested() {
            warnings.push(format!("{contested}, so other nodes than those named may be the ones left without a pod."));
        }

        let largest_requests = ceilings(judge);
        DaemonSetPlan {
            request: next.request().clone(),
            differences,
            surviving: surviving.unwrap_or_default(),
            verdicts: judge.count_verdicts(),
            refusals: impact.refusals.clone(),
            burst: if is_stored { daemonset.burst() } else { 0 },
            budget: daemonset.budget(),
            limiting_field: daemonset.strategy.limiting_field(),
            herd: impact.herd.is_some(),
            rollout: impact.rollout,
            nodes_left_without_pod: impact.nodes_left_without_pod,
            victims,
            removed_pods: if is_stored { removed_pods(daemonset) } else { Vec::new() },
            remedies: if is_stored { remedies_for_fit(judge, &largest_requests) } else { Vec::new() },
            largest_requests,
            warnings,
            merge_warnings: proposal.warnings.clone(),
            nodes,
            impact,
            ..DaemonSetPlan::without_effect(&daemonset.key, change)
        }
    }

    pub fn has(&self, harm: Harm) -> bool {
        self.change != Edit::Unchanged && self.impact.has(harm)
    }

    pub fn runs_nowhere(&self) -> bool {
        let has_no_node = |node: &NodeVerdict| matches!(node.verdict, Verdict::NotEligible | Verdict::Excluded);
        matches!(self.change, Edit::Create | Edit::Update) && self.nodes.iter().all(has_no_node)
    }

    pub(super) fn of_deletion(cluster: &Cluster, ds: &DaemonSet) -> Self {
        let own = cluster.pods().filter(|pod| pod.owner() == Some(ds.uid) && pod.is_live());
        let removed =
            |pod: &Pod| RemovedPod { node: pod.node.clone(), pod: pod.key.clone(), why: "the deletion".into() };
        let removed_pods: Vec<_> = own.map(removed).collect();
        DaemonSetPlan {
            impact: Impact { removed_pods: removed_pods.len(), ..Impact::default() },
            removed_pods,
            ..DaemonSetPlan::without_effect(&ds.key, Edit::Delete)
        }
    }

    fn without_effect(key: &Key, change: Edit) -> Self {
        DaemonSetPlan {
            namespace: key.namespace.clone(),
            name: key.name.clone(),
            change,
            differences: Vec::new(),
            surviving: Vec::new(),
            request_before: None,
            request: Resources::default(),
            verdicts: Verdict::ALL.iter().map(|verdict| (*verdict, 0)).collect(),
            refusals: Vec::new(),
            burst: 0,
            budget: 0,
            limiting_field: "",
            herd: false,
            rollout: Outlook::Completes,
            nodes_left_without_pod: 0,
            victims: Vec::new(),
            removed_pods: Vec::new(),
            largest_requests: Vec::new(),
            remedies: Vec::new(),
            warnings: Vec::new(),
            merge_warnings: Vec::new(),
            make_room: None,
            nodes: Vec::new(),
            impact: Impact::default(),
        }
    }

    pub fn key(&self) -> Key {
        Key { namespace: self.namespace.clone(), name: self.name.clone() }
    }
}

fn removed_pods(daemonset: &DaemonSetInfo) -> Vec<RemovedPod> {
    let unwanted = daemonset.pods_removed_for_good().into_iter();
    unwanted
        .map(|(pod, why)| RemovedPod { node: pod.node.clone(), pod: pod.key.clone(), why: why.to_string() })
        .collect()
}

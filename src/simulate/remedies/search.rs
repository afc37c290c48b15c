//! Tries each kind of remedy.

use serde_json::json;

use super::{
    ceilings::{Ceiling, ceilings},
    edits::template_edits,
    empty_node::EmptyNodeFit,
    priority::{quota_for_class, raise_priority},
    remedy::{Remedy, RemedyKind},
    shrink::{requests_patch, shrink},
};
use crate::{
    model::*,
    predict::{ClusterIndex, DaemonSetInfo, DaemonSetNode, Inputs, NextPod, NodeOutcome, Predictor},
};

/// The remedies for a DaemonSet of the cluster, without the rest of an explanation.
pub fn for_daemonset(inputs: &Inputs, key: &Key) -> Remedies {
    let Some(ds) = inputs.cluster.daemonsets.get(key) else { return Remedies::default() };
    let index = inputs.index();
    let daemonset = inputs.daemonset(&index, ds);
    let next = inputs.next_pod(&daemonset);
    let outcomes = Predictor::new(inputs.cluster, &index, &daemonset, &next).outcomes();
    let search = RemedySearch {
        cluster: inputs.cluster,
        index: &index,
        daemonset: &daemonset,
        next: &next,
        outcomes: &outcomes,
    };
    Remedies {
        for_fit: search.remedies(&search.ceilings()),
        for_health: template_edits(inputs, &index, &daemonset, &next),
    }
}

#[derive(Default)]
pub struct Remedies {
    /// For pods that are blocked or refused.
    pub for_fit: Vec<Remedy>,
    /// For pods that are kept off their nodes by a taint, or killed for their memory.
    pub for_health: Vec<Remedy>,
}

pub struct RemedySearch<'a> {
    pub cluster: &'a Cluster,
    pub index: &'a ClusterIndex<'a>,
    pub daemonset: &'a DaemonSetInfo<'a>,
    pub next: &'a NextPod,
    /// Of `next`, on the eligible nodes.
    pub outcomes: &'a [NodeOutcome<'a>],
}

impl RemedySearch<'_> {
    pub fn ceilings(&self) -> Vec<Ceiling> {
        ceilings(self.next.request(), self.outcomes, &mut EmptyNodeFit::new(self.next, &self.index.scheduler))
    }

    pub fn remedies(&self, ceilings: &[Ceiling]) -> Vec<Remedy> {
        let mut remedies = Vec::from_iter(self.add_quota());
        if self.outcomes.iter().any(|outcome| !outcome.reasons.is_empty()) {
            remedies.extend(ceilings.first().and_then(|today| self.lower_requests(&today.request)));
            remedies.extend(self.stop_surging());
        }
        let lacks_room = |outcome: &&NodeOutcome| {
            outcome.verdict == Verdict::Blocked && outcome.reasons.are_resolvable_by_eviction()
        };
        let blocked: Vec<&DaemonSetNode> =
            self.outcomes.iter().filter(lacks_room).map(|outcome| outcome.node).collect();
        if !blocked.is_empty() {
            remedies.extend(raise_priority(self.cluster, self.index, self.daemonset, self.next, &blocked));
            remedies.extend(self.replace_nodes(&blocked));
            remedies.push(Remedy::advice(
                "Adding nodes does not help, and no autoscaler will react: each pod is pinned to its own node.",
            ));
        }
        remedies
    }

    /// Whether nothing would stand in the pod's way on any node.
    fn fits_everywhere(&self, daemonset: &DaemonSetInfo, next: &NextPod) -> bool {
        let mut predictor = Predictor::new(self.cluster, self.index, daemonset, next);
        daemonset.eligible_nodes().all(|node| predictor.outcome(node).reasons.is_empty())
    }

    fn add_quota(&self) -> Option<Remedy> {
        let of_dry_run = self.next.dry_run_refusal.as_deref().map(RefusalCause::of_message);
        let of_events = match self.daemonset.refusal {
            Some(refusal) if !self.next.is_of_new_template => Some(refusal.cause),
            _ => None,
        };
        if ![of_dry_run, of_events].contains(&Some(RefusalCause::NoCoveringQuota)) {
            return None;
        }
        let class = &self.next.spec.priority_class;
        let summary = format!("This cluster admits {class} only under a quota for it. Create one.");
        Some(Remedy {
            manifest: Some(quota_for_class(self.daemonset, class)),
            ..Remedy::new(RemedyKind::AddQuota, summary)
        })
    }

    fn lower_requests(&self, ceiling: &Resources) -> Option<Remedy> {
        let next = self.next;
        let is_exceeded =
            |most: &Amount| matches!(most.0, CPU | MEMORY | "ephemeral-storage") && most.1 < next.request().get(most.0);
        let targets: Vec<Amount> = ceiling.iter().filter(is_exceeded).collect();
        if targets.is_empty() {
            return None;
        }
        let most = all_of(&targets);
        let present = &next.spec.resources;
        let shrunk =
            targets.iter().try_fold(present.clone(), |so_far, target| shrink(&so_far, &next.admitted, *target));
        let Some(shrunk) = shrunk else {
            return Some(Remedy::advice(if targets.iter().any(|target| target.1 == 0) {
                "A smaller request does not help: some node has nothing left.".into()
            } else if let Some(vpa) = &next.vpa {
                format!("VerticalPodAutoscaler {vpa} sets the requests. Use its maxAllowed to keep the pod at {most}.")
            } else {
                format!(
                    "The pod would fit with {most}, which the template alone cannot bring about: admission adds more."
                )
            }));
        };
        let patch = json!({"template": {"spec": requests_patch(present, &shrunk)}});
        let smaller = next.edited(|spec| spec.resources = shrunk);
        if !self.fits_everywhere(self.daemonset, &smaller) {
            return Some(Remedy::advice(format!(
                "Lowering the request to {most} ends the shortfall, but something else still blocks the pod."
            )));
        }
        let lowered = all_of(targets.iter().map(|target| Amount(target.0, smaller.request().get(target.0))));
        let summary = format!("Lower the pod's request to {lowered}. It then fits on every node and evicts nothing.");
        Some(Remedy::new(RemedyKind::LowerRequests, summary).patching_spec(patch))
    }

    fn stop_surging(&self) -> Option<Remedy> {
        let Strategy::Surge(budget) = self.daemonset.strategy else { return None };
        let replacing = DaemonSet { strategy: Strategy::Replace(budget), ..DaemonSet::clone(self.daemonset) };
        if !self.fits_everywhere(&self.daemonset.with_same_template(&replacing), self.next) {
            return None;
        }
        let max_unavailable = match budget {
            IntOrPercent::Int(pods) => json!(pods),
            IntOrPercent::Percent(percent) => json!(format!("{percent}%")),
        };
        let summary = "Delete each old pod before its successor starts. It then fits on every node, after a short gap.";
        let patch = json!({"updateStrategy": {"rollingUpdate": {"maxSurge": 0, "maxUnavailable": max_unavailable}}});
        Some(Remedy::new(RemedyKind::StopSurging, summary).patching_spec(patch))
    }

    fn replace_nodes(&self, blocked: &[&DaemonSetNode]) -> Vec<Remedy> {
        let mut when_empty = EmptyNodeFit::new(self.next, &self.index.scheduler);
        let (mut large_enough, mut too_small) = (Vec::new(), Vec::new());
        for node in blocked {
            if when_empty.on(node).passes() {
                large_enough.push(node.name().clone());
            } else {
                too_small.push(node.name().clone());
            }
        }
        let mut remedies = Vec::new();
        if !large_enough.is_empty() {
            let summary = format!(
                "Drain or replace {}. The pod fits on such a node if it gets there before the workloads.",
                count(large_enough.len(), "node")
            );
            remedies.push(Remedy { nodes: large_enough, ..Remedy::new(RemedyKind::ReplaceNodes, summary) });
        }
        if !too_small.is_empty() {
            let summary = format!(
                "Replacing {} with the same type does not help: the pod would not fit even without workloads.",
                count(too_small.len(), "node")
            );
            remedies.push(Remedy { nodes: too_small, ..Remedy::advice(summary) });
        }
        remedies
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::RemedyKind::*;
    use crate::testing::*;

    #[test]
    fn a_remedy_is_offered_only_where_the_model_says_that_it_works() {
        let agent = daemonset("agent", "cpu=2");
        let old = running(&agent, "a").labels("pod-template-generation=0");
        let other_agent = running(&daemonset("other", "cpu=4").priority(2_000_001_000), "a");
        let cases: [(&str, Vec<Value>, &[_]); 4] = [
            ("it fits", vec![], &[]),
            ("a workload", vec![pod("web", "a", "cpu=3")], &[LowerRequests, RaisePriority, ReplaceNodes, Advice]),
            ("a critical DaemonSet", vec![other_agent], &[Advice, Advice, Advice, Advice]),
            (
                "its own old pod",
                vec![agent.clone().rolling_update(0, 1), old, pod("web", "a", "cpu=1").priority(2_000_001_000)],
                &[LowerRequests, StopSurging, RaisePriority, ReplaceNodes, Advice],
            ),
        ];
        for (in_the_way, objects, expected) in cases {
            let remedies = explain([vec![node("a"), agent.clone()], objects].concat(), "agent").remedies;
            assert_eq!(Vec::from_iter(remedies.iter().map(|remedy| remedy.kind)), expected, "{in_the_way}");
        }
    }

    #[test]
    fn the_lowest_class_that_places_the_most_is_offered_with_the_built_in_one() {
        let classes = [("low", 10), ("middle", 20), ("high", 30)].map(|(name, value)| priority_class(name, value));
        let full =
            [("a", 5), ("b", 15)].map(|(name, priority)| [node(name), pod(name, name, "cpu=4").priority(priority)]);
        let objects = full.into_iter().flatten().chain(classes).chain([daemonset("agent", "cpu=1")]);
        let remedies = explain(objects, "agent").remedies;
        let offered = remedies.iter().filter(|remedy| remedy.kind == RaisePriority);
        let classes =
            offered.map(|remedy| remedy.patch.clone().unwrap()["spec"]["template"]["spec"]["priorityClassName"].take());
        assert_eq!(Vec::from_iter(classes), [json!("middle"), json!("system-cluster-critical")]);
    }
}

//! The sums behind a DaemonSet's headroom.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::{
    model::*,
    predict::{DaemonSetInfo, DaemonSetNode, NextPod, NodeOutcome},
};

named_enum!(PodGroup {
    Workload = "workload pod",
    OtherDaemonSet = "other DaemonSet pod",
    Static = "static pod",
    Own = "own pod, kept during the surge",
    Nominated = "nominated pod",
});

/// Terms that add up to `total`.
#[derive(Debug, Serialize)]
pub struct HeadroomSum {
    pub node: Text,
    pub terms: Vec<HeadroomTerm>,
    pub total: Resources,
}

#[derive(Debug, Serialize)]
pub struct HeadroomTerm {
    pub what: String,
    pub amount: Resources,
}

/// The node that has the least of one resource left. The integers are in the scheduler's units.
#[derive(Debug, Serialize)]
pub struct LimitingNode {
    pub resource: String,
    pub node: Text,
    /// In cores, bytes or a count, like every other amount in JSON.
    #[serde(rename = "headroom")]
    headroom_in_base_unit: f64,
    #[serde(skip)]
    pub allocatable: i64,
    /// What the other pods on the node request.
    #[serde(skip)]
    pub taken: BTreeMap<PodGroup, i64>,
    #[serde(skip)]
    pub next_pod: i64,
    #[serde(skip)]
    pub headroom: i64,
}

pub(super) fn on_tightest_node<'a>(
    daemonset: &DaemonSetInfo<'a>,
    next: &NextPod,
    outcomes: &[&NodeOutcome<'a>],
) -> Option<HeadroomSum> {
    let NodeOutcome { node, request, .. } = outcomes.iter().min_by_key(|outcome| outcome.rank())?;
    let minus = |what: String, amount: &Resources| HeadroomTerm { what, amount: &Resources::default() - amount };
    let mut terms = vec![HeadroomTerm { what: "allocatable".into(), amount: node.node.allocatable.only(request) }];
    for (group, requests) in requests_of_others(daemonset, next, node) {
        terms.push(minus(count(requests.len(), group.name()), &requests.into_iter().sum::<Resources>().only(request)));
    }
    terms.push(minus("the next pod".into(), request));
    Some(HeadroomSum { node: node.name().clone(), total: terms.iter().map(|term| &term.amount).sum(), terms })
}

pub(super) fn limiting_nodes<'a>(
    daemonset: &DaemonSetInfo<'a>,
    next: &NextPod,
    outcomes: &[&NodeOutcome<'a>],
) -> Vec<LimitingNode> {
    let mut limiting = Vec::new();
    for Amount(resource, _) in next.request().iter() {
        let Some(outcome) = outcomes.iter().min_by_key(|outcome| outcome.headroom.get(resource)) else { continue };
        let sum = |requests: Vec<&Resources>| requests.into_iter().sum::<Resources>().get(resource);
        let others = requests_of_others(daemonset, next, outcome.node);
        limiting.push(LimitingNode {
            resource: resource.into(),
            node: outcome.node.name().clone(),
            headroom_in_base_unit: Amount(resource, outcome.headroom.get(resource)).in_base_unit(),
            allocatable: outcome.node.node.allocatable.get(resource),
            taken: others.into_iter().map(|(group, requests)| (group, sum(requests))).collect(),
            next_pod: outcome.request.get(resource),
            headroom: outcome.headroom.get(resource),
        });
    }
    limiting
}

/// The requests of the pods that are still on the node when the next pod arrives, by group.
fn requests_of_others<'a>(
    daemonset: &DaemonSetInfo<'a>,
    next: &NextPod,
    node: &DaemonSetNode<'a>,
) -> BTreeMap<PodGroup, Vec<&'a Resources>> {
    let (info, leaving) = (&node.indexed.info, daemonset.pods_leaving(node));
    let bound = info.pods.iter().filter(|pod| pod.occupies_node());
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for pod in bound.chain(info.nominated_ahead_of(next.priority())).filter(|pod| !pod.is_among(&leaving)) {
        let group = match pod.owner() {
            _ if !pod.bound => PodGroup::Nominated,
            Some(owner) if owner == daemonset.uid => PodGroup::Own,
            Some(_) => PodGroup::OtherDaemonSet,
            None if pod.info.per_node => PodGroup::Static,
            None => PodGroup::Workload,
        };
        groups.entry(group).or_default().push(&pod.info.request);
    }
    groups
}

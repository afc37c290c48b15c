//! Finds nodes where the next pod fits only as long as no queued pod takes the gap that its predecessor leaves.

use std::sync::Arc;

use crate::{
    kubernetes::node_matching::mismatch,
    model::*,
    predict::{DaemonSetInfo, DaemonSetNode, NextPod, NodeOutcome},
};

/// Pods that wait for a node and are alike, with one that stands for them.
#[derive(Clone, Copy)]
struct Replicas<'a> {
    pod: &'a Pod,
    count: usize,
}

/// The warning, if there is such a node.
pub(super) fn gap_at_risk<'a: 'o, 'o>(
    queued: &'a Table<Pod>,
    daemonset: &DaemonSetInfo<'a>,
    next: &NextPod,
    outcomes: impl IntoIterator<Item = &'o NodeOutcome<'a>>,
) -> Option<String> {
    let at_risk = nodes_at_risk(queued, daemonset, next, outcomes);
    let (_, first_rival) = at_risk.first()?;
    Some(format!(
        "On {} ({}), the new pod stays Pending if a queued pod such as {} takes the gap that the old pod leaves. \
         A higher priority would prevent that.",
        count(at_risk.len(), "node"),
        some_of(at_risk.iter().map(|(node, _)| node), 3),
        first_rival.key
    ))
}

/// Each with the pod that would take the gap.
pub(super) fn nodes_at_risk<'a: 'o, 'o>(
    queued: &'a Table<Pod>,
    daemonset: &DaemonSetInfo<'a>,
    next: &NextPod,
    outcomes: impl IntoIterator<Item = &'o NodeOutcome<'a>>,
) -> Vec<(&'a Text, &'a Pod)> {
    let mut rivals: Vec<Replicas> = Vec::new();
    let mut positions = HashMap::default();
    for pod in queued.values().filter(|pod| pod.is_workload() && pod.is_live() && is_safe_from(pod, next)) {
        let position = *positions.entry(Arc::as_ptr(&pod.info)).or_insert_with(|| {
            rivals.push(Replicas { pod, count: 0 });
            rivals.len() - 1
        });
        rivals[position].count += 1;
    }

    let mut at_risk = Vec::new();
    for outcome in outcomes.into_iter().filter(|outcome| outcome.verdict == Verdict::Fits) {
        if let Some(rival) = takes_the_gap(daemonset, outcome.node, next, &rivals) {
            at_risk.push((outcome.node.name(), rival));
        }
    }
    at_risk
}

/// Whether the next pod could not win its room back by preempting this one.
fn is_safe_from(pod: &Pod, next: &NextPod) -> bool {
    next.spec.never_preempts() || pod.info.priority >= next.priority()
}

/// The pod after whose arrival the next pod no longer fits.
fn takes_the_gap<'a>(
    daemonset: &DaemonSetInfo<'a>,
    node: &DaemonSetNode<'a>,
    next: &NextPod,
    queued: &[Replicas<'a>],
) -> Option<&'a Pod> {
    let mut room = node.info.free.clone();
    for pod in daemonset.pods_leaving(node).iter().filter(|pod| pod.occupies_node()) {
        room += &pod.info.request;
    }
    let is_other_daemonsets = |pod: &Pod| pod.owner().is_some_and(|owner| owner != daemonset.uid);
    let pinned = node.indexed.info.pods.iter().filter(|pod| {
        !pod.bound && !pod.nominated && pod.is_live() && is_other_daemonsets(pod) && is_safe_from(pod, next)
    });
    for Replicas { pod, count } in pinned.map(|pod| Replicas { pod, count: 1 }).chain(queued.iter().copied()) {
        let request = &pod.info.request;
        // One that fits already is waiting for some other reason.
        let waits_for_this_room =
            room.holds(request) && !node.info.free.holds(request) && mismatch(&pod.info.placement, node.node).is_none();
        if !waits_for_this_room {
            continue;
        }
        for _ in 0..count {
            if !room.holds(request) {
                break;
            }
            room -= request;
            if !room.holds(next.request_on(node)) {
                return Some(pod);
            }
        }
    }
    None
}

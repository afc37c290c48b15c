//! The scheduler's choice of victims on one node.

use std::cmp::Reverse;

use super::fit::{Incoming, Site, is_among};
use crate::model::*;

/// The pods that the scheduler would evict for `incoming`, or `None` if no eviction makes it fit.
pub fn victims<'a>(cluster: &Cluster, site: &Site<'a>, incoming: &Incoming, gone: &[&Pod]) -> Option<Vec<&'a Pod>> {
    let outranked = |pod: &&Pod| pod.occupies() && pod.shape.priority < incoming.priority && !is_among(pod, gone);
    let mut lower: Vec<&Pod> = site.pods.iter().filter(outranked).collect();
    if lower.is_empty() {
        return None;
    }
    let emptied = site.fit(incoming, &[gone, &lower].concat());
    if !emptied.succeeds(incoming.request) {
        return None;
    }

    // Kubernetes leaves ties open. The sort is stable, so ours fall by name.
    lower.sort_by_key(|pod| (Reverse(pod.shape.priority), pod.started.unwrap_or(Time(i64::MAX))));
    let mut charged = HashMap::default();
    let (violating, others): (Vec<_>, Vec<_>) = lower.into_iter().partition(|pod| violates(cluster, pod, &mut charged));

    let mut headroom = emptied.headroom;
    let mut victims = Vec::new();
    for pod in violating.into_iter().chain(others) {
        let left = &headroom - &pod.shape.request.only(incoming.request);
        if left.shortfalls(incoming.request).next().is_some() || incoming.clash(&pod.shape.ports).is_some() {
            victims.push(pod);
        } else {
            headroom = left;
        }
    }
    Some(victims)
}

/// Charges the pod to every budget that covers it, and tells whether that overdraws one.
fn violates<'a>(cluster: &'a Cluster, pod: &'a Pod, charged: &mut HashMap<&'a Key, i64>) -> bool {
    let mut overdrawn = false;
    for budget in in_namespace(&cluster.disruption_budgets, &pod.key.namespace) {
        let covers = !pod.labels.is_empty() && !budget.selector.0.is_empty() && budget.selector.matches(&pod.labels);
        if covers && !budget.disrupted.contains(&pod.key.name) {
            let total = charged.entry(&budget.key).or_default();
            *total += 1;
            overdrawn |= *total > budget.allowed;
        }
    }
    overdrawn
}

//! The scheduler's choice of victims on one node.
//!
//! Mirrors `SelectVictimsOnNode` in `pkg/scheduler/framework/plugins/defaultpreemption/default_preemption.go`. It
//! knows nothing of resources or ports: it asks the filters, so a new filter changes the victims by itself.

use std::cmp::Reverse;

use super::{cache::SchedulerCache, framework::Framework, node_info::NodeInfo};
use crate::model::*;

/// Whether the pod fits once every pod of lower priority has left. This is far cheaper than choosing victims.
///
/// This changes the framework's state: it may be left on `node` with those pods removed.
pub fn can_preempt<'a>(framework: &mut Framework<'a>, node: &'a NodeInfo<'a>, gone: &[&'a Pod]) -> bool {
    let priority = framework.pod.info.priority;
    if !node.has_pod_below(priority) {
        return false;
    }
    framework.set_node(node, gone);
    for pod in potential_victims(node, priority, gone) {
        framework.remove_pod(pod);
    }
    framework.passes()
}

/// The pods that the scheduler would evict for a pod that does not fit, or `None` if no eviction helps.
pub fn select_victims<'a>(
    framework: &mut Framework<'a>,
    cache: &SchedulerCache,
    node: &'a NodeInfo<'a>,
    gone: &[&'a Pod],
) -> Option<Vec<&'a Pod>> {
    if !can_preempt(framework, node, gone) {
        return None;
    }
    let mut candidates: Vec<&Pod> = potential_victims(node, framework.pod.info.priority, gone).collect();
    // Sort by importance: the highest priority first, and then the earliest start. Kubernetes leaves ties open. Here
    // they stay in order of namespace and name, because the sort is stable.
    candidates.sort_by_cached_key(|pod| (Reverse(pod.info.priority), pod.started.unwrap_or(Time(i64::MAX))));
    let (violating, others) = split_by_budget_violation(cache, candidates);

    // Put the pods back one by one, and spare each if the new pod still fits beside it. Pods whose eviction would
    // violate a PodDisruptionBudget get the first chance.
    let mut victims = Vec::new();
    for pod in violating.into_iter().chain(others) {
        framework.add_pod(pod);
        if !framework.passes() {
            framework.remove_pod(pod);
            victims.push(pod);
        }
    }
    Some(victims)
}

fn potential_victims<'a>(node: &NodeInfo<'a>, priority: i32, gone: &[&Pod]) -> impl Iterator<Item = &'a Pod> {
    node.pods.iter().filter(move |pod| pod.occupies_node() && pod.info.priority < priority && !pod.is_among(gone))
}

/// Counts the pods, in order, against the PodDisruptionBudgets that cover them. Returns the pods whose eviction would
/// exceed a budget, and then the others.
fn split_by_budget_violation<'a>(cache: &SchedulerCache, pods: Vec<&'a Pod>) -> (Vec<&'a Pod>, Vec<&'a Pod>) {
    let mut allowed: HashMap<*const DisruptionBudget, i64> = HashMap::default();
    pods.into_iter().partition(|pod| {
        if pod.labels.is_empty() {
            return false;
        }
        let mut violates = false;
        for budget in cache.budgets_covering(pod) {
            // Unlike the Eviction API, preemption takes an empty selector to match nothing. A pod in `disruptedPods`
            // has already been subtracted from the budget.
            if budget.selector == Some(Selector::default()) || budget.disrupted.contains(&pod.key.name) {
                continue;
            }
            let left = allowed.entry(budget).or_insert(budget.allowed);
            *left -= 1;
            if *left < 0 {
                violates = true;
            }
        }
        violates
    })
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use crate::testing::*;

    /// A node of 4 cores with 200m free, where `a` has run longer than `b`.
    fn residents() -> Vec<Value> {
        vec![
            node("a"),
            pod("d", "a", "cpu=300m").priority(1000),
            pod("c", "a", "cpu=2").priority(100).started(10),
            pod("a", "a", "cpu=1").labels("tier=low").started(60),
            pod("b", "a", "cpu=500m").labels("tier=low").started(30),
        ]
    }

    fn victims(objects: Vec<Value>, requests: &str, priority: i32) -> Option<String> {
        filter(objects, pod("new", "", requests).priority(priority)).victims
    }

    #[test]
    fn the_least_important_pods_that_cannot_be_reprieved_are_the_victims() {
        for (requests, priority, expected) in [
            ("cpu=600m", 500, Some("b")),
            ("cpu=700m", 500, Some("b")),
            ("cpu=701m", 500, Some("a")),
            ("cpu=1700m", 500, Some("a, b")),
            ("cpu=1701m", 500, Some("c")),
            ("cpu=3700m", 500, Some("c, a, b")),
            ("cpu=3701m", 500, None),
            ("cpu=1701m", 100, None),
            ("cpu=600m", 0, None),
        ] {
            assert_eq!(victims(residents(), requests, priority).as_deref(), expected, "{requests} at {priority}");
        }
    }

    #[test]
    fn a_pod_that_has_not_started_counts_as_the_youngest() {
        let objects = vec![node("a"), pod("a-waiting", "a", "cpu=2"), pod("b-started", "a", "cpu=2").started(1)];
        assert_eq!(victims(objects, "cpu=1", 1).as_deref(), Some("a-waiting"));
    }

    #[test]
    fn a_disruption_budget_changes_the_choice_and_never_prevents_it() {
        let disrupted = json!({"disruptedPods": {"b": "2026-01-01T00:00:00Z"}});
        for (case, budget, requests, expected) in [
            ("exhausted", disruption_budget("pdb", "app=b", 0), "cpu=600m", "a"),
            ("with one to spare", disruption_budget("pdb", "app=b", 1), "cpu=600m", "b"),
            ("used up by the older pod", disruption_budget("pdb", "tier=low", 1), "cpu=600m", "a"),
            ("with two to spare", disruption_budget("pdb", "tier=low", 2), "cpu=600m", "b"),
            ("already charged", disruption_budget("pdb", "app=b", 0).with("/status", disrupted), "cpu=600m", "b"),
            ("in another namespace", disruption_budget("other/pdb", "app=b", 0), "cpu=600m", "b"),
            ("with an empty selector", disruption_budget("pdb", "", 2), "cpu=600m", "b"),
            ("in the way", disruption_budget("pdb", "app=b", 0), "cpu=3700m", "b, c, a"),
        ] {
            let objects = [residents(), vec![budget]].concat();
            assert_eq!(victims(objects, requests, 500).as_deref(), Some(expected), "a budget {case}");
        }
    }

    #[test]
    fn a_pod_without_labels_is_under_no_budget() {
        let not_x = json!({"matchExpressions": [requirement("app", "NotIn", &["a"])]});
        let objects = vec![
            node("a"),
            pod("a", "a", "cpu=2").started(60),
            pod("b", "a", "cpu=2").started(30).with("/metadata/labels", Value::Null),
            disruption_budget("pdb", "", 0).with("/spec/selector", not_x),
        ];
        assert_eq!(victims(objects, "cpu=1", 1).as_deref(), Some("b"));
    }

    #[test]
    fn every_filter_has_its_say_in_the_reprieve() {
        let objects = [node("a"), pod("holder", "a", "").host_port(80), pod("bystander", "a", "cpu=1")];
        let new = pod("new", "", "cpu=1").priority(1).host_port(80);
        assert_eq!(filter(objects.clone(), new.clone()).victims.as_deref(), Some("holder"));
        assert_eq!(filter(objects, new.on("disk=ssd")).victims, None);
    }

    #[test]
    fn pods_that_hold_no_room_or_will_be_gone_are_no_victims() {
        let objects = vec![
            node("a"),
            pod("gone", "a", "cpu=2"),
            pod("stays", "a", "cpu=2"),
            pending(&daemonset("agent", "cpu=4"), "a"),
        ];
        assert_eq!(victims(objects.clone(), "cpu=4", 1).as_deref(), Some("stays"));
        assert_eq!(victims(objects, "cpu=4001m", 1), None);
    }
}

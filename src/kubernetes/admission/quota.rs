//! How ResourceQuotas count a pod.
//!
//! Mirrors `pkg/quota/v1/evaluator/core/pods.go`.

use super::validation::is_extended;
use crate::model::*;

fn is_best_effort(pod: &PodResources) -> bool {
    let all = pod.containers.iter().map(|container| &container.resources).chain([&pod.pod_level]);
    let mut amounts = all.flat_map(|resources| resources.requests.iter().chain(&resources.limits));
    !amounts.any(|(name, quantity)| matches!(&**name, CPU | MEMORY) && quantity.0 > 0)
}

pub fn matches_scopes(quota: &Quota, spec: &PodSpec) -> bool {
    quota.scopes.iter().all(|scope| match &*scope.key {
        // A DaemonSet's pod cannot have an active deadline.
        "NotTerminating" => true,
        "BestEffort" => is_best_effort(&spec.resources),
        "NotBestEffort" => !is_best_effort(&spec.resources),
        "PriorityClass" if spec.priority_class.is_empty() => scope.accepts(None),
        "PriorityClass" => scope.accepts(Some(&spec.priority_class)),
        "CrossNamespacePodAffinity" => spec.cross_namespace_affinity,
        _ => false,
    })
}

/// How much of the quota's `entry`, such as `requests.cpu`, the pod uses.
pub fn usage(quota: &Quota, entry: &str, spec: &PodSpec) -> Quantity {
    if !matches_scopes(quota, spec) {
        return Quantity(0);
    }
    if matches!(entry, PODS | "count/pods") {
        return Quantity(1000);
    }
    let is_standard = |name: &str| matches!(name, CPU | MEMORY | "ephemeral-storage");
    let is_huge_pages = |name: &str| name.starts_with("hugepages-");
    let amount = match entry.split_once('.') {
        Some(("limits", name)) if is_standard(name) => spec.resources.exact_limits().remove(name),
        Some(("requests", name)) if is_standard(name) || is_huge_pages(name) || is_extended(name) => {
            spec.resources.exact_request().remove(name)
        }
        _ if is_standard(entry) || is_huge_pages(entry) => spec.resources.exact_request().remove(entry),
        _ => None,
    };
    amount.unwrap_or_default()
}

/// Whether the existing pods use more than the quota allows, as after it was lowered. A pod that ends then cannot be
/// replaced by one of the same size.
pub fn is_exceeded_by_pods(quota: &Quota) -> bool {
    let counts_pods = |entry: &str| match entry.split_once('.') {
        Some(("requests" | "limits", name)) => name != "storage",
        _ => {
            matches!(entry, PODS | "count/pods" | CPU | MEMORY | "ephemeral-storage") || entry.starts_with("hugepages-")
        }
    };
    quota.hard.iter().any(|(entry, hard)| counts_pods(entry) && quota.used.get(entry).is_some_and(|used| used > hard))
}

/// A quota on CPU or memory refuses a pod in which any container omits that request or limit, unless the pod has
/// pod-level resources. Returns the message for the first such omission.
pub fn omission(quota: &Quota, pod: &PodResources) -> Option<String> {
    if pod.pod_level != ResourceRequirements::default() {
        return None;
    }
    for entry in quota.hard.keys() {
        let (side, name) = entry.split_once('.').unwrap_or(("requests", entry));
        let omits = |container: &&Container| match (side, name) {
            ("requests", CPU | MEMORY) => !container.resources.requests.contains_key(name),
            ("limits", CPU | MEMORY) => !container.resources.limits.contains_key(name),
            _ => false,
        };
        if let Some(container) = pod.containers.iter().find(omits) {
            return Some(format!(
                "ResourceQuota {} needs {side}.{name} on container {}",
                quota.key.name, container.name
            ));
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::testing::*;

    fn decoded(quota: Value) -> Quota {
        cluster([quota]).quotas.values().next().unwrap().clone()
    }

    #[test]
    fn each_entry_counts_its_own_side_of_the_pod() {
        let agent = daemonset("agent", "cpu=1,a.io/gpu=3,hugepages-2Mi=4Mi").limits("cpu=2,a.io/gpu=3");
        let (quota, agent) = (decoded(quota("default", "")), decoded_daemonset(agent));
        for (entry, expected) in [
            ("pods", "1"),
            ("cpu", "1"),
            ("requests.cpu", "1"),
            ("limits.cpu", "2"),
            ("requests.a.io/gpu", "3"),
            ("limits.a.io/gpu", "0"),
            ("hugepages-2Mi", "4Mi"),
            ("services", "0"),
        ] {
            assert_eq!(usage(&quota, entry, &agent.template.spec).to_string(), expected, "{entry}");
        }
    }

    #[test]
    fn scopes_choose_the_pods() {
        let by_class = |operator| json!({"scopeName": "PriorityClass", "operator": operator, "values": ["high"]});
        let named = |scope| json!({"scopeName": scope, "operator": "Exists"});
        for (scope, requests, class, expected) in [
            (named("BestEffort"), "", "", true),
            (named("BestEffort"), "cpu=1", "", false),
            (named("NotBestEffort"), "cpu=1", "", true),
            (named("Terminating"), "", "", false),
            (named("PriorityClass"), "", "", false),
            (by_class("In"), "", "high", true),
            (by_class("NotIn"), "", "high", false),
        ] {
            let quota = decoded(quota("default", "").with("/spec/scopeSelector/matchExpressions", json!([scope])));
            let agent = decoded_daemonset(daemonset("agent", requests).priority_class(class));
            assert_eq!(matches_scopes(&quota, &agent.template.spec), expected, "{scope} {requests} {class}");
        }
    }

    #[test]
    fn a_counted_value_must_be_stated() {
        let agent = decoded_daemonset(daemonset("agent", "cpu=1"));
        for (hard, is_omitted) in [("cpu=9", false), ("limits.cpu=9", true), ("memory=9", true), ("pods=9", false)] {
            let omission = omission(&decoded(quota("default", hard)), &agent.template.spec.resources);
            assert_eq!(omission.is_some(), is_omitted, "{hard}");
        }
    }
}

//! Repeats the API server's validation of the fields that we use, so that we do not predict the rollout of a DaemonSet
//! that it would reject.

use serde_json::Value;

use crate::model::{HashSet, items};

/// Validates a DaemonSet's spec. `Ok` may hold a warning.
pub fn daemonset(spec: &Value) -> Result<Option<&'static str>, &'static str> {
    let Some(containers) = spec["template"]["spec"]["containers"].as_array().filter(|list| !list.is_empty()) else {
        return Err("spec.template.spec.containers: missing; give the whole DaemonSet, not a patch");
    };
    if containers.iter().any(|container| container["name"].is_null()) {
        return Err("spec.template.spec.containers: an entry has no name; check for a stray \"- \"");
    }
    let pod = &spec["template"]["spec"];
    let names: Vec<_> =
        containers.iter().chain(items(&pod["initContainers"])).map(|container| &container["name"]).collect();
    if names.iter().collect::<HashSet<_>>().len() < names.len() {
        return Err("spec.template.spec.containers: two containers have the same name");
    }
    let mut selected = spec["selector"]["matchLabels"].as_object().into_iter().flatten();
    if selected.any(|(key, value)| spec["template"]["metadata"]["labels"][key] != *value) {
        return Err("spec.selector.matchLabels: each of them must also be in spec.template.metadata.labels");
    }
    let terms = &pod["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]["nodeSelectorTerms"];
    let is_malformed = |expression: &Value| {
        matches!(expression["operator"].as_str(), Some("Exists" | "DoesNotExist"))
            != items(&expression["values"]).is_empty()
    };
    if items(terms).iter().flat_map(|term| items(&term["matchExpressions"])).any(is_malformed) {
        return Err(
            "spec.template.spec.affinity: Exists and DoesNotExist take no values, and other operators need some",
        );
    }
    update_strategy(&spec["updateStrategy"])
}

enum Limit {
    Unset,
    Zero,
    Positive,
}

fn update_strategy(strategy: &Value) -> Result<Option<&'static str>, &'static str> {
    if strategy["type"] == "OnDelete" {
        return Ok(None);
    }
    let limit = |field: &str| match strategy["rollingUpdate"].get(field) {
        None => Limit::Unset,
        Some(value) if *value == 0 || value == "0" || value == "0%" => Limit::Zero,
        Some(_) => Limit::Positive,
    };
    match (limit("maxUnavailable"), limit("maxSurge")) {
        (Limit::Positive, Limit::Positive) => {
            Err("spec.updateStrategy.rollingUpdate: with maxSurge, maxUnavailable must be 0")
        }
        (Limit::Zero, Limit::Unset | Limit::Zero) => {
            Err("spec.updateStrategy.rollingUpdate: maxUnavailable and maxSurge cannot both be 0")
        }
        (Limit::Unset, Limit::Positive) => {
            Ok(Some("spec.updateStrategy.rollingUpdate: add maxUnavailable: 0, or the API server refuses maxSurge"))
        }
        _ => Ok(None),
    }
}

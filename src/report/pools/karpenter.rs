//! Predicts which DaemonSets Karpenter expects on a new node, going by the labels that the NodePool declares.

use crate::{
    kubernetes::node_matching::{mismatch, untolerated_taint},
    model::*,
};

/// Labels that Karpenter or its AWS or Azure provider expects on any node, declared or not.
fn is_well_known(key: &str) -> bool {
    let (domain, name) = key.split_once('/').unwrap_or(("", key));
    match domain {
        "kubernetes.io" => matches!(name, "os" | "arch"),
        "node.kubernetes.io" => matches!(name, "instance-type" | "windows-build"),
        "beta.kubernetes.io" | "failure-domain.beta.kubernetes.io" => true,
        "eks.amazonaws.com" => {
            ["instance-", "compute-type", "capacity-reservation"].iter().any(|prefix| name.starts_with(prefix))
        }
        "kubernetes.azure.com" => matches!(
            name,
            "sku-cpu" | "sku-memory" | "cluster" | "mode" | "scalesetpriority" | "priority" | "os-sku" | "fips_enabled"
        ),
        _ => domain.starts_with("karpenter.") || domain.starts_with("topology."),
    }
}

/// Returns a new node as Karpenter pictures it: of the real node's `labels`, it knows only the well-known and declared
/// ones.
pub(super) fn expected_node(pool: &KarpenterPool, labels: &Labels) -> Node {
    let known = labels.filtered(|key| is_well_known(key) || pool.declares(key));
    Node::planned(&known.with(&pool.labels), &pool.taints)
}

/// Returns the labels that the DaemonSet selects and the `real` node has, but the `expected` node lacks. Because of
/// them, Karpenter wrongly assumes that the DaemonSet will not run there.
pub(super) fn undeclared_labels(placement: &Placement, real: &Node, expected: &Node) -> Vec<Text> {
    if mismatch(placement, expected).is_none() {
        return Vec::new();
    }
    selected_labels(placement, |key| real.labels.get(key).is_some() && expected.labels.get(key).is_none())
}

/// Returns the label keys in the node selector and node affinity that `wanted` accepts, sorted.
pub(super) fn selected_labels(placement: &Placement, wanted: impl Fn(&str) -> bool) -> Vec<Text> {
    let selected = placement.node_selector.iter().map(|(key, _)| key).chain(placement.requirements().map(|r| &r.key));
    let mut keys: Vec<_> = selected.filter(|key| wanted(key)).cloned().collect();
    keys.sort();
    keys.dedup();
    keys
}

/// Whether some node that the NodePool allows, and that has the `known` labels, would run the pod.
///
/// Mirrors `isDaemonPodCompatible` in Karpenter's scheduler.
pub(super) fn is_compatible(pool: &KarpenterPool, known: &Labels, placement: &Placement) -> bool {
    let node = Node::planned(&known.with(&pool.labels), &pool.taints);
    let can_be_met = |requirement: &Requirement| {
        let key = &requirement.key;
        if node.labels.get(key).is_some() || !(is_well_known(key) || pool.declares(key)) {
            return requirement.matches(&node.labels);
        }
        let all: Vec<_> = pool.requirements.iter().filter(|own| own.key == *key).chain([requirement]).collect();
        // If any value meets all the requirements, one of these does: a listed value, a number next to a bound, a value
        // that nothing lists, or the label's absence.
        let listed = all.iter().flat_map(|rule| &rule.values).map(ToString::to_string);
        let bounds = listed.clone().filter_map(|value| value.parse::<i64>().ok());
        let near_bounds =
            bounds.flat_map(|bound| [bound.saturating_sub(1), bound.saturating_add(1)]).map(|value| value.to_string());
        let mut values = listed.chain(near_bounds).map(Some).chain([Some("any other".into()), None]);
        values.any(|value| all.iter().all(|rule| rule.accepts(value.as_deref())))
    };
    let is_selected = placement.node_selector.iter().all(|(key, value)| {
        can_be_met(&Requirement { key: key.clone(), operator: Operator::In, values: vec![value.clone()] })
    });
    let meets = |term: &NodeTerm| term.labels.iter().all(can_be_met);
    is_selected
        && placement.affinity.as_ref().is_none_or(|terms| terms.iter().any(meets))
        && untolerated_taint(placement, &node).is_none()
}

//! Which DaemonSets Karpenter expects on a new node. It goes by the labels that the NodePool declares.

use crate::{kubernetes::node_matching::mismatch, model::*};

/// Labels that Karpenter expects on any node, declared or not.
fn is_well_known(key: &str) -> bool {
    let domain = key.split_once('/').map_or("", |(domain, _)| domain);
    matches!(key, "kubernetes.io/os" | "kubernetes.io/arch" | INSTANCE_TYPE | "node.kubernetes.io/windows-build")
        || matches!(domain, "beta.kubernetes.io" | "failure-domain.beta.kubernetes.io" | "eks.amazonaws.com")
        || domain.starts_with("karpenter.")
        || domain.starts_with("topology.")
}

/// What Karpenter expects of a node that will really have these labels.
pub(super) fn expected_node(pool: &KarpenterPool, labels: &Labels) -> Node {
    let known = labels.filtered(|key| is_well_known(key) || pool.declared.iter().any(|declared| &**declared == key));
    Node::planned(&known.with(&pool.labels), &pool.taints)
}

/// The labels for want of which Karpenter thinks that the DaemonSet will not run on the `real` node.
pub(super) fn undeclared_labels(placement: &Placement, real: &Node, expected: &Node) -> Vec<Text> {
    if mismatch(placement, expected).is_none() {
        return Vec::new();
    }
    let selected = placement.node_selector.iter().map(|(key, _)| key).chain(placement.requirements().map(|r| &r.key));
    let mut keys: Vec<_> =
        selected.filter(|key| real.labels.get(key).is_some() && expected.labels.get(key).is_none()).cloned().collect();
    keys.sort();
    keys.dedup();
    keys
}

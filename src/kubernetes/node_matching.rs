//! Whether a pod's selectors and tolerations let it onto a node. The controller and the scheduler share these.
//!
//! Mirrors `staging/src/k8s.io/component-helpers/scheduling/corev1`.

use std::fmt;

use crate::model::*;

/// Why a pod may not go to a node.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mismatch<'a> {
    NodeName,
    /// The key and value of a `nodeSelector` entry that the node lacks.
    Selector(&'a str, &'a str),
    /// No term of the required node affinity matches. This holds the first failing requirement of the term that comes
    /// closest, or `None` if the affinity has no valid term.
    Affinity(Option<&'a Requirement>),
    Taint(&'a Taint),
}

impl fmt::Display for Mismatch<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Mismatch::NodeName => f.write_str("the template names another node"),
            Mismatch::Selector(key, value) => write!(f, "node selector {key}={value}"),
            Mismatch::Affinity(None) => f.write_str("required node affinity"),
            Mismatch::Affinity(Some(rule)) => write!(f, "required node affinity {rule}"),
            Mismatch::Taint(taint) => write!(f, "taint {taint}"),
        }
    }
}

/// The first thing that keeps the pod off the node.
pub fn mismatch<'a>(placement: &'a Placement, node: &'a Node) -> Option<Mismatch<'a>> {
    if placement.node_name.as_ref().is_some_and(|name| *name != node.name) {
        return Some(Mismatch::NodeName);
    }
    affinity_mismatch(placement, node).or_else(|| untolerated_taint(placement, node).map(Mismatch::Taint))
}

/// The node selector must match, and so must any one term of the required node affinity.
pub fn affinity_mismatch<'a>(placement: &'a Placement, node: &Node) -> Option<Mismatch<'a>> {
    for (key, value) in placement.node_selector.iter() {
        if !node.labels.has(key, value) {
            return Some(Mismatch::Selector(key, value));
        }
    }
    let terms = placement.affinity.as_ref()?;
    if terms.iter().any(|term| term_matches(term, node)) {
        return None;
    }
    let closest = terms.iter().min_by_key(|term| failing_rules(term, node).count());
    Some(Mismatch::Affinity(closest.and_then(|term| failing_rules(term, node).next())))
}

pub fn term_matches(term: &NodeTerm, node: &Node) -> bool {
    failing_rules(term, node).next().is_none()
}

fn failing_rules<'a>(term: &'a NodeTerm, node: &Node) -> impl Iterator<Item = &'a Requirement> {
    let by_labels = term.labels.iter().filter(|requirement| !requirement.matches(&node.labels));
    by_labels.chain(term.names.iter().filter(|requirement| !requirement.accepts(Some(&node.name))))
}

/// Finds a taint that keeps the pod off the node. A `NoExecute` taint is preferred, since it also evicts a running pod.
/// `PreferNoSchedule` taints never keep a pod off.
pub fn untolerated_taint<'a>(placement: &Placement, node: &'a Node) -> Option<&'a Taint> {
    let is_tolerated = |taint| placement.tolerations.iter().any(|toleration| toleration.tolerates(taint));
    let first_with = |effect| node.taints.iter().find(|taint| taint.effect == effect && !is_tolerated(taint));
    first_with(Effect::NoExecute).or_else(|| first_with(Effect::NoSchedule))
}

/// Mirrors the scheduler's NodeUnschedulable filter, which goes by `spec.unschedulable` and not by the taint.
pub fn tolerates_cordon(placement: &Placement) -> bool {
    let cordon = Taint { key: arcstr::literal!(CORDON_TAINT), value: Text::default(), effect: Effect::NoSchedule };
    placement.tolerations.iter().any(|toleration| toleration.tolerates(&cordon))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::testing::*;

    fn why_not(daemonset: Value, node: Value) -> String {
        let (daemonset, node) = (decoded_daemonset(daemonset), decoded_node(node));
        mismatch(&daemonset.template.spec.placement, &node).map(|why| why.to_string()).unwrap_or_default()
    }

    #[test]
    fn the_selector_and_any_one_term_must_match() {
        let term = |key, operator, value| json!({"matchExpressions": [requirement(key, operator, &[value])]});
        let by_name = |name| json!({"matchFields": [requirement("metadata.name", "In", &[name])]});
        let affinity = "required node affinity";
        for (selector, terms, expected) in [
            ("disk=ssd", json!([term("cores", "Gt", "4")]), ""),
            ("disk=hdd", json!([term("cores", "Gt", "4")]), "node selector disk=hdd"),
            ("", json!([term("cores", "Gt", "8")]), affinity),
            ("", json!([term("cores", "Lt", "8"), term("zone", "NotIn", "east")]), ""),
            ("", json!([by_name("a")]), ""),
            ("", json!([by_name("b")]), affinity),
            ("", json!([by_name("b").with("", term("disk", "In", "ssd"))]), affinity),
            ("", json!([{}]), affinity),
        ] {
            let agent = daemonset("agent", "").on(selector).with_pod_spec(REQUIRED_TERMS, terms.clone());
            let why = why_not(agent, node("a").labels("disk=ssd,cores=8"));
            assert!(why.starts_with(expected) && why.is_empty() == expected.is_empty(), "{selector} {terms}: {why}");
        }
        let rules = |terms: &[Value]| {
            let expressions = Vec::from_iter(terms.iter().map(|term| &term["matchExpressions"][0]));
            json!({"matchExpressions": expressions})
        };
        let far = rules(&[term("disk", "In", "hdd"), term("cores", "Gt", "8")]);
        let near = rules(&[term("disk", "In", "ssd"), term("cores", "NotIn", "8")]);
        let agent = daemonset("agent", "").with_pod_spec(REQUIRED_TERMS, json!([far, near]));
        assert_eq!(why_not(agent, node("a").labels("disk=ssd,cores=8")), "required node affinity cores NotIn [8]");
    }

    #[test]
    fn a_template_that_names_a_node_matches_no_other() {
        let agent = daemonset("agent", "").with_pod_spec("/nodeName", "a");
        assert_eq!(why_not(agent.clone(), node("a")), "");
        assert_eq!(why_not(agent, node("b")), "the template names another node");
    }

    #[test]
    fn the_first_untolerated_taint_is_named_with_no_execute_ahead() {
        let tainted = node("a").taint("soft", "", "PreferNoSchedule").taint("gpu", "yes", "NoSchedule");
        let tainted = tainted.taint("gone", "", "NoExecute");
        let gone = json!({"key": "gone", "operator": "Exists"});
        for (tolerations, expected) in [
            (json!([]), "taint gone:NoExecute"),
            (json!([gone]), "taint gpu=yes:NoSchedule"),
            (json!([gone, {"key": "gpu", "value": "no"}]), "taint gpu=yes:NoSchedule"),
            (json!([gone, {"key": "gpu", "value": "yes"}]), ""),
            (json!([{"operator": "Exists", "effect": "NoSchedule"}]), "taint gone:NoExecute"),
            (json!([{"operator": "Exists"}]), ""),
        ] {
            let agent = daemonset("agent", "").with_pod_spec("/tolerations", tolerations.clone());
            assert_eq!(why_not(agent, tainted.clone()), expected, "{tolerations}");
        }
    }
}

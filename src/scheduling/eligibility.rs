//! Which nodes the DaemonSet controller wants a pod on. Resources and node conditions play no part.

use std::fmt;

use crate::model::*;

/// The template's placement with the tolerations that the controller adds.
pub fn controller_placement(template: &Template) -> Placement {
    let mut placement = template.placement.clone();
    placement.tolerations.extend(automatic_tolerations(template.host_network).map(|(key, effect)| Toleration {
        key: key.into(),
        value: Tolerated::Any,
        effect: Some(effect),
    }));
    placement
}

pub fn automatic_tolerations(host_network: bool) -> impl Iterator<Item = (&'static str, Effect)> {
    [
        ("node.kubernetes.io/not-ready", Effect::NoExecute),
        ("node.kubernetes.io/unreachable", Effect::NoExecute),
        ("node.kubernetes.io/disk-pressure", Effect::NoSchedule),
        ("node.kubernetes.io/memory-pressure", Effect::NoSchedule),
        ("node.kubernetes.io/pid-pressure", Effect::NoSchedule),
        ("node.kubernetes.io/unschedulable", Effect::NoSchedule),
    ]
    .into_iter()
    .chain(host_network.then_some(("node.kubernetes.io/network-unavailable", Effect::NoSchedule)))
}

/// Why a pod may not go to a node.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mismatch<'a> {
    NodeName,
    Selector(&'a str, &'a str),
    Affinity,
    Taint(&'a Taint),
}

impl Mismatch<'_> {
    /// A `NoSchedule` taint stops new pods only. Everything else makes the controller delete the running one.
    pub fn evicts(self) -> bool {
        !matches!(self, Mismatch::Taint(taint) if taint.effect == Effect::NoSchedule)
    }
}

impl fmt::Display for Mismatch<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Mismatch::NodeName => f.write_str("the template names another node"),
            Mismatch::Selector(key, value) => write!(f, "node selector {key}={value}"),
            Mismatch::Affinity => f.write_str("required node affinity"),
            Mismatch::Taint(taint) => write!(f, "taint {taint}"),
        }
    }
}

pub fn mismatch<'a>(placement: &'a Placement, node: &'a Node) -> Option<Mismatch<'a>> {
    if placement.node_name.as_ref().is_some_and(|name| *name != node.name) {
        return Some(Mismatch::NodeName);
    }
    if let Some((key, value)) = placement.node_selector.iter().find(|(key, value)| !node.labels.has(key, value)) {
        return Some(Mismatch::Selector(key, value));
    }
    let term_matches = |term: &NodeTerm| {
        term.labels.iter().all(|requirement| requirement.matches(&node.labels))
            && term.names.iter().all(|requirement| requirement.accepts(Some(&node.name)))
    };
    if placement.affinity.as_ref().is_some_and(|terms| !terms.iter().any(term_matches)) {
        return Some(Mismatch::Affinity);
    }
    let untolerated = |effect| {
        let tolerated = |taint| placement.tolerations.iter().any(|toleration| toleration.tolerates(taint));
        node.taints.iter().find(|taint| taint.effect == effect && !tolerated(taint))
    };
    untolerated(Effect::NoExecute).or_else(|| untolerated(Effect::NoSchedule)).map(Mismatch::Taint)
}

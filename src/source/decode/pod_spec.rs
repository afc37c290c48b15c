//! The spec of a template or of a DaemonSet's pod, with what it asks of other pods and of volumes.

use super::{
    intern::Interner,
    parts::{host_ports, optional_selector, placement, pod_resources, preemption_policy},
    slim::Slim,
    wire,
};
use crate::model::*;

/// For a template, or with `pinned` for a DaemonSet's pod.
pub fn pod_spec(spec: &wire::PodSpec, pinned: bool, interner: &mut Interner) -> Slim<PodSpec> {
    let affinities = [&spec.affinity.pod_affinity, &spec.affinity.pod_anti_affinity];
    let mut terms =
        affinities.iter().flat_map(|a| a.required.iter().chain(a.preferred.iter().map(|w| &w.pod_affinity_term)));
    Ok(PodSpec {
        resources: pod_resources(spec, true, interner)?,
        ports: host_ports(spec, interner),
        placement: placement(spec, pinned, interner)?,
        anti_affinity: affinity_terms(&spec.affinity.pod_anti_affinity, interner)?,
        constraints: constraints(spec, interner)?,
        cross_namespace_affinity: terms.any(|term| !term.namespaces.is_empty() || term.namespace_selector.is_some()),
        host_network: spec.host_network,
        os: interner.text(&spec.os.name),
        runtime_class: interner.text(&spec.runtime_class_name),
        priority_class: interner.text(&spec.priority_class_name),
        priority: spec.priority,
        preemption_policy: preemption_policy(&spec.preemption_policy)?,
    })
}

/// The required terms.
pub fn affinity_terms(affinity: &wire::PodAffinity, interner: &mut Interner) -> Slim<Vec<PodAffinityTerm>> {
    let term = |wire: &wire::PodTerm| {
        Ok(PodAffinityTerm {
            selector: optional_selector(&wire.label_selector, interner)?.unwrap_or_else(Selector::nothing),
            label_keys: label_keys(&wire.match_label_keys, &wire.mismatch_label_keys, interner),
            namespaces: interner.texts(&wire.namespaces),
            namespace_selector: optional_selector(&wire.namespace_selector, interner)?,
            topology_key: interner.text(&wire.topology_key),
        })
    };
    affinity.required.iter().map(term).collect()
}

fn volume_claims(spec: &wire::PodSpec, interner: &mut Interner) -> Vec<Text> {
    let claims = spec.volumes.iter().filter_map(|volume| Some(&volume.persistent_volume_claim.as_ref()?.claim_name));
    claims.filter(|name| !name.is_empty()).map(|name| interner.text(name)).collect()
}

fn label_keys(matching: &[String], mismatching: &[String], interner: &mut Interner) -> LabelKeys {
    let keys =
        matching.iter().map(|key| (key, Operator::In)).chain(mismatching.iter().map(|key| (key, Operator::NotIn)));
    LabelKeys(keys.map(|(key, operator)| (interner.text(key), operator)).collect())
}

/// A snapshot of format 1 has these without their topology keys and names. Such ones are left out.
pub fn constraints(spec: &wire::PodSpec, interner: &mut Interner) -> Slim<Constraints> {
    let mut spread = Vec::new();
    for wire in &spec.topology_spread_constraints {
        if wire.when_unsatisfiable != "DoNotSchedule" || wire.topology_key.is_empty() {
            continue;
        }
        spread.push(SpreadConstraint {
            selector: optional_selector(&wire.label_selector, interner)?.unwrap_or_else(Selector::nothing),
            label_keys: label_keys(&wire.match_label_keys, &[], interner),
            topology_key: interner.text(&wire.topology_key),
            max_skew: wire.max_skew.into(),
            min_domains: wire.min_domains as usize,
            honors_node_affinity: wire.node_affinity_policy != "Ignore",
            honors_taints: wire.node_taints_policy == "Honor",
        });
    }
    let mut affinity = affinity_terms(&spec.affinity.pod_affinity, interner)?;
    affinity.retain(|term| !term.topology_key.is_empty());
    let volume_claims = volume_claims(spec, interner);
    let templates = spec.resource_claims.iter().map(|claim| &claim.resource_claim_template_name);
    let claim_templates = templates.filter(|name| !name.is_empty()).map(|name| interner.text(name)).collect();
    Ok(Constraints { affinity, spread, volume_claims, claim_templates, node_features: Vec::new() })
}

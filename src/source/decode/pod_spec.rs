//! Decodes the spec of a template or of a DaemonSet's pod, and any pod's affinity, topology spread and claims.

use super::{
    intern::Interner,
    parts::{host_ports, optional_selector, placement, pod_resources, preemption_policy},
    slim::DecodeResult,
    wire,
};
use crate::model::*;

/// Decodes the spec of a template or, if `pinned`, of a DaemonSet's pod, whose node affinity only names its node.
pub fn pod_spec(spec: &wire::PodSpec, pinned: bool, interner: &mut Interner) -> DecodeResult<PodSpec> {
    let affinities = [&spec.affinity.pod_affinity, &spec.affinity.pod_anti_affinity];
    let mut terms = affinities.iter().flat_map(|affinity| {
        affinity.required.iter().chain(affinity.preferred.iter().map(|weighted| &weighted.pod_affinity_term))
    });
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

/// Decodes the required terms of a pod affinity or anti-affinity. Preferred terms never keep a pod off a node.
pub fn affinity_terms(affinity: &wire::PodAffinity, interner: &mut Interner) -> DecodeResult<Vec<PodAffinityTerm>> {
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

/// Decodes the pod's required affinity, its `DoNotSchedule` spread constraints and its claims. A snapshot of format 1
/// lacks their topology keys and names, and such incomplete entries are left out.
pub fn constraints(spec: &wire::PodSpec, interner: &mut Interner) -> DecodeResult<Constraints> {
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

//! Decodes the parts that several kinds have in common, such as quantities, selectors, taints and tolerations.

use super::{intern::Interner, slim::DecodeResult, wire};
use crate::model::{pool_template::QuantityTexts, *};

pub fn unknown<T>(field: &str, value: &str) -> DecodeResult<T> {
    Err(format!("{field}: unknown value {value:?}"))
}

pub fn quantities(field: &str, texts: &QuantityTexts, interner: &mut Interner) -> DecodeResult<Quantities> {
    let parse = |(name, text): (&String, &pool_template::QuantityText)| {
        Ok((interner.text(name), text.0.parse().map_err(|error| format!("{field}.{name}: {error}"))?))
    };
    texts.iter().map(parse).collect()
}

pub fn quantity(field: &str, text: &Option<pool_template::QuantityText>) -> DecodeResult<Option<Quantity>> {
    text.as_ref().map(|text| text.0.parse().map_err(|error| format!("{field}: {error}"))).transpose()
}

fn resource_requirements(
    wire: &wire::ResourceRequirements,
    with_limits: bool,
    interner: &mut Interner,
) -> DecodeResult<ResourceRequirements> {
    Ok(ResourceRequirements {
        requests: quantities("resources.requests", &wire.requests, interner)?,
        limits: if with_limits { quantities("resources.limits", &wire.limits, interner)? } else { Quantities::new() },
    })
}

fn with_roles(spec: &wire::PodSpec) -> impl Iterator<Item = (&wire::Container, Role)> {
    let init = spec
        .init_containers
        .iter()
        .map(|container| (container, if container.restart_policy == "Always" { Role::Sidecar } else { Role::Init }));
    init.chain(spec.containers.iter().map(|container| (container, Role::App)))
}

pub fn pod_resources(wire: &wire::PodSpec, with_limits: bool, interner: &mut Interner) -> DecodeResult<PodResources> {
    let container = |(wire, role): (&wire::Container, Role)| {
        let resources = resource_requirements(&wire.resources, with_limits, interner)
            .map_err(|error| format!("container {}: {error}", wire.name))?;
        Ok(Container { name: interner.text(&wire.name), role, resources })
    };
    Ok(PodResources {
        containers: with_roles(wire).map(container).collect::<DecodeResult<_>>()?,
        pod_level: resource_requirements(&wire.resources, with_limits, interner)?,
        overhead: quantities("overhead", &wire.overhead, interner)?,
    })
}

pub fn host_ports(spec: &wire::PodSpec, interner: &mut Interner) -> Vec<HostPort> {
    let mut ports = Vec::new();
    for (container, role) in with_roles(spec).filter(|(_, role)| *role != Role::Init) {
        for wire in &container.ports {
            let port = if wire.host_port == 0 && spec.host_network { wire.container_port } else { wire.host_port };
            if port == 0 {
                continue;
            }
            let on_every_address = matches!(&*wire.host_ip, "" | "0.0.0.0");
            ports.push(HostPort {
                port,
                protocol: interner.text(if wire.protocol.is_empty() { "TCP" } else { &wire.protocol }),
                ip: if on_every_address { None } else { Some(interner.text(&wire.host_ip)) },
                of_sidecar: role == Role::Sidecar,
            });
        }
    }
    ports
}

pub fn effect(field: &str, text: &str) -> DecodeResult<Effect> {
    Effect::ALL.iter().copied().find(|effect| effect.name() == text).map_or_else(|| unknown(field, text), Ok)
}

pub fn taints(wire: &[wire::Taint], interner: &mut Interner) -> DecodeResult<Vec<Taint>> {
    let taint = |wire: &wire::Taint| {
        Ok(Taint {
            key: interner.text(&wire.key),
            value: interner.text(&wire.value),
            effect: effect("taints.effect", &wire.effect)?,
        })
    };
    wire.iter().map(taint).collect()
}

pub fn tolerations(wire: &[wire::Toleration], interner: &mut Interner) -> DecodeResult<Vec<Toleration>> {
    let toleration = |wire: &wire::Toleration| {
        let value = match (&*wire.operator, wire.value.parse()) {
            ("Exists", _) => Tolerated::Any,
            ("Equal" | "", _) => Tolerated::Equal(interner.text(&wire.value)),
            ("Gt", Ok(bound)) => Tolerated::Above(bound),
            ("Lt", Ok(bound)) => Tolerated::Below(bound),
            (other, _) => return unknown("tolerations.operator", other),
        };
        let effect = if wire.effect.is_empty() { None } else { Some(effect("tolerations.effect", &wire.effect)?) };
        Ok(Toleration { key: interner.text(&wire.key), value, effect })
    };
    wire.iter().map(toleration).collect()
}

pub fn requirements(wire: &[wire::Requirement], interner: &mut Interner) -> DecodeResult<Vec<Requirement>> {
    let requirement = |wire: &wire::Requirement| {
        let operator = match &*wire.operator {
            "In" => Operator::In,
            "NotIn" => Operator::NotIn,
            "Exists" => Operator::Exists,
            "DoesNotExist" => Operator::DoesNotExist,
            "Gt" => Operator::Gt,
            "Lt" => Operator::Lt,
            other => return unknown("matchExpressions.operator", other),
        };
        let key = interner.text(if wire.key.is_empty() { &wire.scope_name } else { &wire.key });
        Ok(Requirement { key, operator, values: interner.texts(&wire.values) })
    };
    wire.iter().map(requirement).collect()
}

pub fn selector(wire: &wire::Selector, interner: &mut Interner) -> DecodeResult<Selector> {
    let mut all = requirements(&wire.match_expressions, interner)?;
    for (key, value) in &wire.match_labels {
        all.push(Requirement { key: interner.text(key), operator: Operator::In, values: vec![interner.text(value)] });
    }
    Ok(Selector(all))
}

pub fn optional_selector(wire: &Option<wire::Selector>, interner: &mut Interner) -> DecodeResult<Option<Selector>> {
    wire.as_ref().map(|wire| selector(wire, interner)).transpose()
}

/// Decodes the terms of a required node affinity. Empty and invalid terms are left out, since they match no node.
pub fn node_terms(required: &wire::NodeSelector, interner: &mut Interner) -> DecodeResult<Vec<NodeTerm>> {
    let by_name = |field: &Requirement| {
        &*field.key == "metadata.name"
            && field.values.len() == 1
            && matches!(field.operator, Operator::In | Operator::NotIn)
    };
    let mut terms = Vec::new();
    for wire in &required.node_selector_terms {
        let term = NodeTerm {
            labels: requirements(&wire.match_expressions, interner)?,
            names: requirements(&wire.match_fields, interner)?,
        };
        if term != NodeTerm::default()
            && term.labels.iter().all(Requirement::is_valid)
            && term.names.iter().all(by_name)
        {
            terms.push(term);
        }
    }
    Ok(terms)
}

/// Decodes the fields that decide on which nodes a pod may run. `pinned` is for a DaemonSet's pod: it leaves out
/// `nodeName` and the node affinity, which only name that pod's own node.
pub fn placement(spec: &wire::PodSpec, pinned: bool, interner: &mut Interner) -> DecodeResult<Placement> {
    let mut affinity = None;
    if !pinned && let Some(required) = &spec.affinity.node_affinity.required {
        affinity = Some(node_terms(required, interner)?);
    }
    Ok(Placement {
        node_name: if pinned || spec.node_name.is_empty() { None } else { Some(interner.text(&spec.node_name)) },
        node_selector: interner.labels(&spec.node_selector),
        affinity,
        tolerations: tolerations(&spec.tolerations, interner)?,
    })
}

/// Returns `None` if the policy is not set.
pub fn preemption_policy(policy: &str) -> DecodeResult<Option<PreemptionPolicy>> {
    match policy {
        "" => Ok(None),
        "Never" => Ok(Some(PreemptionPolicy::Never)),
        "PreemptLowerPriority" => Ok(Some(PreemptionPolicy::PreemptLowerPriority)),
        other => unknown("preemptionPolicy", other),
    }
}

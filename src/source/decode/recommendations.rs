//! Decodes the objects that override a pod's requests: VerticalPodAutoscalers and CAST AI's Recommendations.

use super::{
    intern::Interner,
    parts,
    slim::{DecodeResult, Wire},
    wire,
};
use crate::model::*;

impl Wire for wire::Vpa {
    fn meta(&self) -> &wire::Meta {
        &self.metadata
    }

    fn slim(&self, key: Key, interner: &mut Interner) -> DecodeResult<Option<Object>> {
        let spec = &self.spec;
        // Ignore a VPA that cannot concern a DaemonSet. A target of any other kind, such as an operator's custom
        // resource, may own one.
        let kind = &*spec.target_ref.kind;
        let workloads = ["Deployment", "StatefulSet", "ReplicaSet", "ReplicationController", "Job", "CronJob", ""];
        if workloads.contains(&kind) || (kind == "DaemonSet" && !spec.target_ref.is_daemonset()) {
            return Ok(None);
        }
        let written = &spec.resource_policy.container_policies;
        let mut targets = Vec::new();
        for advice in &self.status.recommendation.container_recommendations {
            let named = |name: &str| written.iter().find(|policy| policy.container_name == name);
            let policy = named(&advice.container_name).or_else(|| named("*"));
            let mut target = parts::quantities("status.recommendation.target", &advice.target, interner)?;
            if let Some(controlled) = policy.and_then(|policy| policy.controlled_resources.as_ref()) {
                target.retain(|name, _| controlled.iter().any(|resource| **resource == **name));
            }
            targets.push((interner.text(&advice.container_name), target));
        }
        Ok(Some(Object::Vpa(Vpa {
            key,
            target: (interner.text(kind), interner.text(&spec.target_ref.name)),
            created: self.metadata.creation_timestamp,
            is_off: spec.update_policy.update_mode == "Off",
            boost: boost(&spec.startup_boost)?,
            policies: written.iter().map(|policy| container_policy(policy, interner)).collect::<DecodeResult<_>>()?,
            targets,
        })))
    }
}

fn container_policy(wire: &wire::VpaPolicy, interner: &mut Interner) -> DecodeResult<ContainerPolicy> {
    Ok(ContainerPolicy {
        container: interner.text(&wire.container_name),
        is_off: wire.mode == "Off",
        requests_only: wire.controlled_values == "RequestsOnly",
        min_allowed: parts::quantities("minAllowed", &wire.min_allowed, interner)?,
        max_allowed: parts::quantities("maxAllowed", &wire.max_allowed, interner)?,
        boost: boost(&wire.startup_boost)?,
    })
}

fn boost(wire: &wire::StartupBoost) -> DecodeResult<Option<Boost>> {
    let Some(cpu) = &wire.cpu else { return Ok(None) };
    match &*cpu.kind {
        "Factor" | "" => Ok(Some(Boost::Factor(cpu.factor.max(1)))),
        "Quantity" => Ok(parts::quantity("startupBoost.cpu.quantity", &cpu.quantity)?.map(Boost::Add)),
        other => parts::unknown("startupBoost.cpu.type", other),
    }
}

impl Wire for wire::CastRecommendation {
    fn meta(&self) -> &wire::Meta {
        &self.metadata
    }

    fn slim(&self, key: Key, interner: &mut Interner) -> DecodeResult<Option<Object>> {
        let spec = &self.spec;
        // A deleted Recommendation stays for as long as pods still use it, but does not apply to the next pod.
        if !spec.target_ref.is_daemonset() || self.metadata.deletion_timestamp.is_some() {
            return Ok(None);
        }
        let mut groups = Vec::new();
        for group in &spec.scope.groups {
            groups.push((interner.text(&group.value), containers(&group.recommendation, interner)?));
        }
        let aliases = spec
            .containers_grouping
            .iter()
            .flat_map(|grouping| grouping.values.iter().map(|part| (part, &grouping.into)));
        Ok(Some(Object::CastRecommendation(CastRecommendation {
            key,
            target: interner.text(&spec.target_ref.name),
            created: self.metadata.creation_timestamp,
            is_read_only: spec.apply_policy.readonly,
            containers: containers(&spec.recommendation, interner)?,
            scope_label: interner.text(&spec.scope.key),
            groups,
            aliases: aliases.map(|(part, name)| (interner.text(part), interner.text(name))).collect(),
        })))
    }
}

fn containers(wire: &[wire::CastContainer], interner: &mut Interner) -> DecodeResult<Vec<ContainerRecommendation>> {
    let container = |wire: &wire::CastContainer| {
        Ok(ContainerRecommendation {
            container: interner.text(&wire.container_name),
            resources: ResourceRequirements {
                requests: parts::quantities("recommendation.requests", &wire.requests, interner)?,
                limits: parts::quantities("recommendation.limits", &wire.limits, interner)?,
            },
            shares: shares(&wire.resource_strategy)?,
        })
    };
    wire.iter().map(container).collect()
}

fn shares(strategy: &wire::CastStrategy) -> DecodeResult<Vec<NodeShare>> {
    if !matches!(&*strategy.kind, "" | "NodeAllocatablePercentage") {
        return parts::unknown("resourceStrategy.type", &strategy.kind);
    }
    let wire::CastPercentage { requests, limits } = &strategy.node_allocatable_percentage;
    let mut shares = Vec::new();
    for (resource, percent, ratio, bounds) in [
        (CPU, &requests.cpu_percent, &limits.cpu_ratio, &strategy.constraints.cpu),
        (MEMORY, &requests.memory_percent, &limits.memory_ratio, &strategy.constraints.memory),
    ] {
        let quantity = |text| parts::quantity("resourceStrategy", text);
        if let Some(percent) = quantity(percent)? {
            let (min, max) = (quantity(&bounds.min)?, quantity(&bounds.max)?);
            shares.push(NodeShare { resource, percent, min, max, limit_ratio: quantity(ratio)? });
        }
    }
    Ok(shares)
}

use super::{
    intern::Interner,
    parts,
    slim::{Slim, Wire},
    wire,
};
use crate::model::*;

impl Wire for wire::Vpa {
    fn meta(&self) -> &wire::Meta {
        &self.metadata
    }

    fn slim(&self, key: Key, interner: &mut Interner) -> Slim<Option<Object>> {
        if !self.spec.target_ref.is_daemonset() || self.spec.update_policy.update_mode == "Off" {
            return Ok(None);
        }
        let (policies, unrestricted) = (&self.spec.resource_policy.container_policies, wire::VpaPolicy::default());
        let mut recommendations = Vec::new();
        for advice in &self.status.recommendation.container_recommendations {
            let named = |name: &str| policies.iter().find(|policy| policy.container_name == name);
            let policy = named(&advice.container_name).or_else(|| named("*")).unwrap_or(&unrestricted);
            let mut requests = parts::quantities("status.recommendation.target", &advice.target, interner)?;
            requests.retain(|name, _| {
                policy.controlled_resources.as_ref().is_none_or(|only| only.iter().any(|n| **n == **name))
            });
            if policy.mode == "Off" {
                continue;
            }
            recommendations.push(Recommendation {
                container: interner.text(&advice.container_name),
                requests,
                scales_limits: policy.controlled_values != "RequestsOnly",
            });
        }
        Ok(Some(Object::Vpa(Vpa { key, target: interner.text(&self.spec.target_ref.name), recommendations })))
    }
}

impl Wire for wire::KarpenterPool {
    fn meta(&self) -> &wire::Meta {
        &self.metadata
    }

    fn slim(&self, key: Key, interner: &mut Interner) -> Slim<Option<Object>> {
        let wire::NodeClaim { metadata, spec } = &self.spec.template;
        let mut labels = metadata.labels.clone();
        labels.insert("karpenter.sh/nodepool".into(), self.metadata.name.clone());
        let fixed = spec
            .requirements
            .iter()
            .filter(|requirement| requirement.operator == "In" && requirement.values.len() == 1);
        labels.extend(fixed.map(|requirement| (requirement.key.clone(), requirement.values[0].clone())));
        let declared = labels.keys().chain(spec.requirements.iter().map(|requirement| &requirement.key));
        Ok(Some(Object::KarpenterPool(KarpenterPool {
            key,
            declared: declared.map(|key| interner.text(key)).collect(),
            labels: interner.labels(&labels),
            taints: parts::taints(&spec.taints, interner)?,
            startup_taints: parts::taints(&spec.startup_taints, interner)?,
        })))
    }
}

impl Wire for wire::DeviceSlice {
    fn meta(&self) -> &wire::Meta {
        &self.metadata
    }

    fn slim(&self, key: Key, interner: &mut Interner) -> Slim<Option<Object>> {
        let spec = &self.spec;
        if spec.node_name.is_empty() {
            return Ok(None);
        }
        Ok(Some(Object::DeviceSlice(DeviceSlice {
            key,
            node: interner.text(&spec.node_name),
            driver: interner.text(&spec.driver),
            pool: interner.text(&spec.pool.name),
            generation: spec.pool.generation,
            devices: spec.devices.len() as u64,
        })))
    }
}

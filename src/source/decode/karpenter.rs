//! Decodes a Karpenter NodePool into the labels, requirements and taints of the nodes that it would create.

use super::{
    intern::Interner,
    parts,
    slim::{DecodeResult, Wire},
    wire,
};
use crate::model::*;

impl Wire for wire::KarpenterPool {
    fn meta(&self) -> &wire::Meta {
        &self.metadata
    }

    fn slim(&self, key: Key, interner: &mut Interner) -> DecodeResult<Option<Object>> {
        let wire::NodeClaim { metadata, spec } = &self.spec.template;
        let mut labels = metadata.labels.clone();
        labels.insert("karpenter.sh/nodepool".into(), self.metadata.name.clone());
        // EKS Auto Mode puts this label on its nodes, and the usual add-ons use it to stay off them.
        if spec.node_class_ref.group == "eks.amazonaws.com" {
            labels.insert("eks.amazonaws.com/compute-type".into(), "auto".into());
        }
        let fixed = spec
            .requirements
            .iter()
            .filter(|requirement| requirement.operator == "In" && requirement.values.len() == 1);
        labels.extend(fixed.map(|requirement| (requirement.key.clone(), requirement.values[0].clone())));
        let requirements: Vec<_> = spec.requirements.iter().map(with_strict_bound).collect();
        Ok(Some(Object::KarpenterPool(KarpenterPool {
            key,
            labels: interner.labels(&labels),
            requirements: parts::requirements(&requirements, interner)?,
            taints: parts::taints(&spec.taints, interner)?,
            startup_taints: parts::taints(&spec.startup_taints, interner)?,
            is_static: self.spec.replicas.is_some(),
            replaces: None,
        })))
    }
}

/// Rewrites Karpenter's own operators `Gte` and `Lte` as Kubernetes' `Gt` and `Lt`.
/// For example, `Gte 4` becomes `Gt 3`.
fn with_strict_bound(wire: &wire::Requirement) -> wire::Requirement {
    let bound = wire.values.first().and_then(|value| value.parse::<i64>().ok());
    let (operator, values) = match (&*wire.operator, bound) {
        ("Gte", Some(bound)) => ("Gt", vec![bound.saturating_sub(1).to_string()]),
        ("Lte", Some(bound)) => ("Lt", vec![bound.saturating_add(1).to_string()]),
        (operator, _) => (operator, wire.values.clone()),
    };
    wire::Requirement { key: wire.key.clone(), operator: operator.into(), values, ..wire::Requirement::default() }
}

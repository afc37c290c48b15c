//! Builds gates. A gate is a required node affinity on a label of ours, which lets `pace` admit a DaemonSet's pods to
//! nodes one batch at a time by changing the nodes' labels.

use serde_json::{Value, json};

use crate::model::*;

pub const VALUE: &str = "true";
/// The path from the root of a DaemonSet to the terms of its required node affinity.
const TERMS: [&str; 7] = [
    "spec",
    "template",
    "spec",
    "affinity",
    "nodeAffinity",
    "requiredDuringSchedulingIgnoredDuringExecution",
    "nodeSelectorTerms",
];

fn gate(kind: &str, operator: Operator, daemonset: &Key) -> Requirement {
    // The name makes the label readable, and the hash keeps it unique when the name is cut to fit 63 characters.
    let name: String = daemonset.name.chars().filter(|c| c.is_ascii_alphanumeric() || *c == '-').take(36).collect();
    let hash = Uid::of(&daemonset.namespace, &daemonset.name, "gate").0 >> 16;
    Requirement { key: format!("{GATE_PREFIX}{kind}-{name}-{hash:012x}").into(), operator, values: vec![VALUE.into()] }
}

/// The gate of `pace create`, which keeps the pod off nodes that have the label. New nodes lack the label, and so get
/// the pod at once.
pub fn hold(daemonset: &Key) -> Requirement {
    gate("hold", Operator::NotIn, daemonset)
}

/// The gate of `pace scale-out`, which keeps the pod off nodes that lack the label. New nodes therefore wait until they
/// are labelled.
pub fn open(daemonset: &Key) -> Requirement {
    gate("open", Operator::In, daemonset)
}

pub fn has(daemonset: &DaemonSet, gate: &Requirement) -> bool {
    daemonset.template.spec.placement.gates().any(|own| own.key == gate.key)
}

fn expression(Requirement { key, operator, values }: &Requirement) -> Value {
    let mut expression = json!({"key": key, "operator": format!("{operator:?}")});
    if !values.is_empty() {
        expression["values"] = json!(values);
    }
    expression
}

/// Adds the gate to every term of a DaemonSet, since a pod may go wherever any one of them matches.
pub fn add(daemonset: &mut Value, gate: &Requirement) {
    let terms = TERMS.iter().fold(daemonset, |at, field| &mut at[field]);
    let Some(list) = terms.as_array_mut().filter(|list| !list.is_empty()) else {
        *terms = json!([{"matchExpressions": [expression(gate)]}]);
        return;
    };
    for term in list {
        let of = |field: &str| term[field].as_array().cloned().unwrap_or_default();
        let (mut expressions, fields) = (of("matchExpressions"), of("matchFields"));
        // An empty term matches no node, and must stay that way.
        if !(expressions.is_empty() && fields.is_empty())
            && expressions.iter().all(|existing| existing["key"] != *gate.key)
        {
            expressions.push(expression(gate));
            term["matchExpressions"] = expressions.into();
        }
    }
}

/// A merge patch that gates the DaemonSet.
pub fn patch(daemonset: &DaemonSet, gate: &Requirement) -> Value {
    let term = |NodeTerm { labels, names }: &NodeTerm| {
        let lists =
            [("matchExpressions", labels), ("matchFields", names)].into_iter().filter(|(_, list)| !list.is_empty());
        lists.map(|(field, list)| (field, list.iter().map(expression).collect::<Value>())).collect::<Value>()
    };
    let mut patch = json!({});
    let terms = daemonset.template.spec.placement.affinity.iter().flatten().map(term).collect();
    *TERMS.iter().fold(&mut patch, |at, field| &mut at[field]) = terms;
    add(&mut patch, gate);
    patch
}

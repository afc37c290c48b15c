//! Kubernetes' names as Prometheus labels, the same in metrics and in alerts.

use std::{borrow::Cow, collections::BTreeMap};

use crate::model::*;

/// As kube-state-metrics spells resource and label names.
pub fn identifier(name: &str) -> Cow<'_, str> {
    let is_foreign = |c: char| !c.is_ascii_alphanumeric();
    if name.contains(is_foreign) { name.replace(is_foreign, "_").into() } else { name.into() }
}

/// A DaemonSet's allowed labels, each as `label_NAME`.
pub fn daemonset_labels(labels: &Labels) -> BTreeMap<String, Text> {
    let present = labels.iter().filter(|(_, value)| !value.is_empty());
    present.map(|(name, value)| (format!("label_{}", identifier(name)), value.clone())).collect()
}

//! Karpenter NodePools and our NodePoolTemplates, which describe the nodes that a pool will get.

use std::collections::BTreeMap;

use super::{Device, Key, Labels, Requirement, Resources, Taint, Text, Time, named_enum};

#[derive(Clone, Debug, PartialEq)]
pub struct KarpenterPool {
    pub key: Key,
    /// The labels that every node of the pool gets: those that the NodePool sets, and those for which a requirement
    /// allows only one value.
    pub labels: Labels,
    pub requirements: Vec<Requirement>,
    pub taints: Vec<Taint>,
    pub startup_taints: Vec<Taint>,
    /// The NodePool has a fixed number of nodes (`spec.replicas`), so Karpenter adds none for Pending pods.
    pub is_static: bool,
    /// Set only in a plan that changes the NodePool: its live version, from which the existing nodes got their labels
    /// and taints.
    pub replaces: Option<Box<KarpenterPool>>,
}

impl KarpenterPool {
    /// Whether the NodePool sets the label, or has a requirement on it.
    pub fn declares(&self, key: &str) -> bool {
        self.labels.get(key).is_some() || self.requirements.iter().any(|requirement| requirement.key == key)
    }
}

/// What a new node looks like before any DaemonSet's pod arrives.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct NodeTemplate {
    pub labels: Labels,
    pub taints: Vec<Taint>,
    pub allocatable: Resources,
    /// The number of DRA devices by driver.
    pub devices: BTreeMap<Text, u64>,
    /// The individual devices with their attributes, as far as they are known.
    pub device_details: Vec<Device>,
    /// The total request of the node's static pods.
    pub static_pods: Resources,
}

/// A template taken from a real node.
#[derive(Clone, Debug, PartialEq)]
pub struct NodeSample {
    pub instance_type: Text,
    pub node: Text,
    pub node_created: Time,
    /// The node was healthy and past its start-up.
    pub settled: bool,
    pub template: NodeTemplate,
}

named_enum!(TemplateSource { Live = "live", Remembered = "remembered", Spec = "spec", NodePool = "nodepool" });

/// Stands in for the namespace of templates from `--nodepool-templates`, to keep them apart from the cluster's.
pub const FROM_FILE: &str = "file";

/// A NodePoolTemplate.
#[derive(Clone, Debug, PartialEq)]
pub struct PoolTemplate {
    pub key: Key,
    pub pool: Text,
    /// The validated spec, or an error that names the invalid field.
    pub spec: Result<PoolSpec, String>,
    /// The node samples that are stored in the object's status.
    pub samples: Vec<NodeSample>,
    /// What we need to write the status back to the API server. `None` if the template came from a file.
    pub stored: Option<StoredStatus>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct PoolSpec {
    pub instance_type: Option<Text>,
    pub scale_from_zero: Option<NodeTemplate>,
    pub overrides: NodeTemplate,
}

impl PoolSpec {
    pub fn applies_to(&self, instance_type: &Text) -> bool {
        self.instance_type.as_ref().is_none_or(|only| only == instance_type)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct StoredStatus {
    pub resource_version: String,
    pub generation: i64,
    pub status: super::pool_template::NodePoolTemplateStatus,
}

//! Optional objects that tell what size pods and nodes are going to have.

use std::collections::BTreeMap;

use super::{Key, Labels, Quantities, Resources, Taint, Text, Time, named_enum};

/// A VerticalPodAutoscaler that applies its recommendations to a DaemonSet.
#[derive(Clone, Debug, PartialEq)]
pub struct Vpa {
    pub key: Key,
    pub target: Text,
    pub recommendations: Vec<Recommendation>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Recommendation {
    pub container: Text,
    pub requests: Quantities,
    /// Limits grow in proportion. Otherwise they cap the request.
    pub scales_limits: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct KarpenterPool {
    pub key: Key,
    /// The label keys that it sets or constrains.
    pub declared: Vec<Text>,
    pub labels: Labels,
    pub taints: Vec<Taint>,
    pub startup_taints: Vec<Taint>,
}

/// DRA devices that a driver publishes on one node.
#[derive(Clone, Debug, PartialEq)]
pub struct DeviceSlice {
    pub key: Key,
    pub node: Text,
    pub driver: Text,
    pub pool: Text,
    pub generation: i64,
    pub devices: u64,
}

/// What a new node looks like before any DaemonSet's pod arrives.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct NodeTemplate {
    pub labels: Labels,
    pub taints: Vec<Taint>,
    pub allocatable: Resources,
    pub devices: BTreeMap<Text, u64>,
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

named_enum!(TemplateSource { Live = "live", Remembered = "remembered", Spec = "spec" });

/// Stands in for the namespace of templates from `--nodepool-templates`, to keep them apart from the cluster's.
pub const FROM_FILE: &str = "file";

/// A NodePoolTemplate.
#[derive(Clone, Debug, PartialEq)]
pub struct PoolTemplate {
    pub key: Key,
    pub pool: Text,
    /// The error names the field at fault.
    pub spec: Result<PoolSpec, String>,
    /// What its status remembers.
    pub samples: Vec<NodeSample>,
    /// For writing the status back. `None` if it came from a file.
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

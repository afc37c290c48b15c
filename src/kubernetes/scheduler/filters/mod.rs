//! One file for each of the scheduler's filter plugins. docs/architecture.md says how to add one.

mod dynamic_resources;
mod inter_pod_affinity;
mod node_affinity;
mod node_declared_features;
mod node_ports;
mod node_resources_fit;
mod pod_topology_spread;
mod taint_toleration;
mod volume_binding;

pub use dynamic_resources::DynamicResources;
pub use inter_pod_affinity::{InterPodAffinity, selects};
pub use node_affinity::NodeAffinity;
pub use node_declared_features::{NodeDeclaredFeatures, required_node_features};
pub use node_ports::NodePorts;
pub use node_resources_fit::NodeResourcesFit;
pub use pod_topology_spread::PodTopologySpread;
pub use taint_toleration::TaintToleration;
pub use volume_binding::{VolumeBinding, reaches_volumes_of};

//! One file for each of the scheduler's filter plugins. docs/architecture.md says how to add one.

mod inter_pod_affinity;
mod node_affinity;
mod node_ports;
mod node_resources_fit;
mod taint_toleration;

pub use inter_pod_affinity::InterPodAffinity;
pub use node_affinity::NodeAffinity;
pub use node_ports::NodePorts;
pub use node_resources_fit::NodeResourcesFit;
pub use taint_toleration::TaintToleration;

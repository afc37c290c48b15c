//! The parts of a pod's spec that bear on admission and scheduling. Templates and DaemonSets' pods both have one.

use std::fmt;

use super::{Placement, PodResources, Selector, Text};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct PodSpec {
    pub resources: PodResources,
    pub ports: Vec<HostPort>,
    pub placement: Placement,
    /// The required terms.
    pub anti_affinity: Vec<PodAffinityTerm>,
    /// Some affinity term reaches into other namespaces, which a quota's scope can ask about.
    pub cross_namespace_affinity: bool,
    pub host_network: bool,
    pub os: Text,
    pub runtime_class: Text,
    pub priority_class: Text,
    /// Admission fills in this and the next field. A template rarely states them.
    pub priority: Option<i32>,
    pub preemption_policy: Option<PreemptionPolicy>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum PreemptionPolicy {
    #[default]
    PreemptLowerPriority,
    Never,
}

impl PodSpec {
    pub fn never_preempts(&self) -> bool {
        self.preemption_policy == Some(PreemptionPolicy::Never)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct PodAffinityTerm {
    pub selector: Selector,
    pub namespaces: Vec<Text>,
    pub namespace_selector: Option<Selector>,
    pub topology_key: Text,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct HostPort {
    pub port: u16,
    pub protocol: Text,
    /// `None` for `0.0.0.0`.
    pub ip: Option<Text>,
    pub of_sidecar: bool,
}

impl HostPort {
    pub fn conflicts(&self, other: &HostPort) -> bool {
        self.port == other.port
            && self.protocol == other.protocol
            && (self.ip.is_none() || other.ip.is_none() || self.ip == other.ip)
    }
}

impl fmt::Display for HostPort {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.port, self.protocol)
    }
}

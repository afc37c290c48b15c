//! The parts of a pod's spec that bear on admission and scheduling. Templates and DaemonSets' pods both have one.

use std::fmt;

use super::{Labels, Operator, Placement, PodResources, Requirement, Selector, Text};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct PodSpec {
    pub resources: PodResources,
    pub ports: Vec<HostPort>,
    pub placement: Placement,
    /// The required pod anti-affinity terms. Preferred terms are not kept.
    pub anti_affinity: Vec<PodAffinityTerm>,
    pub constraints: Constraints,
    /// Some affinity term refers to other namespaces. A quota with the scope `CrossNamespacePodAffinity` counts such
    /// pods.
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

/// A pod's scheduling constraints beyond resources and [`Placement`]. Unlike anti-affinity and host ports, they matter
/// only when this pod itself is scheduled.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Constraints {
    /// The required pod affinity terms. Preferred terms are not kept.
    pub affinity: Vec<PodAffinityTerm>,
    /// The topology spread constraints with `whenUnsatisfiable: DoNotSchedule`.
    pub spread: Vec<SpreadConstraint>,
    /// The names of PersistentVolumeClaims.
    pub volume_claims: Vec<Text>,
    /// The names of ResourceClaimTemplates, once for each claim that is made from one.
    pub claim_templates: Vec<Text>,
    /// What the node must list in `status.declaredFeatures`.
    pub node_features: Vec<Text>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SpreadConstraint {
    pub selector: Selector,
    pub label_keys: LabelKeys,
    pub topology_key: Text,
    pub max_skew: i64,
    pub min_domains: usize,
    pub honors_node_affinity: bool,
    pub honors_taints: bool,
}

/// `matchLabelKeys` and `mismatchLabelKeys`, which narrow a selector by the pod's own labels.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct LabelKeys(pub Vec<(Text, Operator)>);

impl LabelKeys {
    /// Adds a requirement to `selector` for each key, with the value from the pod's `own` labels. A key that the pod
    /// lacks is skipped.
    pub fn narrow(&self, selector: &mut Selector, own: &Labels) {
        for (key, operator) in &self.0 {
            if let Some(value) = own.get(key) {
                selector.0.push(Requirement { key: key.clone(), operator: *operator, values: vec![value.clone()] });
            }
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct PodAffinityTerm {
    pub selector: Selector,
    pub label_keys: LabelKeys,
    pub namespaces: Vec<Text>,
    pub namespace_selector: Option<Selector>,
    pub topology_key: Text,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct HostPort {
    pub port: u16,
    pub protocol: Text,
    /// The `hostIP`. `None` stands for `0.0.0.0`, which is every address.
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

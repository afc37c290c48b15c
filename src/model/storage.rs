//! Volume claims, and what decides the nodes on which they can be used.

use super::{Key, Labels, NodeTerm, Text};

#[derive(Clone, Debug, PartialEq)]
pub struct VolumeClaim {
    pub key: Key,
    pub state: ClaimState,
    pub access: ClaimAccess,
    pub storage_class: Text,
}

#[derive(Clone, Debug, PartialEq)]
pub enum ClaimState {
    /// The claim is bound to the PersistentVolume of this name.
    Bound(Text),
    Unbound,
    /// The claim is being deleted, or has lost its volume.
    Unusable,
    /// The claim exists only in a manifest, so we cannot tell whether or where it will be bound.
    Planned,
}

/// The widest of a claim's access modes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ClaimAccess {
    OnePod,
    OneNode,
    ManyNodes,
}

#[derive(Clone, Debug, PartialEq)]
pub struct PersistentVolume {
    pub key: Key,
    /// The terms of the volume's required node affinity, of which any one must match.
    pub node_affinity: Option<Vec<NodeTerm>>,
    /// The volume's zone and region labels. Its other labels are not kept.
    pub topology_labels: Labels,
}

#[derive(Clone, Debug, PartialEq)]
pub struct StorageClass {
    pub key: Key,
    pub waits_for_first_consumer: bool,
}

/// The zone and region labels. Each is paired with its current name, which differs for the deprecated beta labels.
pub const TOPOLOGY_LABELS: [(&str, &str); 4] = [
    ("failure-domain.beta.kubernetes.io/zone", "topology.kubernetes.io/zone"),
    ("failure-domain.beta.kubernetes.io/region", "topology.kubernetes.io/region"),
    ("topology.kubernetes.io/zone", "topology.kubernetes.io/zone"),
    ("topology.kubernetes.io/region", "topology.kubernetes.io/region"),
];

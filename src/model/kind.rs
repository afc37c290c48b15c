//! The kinds of object that we read.

use std::collections::BTreeSet;

use super::{Key, Text, named_enum};

named_enum!(Kind {
    Node = "Node",
    Pod = "Pod",
    DaemonSet = "DaemonSet",
    Revision = "ControllerRevision",
    PriorityClass = "PriorityClass",
    RuntimeClass = "RuntimeClass",
    LimitRange = "LimitRange",
    Quota = "ResourceQuota",
    DisruptionBudget = "PodDisruptionBudget",
    Event = "Event",
    Namespace = "Namespace",
    ServiceAccount = "ServiceAccount",
    VolumeClaim = "PersistentVolumeClaim",
    PersistentVolume = "PersistentVolume",
    StorageClass = "StorageClass",
    Vpa = "VerticalPodAutoscaler",
    PoolTemplate = "NodePoolTemplate",
    KarpenterPool = "NodePool",
    DeviceSlice = "ResourceSlice",
    DeviceClass = "DeviceClass",
    ClaimTemplate = "ResourceClaimTemplate",
    DeviceClaim = "ResourceClaim",
    CastRecommendation = "Recommendation",
});

impl Kind {
    pub fn all_but<'a>(kinds: impl IntoIterator<Item = &'a Kind>) -> BTreeSet<Kind> {
        let mut others = BTreeSet::from_iter(Kind::ALL.iter().copied());
        for kind in kinds {
            others.remove(kind);
        }
        others
    }

    /// Whether we must be able to read this kind. Without one of these kinds, no figure can be trusted.
    pub fn is_required(self) -> bool {
        matches!(
            self,
            Kind::Node
                | Kind::Pod
                | Kind::DaemonSet
                | Kind::Revision
                | Kind::PriorityClass
                | Kind::RuntimeClass
                | Kind::LimitRange
        )
    }

    pub fn is_namespaced(self) -> bool {
        !matches!(
            self,
            Kind::Node
                | Kind::PriorityClass
                | Kind::RuntimeClass
                | Kind::Namespace
                | Kind::PersistentVolume
                | Kind::StorageClass
                | Kind::PoolTemplate
                | Kind::KarpenterPool
                | Kind::DeviceSlice
                | Kind::DeviceClass
        )
    }

    /// Whether every supported cluster serves this kind. The others need a CRD or a release with DRA.
    pub fn is_built_in(self) -> bool {
        !matches!(
            self,
            Kind::Vpa
                | Kind::PoolTemplate
                | Kind::KarpenterPool
                | Kind::DeviceSlice
                | Kind::DeviceClass
                | Kind::ClaimTemplate
                | Kind::DeviceClaim
                | Kind::CastRecommendation
        )
    }
}

/// An object that could not be decoded. It is kept so that figures which depend on it can be withheld.
#[derive(Clone, Debug, PartialEq)]
pub struct Unreadable {
    pub kind: Kind,
    pub key: Key,
    /// For a pod, the node that it is on. Empty for other kinds.
    pub node: Text,
    pub error: String,
}

//! The kinds of object that we read.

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
    Refusal = "Event",
    Namespace = "Namespace",
    Vpa = "VerticalPodAutoscaler",
    PoolTemplate = "NodePoolTemplate",
    KarpenterPool = "NodePool",
    DeviceSlice = "ResourceSlice",
});

impl Kind {
    /// Without these no figure can be trusted.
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

    /// Every cluster serves these.
    pub fn is_built_in(self) -> bool {
        !matches!(self, Kind::Vpa | Kind::PoolTemplate | Kind::KarpenterPool | Kind::DeviceSlice)
    }
}

/// An object that could not be decoded. It is kept so that figures which depend on it can be withheld.
#[derive(Clone, Debug, PartialEq)]
pub struct Unreadable {
    pub kind: Kind,
    pub key: Key,
    /// The node that it is on, for a pod.
    pub node: Text,
    pub error: String,
}

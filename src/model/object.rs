//! An object of any kind, and the changes that sources report.

use super::{
    CastRecommendation, ClaimTemplate, DaemonSet, DeviceClaim, DeviceClass, DeviceSlice, DisruptionBudget, FailedPod,
    KarpenterPool, Key, Kind, LimitRange, Namespace, Node, PersistentVolume, Pod, PodWarning, PoolTemplate,
    PriorityClass, Quota, Refusal, Revision, RuntimeClass, ServiceAccount, StorageClass, Text, Unreadable, VolumeClaim,
    Vpa,
};

#[derive(Clone, Debug, PartialEq)]
pub enum Object {
    Node(Node),
    Pod(Pod),
    DaemonSet(DaemonSet),
    Revision(Revision),
    PriorityClass(PriorityClass),
    RuntimeClass(RuntimeClass),
    LimitRange(LimitRange),
    Quota(Quota),
    DisruptionBudget(DisruptionBudget),
    Refusal(Refusal),
    PodWarning(PodWarning),
    FailedPod(FailedPod),
    Namespace(Namespace),
    ServiceAccount(ServiceAccount),
    VolumeClaim(VolumeClaim),
    PersistentVolume(PersistentVolume),
    StorageClass(StorageClass),
    Vpa(Vpa),
    PoolTemplate(Box<PoolTemplate>),
    KarpenterPool(KarpenterPool),
    DeviceSlice(DeviceSlice),
    DeviceClass(DeviceClass),
    ClaimTemplate(ClaimTemplate),
    DeviceClaim(DeviceClaim),
    CastRecommendation(CastRecommendation),
    Unreadable(Unreadable),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Change {
    Put(Object),
    /// The object is gone, or no longer matters to us.
    Remove(Kind, Key),
}

impl Object {
    pub fn identity(&self) -> (Kind, Key) {
        match self {
            Object::Node(node) => (Kind::Node, Key { namespace: Text::default(), name: node.name.clone() }),
            Object::Pod(object) => (Kind::Pod, object.key.clone()),
            Object::DaemonSet(object) => (Kind::DaemonSet, object.key.clone()),
            Object::Revision(object) => (Kind::Revision, object.key.clone()),
            Object::PriorityClass(object) => (Kind::PriorityClass, object.key.clone()),
            Object::RuntimeClass(object) => (Kind::RuntimeClass, object.key.clone()),
            Object::LimitRange(object) => (Kind::LimitRange, object.key.clone()),
            Object::Quota(object) => (Kind::Quota, object.key.clone()),
            Object::DisruptionBudget(object) => (Kind::DisruptionBudget, object.key.clone()),
            Object::Refusal(object) => (Kind::Event, object.key.clone()),
            Object::PodWarning(object) => (Kind::Event, object.key.clone()),
            Object::FailedPod(object) => (Kind::Event, object.key.clone()),
            Object::Namespace(object) => (Kind::Namespace, object.key.clone()),
            Object::ServiceAccount(object) => (Kind::ServiceAccount, object.key.clone()),
            Object::VolumeClaim(object) => (Kind::VolumeClaim, object.key.clone()),
            Object::PersistentVolume(object) => (Kind::PersistentVolume, object.key.clone()),
            Object::StorageClass(object) => (Kind::StorageClass, object.key.clone()),
            Object::Vpa(object) => (Kind::Vpa, object.key.clone()),
            Object::PoolTemplate(object) => (Kind::PoolTemplate, object.key.clone()),
            Object::KarpenterPool(object) => (Kind::KarpenterPool, object.key.clone()),
            Object::DeviceSlice(object) => (Kind::DeviceSlice, object.key.clone()),
            Object::DeviceClass(object) => (Kind::DeviceClass, object.key.clone()),
            Object::ClaimTemplate(object) => (Kind::ClaimTemplate, object.key.clone()),
            Object::DeviceClaim(object) => (Kind::DeviceClaim, object.key.clone()),
            Object::CastRecommendation(object) => (Kind::CastRecommendation, object.key.clone()),
            Object::Unreadable(object) => (object.kind, object.key.clone()),
        }
    }
}

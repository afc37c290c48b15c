//! A pod, cut down so that 150,000 of them fit in a few tens of megabytes. What replicas have in common is shared.

use std::{ops::Deref, sync::Arc, time::Duration};

use super::{
    Constraints, ContainerTrouble, EvictionTraits, HostPort, Key, Labels, Placement, PodAffinityTerm, PodHealth,
    PodSpec, Resources, Termination, Text, Time, Trouble, Uid, Workload,
};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Phase {
    #[default]
    Pending,
    Running,
    Succeeded,
    Failed,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Pod {
    pub key: Key,
    /// The node that the pod is bound, pinned or nominated to, or empty if there is none. A DaemonSet's pod is pinned
    /// from its creation, by the node affinity that the controller gives it.
    pub node: Text,
    pub bound: bool,
    pub nominated: bool,
    /// The scheduler has marked the pod as a victim of preemption.
    pub preempted: bool,
    pub phase: Phase,
    pub health: PodHealth,
    /// When a container last exited before a restart, as [`Time::short_second`], or 0 if none has. It serves to detect
    /// a reboot. A full [`Time`] would make every pod larger.
    pub last_exit_second: u16,
    pub started: Option<Time>,
    /// The `deletionTimestamp` of a terminating pod, which is when its grace period ends.
    pub deletion: Option<Time>,
    pub labels: Arc<Labels>,
    pub info: Arc<PodInfo>,
    /// Set only if the pod belongs to a DaemonSet.
    pub daemon: Option<Box<DaemonInfo>>,
}

/// What the scheduler works out from a pod's spec. For most pods it is all that we keep of the spec.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct PodInfo {
    /// The pod's total request as the scheduler counts it. During an in-place resize, that is the larger of the old and
    /// the new size.
    pub request: Resources,
    pub priority: i32,
    /// Every node gets such a pod, though no built-in DaemonSet owns it: it is a static pod, belongs to a look-alike
    /// such as OpenKruise's DaemonSet, or is annotated as a daemon.
    pub per_node: bool,
    pub is_static: bool,
    pub ports: Vec<HostPort>,
    pub anti_affinity: Vec<PodAffinityTerm>,
    /// The nodes that the pod may go to. For a bound pod, this tells where its replacement could go.
    pub placement: Arc<Placement>,
    /// `None` for a workload's pod that has no constraints, which saves memory.
    pub constraints: Option<Box<Constraints>>,
    /// What matters for evicting the pod. It is left at its default for a DaemonSet's pod, which we never evict.
    pub eviction: EvictionTraits,
}

impl PodInfo {
    pub fn of(spec: &PodSpec) -> PodInfo {
        PodInfo {
            request: spec.resources.request(),
            priority: spec.priority.unwrap_or(0),
            per_node: false,
            is_static: false,
            ports: spec.ports.clone(),
            anti_affinity: spec.anti_affinity.clone(),
            placement: Arc::new(spec.placement.clone()),
            eviction: EvictionTraits::default(),
            constraints: Some(Box::new(spec.constraints.clone())),
        }
    }
}

/// What we keep in addition about the pods of DaemonSets.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct DaemonInfo {
    pub uid: Uid,
    pub owner: Uid,
    pub created: Time,
    pub ready: bool,
    /// When the Ready condition last changed. It is `Time::default()` if the pod has no such condition.
    pub ready_changed: Time,
    pub restarts: u32,
    /// The pod was resized in place, so `spec` may differ from the spec that was admitted.
    pub resized: bool,
    pub spec: Arc<PodSpec>,
    pub meta: Arc<DaemonMeta>,
    pub trouble: Option<Box<Trouble>>,
}

/// The labels, annotations and finalizers in which the controller and admission record what they did to the pod.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct DaemonMeta {
    pub revision_hash: Text,
    pub template_generation: Text,
    /// The (container, resource) requests that LimitRanger filled in.
    pub limit_ranged: Vec<(Text, Text)>,
    pub set_by_vpa: bool,
    pub finalizers: Vec<Text>,
}

/// A key for caching results across replicas. It is equal for pods that share their [`PodInfo`] and labels, as most
/// replicas do, and is quick to hash because it holds only their addresses.
pub type ReplicaKey = (*const PodInfo, *const Labels);

impl Pod {
    pub fn replica_key(&self) -> ReplicaKey {
        (Arc::as_ptr(&self.info), Arc::as_ptr(&self.labels))
    }

    pub fn is_terminal(&self) -> bool {
        matches!(self.phase, Phase::Succeeded | Phase::Failed)
    }

    pub fn is_running(&self) -> bool {
        self.phase == Phase::Running
    }

    /// Whether the pod takes resources, a pod slot and host ports on its node. A terminating pod still does.
    pub fn occupies_node(&self) -> bool {
        self.bound && !self.is_terminal()
    }

    /// Whether the pod has not finished and is not terminating.
    pub fn is_live(&self) -> bool {
        self.deletion.is_none() && !self.is_terminal()
    }

    /// Whether this is a DaemonSet's pod that is bound and live, but not Ready.
    pub fn is_failing_on_its_node(&self) -> bool {
        self.bound && self.is_live() && self.daemon.as_ref().is_some_and(|daemon| !daemon.ready)
    }

    /// Whether this is a DaemonSet's pod whose warning events are worth fetching: it is bound, and is not Ready, is
    /// terminating or has ended.
    pub fn may_have_warnings(&self) -> bool {
        self.is_failing_on_its_node() || (self.bound && self.daemon.is_some() && !self.is_live())
    }

    /// Whether this is a DaemonSet's pod that the scheduler has marked Unschedulable, and preempts nothing for.
    pub fn is_unschedulable(&self) -> bool {
        let is_refused = |daemon: &DaemonInfo| matches!(daemon.trouble.as_deref(), Some(Trouble::Unschedulable { .. }));
        !self.bound && !self.nominated && self.is_live() && self.daemon.as_deref().is_some_and(is_refused)
    }

    pub fn is_workload(&self) -> bool {
        self.daemon.is_none() && !self.info.per_node
    }

    pub fn workload(&self) -> Option<&Workload> {
        self.info.eviction.workload.as_ref()
    }

    /// Whether the pod is Ready. A terminating pod does not count as Ready, whatever its conditions say.
    pub fn is_ready(&self) -> bool {
        self.health == PodHealth::Ready && self.is_live()
    }

    /// The UID of the DaemonSet that controls the pod.
    pub fn owner(&self) -> Option<Uid> {
        self.daemon.as_ref().map(|daemon| daemon.owner)
    }

    pub fn as_daemon_pod(&self) -> Option<DaemonPod<'_>> {
        Some(DaemonPod { pod: self, daemon: self.daemon.as_deref()? })
    }

    /// Whether `pods` contains this very pod. It compares addresses, which is quicker than comparing contents, so a
    /// clone does not count.
    pub fn is_among(&self, pods: &[&Pod]) -> bool {
        pods.iter().any(|other| std::ptr::eq(*other, self))
    }
}

impl DaemonInfo {
    pub fn container_trouble(&self) -> Option<&ContainerTrouble> {
        match self.trouble.as_deref()? {
            Trouble::Container(container) => Some(container),
            _ => None,
        }
    }

    pub fn last_crash(&self) -> Option<&Termination> {
        self.container_trouble()?.last_exit.as_ref().filter(|exit| exit.is_crash())
    }

    /// When the pod counts as available: `minReadySeconds` after it became Ready. `None` while it is not Ready.
    pub fn available_from(&self, min_ready: Duration) -> Option<Time> {
        if !self.ready {
            None
        } else if min_ready.is_zero() {
            // Without `minReadySeconds` a Ready pod is available at once, even if the kubelet's clock is ahead.
            Some(Time(0))
        } else {
            Some(self.ready_changed + min_ready)
        }
    }

    pub fn is_available(&self, min_ready: Duration, now: Time) -> bool {
        self.available_from(min_ready).is_some_and(|from| from <= now)
    }
}

/// A reference to a pod that is known to belong to a DaemonSet.
#[derive(Clone, Copy, Debug)]
pub struct DaemonPod<'a> {
    pub pod: &'a Pod,
    pub daemon: &'a DaemonInfo,
}

impl Deref for DaemonPod<'_> {
    type Target = Pod;

    fn deref(&self) -> &Pod {
        self.pod
    }
}

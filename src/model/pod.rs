//! A pod, cut down so that 150,000 of them fit in a few tens of megabytes. What replicas have in common is shared.

use std::{sync::Arc, time::Duration};

use super::{HostPort, Key, Labels, Placement, Resources, Selector, Spec, Text, Time, Uid};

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
    /// The node that the pod is bound, pinned or nominated to. Empty if none.
    pub node: Text,
    pub bound: bool,
    pub nominated: bool,
    pub phase: Phase,
    pub started: Option<Time>,
    /// When its grace period ends, once it is terminating.
    pub deletion: Option<Time>,
    pub labels: Arc<Labels>,
    pub shape: Arc<Shape>,
    pub daemon: Option<Box<DaemonPod>>,
}

/// What a pod takes from its node.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Shape {
    /// As the scheduler counts it, also in the middle of a resize.
    pub request: Resources,
    pub priority: i32,
    /// Comes with every node: a static pod, or one that its owner declares to be a daemon.
    pub per_node: bool,
    pub is_static: bool,
    pub ports: Vec<HostPort>,
    pub anti_affinity: Vec<AntiAffinity>,
    /// Kept only for DaemonSets' pods and for pods that wait for a node.
    pub placement: Option<Placement>,
}

/// A required anti-affinity term.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct AntiAffinity {
    pub selector: Selector,
    pub namespaces: Vec<Text>,
    pub namespace_selector: Option<Selector>,
    pub topology_key: Text,
}

/// What we keep in addition about the pods of DaemonSets.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct DaemonPod {
    pub uid: Uid,
    pub owner: Uid,
    pub created: Time,
    pub ready: bool,
    pub ready_changed: Time,
    pub restarts: u32,
    pub resized: bool,
    pub origin: Arc<Origin>,
    pub trouble: Option<Box<Trouble>>,
}

/// How a DaemonSet's pod came out of admission.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Origin {
    pub revision_hash: Text,
    pub template_generation: Text,
    pub spec: Spec,
    pub priority_class: Text,
    pub never_preempts: bool,
    /// The (container, resource) requests that LimitRanger says it filled in.
    pub limit_ranged: Vec<(Text, Text)>,
    pub set_by_vpa: bool,
}

/// What the pod's status says about why it does not run.
#[derive(Clone, Debug, PartialEq)]
pub enum Trouble {
    Gated,
    Unschedulable { since: Time, message: Text },
    Waiting { reason: Text },
    Failed { reason: Text },
}

impl Pod {
    pub fn is_terminal(&self) -> bool {
        matches!(self.phase, Phase::Succeeded | Phase::Failed)
    }

    /// Whether it takes resources, a slot and ports on its node.
    pub fn occupies(&self) -> bool {
        self.bound && !self.is_terminal()
    }

    /// Neither finished nor on its way out.
    pub fn is_live(&self) -> bool {
        self.deletion.is_none() && !self.is_terminal()
    }

    pub fn is_workload(&self) -> bool {
        self.daemon.is_none() && !self.shape.per_node
    }
}

impl DaemonPod {
    pub fn available_from(&self, min_ready: Duration) -> Option<Time> {
        // Without a wait the kubelet's clock plays no part.
        self.ready.then(|| if min_ready.is_zero() { Time(0) } else { self.ready_changed + min_ready })
    }

    pub fn is_available(&self, min_ready: Duration, now: Time) -> bool {
        self.available_from(min_ready).is_some_and(|from| from <= now)
    }
}

/// A pod that is known to belong to a DaemonSet.
#[derive(Clone, Copy, Debug)]
pub struct Member<'a> {
    pub pod: &'a Pod,
    pub daemon: &'a DaemonPod,
}

impl Pod {
    pub fn member(&self) -> Option<Member<'_>> {
        Some(Member { pod: self, daemon: self.daemon.as_deref()? })
    }
}

//! What decides whether a pod may be evicted, and what its eviction costs.

use std::{fmt, time::Duration};

use serde::{Deserialize, Serialize};

use super::{Text, Time};

/// The pods of one controller. The ReplicaSets of one Deployment are one workload.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, Serialize)]
pub struct Workload {
    pub namespace: Text,
    pub kind: Text,
    pub name: Text,
}

impl Workload {
    /// Whether the workload's pods are interchangeable. Those of a StatefulSet or of an operator are not.
    pub fn is_stateless(&self) -> bool {
        matches!(&*self.kind, "Deployment" | "Rollout" | "ReplicaSet" | "ReplicationController" | "Job")
    }
}

impl fmt::Display for Workload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}/{}", self.kind, self.namespace, self.name)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum PodHealth {
    Ready,
    /// The pod is not Ready, and no container has failed.
    #[default]
    NotReady,
    /// The pod is not Ready, and a container has failed or cannot start.
    Crashing,
}

/// How long a pod's owner has asked autoscalers not to evict it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum DoNotDisrupt {
    #[default]
    No,
    /// The pod is protected for this many seconds from its start.
    For(u32),
    Always,
}

impl DoNotDisrupt {
    pub fn holds(self, started: Option<Time>, now: Time) -> bool {
        match self {
            DoNotDisrupt::No => false,
            DoNotDisrupt::For(seconds) => started.is_none_or(|at| now < at + Duration::from_secs(seconds.into())),
            DoNotDisrupt::Always => true,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct EvictionTraits {
    /// `None` for a pod without a controller.
    pub workload: Option<Workload>,
    /// The pod belongs to a Job, or its `restartPolicy` is not `Always`, so an eviction throws its work away.
    pub runs_once: bool,
    /// The pod has an `emptyDir` or a `hostPath` whose content matters, and would not follow it to another node.
    pub has_local_data: bool,
    pub do_not_disrupt: DoNotDisrupt,
    /// The pod was created with `spec.nodeName`, so its replacement would return to the same node.
    pub is_tied_by_node_name: bool,
    pub never_preempts: bool,
}

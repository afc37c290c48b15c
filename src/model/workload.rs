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
    /// Whether its pods are interchangeable. A StatefulSet's are not, and neither are those that an operator owns.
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
    /// It is not Ready, and no container has failed.
    #[default]
    NotReady,
    /// It is not Ready, and a container has failed or cannot start.
    Crashing,
}

/// How long a pod's owner has asked autoscalers not to evict it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum DoNotDisrupt {
    #[default]
    No,
    /// This many seconds from the pod's start.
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
    /// Its `restartPolicy` is not `Always`, so an eviction throws its work away.
    pub runs_once: bool,
    /// It has an `emptyDir` or a `hostPath` whose content matters, and does not follow it to another node.
    pub has_local_data: bool,
    pub do_not_disrupt: DoNotDisrupt,
    /// It was created with `nodeName`, and its replacement would be too.
    pub is_tied_by_node_name: bool,
    pub never_preempts: bool,
}

use std::time::Duration;

use super::{Labels, Resources, Taint, Text, Time, named_enum};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Readiness {
    Ready,
    #[default]
    NotReady,
    Unknown,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Node {
    pub name: Text,
    pub labels: Labels,
    pub taints: Vec<Taint>,
    pub allocatable: Resources,
    pub created: Time,
    pub readiness: Readiness,
    pub readiness_since: Time,
    pub deleting: bool,
    /// Disk or PID pressure, under which the kubelet rejects every pod that is not critical.
    pub under_pressure: bool,
    pub kubelet_minor: Option<u32>,
}

named_enum!(
    /// In the order in which nodes are preferred as samples of their pool.
    NodeState {
        Healthy = "healthy",
        New = "new",
        Unready = "unready",
        Draining = "draining",
        Dead = "dead",
        Virtual = "virtual",
    }
);

impl NodeState {
    /// Whether a pod could ever run there.
    pub fn is_real(self) -> bool {
        !matches!(self, NodeState::Dead | NodeState::Virtual)
    }
}

impl Taint {
    /// Whether an autoscaler is about to remove the node. A mere deletion candidate may stay for days.
    pub fn announces_deletion(&self) -> bool {
        matches!(
            &*self.key,
            "ToBeDeletedByClusterAutoscaler"
                | "karpenter.sh/disrupted"
                | "karpenter.sh/disruption"
                | "autoscaling.cast.ai/draining"
                | "cloud.google.com/impending-node-termination"
        )
    }
}

impl Node {
    /// When the node stops being new.
    pub fn settles(&self, grace: Duration) -> Time {
        let ready_since = if self.readiness == Readiness::Ready { self.readiness_since } else { self.created };
        self.created.max(ready_since) + grace
    }

    pub fn state(&self, now: Time, grace: Duration) -> NodeState {
        if self.labels.has("eks.amazonaws.com/compute-type", "fargate") || self.labels.has("type", "virtual-kubelet") {
            NodeState::Virtual
        } else if self.readiness == Readiness::Unknown {
            NodeState::Dead
        } else if self.deleting || self.taints.iter().any(Taint::announces_deletion) {
            NodeState::Draining
        } else if !grace.is_zero() && now < self.settles(grace) {
            NodeState::New
        } else if self.readiness == Readiness::NotReady {
            NodeState::Unready
        } else {
            NodeState::Healthy
        }
    }
}

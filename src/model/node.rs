//! A node, cut down to the fields that we need, and the states that decide whether its problems raise alerts.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Key, Labels, Resources, Taint, Text, Time, named_enum};

pub const HOSTNAME: &str = "kubernetes.io/hostname";
pub const NOT_READY_TAINT: &str = "node.kubernetes.io/not-ready";
pub const CORDON_TAINT: &str = "node.kubernetes.io/unschedulable";
pub const INSTANCE_TYPE: &str = "node.kubernetes.io/instance-type";

pub fn is_control_plane(labels: &Labels) -> bool {
    ["node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master"]
        .iter()
        .any(|key| labels.get(key).is_some())
}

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
    /// The node's `status.capacity`: CPU in millicores, and memory in bytes.
    pub cpu_capacity: i64,
    pub memory_capacity: i64,
    pub created: Time,
    pub readiness: Readiness,
    pub readiness_since: Time,
    /// The kubelet gives its network plugin as the reason for not being ready.
    pub lacks_network: bool,
    pub deleting: bool,
    pub cordoned: bool,
    /// The DaemonSet for which `make-room` has cordoned the node.
    pub cordoned_for: Option<Key>,
    pub claim: Option<Box<NodeClaim>>,
    /// The node has disk or PID pressure, under which the kubelet rejects every pod that is not critical.
    pub under_pressure: bool,
    pub kubelet_version: Text,
    pub declared_features: Vec<Text>,
}

/// The node annotation by which a run of `make-room` or `pace` reserves a node. It is stored in clusters, so fields may
/// be added, but never renamed or removed.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeClaim {
    pub namespace: Text,
    pub daemonset: Text,
    /// The run's identity, as in the DaemonSet's Lease.
    pub holder: Text,
    pub since: Time,
    /// The run is going to evict pods from this node. Only one run at a time may do so.
    pub evicts: bool,
    /// How many long-running workload pods the run leaves on the node. If most of them go, somebody is draining it.
    pub staying_pods: usize,
    /// The Lease that `make-room --follow` holds, as `NS/NAME`. It is empty for other runs, which hold the Lease of
    /// their DaemonSet.
    #[serde(skip_serializing_if = "str::is_empty")]
    pub lease: Text,
}

impl NodeClaim {
    pub fn follower_lease(&self) -> Option<Key> {
        self.lease.split_once('/').map(|(namespace, name)| Key::new(namespace, name))
    }

    pub fn daemonset_key(&self) -> Key {
        Key { namespace: self.namespace.clone(), name: self.daemonset.clone() }
    }
}

named_enum!(
    /// The state of a node, as defined in docs/figures.md. The variants below are ordered from the best sample of a
    /// pool to the worst.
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
    /// Whether the node is there to stay, as far as we know.
    pub fn is_in_service(self) -> bool {
        matches!(self, NodeState::Healthy | NodeState::New | NodeState::Unready)
    }

    /// Whether a DaemonSet's pod could run on the node, which it cannot on a dead or virtual one.
    pub fn can_run_pods(self) -> bool {
        !matches!(self, NodeState::Dead | NodeState::Virtual)
    }
}

impl Taint {
    /// Whether the taint says that the node is about to be removed. The taint of a mere deletion candidate does not
    /// count, since such a node may stay for days.
    pub fn announces_deletion(&self) -> bool {
        matches!(
            &*self.key,
            "ToBeDeletedByClusterAutoscaler"
                | "karpenter.sh/disrupted"
                | "karpenter.sh/disruption"
                | "autoscaling.cast.ai/draining"
                | "cloud.google.com/impending-node-termination"
        ) || self.key.starts_with("aws-node-termination-handler/")
    }
}

impl Node {
    pub fn instance_type(&self) -> &str {
        self.labels.get(INSTANCE_TYPE).map_or("unknown", |name| name)
    }

    /// A node that does not exist yet.
    pub fn planned(labels: &Labels, taints: &[Taint]) -> Node {
        let name = Text::from("new-node");
        let hostname = Labels::from_iter([(HOSTNAME.into(), name.clone())]);
        Node { name, labels: hostname.with(labels), taints: taints.to_vec(), ..Node::default() }
    }

    pub fn is_being_removed(&self) -> bool {
        self.deleting || self.taints.iter().any(Taint::announces_deletion)
    }

    pub fn kubelet_minor(&self) -> Option<u32> {
        self.kubelet_version.split('.').nth(1)?.parse().ok()
    }

    /// When the node stops counting as new: `grace` after its creation or after it became Ready, whichever is later.
    pub fn settles_at(&self, now: Time, grace: Duration) -> Time {
        let mut new_since = self.created.unless_far_ahead_of(now);
        if self.readiness == Readiness::Ready {
            new_since = new_since.max(self.readiness_since.unless_far_ahead_of(now));
        }
        new_since + grace
    }

    pub fn state(&self, now: Time, grace: Duration) -> NodeState {
        if self.labels.has("eks.amazonaws.com/compute-type", "fargate") || self.labels.has("type", "virtual-kubelet") {
            NodeState::Virtual
        } else if self.readiness == Readiness::Unknown {
            NodeState::Dead
        } else if self.is_being_removed() {
            NodeState::Draining
        } else if !grace.is_zero() && now < self.settles_at(now, grace) {
            NodeState::New
        } else if self.readiness == Readiness::NotReady {
            NodeState::Unready
        } else {
            NodeState::Healthy
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::NOW;

    #[test]
    fn a_node_is_new_for_its_grace_and_a_wrong_clock_does_not_prolong_that() {
        let grace = Duration::from_secs(300);
        for (seconds_from_now, expected) in
            [(-300, NodeState::Healthy), (-299, NodeState::New), (5, NodeState::New), (86_400, NodeState::Healthy)]
        {
            let time = Time(NOW.0 + seconds_from_now * 1000);
            let ready = Node { readiness: Readiness::Ready, ..Node::default() };
            assert_eq!(Node { readiness_since: time, ..ready.clone() }.state(NOW, grace), expected);
            assert_eq!(Node { created: time, ..ready }.state(NOW, grace), expected);
        }
    }
}

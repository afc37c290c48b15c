//! Remembers whether the pod that a rollout replaced had been working. If it had, a failure of the new pod points to
//! the revision and not to the node. The controller may delete the old pod before the new one fails.

use std::time::Duration;

use super::DaemonSetOnNode;
use crate::model::*;

/// A failure that begins within this time of a pod's update is put down to the new revision.
pub const SUSPECT_FOR: Duration = Duration::from_secs(30 * 60);

#[derive(Clone, Debug, Default)]
pub struct Updates(HashMap<DaemonSetOnNode, Update>);

/// The replacement of a pod by a pod of another revision on the same node.
#[derive(Clone, Debug)]
pub struct Update {
    revision_hash: Text,
    pub at: Time,
    pub old_pod_worked: bool,
}

impl Updates {
    pub(super) fn note(&mut self, pod: DaemonPod, old_pod_worked: bool, at: Time) {
        let update = Update { revision_hash: pod.daemon.meta.revision_hash.clone(), at, old_pod_worked };
        self.0.insert((pod.daemon.owner, pod.node.clone()), update);
    }

    /// The recent update that brought this pod's revision to its node, if we saw it.
    pub fn of(&self, pod: DaemonPod) -> Option<&Update> {
        let update = self.0.get(&(pod.daemon.owner, pod.node.clone()))?;
        (update.revision_hash == pod.daemon.meta.revision_hash).then_some(update)
    }

    pub(super) fn expire(&mut self, now: Time) {
        self.0.retain(|_, update| now < update.at + SUSPECT_FOR);
        self.0.shrink_to(2 * self.0.len());
    }
}

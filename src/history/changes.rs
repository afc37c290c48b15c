//! Records, as each change arrives, the facts that cannot be read from the objects afterwards.

use std::{sync::Arc, time::Duration};

use super::{AnalysisMemory, DaemonSetOnNode, Seen, preemptions::Preemptions, starts::Starts};
use crate::{
    kubernetes::{
        kubelet,
        releases::Release,
        scheduler::{Framework, NodeInfo},
    },
    model::*,
};

/// Everything that we know about the cluster's past, as opposed to its current objects.
#[derive(Clone, Debug, Default)]
pub struct History {
    /// What the previous analysis left for the next. It is `None` during the first analysis, which has only the
    /// objects' timestamps to go by.
    last_analysis: Option<Arc<AnalysisMemory>>,
    /// Whether more analyses will follow. If not, as with a snapshot, the single analysis cannot start timers and must
    /// estimate from timestamps when each problem began.
    pub is_watching: bool,
    pub starts: Starts,
    pub preemptions: Preemptions,
    /// Why the kubelet rejected the DaemonSet's last pod on a node. The controller soon deletes the failed pod, so the
    /// reason is kept here until a pod of that DaemonSet runs on the node.
    pub rejections: HashMap<DaemonSetOnNode, Text>,
    /// For each DaemonSet pod whose first in-place resize we saw, its spec before that resize.
    before_resize: HashMap<Uid, Arc<PodSpec>>,
    /// Pods that the scheduler bound although our filters found no room for them. Each counts as a prediction mismatch
    /// for as long as we still see no room for it.
    pub bound_without_room: HashSet<Uid>,
}

impl History {
    /// Builds the history of a cluster that is read once. It holds only the preempted pods that still exist.
    pub fn from_current_objects(cluster: &Cluster, now: Time) -> History {
        let mut history = History::default();
        for victim in cluster.pods().filter(|pod| pod.preempted) {
            history.preemptions.pod_put(cluster, None, victim, now);
        }
        history
    }

    /// Records a change. Call this before `change` is applied to `store`, since it compares the old object with the
    /// new. Do not call it for the initial lists, or every existing pod would count as a start.
    pub fn observe(&mut self, store: &Store, change: &Change, seen: Seen, now: Time) {
        let cluster = store.cluster();
        match change {
            Change::Put(Object::Pod(pod)) => {
                if pod.preempted || pod.nominated {
                    self.preemptions.pod_put(cluster, store.pod(&pod.key), pod, now);
                }
                let Some(new) = pod.as_daemon_pod() else { return };
                match store.pod(&pod.key).and_then(Pod::as_daemon_pod) {
                    Some(old) if old.daemon.uid == new.daemon.uid => self.pod_updated(cluster, old, new, seen, now),
                    _ => self.starts.pod_created(cluster, new, seen, now),
                }
                self.note_rejection(new);
            }
            Change::Remove(Kind::Pod, key) => {
                let Some(old) = store.pod(key).and_then(Pod::as_daemon_pod) else { return };
                self.starts.pod_removed(cluster, old, now);
                self.before_resize.remove(&old.daemon.uid);
                self.bound_without_room.remove(&old.daemon.uid);
            }
            Change::Put(Object::Node(node)) => self.starts.node_put(cluster.node(&node.name), node, now),
            Change::Remove(Kind::Node, key) => {
                self.starts.node_removed(&key.name);
                self.rejections.retain(|(_, node), _| *node != key.name);
            }
            Change::Put(Object::DaemonSet(new)) => {
                let old = cluster.daemonsets.get(&new.key);
                if old.is_none_or(|old| old.uid != new.uid) {
                    self.forget(old);
                    self.starts.daemonset_created(new.uid, now);
                }
            }
            Change::Remove(Kind::DaemonSet, key) => self.forget(cluster.daemonsets.get(key)),
            _ => {}
        }
    }

    fn forget(&mut self, daemonset: Option<&DaemonSet>) {
        let Some(daemonset) = daemonset else { return };
        self.starts.daemonset_removed(daemonset.uid);
        self.preemptions.daemonset_removed(daemonset.uid);
        self.rejections.retain(|(owner, _), _| *owner != daemonset.uid);
    }

    fn note_rejection(&mut self, pod: DaemonPod) {
        let on_node = (pod.daemon.owner, pod.node.clone());
        if let Some(reason) = kubelet::rejection(pod.daemon) {
            self.rejections.insert(on_node, reason.clone());
        } else if pod.is_running() {
            self.rejections.remove(&on_node);
        }
    }

    fn pod_updated(&mut self, cluster: &Cluster, old: DaemonPod, new: DaemonPod, seen: Seen, now: Time) {
        self.starts.pod_updated(cluster, old, new, seen, now);
        if old.daemon.spec.resources != new.daemon.spec.resources && !old.daemon.resized {
            self.before_resize.entry(new.daemon.uid).or_insert_with(|| old.daemon.spec.clone());
        }
        if seen == Seen::Live && !old.bound && new.bound && lacks_room(cluster, old.pod, new.pod) {
            self.bound_without_room.insert(new.daemon.uid);
        }
    }

    /// The pod's spec as it left admission. `None` if it was resized before we saw it.
    pub fn spec_as_admitted<'a>(&'a self, pod: &'a DaemonInfo) -> Option<&'a PodSpec> {
        match self.before_resize.get(&pod.uid) {
            Some(remembered) => Some(remembered),
            None if pod.resized => None,
            None => Some(&pod.spec),
        }
    }

    pub fn last_analysis(&self) -> Option<&AnalysisMemory> {
        self.last_analysis.as_deref()
    }

    pub fn remember(&mut self, memory: Arc<AnalysisMemory>) {
        self.last_analysis = Some(memory);
    }

    /// Pauses the timers of problems for `blind`, a period in which we could not see the cluster.
    pub fn skip(&mut self, blind: Duration) {
        if let Some(memory) = &mut self.last_analysis {
            Arc::make_mut(memory).skip(blind);
        }
    }
}

/// Whether, by our filters, the node to which a pod has just been bound lacks the resources or host ports for it.
/// `unbound` is the version of that pod which is still in `cluster`. It is left out, so that its own nomination does
/// not count against it.
fn lacks_room(cluster: &Cluster, unbound: &Pod, bound: &Pod) -> bool {
    let Some(node) = cluster.node(&bound.node) else { return false };
    let node = NodeInfo::new(node, cluster.pods_on(&node.name));
    let mut framework = Framework::for_resources_and_ports(bound, Release::of(cluster));
    framework.set_node(&node, &[unbound]);
    framework.run().reasons.iter().any(Reason::is_resolvable_by_eviction)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::testing::*;

    #[test]
    fn a_rejection_outlives_the_failed_pod_until_one_runs() {
        let agent = daemonset("agent", "");
        let mut watched = Watched::of([node("a"), agent.clone()]);
        let failed = running(&agent, "a").with("/status", json!({"phase": "Failed", "reason": "OutOfcpu"}));
        watched.put(failed.clone());
        watched.remove(failed);
        watched.put(pending(&agent, "a"));
        assert_eq!(Vec::from_iter(watched.history.rejections.values().map(|why| &**why)), ["OutOfcpu"]);
        watched.put(running(&agent, "a"));
        assert!(watched.history.rejections.is_empty());
    }

    #[test]
    fn the_spec_before_the_first_resize_is_kept() {
        let agent = daemonset("agent", "cpu=100m");
        let resized = |cpu| running(&daemonset("agent", cpu), "a").with("/metadata/generation", 2);
        let mut watched = Watched::of([node("a"), running(&agent, "a")]);
        watched.put(resized("cpu=200m"));
        watched.put(resized("cpu=300m"));
        let daemon = decoded_pod(resized("cpu=300m")).daemon.unwrap();
        assert_eq!(watched.history.spec_as_admitted(&daemon).unwrap().resources.request().cpu, 100);
        assert_eq!(Watched::of([]).history.spec_as_admitted(&daemon), None);
    }

    #[test]
    fn a_binding_is_noted_only_where_we_saw_no_room() {
        for (requests, noted) in [("cpu=1", 0), ("cpu=1001m", 1)] {
            let agent = daemonset("agent", requests);
            let mut watched = Watched::of([node("a"), pod("other", "a", "cpu=3"), pending(&agent, "a")]);
            watched.put(running(&agent, "a"));
            assert_eq!(watched.history.bound_without_room.len(), noted, "{requests}");
        }
    }
}

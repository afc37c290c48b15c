//! One DaemonSet, existing or proposed, as its controller sees it: each node, and the pods that it has there.

use std::{cmp::Ordering, ops::Deref};

use smallvec::SmallVec;

use super::{ClusterIndex, IndexedNode};
use crate::{
    history::{Clock, History},
    kubernetes::{
        controller::{
            eligibility::{controller_placement, should_continue_running},
            revisions::Revisions,
            rolling_update::{self, Availability, NodeCounts, UpdateState},
        },
        node_matching::{Mismatch, mismatch},
        releases::Release,
    },
    model::*,
};

/// A DaemonSet with its revisions and its pods, node by node. It dereferences to the DaemonSet object.
#[derive(Clone)]
pub struct DaemonSetInfo<'a> {
    object: &'a DaemonSet,
    pub release: Release,
    pub revisions: Revisions<'a>,
    /// The selector, affinity and tolerations by which the controller picks nodes, with the tolerations that it adds.
    pub placement: Placement,
    /// An entry for every node of the cluster, eligible or not, sorted by name.
    pub nodes: Vec<DaemonSetNode<'a>>,
    /// The number of eligible nodes.
    pub eligible: usize,
    /// The DaemonSet's pods on the nodes in `nodes`.
    pub pods: &'a [DaemonPod<'a>],
    pub pods_without_node: &'a [DaemonPod<'a>],
    /// The API server's latest refusal to create one of the DaemonSet's pods. It comes from a `FailedCreate` event that
    /// no pod is newer than, or else from the previous analysis.
    pub refusal: Option<&'a Refusal>,
    clock: &'a Clock,
}

impl Deref for DaemonSetInfo<'_> {
    type Target = DaemonSet;

    fn deref(&self) -> &DaemonSet {
        self.object
    }
}

/// A node as one DaemonSet sees it: whether the node is eligible, and which of the DaemonSet's pods are on it.
#[derive(Clone, Copy)]
pub struct DaemonSetNode<'a> {
    pub indexed: &'a IndexedNode<'a>,
    pub own_pods: &'a [DaemonPod<'a>],
    pub eligible: bool,
    /// The node would be eligible if `pace` did not hold it back.
    pub paced: bool,
}

impl<'a> Deref for DaemonSetNode<'a> {
    type Target = IndexedNode<'a>;

    fn deref(&self) -> &IndexedNode<'a> {
        self.indexed
    }
}

impl<'a> DaemonSetNode<'a> {
    pub fn name(&self) -> &'a Text {
        &self.indexed.node.name
    }

    /// Whether the node is eligible and neither dead nor virtual. Only such nodes count for headroom and in plans.
    pub fn needs_pod(&self) -> bool {
        self.eligible && self.state.can_run_pods()
    }

    pub fn live_pods(&self) -> impl Iterator<Item = DaemonPod<'a>> + use<'a> {
        self.own_pods.iter().copied().filter(|pod| pod.is_live())
    }

    pub fn has_live_pod(&self) -> bool {
        self.live_pods().next().is_some()
    }

    /// Whether the DaemonSet has a pod here that waits for the scheduler.
    pub fn has_waiting_pod(&self) -> bool {
        self.live_pods().any(|pod| !pod.bound)
    }

    /// Whether one of the DaemonSet's pods is Running here. A terminating pod counts only while it is Ready.
    pub fn is_covered(&self) -> bool {
        self.own_pods.iter().any(|pod| pod.is_running() && (pod.deletion.is_none() || pod.daemon.ready))
    }
}

impl<'a> DaemonSetInfo<'a> {
    pub(super) fn new(
        cluster: &'a Cluster,
        history: &'a History,
        index: &'a ClusterIndex<'a>,
        clock: &'a Clock,
        object: &'a DaemonSet,
    ) -> Self {
        let (pods, node_positions, pods_without_node): (&[_], &[_], &[_]) = match index.pods_by_owner.get(&object.uid) {
            Some(owned) => (&owned.on_nodes, &owned.node_positions, &owned.without_node),
            None => (&[], &[], &[]),
        };
        let placement = controller_placement(&object.template);
        let is_gated = placement.gates().next().is_some();
        let ungated = placement.ungated();

        let mut nodes = Vec::with_capacity(index.nodes.len());
        let mut first_pod = 0;
        for (position, indexed) in index.nodes.iter().enumerate() {
            let on_this_node = node_positions[first_pod..].iter().take_while(|of_pod| **of_pod == position).count();
            let eligible = mismatch(&placement, indexed.node).is_none();
            let paced = is_gated && !eligible && mismatch(&ungated, indexed.node).is_none();
            nodes.push(DaemonSetNode { indexed, own_pods: &pods[first_pod..][..on_this_node], eligible, paced });
            first_pod += on_this_node;
        }
        DaemonSetInfo {
            object,
            release: index.release(),
            revisions: Revisions::of(&cluster.revisions, object),
            placement,
            eligible: nodes.iter().filter(|node| node.eligible).count(),
            nodes,
            pods,
            pods_without_node,
            refusal: latest_refusal(&cluster.refusals, history, object, pods),
            clock,
        }
    }

    /// Reuses these nodes and pods for `other`, a version of the DaemonSet that must have the same template.
    pub fn with_same_template(&self, other: &'a DaemonSet) -> DaemonSetInfo<'a> {
        DaemonSetInfo { object: other, ..self.clone() }
    }

    pub fn eligible_nodes(&self) -> impl Iterator<Item = &DaemonSetNode<'a>> {
        self.nodes.iter().filter(|node| node.eligible)
    }

    /// The rolling update's `maxUnavailable` or `maxSurge`, as a number of pods.
    pub fn budget(&self) -> usize {
        rolling_update::budget(self.strategy, self.eligible)
    }

    pub fn is_current(&self, pod: DaemonPod) -> bool {
        self.revisions.is_current(pod.daemon)
    }

    /// Whether a pod with all of the template's sysctls runs on the node, which shows that its kubelet allows them.
    pub fn has_run_with_its_sysctls(&self, node: &DaemonSetNode) -> bool {
        let wanted = &self.template.needs.sysctls;
        let running = node.own_pods.iter().filter(|pod| pod.is_running());
        let mut templates = running.filter_map(|pod| self.revisions.template_of(pod.daemon));
        templates.any(|template| wanted.iter().all(|sysctl| template.needs.sysctls.contains(sysctl)))
    }

    pub fn is_available(&self, pod: DaemonPod) -> bool {
        pod.daemon.available_from(self.min_ready).is_some_and(|from| self.clock.has_passed(from))
    }

    /// Returns the most recently created pod that `wanted` accepts.
    pub fn newest_pod(&self, wanted: impl Fn(DaemonPod) -> bool) -> Option<DaemonPod<'a>> {
        let mut newest: Option<DaemonPod> = None;
        for &pod in self.pods {
            let is_newer = newest.is_none_or(|than| match pod.daemon.created.cmp(&than.daemon.created) {
                // Timestamps have a resolution of one second, so ties are common. The current revision wins a tie.
                Ordering::Equal => self.is_current(pod) || !self.is_current(than),
                order => order.is_gt(),
            });
            if is_newer && wanted(pod) {
                newest = Some(pod);
            }
        }
        newest
    }

    /// Returns the DaemonSet's pods that will have left the node by the time its next pod needs room there. Without
    /// `maxSurge` that is all of them. With it, one pod may keep running beside its successor.
    pub fn pods_leaving(&self, node: &DaemonSetNode<'a>) -> SmallVec<[&'a Pod; 2]> {
        let mut leaving: SmallVec<[&Pod; 2]> = node.own_pods.iter().map(|own| own.pod).collect();
        if self.strategy.surges() {
            let bound = || node.live_pods().filter(|pod| pod.bound);
            // The controller deletes an old pod that is not ready as soon as its successor exists.
            let staying = bound().find(|pod| self.is_current(*pod)).or_else(|| bound().find(|pod| pod.daemon.ready));
            if let Some(staying) = staying {
                leaving.retain(|pod| !std::ptr::eq(*pod, staying.pod));
            }
        }
        leaving
    }

    /// Returns the pods on ineligible nodes that the controller deletes and does not replace, each with the rule that
    /// makes its node ineligible.
    pub fn unwanted_pods(&self) -> Vec<(DaemonPod<'a>, Mismatch<'_>)> {
        let mut unwanted = Vec::new();
        for node in self.nodes.iter().filter(|node| !node.eligible && !node.own_pods.is_empty()) {
            let Some(why) = mismatch(&self.placement, node.indexed.node) else { continue };
            for pod in node.live_pods() {
                // A NoSchedule taint lets a running pod stay, but a rolling update still deletes it once it is
                // outdated, and creates no successor.
                let is_rolled = self.strategy != Strategy::OnDelete && !self.is_current(pod);
                if is_rolled || !should_continue_running(why) {
                    unwanted.push((pod, why));
                }
            }
        }
        unwanted
    }

    /// Whether the node is ineligible only because of its `not-ready` or `unreachable` taint.
    pub fn is_eligible_once_recovered(&self, node: &DaemonSetNode) -> bool {
        let is_temporary = |taint: &Taint| matches!(&*taint.key, NOT_READY_TAINT | "node.kubernetes.io/unreachable");
        if node.eligible || !node.node.taints.iter().any(is_temporary) {
            return false;
        }
        let mut recovered = node.node.clone();
        recovered.taints.retain(|taint| !is_temporary(taint));
        mismatch(&self.placement, &recovered).is_none()
    }

    /// Like [`Self::unwanted_pods`], but without the pods whose node gets a new pod if it recovers.
    pub fn pods_removed_for_good(&self) -> Vec<(DaemonPod<'a>, Mismatch<'_>)> {
        let recoverable = self.nodes.iter().filter(|node| self.is_eligible_once_recovered(node));
        let returning: HashSet<&Text> = recoverable.map(|node| node.name()).collect();
        let mut pods = self.unwanted_pods();
        pods.retain(|(pod, _)| !returning.contains(&pod.node));
        pods
    }

    /// Returns the API server's refusal if an eligible node has no pod now, and the refusal would apply to any pod of
    /// this template. An exceeded quota does not count, since a replacement reuses the quota that its predecessor held.
    pub fn refusal_of_every_pod(&self) -> Option<&'a Refusal> {
        let refusal = self.refusal.filter(|refusal| refusal.cause != RefusalCause::QuotaExceeded)?;
        if self.eligible_nodes().any(|node| node.own_pods.is_empty()) { Some(refusal) } else { None }
    }

    /// Whether the node has an old pod, a new pod or both, and whether they are available, as a rolling update sees it.
    pub fn update_state(&self, node: &DaemonSetNode) -> UpdateState {
        let availability = |current: bool| {
            // Of several pods, the controller prefers to keep a bound pod, and then the oldest.
            let pods = node.live_pods().filter(|pod| self.is_current(*pod) == current);
            let kept = pods.min_by_key(|pod| (!pod.bound, pod.daemon.created))?;
            Some(if self.is_available(kept) { Availability::Available } else { Availability::Unavailable })
        };
        match (availability(false), availability(true)) {
            (None, None) => UpdateState::NoPod,
            (Some(old), None) => UpdateState::Old(old),
            (None, Some(new)) => UpdateState::New(new),
            (Some(old), Some(new)) => UpdateState::Both { old, new },
        }
    }

    /// Whether the node uses up `maxUnavailable` indefinitely, although the controller wants no pod there. This happens
    /// on a dead node: its taints make it ineligible, and no kubelet finishes the deletion of its pod.
    pub fn holds_budget_while_ineligible(&self, node: &DaemonSetNode) -> bool {
        if node.eligible || node.state.can_run_pods() || self.strategy.surges() {
            return false;
        }
        node.own_pods.iter().any(|pod| !pod.is_terminal() && (pod.deletion.is_some() || !self.is_available(*pod)))
    }

    /// How many pods the controller starts at once when it rolls out this version of the DaemonSet.
    pub fn burst(&self) -> usize {
        let mut counts = NodeCounts::default();
        for node in &self.nodes {
            if node.eligible {
                counts.add_eligible(self.update_state(node));
            } else if self.holds_budget_while_ineligible(node) {
                counts.add_ineligible(self.update_state(node));
            }
        }
        counts.burst(self.strategy, self.release)
    }
}

fn latest_refusal<'a>(
    events: &'a Table<Refusal>,
    history: &'a History,
    ds: &'a DaemonSet,
    pods: &[DaemonPod],
) -> Option<&'a Refusal> {
    let own = events.in_namespace(&ds.key.namespace).filter(|event| event.owner == ds.uid);
    if let Some(latest) = own.max_by_key(|event| event.last)
        && pods.iter().all(|pod| pod.daemon.created <= latest.last)
    {
        return Some(latest);
    }
    history.last_analysis()?.refusals.get(&ds.uid)
}

//! Finds rivals: Pending pods that could take the room which opens on a node before the DaemonSet's pod gets it.

use std::sync::Arc;

use super::{DaemonSetNode, NextPod};
use crate::{
    kubernetes::{
        node_matching::{mismatch, tolerates_cordon},
        releases::Release,
        scheduler::Framework,
    },
    model::*,
};

/// If Pending pods can fill a gap in more ways than this, we stop searching and assume that one of them takes the room.
const MAX_COMBINATIONS: usize = 32;

/// A group of Pending pods with the same scheduling needs, represented by one of them.
#[derive(Clone, Copy)]
pub(super) struct Replicas<'a> {
    pod: &'a Pod,
    count: usize,
    tolerates_cordon: bool,
}

/// Returns the workload pods that wait for a node, and that the next pod could not preempt once they were bound. They
/// are sorted by CPU request, smallest first.
pub(super) fn queue<'a>(cluster: &'a Cluster, next: &NextPod) -> Vec<Replicas<'a>> {
    let mut queue: Vec<Replicas> = Vec::new();
    let mut positions = HashMap::default();
    for pod in cluster
        .queued_pods
        .values()
        .filter(|pod| pod.is_workload() && pod.is_live() && is_safe_from_preemption(pod, next))
    {
        let position = *positions.entry(Arc::as_ptr(&pod.info)).or_insert_with(|| {
            queue.push(Replicas { pod, count: 0, tolerates_cordon: tolerates_cordon(&pod.info.placement) });
            queue.len() - 1
        });
        queue[position].count += 1;
    }
    queue.sort_by_key(|rival| rival.pod.info.request.cpu);
    queue
}

fn is_safe_from_preemption(pod: &Pod, next: &NextPod) -> bool {
    next.spec.never_preempts() || pod.info.priority >= next.priority()
}

/// The room on a node once the pods in `gone` have left it.
pub(super) struct Gap<'g, 'a> {
    pub node: &'g DaemonSetNode<'a>,
    pub gone: &'g [&'a Pod],
    pub cordoned: bool,
    /// If true, queued pods that already fit on the node count as rivals too. Normally they do not, since a pod that
    /// fits and is still Pending must be waiting for something other than room.
    pub is_room_new: bool,
    pub release: Release,
}

impl<'a> Gap<'_, 'a> {
    /// Returns a Pending pod that, if bound first, would leave no room for `ours`. The candidates are the pods in
    /// `queue`, and other DaemonSets' unbound pods for this node.
    pub fn winning_rival(&self, ours: &Pod, next: &NextPod, queue: &[Replicas<'a>]) -> Option<&'a Pod> {
        if let Some(rival) = self.winning_rival_in_this_room(ours, next, queue) {
            return Some(rival);
        }
        // Terminating pods may widen the gap just enough for a larger rival.
        let is_terminating = |pod: &&Pod| pod.occupies_node() && !pod.is_live() && !pod.is_among(self.gone);
        let terminating: Vec<&Pod> = self.node.indexed.info.pods.iter().filter(is_terminating).collect();
        if terminating.is_empty() {
            return None;
        }
        Gap { gone: &[self.gone, &terminating].concat(), ..*self }.winning_rival_in_this_room(ours, next, queue)
    }

    /// Whether the winning rival is a queued workload pod below the system-critical priorities. Terminating pods are
    /// not assumed to leave. This returns quickly if no queued pod could use the gap.
    pub fn has_winning_queued_rival(&self, ours: &Pod, next: &NextPod, queue: &[Replicas<'a>]) -> bool {
        let (free, room) = (&self.node.indexed.info.free, self.room());
        let mut small_enough =
            queue.iter().map(|rival| &rival.pod.info.request).take_while(|request| request.cpu <= room.cpu.max(0));
        small_enough.any(|request| room.holds(request) && !free.holds(request))
            && self
                .winning_rival_in_this_room(ours, next, queue)
                .is_some_and(|rival| rival.is_workload() && rival.info.priority < CRITICAL_PRIORITY)
    }

    /// Returns other DaemonSets' Pending pods that would fit into any room made for `ours`. They may be bound first, so
    /// the room must be large enough for them too.
    pub fn certain_rivals(&self, ours: &Pod, next: &NextPod) -> Vec<&'a Pod> {
        let mut free = self.room();
        let mut certain = Vec::new();
        for rival in self.pinned_rivals(ours, next) {
            let mut least_room = free.clone();
            least_room.merge(&ours.info.request, i64::max);
            if least_room.holds(&rival.info.request) && rival.info.ports.is_empty() && self.allows_placement_of(rival) {
                free -= &rival.info.request;
                certain.push(rival);
            }
        }
        certain
    }

    fn room(&self) -> Resources {
        let mut room = self.node.indexed.info.free.clone();
        for pod in self.gone.iter().filter(|pod| pod.occupies_node()) {
            room += &pod.info.request;
        }
        room
    }

    /// Other DaemonSets' unbound pods that can go only to this node, and that `ours` could not preempt. Nominated pods
    /// are left out, since the scheduler's filters account for them.
    fn pinned_rivals(&self, ours: &Pod, next: &NextPod) -> impl Iterator<Item = &'a Pod> {
        self.node.indexed.info.pods.iter().filter(move |pod| {
            let is_of_another = || pod.owner().is_some_and(|owner| Some(owner) != ours.owner());
            !pod.bound && !pod.nominated && pod.is_live() && is_of_another() && is_safe_from_preemption(pod, next)
        })
    }

    fn winning_rival_in_this_room(&self, ours: &Pod, next: &NextPod, queue: &[Replicas<'a>]) -> Option<&'a Pod> {
        let info = &self.node.indexed.info;
        let whole_room = self.room();
        let pinned = self.pinned_rivals(ours, next).map(|pod| Replicas { pod, count: 1, tolerates_cordon: true });
        // This runs for every node against the whole queue, so pods that cannot matter are filtered out cheaply first.
        let small_enough = queue.partition_point(|rival| rival.pod.info.request.cpu <= whole_room.cpu.max(0));
        let queued = queue[..small_enough].iter().copied().filter(|rival| {
            (rival.tolerates_cordon || !self.cordoned)
                && (self.is_room_new || !info.free.holds(&rival.pod.info.request))
        });

        // The scheduler may bind the rivals in any order, so we track the room that each combination of them leaves.
        let mut rooms = vec![whole_room.clone()];
        for Replicas { pod, count, .. } in pinned.chain(queued) {
            let request = &pod.info.request;
            if !whole_room.holds(request) || !self.can_schedule(pod) {
                continue;
            }
            if pod.info.ports.iter().any(|port| ours.info.ports.iter().any(|own| own.conflicts(port))) {
                return Some(pod);
            }
            for _ in 0..count {
                let remaining = rooms.iter().filter(|room| room.holds(request)).map(|room| room - request);
                let smaller: Vec<Resources> = remaining.filter(|room| !rooms.contains(room)).collect();
                if smaller.is_empty() {
                    break;
                }
                if rooms.len() > MAX_COMBINATIONS || smaller.iter().any(|room| !room.holds(&ours.info.request)) {
                    return Some(pod);
                }
                rooms.extend(smaller);
            }
        }
        None
    }

    fn can_schedule(&self, rival: &'a Pod) -> bool {
        if !self.allows_placement_of(rival) {
            return false;
        }
        let mut filters = Framework::for_resources_and_ports(rival, self.release);
        filters.set_node(&self.node.indexed.info, self.gone);
        filters.passes()
    }

    /// Whether the rival may go to this node if there is room, going by scheduling gates, the cordon, selectors and
    /// taints.
    fn allows_placement_of(&self, rival: &Pod) -> bool {
        let is_gated = rival.daemon.as_ref().is_some_and(|daemon| daemon.trouble.as_deref() == Some(&Trouble::Gated));
        let is_kept_out = self.cordoned && rival.is_workload() && !tolerates_cordon(&rival.info.placement);
        !is_gated && !is_kept_out && mismatch(&rival.info.placement, self.node.node).is_none()
    }
}

//! Predicts where the replacements of evicted pods would be scheduled. Each one gets only the room that the
//! replacements placed before it have left.

use std::{cell::RefCell, cmp::Reverse, collections::BTreeMap};

use super::{clearing::Destination, policy::is_stateful};
use crate::{
    kubernetes::{
        admission::quota,
        node_matching::{mismatch, tolerates_cordon},
        scheduler::{Framework, reaches_volumes_of},
    },
    model::*,
    predict::{DaemonSetNode, IndexedNode, Judge},
    report::growth,
};

/// Checking a pod's affinity or topology spread scans every pod of the cluster. One plan scans at most this many pods
/// in total, so in a cluster of 150,000 pods it checks 100 such replacements.
const MAX_PODS_SCANNED: usize = 15_000_000;

/// Labels that all nodes of a pool share, even if the pool has one node now.
const POOL_LABELS: [&str; 5] = [
    INSTANCE_TYPE,
    "kubernetes.io/os",
    "kubernetes.io/arch",
    "topology.kubernetes.io/zone",
    "topology.kubernetes.io/region",
];

/// The replacements that a plan has placed so far, and the room that remains for more.
pub(super) struct Replacements<'j, 'a> {
    judge: &'j Judge<'a>,
    /// The nodes that can take pods, each with the resources that remain after the DaemonSet's next pod and the planned
    /// replacements.
    rooms: Vec<(&'a IndexedNode<'a>, Resources)>,
    /// No node has more CPU or more memory free than this.
    most_free: (i64, i64),
    moves: Vec<Move<'a>>,
    /// The kinds of pod for which no node had room. This saves repeating the search for each replica.
    without_room: HashSet<ReplicaKey>,
    /// How many more replacements may have their affinity or topology spread checked.
    scans_left: usize,
    /// Caches the result of [`rooms_by_preemption`] for each priority.
    rooms_by_preemption: RefCell<BTreeMap<i32, Vec<(&'a Node, Resources)>>>,
    /// The namespaces that use more than a ResourceQuota allows, which can happen when the quota is lowered.
    over_quota: HashSet<&'a Text>,
}

/// An evicted pod, and where its replacement goes.
struct Move<'a> {
    pod: &'a Pod,
    from: &'a Node,
    /// The destination's index in `rooms`. `None` if no node was found for the replacement.
    to: Option<usize>,
}

fn has_affinity_or_spread(pod: &Pod) -> bool {
    let constraints = pod.info.constraints.as_deref();
    !pod.info.anti_affinity.is_empty()
        || constraints.is_some_and(|rules| !rules.affinity.is_empty() || !rules.spread.is_empty())
}

/// The nodes that have a pod below `priority`, each with the room that preempting all such pods would give. The node
/// with the most CPU comes first.
fn rooms_by_preemption<'a>(judge: &Judge<'a>, priority: i32) -> Vec<(&'a Node, Resources)> {
    let mut rooms = Vec::new();
    for node in judge.index.nodes.iter().filter(|node| node.info.has_pod_below(priority)) {
        let mut room = node.info.free.clone();
        for pod in node.info.pods.iter().filter(|pod| pod.info.priority < priority && pod.occupies_node()) {
            room += &pod.info.request;
        }
        rooms.push((node.node, room));
    }
    rooms.sort_by_key(|(_, room)| Reverse(room.cpu));
    rooms
}

impl<'j, 'a> Replacements<'j, 'a> {
    pub fn new(judge: &'j Judge<'a>) -> Self {
        let mut rooms = Vec::new();
        for node in &judge.daemonset.nodes {
            if node.node.readiness != Readiness::Ready || !node.state.is_in_service() || node.has_unreadable_pod {
                continue;
            }
            let mut room = node.info.free.clone();
            if node.needs_pod() && !node.live_pods().any(|pod| pod.bound && judge.daemonset.is_current(pod)) {
                room -= &growth(node, judge.next.request_on(node));
            }
            if room.pods > 0 && room.cpu >= 0 && room.memory >= 0 {
                rooms.push((node.indexed, room));
            }
        }
        let pods: usize = judge.index.nodes.iter().map(|node| node.info.pods.len()).sum();
        let exceeded = judge.inputs.cluster.quotas.values().filter(|quota| quota::is_exceeded_by_pods(quota));
        let mut replacements = Replacements {
            judge,
            rooms,
            most_free: (0, 0),
            moves: Vec::new(),
            without_room: HashSet::default(),
            scans_left: MAX_PODS_SCANNED / pods.max(1),
            rooms_by_preemption: RefCell::default(),
            over_quota: exceeded.map(|quota| &quota.key.namespace).collect(),
        };
        replacements.update_most_free();
        replacements
    }

    fn update_most_free(&mut self) {
        let most = |(cpu, memory): (i64, i64), (_, room): &(_, Resources)| (cpu.max(room.cpu), memory.max(room.memory));
        self.most_free = self.rooms.iter().fold((-1, -1), most);
    }

    /// Why the pod's replacement would not start on another node, however much room there is. `None` if nothing rules
    /// that out, or if the pod has no controller to replace it.
    pub fn why_cannot_be_replaced(&self, pod: &Pod) -> Option<&'static str> {
        pod.workload()?;
        if pod.info.eviction.is_tied_by_node_name {
            Some("could run on no other node")
        } else if self.over_quota.contains(&pod.key.namespace) {
            Some("is in a namespace that is over its ResourceQuota, which would refuse its replacement")
        } else if is_stateful(pod) && tolerates_cordon(&pod.info.placement) {
            // A stateful pod's replacement is created only after the pod has terminated. By then the old node has room
            // again, and the cordon does not keep this pod out.
            Some("is stateful and tolerates a cordon, so its replacement could come back")
        } else {
            None
        }
    }

    /// A cheap test of whether some node has room for the pod's replacement. It may wrongly say yes, and
    /// [`Replacements::place`] gives the exact answer.
    pub fn may_have_room(&self, pod: &Pod) -> bool {
        let request = &pod.info.request;
        request.cpu <= self.most_free.0
            && request.memory <= self.most_free.1
            && !self.without_room.contains(&pod.replica_key())
    }

    /// The number of moves so far. Pass it to [`Replacements::undo_to`] to undo the moves that are made later.
    pub fn mark(&self) -> usize {
        self.moves.len()
    }

    pub fn undo_to(&mut self, mark: usize) {
        for Move { pod, to, .. } in self.moves.split_off(mark) {
            if let Some(to) = to {
                self.rooms[to].1 += &pod.info.request;
                self.without_room.clear();
                self.update_most_free();
            }
        }
    }

    /// Reserves room for the pod's replacement on the first node, other than `from`, that passes the filters.
    /// `victims` are all the pods that will be evicted from `from`, this one included.
    pub fn place(&mut self, pod: &'a Pod, from: &'a Node, victims: &[&'a Pod]) -> Destination {
        if pod.workload().is_none() {
            return Destination::Nowhere;
        }
        let (destination, to) = self.find_room(pod, from, victims);
        if let Some(to) = to {
            let (_, room) = &mut self.rooms[to];
            let had_most = room.cpu == self.most_free.0 || room.memory == self.most_free.1;
            *room -= &pod.info.request;
            if had_most {
                self.update_most_free();
            }
        }
        self.moves.push(Move { pod, from, to });
        destination
    }

    /// Where the pod's replacement is expected to go, and the index in `rooms` of the node on which to reserve room.
    fn find_room(&mut self, pod: &'a Pod, from: &'a Node, victims: &[&'a Pod]) -> (Destination, Option<usize>) {
        if !self.may_have_room(pod) {
            return (Destination::NewNode, None);
        }
        let Some(mut filters) = self.filters(pod, from) else { return (Destination::NotChecked, None) };
        let Some(mut to) = self.first_room(pod, from, &mut filters) else { return (Destination::NewNode, None) };
        if pod.info.constraints.as_deref().is_some_and(|rules| !rules.affinity.is_empty()) {
            // A victim cannot be relied on for this pod's affinity, since we do not know where its replacement goes.
            for moved in self.moves.iter().filter(|moved| moved.from.name != from.name) {
                filters.stop_counting_on(moved.pod, moved.from);
            }
            for victim in victims {
                filters.stop_counting_on(victim, from);
            }
            match self.first_room(pod, from, &mut filters) {
                Some(certain) => to = certain,
                // The replacement may still land on the first node, so that room is not promised to another pod.
                None => return (Destination::NotChecked, Some(to)),
            }
        }
        (Destination::Node(self.rooms[to].0.node.name.clone()), Some(to))
    }

    /// The scheduler's filters for the pod's replacement, given the moves so far. `None` if they need a scan of all
    /// pods and the plan has used up [`MAX_PODS_SCANNED`].
    fn filters(&mut self, pod: &'a Pod, from: &'a Node) -> Option<Framework<'a>> {
        let is_affected_by_all = has_affinity_or_spread(pod);
        if is_affected_by_all {
            self.scans_left = self.scans_left.checked_sub(1)?;
        }
        let mut filters = Framework::new(pod, &self.judge.index.scheduler);
        filters.assume(pod, from, -1);
        for moved in self.moves.iter().filter(|moved| is_affected_by_all || !moved.pod.info.anti_affinity.is_empty()) {
            // A victim on another node may not have been evicted yet, so it still counts there for anti-affinity and
            // spread. Only victims on this pod's own node are assumed to have left.
            if let Some(to) = moved.to {
                filters.assume(moved.pod, self.rooms[to].0.node, 1);
            }
            if moved.from.name == from.name {
                filters.assume(moved.pod, moved.from, -1);
            }
        }
        Some(filters)
    }

    /// The index in `rooms` of the first node, other than `from`, that can take the pod's replacement.
    fn first_room(&mut self, pod: &'a Pod, from: &Node, filters: &mut Framework<'a>) -> Option<usize> {
        let (request, placement) = (&pod.info.request, &pod.info.placement);
        let shares_a_port = |position| {
            let arrivals = self.moves.iter().filter(|moved| moved.to == Some(position));
            pod.info
                .ports
                .iter()
                .any(|own| arrivals.clone().flat_map(|moved| &moved.pod.info.ports).any(|port| own.conflicts(port)))
        };
        let mut passes_only_at_home = false;
        for (position, (node, room)) in self.rooms.iter().enumerate() {
            if room.cpu < request.cpu || room.memory < request.memory || !room.holds(request) {
                continue;
            }
            if node.node.name == from.name {
                passes_only_at_home = true;
                continue;
            }
            if (node.node.cordoned && !tolerates_cordon(placement)) || mismatch(placement, node.node).is_some() {
                continue;
            }
            filters.set_node(&node.info, &[]);
            let result = filters.run();
            if result.reasons.is_empty() && !result.has_unknown && !shares_a_port(position) {
                return Some(position);
            }
        }
        if !passes_only_at_home && !has_affinity_or_spread(pod) {
            self.without_room.insert(pod.replica_key());
        }
        None
    }

    /// Whether a replacement that has no room elsewhere could preempt pods on `home`, the node that the pod was evicted
    /// from. The pods in `gone` are taken to have left `home`, and the DaemonSet's pod to be there.
    pub fn would_preempt_at_home(&self, pod: &'a Pod, home: &'a DaemonSetNode<'a>, gone: &[&'a Pod]) -> bool {
        let (priority, agent) = (pod.info.priority, self.judge.pod_for(home));
        if pod.info.eviction.never_preempts || !(home.info.has_pod_below(priority) || agent.info.priority < priority) {
            return false;
        }
        let staying = home.info.pods.iter().filter(|other| {
            other.occupies_node() && !other.is_among(gone) && (other.daemon.is_none() || other.owner() != agent.owner())
        });
        let (lower, others): (Vec<&Pod>, Vec<_>) =
            staying.chain([agent]).partition(|other| other.info.priority < priority);
        let room_at_home = &home.node.allocatable - &others.iter().map(|other| &other.info.request).sum();
        !lower.is_empty() && room_at_home.holds(&pod.info.request)
    }

    /// Whether a replacement that has no room could preempt pods on a node other than `home`. Host ports and pod
    /// affinity are ignored, so this errs towards yes.
    pub fn would_preempt_elsewhere(&self, pod: &Pod, home: &Node) -> bool {
        let (priority, request) = (pod.info.priority, &pod.info.request);
        let is_in = |rooms: &Vec<(&Node, Resources)>| {
            let mut large_enough = rooms.iter().take_while(|(_, room)| request.cpu <= room.cpu.max(0));
            large_enough.any(|(node, room)| room.holds(request) && node.name != home.name && self.may_run_on(pod, node))
        };
        let mut by_priority = self.rooms_by_preemption.borrow_mut();
        // Wherever this pod could preempt with a lower priority, it can with its own. So try the cached result for a
        // lower priority first, which may save a scan of every pod.
        !pod.info.eviction.never_preempts
            && (by_priority.range(..priority).next_back().is_some_and(|(_, rooms)| is_in(rooms))
                || is_in(by_priority.entry(priority).or_insert_with(|| rooms_by_preemption(self.judge, priority))))
    }

    /// Whether the pod's volumes, selectors and tolerations allow a node other than `home`: an existing one, or one
    /// that an autoscaler could add.
    pub fn can_move(&self, pod: &Pod, home: &Node) -> bool {
        let mut others = self.judge.index.nodes.iter().filter(|node| node.node.name != home.name);
        others.any(|node| node.state.is_in_service() && self.may_run_on(pod, node.node))
            || self.may_run_on(pod, &self.new_node_like(home))
    }

    fn may_run_on(&self, pod: &Pod, node: &Node) -> bool {
        mismatch(&pod.info.placement, node).is_none() && reaches_volumes_of(pod, node, self.judge.inputs.cluster)
    }

    /// A new node in the same pool as `node`. A label whose value no other node shares is left out, since it may
    /// identify this one node, as the labels for local volumes do.
    fn new_node_like(&self, node: &Node) -> Node {
        let inputs = self.judge.inputs;
        let is_shared = |key: &str| {
            let has_it = |other: &Node| other.name != node.name && other.labels.get(key) == node.labels.get(key);
            POOL_LABELS.contains(&key)
                || inputs.settings.pool_labels.iter().any(|label| label == key)
                || inputs.cluster.nodes().any(has_it)
        };
        let lasting = node.taints.iter().filter(|taint| !taint.key.starts_with("node.kubernetes.io/"));
        Node::planned(&node.labels.filtered(is_shared), &Vec::from_iter(lasting.cloned()))
    }
}

//! Where the replacements of evicted pods would go. They are judged together, each in the room that the others leave.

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

/// A pod's own affinity and spread cost a look at every pod of the cluster. One plan spends no more looks than this.
const MOST_PODS_SCANNED: usize = 15_000_000;

/// Labels that all nodes of a pool share, even if the pool has one node now.
const POOL_LABELS: [&str; 5] = [
    INSTANCE_TYPE,
    "kubernetes.io/os",
    "kubernetes.io/arch",
    "topology.kubernetes.io/zone",
    "topology.kubernetes.io/region",
];

pub(super) struct Replacements<'j, 'a> {
    judge: &'j Judge<'a>,
    /// The nodes that take pods, with the room that the DaemonSet and the planned replacements leave there.
    rooms: Vec<(&'a IndexedNode<'a>, Resources)>,
    /// No node has more CPU or more memory free than this.
    most_free: (i64, i64),
    moves: Vec<Move<'a>>,
    /// Pods that are alike to these have no room.
    without_room: HashSet<Likeness>,
    scans_left: usize,
    /// For each priority that has been asked about.
    rooms_by_preemption: RefCell<BTreeMap<i32, Vec<(&'a Node, Resources)>>>,
    /// The namespaces that use more than a ResourceQuota allows, as after that has been lowered.
    over_quota: HashSet<&'a Text>,
}

struct Move<'a> {
    pod: &'a Pod,
    from: &'a Node,
    /// A position in `rooms`.
    to: Option<usize>,
}

fn looks_at_other_pods(pod: &Pod) -> bool {
    let constraints = pod.info.constraints.as_deref();
    !pod.info.anti_affinity.is_empty() || constraints.is_some_and(|it| !it.affinity.is_empty() || !it.spread.is_empty())
}

/// The nodes with a pod of lower priority, and their room without those pods. The most CPU comes first.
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
        let exceeded = judge.inputs.cluster.quotas.values().filter(|it| quota::is_exceeded_by_pods(it));
        let mut replacements = Replacements {
            judge,
            rooms,
            most_free: (0, 0),
            moves: Vec::new(),
            without_room: HashSet::default(),
            scans_left: MOST_PODS_SCANNED / pods.max(1),
            rooms_by_preemption: RefCell::default(),
            over_quota: exceeded.map(|quota| &quota.key.namespace).collect(),
        };
        replacements.measure();
        replacements
    }

    fn measure(&mut self) {
        let most = |(cpu, memory): (i64, i64), (_, room): &(_, Resources)| (cpu.max(room.cpu), memory.max(room.memory));
        self.most_free = self.rooms.iter().fold((-1, -1), most);
    }

    /// Why the replacement would not move, however much room other nodes have.
    pub fn why_in_vain(&self, pod: &Pod) -> Option<&'static str> {
        pod.workload()?;
        if pod.info.eviction.is_tied_by_node_name {
            Some("could run on no other node")
        } else if self.over_quota.contains(&pod.key.namespace) {
            Some("is in a namespace that is over its ResourceQuota, which would refuse its replacement")
        } else if is_stateful(pod) && tolerates_cordon(&pod.info.placement) {
            // Its replacement is created only once it has ended, when its own node has room again.
            Some("is stateful and tolerates a cordon, so its replacement could come back")
        } else {
            None
        }
    }

    /// A quick guess that errs towards yes. [`Replacements::place`] knows.
    pub fn may_have_room(&self, pod: &Pod) -> bool {
        let request = &pod.info.request;
        request.cpu <= self.most_free.0
            && request.memory <= self.most_free.1
            && !self.without_room.contains(&pod.likeness())
    }

    /// How many are placed, for [`Replacements::go_back_to`].
    pub fn mark(&self) -> usize {
        self.moves.len()
    }

    pub fn go_back_to(&mut self, mark: usize) {
        for Move { pod, to, .. } in self.moves.split_off(mark) {
            if let Some(to) = to {
                self.rooms[to].1 += &pod.info.request;
                self.without_room.clear();
                self.measure();
            }
        }
    }

    /// Gives the replacement the first room that it finds.
    pub fn place(&mut self, pod: &'a Pod, from: &'a Node) -> Destination {
        if pod.workload().is_none() {
            return Destination::Nowhere;
        }
        let (mut destination, mut to) = (Destination::NewNode, None);
        if self.may_have_room(pod) {
            match self.filters(pod, from) {
                Some(filters) => to = self.first_room(pod, from, filters),
                None => destination = Destination::NotChecked,
            }
        }
        if let Some(to) = to {
            let (node, room) = &mut self.rooms[to];
            let had_most = room.cpu == self.most_free.0 || room.memory == self.most_free.1;
            *room -= &pod.info.request;
            destination = Destination::Node(node.node.name.clone());
            if had_most {
                self.measure();
            }
        }
        self.moves.push(Move { pod, from, to });
        destination
    }

    /// With the moves so far. `None` if they have become too dear.
    fn filters(&mut self, pod: &'a Pod, from: &'a Node) -> Option<Framework<'a>> {
        let is_affected_by_all = looks_at_other_pods(pod);
        if is_affected_by_all {
            self.scans_left = self.scans_left.checked_sub(1)?;
        }
        let mut filters = Framework::new(pod, &self.judge.index.scheduler);
        filters.assume(pod, from, -1);
        for moved in self.moves.iter().filter(|moved| is_affected_by_all || !moved.pod.info.anti_affinity.is_empty()) {
            // A pod that has yet to be evicted still repels and counts where it is, so only its arrival is assumed.
            if let Some(to) = moved.to {
                filters.assume(moved.pod, self.rooms[to].0.node, 1);
            }
            if moved.from.name == from.name {
                filters.assume(moved.pod, moved.from, -1);
            }
        }
        Some(filters)
    }

    fn first_room(&mut self, pod: &'a Pod, from: &Node, mut filters: Framework<'a>) -> Option<usize> {
        let (request, placement) = (&pod.info.request, &pod.info.placement);
        let shares_a_port = |position| {
            let arrivals = self.moves.iter().filter(|moved| moved.to == Some(position));
            pod.info
                .ports
                .iter()
                .any(|own| arrivals.clone().flat_map(|it| &it.pod.info.ports).any(|it| own.conflicts(it)))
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
        if !passes_only_at_home && !looks_at_other_pods(pod) {
            self.without_room.insert(pod.likeness());
        }
        None
    }

    /// Whether the scheduler would evict pods from its old node for a replacement that has no room, once `gone` have left.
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

    /// Likewise from another node. Ports and affinity are left out, which can only make the answer yes too often.
    pub fn would_preempt_elsewhere(&self, pod: &Pod, home: &Node) -> bool {
        let (priority, request) = (pod.info.priority, &pod.info.request);
        let is_in = |rooms: &Vec<(&Node, Resources)>| {
            let mut large_enough = rooms.iter().take_while(|(_, room)| request.cpu <= room.cpu.max(0));
            large_enough.any(|(node, room)| room.holds(request) && node.name != home.name && self.may_run_on(pod, node))
        };
        let mut by_priority = self.rooms_by_preemption.borrow_mut();
        // Where a pod of lower priority would preempt, so would this one, which saves a look at every pod.
        !pod.info.eviction.never_preempts
            && (by_priority.range(..priority).next_back().is_some_and(|(_, rooms)| is_in(rooms))
                || is_in(by_priority.entry(priority).or_insert_with(|| rooms_by_preemption(self.judge, priority))))
    }

    /// Whether its volumes, selectors and tolerations allow another node, present or new.
    pub fn can_move(&self, pod: &Pod, home: &Node) -> bool {
        let mut others = self.judge.index.nodes.iter().filter(|node| node.node.name != home.name);
        others.any(|node| node.state.is_in_service() && self.may_run_on(pod, node.node))
            || self.may_run_on(pod, &self.new_node_like(home))
    }

    fn may_run_on(&self, pod: &Pod, node: &Node) -> bool {
        mismatch(&pod.info.placement, node).is_none() && reaches_volumes_of(pod, node, self.judge.inputs.cluster)
    }

    /// A label whose value no other node has may be this node's identity, as those of local volumes are.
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

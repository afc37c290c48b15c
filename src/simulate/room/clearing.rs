//! The types that make up a plan for making room.

use std::collections::BTreeSet;

use serde::Serialize;

use crate::model::*;

/// What is needed for the DaemonSet's pod to run on one node.
pub enum Room {
    /// Nothing is needed: the pod fits, and no Pending pod could take its room.
    Enough,
    Make(Clearing),
    Cannot(Unhelped),
}

/// The evictions and the cordon that make room on one node.
#[derive(Clone, Debug, Serialize)]
pub struct Clearing {
    pub node: Text,
    /// Empty if a cordon is enough, or if pods that are already terminating will free the room.
    pub victims: Vec<Victim>,
    /// Whether the node must be cordoned, because a Pending pod or a victim's replacement could take the room.
    pub cordon: bool,
    /// The pod does not fit yet: a victim, or a pod that is already terminating, must leave the node first.
    #[serde(skip)]
    pub awaits_termination: bool,
}

/// A workload pod that the plan evicts.
#[derive(Clone, Debug, Serialize)]
pub struct Victim {
    pub pod: Key,
    pub workload: Option<Workload>,
    /// How many pods the workload has, and how many of them are Ready at the worst moment of the plan.
    pub replicas: usize,
    pub stay_ready: usize,
    pub is_ready: bool,
    pub replacement: Destination,
}

/// Where the replacement of an evicted pod is expected to be scheduled.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case", tag = "goes_to", content = "node")]
pub enum Destination {
    /// This node has room for the replacement, although the scheduler may prefer another.
    Node(Text),
    /// No existing node has room, so the replacement stays Pending until an autoscaler adds one.
    NewNode,
    /// We cannot tell. Either the plan has used up its scans of the cluster, or the pod's required affinity rests on
    /// another victim.
    NotChecked,
    /// The pod has no controller, so nothing replaces it.
    Nowhere,
}

impl Destination {
    pub fn may_need_new_node(&self) -> bool {
        matches!(self, Destination::NewNode | Destination::NotChecked)
    }
}

named_enum!(
    /// Why room cannot be made on a node.
    NoRoomCause {
        /// The pods that may be evicted are not enough.
        NoVictims = "no_victims",
        NeedsFlag = "needs_flag",
        /// The pod would not run even with room, or the node is not fit for evictions.
        InVain = "in_vain",
        EvictionLimit = "eviction_limit",
        NodeLimit = "node_limit",
        LargePod = "large_pod",
        RevisionUnproven = "revision_unproven",
        BackingOff = "backing_off",
    }
);

/// A node on which room is needed and cannot be made, with the reason.
#[derive(Clone, Debug, Serialize)]
pub struct Unhelped {
    pub node: Text,
    pub cause: NoRoomCause,
    pub why: String,
    /// The flags that together would allow room to be made. Empty if no flag helps.
    pub flags: BTreeSet<&'static str>,
    /// The pods that would be evicted with those flags.
    pub victims: Vec<Victim>,
}

impl Unhelped {
    pub fn new(node: &Text, cause: NoRoomCause, why: impl Into<String>) -> Unhelped {
        Unhelped { node: node.clone(), cause, why: why.into(), flags: BTreeSet::new(), victims: Vec::new() }
    }
}

/// The evictions on all nodes. The plan does not say when each one happens.
#[derive(Debug, Default, Serialize)]
pub struct RoomPlan {
    pub clearings: Vec<Clearing>,
    pub unhelped: Vec<Unhelped>,
}

impl RoomPlan {
    pub fn add(&mut self, room: Room) {
        match room {
            Room::Enough => {}
            Room::Make(clearing) => self.clearings.push(clearing),
            Room::Cannot(unhelped) => self.unhelped.push(unhelped),
        }
    }

    pub fn victims(&self) -> impl Iterator<Item = &Victim> {
        self.clearings.iter().flat_map(|clearing| &clearing.victims)
    }

    pub fn replacements_without_room(&self) -> usize {
        self.victims().filter(|victim| victim.replacement.may_need_new_node()).count()
    }
}

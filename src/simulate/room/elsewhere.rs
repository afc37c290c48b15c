//! Whether the successors of evicted pods would find a node.

use super::plan::RoomPlan;
use crate::{
    kubernetes::{node_matching::mismatch, scheduler::Framework},
    model::*,
    predict::ClusterIndex,
};

/// For each of `successors` in turn, each of which takes the first room that it finds. The nodes that `plan` clears have
/// none to give, and neither does room that the DaemonSet is yet to take. A pod whose placement we do not have is taken
/// to tolerate nothing and select nothing.
pub fn have_room_elsewhere(index: &ClusterIndex, successors: &[Pod], plan: &RoomPlan) -> Vec<bool> {
    let cleared: HashSet<&Text> = plan.clearings.iter().map(|clearing| &clearing.node).collect();
    let open = index.nodes.iter().filter(|it| it.node.readiness == Readiness::Ready && it.state.is_in_service());
    let open = open.filter(|it| !it.node.cordoned && !cleared.contains(&it.node.name));
    let mut rooms: Vec<_> = open.map(|node| (node, node.info.free.clone())).collect();
    for (node, room) in &mut rooms {
        if let Some(growth) = plan.yet_to_grow.get(&node.node.name) {
            *room -= growth;
        }
    }
    let mut found = Vec::new();
    for pod in successors {
        let placement = &pod.info.placement;
        let mut framework = Framework::new(pod, &index.scheduler);
        let room = rooms.iter_mut().find(|(node, room)| {
            room.holds(&pod.info.request) && mismatch(placement, node.node).is_none() && {
                framework.set_node(&node.info, &[]);
                framework.passes()
            }
        });
        found.push(room.is_some());
        if let Some((_, room)) = room {
            *room -= &pod.info.request;
        }
    }
    found
}

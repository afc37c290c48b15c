//! Applies the evictions of `make-room` to a copy of the cluster, for `plan --make-room` and the webhook.

use super::proposal::{Proposal, proposed_pod};
use crate::{
    model::*,
    predict::{Assumptions, Inputs, Judge},
    simulate::room::{Destination, EvictionPolicy, Evictions, RoomPlan, RoomPlanner, is_ending},
};

/// The evictions for the nodes on which the proposed pod lacks only room, and the cluster once they are done.
pub(super) fn make_room(inputs: &Inputs, proposal: &Proposal, policy: &EvictionPolicy) -> (RoomPlan, Cluster) {
    let index = inputs.index();
    let daemonset = inputs.daemonset(&index, &proposal.daemonset);
    let next = proposed_pod(inputs, &index, &daemonset, proposal.dry_run.as_ref());
    let judge = Judge::new(inputs, &index, &daemonset, &next);
    let blocked = daemonset.eligible_nodes().filter(|node| judge.ask(node, Assumptions::default()).lacks_only_room());
    let room = RoomPlanner::new(&judge, policy, &Evictions::default()).plan(blocked);

    let mut cluster = inputs.cluster.clone();
    for clearing in &room.clearings {
        let pods = inputs.cluster.pods_on(&clearing.node).iter().filter(|pod| pod.owner() != Some(daemonset.uid));
        for ending in pods.filter(|pod| is_ending(pod, inputs.clock.now)) {
            cluster.remove_pod(&clearing.node, &ending.key);
        }
        for victim in &clearing.victims {
            let Some(pod) = inputs.cluster.pod(&clearing.node, &victim.pod) else { continue };
            cluster.remove_pod(&clearing.node, &victim.pod);
            // A later DaemonSet of the plan must find the replacement's room taken.
            if let Destination::Node(node) = &victim.replacement {
                cluster.put(Object::Pod(Pod { node: node.clone(), ..pod.clone() }));
            }
        }
    }
    (room, cluster)
}

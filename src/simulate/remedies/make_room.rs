//! The remedy of evicting a few workload pods, or of draining the nodes on which that is not possible.

use super::{
    empty_node::EmptyNodeFit,
    remedy::{Command, Remedy, RemedyKind},
};
use crate::{
    model::*,
    predict::{DaemonSetNode, Judge},
    simulate::room::{EvictionPolicy, Evictions, RoomPlan, RoomPlanner},
};

/// `blocked` are the nodes on which the pod lacks only room.
pub(super) fn for_full_nodes<'a>(judge: &Judge<'a>, blocked: &[&'a DaemonSetNode<'a>]) -> Vec<Remedy> {
    // Skip a node that already has a bound pod of the current revision. Any room made there would only fill up again.
    let has_current_pod = |node: &DaemonSetNode| node.live_pods().any(|pod| judge.daemonset.is_current(pod));
    let in_need = blocked.iter().copied().filter(|node| node.has_waiting_pod() || !has_current_pod(node));
    let plan = RoomPlanner::new(judge, &EvictionPolicy::default(), &Evictions::default()).plan(in_need);

    let mut remedies = Vec::new();
    if !plan.clearings.is_empty() {
        remedies.push(make_room(judge, &plan));
    } else if let Some(first) = plan.unhelped.first() {
        remedies.push(Remedy::advice(format!("make-room would not help as it is. On {}, {}.", first.node, first.why)));
    }
    remedies.extend(replace_nodes(judge, blocked, &plan));
    remedies
}

fn make_room(judge: &Judge, plan: &RoomPlan) -> Remedy {
    let nodes: Vec<Text> = plan.clearings.iter().map(|clearing| clearing.node.clone()).collect();
    let mut victims: Vec<Key> = plan.victims().map(|victim| victim.pod.clone()).collect();
    victims.sort();
    let place = some_or_all(nodes.len(), nodes.len() + plan.unhelped.len());
    let without_room = plan.replacements_without_room();
    let mut summary = if victims.is_empty() {
        format!("Keep the room that ending pods free on {place}, by a short cordon.")
    } else {
        format!("Make room on {place} by evicting {}. {}", count(victims.len(), "workload pod"), cost(plan))
    };
    if let Some(first) = plan.unhelped.first() {
        summary += &format!(" On {}, {}.", first.node, first.why);
    }
    let has_stranded_pod = judge.daemonset.nodes.iter().any(DaemonSetNode::has_waiting_pod);
    let command = if judge.next.is_of_new_template {
        summary += " Run it once the change is applied. \"plan --make-room\" judges the change with that done.";
        Command::MakeRoom
    } else if judge.daemonset.strategy == Strategy::OnDelete && !has_stranded_pod {
        Command::ReplaceMakingRoom
    } else {
        Command::MakeRoom
    };
    // If a replacement would have no room, a rollback is gentler. The same rank puts this remedy just after it, since
    // the rollback is added first and the sort is stable.
    let rank = if without_room > 0 { RemedyKind::RollBack } else { RemedyKind::MakeRoom };
    Remedy { nodes, victims, run: Some(command), rank, ..Remedy::new(RemedyKind::MakeRoom, summary) }
}

/// "3 nodes", or "only 3 of 5 blocked nodes".
fn some_or_all(helped: usize, blocked: usize) -> String {
    if helped < blocked {
        format!("only {helped} of {}", count(blocked, "blocked node"))
    } else {
        count(helped, "node")
    }
}

/// Says in words what the evictions mean for the workloads.
fn cost(plan: &RoomPlan) -> String {
    let (all, without_room) = (plan.victims().count(), plan.replacements_without_room());
    let who = match (without_room, all) {
        (0, _) => {
            return "Every replacement has room on another node, and every workload keeps a Ready pod and stays \
                    within its PodDisruptionBudget."
                .into();
        }
        (_, 1) => "Its replacement has".into(),
        _ if without_room == all => format!("All {all} replacements have"),
        (1, _) => format!("1 of the {all} replacements has"),
        _ => format!("{without_room} of the {all} replacements have"),
    };
    let end = if without_room > 1 { " If none comes, make-room evicts only the first of those pods." } else { "" };
    format!("{who} no room elsewhere, and will wait for a new node.{end}")
}

/// Offers to drain or replace the nodes that `make-room` cannot help, and warns of nodes that are too small for the pod
/// even without workloads.
fn replace_nodes<'a>(judge: &Judge<'a>, blocked: &[&'a DaemonSetNode<'a>], plan: &RoomPlan) -> Vec<Remedy> {
    let unhelped: HashSet<&Text> = plan.unhelped.iter().map(|unhelped| &unhelped.node).collect();
    let mut when_empty = EmptyNodeFit::new(judge.next, &judge.index.scheduler);
    let (mut large_enough, mut too_small) = (Vec::new(), Vec::new());
    for node in blocked.iter().filter(|node| node.state != NodeState::Draining) {
        let reasons = when_empty.on(node).run().reasons;
        if reasons.iter().any(Reason::is_shortage) {
            too_small.push(node.name().clone());
        } else if reasons.is_empty() && unhelped.contains(node.name()) {
            large_enough.push(node.name().clone());
        }
    }
    let mut remedies = Vec::new();
    if !large_enough.is_empty() {
        let in_need = plan.clearings.len() + plan.unhelped.len();
        let others =
            if large_enough.len() < in_need { format!(", of {in_need} that are blocked") } else { String::new() };
        let summary = format!(
            "Drain or replace {}{others}. The pod fits on such a node if it gets there before the workloads. A drain evicts \
             every pod there, also those that make-room spares.",
            count(large_enough.len(), "node")
        );
        remedies.push(Remedy { nodes: large_enough, ..Remedy::new(RemedyKind::ReplaceNodes, summary) });
    }
    if !too_small.is_empty() {
        let summary = format!(
            "Replacing {} with the same type does not help: the pod would not fit even without workloads.",
            count(too_small.len(), "node")
        );
        remedies.push(Remedy { nodes: too_small, ..Remedy::advice(summary) });
    }
    remedies
}

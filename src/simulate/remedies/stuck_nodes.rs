//! The remedy for a rollout that is stuck on nodes where no revision could work: dead nodes, virtual nodes, and nodes
//! whose old pod is stuck terminating.

use std::time::Duration;

use serde_json::{Value, json};

use super::remedy::{Remedy, RemedyKind};
use crate::{
    model::*,
    predict::{DaemonSetNode, Judge},
};

/// A terminating pod counts as stuck this long after its grace period has ended.
const STUCK_AFTER: Duration = Duration::from_secs(600);

/// Offers to raise `maxUnavailable` or `maxSurge` when stuck nodes use all of it. With 3 stuck nodes and a limit of 2,
/// the new limit is 3 + 2 = 5, so that 2 working nodes are updated at a time.
pub(super) fn get_past_stuck_nodes(judge: &Judge) -> Option<Remedy> {
    let (daemonset, clock) = (judge.daemonset, &judge.inputs.clock);
    let never_ends = |pod: &DaemonPod| pod.deletion.is_some_and(|deadline| clock.has_passed(deadline + STUCK_AFTER));
    let is_stuck = |node: &&DaemonSetNode| {
        let state = daemonset.update_state(node);
        if daemonset.strategy.surges() {
            return node.eligible && !node.needs_pod() && state.has_old_pod();
        }
        let is_hopeless = !node.needs_pod() || (!node.has_live_pod() && node.own_pods.iter().any(never_ends));
        daemonset.holds_budget_while_ineligible(node) || (node.eligible && is_hopeless && !state.is_updated())
    };
    let nodes = Vec::from_iter(daemonset.nodes.iter().filter(is_stuck).map(|node| node.name().clone()));
    let waits = |node: &DaemonSetNode| node.needs_pod() && daemonset.update_state(node).has_available_old_pod();
    let budget = daemonset.budget();
    if daemonset.strategy == Strategy::OnDelete || nodes.len() < budget || !daemonset.nodes.iter().any(waits) {
        return None;
    }

    let (field, stuck) = (daemonset.strategy.limiting_field(), count(nodes.len(), "node"));
    let cause = format!("The rollout cannot get past {stuck}, since {field} is {budget}.");
    let fails =
        |pod: &DaemonPod| daemonset.is_current(*pod) && pod.is_failing_on_its_node() && !nodes.contains(&pod.node);
    if judge.tally().obstructed > 0 || daemonset.pods.iter().any(fails) {
        let summary =
            format!("{cause} Repair or delete what is stuck, but only once the new pod works on the other nodes.");
        return Some(Remedy { nodes, ..Remedy::advice(summary) });
    }
    let limit = nodes.len() + budget;
    let summary = format!(
        "{cause} Repair or delete what is stuck, or raise {field} to {limit}. That restarts no pod by itself, and lets the \
         rollout take {} at a time. Lower it again afterwards.",
        count(budget, "working node")
    );
    let patch = rollout_limit_patch(field, limit);
    Some(Remedy { nodes, ..Remedy::new(RemedyKind::SetRolloutLimit, summary) }.patching_spec(patch))
}

/// The remedy of setting `maxUnavailable`, or `maxSurge` if the DaemonSet surges, to `pods`. It is not simulated here.
/// `pods` must not be 0, since the API server refuses a strategy in which both are 0.
pub fn set_rollout_limit(judge: &Judge, pods: usize) -> Remedy {
    let field = judge.daemonset.strategy.limiting_field();
    let remedy = Remedy::new(RemedyKind::SetRolloutLimit, format!("Set {field} to {pods}."));
    remedy.patching_spec(rollout_limit_patch(field, pods)).with_manager_instructions(judge)
}

/// A patch of the DaemonSet's spec. `field` is `maxUnavailable` or `maxSurge`.
fn rollout_limit_patch(field: &str, pods: usize) -> Value {
    json!({"updateStrategy": {"rollingUpdate": {field: pods}}})
}

//! Works out how far a rollout has come, and which nodes hold it up.

use std::time::Duration;

use serde::Serialize;

use super::absence::Absence;
use crate::{
    history::{AnalysisMemory, Clock, RolloutMemory},
    kubernetes::{
        controller::rolling_update::{NodeCounts, UpdateState},
        kubelet::MANY_RESTARTS,
    },
    model::*,
    predict::{DaemonSetInfo, DaemonSetNode},
};

/// How long past `minReadySeconds` a pod may take to become available.
pub(super) const AVAILABILITY_TIMEOUT: Duration = Duration::from_secs(600);

named_enum!(RolloutState {
    Complete = "complete",
    Progressing = "progressing",
    Stalled = "stalled",
    OnDelete = "on_delete",
});

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Rollout {
    pub state: RolloutState,
    pub in_flight: usize,
    /// How many nodes the update strategy takes at a time.
    pub budget: usize,
    /// The field that sets `budget`.
    #[serde(skip)]
    pub limiting_field: &'static str,
    /// How many pods the controller would start at once if the template changed now.
    pub next_burst: usize,
    /// Eligible nodes with an available pod of the current revision.
    pub updated: usize,
    /// Nodes with a pod of an earlier revision.
    pub outdated: usize,
    /// The nodes that count against `budget`, and whose pod is not expected to become available.
    pub holders: Vec<StuckNode>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct StuckNode {
    pub node: Text,
    pub why: &'static str,
}

impl StuckNode {
    /// False if the node is dead or virtual or its pod is stuck terminating, which would hold up any revision.
    pub fn blames_the_pod(&self) -> bool {
        ![Reason::NodeNotReady.name(), Reason::VirtualNode.name(), "terminating"].contains(&self.why)
    }
}

/// The DaemonSet's nodes, by how far the current revision has come on them.
#[derive(Default)]
struct RolloutProgress<'a> {
    updated: usize,
    outdated: usize,
    /// Nodes whose pod is absent, terminating, or new and not yet available.
    in_flight: Vec<(&'a DaemonSetNode<'a>, UpdateState)>,
    /// The nodes as the controller would count them if the template changed now.
    after_edit: NodeCounts,
}

impl<'a> RolloutProgress<'a> {
    fn of(daemonset: &'a DaemonSetInfo<'a>) -> Self {
        let mut progress = RolloutProgress::default();
        for node in daemonset.nodes.iter().filter(|node| node.eligible || !node.own_pods.is_empty()) {
            let state = daemonset.update_state(node);
            let unfinished_pods = || node.own_pods.iter().filter(|pod| !pod.is_terminal());
            let awaits_old_pods_end = node.eligible
                && state == UpdateState::NoPod
                && unfinished_pods().any(|pod| !daemonset.is_current(*pod));
            if state.has_old_pod() || awaits_old_pods_end {
                progress.outdated += 1;
            }
            if node.eligible && state.is_updated() {
                progress.updated += 1;
            }
            if node.eligible {
                progress.after_edit.add_eligible(state.after_edit());
            } else if daemonset.holds_budget_while_ineligible(node) {
                progress.after_edit.add_ineligible(state.after_edit());
            }
            let is_counted = node.eligible || (!daemonset.strategy.surges() && unfinished_pods().next().is_some());
            if state.is_starting() || (is_counted && state == UpdateState::NoPod) {
                progress.in_flight.push((node, state));
            }
        }
        progress
    }
}

impl Rollout {
    pub fn of(
        daemonset: &DaemonSetInfo,
        absences: &[Absence],
        previous: Option<&AnalysisMemory>,
        clock: &Clock,
        memory: &mut AnalysisMemory,
    ) -> Rollout {
        let (strategy, budget) = (daemonset.strategy, daemonset.budget());
        let progress = RolloutProgress::of(daemonset);
        let mut remembered = remembered_rollout(daemonset, &progress, previous, clock.now);
        // Once a revision has reached every node it stays complete, whatever happens to single pods afterwards.
        let is_complete = progress.outdated == 0
            && (remembered.complete || !awaits_a_node(daemonset, &progress, remembered.began, clock));
        remembered.complete = is_complete;
        memory.rollouts.insert(daemonset.uid, remembered);

        let mut holders = Vec::new();
        for (node, state) in &progress.in_flight {
            let uses_budget = progress.outdated > 0 && (state.has_old_pod() || !strategy.surges());
            if uses_budget && let Some(why) = why_stuck(daemonset, node, absences, clock) {
                holders.push(StuckNode { node: node.name().clone(), why });
            }
        }
        let state = if strategy == Strategy::OnDelete {
            RolloutState::OnDelete
        } else if is_complete {
            RolloutState::Complete
        } else if holders.len() >= budget {
            RolloutState::Stalled
        } else {
            RolloutState::Progressing
        };
        Rollout {
            state,
            in_flight: if is_complete { 0 } else { progress.in_flight.len() },
            budget,
            limiting_field: strategy.limiting_field(),
            next_burst: progress.after_edit.burst(strategy, daemonset.release),
            updated: progress.updated,
            outdated: progress.outdated,
            holders,
        }
    }
}

/// Returns when the current revision's rollout began, and whether it has ever been complete.
fn remembered_rollout(
    daemonset: &DaemonSetInfo,
    progress: &RolloutProgress,
    previous: Option<&AnalysisMemory>,
    now: Time,
) -> RolloutMemory {
    let digest = daemonset.template.digest.clone();
    let Some(previous) = previous else {
        let began = daemonset.revisions.current.map_or(daemonset.created, |revision| revision.created);
        let complete = progress.updated > 0 && began + daemonset.min_ready + AVAILABILITY_TIMEOUT <= now;
        return RolloutMemory { digest, began, complete };
    };
    match previous.rollouts.get(&daemonset.uid) {
        Some(remembered) if remembered.digest == digest => remembered.clone(),
        _ => RolloutMemory { digest, began: now, complete: false },
    }
}

/// Whether the rollout still waits for the new pod on some node.
fn awaits_a_node(daemonset: &DaemonSetInfo, progress: &RolloutProgress, began: Time, clock: &Clock) -> bool {
    // A node that joined later is scale-out, and not part of the rollout. A pod that runs but never becomes Ready
    // counts as rolled out.
    let was_there = |node: &DaemonSetNode| node.node.created <= began;
    let is_given_up = |pod: DaemonPod| {
        pod.is_running() && clock.has_passed(pod.daemon.created + daemonset.min_ready + AVAILABILITY_TIMEOUT)
    };
    let is_awaited = |node: &DaemonSetNode| {
        node.needs_pod() && (was_there(node) || progress.updated == 0) && !node.live_pods().any(is_given_up)
    };
    progress.in_flight.iter().any(|(node, _)| is_awaited(node))
        || daemonset.nodes.iter().any(|node| node.paced && was_there(node))
}

/// Returns why the node's pod is not expected to become available, or `None` if it still may.
fn why_stuck(
    daemonset: &DaemonSetInfo,
    node: &DaemonSetNode,
    absences: &[Absence],
    clock: &Clock,
) -> Option<&'static str> {
    match node.state {
        NodeState::Dead => return Some(Reason::NodeNotReady.name()),
        NodeState::Virtual => return Some(Reason::VirtualNode.name()),
        _ => {}
    }
    let at = absences.partition_point(|absence| absence.node.name() < node.name());
    let absence = absences.get(at).filter(|absence| absence.node.name() == node.name());
    let reason = absence.map(Absence::lasting_reason);
    if let Some(reason) = reason
        && reason.blocks()
    {
        return Some(reason.name());
    }

    let unavailable = node.own_pods.iter().filter(|pod| !daemonset.is_available(**pod) || pod.deletion.is_some());
    let by_pods = unavailable.map(|pod| unavailable_since(*pod, clock.now)).max();
    let since = [by_pods, absence.and_then(|absence| absence.uncovered_since)].into_iter().flatten().min()?;
    if !clock.has_passed(since + daemonset.min_ready + AVAILABILITY_TIMEOUT) {
        return None;
    }
    if node.own_pods.iter().any(|pod| pod.deletion.is_some()) && !node.has_live_pod() {
        return Some("terminating");
    }
    Some(reason.map_or("not_ready", Reason::name))
}

fn unavailable_since(pod: DaemonPod, now: Time) -> Time {
    if let Some(deadline) = pod.deletion {
        deadline
    } else if pod.is_running() && pod.daemon.restarts < MANY_RESTARTS {
        pod.daemon.created.max(pod.daemon.ready_changed.unless_far_ahead_of(now))
    } else {
        // The Ready condition is no use here, since each turn of a crash loop would restart the timer.
        pod.daemon.created
    }
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;
    use crate::testing::*;

    #[test]
    fn a_rollout_stalls_when_nodes_without_prospect_hold_its_whole_budget() {
        let agent = daemonset("agent", "cpu=1");
        let old = |node| running(&agent, node).labels("pod-template-generation=0");
        let cases: [(&str, Vec<Value>, RolloutState, &[&str]); 6] = [
            ("done", vec![running(&agent, "a"), running(&agent, "b")], RolloutState::Complete, &[]),
            ("starting", vec![running(&agent, "a").not_ready().created(60), old("b")], RolloutState::Progressing, &[]),
            ("never ready", vec![running(&agent, "a").not_ready(), old("b")], RolloutState::Stalled, &["not_ready"]),
            (
                "no room",
                vec![pending(&agent, "a").created(1), pod("web", "a", "cpu=4"), old("b")],
                RolloutState::Stalled,
                &["insufficient_cpu"],
            ),
            (
                "dead",
                vec![node("a").readiness("Unknown"), old("a").terminating(), old("b")],
                RolloutState::Stalled,
                &["node_not_ready"],
            ),
            (
                "with budget to spare",
                vec![running(&agent, "a").not_ready(), old("b"), agent.clone().rolling_update(2, 0)],
                RolloutState::Progressing,
                &["not_ready"],
            ),
        ];
        for (case, objects, state, holders) in cases {
            let report = analyze([vec![node("a"), node("b"), agent.clone()], objects].concat());
            let rollout = &report.daemonsets[0].rollout;
            let whys: Vec<_> = rollout.holders.iter().map(|holder| holder.why).collect();
            assert_eq!((rollout.state, &whys[..]), (state, holders), "{case}");
        }
    }
}

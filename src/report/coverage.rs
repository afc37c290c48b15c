//! Finds the nodes on which a DaemonSet has no working pod, and sorts them by what they mean for alerts.

use std::collections::BTreeMap;

use super::{
    absence::Absence,
    affected::{Affected, NAMED_NODES},
    health::UnhealthyPod,
    in_common::in_common,
    network::NodeWithoutNetwork,
};
use crate::{
    history::AnalysisMemory,
    model::*,
    predict::{ClusterIndex, DaemonSetInfo, DaemonSetNode, Inputs, NodeOutcome},
};

pub(super) fn uncovered(
    index: &ClusterIndex,
    daemonset: &DaemonSetInfo,
    absences: &[Absence],
) -> BTreeMap<Reason, Affected> {
    let mut by_reason = BTreeMap::<Reason, (Affected, Vec<&DaemonSetNode>)>::new();
    for absence in absences {
        let Some(since) = absence.uncovered_since else { continue };
        let (affected, nodes) = by_reason.entry(absence.lasting_reason()).or_default();
        nodes.push(absence.node);
        affected.add_node(absence.node.name());
        affected.has_crashing_pod |= absence.is_crashing();
        affected.add_shortfalls(absence.shortfalls());
        affected.add_since(since);
        if affected.victims.len() < NAMED_NODES {
            affected.victims.extend(absence.awaited_victims().iter().map(|victim| victim.key.clone()));
            affected.victims.truncate(NAMED_NODES);
        }
    }
    with_common_attributes(index, daemonset, by_reason)
}

pub(super) fn unhealthy(
    index: &ClusterIndex,
    daemonset: &DaemonSetInfo,
    pods: &[UnhealthyPod],
) -> BTreeMap<Reason, Affected> {
    let mut by_reason = BTreeMap::<Reason, (Affected, Vec<&DaemonSetNode>)>::new();
    for pod in pods {
        let Some(since) = pod.since else { continue };
        let (affected, nodes) = by_reason.entry(pod.reason).or_default();
        nodes.push(pod.node);
        affected.add_node(pod.node.name());
        affected.add_since(since);
    }
    with_common_attributes(index, daemonset, by_reason)
}

fn with_common_attributes(
    index: &ClusterIndex,
    daemonset: &DaemonSetInfo,
    by_reason: BTreeMap<Reason, (Affected, Vec<&DaemonSetNode>)>,
) -> BTreeMap<Reason, Affected> {
    let mut described = BTreeMap::new();
    for (reason, (affected, nodes)) in by_reason {
        described.insert(reason, Affected { in_common: in_common(index, daemonset, &nodes), ..affected });
    }
    described
}

/// Returns the nodes that stay NotReady because this network agent does not work on them. Their timers are stored in
/// `memory` for the next analysis.
pub(super) fn nodes_not_ready(
    inputs: &Inputs,
    index: &ClusterIndex,
    daemonset: &DaemonSetInfo,
    without_network: &[NodeWithoutNetwork],
    memory: &mut AnalysisMemory,
) -> Affected {
    let now = inputs.clock.now;
    let (mut affected, mut nodes) = (Affected::default(), Vec::new());
    for blocked in without_network.iter().filter(|waiting| waiting.is_blocked_by(daemonset)) {
        let node = blocked.node.node;
        let on_node = (daemonset.uid, node.name.clone());
        let since = match inputs.history.last_analysis() {
            Some(previous) => previous.not_ready.get(&on_node).copied().unwrap_or(now),
            None => {
                let settled = node.settles_at(now, inputs.settings.node_grace);
                node.readiness_since.unless_far_ahead_of(now).max(settled).max(daemonset.created).min(now)
            }
        };
        memory.not_ready.insert(on_node, since);
        affected.add_node(&node.name);
        affected.add_since(since);
        nodes.push(&daemonset.nodes[blocked.node.position]);
    }
    if !nodes.is_empty() {
        affected.in_common = in_common(index, daemonset, &nodes);
    }
    affected
}

/// Whether the network agent's pod is merely starting on all the nodes that wait for it, as after a reboot.
pub(super) fn is_only_starting(
    daemonset: &DaemonSetInfo,
    without_network: &[NodeWithoutNetwork],
    absences: &[Absence],
    unhealthy: &[UnhealthyPod],
) -> bool {
    let blocked: HashSet<usize> = without_network
        .iter()
        .filter(|waiting| waiting.is_blocked_by(daemonset))
        .map(|waiting| waiting.node.position)
        .collect();
    let is_kept_off = |node: &DaemonSetNode| !node.eligible && !node.has_live_pod();
    let lasting_absences = absences
        .iter()
        .filter(|absence| !absence.reason.is_transient() || absence.is_crashing())
        .map(|absence| absence.node);
    let crashing = unhealthy.iter().filter(|entry| !entry.reason.is_transient()).map(|entry| entry.node);
    !blocked.iter().any(|position| is_kept_off(&daemonset.nodes[*position]))
        && !lasting_absences.chain(crashing).any(|node| blocked.contains(&node.position))
}

/// Returns the positions of the nodes whose problem raises no alert because they are new, draining, not Ready or
/// ineligible.
pub(super) fn held_back(absences: &[Absence], unhealthy: &[UnhealthyPod], outcomes: &[NodeOutcome]) -> Vec<usize> {
    let uncovered = absences.iter().filter(|absence| absence.uncovered_since.is_none()).map(|absence| absence.node);
    let not_ready = unhealthy.iter().filter(|entry| !entry.pod.daemon.ready).map(|entry| entry.node);
    let blocked = outcomes.iter().filter(|outcome| outcome.verdict == Verdict::Blocked).map(|outcome| outcome.node);
    let is_muted = |node: &&DaemonSetNode| match node.state {
        NodeState::Healthy => !node.eligible && !node.paced && !node.is_covered(),
        NodeState::Virtual => false,
        NodeState::New | NodeState::Unready | NodeState::Draining | NodeState::Dead => true,
    };
    uncovered.chain(not_ready).chain(blocked).filter(is_muted).map(|node| node.position).collect()
}

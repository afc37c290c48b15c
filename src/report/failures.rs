//! Finds where the pods of a DaemonSet's current revision fail, and whether the revision is to blame. Both `wait` and
//! `DaemonSetRevisionFailing` rely on this.

use std::time::Duration;

use super::{
    absence::Absence,
    affected::Affected,
    health::why_unhealthy,
    outages::{FIRST_REPORT, Outages, lost_nodes, pod_that_preceded_outage, remembered_failure},
    rollout::Rollout,
};
use crate::{
    history::{AnalysisMemory, FailureMemory, SUSPECT_FOR},
    kubernetes::kubelet::{self, MANY_RESTARTS},
    model::*,
    predict::{DaemonSetInfo, DaemonSetNode, Inputs},
};

/// After a template change the controller replaces all unavailable pods at once. Their successors are created within
/// this time, which includes the usual grace period. So a pod created later must have replaced an available one.
const FIRST_WAVE: Duration = Duration::from_secs(60);

/// The alert needs at least `MIN_FAILING_NODES` failing nodes, and at least one in `ONE_IN` of the nodes with the new
/// pod.
const MIN_FAILING_NODES: usize = 2;
const ONE_IN: usize = 10;

/// How long a pod may take before it counts as failing, and before it counts as recovered.
#[derive(Clone, Copy)]
pub struct FailureTimeouts {
    /// How long a pod that shows no error may take to become Ready.
    pub to_start: Duration,
    /// How long a pod that has lost its readiness must stay Ready again.
    pub to_recover: Duration,
}

/// A node on which the pod of the current revision fails, or has crashed lately.
pub struct Failure<'a> {
    pub node: &'a DaemonSetNode<'a>,
    /// `None` if the kubelet keeps rejecting the pods, and the node has no current one at this moment.
    pub pod: Option<DaemonPod<'a>>,
    /// `NodeNotReady` if the node itself went down after it got the pod.
    pub reason: Reason,
    pub memory: FailureMemory,
}

impl Failure<'_> {
    /// The time from the first sign of failure to the latest. It stays zero for a pod that restarted once and works.
    pub fn lasted(&self) -> Duration {
        self.memory.last_seen - self.memory.since
    }

    /// Whether the node itself went down, as opposed to the pod failing.
    pub fn is_node_outage(&self) -> bool {
        self.reason == Reason::NodeNotReady
    }

    /// False while the pod is Ready between two crashes.
    pub fn is_down(&self) -> bool {
        self.is_node_outage() || self.pod.is_none_or(|pod| !pod.daemon.ready)
    }
}

/// Returns the failures in the order of the nodes, and stores them in `memory` for the next analysis.
pub fn failures<'a>(
    inputs: &Inputs,
    daemonset: &'a DaemonSetInfo<'a>,
    absences: &[Absence<'a>],
    leeway: FailureTimeouts,
    memory: &mut AnalysisMemory,
) -> Vec<Failure<'a>> {
    let now = inputs.clock.now;
    let rejected = absences.iter().filter(|absence| absence.lasting_reason() == Reason::KubeletRejected);
    let rejecting_nodes: HashSet<usize> = rejected.map(|absence| absence.node.position).collect();
    let mut found = Vec::new();
    for node in daemonset.nodes.iter().filter(|node| node.eligible || !node.own_pods.is_empty()) {
        let earlier = remembered_failure(inputs, daemonset, node.name());
        let failure = failure_on(inputs, daemonset, node, &rejecting_nodes, leeway.to_start);
        let Some((pod, symptom)) = failure.or_else(|| recovering(inputs, daemonset, node, leeway.to_recover)) else {
            continue;
        };
        let restarts = pod.map_or(0, |pod| pod.daemon.restarts);
        let mut remembered = match earlier {
            Some(earlier) => earlier.clone(),
            None => {
                let old_pod_worked = pod.and_then(|pod| old_pod_worked(inputs, daemonset, node, pod));
                let digest = daemonset.template.digest.clone();
                FailureMemory { digest, reason: symptom.reason, since: now, last_seen: now, restarts, old_pod_worked }
            }
        };
        if symptom.is_present || restarts > remembered.restarts {
            remembered.last_seen = now;
        }
        (remembered.reason, remembered.restarts) = (symptom.reason, restarts);
        memory.failures.insert((daemonset.uid, node.name().clone()), remembered.clone());
        found.push(Failure { node, pod, reason: symptom.reason, memory: remembered });
    }
    for (node, lost) in lost_nodes(inputs, daemonset) {
        memory.failures.insert((daemonset.uid, node.clone()), lost.clone());
    }
    found
}

/// Returns the node's pod if it is Ready again, but was unready less than `to_recover` ago.
fn recovering<'a>(
    inputs: &Inputs,
    daemonset: &DaemonSetInfo,
    node: &DaemonSetNode<'a>,
    to_recover: Duration,
) -> Option<(Option<DaemonPod<'a>>, Symptom)> {
    let earlier = remembered_failure(inputs, daemonset, node.name())?;
    let pod = node.live_pods().find(|pod| pod.daemon.ready && daemonset.is_current(*pod))?;
    let is_recent = earlier.reason == Reason::NotReady && inputs.clock.now < earlier.last_seen + to_recover;
    is_recent.then_some((Some(pod), Symptom { reason: Reason::NotReady, is_present: false }))
}

/// How a pod fails.
struct Symptom {
    reason: Reason,
    /// False for a crash after which the container runs again.
    is_present: bool,
}

fn failure_on<'a>(
    inputs: &Inputs,
    daemonset: &DaemonSetInfo,
    node: &DaemonSetNode<'a>,
    rejecting_nodes: &HashSet<usize>,
    patience: Duration,
) -> Option<(Option<DaemonPod<'a>>, Symptom)> {
    let present = |reason| Symptom { reason, is_present: true };
    if let Some(pod) = pod_that_preceded_outage(inputs, daemonset, node) {
        return Some((Some(pod), present(Reason::NodeNotReady)));
    }
    if !node.state.is_in_service() {
        return None;
    }
    let has_trouble = |pod: &DaemonPod| pod.bound && (!pod.daemon.ready || pod.daemon.trouble.is_some());
    let pod = node.live_pods().filter(has_trouble).find(|pod| daemonset.is_current(*pod));
    if rejecting_nodes.contains(&node.position) {
        return Some((pod, present(Reason::KubeletRejected)));
    }
    Some((pod, symptom(inputs, pod?, patience)?))
}

fn symptom(inputs: &Inputs, pod: DaemonPod, patience: Duration) -> Option<Symptom> {
    let container = pod.daemon.container_trouble();
    let waiting_for = container.map(|container| kubelet::reason_for_waiting(&container.waiting_reason));
    if let Some(reason @ (Reason::ImagePull | Reason::ConfigError)) = waiting_for {
        return Some(Symptom { reason, is_present: true });
    }
    let taken_at = pod.daemon.created.max(pod.started.unwrap_or_default());
    let is_overdue = || !pod.daemon.ready && inputs.clock.has_passed(taken_at.max(pod.daemon.ready_changed) + patience);
    if let Some(reason @ (Reason::OomKilled | Reason::CrashLoop)) = why_unhealthy(pod, inputs) {
        let is_present = container.is_some_and(|container| container.is_down) || is_overdue();
        return Some(Symptom { reason, is_present });
    }
    let was_ready = pod.is_running() && pod.daemon.ready_changed > taken_at + FIRST_REPORT;
    let reason = if pod.is_running() { Reason::NotReady } else { Reason::Starting };
    (!pod.daemon.ready && (was_ready || is_overdue())).then_some(Symptom { reason, is_present: true })
}

/// Whether the pod that `pod` replaced was working, or `None` if that is not known.
fn old_pod_worked(inputs: &Inputs, daemonset: &DaemonSetInfo, node: &DaemonSetNode, pod: DaemonPod) -> Option<bool> {
    if let Some(update) = inputs.history.starts.updates.of(pod) {
        return Some(update.old_pod_worked);
    }
    // We did not see the update, so we infer it. The controller defers only nodes whose pod is available, so a pod
    // created after the first wave had a working predecessor. That does not hold after a rollback, where the revision's
    // timestamp is not the time of the change.
    let began = daemonset.revisions.current?.created;
    let is_rollback = daemonset.revisions.all().any(|other| other.created > began);
    let is_update = daemonset.revisions.all().count() > 1 && node.node.created < began;
    let was_deferred = daemonset.strategy != Strategy::OnDelete && pod.daemon.created > began + FIRST_WAVE;
    let is_recent = inputs.clock.now < pod.daemon.created + SUSPECT_FOR;
    let is_under_way = || daemonset.pods.iter().any(|other| other.is_ready() && !daemonset.is_current(*other));
    let is_of_rollout = || pod.daemon.created < began + SUSPECT_FOR || is_under_way();
    (is_update && !is_rollback && was_deferred && is_recent && is_of_rollout()).then_some(true)
}

/// Returns the nodes on which a failing pod has replaced a working one. The result is empty if the update strategy has
/// contained the failure, or if too few nodes fail to blame the revision.
pub fn spread(inputs: &Inputs, daemonset: &DaemonSetInfo, failures: &[Failure], rollout: &Rollout) -> Affected {
    if failures.is_empty() && lost_nodes(inputs, daemonset).next().is_none() {
        return Affected::default();
    }
    let outages = Outages::of(inputs, daemonset);
    let counts_downed_nodes = outages.are_significant();
    let is_harm = |failure: &&Failure| {
        let node = failure.node;
        let keeps_old_pod = node.live_pods().any(|pod| pod.is_ready() && !daemonset.is_current(pod));
        let counts = if failure.is_node_outage() { counts_downed_nodes } else { node.state == NodeState::Healthy };
        counts && !keeps_old_pod && failure.memory.old_pod_worked == Some(true) && keeps_failing(inputs, failure)
    };
    let mut harmed =
        Vec::from_iter(failures.iter().filter(is_harm).map(|failure| (failure.node.name(), &failure.memory)));
    if counts_downed_nodes {
        harmed.extend(lost_nodes(inputs, daemonset).filter(|(_, lost)| lost.old_pod_worked == Some(true)));
    }
    let mut affected = Affected::default();
    if harmed.len() < MIN_FAILING_NODES || harmed.len() * ONE_IN < outages.reached {
        return affected;
    }
    let has_continued = match daemonset.strategy {
        _ if rollout.outdated == 0 => true,
        Strategy::Replace(_) => harmed.len() > rollout.budget,
        // A node that has lost its old pod does not count against maxSurge.
        Strategy::Surge(_) => true,
        Strategy::OnDelete => {
            let first_failure = harmed.iter().map(|(_, memory)| memory.since).min();
            let updates = daemonset.pods.iter().filter_map(|pod| inputs.history.starts.updates.of(*pod));
            updates.filter(|update| update.old_pod_worked).map(|update| update.at).max() > first_failure
        }
    };
    if has_continued {
        for (node, _) in &harmed {
            affected.add_node(node);
        }
    }
    affected
}

/// Whether the failure is still going on. A Ready pod counts only if it is between two crashes of a loop.
fn keeps_failing(inputs: &Inputs, failure: &Failure) -> bool {
    if failure.is_down() {
        return true;
    }
    if !inputs.history.is_watching {
        // There is no later analysis to see the next crash.
        return failure.memory.restarts >= MANY_RESTARTS;
    }
    let hold = inputs.settings.thresholds.revision_hold();
    failure.lasted() >= hold / 2 && !inputs.clock.has_passed(failure.memory.last_seen + hold)
}

#[cfg(test)]
mod tests;

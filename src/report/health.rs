//! Finds the pods that have started but do not work, and since when each node has had such a pod.

use std::time::Duration;

use crate::{
    history::AnalysisMemory,
    kubernetes::kubelet::{BACKOFF_RESET, has_crashed_repeatedly, has_restarted_often},
    model::*,
    predict::{DaemonSetInfo, DaemonSetNode, Inputs},
};

/// A started pod that is not Ready, or is Ready only between two crashes.
pub struct UnhealthyPod<'a> {
    pub node: &'a DaemonSetNode<'a>,
    pub pod: DaemonPod<'a>,
    pub reason: Reason,
    /// Since when the node has counted towards the alert. `None` if this pod does not make it count.
    pub since: Option<Time>,
}

/// Returns the unhealthy pods in the order of the nodes. Timers that keep running are stored in `memory` for the next
/// analysis.
pub fn unhealthy_pods<'a>(
    inputs: &Inputs,
    daemonset: &'a DaemonSetInfo<'a>,
    memory: &mut AnalysisMemory,
) -> Vec<UnhealthyPod<'a>> {
    let previous = inputs.history.last_analysis();
    let mut found = Vec::new();
    for node in daemonset.nodes.iter().filter(|node| node.eligible || !node.own_pods.is_empty()) {
        let (first_of_node, mut has_healthy_pod) = (found.len(), false);
        for pod in node.live_pods().filter(|pod| pod.is_running()) {
            match why_unhealthy(pod, inputs) {
                Some(reason) => found.push(UnhealthyPod { node, pod, reason, since: None }),
                None => has_healthy_pod = true,
            }
        }
        if has_healthy_pod || !matches!(node.state, NodeState::Healthy | NodeState::Unready) {
            continue;
        }
        let on_node = (daemonset.uid, node.name().clone());
        let previous_since = previous.and_then(|previous| previous.unhealthy.get(&on_node)).copied();
        // While the node has no started pod, or is NotReady, its timer is kept but raises no alert.
        let mut timer = previous_since;
        if node.state == NodeState::Healthy
            && let Some(primary) = found[first_of_node..].iter_mut().min_by_key(|entry| entry.reason)
        {
            let since = previous_since.unwrap_or_else(|| timer_start(inputs, primary));
            primary.since = counted_since(primary, since, inputs);
            timer = Some(since);
        }
        if let Some(since) = timer {
            memory.unhealthy.insert(on_node, since);
        }
    }
    found.retain(|entry| !entry.pod.daemon.ready || entry.since.is_some() || has_restarted_often(entry.pod.daemon));
    found
}

/// Returns why a pod does not work, if it does not. The reason stays the same through all phases of a crash loop.
pub fn why_unhealthy(pod: DaemonPod, inputs: &Inputs) -> Option<Reason> {
    if let Some(container) = pod.daemon.container_trouble() {
        let is_recent = |exit: &&Termination| {
            let finished_at = exit.finished_at.unless_far_ahead_of(inputs.clock.now);
            let was_recent = || !inputs.clock.has_passed(finished_at + BACKOFF_RESET);
            exit.is_crash() && (container.is_down || (was_recent() && !was_reboot(inputs.cluster, pod, exit)))
        };
        match container.last_exit.as_ref().filter(is_recent) {
            Some(exit) if &*exit.reason == "OOMKilled" => return Some(Reason::OomKilled),
            Some(_) => return Some(Reason::CrashLoop),
            None if &*container.waiting_reason == "CrashLoopBackOff" => return Some(Reason::CrashLoop),
            None => {}
        }
    }
    let has_no_ready_timestamp = pod.daemon.ready_changed == Time::default();
    if pod.daemon.ready || has_no_ready_timestamp { None } else { Some(Reason::NotReady) }
}

/// Whether most other pods on the node had a container end within a second of `exit`, which indicates a reboot. Some
/// runtimes report a reboot as an error of each container.
fn was_reboot(cluster: &Cluster, pod: DaemonPod, exit: &Termination) -> bool {
    let was_there = |other: &&Pod| other.is_running() && other.started.is_none_or(|started| started < exit.finished_at);
    let others = || cluster.pods_on(&pod.node).iter().filter(was_there).filter(|other| other.key != pod.key);
    let second = exit.finished_at.short_second();
    let ended_too =
        others().filter(|other| other.last_exit_second != 0 && other.last_exit_second.abs_diff(second) <= 1);
    // Agents that lose a shared backend also end together, but soon after each start. So a short run is no reboot.
    let was_short = exit.started_at != Time::default() && exit.finished_at < exit.started_at + BACKOFF_RESET;
    &*exit.reason != "OOMKilled" && !was_short && 2 * ended_too.count() > others().count()
}

/// Returns the start time for a node's new timer. Only the first analysis dates it back from the objects' timestamps.
fn timer_start(inputs: &Inputs, unhealthy: &UnhealthyPod) -> Time {
    let now = inputs.clock.now;
    if inputs.history.last_analysis().is_some() || unhealthy.pod.daemon.ready {
        return now;
    }
    unhealthy.unready_since(now).max(unhealthy.node.node.settles_at(now, inputs.settings.node_grace)).min(now)
}

/// Returns since when the pod counts towards the alert, given the start of its node's `timer`, or `None` if it does
/// not.
fn counted_since(unhealthy: &UnhealthyPod, timer: Time, inputs: &Inputs) -> Option<Time> {
    let hold = inputs.settings.thresholds.warning_hold;
    if unhealthy.pod.daemon.ready && !inputs.history.is_watching {
        // There is no later analysis to see the next crash.
        return if has_crashed_repeatedly(unhealthy.pod.daemon) { Some(timer) } else { None };
    }
    if unhealthy.pod.daemon.ready {
        // The pod may have recovered, so it can keep an alert firing but cannot make one fire.
        let last_crash = unhealthy.pod.daemon.container_trouble()?.last_exit.as_ref()?.finished_at;
        return if last_crash >= timer + hold { Some(timer) } else { None };
    }
    if unhealthy.reason != Reason::NotReady {
        return Some(timer);
    }
    // The successor of a crashed pod gets a fifth of the hold to become Ready: 3 minutes of the default 15.
    let head_start: Duration = hold - hold / 5;
    let unready_since = unhealthy.unready_since(inputs.clock.now);
    Some(if unready_since > timer + head_start { unready_since - head_start } else { timer })
}

impl UnhealthyPod<'_> {
    fn unready_since(&self, now: Time) -> Time {
        self.pod.daemon.ready_changed.unless_far_ahead_of(now).max(self.pod.daemon.created).min(now)
    }
}

/// Returns the name and memory limit of the container that was recently OOM-killed. It may be an init container.
pub fn killed_container<'a>(pod: DaemonPod<'a>, inputs: &Inputs) -> Option<(&'a Text, Option<Quantity>)> {
    if why_unhealthy(pod, inputs) != Some(Reason::OomKilled) {
        return None;
    }
    let name = &pod.daemon.container_trouble()?.name;
    let container = pod.daemon.spec.resources.container(name);
    Some((name, container.and_then(|container| container.resources.limits.get(MEMORY)).copied()))
}

#[cfg(test)]
mod tests;

//! Reads from a pod's status whether the pod is healthy, and why it is not.

use std::cmp::Reverse;

use super::{
    intern::Interner,
    redact::{Author, code, on_one_line, redact, without_credentials},
    wire,
};
use crate::model::*;

/// What is wrong with a container. The variants are ordered by how well they explain a pod's failure, best first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Symptom {
    OutOfMemory,
    CannotStart,
    Crashed,
    Initializing,
    CrashedEarlier,
    Waiting,
}

impl wire::Pod {
    pub(super) fn statuses(&self) -> impl Iterator<Item = &wire::ContainerStatus> {
        self.status.init_container_statuses.iter().chain(&self.status.container_statuses)
    }

    pub(super) fn last_exit_second(&self) -> u16 {
        let exits = self.statuses().filter_map(|status| status.last_state.terminated.as_ref());
        exits.map(|exit| exit.finished_at).max().map_or(0, Time::short_second)
    }

    pub(super) fn is_preempted(&self) -> bool {
        let target = wire::condition(&self.status.conditions, "DisruptionTarget");
        target.is_some_and(|condition| condition.status == "True" && condition.reason == "PreemptionByScheduler")
    }

    pub(super) fn health(&self, phase: Phase) -> PodHealth {
        // A running pod always has a Ready condition, except in a snapshot from an earlier release, where it counts as
        // Ready.
        let ready = wire::condition(&self.status.conditions, "Ready");
        if ready.map_or(phase == Phase::Running, |ready| ready.status == "True") {
            return PodHealth::Ready;
        }
        let has_failed = |status| {
            matches!(self.symptom(status), Some(Symptom::OutOfMemory | Symptom::CannotStart | Symptom::Crashed))
        };
        if self.statuses().any(has_failed) { PodHealth::Crashing } else { PodHealth::NotReady }
    }

    pub(super) fn trouble(&self, phase: Phase, interner: &mut Interner) -> Option<Trouble> {
        let status = &self.status;
        match phase {
            Phase::Succeeded | Phase::Failed => Some(Trouble::Ended {
                reason: interner.text(code(&status.reason)),
                message: interner.text(&redact(&status.message, Author::Kubernetes)),
            }),
            Phase::Pending if !self.spec.scheduling_gates.is_empty() => Some(Trouble::Gated),
            Phase::Pending if self.spec.node_name.is_empty() => {
                let scheduled = wire::condition(&status.conditions, "PodScheduled")?;
                if scheduled.reason != "Unschedulable" {
                    return None;
                }
                let message = interner.text(&redact(&scheduled.message, Author::Kubernetes));
                Some(Trouble::Unschedulable { since: scheduled.last_transition_time, message })
            }
            Phase::Pending | Phase::Running => {
                Some(Trouble::Container(self.container_trouble(self.worst_container()?, interner)))
            }
        }
    }

    /// Returns the container whose symptom best explains the pod's failure, or `None` if no container has a symptom.
    fn worst_container(&self) -> Option<&wire::ContainerStatus> {
        // Among equal symptoms the latest exit wins, and after that the first container.
        let ranked = self.statuses().filter_map(|status| Some((self.symptom(status)?, status)));
        ranked
            .min_by_key(|(symptom, status)| (*symptom, Reverse(last_exit(status).map(|exit| exit.finished_at))))
            .map(|(_, status)| status)
    }

    fn symptom(&self, status: &wire::ContainerStatus) -> Option<Symptom> {
        let runs_once = self
            .spec
            .init_containers
            .iter()
            .any(|container| container.name == status.name && container.restart_policy != "Always");
        let (waiting, has_ended) = (&*status.state.waiting.reason, status.state.terminated.is_some());
        let is_down = has_ended || waiting == "CrashLoopBackOff";
        match last_exit(status) {
            Some(exit) if runs_once && has_ended && exit.exit_code == 0 => None,
            Some(exit) if is_down && exit.reason == "OOMKilled" => Some(Symptom::OutOfMemory),
            _ if is_down => Some(Symptom::Crashed),
            _ if !matches!(waiting, "" | "ContainerCreating" | "PodInitializing") => Some(Symptom::CannotStart),
            None if runs_once && waiting.is_empty() => Some(Symptom::Initializing),
            Some(_) => Some(Symptom::CrashedEarlier),
            None if waiting.is_empty() => None,
            None => Some(Symptom::Waiting),
        }
    }

    fn container_trouble(&self, status: &wire::ContainerStatus, interner: &mut Interner) -> ContainerTrouble {
        let mut containers = self.spec.init_containers.iter().chain(&self.spec.containers);
        let image = containers.find(|container| container.name == status.name).map_or("", |container| &container.image);
        ContainerTrouble {
            name: interner.text(code(&status.name)),
            image: interner.text(&on_one_line(&without_credentials(image))),
            restarts: status.restart_count,
            is_down: status.state.terminated.is_some() || !status.state.waiting.reason.is_empty(),
            waiting_reason: interner.text(code(&status.state.waiting.reason)),
            waiting_message: interner.text(&redact(&status.state.waiting.message, Author::Kubernetes)),
            last_exit: last_exit(status).map(|exit| Termination {
                reason: interner.text(code(&exit.reason)),
                exit_code: exit.exit_code,
                message: interner.text(&redact(&exit.message, Author::of_exit(&exit.reason))),
                started_at: exit.started_at,
                finished_at: exit.finished_at,
            }),
        }
    }

    /// Prepares the pod for a snapshot. It keeps only the redacted text that [`Self::trouble`] reports, and the fields
    /// that [`Self::health`] reads.
    pub(super) fn redact_status(&mut self) {
        let of_daemonset = self.metadata.daemonset().is_some();
        let keeps_worst = of_daemonset || self.health(Phase::Running) == PodHealth::Crashing;
        let worst = if keeps_worst { self.worst_container().map(|status| status.name.clone()) } else { None };
        let is_worst = |name: &String| worst.as_ref() == Some(name);
        for container in self.spec.init_containers.iter_mut().chain(&mut self.spec.containers) {
            let is_shown = of_daemonset && is_worst(&container.name);
            container.image = if is_shown { without_credentials(&container.image) } else { String::new() };
        }
        let status = &mut self.status;
        let keep = |message: &str, author| if of_daemonset { redact(message, author) } else { String::new() };
        status.message = keep(&status.message, Author::Kubernetes);
        for container in status.init_container_statuses.iter_mut().chain(&mut status.container_statuses) {
            if !is_worst(&container.name) {
                // A workload's pod keeps the time of each last exit, which is needed to tell a node's reboot from a
                // crash.
                let finished_at = container.last_state.terminated.as_ref().map(|exit| exit.finished_at);
                (container.state, container.last_state) = Default::default();
                if !of_daemonset && let Some(finished_at) = finished_at {
                    container.last_state.terminated = Some(wire::Terminated { finished_at, ..Default::default() });
                }
            }
            for state in [&mut container.state, &mut container.last_state] {
                state.waiting.message = keep(&state.waiting.message, Author::Kubernetes);
                if let Some(exit) = &mut state.terminated {
                    exit.message = keep(&exit.message, Author::of_exit(&exit.reason));
                }
            }
        }
        status.conditions.retain(|condition| match &*condition.kind {
            "PodResizePending" | "DisruptionTarget" | "Ready" => true,
            "PodScheduled" => of_daemonset,
            _ => false,
        });
        for condition in &mut status.conditions {
            let is_used = condition.kind == "PodScheduled";
            condition.message = if is_used { redact(&condition.message, Author::Kubernetes) } else { String::new() };
            // From protobuf, this field holds the pod's `lastProbeTime`, which we do not read from JSON.
            condition.last_heartbeat_time = Time::default();
        }
    }
}

fn last_exit(status: &wire::ContainerStatus) -> Option<&wire::Terminated> {
    status.state.terminated.as_ref().or(status.last_state.terminated.as_ref())
}

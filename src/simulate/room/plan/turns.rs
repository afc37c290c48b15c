//! Decides when each victim of a plan may be evicted.

use super::planner::RoomPlanner;
use crate::{
    model::*,
    simulate::room::{availability::is_charged, clearing::Victim, evictions::Eviction},
};

impl RoomPlanner<'_, '_> {
    /// Why the victim may not be evicted yet, given that the victims in `ahead` are evicted first. `None` if it may.
    pub fn reason_to_wait(&self, pod: &Pod, victim: &Victim, ahead: &[(&Pod, Victim)]) -> Option<String> {
        let budget = self.budget(pod);
        if let Some(workload) = pod.workload() {
            let siblings = ahead.iter().filter(|(other, _)| other.workload() == Some(workload) && other.is_ready());
            let left = self.availability_now(workload).without(siblings.count());
            let is_last = left.is_last_replica(pod) && !self.policy.last_replica;
            if is_last || !left.can_spare(pod, budget.is_some()) {
                return Some(format!("Waiting for a pod of {workload} to become Ready."));
            }
        }
        if let Some(budget) = budget.filter(|budget| is_charged(pod, budget)) {
            let shares_budget =
                |other: &Pod| self.budget(other).is_some_and(|theirs| theirs == budget && is_charged(other, theirs));
            if budget.allowed <= ahead.iter().filter(|(other, _)| shares_budget(other)).count() as i64 {
                return Some(format!("Waiting for PodDisruptionBudget {} to recover.", budget.key));
            }
        }
        let planned = ahead.iter().filter(|(_, other)| other.replacement.may_need_new_node()).count();
        if victim.replacement.may_need_new_node() && !self.evictions.may_wait_for_a_node(planned) {
            return Some(
                "Waiting for a new node for a replacement, before another pod without room is evicted.".into(),
            );
        }
        None
    }

    /// The record to keep if the pod is evicted at this moment.
    pub fn eviction(&self, pod: &Pod, victim: &Victim) -> Eviction {
        let pods = pod.workload().map(|workload| self.headcounts.get(workload)).unwrap_or_default();
        Eviction {
            namespace: pod.key.namespace.clone(),
            pod: pod.key.name.clone(),
            node: pod.node.clone(),
            started: pod.started,
            at: self.now,
            workload: pod.workload().cloned(),
            budget: self.budget(pod).map(|budget| budget.key.name.clone()),
            runs_once: pod.info.eviction.runs_once,
            needs_new_node: victim.replacement.may_need_new_node(),
            live_before: pods.live,
            bound_before: pods.bound,
            ready_before: pods.ready,
            is_confirmed: false,
            seen_at: None,
            ended_at: None,
            has_replacement: false,
            is_replacement_bound: false,
        }
    }
}

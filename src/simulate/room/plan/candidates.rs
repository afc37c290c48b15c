//! Which of a node's pods may be evicted, and with which flags.

use super::planner::{RoomPlanner, WorkloadState};
use crate::{
    model::*,
    predict::DaemonSetNode,
    simulate::room::{
        availability::{Shortage, is_charged},
        policy::{Flags, is_stateful},
    },
};

/// A workload pod on the node, with what its eviction needs.
pub(super) struct Candidate<'a> {
    pub pod: &'a Pod,
    /// The flags that are missing for the pod to be evicted, or why no flag would allow that.
    pub flags: Result<Flags, NotEvictable<'a>>,
    /// The replacement may have room on another node. This starts as a cheap guess, and is cleared if placing it fails.
    pub has_room: bool,
    /// How many live pods the pod's workload has.
    pub live_replicas: usize,
}

/// Why a pod may not be evicted, whatever the flags.
pub(super) enum NotEvictable<'a> {
    Because(&'static str),
    Shortage(Shortage<'a>),
    /// The API server has already refused to evict the pod.
    Refused,
}

impl<'a> RoomPlanner<'_, 'a> {
    pub(super) fn candidates(&mut self, node: &'a DaemonSetNode<'a>) -> Vec<Candidate<'a>> {
        let mut candidates = Vec::with_capacity(node.info.pods.len());
        for pod in node.indexed.info.pods.iter().filter(|pod| pod.bound && pod.is_live() && pod.is_workload()) {
            let state = self.workload_state(pod);
            candidates.push(Candidate {
                pod,
                flags: self.lacking_flags(pod, state),
                has_room: pod.workload().is_none() || self.replacements.may_have_room(pod),
                live_replicas: state.live_replicas,
            });
        }
        candidates
    }

    fn workload_state(&mut self, pod: &Pod) -> WorkloadState<'a> {
        if let Some(known) = self.workload_states.get(&pod.replica_key()) {
            return *known;
        }
        let mut budgets = self.judge.index.scheduler.budgets_covering(pod);
        let (budget, has_second_budget) = (budgets.next(), budgets.next().is_some());
        let mut state =
            WorkloadState { budget, has_second_budget, settled: None, is_recovering: false, live_replicas: 1 };
        if let Some(workload) = pod.workload() {
            let settled = self.availability_once_settled(workload);
            state.settled = Some(settled);
            state.is_recovering = settled.unavailable < self.availability_now(workload).unavailable;
            state.live_replicas = self.headcounts.get(workload).live;
            // Only pods with a workload are cached. Bare pods of different namespaces can have the same likeness, and
            // yet be under different budgets.
            self.workload_states.insert(pod.replica_key(), state);
        }
        state
    }

    fn lacking_flags(&self, pod: &'a Pod, state: WorkloadState<'a>) -> Result<Flags, NotEvictable<'a>> {
        let mut flags = self.policy.lacking_flags(pod, self.now).map_err(NotEvictable::Because)?;
        if self.evictions.refused.contains_key(&pod.key) {
            return Err(NotEvictable::Refused);
        }
        // A run does not evict its own replacements, except under `--follow` once they are Ready. A new node can fill
        // up with replacements before the DaemonSet's pod arrives, and nobody is there to start another run.
        let is_settled = self.policy.unattended.is_some() && pod.is_ready();
        if self.evictions.is_replacement(pod) && !is_settled {
            return Err(NotEvictable::Because("replaces a pod that this run has evicted"));
        }
        if let Some(why) = self.replacements.why_cannot_be_replaced(pod) {
            return Err(NotEvictable::Because(why));
        }
        let budget = state.budget;
        if state.has_second_budget && pod.is_running() {
            return Err(NotEvictable::Because("is under two PodDisruptionBudgets, which the Eviction API refuses"));
        }
        if is_stateful(pod) && budget.is_none() && !self.policy.stateful_without_budget {
            flags.push("--evict-stateful");
        }

        if let Some(settled) = state.settled {
            if !settled.can_spare(pod, budget.is_some()) {
                return Err(NotEvictable::Shortage(Shortage::Unavailable(settled.unavailable)));
            }
            if settled.is_last_replica(pod) && !self.policy.last_replica {
                flags.push("--evict-last-replica");
            }
        }
        if let Some(budget) = budget.filter(|budget| budget.allowed <= 0 && is_charged(pod, budget)) {
            // The budget's status lags behind the pods. So a budget that allows nothing rules the pod out only if its
            // workload is not recovering, and no recent eviction of ours explains it.
            let is_used_by_us = self.evictions.has_recently_evicted_under(&budget.key, self.now);
            if !state.is_recovering && !is_used_by_us {
                return Err(NotEvictable::Shortage(Shortage::Budget(&budget.key)));
            }
        }
        Ok(flags)
    }
}

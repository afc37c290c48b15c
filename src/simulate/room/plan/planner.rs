//! The planner's state, and the availability of each workload given the evictions so far.

use std::cell::LazyCell;

use super::large_pod::suspected_typo;
use crate::{
    model::*,
    predict::Judge,
    simulate::room::{
        availability::{Availability, Headcounts},
        evictions::{Eviction, Evictions},
        policy::EvictionPolicy,
        replacements::Replacements,
    },
};

type Lazy<'f, T> = LazyCell<T, Box<dyn FnOnce() -> T + 'f>>;

/// Plans the evictions that make room for one DaemonSet, on one view of the cluster.
pub struct RoomPlanner<'j, 'a> {
    pub(super) judge: &'j Judge<'a>,
    pub(super) policy: &'j EvictionPolicy,
    pub(super) evictions: &'j Evictions,
    pub(super) now: Time,
    pub(super) headcounts: Lazy<'j, Headcounts<'a>>,
    pub(super) replacements: Replacements<'j, 'a>,
    /// Every pod on every full node is a candidate, so what replicas have in common is worked out once.
    pub(super) workload_states: HashMap<ReplicaKey, WorkloadState<'a>>,
    /// On some node, the search has chosen a pod whose replacement then turned out to have no room. From then on,
    /// candidates without room are checked before each search.
    pub(super) has_rejected_a_choice: bool,
    /// Some pod of the current revision has crashed or restarted, and none is Ready.
    pub(super) is_revision_failing: bool,
    /// How many more evictions `--max-evictions` allows.
    pub(super) evictions_left: usize,
    /// Set under `--follow` if the pod's request looks like a typing error. Nothing is evicted then, and this says why.
    pub(super) suspected_typo: Option<String>,
    /// Makes the search minimise the number of pods, because the least harmful set exceeded the limit for the node.
    pub(super) wants_fewest: bool,
}

/// The state of a pod's workload and PodDisruptionBudget, which is the same for all replicas.
#[derive(Clone, Copy)]
pub(super) struct WorkloadState<'a> {
    pub budget: Option<&'a DisruptionBudget>,
    pub has_second_budget: bool,
    /// The workload's availability once its starting pods and awaited replacements are Ready. `None` if the pod has no
    /// controller.
    pub settled: Option<Availability>,
    /// Some of the workload's unavailable pods are expected to become available soon.
    pub is_recovering: bool,
    pub live_replicas: usize,
}

impl<'j, 'a> RoomPlanner<'j, 'a> {
    pub fn new(judge: &'j Judge<'a>, policy: &'j EvictionPolicy, evictions: &'j Evictions) -> Self {
        let (cluster, now) = (judge.inputs.cluster, judge.inputs.clock.now);
        let daemonset = judge.daemonset;
        let current = || daemonset.pods.iter().filter(|pod| pod.is_live() && daemonset.is_current(**pod));
        let has_failed = |pod: &DaemonPod| pod.health == PodHealth::Crashing || pod.daemon.restarts > 0;
        RoomPlanner {
            judge,
            policy,
            evictions,
            now,
            headcounts: LazyCell::new(Box::new(move || Headcounts::of(cluster, now))),
            replacements: Replacements::new(judge),
            workload_states: HashMap::default(),
            has_rejected_a_choice: false,
            is_revision_failing: current().any(has_failed) && current().all(|pod| !pod.daemon.ready),
            evictions_left: policy.max_evictions.map_or(usize::MAX, |most| most.saturating_sub(evictions.done.len())),
            suspected_typo: policy.unattended.as_ref().and_then(|_| suspected_typo(judge)),
            wants_fewest: false,
        }
    }

    pub(super) fn budget(&self, pod: &Pod) -> Option<&'a DisruptionBudget> {
        self.judge.index.scheduler.budgets_covering(pod).next()
    }

    pub(super) fn availability_now(&self, workload: &Workload) -> Availability {
        let wanted = self.evictions.replicas.get(workload).copied();
        self.evictions.with_open(workload, self.headcounts.get(workload).now(wanted))
    }

    /// The workload's availability once its starting pods are Ready, and so are the replacements that the run is still
    /// waiting for.
    pub(super) fn availability_once_settled(&self, workload: &Workload) -> Availability {
        let now = self.availability_now(workload);
        let of_workload = |open: &&Eviction| open.workload.as_ref() == Some(workload);
        let wanted = self.evictions.replicas.get(workload).copied();
        match self.evictions.awaited(self.now).filter(of_workload).map(|open| open.ready_before).max() {
            Some(before) => {
                let to_come = before.saturating_sub(now.ready);
                let settled = self.headcounts.get(workload).once_settled(wanted);
                let unavailable = settled.unavailable.min(now.unavailable.saturating_sub(to_come));
                Availability { replicas: now.replicas, ready: settled.ready.max(before), unavailable }
            }
            // The wait for a replacement has timed out, so do not count on the workload recovering.
            None if self.evictions.open.iter().any(|open| of_workload(&open)) => now,
            None => self.headcounts.get(workload).once_settled(wanted),
        }
    }
}

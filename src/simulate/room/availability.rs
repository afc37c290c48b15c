//! How many pods each workload has, and whether it can spare one.

use std::{fmt, sync::Arc, time::Duration};

use super::policy::is_stateful;
use crate::model::*;

/// A terminating pod that still exists this long after its grace period counts as stuck.
const OVERDUE: Duration = Duration::from_secs(60);
/// For this long after its start, a pod that is not Ready and has not failed is expected to become Ready.
const STARTING: Duration = Duration::from_secs(300);

/// Whether the pod is terminating and not stuck, so that its room can be expected to become free.
pub fn is_ending(pod: &Pod, now: Time) -> bool {
    pod.deletion.is_some_and(|due| now < due + OVERDUE)
}

/// Counts of one workload's pods. A pod that is being deleted or has finished can count only in `terminating`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Headcount {
    pub live: usize,
    pub bound: usize,
    pub ready: usize,
    starting: usize,
    terminating: usize,
}

pub struct Headcounts<'a>(HashMap<&'a Workload, Headcount>);

impl<'a> Headcounts<'a> {
    pub fn of(cluster: &'a Cluster, now: Time) -> Self {
        // Replicas share their PodInfo, and hashing its address is quicker than hashing the workload's name.
        let mut positions = HashMap::default();
        let mut workloads = HashMap::<&Workload, usize>::default();
        let mut counts: Vec<Headcount> = Vec::new();
        for pod in cluster.pods() {
            let Some(workload) = pod.workload() else { continue };
            let position = *positions.entry(Arc::as_ptr(&pod.info)).or_insert_with(|| {
                *workloads.entry(workload).or_insert_with(|| {
                    counts.push(Headcount::default());
                    counts.len() - 1
                })
            });
            counts[position].add(pod, now);
        }
        Headcounts(workloads.into_iter().map(|(workload, position)| (workload, counts[position])).collect())
    }

    pub fn get(&self, workload: &Workload) -> Headcount {
        self.0.get(workload).copied().unwrap_or_default()
    }
}

impl Headcount {
    fn add(&mut self, pod: &Pod, now: Time) {
        if !pod.is_live() {
            // A stateful pod has no replacement until it has ended, however long that takes.
            self.terminating += usize::from(is_ending(pod, now) || is_stateful(pod));
            return;
        }
        self.live += 1;
        self.bound += usize::from(pod.bound);
        self.ready += usize::from(pod.is_ready());
        let is_young = pod.bound && pod.started.is_none_or(|started| now < started + STARTING);
        self.starting += usize::from(pod.health == PodHealth::NotReady && is_young);
    }

    /// The workload's availability at present. `wanted` is its controller's `replicas`. If that is not known, each
    /// terminating pod is assumed to have no replacement yet.
    pub(super) fn now(self, wanted: Option<usize>) -> Availability {
        let missing = wanted.map_or(self.terminating, |wanted| wanted.saturating_sub(self.live));
        let replicas = wanted.unwrap_or(self.live);
        Availability { replicas, ready: self.ready, unavailable: self.live - self.ready + missing }
    }

    /// The workload's availability once its starting pods are Ready, and its terminating pods have been replaced.
    pub(super) fn once_settled(self, wanted: Option<usize>) -> Availability {
        let now = self.now(wanted);
        let being_replaced = (now.unavailable - (self.live - self.ready)).min(self.terminating);
        let unavailable = now.unavailable - self.starting - being_replaced;
        Availability { replicas: now.replicas, ready: now.ready + self.starting, unavailable }
    }
}

/// How many pods a workload should have, how many are Ready, and how many are missing or not Ready.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Availability {
    pub replicas: usize,
    pub ready: usize,
    pub unavailable: usize,
}

/// Why a workload cannot spare a pod. No flag overrides these.
#[derive(Clone, Copy, Debug)]
pub(super) enum Shortage<'a> {
    Budget(&'a Key),
    Unavailable(usize),
}

impl fmt::Display for Shortage<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Shortage::Budget(key) => write!(f, "is under PodDisruptionBudget {key}, which allows no eviction now"),
            Shortage::Unavailable(pods) => {
                write!(f, "is of a workload with {} already", count(*pods, "unavailable pod"))
            }
        }
    }
}

/// Whether the Eviction API would count the pod's eviction against the PodDisruptionBudget.
///
/// Mirrors `Create` in `pkg/registry/core/pod/storage/eviction.go`.
pub(super) fn is_charged(pod: &Pod, budget: &DisruptionBudget) -> bool {
    pod.is_running() && (pod.is_ready() || !budget.frees_unhealthy_pods)
}

impl Availability {
    pub fn is_last_replica(self, pod: &Pod) -> bool {
        self.replicas <= 1 || (pod.is_ready() && self.ready <= 1)
    }

    /// How many of the workload's pods may be unavailable at once: 1 for a stateful pod, and otherwise a tenth but at
    /// least 1, so 1 of 19 and 2 of 20. `None` for a stateless pod under a PodDisruptionBudget, which then decides
    /// alone.
    pub fn limit(self, pod: &Pod, has_budget: bool) -> Option<usize> {
        if is_stateful(pod) {
            Some(1)
        } else if has_budget {
            None
        } else {
            Some((self.replicas / 10).max(1))
        }
    }

    /// Whether evicting the pod keeps the workload within its limit.
    pub fn can_spare(self, pod: &Pod, has_budget: bool) -> bool {
        let loses_nothing = pod.health == PodHealth::Crashing && !is_stateful(pod);
        let unavailable = self.unavailable + usize::from(pod.is_ready());
        loses_nothing || self.limit(pod, has_budget).is_none_or(|limit| unavailable <= limit)
    }

    /// The availability after evicting this many Ready pods.
    pub fn without(self, ready_pods: usize) -> Availability {
        Availability {
            ready: self.ready.saturating_sub(ready_pods),
            unavailable: self.unavailable + ready_pods,
            ..self
        }
    }
}

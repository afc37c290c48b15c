//! Tracks the pods that a run has evicted, until their replacements are Ready.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{
    availability::{Availability, Headcounts},
    clearing::Victim,
};
use crate::model::*;

/// An eviction that an earlier run has recorded is dropped at this age, since the workload may have changed a lot
/// since.
pub const FORGOTTEN_AFTER: Duration = Duration::from_secs(3600);

/// An open eviction: one whose replacement is not Ready yet. It is stored as JSON in the run's Lease, which other
/// versions read, so fields may be added but not renamed or removed.
///
/// Nothing links a replacement to the pod that it replaces. So the replacement counts as bound once the workload has as
/// many bound pods as before, and has no more unbound new pods than the other open evictions explain. The same rule
/// decides when it counts as Ready.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Eviction {
    pub namespace: Text,
    pub pod: Text,
    pub node: Text,
    /// The pod's start time, which distinguishes it from a later pod of the same name, as in a StatefulSet.
    pub started: Option<Time>,
    pub at: Time,
    pub workload: Option<Workload>,
    /// The name of the PodDisruptionBudget that covers the pod.
    pub budget: Option<Text>,
    pub runs_once: bool,
    pub needs_new_node: bool,
    /// These three count the workload's pods just before the eviction.
    pub live_before: usize,
    pub bound_before: usize,
    pub ready_before: usize,
    /// The API server has confirmed the eviction.
    #[serde(skip)]
    pub is_confirmed: bool,
    /// When we first saw that the evicted pod was terminating, finished or gone.
    #[serde(skip)]
    pub seen_at: Option<Time>,
    /// When we first saw that the evicted pod was gone.
    #[serde(skip)]
    pub ended_at: Option<Time>,
    #[serde(skip)]
    pub has_replacement: bool,
    #[serde(default)]
    pub is_replacement_bound: bool,
}

impl Eviction {
    pub fn key(&self) -> Key {
        Key { namespace: self.namespace.clone(), name: self.pod.clone() }
    }

    /// The evicted pod, if `cluster` still has it.
    pub fn victim_in<'a>(&self, cluster: &'a Cluster) -> Option<&'a Pod> {
        let is_same = |pod: &&Pod| pod.bound && (self.started.is_none() || pod.started == self.started);
        cluster.pod(&self.node, &self.key()).filter(is_same)
    }
}

/// What the run has learnt about whether an autoscaler adds nodes. That shows only by trying.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Autoscaler {
    #[default]
    Unknown,
    /// A replacement that had no room has been bound, and its workload has a pod on a new node.
    Works,
    /// A replacement was still not bound when `patience` ran out.
    Absent,
}

/// A run's record of its evictions. The default value is for a run that has evicted nothing yet.
#[derive(Clone, Debug, Default)]
pub struct Evictions {
    /// The evictions whose replacements are not Ready yet.
    pub open: Vec<Eviction>,
    /// This run's evictions that the API server has confirmed.
    pub done: Vec<Victim>,
    /// How long to wait for a replacement, which is `--batch-timeout`.
    pub patience: Duration,
    /// The pods that the API server has refused to evict, each with the reason.
    pub refused: HashMap<Key, String>,
    /// The desired `replicas` of each workload whose controller we have read.
    pub replicas: HashMap<Workload, usize>,
    /// When a replacement last appeared.
    pub last_replacement: Time,
    /// For each PodDisruptionBudget, when we last evicted a pod that it covers.
    last_eviction_by_budget: HashMap<Key, Time>,
    autoscaler: Autoscaler,
    /// The nodes that existed at the first eviction. Any other node is new.
    first_nodes: HashSet<Text>,
    /// For each workload that we have evicted from, the names of its pods before the first eviction. A pod of any other
    /// name is a replacement.
    original_pods: HashMap<Workload, HashSet<Text>>,
}

impl Evictions {
    /// Starts from the open evictions that an earlier run has left in the Lease. `ledger` is the JSON that
    /// [`Evictions::ledger`] writes.
    pub fn inherited(ledger: &str, patience: Duration, now: Time) -> Evictions {
        let mut open: Vec<Eviction> = serde_json::from_str(ledger).unwrap_or_default();
        open.retain(|eviction| now < eviction.at + FORGOTTEN_AFTER);
        Evictions { open, patience, ..Evictions::default() }
    }

    /// The open evictions as text for the Lease. It is empty if there are none.
    pub fn ledger(&self) -> String {
        if self.open.is_empty() { String::new() } else { serde_json::to_string(&self.open).unwrap_or_default() }
    }

    /// Records an eviction. Call this before sending the request, so that the eviction is known even if the reply is
    /// lost.
    pub fn begin(&mut self, eviction: Eviction, cluster: &Cluster) {
        if self.first_nodes.is_empty() {
            self.first_nodes = cluster.nodes().map(|node| node.name.clone()).collect();
        }
        if let Some(workload) = &eviction.workload {
            let names =
                || cluster.pods().filter(|pod| pod.workload() == Some(workload)).map(|pod| pod.key.name.clone());
            self.original_pods.entry(workload.clone()).or_insert_with(|| names().collect());
        }
        self.open.push(eviction);
    }

    pub fn confirm(&mut self, pod: &Key) {
        let Some(eviction) = self.open.iter_mut().find(|open| !open.is_confirmed && open.key() == *pod) else { return };
        eviction.is_confirmed = true;
        if let Some(budget) = &eviction.budget {
            self.last_eviction_by_budget.insert(Key::new(&pod.namespace, budget), eviction.at);
        }
        // A StatefulSet's replacement reuses the name, so from here on a pod of this name counts as a replacement.
        if let Some(names) = eviction.workload.as_ref().and_then(|workload| self.original_pods.get_mut(workload)) {
            names.remove(&pod.name);
        }
    }

    /// Drops an unconfirmed eviction that turns out not to have happened.
    pub fn cancel(&mut self, pod: &Key) {
        self.open.retain(|open| open.is_confirmed || open.key() != *pod);
    }

    /// Brings the open evictions up to date, and closes those whose replacement is Ready.
    pub fn follow(&mut self, cluster: &Cluster, now: Time) {
        if self.open.is_empty() {
            return;
        }
        let headcounts = Headcounts::of(cluster, now);
        let unready = cluster.pods().filter(|pod| pod.is_live() && !pod.is_ready() && self.is_replacement(pod));
        let unready: Vec<&Pod> = unready.collect();
        let mut position = 0;
        while position < self.open.len() {
            let mut eviction = self.open.remove(position);
            if !self.update_and_is_closed(&mut eviction, cluster, &headcounts, &unready, now) {
                self.open.insert(position, eviction);
                position += 1;
            }
        }
    }

    /// Updates `eviction` from the cluster, and returns whether it can be closed. The caller has taken it out of
    /// `self.open`, so that list holds only the other evictions. `unready` are the replacements that are not Ready.
    fn update_and_is_closed(
        &mut self,
        eviction: &mut Eviction,
        cluster: &Cluster,
        headcounts: &Headcounts,
        unready: &[&Pod],
        now: Time,
    ) -> bool {
        let victim = eviction.victim_in(cluster);
        if !eviction.is_confirmed || victim.is_some_and(Pod::is_live) {
            return false;
        }
        eviction.seen_at.get_or_insert(now);
        if victim.is_none() {
            eviction.ended_at.get_or_insert(now);
        }
        let Some(workload) = &eviction.workload else { return true };
        let pods = headcounts.get(workload);
        // The workload may have been scaled down meanwhile, and a pod that runs once may have no replacement.
        let wanted = if eviction.runs_once { pods.live } else { *self.replicas.get(workload).unwrap_or(&usize::MAX) };
        if !eviction.has_replacement && pods.live >= eviction.live_before {
            (eviction.has_replacement, self.last_replacement) = (true, now);
        }
        let others = self.open.iter().filter(|other| other.workload == eviction.workload);
        let unready = unready.iter().filter(|pod| pod.workload() == Some(workload) && !eviction.runs_once);
        let is_bound = (eviction.has_replacement || pods.live >= wanted)
            && pods.bound >= eviction.bound_before.min(wanted)
            && !(eviction.runs_once && victim.is_some())
            && unready.clone().filter(|pod| !pod.bound).count()
                <= others.clone().filter(|other| !other.is_replacement_bound).count();
        let is_ready = pods.ready >= eviction.ready_before.min(wanted) && unready.count() <= others.count();

        if is_bound && !eviction.is_replacement_bound {
            eviction.is_replacement_bound = true;
            let is_on_new_node = |pod: &Pod| pod.bound && pod.workload() == Some(workload) && self.is_new(&pod.node);
            if eviction.needs_new_node && self.autoscaler == Autoscaler::Unknown && cluster.pods().any(is_on_new_node) {
                self.autoscaler = Autoscaler::Works;
            }
        }
        if !eviction.is_replacement_bound && pods.bound < pods.live && now >= eviction.at + self.patience {
            self.autoscaler = Autoscaler::Absent;
        }
        eviction.is_replacement_bound && (eviction.runs_once || is_ready)
    }

    fn is_new(&self, node: &str) -> bool {
        !self.first_nodes.is_empty() && !self.first_nodes.contains(node)
    }

    /// The open evictions whose replacements are still being waited for. For each workload, `patience` runs from its
    /// latest eviction.
    pub fn awaited(&self, now: Time) -> impl Iterator<Item = &Eviction> {
        self.open.iter().filter(move |eviction| {
            self.open.iter().any(|latest| latest.workload == eviction.workload && now < latest.at + self.patience)
        })
    }

    /// Whether we have evicted a pod under this PodDisruptionBudget within the last `patience`.
    pub(super) fn has_recently_evicted_under(&self, budget: &Key, now: Time) -> bool {
        self.last_eviction_by_budget.get(budget).is_some_and(|at| now < *at + self.patience)
    }

    pub(super) fn is_replacement(&self, pod: &Pod) -> bool {
        let names = pod.workload().and_then(|workload| self.original_pods.get(workload));
        names.is_some_and(|names| !names.contains(&pod.key.name))
    }

    pub fn has_timed_out_waiting_for_node(&self) -> bool {
        self.autoscaler == Autoscaler::Absent
    }

    /// Whether another pod may be evicted whose replacement needs a new node. Until an autoscaler has been seen to
    /// work, only one may wait at a time. `planned` counts such pods that are about to be evicted.
    pub(super) fn may_wait_for_a_node(&self, planned: usize) -> bool {
        let is_waiting = |open: &Eviction| open.workload.is_some() && !open.is_replacement_bound;
        self.autoscaler == Autoscaler::Works || (planned == 0 && !self.open.iter().any(is_waiting))
    }

    /// Corrects a workload's availability for the open evictions. A replacement that has not been created yet is in no
    /// count of pods, but is unavailable all the same.
    pub(super) fn with_open(&self, workload: &Workload, now: Availability) -> Availability {
        let of_workload = self.open.iter().filter(|open| open.workload.as_ref() == Some(workload) && !open.runs_once);
        let before = of_workload.map(|open| open.ready_before).max().unwrap_or(0);
        let before = before.min(*self.replicas.get(workload).unwrap_or(&usize::MAX));
        let unavailable = now.unavailable.max(before.saturating_sub(now.ready));
        Availability { replicas: now.replicas.max(before), ready: now.ready, unavailable }
    }
}

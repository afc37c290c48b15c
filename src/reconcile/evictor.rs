//! Decides which of a node's victims is evicted next, and tracks each eviction until the replacement pod is Ready.

use std::time::Duration;

use super::{
    options::RunOptions,
    outcome::WaitingReplacement,
    request::{Failure, Reply, Request},
};
use crate::{
    model::*,
    simulate::room::{Clearing, Eviction, Evictions, RoomPlanner, Victim},
};

pub(super) struct Evictor {
    pub evictions: Evictions,
    /// The victim of the eviction that this run has sent and the API server has not confirmed yet. An unconfirmed
    /// eviction that was inherited from an earlier run has no entry here.
    in_flight: Option<Victim>,
    /// The pods for which the API server has accepted a dry-run eviction.
    passed_dry_run: HashSet<Key>,
    postponed: HashMap<Key, Postponed>,
    /// When we last read the `replicas` of each workload's controller.
    replicas_read: HashMap<Workload, Time>,
}

/// An eviction that has been failing since `since`, in a way that may pass. It is not tried again before `until`.
struct Postponed {
    since: Time,
    until: Time,
    why: String,
}

/// The next thing to do about a node's victims.
pub(super) enum NextEviction<'c> {
    Evict(&'c Pod, Victim),
    /// These dry runs and reads of `replicas` must be answered before any victim is evicted.
    Ask(Vec<Request>),
    Wait(String),
}

impl Evictor {
    /// `ledger` lists the open evictions that an earlier run has left in the Lease.
    pub fn new(options: &RunOptions, ledger: &str, now: Time) -> Evictor {
        let evictions = Evictions::inherited(ledger, options.batch_timeout, now);
        let (passed_dry_run, postponed, replicas_read) = Default::default();
        Evictor { evictions, in_flight: None, passed_dry_run, postponed, replicas_read }
    }

    /// Requests that find out whether the unconfirmed evictions went through. Nothing else may be evicted or deleted
    /// before they are answered.
    pub fn confirmation_requests(&self) -> impl Iterator<Item = Request> {
        let unconfirmed = self.evictions.open.iter().filter(|open| !open.is_confirmed);
        unconfirmed.map(|open| Request::CheckEviction(Box::new(open.clone())))
    }

    /// Requests that read the `replicas` of each workload with an open eviction. Without them, we would wait in vain
    /// for a workload that has been scaled down to regain its earlier number of Ready pods.
    pub fn replica_reads(&self, options: &RunOptions, now: Time) -> Vec<Request> {
        let workloads: HashSet<&Workload> =
            self.evictions.open.iter().filter_map(|open| open.workload.as_ref()).collect();
        workloads.into_iter().filter_map(|workload| self.read_of_replicas(workload, options, now)).collect()
    }

    fn read_of_replicas(&self, workload: &Workload, options: &RunOptions, now: Time) -> Option<Request> {
        let is_recent = self.replicas_read.get(workload).is_some_and(|at| now < *at + options.api_timeout);
        if is_recent { None } else { Some(Request::ReadReplicas(workload.clone())) }
    }

    /// Whether an evicted pod's replacement has yet to be bound, or to be created if it needs a new node. Meanwhile we
    /// cannot tell how much room is left, so nothing else is evicted or deleted. The wait ends a third of the API
    /// timeout after the victim has gone, or `--batch-timeout` after the eviction.
    pub fn is_settling(&self, options: &RunOptions, now: Time) -> bool {
        self.evictions.open.iter().any(|open| {
            let has_landed = open.is_replacement_bound || (open.needs_new_node && open.has_replacement);
            let is_overdue = open.ended_at.is_some_and(|at| now >= at + options.api_timeout / 3)
                || now >= open.at + self.evictions.patience;
            open.seen_at.is_none() || !(has_landed || is_overdue)
        })
    }

    /// Picks the first victim of `clearing` that may be evicted now, assuming that the victims in `ahead` are evicted
    /// before it.
    pub fn next_eviction<'c>(
        &self,
        cluster: &'c Cluster,
        planner: &RoomPlanner,
        clearing: &Clearing,
        ahead: &[(&Pod, Victim)],
        options: &RunOptions,
        now: Time,
    ) -> NextEviction<'c> {
        let (mut asks, mut first, mut wait) = (Vec::new(), None, None);
        for victim in &clearing.victims {
            let Some(pod) = cluster.pod(&clearing.node, &victim.pod) else { continue };
            if let Some(postponed) = self.postponed.get(&pod.key).filter(|postponed| now < postponed.until) {
                return NextEviction::Wait(format!("{} cannot be evicted just now: {}", pod.key, postponed.why));
            }
            asks.extend(pod.workload().and_then(|workload| self.read_of_replicas(workload, options, now)));
            if let Some(why) = planner.reason_to_wait(pod, victim, ahead) {
                wait.get_or_insert(why);
                continue;
            }
            // Dry-run these victims before evicting any, so that none is evicted in vain because another is refused.
            if !self.passed_dry_run.contains(&pod.key) {
                asks.push(Request::TryEviction(pod.key.clone()));
            }
            first.get_or_insert((pod, victim.clone()));
        }
        match first {
            Some(_) if !asks.is_empty() => NextEviction::Ask(asks),
            Some((pod, victim)) => NextEviction::Evict(pod, victim),
            None => NextEviction::Wait(wait.unwrap_or_default()),
        }
    }

    /// Records an eviction that is about to be sent, and returns the ledger that includes it.
    pub fn begin(&mut self, eviction: Eviction, victim: Victim, cluster: &Cluster) -> String {
        self.evictions.begin(eviction, cluster);
        self.in_flight = Some(victim);
        self.evictions.ledger()
    }

    /// Returns whether the pod has been evicted.
    pub fn record_eviction(&mut self, pod: &Key, result: &Result<Reply, Failure>) -> bool {
        match result {
            Ok(Reply::Done) => {
                self.evictions.confirm(pod);
                self.evictions.done.extend(self.in_flight.take_if(|victim| victim.pod == *pod));
                self.passed_dry_run.remove(pod);
                self.postponed.remove(pod);
                return true;
            }
            // The eviction may have gone through, so it stays open and unconfirmed.
            Err(Failure::TryAgain { .. } | Failure::Fatal(_)) => {}
            _ => self.evictions.cancel(pod),
        }
        false
    }

    /// Records the API server's answer to an eviction or to its dry run. Returns a progress message if the run gives up
    /// on evicting the pod.
    pub fn record_answer(
        &mut self,
        pod: &Key,
        result: &Result<Reply, Failure>,
        options: &RunOptions,
        now: Time,
    ) -> Option<String> {
        let (why, pause) = match result {
            Ok(_) => {
                self.passed_dry_run.insert(pod.clone());
                return None;
            }
            Err(Failure::Stale | Failure::Fatal(_)) => return None,
            Err(Failure::Refused(why)) => return Some(self.refuse(pod, why)),
            Err(Failure::NotNow(why)) => (why, options.ask_again_after()),
            Err(Failure::TryAgain { why, .. }) => (why, Duration::ZERO),
        };
        let since = self.postponed.get(pod).map_or(now, |earlier| earlier.since);
        // `pause` is zero for `TryAgain`, which may be an outage and say nothing about this pod. So it gets the longer
        // limit, after which an outage would end a run without `--follow` anyway.
        let limit = if pause.is_zero() { options.undo_limit() } else { options.batch_timeout / 2 };
        self.postponed.insert(pod.clone(), Postponed { since, until: now + pause, why: why.clone() });
        if now >= since + limit { Some(self.refuse(pod, why)) } else { None }
    }

    fn refuse(&mut self, pod: &Key, why: &str) -> String {
        self.evictions.refused.insert(pod.clone(), why.into());
        format!("{pod} cannot be evicted: {why}")
    }

    pub fn record_replicas(&mut self, workload: &Workload, replicas: Option<usize>, now: Time) {
        self.replicas_read.insert(workload.clone(), now);
        match replicas {
            Some(replicas) => self.evictions.replicas.insert(workload.clone(), replicas),
            None => self.evictions.replicas.remove(workload),
        };
    }

    /// The evicted pods whose replacements are not Ready yet, for the run's summary.
    pub fn waiting(&self) -> Vec<WaitingReplacement> {
        let waiting = |open: &Eviction| {
            let why = match (open.is_confirmed, open.is_replacement_bound, open.has_replacement) {
                (false, ..) => "it is not known whether the eviction went through",
                (_, true, _) => "its replacement is not Ready",
                (_, _, true) => "its replacement waits for a node",
                _ => "no replacement has been seen",
            };
            Some(WaitingReplacement { workload: open.workload.clone()?, pod: open.key(), why })
        };
        self.evictions.open.iter().filter_map(waiting).collect()
    }
}

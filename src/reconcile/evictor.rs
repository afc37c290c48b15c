//! Takes a node's victims through to their eviction, one at a time, and answers for their replacements.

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
    /// The victim of the eviction that is not confirmed yet, unless an earlier run has sent that.
    in_flight: Option<Victim>,
    /// The pods whose dry run has passed.
    vetted: HashSet<Key>,
    postponed: HashMap<Key, Postponed>,
    replicas_read: HashMap<Workload, Time>,
}

struct Postponed {
    since: Time,
    until: Time,
    why: String,
}

/// What is next for a node's victims.
pub(super) enum Turn<'c> {
    Evict(&'c Pod, Victim),
    /// The API server has to be asked first.
    Ask(Vec<Request>),
    Wait(String),
}

impl Evictor {
    /// `ledger` is what an earlier run has left in the Lease.
    pub fn new(options: &RunOptions, ledger: &str, now: Time) -> Evictor {
        let evictions = Evictions::inherited(ledger, options.batch_timeout, now);
        let (vetted, postponed, replicas_read) = Default::default();
        Evictor { evictions, in_flight: None, vetted, postponed, replicas_read }
    }

    /// Nothing else may be evicted or deleted before these are answered.
    pub fn checks(&self) -> impl Iterator<Item = Request> {
        let unconfirmed = self.evictions.open.iter().filter(|open| !open.is_confirmed);
        unconfirmed.map(|open| Request::CheckEviction(Box::new(open.clone())))
    }

    /// A workload that is scaled down meanwhile never has as many Ready pods as before.
    pub fn reads_for_open(&self, options: &RunOptions, now: Time) -> Vec<Request> {
        let workloads: HashSet<&Workload> = self.evictions.open.iter().filter_map(|it| it.workload.as_ref()).collect();
        workloads.into_iter().filter_map(|workload| self.read_of_replicas(workload, options, now)).collect()
    }

    fn read_of_replicas(&self, workload: &Workload, options: &RunOptions, now: Time) -> Option<Request> {
        let is_recent = self.replicas_read.get(workload).is_some_and(|at| now < *at + options.api_timeout);
        if is_recent { None } else { Some(Request::ReadReplicas(workload.clone())) }
    }

    /// Whether a replacement has yet to appear, or to take the room that it was promised. Until then we cannot tell
    /// what room is left, so nothing else is evicted or deleted.
    pub fn is_settling(&self, options: &RunOptions, now: Time) -> bool {
        self.evictions.open.iter().any(|open| {
            let has_landed = open.is_replacement_bound || (open.needs_new_node && open.has_replacement);
            let is_overdue = open.ended_at.is_some_and(|at| now >= at + options.api_timeout / 3)
                || now >= open.at + self.evictions.patience;
            open.seen_at.is_none() || !(has_landed || is_overdue)
        })
    }

    /// The first victim that may go now, after those in `ahead`.
    pub fn turn<'c>(
        &self,
        cluster: &'c Cluster,
        planner: &RoomPlanner,
        clearing: &Clearing,
        ahead: &[(&Pod, Victim)],
        options: &RunOptions,
        now: Time,
    ) -> Turn<'c> {
        let (mut asks, mut first, mut wait) = (Vec::new(), None, None);
        for victim in &clearing.victims {
            let Some(pod) = cluster.pod(&clearing.node, &victim.pod) else { continue };
            if let Some(postponed) = self.postponed.get(&pod.key).filter(|postponed| now < postponed.until) {
                return Turn::Wait(format!("{} cannot be evicted just now: {}", pod.key, postponed.why));
            }
            asks.extend(pod.workload().and_then(|workload| self.read_of_replicas(workload, options, now)));
            if let Some(why) = planner.reason_to_wait(pod, victim, ahead) {
                wait.get_or_insert(why);
                continue;
            }
            // Asking about all of them first spares the others, if one cannot be evicted.
            if !self.vetted.contains(&pod.key) {
                asks.push(Request::TryEviction(pod.key.clone()));
            }
            first.get_or_insert((pod, victim.clone()));
        }
        match first {
            Some(_) if !asks.is_empty() => Turn::Ask(asks),
            Some((pod, victim)) => Turn::Evict(pod, victim),
            None => Turn::Wait(wait.unwrap_or_default()),
        }
    }

    /// Returns the ledger that has it.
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
                self.vetted.remove(pod);
                self.postponed.remove(pod);
                return true;
            }
            Err(Failure::TryAgain { .. } | Failure::Fatal(_)) => {}
            _ => self.evictions.cancel(pod),
        }
        false
    }

    /// For a dry run and for an eviction. Returns a line to say.
    pub fn record_answer(
        &mut self,
        pod: &Key,
        result: &Result<Reply, Failure>,
        options: &RunOptions,
        now: Time,
    ) -> Option<String> {
        let (why, pause) = match result {
            Ok(_) => {
                self.vetted.insert(pod.clone());
                return None;
            }
            Err(Failure::Stale | Failure::Fatal(_)) => return None,
            Err(Failure::Refused(why)) => return Some(self.refuse(pod, why)),
            Err(Failure::NotNow(why)) => (why, options.ask_again_after()),
            Err(Failure::TryAgain { why, .. }) => (why, Duration::ZERO),
        };
        let since = self.postponed.get(pod).map_or(now, |earlier| earlier.since);
        // An outage of the whole API server says nothing about this pod, and ends the run by then.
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

//! The state that the follower keeps between passes, and how the results of its requests update that state.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use super::{
    eviction_log::{Entry, EvictionLog, Stored, revision_of},
    followed::Followed,
    options::FollowOptions,
    status::FollowStatus,
};
use crate::{
    model::*,
    reconcile::{
        evictor::Evictor,
        request::{Failure, NewEvent, Reconciler, Reply, Request},
        run::Run,
    },
};

pub struct Follower {
    pub(super) options: FollowOptions,
    pub(super) holder: Text,
    pub(super) log: EvictionLog,
    pub(super) daemonsets: BTreeMap<Key, Followed>,
    pub(super) current: Option<CurrentRun>,
    /// The evictor, which is lent to each run in turn. `None` while the current run has it.
    pub(super) evictor: Option<Evictor>,
    /// When the evictor was last replaced by a new one.
    pub(super) last_reset: Time,
    /// The run's ledger as of its last eviction. It is what we store in the Lease while the run has the evictor.
    last_ledger: String,
    /// The eviction that has been logged but not confirmed yet, as its DaemonSet, its victim and its log entry.
    in_flight: Option<(Key, Key, Entry)>,
    pub(super) events: VecDeque<NewEvent>,
    /// Recording the last Event failed. This keeps a series of failures to one log line.
    has_failed_to_record: bool,
    /// When a request last failed in a way that halts the follower, such as a missing permission. It is cleared after
    /// twice the API timeout, or once an eviction succeeds.
    pub(super) refused_at: Option<Time>,
    /// When the last run that held a node ended.
    pub(super) last_batch: Time,
    pub(super) next_leftover_check: Time,
    /// The nodes with a leftover claim that a dry run has already logged.
    pub(super) reported_claims: HashSet<Text>,
    pub(super) is_ending: bool,
    pub(super) notes: Vec<String>,
}

pub(super) struct CurrentRun {
    pub run: Run,
    pub daemonset: DaemonSet,
    /// The held nodes on which the run has evicted a pod since it claimed them. Further evictions there belong to the
    /// same attempt.
    pub attempts: BTreeSet<Text>,
    pub has_held_a_node: bool,
}

impl Follower {
    pub fn new(options: FollowOptions, holder: &str) -> Follower {
        Follower {
            evictor: Some(Evictor::new(&options.run, "", Time(0))),
            options,
            holder: holder.into(),
            log: EvictionLog::default(),
            daemonsets: BTreeMap::new(),
            current: None,
            last_reset: Time(0),
            last_ledger: String::new(),
            in_flight: None,
            events: VecDeque::new(),
            has_failed_to_record: false,
            refused_at: None,
            last_batch: Time(0),
            next_leftover_check: Time(0),
            reported_claims: HashSet::default(),
            is_ending: false,
            notes: Vec::new(),
        }
    }

    /// Loads the ledger, and must be called whenever the Lease has been acquired. A ledger that cannot be parsed is an
    /// error, since ignoring it would reset the limits.
    pub fn resume(&mut self, ledger: &str, now: Time) -> Result<(), serde_json::Error> {
        let stored: Stored = if ledger.is_empty() { Stored::default() } else { serde_json::from_str(ledger)? };
        self.log.merge(stored.recent);
        let open = stored.open.map(|open| open.to_string()).unwrap_or_default();
        self.evictor = Some(Evictor::new(&self.options.run, &open, now));
        (self.is_ending, self.refused_at, self.in_flight) = (false, None, None);
        Ok(())
    }

    /// The text to store in the Lease: the open evictions and the eviction log.
    pub fn ledger(&self) -> String {
        let open = self.evictor.as_ref().map_or_else(|| self.last_ledger.clone(), |evictor| evictor.evictions.ledger());
        let stored = Stored { open: serde_json::from_str(&open).ok(), recent: self.log.entries.clone() };
        serde_json::to_string(&stored).unwrap_or_default()
    }

    /// Fills in the follower's figures. The caller sets the other fields, such as whether the cluster can be seen.
    pub fn report(&self, status: &mut FollowStatus, now: Time) {
        status.hourly_evictions = self.log.within_the_hour(now).values().sum();
        status.daemonsets = self.daemonsets.iter().map(|(key, followed)| followed.status(key)).collect();
    }

    pub fn was_refused(&self) -> bool {
        self.refused_at.is_some()
    }

    /// The DaemonSet that the current run is for.
    #[cfg(test)]
    pub fn daemonset(&self) -> Option<&DaemonSet> {
        self.current.as_ref().map(|current| &current.daemonset)
    }

    /// If `request` is an eviction, adds it to the log, and puts the whole log into the request's ledger. The eviction
    /// is thus stored in the Lease before it is sent, and still counts after a crash.
    pub(super) fn log_eviction_before_sending(&mut self, request: &mut Request, now: Time) {
        let (Request::Evict { basis, ledger }, Some(current)) = (request, &mut self.current) else { return };
        let revision = revision_of(&current.daemonset);
        let earlier = self.log.latest_on(&basis.node, revision).map_or(0, |entry| entry.attempt);
        let attempt = if current.attempts.contains(&basis.node) { earlier.max(1) } else { earlier + 1 };
        let entry = Entry { at: now, node: basis.node.clone(), revision, attempt };
        self.log.entries.push(entry.clone());
        self.in_flight = Some((current.daemonset.key.clone(), basis.pod.clone(), entry));
        self.last_ledger = std::mem::take(ledger);
        *ledger = self.ledger();
    }

    pub(super) fn record_result(&mut self, request: &Request, result: Result<Reply, Failure>, now: Time) {
        match (request, &result) {
            (Request::RecordEvent(_), _) => return self.record_event(result),
            (Request::ReadLease(claim), Ok(Reply::Lease(lease))) if claim.holder.is_empty() => {
                if let Some(followed) = self.daemonsets.get_mut(&claim.daemonset_key()) {
                    followed.manual_run_lease.record(lease.clone(), now);
                }
            }
            // A Lease that we may not read halts the follower too, since it could not give way to a manual run.
            (Request::ReadLease(_), Err(Failure::Refused(why))) | (_, Err(Failure::Fatal(why))) => {
                if self.refused_at.is_none() {
                    self.notes.push(format!("Halted: {why}"));
                }
                self.refused_at = Some(now);
            }
            (Request::Evict { .. }, Ok(_)) => self.refused_at = None,
            _ => {}
        }
        let Some(current) = &mut self.current else { return };
        current.run.record(request, result, now);
        let Some((daemonset, pod, entry)) = self.in_flight.clone() else { return };
        if !current.run.take_evicted().is_empty() {
            self.in_flight = None;
            current.attempts.insert(entry.node.clone());
            self.record_eviction(daemonset, pod, entry.node);
        } else if !current.run.is_open(&pod) {
            self.in_flight = None;
            // The eviction did not happen, so it does not count against the limits.
            if let Some(position) = self.log.entries.iter().rposition(|logged| *logged == entry) {
                self.log.entries.remove(position);
            }
        }
    }

    fn record_eviction(&mut self, daemonset: Key, pod: Key, node: Text) {
        let on_victim = format!("Evicted from {node}, since the pod of the DaemonSet {daemonset} lacked room there.");
        let on_daemonset = format!("Evicted {pod} from {node}, since this DaemonSet's pod lacked room there.");
        if let Some(followed) = self.daemonsets.get_mut(&daemonset) {
            followed.evictions += 1;
            followed.being_cleared.insert(node);
        }
        for (about, message) in [((Kind::Pod, pod), on_victim), ((Kind::DaemonSet, daemonset), on_daemonset)] {
            self.events.push_back(NewEvent { about, reason: EventReason::Evicted, message });
        }
    }

    /// Each Event is sent only once, even if that fails. Making room matters more, and the process logs its evictions
    /// anyway.
    fn record_event(&mut self, result: Result<Reply, Failure>) {
        self.events.pop_front();
        if let Err(failure) = &result
            && !self.has_failed_to_record
        {
            self.notes.push(format!("Going on without Events: {failure}"));
        }
        self.has_failed_to_record = result.is_err();
    }
}

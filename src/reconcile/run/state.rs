//! The state that a run keeps between passes, and how the results of its requests update that state.

use std::{collections::BTreeMap, sync::Arc};

use crate::{
    model::*,
    reconcile::{
        claims::Claims,
        evictor::Evictor,
        node_write::NodeWrite,
        open_nodes::OpenNodes,
        options::{Goal, RunOptions},
        outcome::{RunOutcome, Summary},
        request::{Failure, Reply, Request},
        stepped_nodes::SteppedNodes,
    },
    simulate::room::Unhelped,
};

/// One invocation of `pace` or `make-room` for one DaemonSet, or one of the runs that `make-room --follow` starts.
pub struct Run {
    /// The run ends if the cluster's DaemonSet comes to differ from this.
    pub(super) daemonset: DaemonSet,
    pub(super) goal: Goal,
    pub(super) options: Arc<RunOptions>,
    pub(super) claims: Claims,
    pub(super) evictor: Evictor,
    /// Whether this run rewrites the ledger in the Lease when it ends. A run that may not evict leaves an earlier run's
    /// ledger in place, for the next run that may.
    pub(super) owns_ledger: bool,
    /// `None` for `make-room`, since only `pace` waits for the new pods to become available.
    pub(super) stepped: Option<SteppedNodes>,
    pub(super) has_begun: bool,
    /// Once this is set, the run only releases its nodes.
    pub(super) outcome: Option<RunOutcome>,
    pub(super) ending_since: Option<Time>,

    /// Nodes that are not tried again, and why.
    pub(super) given_up: BTreeMap<Text, String>,
    /// The nodes in `given_up` on which an evicted pod did not terminate in time.
    pub(super) failed_nodes: Vec<Text>,
    /// Dead nodes that `pace replace` has skipped. They do not keep the run from being done.
    pub(super) dead_nodes: Vec<Text>,
    /// How often we have begun to make room on each node.
    pub(super) attempts: HashMap<Text, usize>,
    pub(super) open_nodes: OpenNodes,
    /// The nodes that the last pass could not help. The follower collects them after each pass.
    pub(super) unhelped: Vec<Unhelped>,
    pub(super) last_batch: Time,
    pub(super) last_progress: Time,
    /// Since when the API server has been failing without a break. `None` while it answers.
    pub(super) failing_since: Option<Time>,
    pub(super) notes: Vec<String>,
    pub(super) last_note: String,
}

impl Run {
    /// `holder` is the run's identity in its Lease, and `ledger` lists the open evictions that an earlier run has left
    /// there.
    pub fn new(daemonset: DaemonSet, goal: Goal, options: RunOptions, holder: &str, ledger: &str, now: Time) -> Run {
        let owns_ledger = options.make_room.is_some() && goal != Goal::CleanUp;
        Run {
            claims: Claims::new(daemonset.key.clone(), holder.into(), options.follower_lease.as_ref()),
            evictor: Evictor::new(&options, if owns_ledger { ledger } else { "" }, now),
            owns_ledger,
            daemonset,
            goal,
            options: Arc::new(options),
            stepped: None,
            has_begun: false,
            outcome: None,
            ending_since: None,
            given_up: BTreeMap::new(),
            failed_nodes: Vec::new(),
            dead_nodes: Vec::new(),
            attempts: HashMap::default(),
            open_nodes: OpenNodes::default(),
            unhelped: Vec::new(),
            last_batch: Time(0),
            last_progress: now,
            failing_since: None,
            notes: Vec::new(),
            last_note: String::new(),
        }
    }

    pub(super) fn record_result(&mut self, request: &Request, result: Result<Reply, Failure>, now: Time) {
        match request {
            Request::WriteNode(node, write) => {
                self.claims.record_write(node, write, &result, now);
                if let (NodeWrite::Claim { .. }, Err(Failure::Refused(why))) = (write, &result) {
                    self.give_up(node, why.clone());
                }
            }
            Request::Label { node, .. } => self.record_action(node, &result, now),
            Request::Delete(basis) => self.record_action(&basis.node, &result, now),
            Request::Evict { basis, .. } => {
                self.notes.extend(self.evictor.record_answer(&basis.pod, &result, &self.options, now));
                self.record_eviction(&basis.node, &basis.pod, &result, now);
            }
            Request::CheckEviction(eviction) => self.record_eviction(&eviction.node, &eviction.key(), &result, now),
            Request::TryEviction(pod) => {
                self.notes.extend(self.evictor.record_answer(pod, &result, &self.options, now))
            }
            Request::ReadReplicas(workload) => match result {
                Ok(Reply::Replicas(replicas)) => self.evictor.record_replicas(workload, replicas, now),
                Err(Failure::TryAgain { .. }) => {}
                _ => self.evictor.record_replicas(workload, None, now),
            },
            // If the Lease cannot be read, the other run counts as alive.
            Request::ReadLease(claim) => {
                if let Ok(Reply::Lease(lease)) = &result {
                    self.claims.record_lease(claim, lease.clone(), now);
                }
            }
            Request::RecordEvent(_) => {}
        }
        match result {
            Err(Failure::TryAgain { why, .. }) => self.record_failure(&why, now),
            Err(Failure::Fatal(why)) => self.end(RunOutcome::Failed(why)),
            _ => self.failing_since = None,
        }
    }

    fn record_action(&mut self, node: &Text, result: &Result<Reply, Failure>, now: Time) {
        match (result, self.claims.held.get_mut(node)) {
            (Ok(_), Some(held)) => (held.has_acted, held.last_progress, self.last_batch) = (true, now, now),
            (Err(Failure::Refused(why)), _) => self.give_up(node, why.clone()),
            _ => {}
        }
    }

    fn record_eviction(&mut self, node: &Text, pod: &Key, result: &Result<Reply, Failure>, now: Time) {
        let before = self.evictor.evictions.done.len();
        if self.evictor.record_eviction(pod, result) && self.evictor.evictions.done.len() > before {
            self.notes.push(format!("Evicted {pod} from {node}."));
            for held in self.claims.held.values_mut() {
                held.last_progress = now;
            }
        }
    }

    pub(super) fn record_failure(&mut self, why: &str, now: Time) {
        let since = *self.failing_since.get_or_insert(now);
        if self.outcome.is_none() && now >= since + self.options.outage_limit() {
            self.end(RunOutcome::Failed(format!("{why}. The same command resumes")));
        } else if self.outcome.is_some() && now >= since + self.options.undo_limit() {
            self.claims.abandon();
        }
    }

    pub(super) fn end(&mut self, outcome: RunOutcome) {
        if self.outcome.is_none() {
            (self.outcome, self.failing_since) = (Some(outcome), None);
        }
    }

    pub fn into_summary(self) -> Summary {
        Summary {
            outcome: self.outcome.unwrap_or(RunOutcome::Interrupted),
            waiting: self.evictor.waiting(),
            ledger: self.owns_ledger.then(|| self.evictor.evictions.ledger()),
            evicted: self.evictor.evictions.done,
            left_cordoned: self.claims.left_cordoned,
            unreleased: self.claims.unreleased,
            dead_nodes: self.dead_nodes,
        }
    }

    pub(super) fn give_up(&mut self, node: &Text, why: String) {
        self.given_up.insert(node.clone(), why);
        if let Some(held) = self.claims.held.get_mut(node) {
            held.is_releasing = true;
        }
    }

    /// Adds a progress message, unless it repeats the last one that was added this way.
    pub(super) fn say_once(&mut self, line: String) {
        if line != self.last_note {
            self.notes.push(line.clone());
            self.last_note = line;
        }
    }
}

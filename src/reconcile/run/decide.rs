//! One pass of a run, which works out the next requests from the cluster as it is.

use std::{sync::Arc, time::Duration};

use super::state::Run;
use crate::{
    model::*,
    predict::Inputs,
    reconcile::{
        options::Goal,
        outcome::RunOutcome,
        preview::preview,
        request::{Decision, Failure, Reconciler, Reply, Request},
        stepped_nodes::SteppedNodes,
        steps::{Action, StepPlanner, own_pods, with_judge},
    },
};

/// The longest time between two passes. Most deadlines are minutes long, so checking them this often saves giving each
/// a timer.
const TICK: Duration = Duration::from_secs(1);

impl Reconciler for Run {
    fn decide(&mut self, inputs: &Inputs) -> Decision {
        let now = inputs.clock.now;
        let mut requests = Vec::new();
        self.evictor.evictions.follow(inputs.cluster, now);
        if self.outcome.is_none() {
            self.work(inputs, &mut requests);
        }
        if self.outcome.is_some() {
            requests.clear();
            self.wind_down(inputs.cluster, now);
        }
        requests.extend(self.claims.releases(self.is_ending()));
        Decision {
            is_over: self.outcome.is_some() && self.claims.held.is_empty(),
            requests,
            notes: std::mem::take(&mut self.notes),
            look_again: inputs.clock.due().map_or(now + TICK, |due| due.min(now + TICK)),
            is_idle: false,
        }
    }

    fn record(&mut self, request: &Request, result: Result<Reply, Failure>, now: Time) {
        self.record_result(request, result, now);
    }

    fn record_outage(&mut self, why: &str, now: Time) {
        self.record_failure(why, now);
    }

    fn stop(&mut self, outcome: RunOutcome) {
        self.end(outcome);
    }

    fn abandon(&mut self) {
        self.end(RunOutcome::Interrupted);
        self.claims.abandon();
    }

    fn is_ending(&self) -> bool {
        self.outcome.is_some()
    }
}

impl Run {
    fn work(&mut self, inputs: &Inputs, requests: &mut Vec<Request>) {
        let (cluster, now) = (inputs.cluster, inputs.clock.now);
        if self.claims.adopt(cluster, &self.options, now, requests) {
            return self.wait_for_claims(now);
        }
        if self.goal == Goal::CleanUp {
            // If the DaemonSet has been deleted, no later run would remove its Lease. Owning the ledger, which is empty
            // in a clean-up, makes this run delete the Lease.
            self.owns_ledger = !cluster.daemonsets.contains_key(&self.daemonset.key);
            return self.stop(RunOutcome::Done);
        }
        let Some(ds) = cluster.daemonsets.get(&self.daemonset.key).filter(|live| self.is_unchanged(live)) else {
            return self.stop(RunOutcome::ChangedByOthers);
        };
        if self.evictor.confirmation_requests().next().is_some() {
            return requests.extend(self.evictor.confirmation_requests());
        }
        let reads = self.evictor.replica_reads(&self.options, now);
        if !reads.is_empty() {
            return requests.extend(reads);
        }
        if !self.has_begun {
            self.begin(inputs, ds);
        }

        let review = self.stepped.as_mut().map(|stepped| stepped.review(cluster, now)).unwrap_or_default();
        if review.failed_nodes.len() + self.failed_nodes.len() > self.options.max_failures {
            let (what, nodes) = if review.failed_nodes.is_empty() {
                ("evicted pods did not end", &self.failed_nodes)
            } else {
                ("no pod became available", &review.failed_nodes)
            };
            let (time, nodes) = (age(self.options.batch_timeout), some_of(nodes, 5));
            return self.stop(RunOutcome::Stopped(format!(
                "{what} within {time} on {nodes}, which is more than --max-failures"
            )));
        }
        if self.claims.held.is_empty() && review.waiting > 0 {
            self.last_progress = now;
            return self.say_once(format!("Waiting for {} to become available.", count(review.waiting, "pod")));
        }

        let (goal, options, evictions) = (self.goal.clone(), self.options.clone(), self.evictor.evictions.clone());
        with_judge(inputs, ds, &goal, |judge| {
            let mut planner = StepPlanner::new(judge, &goal, &options, &evictions);
            if self.claims.held.is_empty() {
                self.start_batch_or_end(&mut planner, review.failed_nodes, requests);
            } else {
                self.advance_held_nodes(&mut planner, requests);
                if options.follower_lease.is_some() && requests.is_empty() {
                    self.add_to_batch(&mut planner, requests);
                }
            }
        });
    }

    /// Waits for a limited time while another run has claims for this DaemonSet. That run may be a follower whose Lease
    /// we are not allowed to read, in which case we never learn whether it is alive.
    fn wait_for_claims(&mut self, now: Time) {
        if now >= self.last_progress + self.options.undo_limit() && !self.options.follow {
            let why = "another run holds nodes for this DaemonSet, and it is alive or its Lease may not be read";
            self.stop(RunOutcome::Stopped(why.into()));
        } else if now >= self.last_progress + self.options.ask_again_after() {
            self.say_once("Waiting for another run to release its nodes.".into());
        }
    }

    /// Marks the held nodes for release. In `pace replace`, a node that we have cordoned and whose old pod we have
    /// deleted is kept until the new pod is bound, or for twice the API timeout. Otherwise a workload pod could take
    /// the room.
    fn wind_down(&mut self, cluster: &Cluster, now: Time) {
        let has_time = now < *self.ending_since.get_or_insert(now) + self.options.api_timeout * 2;
        let exists = cluster.daemonsets.get(&self.daemonset.key).is_some_and(|live| !live.deleting);
        let mut kept = 0;
        for (name, held) in &mut self.claims.held {
            let is_deleted = |pod: &DaemonPod| held.action == Some(Action::DeletePod(pod.key.clone()));
            let has_pod = own_pods(cluster, self.daemonset.uid, name).any(|pod| pod.bound && !is_deleted(&pod));
            let guards_a_gap = cluster.node(name).is_some_and(|node| node.cordoned_for.is_some()) && !has_pod;
            let must_keep = self.goal.is_replace() && exists && has_time && guards_a_gap;
            if !must_keep {
                held.is_releasing = true;
            }
            if !held.is_releasing {
                kept += 1;
            }
        }
        if kept > 0 {
            self.say_once(format!("Stopping, once the new pod is bound on {}.", count(kept, "cordoned node")));
        }
    }

    fn is_unchanged(&self, live: &DaemonSet) -> bool {
        match self.goal {
            Goal::MakeRoom { .. } => live.has_same_template(&self.daemonset) && !live.deleting,
            _ => live.is_same_version(&self.daemonset),
        }
    }

    /// Runs once, before the first batch. Sets the default limit on evictions, and picks up where an earlier run of
    /// `pace` stopped.
    fn begin(&mut self, inputs: &Inputs, ds: &DaemonSet) {
        self.has_begun = true;
        if self.options.make_room.as_ref().is_some_and(|policy| policy.max_evictions.is_none()) {
            let most = preview(inputs, ds, &self.goal, &self.options, &self.evictor.evictions).max_evictions;
            if let Some(policy) = &mut Arc::make_mut(&mut self.options).make_room {
                policy.max_evictions = Some(most);
            }
        }
        if !matches!(self.goal, Goal::MakeRoom { .. }) {
            let stepped = SteppedNodes::resume(inputs, ds, &self.goal, self.options.batch_timeout);
            self.last_batch = stepped.last_batch;
            self.stepped = Some(stepped);
        }
    }
}

//! Drives a [`Reconciler`] in a loop: asks it to decide, performs its requests, and waits. This is the only place that
//! backs off and retries when those requests fail.

use std::time::Duration;

use anyhow::Result;
use tokio::time::{Instant, sleep};

use super::{perform::perform, session::Session};
use crate::{
    engine::Worker,
    model::*,
    predict::Inputs,
    reconcile::{Decision, Failure, Goal, Reconciler, Request, Run, RunOutcome, Summary},
    source::{api::Backoff, now},
};

/// The shortest pause after a decision without requests, so that a burst of watch events leads to only one decision.
const LEAST_PAUSE: Duration = Duration::from_millis(20);
const IDLE_PAUSE: Duration = Duration::from_secs(1);

/// The result of preparing a command: either a run to start, or an outcome that needs no run.
pub enum Start {
    Run(Box<DaemonSet>, Goal),
    End(RunOutcome),
}

impl Session<'_> {
    /// Waits for the first lists, calls `prepare`, and drives the run. If `prepare` fails or starts no run, this still
    /// releases the nodes that an earlier run has left claimed.
    pub async fn prepare_and_run(&self, key: &Key, prepare: impl AsyncFn() -> Result<Start>) -> Summary {
        let context = self.context;
        let limit = context.options.outage_limit();
        let listed =
            context.unless_interrupted(1, context.retry(limit, async || self.wait_for_first_lists().await)).await;
        let start = match listed {
            Some(Ok(())) => context.unless_interrupted(1, context.retry(limit, prepare)).await,
            Some(Err(error)) => return RunOutcome::Failed(error.to_string()).into(),
            None => None,
        };
        let outcome = match start {
            Some(Ok(Start::Run(daemonset, goal))) => return self.run(*daemonset, goal).await,
            Some(Ok(Start::End(outcome))) => outcome,
            Some(Err(error)) => RunOutcome::Failed(error.to_string()),
            None => return RunOutcome::Interrupted.into(),
        };
        let daemonset = DaemonSet { key: key.clone(), ..DaemonSet::default() };
        let cleaned = self.run(daemonset, Goal::CleanUp).await;
        if outcome == RunOutcome::Done { cleaned } else { Summary { outcome, ..cleaned } }
    }

    async fn run(&self, daemonset: DaemonSet, goal: Goal) -> Summary {
        let run = Run::new(daemonset, goal, self.context.options.clone(), &self.lease.holder, &self.ledger, now());
        self.drive(run, |_| {}).await.into_summary()
    }

    /// Loops until the reconciler is over, and then returns it. `observe` is called after each decision.
    pub(super) async fn drive<R: Reconciler>(&self, mut run: R, observe: impl Fn(&R)) -> R {
        let context = self.context;
        let mut failures = FailureStreak { backoff: context.backoff(), times: 0 };
        loop {
            match *context.interrupts.borrow() {
                0 => {}
                1 => run.stop(RunOutcome::Interrupted),
                _ => run.abandon(),
            }
            // A run that is ending goes on releasing its nodes even if the watches are down, and only a second
            // interrupt cuts its waits short.
            let stops_waiting_at = if run.is_ending() { 2 } else { 1 };
            let pause = match self.lease.ensure_not_lost().and_then(|()| self.is_in_sync()) {
                _ if run.is_ending() => None,
                Ok(true) => None,
                Ok(false) => Some(LEAST_PAUSE * 5),
                Err(Failure::TryAgain { why, .. }) => {
                    run.record_outage(&why, now());
                    Some(failures.pause(self, &why, None).min(Duration::from_secs(1)))
                }
                Err(fatal) => {
                    run.stop(RunOutcome::Failed(fatal.to_string()));
                    None
                }
            };
            if let Some(pause) = pause {
                context.unless_interrupted(stops_waiting_at, sleep(pause)).await;
                continue;
            }

            let began = Instant::now();
            let decision;
            (run, decision) = self.decide(run).await;
            for note in &decision.notes {
                self.say(note);
            }
            observe(&run);
            if decision.is_over {
                return run;
            }
            if decision.requests.is_empty() {
                // The pause is four times as long as the decision took, so decisions use at most a fifth of a core.
                let least = if decision.is_idle { IDLE_PAUSE } else { LEAST_PAUSE };
                let wait = async {
                    sleep(least.max(began.elapsed() * 4).min(decision.look_again - now())).await;
                    self.next_reason_to_decide(decision.look_again).await;
                };
                context.unless_interrupted(stops_waiting_at, wait).await;
            } else if let Some(pause) = self.perform_all(&mut run, &decision.requests, &mut failures).await {
                context.unless_interrupted(stops_waiting_at, sleep(pause)).await;
            }
        }
    }

    /// Decides on another thread with a copy of the cluster, so that the watches and the Lease's renewal are not held
    /// up.
    async fn decide<R: Reconciler>(&self, mut run: R) -> (R, Decision) {
        let (cluster, history) = {
            let mut mirror = self.mirror.borrow_mut();
            mirror.changed_since = None;
            // A run with `--follow` may last for months, so its history must not keep growing.
            mirror.expire_history(Duration::ZERO, now());
            (mirror.cluster().clone(), mirror.history.clone())
        };
        let settings = self.context.settings.clone();
        let job = move || {
            let decision = run.decide(&Inputs::new(&cluster, &history, &settings, now()));
            (run, decision)
        };
        Worker::new().run(job).await
    }

    async fn next_reason_to_decide(&self, deadline: Time) {
        while self.mirror.borrow().changed_since.is_none() && now() < deadline {
            self.next_change(deadline - now()).await;
        }
    }

    /// Performs the requests in order. Returns how long to pause if one was stale or has to be retried.
    async fn perform_all(
        &self,
        run: &mut impl Reconciler,
        requests: &[Request],
        failures: &mut FailureStreak,
    ) -> Option<Duration> {
        let mut pause = None;
        for request in requests {
            // After the first interrupt, no new request that needs the Lease is sent. One that is under way is still
            // awaited, so that we know what there is to undo.
            if *self.context.interrupts.borrow() > 0 && request.needs_lease() {
                // The eviction is already recorded as sent. Reporting it as stale takes it off the record.
                if matches!(request, Request::Evict { .. }) {
                    run.record(request, Err(Failure::Stale), now());
                }
                return None;
            }
            let result = self.context.unless_interrupted(2, perform(self.api, self.lease, request)).await?;
            run.record(request, result.clone(), now());
            match result {
                Err(Failure::TryAgain { why, retry_after }) => return Some(failures.pause(self, &why, retry_after)),
                Err(Failure::Fatal(_)) if request.needs_lease() => return None,
                // Give the watches time to catch up before the next decision.
                Err(Failure::Stale) => pause = Some(self.api.timeout / 60),
                _ => {}
            }
        }
        failures.end();
        pause
    }
}

/// Counts consecutive failures of the API server, to back off and to log them once.
struct FailureStreak {
    backoff: Backoff,
    times: usize,
}

impl FailureStreak {
    fn pause(&mut self, session: &Session, why: &str, retry_after: Option<Duration>) -> Duration {
        self.times += 1;
        // Log only the second failure in a row, since a single one is usually just a conflict.
        if self.times == 2 {
            session.say(&format!("Trying again: {why}"));
        }
        self.backoff.next(retry_after.map(|asked| asked.min(session.context.options.undo_limit())))
    }

    fn end(&mut self) {
        self.backoff.reset();
        self.times = 0;
    }
}

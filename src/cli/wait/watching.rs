//! Watches the cluster until every rollout has an outcome.

use std::{cell::RefCell, time::Duration};

use anyhow::{Result, bail};
use tokio::{
    task::JoinSet,
    time::{Instant, sleep, timeout_at},
};

use super::{flags::WaitFlags, progress_lines::ProgressLines};
use crate::{
    actions::is_leased,
    cli::{context::Context, stderr::note},
    engine::{Health, Mirror},
    history::History,
    kubernetes::controller::revisions::Revisions,
    model::*,
    predict::Settings,
    simulate::wait::{Progress, WaitOptions, WaitOutcome, Waiter, check_all},
    source::{
        api::{self, Api, ApiError, is_followed, nodes_failing_before, spawn_consistent_watches},
        now,
    },
};

const SHORTEST_PAUSE: Duration = Duration::from_millis(200);

/// After one DaemonSet has failed, the others get twice `--soak` to finish, but no less than this.
const LEAST_TIME_FOR_OTHERS: Duration = Duration::from_secs(10);

pub struct Ending {
    /// The final progress of each DaemonSet. Every entry has an outcome.
    pub progress: Vec<Progress>,
    /// The cluster and its history when the wait ended, or `None` if the cluster could not be seen then.
    pub last_seen: Option<(Cluster, History)>,
}

struct Watching<'a> {
    api: &'a Api,
    mirror: &'a RefCell<Mirror>,
    settings: Settings,
    options: WaitOptions,
    waiters: Vec<Waiter>,
    /// One entry for each of `waiters`, in the same order. A failure is final, and any other entry is replaced at each
    /// look.
    progress: Vec<Progress>,
    deadline: Instant,
    last_look: Time,
    /// When to check again whether `make-room` or `pace` is working on a DaemonSet. The checks are spaced out because
    /// listing Events is expensive for the API server.
    next_run_check: Instant,
    /// Why the cluster cannot be seen, or `None` while it can.
    outage: Option<String>,
}

pub async fn watch(context: &Context, api: &Api, flags: &WaitFlags) -> Result<Ending> {
    let options = flags.options();
    // Cap the timeout, since adding centuries to an `Instant` could overflow.
    let deadline = Instant::now() + options.timeout.min(Duration::from_secs(u32::MAX.into()));
    // Fail at once on bad credentials, since retrying would not help. Other errors are left to the watches.
    if let Err(error @ (ApiError::Unauthorized | ApiError::Credentials { .. })) = api.get("/version").await {
        bail!(error);
    }
    let mut tasks = JoinSet::new();
    let mut events = spawn_consistent_watches(api, &mut tasks).events;
    let mirror = RefCell::new(Mirror::new(Cluster::default(), Health::watching(api.timeout)));
    let follow_events = async {
        while let Some(event) = events.recv().await {
            mirror.borrow_mut().take(event, now());
        }
    };
    let work = async {
        wait_for_first_lists(&mirror, api, deadline).await?;
        let cluster = mirror.borrow().cluster().clone();
        let mut waiters = Vec::new();
        for daemonset in flags.resolve(context.scope(), &cluster)? {
            waiters.push(waiter(api, &cluster, daemonset, options).await);
        }
        drop(cluster);
        let progress = waiters.iter().map(|waiter| Progress::of(&waiter.daemonset.key)).collect();
        let settings = context.settings(None);
        Ok(Watching {
            api,
            mirror: &mirror,
            settings,
            options,
            waiters,
            progress,
            deadline,
            last_look: now(),
            next_run_check: Instant::now(),
            outage: None,
        }
        .run()
        .await)
    };
    tokio::select! {
        ending = work => ending,
        () = follow_events => bail!("the watches have ended"),
    }
}

/// Waits until every watch has finished its first list. A wrong address cannot be told from an API server that is
/// restarting, so this keeps trying for twice `--kube.timeout` before it gives up.
async fn wait_for_first_lists(mirror: &RefCell<Mirror>, api: &Api, deadline: Instant) -> Result<()> {
    let mut has_warned = false;
    loop {
        let health = mirror.borrow().health.clone();
        if health.is_in_sync() {
            return Ok(());
        }
        let problem = health.problem.as_deref().unwrap_or("the first lists are not complete");
        let has_waited_too_long = health.behind_since().is_some_and(|since| now() >= since + api.timeout * 2);
        if health.is_forbidden() || has_waited_too_long || Instant::now() >= deadline {
            bail!("cannot see the cluster: {problem}");
        }
        if health.is_blind(now()) && !has_warned {
            has_warned = true;
            note(&format!("Trying again: {problem}"));
        }
        sleep(SHORTEST_PAUSE / 4).await;
    }
}

async fn waiter(api: &Api, cluster: &Cluster, daemonset: DaemonSet, options: WaitOptions) -> Waiter {
    let changed = Revisions::of(&cluster.revisions, &daemonset).current.map_or(now(), |revision| revision.created);
    // If the Events cannot be listed, a failure that began before the change is blamed on the new revision. The wait
    // fails in either case.
    let failed_before = nodes_failing_before(api, &daemonset.key, changed).await.unwrap_or_default();
    let mut waiter = Waiter::new(daemonset, options);
    waiter.failed_before = failed_before;
    waiter
}

impl Watching<'_> {
    async fn run(mut self) -> Ending {
        let mut lines = ProgressLines::new();
        while Instant::now() < self.deadline {
            let began = Instant::now();
            if let Ok(Err(why)) = timeout_at(self.deadline, self.look()).await {
                self.record_outage(why);
            }
            if self.outage.is_none() && self.progress.iter().all(|progress| progress.outcome.is_some()) {
                break;
            }
            for progress in &self.progress {
                match self.outage.as_ref().filter(|_| !progress.has_failed()) {
                    Some(why) => lines.show(&Progress { why: why.clone(), ..progress.clone() }),
                    None => lines.show(progress),
                }
            }
            // Pause for 4 times as long as the look took, so that a large cluster costs about a fifth of a core.
            let pause = SHORTEST_PAUSE.max(began.elapsed() * 4).min(self.api.timeout / 3);
            timeout_at(self.deadline, sleep(pause)).await.ok();
        }
        self.end()
    }

    /// Judges every rollout once, and updates `self.progress`. The error says why the cluster cannot be seen.
    async fn look(&mut self) -> Result<(), String> {
        if Instant::now() >= self.next_run_check {
            for (waiter, _) in self.waiters.iter_mut().zip(&self.progress).filter(|(_, progress)| progress.lacks_room) {
                let key = &waiter.daemonset.key;
                waiter.is_run_active =
                    is_leased(self.api, key).await || is_followed(self.api, key).await.unwrap_or(false);
                self.next_run_check = Instant::now() + (self.options.soak / 6).min(self.api.timeout);
            }
        }
        let (mut progress, mut history) = {
            let mut mirror = self.mirror.borrow_mut();
            if !mirror.health.is_in_sync() {
                return Err(mirror.health.problem.clone().unwrap_or_default());
            }
            mirror.expire_history(self.settings.thresholds.preemption_window, now());
            let cluster = mirror.cluster().clone();
            let progress = check_all(&mut self.waiters, &cluster, &mut mirror.history, &self.settings, now());
            (progress, mirror.history.clone())
        };

        // A watch that has gone silent looks like a cluster in which nothing changes. So list the cluster afresh, and
        // accept an outcome only if that list gives the same one.
        let not_failed = || progress.iter().zip(&self.progress).filter(|(_, old)| !old.has_failed());
        let has_new_outcome = not_failed().any(|(new, old)| new.outcome.is_some() && new.outcome != old.outcome);
        if has_new_outcome || not_failed().all(|(new, _)| new.outcome.is_some()) {
            let fresh = api::load(self.api, &|_, _| {}).await.map_err(|error| error.to_string())?;
            let confirmed = check_all(&mut self.waiters.clone(), &fresh.cluster, &mut history, &self.settings, now());
            for (seen, confirmed) in progress.iter_mut().zip(confirmed) {
                if seen.outcome.is_some() && seen.outcome != confirmed.outcome {
                    *seen = Progress { outcome: None, ..confirmed };
                }
            }
        }
        (self.outage, self.last_look) = (None, now());
        for (old, new) in self.progress.iter_mut().zip(progress).filter(|(old, _)| !old.has_failed()) {
            if new.has_failed() {
                let for_others = self.options.soak.saturating_mul(2).max(LEAST_TIME_FOR_OTHERS);
                // Do not wait for the others while failing pods go on replacing working ones, since a rollback is then
                // urgent.
                let for_others = if new.is_spreading { Duration::ZERO } else { for_others };
                self.deadline =
                    Instant::now().checked_add(for_others).map_or(self.deadline, |end| end.min(self.deadline));
            }
            *old = new;
        }
        Ok(())
    }

    /// Records that the cluster cannot be seen, and keeps that time from counting against the rollouts.
    fn record_outage(&mut self, problem: String) {
        self.outage = Some(format!("The cluster cannot be seen: {problem}."));
        for waiter in &mut self.waiters {
            waiter.reset_failure_timers();
        }
        self.mirror.borrow_mut().history.skip(now() - self.last_look);
        self.last_look = now();
    }

    /// Gives the outcome `Timeout` to each DaemonSet that has none. During an outage a success becomes `Timeout` too,
    /// since it cannot be confirmed.
    fn end(mut self) -> Ending {
        let has_failure = self.progress.iter().any(Progress::has_failed);
        let cut_short =
            if has_failure { "The wait ended because another DaemonSet failed." } else { "The time ran out." };
        for progress in self.progress.iter_mut().filter(|progress| !progress.has_failed()) {
            if progress.outcome.is_none() || self.outage.is_some() {
                progress.why = format!("{cut_short} {}", self.outage.as_ref().unwrap_or(&progress.why));
                progress.outcome = Some(WaitOutcome::Timeout);
            }
        }
        let mirror = self.mirror.borrow();
        let last_seen = self.outage.is_none().then(|| (mirror.cluster().clone(), mirror.history.clone()));
        Ending { progress: self.progress, last_seen }
    }
}

//! Sets up what a run needs while it works: its Lease, and a mirror of the cluster that watches keep current.

use std::{
    cell::{Ref, RefCell},
    sync::Arc,
    time::Duration,
};

use anyhow::{Result, bail};
use tokio::{
    sync::{Notify, watch},
    task::JoinSet,
    time::{Instant, sleep, timeout},
};

use super::{failure::failure, lease::Lease};
use crate::{
    engine::{Health, Mirror, batching},
    model::*,
    predict::Settings,
    reconcile::{Failure, RunOptions, RunOutcome, Summary},
    source::{
        api::{Api, ApiError, Backoff, spawn_consistent_watches},
        now,
    },
};

/// How many times the user has asked the run to stop. After the first time the run releases its nodes and exits. After
/// the second it exits without waiting for that.
pub type Interrupts = watch::Receiver<usize>;

/// Everything that the command line passes to a run.
pub struct RunContext<'a> {
    pub api: &'a Api,
    pub settings: Arc<Settings>,
    pub options: &'a RunOptions,
    /// Prints a progress message.
    pub say: &'a dyn Fn(&str),
    pub interrupts: Interrupts,
}

/// A run's connection to the cluster, which lasts as long as its watches.
pub struct Session<'a> {
    pub context: &'a RunContext<'a>,
    pub api: &'a Api,
    pub lease: &'a Lease<'a>,
    /// The evictions that an earlier run has left in the Lease.
    pub ledger: String,
    pub mirror: RefCell<Mirror>,
    /// Notified after each watch event.
    pub changed: Notify,
}

impl RunContext<'_> {
    /// Resolves once the run has been asked to stop that many times.
    pub async fn interrupted(&self, times: usize) {
        if self.interrupts.clone().wait_for(|asked| *asked >= times).await.is_err() {
            std::future::pending().await
        }
    }

    /// Awaits `work`, but drops it and returns `None` once the run has been asked to stop `times` times.
    pub async fn unless_interrupted<T>(&self, times: usize, work: impl Future<Output = T>) -> Option<T> {
        tokio::select! {
            biased;
            () = self.interrupted(times) => None,
            result = work => Some(result),
        }
    }

    pub fn backoff(&self) -> Backoff {
        Backoff::new(self.api.timeout / 3)
    }

    /// Repeats `work` from its start while it fails with a temporary API error, for up to `limit`.
    pub async fn retry<T>(&self, limit: Duration, work: impl AsyncFn() -> Result<T>) -> Result<T> {
        let (began, mut backoff, mut has_said) = (Instant::now(), self.backoff(), false);
        loop {
            let error = match work().await {
                Ok(result) => return Ok(result),
                Err(error) => error,
            };
            let of_api = error.downcast_ref::<ApiError>().map(|error| failure("", error));
            let Some(Failure::TryAgain { retry_after, .. }) = of_api.or(error.downcast_ref::<Failure>().cloned())
            else {
                return Err(error);
            };
            if began.elapsed() >= limit {
                return Err(error);
            }
            // Stay silent about a brief failure, such as a single conflict.
            if began.elapsed() > self.api.timeout / 30 && !has_said {
                has_said = true;
                (self.say)(&format!("Trying again: {error}"));
            }
            sleep(backoff.next(retry_after)).await;
        }
    }

    /// Acquires the DaemonSet's Lease, runs `work` with the watches started, and releases the Lease.
    pub(super) async fn in_session(
        &self,
        daemonset: &Key,
        work: impl AsyncFnOnce(&Session) -> Summary,
    ) -> Result<Summary> {
        self.ensure_reachable().await?;
        let lease = Lease::of_daemonset(self.api, daemonset, self.options.lease_duration);
        let acquire = self.retry(self.options.undo_limit(), async || lease.acquire(self.say).await);
        let Some(ledger) = self.unless_interrupted(1, acquire).await.transpose()? else {
            return Ok(RunOutcome::Interrupted.into());
        };
        let summary = lease.renewed_during(self.watching(&lease, ledger, work)).await;
        self.release(&lease, summary.ledger.as_deref()).await;
        Ok(summary)
    }

    /// Fails at once if the address, the context or the credentials are wrong. Later failures are retried, since the
    /// API server is then known to have worked.
    async fn ensure_reachable(&self) -> Result<()> {
        match self.api.get("/version").await {
            Err(error @ (ApiError::Unreachable { .. } | ApiError::Unauthorized | ApiError::Credentials { .. })) => {
                bail!(error)
            }
            _ => Ok(()),
        }
    }

    /// Does `work` while watches keep a mirror of the cluster.
    pub(super) async fn watching<T>(
        &self,
        lease: &Lease<'_>,
        ledger: String,
        work: impl AsyncFnOnce(&Session) -> T,
    ) -> T {
        let mut watches = JoinSet::new();
        let mut events = spawn_consistent_watches(self.api, &mut watches).events;
        let mirror = Mirror::new(Cluster::default(), Health::watching(self.api.timeout)).into();
        let session = Session { context: self, api: self.api, lease, ledger, mirror, changed: Notify::new() };
        let follow_events = async {
            while let Some(event) = events.recv().await {
                if self.options.follower_lease.is_some() && matches!(event, Event::Change(_)) {
                    batching::note_event();
                }
                session.mirror.borrow_mut().take(event, now());
                session.changed.notify_one();
            }
        };
        tokio::select! {
            result = work(&session) => result,
            () = follow_events => unreachable!("the watches never end"),
        }
    }

    /// Releases the Lease. A failure is ignored, since the Lease then expires by itself.
    pub(super) async fn release(&self, lease: &Lease<'_>, ledger: Option<&str>) {
        let release = self.retry(self.api.timeout / 3, async || Ok(lease.release(ledger).await?));
        self.unless_interrupted(2, release).await;
    }
}

impl Session<'_> {
    /// The guard must not be held across an `await`.
    pub fn cluster(&self) -> Ref<'_, Cluster> {
        Ref::map(self.mirror.borrow(), Mirror::cluster)
    }

    pub fn say(&self, line: &str) {
        (self.context.say)(line);
    }

    /// Whether the mirror is current. It is `Ok(false)` while the first lists are being read or a watch is briefly
    /// behind, and an error if we cannot see the cluster.
    pub fn is_in_sync(&self) -> Result<bool, Failure> {
        let health = &self.mirror.borrow().health;
        let why = format!("cannot see the cluster: {}", health.problem.as_deref().unwrap_or_default());
        if health.is_forbidden() {
            Err(Failure::Fatal(why))
        } else if health.is_blind(now()) {
            Err(Failure::TryAgain { why, retry_after: None })
        } else {
            Ok(health.is_in_sync())
        }
    }

    /// Whether reading a required kind is forbidden. That also happens briefly after the API server starts, before it
    /// has loaded its RBAC roles.
    pub fn is_required_kind_forbidden(&self) -> bool {
        let health = &self.mirror.borrow().health;
        health.kinds.iter().any(|(kind, health)| kind.is_required() && health.degraded == Some(Degradation::Forbidden))
    }

    /// Waits for the next event, but no longer than `time`.
    pub async fn next_change(&self, time: Duration) {
        timeout(time, self.changed.notified()).await.ok();
    }

    pub async fn wait_for_first_lists(&self) -> Result<()> {
        while !self.is_in_sync()? {
            self.next_change(Duration::from_secs(1)).await;
        }
        for (kind, health) in self.mirror.borrow().health.kinds.iter().filter(|(kind, _)| kind.is_built_in()) {
            if let Some(how) = health.degraded {
                self.say(&format!("Cannot read {kind}s ({how}), so verdicts leave them out."));
            }
        }
        Ok(())
    }

    /// Waits until `seen` holds for the mirror, which means that a write of ours has come back through the watches.
    /// `what` names the write in the error for a timeout.
    pub async fn until(&self, what: &str, seen: impl Fn(&Cluster) -> bool) -> Result<(), Failure> {
        let deadline = Instant::now() + self.api.timeout;
        while !seen(&self.cluster()) {
            if Instant::now() > deadline {
                let why = format!("{what} did not show in the cluster; something may have undone it");
                return Err(Failure::TryAgain { why, retry_after: None });
            }
            self.next_change(Duration::from_secs(1)).await;
        }
        Ok(())
    }
}

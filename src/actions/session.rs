//! A run's hold on the cluster: its Lease, and a mirror that watches keep current.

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

/// How often the person has asked the run to stop. After the first time it releases its nodes, and after the second
/// it does not wait for that.
pub type Interrupts = watch::Receiver<usize>;

/// What a run is given.
pub struct Terms<'a> {
    pub api: &'a Api,
    pub settings: Arc<Settings>,
    pub options: &'a RunOptions,
    /// Takes a line of progress.
    pub say: &'a dyn Fn(&str),
    pub interrupts: Interrupts,
}

pub struct Session<'a> {
    pub terms: &'a Terms<'a>,
    pub api: &'a Api,
    pub lease: &'a Lease<'a>,
    /// The evictions that an earlier run has left in the Lease.
    pub ledger: String,
    pub mirror: RefCell<Mirror>,
    /// Wakes whoever waits for an event.
    pub changed: Notify,
}

impl Terms<'_> {
    /// Resolves once the run has been asked to stop that many times.
    pub async fn interrupted(&self, times: usize) {
        if self.interrupts.clone().wait_for(|asked| *asked >= times).await.is_err() {
            std::future::pending().await
        }
    }

    /// `None` if the run is asked to stop that many times first.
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

    /// Repeats `work` from its start while the API server is in trouble, for up to `limit`.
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
            // A single conflict is not worth a line.
            if began.elapsed() > self.api.timeout / 30 && !std::mem::replace(&mut has_said, true) {
                (self.say)(&format!("Trying again: {error}"));
            }
            sleep(backoff.next(retry_after)).await;
        }
    }

    /// Does `work` under the DaemonSet's Lease.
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

    /// A wrong address or context shows at once. From then on, the API server gets time to come back.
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
        let session = Session { terms: self, api: self.api, lease, ledger, mirror, changed: Notify::new() };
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

    /// If this fails, the Lease runs out by itself.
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
        (self.terms.say)(line);
    }

    /// `Ok(false)` while the first lists are being read.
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

    /// Also for a while after the API server has started, when it does not know its roles yet.
    pub fn is_refused_a_kind(&self) -> bool {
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

    /// Waits for a write of ours to come back through the watches.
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

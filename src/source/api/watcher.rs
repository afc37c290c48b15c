//! Keeps listing and watching one kind, through whatever the API server and the network do.

use std::time::Duration;

use bytes::Bytes;
use tokio::{
    sync::{mpsc, watch},
    time::{Instant, sleep, sleep_until},
};

use super::{
    backoff::Backoff,
    client::{Answer, Api},
    error::ApiError,
    list::{Cache, List, ListStep, collection, current_version, missing_rule},
    watch_body::{Frames, WatchEvent},
};
use crate::{
    model::*,
    source::{decode::Decoder, endpoint::escape},
};

/// As a lower bound, this resource version admits any.
const ANY_VERSION: &str = "0";

#[derive(Clone, Copy, PartialEq)]
enum WatchState {
    /// Nothing short of a list brings us up to date.
    Listing,
    /// A list or a watch has just ended well, and a watch goes on from there.
    Watching,
    /// We have been out of touch, so the server may no longer know our resource version.
    Resuming,
}

/// What ends a wait on an open watch.
enum Wakeup {
    Data(Bytes),
    Closed,
    /// The server has had time to refuse our resource version, and has not.
    Accepted,
    Silence,
    ReconnectAsked,
    ProbeFailed,
}

pub struct Watcher {
    api: Api,
    kind: Kind,
    events: mpsc::Sender<Event>,
    reachable: watch::Receiver<bool>,
    reconnect: watch::Receiver<()>,
    decoder: Decoder,
    backoff: Backoff,
    /// The latest that we have seen. A watch resumes from it, and a list must not be older.
    resource_version: String,
    /// The first list must not be older than the request for it. A lagging API server may otherwise give any.
    pub starts_consistent: bool,
    /// The last failure, until changes reach us again.
    problem: Option<String>,
}

impl Watcher {
    pub fn new(
        api: Api,
        kind: Kind,
        events: mpsc::Sender<Event>,
        reachable: watch::Receiver<bool>,
        reconnect: watch::Receiver<()>,
    ) -> Watcher {
        let (decoder, backoff) = (Decoder::default(), Backoff::new(api.timeout));
        let resource_version = ANY_VERSION.into();
        Watcher {
            api,
            kind,
            events,
            reachable,
            reconnect,
            decoder,
            backoff,
            resource_version,
            starts_consistent: false,
            problem: None,
        }
    }

    pub async fn run(mut self) {
        let mut state = WatchState::Listing;
        loop {
            self.reachable.wait_for(|reachable| *reachable).await.ok();
            let outcome = match state {
                WatchState::Listing => self.list().await,
                WatchState::Watching => self.watch(Duration::ZERO).await,
                WatchState::Resuming => self.resume().await,
            };
            state = match outcome {
                Ok(next) => next,
                Err(error) => self.recover(state, error).await,
            };
        }
    }

    async fn list(&mut self) -> Result<WatchState, ApiError> {
        let kind = self.kind;
        self.send(Event::Listing(kind)).await;
        let cache = match &*self.resource_version {
            ANY_VERSION if self.starts_consistent => Cache::UpToDate,
            version => Cache::NotOlderThan(version.into()),
        };
        let mut list = List::begin(&self.api, kind, cache).await?;
        loop {
            let event = match list.next().await? {
                ListStep::Items(items) => {
                    let objects = items.iter().filter_map(|item| match self.decoder.decode_encoded(kind, item) {
                        Change::Put(object) => Some(object),
                        Change::Remove(..) => None,
                    });
                    Event::Page(kind, objects.collect())
                }
                ListStep::StartOver => Event::Listing(kind),
                ListStep::Done => break,
            };
            self.send(event).await;
        }
        // The cache gives nothing older than we ask for, so this was a consistent read and is the truth.
        if is_older(&list.resource_version, &self.resource_version) {
            let (from, to) = (&self.resource_version, &list.resource_version);
            tracing::warn!(%kind, "the cluster has gone back from revision {from} to {to}, and we follow it");
        }
        self.resource_version = list.resource_version;
        self.send(Event::Listed(kind)).await;
        Ok(WatchState::Watching)
    }

    async fn resume(&mut self) -> Result<WatchState, ApiError> {
        self.reconnect.mark_unchanged();
        // After a restore of etcd, the server accepts a watch from a revision yet to come, and stays silent.
        if is_older(&current_version(&self.api, self.kind).await?, &self.resource_version) {
            return Err(ApiError::VersionTooLarge);
        }
        // An expired version is refused only in the stream. Give that a moment to arrive.
        self.watch(self.api.timeout / 30).await
    }

    /// Follows one watch to its end. We count as synced once it has been open for `probation`.
    async fn watch(&mut self, probation: Duration) -> Result<WatchState, ApiError> {
        let unit = self.api.timeout;
        // Events get no bookmarks, so silence says nothing about their watch.
        let lifetime = if self.kind == Kind::Refusal { 3000 } else { 300 } + fastrand::u64(..300);
        let silence = if self.kind == Kind::Refusal { Duration::from_secs(lifetime) + unit } else { unit * 3 };
        let (collection, from) = (collection(self.kind), escape(&self.resource_version));
        let path =
            format!("{collection}watch=true&allowWatchBookmarks=true&timeoutSeconds={lifetime}&resourceVersion={from}");
        let Answer { encoding, mut body } = self.api.open(self.kind, &path, unit / 3).await?;

        let mut frames = Frames::new(encoding);
        let opened = Instant::now();
        let mut heard = opened;
        let mut accepted = false;
        loop {
            let wakeup = tokio::select! {
                biased;
                _ = self.reachable.wait_for(|reachable| !reachable) => Wakeup::ProbeFailed,
                Ok(()) = self.reconnect.changed() => Wakeup::ReconnectAsked,
                () = sleep_until(opened + probation), if !accepted => Wakeup::Accepted,
                () = sleep_until(heard + silence) => Wakeup::Silence,
                chunk = self.api.chunk(&mut body) => chunk?.map_or(Wakeup::Closed, Wakeup::Data),
            };
            if opened.elapsed() > unit {
                self.backoff.reset();
            }
            match wakeup {
                Wakeup::Data(chunk) => {
                    frames.push(&chunk);
                    while let Some(frame) = frames.next_frame()? {
                        self.take(WatchEvent::parse(encoding, &frame)?).await;
                    }
                    heard = Instant::now();
                }
                Wakeup::Accepted => {
                    accepted = true;
                    if self.problem.take().is_some() {
                        tracing::debug!(kind = %self.kind, "in sync again");
                    }
                    self.send(Event::Synced(self.kind)).await;
                }
                Wakeup::Closed if opened.elapsed() < unit / 30 => {
                    return Err(self.api.unreachable("the watch ended at once".into()));
                }
                Wakeup::Closed => return Ok(WatchState::Watching),
                Wakeup::Silence | Wakeup::ReconnectAsked => return Ok(WatchState::Resuming),
                Wakeup::ProbeFailed => return Err(self.api.unreachable("the probe failed".into())),
            }
        }
    }

    async fn take(&mut self, event: WatchEvent<'_>) {
        let (WatchEvent::AddedOrModified(object) | WatchEvent::Deleted(object) | WatchEvent::Bookmark(object)) = event;
        let change = self.decoder.decode_encoded(self.kind, object);
        if !self.decoder.resource_version.is_empty() {
            self.resource_version.clone_from(&self.decoder.resource_version);
        }
        let change = match (event, change) {
            (WatchEvent::Bookmark(_), _) => return,
            (WatchEvent::Deleted(_), Change::Put(object)) => Change::Remove(self.kind, object.identity().1),
            (_, change) => change,
        };
        self.send(Event::Change(change)).await;
    }

    /// Reports the failure, waits, and says how to go on.
    async fn recover(&mut self, failed: WatchState, error: ApiError) -> WatchState {
        let (kind, degradation) = (self.kind, error.degradation());
        let expired = error.code() == Some(410);
        let problem = if degradation == Degradation::Forbidden { missing_rule(kind) } else { error.to_string() };
        // While the probe fails, it does the logging.
        if self.problem.as_ref() != Some(&problem) && *self.reachable.borrow() {
            match degradation {
                Degradation::Error if expired => tracing::debug!(%kind, "the watch expired; listing again"),
                Degradation::Absent if !kind.is_built_in() => tracing::debug!(%kind, "not served by this cluster"),
                Degradation::Forbidden if kind.is_required() => tracing::error!("{problem}"),
                _ => tracing::warn!(%kind, "{problem}"),
            }
        }
        self.problem = Some(problem.clone());
        self.send(Event::Failed(kind, degradation, problem)).await;

        let withheld = degradation != Degradation::Error;
        sleep(if withheld && !kind.is_required() { self.api.timeout } else { self.backoff.after(&error) }).await;
        // After a garbled event we cannot tell what we missed.
        let lost_track = expired || withheld || matches!(error, ApiError::VersionTooLarge | ApiError::Garbled(_));
        if lost_track || failed == WatchState::Listing { WatchState::Listing } else { WatchState::Resuming }
    }

    async fn send(&self, event: Event) {
        self.events.send(event).await.ok();
    }
}

/// Resource versions are etcd's revisions. A server that makes up others is taken at its word.
fn is_older(version: &str, than: &str) -> bool {
    matches!((version.parse::<u128>(), than.parse::<u128>()), (Ok(version), Ok(than)) if version < than)
}

//! Keeps listing and watching one kind, through whatever the API server and the network do.

use std::{pin::pin, time::Duration};

use bytes::Bytes;
use tokio::{
    sync::{mpsc, watch},
    time::{Instant, sleep, sleep_until, timeout},
};

use super::{
    backoff::Backoff,
    client::{Answer, Api},
    error::ApiError,
    list::{Cache, List, ListStep, collection, missing_rule, sample},
    watch_body::{Frames, WatchEvent},
};
use crate::{
    model::*,
    source::{
        decode::Decoder,
        endpoint::{Endpoint, escape},
    },
};

/// As a lower bound, this resource version admits any.
const ANY_VERSION: &str = "0";

#[derive(Clone, Copy, PartialEq)]
enum WatchState {
    /// Nothing short of a list brings us up to date.
    Listing,
    /// A list or a watch has just ended well, and a watch goes on from there.
    Watching,
    /// We have heard nothing for a while. The server may no longer know our resource version, or watches may not work.
    Resuming,
}

/// What ends a wait on a watch.
enum Wakeup {
    Opened(Answer),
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
    /// False if we are known to hold no object of the kind.
    may_hold_objects: bool,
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
            may_hold_objects: false,
            problem: None,
        }
    }

    pub async fn run(mut self) {
        let mut state = WatchState::Listing;
        loop {
            self.reachable.wait_for(|reachable| *reachable).await.ok();
            let outcome = match state {
                WatchState::Listing => self.list().await,
                WatchState::Watching => self.watch(state).await,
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
        self.may_hold_objects = false;
        loop {
            let event = match list.next().await? {
                ListStep::Items(items) => {
                    self.may_hold_objects |= items.iter().len() > 0;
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
        let sample = sample(&self.api, self.kind).await?;
        // After a restore of etcd, the server accepts a watch from a revision yet to come, and stays silent.
        if is_older(&sample.metadata.resource_version, &self.resource_version) {
            return Err(ApiError::VersionTooLarge);
        }
        let object = sample.items.iter().next().map(|object| self.decoder.decode_encoded(self.kind, object));
        match object {
            // Events are kept under the name of what they are about, and their watch is always quiet.
            _ if self.kind == Kind::Refusal => {}
            Some(Change::Put(object)) => self.ensure_watches_deliver(&object.identity().1).await?,
            Some(Change::Remove(_, key)) => self.ensure_watches_deliver(&key).await?,
            None if self.may_hold_objects => return Ok(WatchState::Listing),
            None => {}
        }
        self.watch(WatchState::Resuming).await
    }

    /// A silent watch proves nothing, since a proxy may be holding its events back. A watch on one object that exists
    /// begins with that object, and so tells a quiet kind from a broken path.
    async fn ensure_watches_deliver(&self, key: &Key) -> Result<(), ApiError> {
        let collection = Endpoint::of(self.kind).path(&Key::new(&key.namespace, ""));
        let selector = escape(&format!("metadata.name={}", key.name));
        let path = format!("{collection}?watch=true&fieldSelector={selector}&resourceVersion={ANY_VERSION}");
        let has_event = async {
            let Answer { encoding, mut body } = self.api.open(self.kind, &path, self.api.timeout).await?;
            let mut frames = Frames::new(encoding);
            while let Some(chunk) = self.api.chunk(&mut body).await? {
                frames.push(&chunk);
                if frames.next_frame()?.is_some() {
                    return Ok(true);
                }
            }
            Ok(false)
        };
        let delivers = timeout(self.api.timeout / 3, has_event).await.unwrap_or(Ok(false))?;
        if delivers { Ok(()) } else { Err(ApiError::HeldBack { server: self.api.server.clone() }) }
    }

    /// Follows one watch to its end.
    async fn watch(&mut self, state: WatchState) -> Result<WatchState, ApiError> {
        let (api, unit) = (self.api.clone(), self.api.timeout);
        // Events get no bookmarks, so silence says nothing about their watch.
        let lifetime = if self.kind == Kind::Refusal { 3000 } else { 300 } + fastrand::u64(..300);
        let silence = if self.kind == Kind::Refusal { Duration::from_secs(lifetime) + unit } else { unit * 3 };
        let (collection, from) = (collection(self.kind), escape(&self.resource_version));
        let path =
            format!("{collection}watch=true&allowWatchBookmarks=true&timeoutSeconds={lifetime}&resourceVersion={from}");
        // Some proxies send the headers only with the first event. Once we have seen that watches deliver, we wait.
        let is_tested = state == WatchState::Resuming;
        // An expired version is refused only in the stream. Give that a moment to arrive.
        let probation = if is_tested { unit / 30 } else { Duration::ZERO };

        let mut opening = pin!(api.open(self.kind, &path, silence + unit));
        let mut stream: Option<(Answer, Frames)> = None;
        let began = Instant::now();
        let mut heard = began;
        let (mut accepted, mut has_delivered) = (false, false);
        loop {
            let is_open = stream.is_some();
            let may_work = is_open || is_tested;
            let next = async {
                let Some((answer, _)) = &mut stream else { return opening.as_mut().await.map(Wakeup::Opened) };
                Ok(api.chunk(&mut answer.body).await?.map_or(Wakeup::Closed, Wakeup::Data))
            };
            let wakeup = tokio::select! {
                biased;
                _ = self.reachable.wait_for(|reachable| !reachable) => Wakeup::ProbeFailed,
                Ok(()) = self.reconnect.changed() => Wakeup::ReconnectAsked,
                () = sleep_until(began + probation), if may_work && !accepted => Wakeup::Accepted,
                () = sleep_until(heard + if may_work { silence } else { unit / 3 }) => Wakeup::Silence,
                wakeup = next => wakeup?,
            };
            if began.elapsed() > unit {
                self.backoff.reset();
            }
            match wakeup {
                Wakeup::Opened(answer) => {
                    let frames = Frames::new(answer.encoding);
                    stream = Some((answer, frames));
                }
                Wakeup::Data(chunk) => {
                    let Some((answer, frames)) = &mut stream else { continue };
                    frames.push(&chunk);
                    while let Some(frame) = frames.next_frame()? {
                        self.take(WatchEvent::parse(answer.encoding, &frame)?).await;
                        // A proxy may keep the connection alive with empty lines, which are no events.
                        (heard, has_delivered) = (Instant::now(), true);
                    }
                }
                Wakeup::Accepted => {
                    accepted = true;
                    if self.problem.take().is_some() {
                        tracing::debug!(kind = %self.kind, "in sync again");
                    }
                    self.send(Event::Synced(self.kind)).await;
                }
                Wakeup::Closed if began.elapsed() < unit / 30 => {
                    return Err(api.unreachable("the watch ended at once".into()));
                }
                Wakeup::Closed if has_delivered => return Ok(WatchState::Watching),
                Wakeup::Closed | Wakeup::Silence | Wakeup::ReconnectAsked => return Ok(WatchState::Resuming),
                Wakeup::ProbeFailed => return Err(api.unreachable("the probe failed".into())),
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
        self.may_hold_objects = true;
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

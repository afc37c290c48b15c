//! Lists and watches one kind for as long as the process runs, and recovers from failures of the API server and the
//! network.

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

/// The resourceVersion that lets the server answer from any state, however old.
const ANY_VERSION: &str = "0";

#[derive(Clone, Copy, PartialEq)]
enum WatchState {
    /// We have no usable resourceVersion, so the kind must be listed.
    Listing,
    /// A list or a watch has just ended normally, and the next watch starts from its resourceVersion.
    Watching,
    /// The last watch failed, closed without an event, was silent for too long, or was asked to reconnect. Before the
    /// next one, we check that the server has not gone back to an older revision, and that watch events can reach us.
    Resuming,
}

/// The reasons for which the loop in [`Watcher::watch`] wakes up.
enum Wakeup {
    Opened(Answer),
    Data(Bytes),
    Closed,
    /// The server has had time to reject our resourceVersion and has not done so, so the kind counts as synced.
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
    /// The latest resourceVersion that we have seen. A watch resumes from it, and a new list must not be older.
    resource_version: String,
    /// Whether the first list must reflect every write made before it began. Otherwise an API server whose watch cache
    /// lags may answer with a state of any age.
    pub starts_consistent: bool,
    /// False if we are sure that we hold no object of the kind. If true, finding the kind empty on resuming forces a
    /// list.
    may_hold_objects: bool,
    /// The message of the last failure, kept so that a repeat is not logged again. It is cleared once a watch is
    /// accepted.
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
        // The watch cache never returns a list older than we ask for. So an older list came from a consistent read, and
        // the cluster really has gone back, as after a restore of etcd.
        if is_older(&list.resource_version, &self.resource_version) {
            let (from, to) = (&self.resource_version, &list.resource_version);
            tracing::warn!(%kind, "the cluster has gone back from revision {from} to {to}, and we follow it");
        }
        self.resource_version = list.resource_version;
        self.send(Event::Listed(kind)).await;
        Ok(WatchState::Watching)
    }

    /// Checks that a watch can continue from our resourceVersion, and then runs that watch.
    async fn resume(&mut self) -> Result<WatchState, ApiError> {
        self.reconnect.mark_unchanged();
        let sample = sample(&self.api, self.kind).await?;
        // After a restore of etcd, the server accepts a watch from a revision yet to come, and stays silent.
        if is_older(&sample.metadata.resource_version, &self.resource_version) {
            return Err(ApiError::VersionTooLarge);
        }
        let object = sample.items.iter().next().map(|object| self.decoder.decode_encoded(self.kind, object));
        match object {
            // Events skip these checks. Their watch is normally quiet, and the sample can be any Event, not only one of
            // those that we watch.
            _ if self.kind == Kind::Event => {}
            Some(Change::Put(object)) => self.ensure_watches_deliver(&object.identity().1).await?,
            Some(Change::Remove(_, key)) => self.ensure_watches_deliver(&key).await?,
            None if self.may_hold_objects => return Ok(WatchState::Listing),
            None => {}
        }
        self.watch(WatchState::Resuming).await
    }

    /// Fails if watch events do not reach us. A silent watch can mean that nothing changes, or that a proxy buffers the
    /// response. A watch on one existing object always begins with an event for that object, so silence there means
    /// that events are held back.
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

    /// Runs one watch request until it ends, and returns the state to continue in.
    async fn watch(&mut self, state: WatchState) -> Result<WatchState, ApiError> {
        let (api, unit) = (self.api.clone(), self.api.timeout);
        // The server sends no bookmarks for Events, so their watch may be silent for its whole lifetime. Any other
        // watch is given up after three timeouts of silence, 90 s by default.
        let lifetime = if self.kind == Kind::Event { 3000 } else { 300 } + fastrand::u64(..300);
        let max_silence = if self.kind == Kind::Event { Duration::from_secs(lifetime) + unit } else { unit * 3 };
        let (collection, from) = (collection(self.kind), escape(&self.resource_version));
        let path =
            format!("{collection}watch=true&allowWatchBookmarks=true&timeoutSeconds={lifetime}&resourceVersion={from}");
        // Some proxies send the response headers only with the first event. If `resume` has just checked the
        // connection, missing headers are no reason to give up early.
        let is_resumed = state == WatchState::Resuming;
        // The server reports an expired resourceVersion as an ERROR event after a successful status. So a resumed watch
        // counts as accepted only once that event has had time to arrive, 1 s by default.
        let grace_period = if is_resumed { unit / 30 } else { Duration::ZERO };

        let mut opening = pin!(api.open(self.kind, &path, max_silence + unit));
        let mut stream: Option<(Answer, Frames)> = None;
        let began = Instant::now();
        let mut last_event_at = began;
        let (mut accepted, mut has_delivered) = (false, false);
        loop {
            let is_open = stream.is_some();
            let may_work = is_open || is_resumed;
            let next = async {
                let Some((answer, _)) = &mut stream else { return opening.as_mut().await.map(Wakeup::Opened) };
                Ok(api.chunk(&mut answer.body).await?.map_or(Wakeup::Closed, Wakeup::Data))
            };
            let wakeup = tokio::select! {
                biased;
                _ = self.reachable.wait_for(|reachable| !reachable) => Wakeup::ProbeFailed,
                Ok(()) = self.reconnect.changed() => Wakeup::ReconnectAsked,
                () = sleep_until(began + grace_period), if may_work && !accepted => Wakeup::Accepted,
                () = sleep_until(last_event_at + if may_work { max_silence } else { unit / 3 }) => Wakeup::Silence,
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
                        self.handle_event(WatchEvent::parse(answer.encoding, &frame)?).await;
                        // Only a whole event counts as a sign of life, since a proxy may keep the connection open with
                        // empty lines.
                        (last_event_at, has_delivered) = (Instant::now(), true);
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

    async fn handle_event(&mut self, event: WatchEvent<'_>) {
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

    /// Reports the failure, waits before the next attempt, and returns the state to continue in.
    async fn recover(&mut self, failed: WatchState, error: ApiError) -> WatchState {
        let (kind, degradation) = (self.kind, error.degradation());
        let expired = error.code() == Some(410);
        let problem = if degradation == Degradation::Forbidden { missing_rule(kind) } else { error.to_string() };
        // While the API server is unreachable, the probe logs that once for all kinds.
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

        let is_forbidden_or_absent = degradation != Degradation::Error;
        sleep(if is_forbidden_or_absent && !kind.is_required() {
            self.api.timeout
        } else {
            self.backoff.after(&error)
        })
        .await;
        // After an event that could not be parsed, we cannot tell which change we missed, so we list again.
        let needs_list =
            expired || is_forbidden_or_absent || matches!(error, ApiError::VersionTooLarge | ApiError::Garbled(_));
        if needs_list || failed == WatchState::Listing { WatchState::Listing } else { WatchState::Resuming }
    }

    async fn send(&self, event: Event) {
        self.events.send(event).await.ok();
    }
}

/// Compares two resourceVersions as etcd revisions. Returns false if either is not a number, since the API allows a
/// server to use any string.
fn is_older(version: &str, than: &str) -> bool {
    matches!((version.parse::<u128>(), than.parse::<u128>()), (Ok(version), Ok(than)) if version < than)
}

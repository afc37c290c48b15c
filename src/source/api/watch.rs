//! Keeps listing and watching every kind, through whatever the API server and the network do.

use std::time::Duration;

use http::Method;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::{
    sync::{mpsc, watch},
    task::JoinSet,
    time::{Instant, sleep, sleep_until},
};

use super::{
    Api, ApiError, escape,
    list::{Pager, collection, missing_rule},
};
use crate::{model::*, source::decode::Decoder};

/// Starts the tasks, none of which ever ends.
pub fn spawn_watches(api: &Api, tasks: &mut JoinSet<()>) -> mpsc::Receiver<Event> {
    let (events, receiver) = mpsc::channel(16);
    let (reachable, _) = watch::channel(false);
    for &kind in Kind::ALL {
        let watcher = Watcher {
            api: api.clone(),
            kind,
            events: events.clone(),
            reachable: reachable.subscribe(),
            decoder: Decoder::default(),
            backoff: Backoff::new(api.timeout),
            resource_version: None,
            problem: None,
        };
        tasks.spawn(watcher.run());
    }
    tasks.spawn(probe(api.clone(), events, reachable));
    receiver
}

/// Doubles from a sixtieth of the cap. The jitter keeps replicas and kinds from returning all at once.
struct Backoff {
    cap: Duration,
    failures: u32,
}

impl Backoff {
    fn new(cap: Duration) -> Backoff {
        Backoff { cap, failures: 0 }
    }

    fn next(&mut self) -> Duration {
        self.failures = (self.failures + 1).min(7);
        (self.cap / 60 * (1 << (self.failures - 1))).min(self.cap).mul_f64(0.6 + 0.4 * fastrand::f64())
    }
}

/// A watch that has gone silent looks like a quiet cluster, so something has to ask.
async fn probe(api: Api, events: mpsc::Sender<Event>, reachable: watch::Sender<bool>) {
    let mut backoff = Backoff::new(api.timeout);
    let mut last = None;
    loop {
        let answer = api.minor().await;
        let pause = match &answer {
            Ok(_) => {
                backoff.failures = 0;
                api.timeout
            }
            Err(_) => backoff.next(),
        };
        let is_news = last.as_ref() != Some(&answer);
        match &answer {
            Ok(_) if is_news => tracing::info!("connected to {}", api.server),
            Err(error) if is_news => tracing::error!("{error}. Retrying"),
            _ => {}
        }
        if is_news || answer.is_err() {
            let event = answer.clone().map_or_else(|error| Event::Unreachable(error.to_string()), Event::Reachable);
            events.send(event).await.ok();
            reachable.send_replace(answer.is_ok());
            last = Some(answer);
        }
        sleep(pause).await;
    }
}

struct Watcher {
    api: Api,
    kind: Kind,
    events: mpsc::Sender<Event>,
    reachable: watch::Receiver<bool>,
    decoder: Decoder,
    backoff: Backoff,
    /// Where to resume. `None` calls for a list.
    resource_version: Option<String>,
    /// The last failure, until changes reach us again.
    problem: Option<String>,
}

#[derive(Deserialize)]
struct Line<'a> {
    r#type: &'a str,
    #[serde(borrow)]
    object: &'a RawValue,
}

impl Watcher {
    async fn run(mut self) {
        loop {
            self.reachable.wait_for(|reachable| *reachable).await.ok();
            if let Err(error) = self.follow().await {
                let pause = self.fail(error).await;
                sleep(pause).await;
            }
        }
    }

    async fn send(&self, event: Event) {
        self.events.send(event).await.ok();
    }

    /// Reports the failure, and says how long to wait.
    async fn fail(&mut self, error: ApiError) -> Duration {
        let (kind, degradation) = (self.kind, error.degradation());
        // A server restored from a backup calls our version too large, and never gets there.
        let expired = error.code() == Some(410) || error.to_string().contains("Too large resource version");
        if expired || degradation != Degradation::Error {
            self.resource_version = None;
        }
        let problem = if degradation == Degradation::Forbidden { missing_rule(kind) } else { error.to_string() };
        match degradation {
            _ if self.problem.as_ref() == Some(&problem) || !*self.reachable.borrow() => {}
            _ if expired => tracing::debug!(%kind, "the watch expired; listing again"),
            Degradation::Absent if !kind.is_built_in() => tracing::debug!(%kind, "not served by this cluster"),
            Degradation::Forbidden if kind.is_required() => tracing::error!("{problem}"),
            _ => tracing::warn!(%kind, "{problem}"),
        }
        self.problem = Some(problem.clone());
        self.send(Event::Failed(kind, degradation, problem)).await;
        match error {
            _ if degradation != Degradation::Error && !kind.is_required() => self.api.timeout,
            ApiError::Status { retry_after: Some(asked), .. } => asked.min(self.api.timeout) + self.backoff.next(),
            _ => self.backoff.next(),
        }
    }

    /// Lists if need be, then follows one watch to its end.
    async fn follow(&mut self) -> Result<(), ApiError> {
        let fresh = self.resource_version.is_none();
        let from = match self.resource_version.clone() {
            Some(version) => version,
            None => self.list().await?,
        };
        self.resource_version = Some(from.clone());
        let unit = self.api.timeout;
        // Events get no bookmarks, so silence says nothing about their watch.
        let lifetime = if self.kind == Kind::Refusal { 3000 } else { 300 } + fastrand::u64(..300);
        let silence = if self.kind == Kind::Refusal { Duration::from_secs(lifetime) + unit } else { unit * 3 };
        let query =
            format!("watch=true&allowWatchBookmarks=true&timeoutSeconds={lifetime}&resourceVersion={}", escape(&from));
        let mut body = self.api.open(Method::GET, &(collection(self.kind) + &query), None, unit / 3).await?;

        // After an outage, an expired version is refused only in the stream. Give that a moment to arrive.
        let opened = Instant::now();
        let mut confirm_at = Some(if fresh || self.problem.is_none() { opened } else { opened + unit / 30 });
        let (mut heard, mut unfinished) = (opened, Vec::new());
        loop {
            let chunk = tokio::select! {
                biased;
                _ = self.reachable.wait_for(|reachable| !reachable) => {
                    Err(self.api.unreachable("the probe failed".into()))
                }
                () = sleep_until(confirm_at.unwrap_or(heard + silence)) => Ok(None),
                chunk = self.api.chunk(&mut body) => chunk.map(Some),
            };
            if opened.elapsed() > unit {
                self.backoff.failures = 0;
            }
            match chunk? {
                None if confirm_at.take().is_some() => self.synced().await,
                Some(Some(chunk)) => {
                    self.read_lines(&mut unfinished, &chunk).await?;
                    heard = Instant::now();
                }
                Some(None) if opened.elapsed() < unit / 30 => {
                    return Err(self.api.unreachable("the watch ended at once".into()));
                }
                Some(None) | None => return Ok(()),
            }
        }
    }

    async fn synced(&mut self) {
        if self.problem.take().is_some() {
            tracing::debug!(kind = %self.kind, "in sync again");
        }
        self.send(Event::Synced(self.kind)).await;
    }

    async fn list(&mut self) -> Result<String, ApiError> {
        self.send(Event::Listing(self.kind)).await;
        let mut pager = Pager::new(self.kind);
        while let Some(items) = pager.next(&self.api).await? {
            let objects = items.iter().filter_map(|item| match self.decoder.decode(self.kind, item.get().as_bytes()) {
                Change::Put(object) => Some(object),
                Change::Remove(..) => None,
            });
            let page = Event::Page(self.kind, objects.collect());
            self.send(page).await;
        }
        self.send(Event::Listed(self.kind)).await;
        Ok(pager.resource_version)
    }

    async fn read_lines(&mut self, unfinished: &mut Vec<u8>, mut chunk: &[u8]) -> Result<(), ApiError> {
        while let Some(end) = memchr::memchr(b'\n', chunk) {
            unfinished.extend_from_slice(&chunk[..end]);
            chunk = &chunk[end + 1..];
            if let Some(change) = self.read_line(unfinished)? {
                self.send(Event::Change(change)).await;
            }
            unfinished.clear();
        }
        unfinished.extend_from_slice(chunk);
        Ok(())
    }

    fn read_line(&mut self, line: &[u8]) -> Result<Option<Change>, ApiError> {
        if line.trim_ascii().is_empty() {
            return Ok(None);
        }
        let Ok(Line { r#type, object }) = serde_json::from_slice(line) else {
            // We cannot tell what we missed.
            self.resource_version = None;
            return Err(ApiError::Garbled("a broken watch event"));
        };
        let object = object.get().as_bytes();
        if r#type == "ERROR" {
            let status: serde_json::Value = serde_json::from_slice(object).unwrap_or_default();
            return Err(ApiError::of_status(status["code"].as_u64().unwrap_or(500) as u16, object, None));
        }
        let change = self.decoder.decode(self.kind, object);
        if !self.decoder.resource_version.is_empty() {
            self.resource_version = Some(self.decoder.resource_version.clone());
        }
        Ok(match (r#type, change) {
            ("BOOKMARK", _) => None,
            ("DELETED", Change::Put(object)) => Some(Change::Remove(self.kind, object.identity().1)),
            (_, change) => Some(change),
        })
    }
}

//! Lists one kind at the least cost to the API server, with only a few whole objects in memory.
//!
//! The first request is a consistent read of one page. Every server supports that, and most kinds fit in one page. If
//! there are more objects and the response is protobuf, we discard that page and stream the whole list from the watch
//! cache. Paging costs the server several times as much, so we page only through JSON, or when the cache cannot be
//! used.

use std::time::Duration;

use kube::client::Body;

use super::{
    backoff::retry,
    client::{Answer, Api},
    error::ApiError,
    list_body::{Items, Page, ProtobufList},
};
use crate::{
    model::*,
    source::{
        decode::Encoding,
        endpoint::{Endpoint, escape},
    },
};

const PAGE_SIZE: usize = 500;
/// A streamed list is passed to the caller in batches of about this many bytes.
const BATCH_BYTES: usize = 128 << 10;

/// The URL of a kind's collection, ready for more query parameters.
pub fn collection(kind: Kind) -> String {
    let filter =
        if kind == Kind::Event { "fieldSelector=type%3DWarning%2CinvolvedObject.kind%3DDaemonSet&" } else { "" };
    format!("{}?{filter}", Endpoint::of(kind).path(&Key::default()))
}

/// The message for a kind that RBAC forbids us to read, with the rule to add.
pub fn missing_rule(kind: Kind) -> String {
    let Endpoint { group, plural, .. } = Endpoint::of(kind);
    format!(
        "not allowed to read {plural}; add to the ClusterRole: {{apiGroups: [{group:?}], resources: [{plural}], \
         verbs: [list, watch]}}"
    )
}

/// How fresh the API server's watch cache must be for the list to come from it.
#[derive(Clone)]
pub enum Cache {
    /// The cache must have reached this resourceVersion. The caller's watch then delivers any later changes.
    NotOlderThan(String),
    /// The cache must hold every write that was made before the list began.
    UpToDate,
    /// The cache is not used. The list is read in pages, and so never yields [`ListStep::StartOver`].
    Unused,
}

pub enum ListStep {
    Items(Items),
    /// The caller must discard the items that it has received, because the list begins again.
    StartOver,
    Done,
}

enum ListState {
    FirstPage(Page),
    NextPage { token: String },
    Streaming { body: Body, list: ProtobufList },
    Done,
}

/// A list in progress. Call [`List::next`] until it returns [`ListStep::Done`].
pub struct List<'a> {
    api: &'a Api,
    kind: Kind,
    cache: Cache,
    state: ListState,
    /// The resourceVersion from which a watch continues. It is valid once the list is done.
    pub resource_version: String,
}

impl<'a> List<'a> {
    /// Fetches the first page, without retrying. Later pages are retried, since starting again would waste the pages
    /// that have been read.
    pub async fn begin(api: &'a Api, kind: Kind, cache: Cache) -> Result<List<'a>, ApiError> {
        let state = ListState::FirstPage(page(api, kind, "").await?);
        Ok(List { api, kind, cache, state, resource_version: String::new() })
    }

    /// Returns the next step. After an error the list is incomplete and cannot be continued.
    pub async fn next(&mut self) -> Result<ListStep, ApiError> {
        loop {
            match std::mem::replace(&mut self.state, ListState::Done) {
                ListState::FirstPage(first) => match self.open_cache(&first).await {
                    Some(body) => self.state = ListState::Streaming { body, list: ProtobufList::default() },
                    None => return Ok(self.emit_page(first)),
                },
                ListState::NextPage { token } => {
                    let request = || page(self.api, self.kind, &token);
                    let next = retry(self.api.timeout, ApiError::is_transient, request).await?;
                    return Ok(self.emit_page(next));
                }
                ListState::Streaming { body, list } => match self.read_stream(body, list).await {
                    Ok(items) => return Ok(ListStep::Items(items)),
                    // The server ends a request after a minute. On a slow link a second stream would break off too, so
                    // we fall back to pages.
                    Err(error) => {
                        tracing::warn!(kind = %self.kind, "the list broke off, so it is read in pages: {error}");
                        self.state = ListState::NextPage { token: String::new() };
                        return Ok(ListStep::StartOver);
                    }
                },
                ListState::Done => return Ok(ListStep::Done),
            }
        }
    }

    fn emit_page(&mut self, page: Page) -> ListStep {
        if !page.is_last() {
            self.state = ListState::NextPage { token: page.metadata.continue_token };
        }
        self.resource_version = page.metadata.resource_version;
        ListStep::Items(page.items)
    }

    /// Requests the whole list from the watch cache. Returns `None` if the list must continue in pages instead.
    async fn open_cache(&mut self, first: &Page) -> Option<Body> {
        if first.is_last() || first.encoding() == Encoding::Json {
            return None;
        }
        let oldest = match &self.cache {
            Cache::NotOlderThan(version) => version,
            Cache::UpToDate => &first.metadata.resource_version,
            Cache::Unused => return None,
        };
        let (api, kind) = (self.api, self.kind);
        let path = format!("{}resourceVersionMatch=NotOlderThan&resourceVersion={}", collection(kind), escape(oldest));
        match retry(api.timeout, ApiError::is_throttling, || api.open(kind, &path, max_wait(api))).await {
            Ok(Answer { encoding: Encoding::Protobuf, body }) => Some(body),
            Ok(Answer { encoding: Encoding::Json, .. }) => None,
            Err(error) => {
                tracing::debug!(%kind, "the watch cache does not serve the list, so it is read in pages: {error}");
                None
            }
        }
    }

    async fn read_stream(&mut self, mut body: Body, mut list: ProtobufList) -> Result<Items, ApiError> {
        let mut received = 0;
        while received < BATCH_BYTES {
            let Some(chunk) = self.api.chunk_within(&mut body, max_wait(self.api)).await? else {
                let items = list.take_items()?;
                let metadata = list.finish()?;
                // We set no limit, but a proxy between us and the server may have added one.
                if !metadata.continue_token.is_empty() {
                    return Err(ApiError::Garbled("a part of a list"));
                }
                self.resource_version = metadata.resource_version;
                return Ok(items);
            };
            received += chunk.len();
            list.push(&chunk);
        }
        let items = list.take_items()?;
        self.state = ListState::Streaming { body, list };
        Ok(items)
    }
}

/// Lists at most one object of the kind. The read is consistent, so its resourceVersion is etcd's current revision.
pub async fn sample(api: &Api, kind: Kind) -> Result<Page, ApiError> {
    // Leave out the field selector for Events. With it, the server would keep scanning until it found a match.
    let path = format!("{}?limit=1", Endpoint::of(kind).path(&Key::default()));
    read_page(api, kind, &path).await
}

/// Fetches one page. `token` is the previous page's continue token, or empty for the first page.
async fn page(api: &Api, kind: Kind, token: &str) -> Result<Page, ApiError> {
    let mut path = format!("{}limit={PAGE_SIZE}", collection(kind));
    if !token.is_empty() {
        path += &format!("&continue={}", escape(token));
    }
    read_page(api, kind, &path).await
}

async fn read_page(api: &Api, kind: Kind, path: &str) -> Result<Page, ApiError> {
    let Answer { encoding, body } = api.open(kind, path, max_wait(api)).await?;
    Page::parse(encoding, api.read(body, max_wait(api)).await?.into())
}

fn max_wait(api: &Api) -> Duration {
    api.timeout * 2
}

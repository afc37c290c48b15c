//! Lists a kind page by page, so that only one page of whole objects is ever in memory.

use anyhow::{Result, bail};
use http::Method;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::{Api, ApiError, escape};
use crate::{
    model::*,
    source::{Endpoint, Loaded, decode::Decoder, now},
};

/// The URL of a kind's collection, ready for more query parameters.
pub(super) fn collection(kind: Kind) -> String {
    let filter = if kind == Kind::Refusal {
        "fieldSelector=reason%3DFailedCreate%2CinvolvedObject.kind%3DDaemonSet&"
    } else {
        ""
    };
    format!("{}?{filter}", Endpoint::of(kind).path(&Key::default()))
}

pub(super) fn missing_rule(kind: Kind) -> String {
    let Endpoint { group, plural, .. } = Endpoint::of(kind);
    format!(
        "not allowed to read {plural}; add to the ClusterRole: {{apiGroups: [{group:?}], resources: [{plural}], \
         verbs: [list, watch]}}"
    )
}

pub(super) struct Pager {
    kind: Kind,
    /// `None` after the last page.
    token: Option<String>,
    buffer: Vec<u8>,
    pub resource_version: String,
}

#[derive(Deserialize)]
struct Page<'a> {
    metadata: PageMeta,
    #[serde(borrow)]
    items: Option<Vec<&'a RawValue>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PageMeta {
    resource_version: String,
    r#continue: String,
}

impl Pager {
    pub fn new(kind: Kind) -> Pager {
        Pager { kind, token: Some(String::new()), buffer: Vec::new(), resource_version: String::new() }
    }

    /// A failed page can be asked for again.
    pub async fn next(&mut self, api: &Api) -> Result<Option<Vec<&RawValue>>, ApiError> {
        let Some(token) = &self.token else { return Ok(None) };
        let rest = if token.is_empty() { String::new() } else { format!("&continue={}", escape(token)) };
        let (path, patience) = (format!("{}limit=500{rest}", collection(self.kind)), api.timeout * 2);
        self.buffer.clear();
        api.read(api.open(Method::GET, &path, None, patience).await?, &mut self.buffer, patience).await?;
        let page: Page = serde_json::from_slice(&self.buffer).map_err(|_| ApiError::Garbled("a broken list"))?;
        self.token = Some(page.metadata.r#continue).filter(|token| !token.is_empty());
        self.resource_version = page.metadata.resource_version;
        Ok(Some(page.items.unwrap_or_default()))
    }
}

/// Told the kind that is being read, and how many objects of it so far.
pub type Progress<'a> = &'a dyn Fn(Kind, usize);

pub struct Listed {
    pub minor: Option<u32>,
    pub kinds: Vec<Kind>,
    pub notes: Vec<String>,
}

/// Hands every object of every kind to `each`, once.
pub async fn list_all(
    api: &Api,
    progress: Progress<'_>,
    mut each: impl FnMut(Kind, &[u8]) -> Result<()>,
) -> Result<Listed> {
    let mut listed = Listed { minor: api.minor().await?, kinds: Vec::new(), notes: Vec::new() };
    // Pods come last, so that they are the freshest, and a missing permission shows before the long wait.
    for kind in Kind::ALL.iter().copied().filter(|kind| *kind != Kind::Pod).chain([Kind::Pod]) {
        let (mut pager, mut objects, mut retries) = (Pager::new(kind), 0, 0);
        let failure = loop {
            progress(kind, objects);
            match pager.next(api).await {
                Ok(Some(items)) => {
                    objects += items.len();
                    items.iter().try_for_each(|item| each(kind, item.get().as_bytes()))?;
                }
                Ok(None) => break None,
                Err(ApiError::Status { code: 429 | 500.., retry_after, .. }) if retries < 5 => {
                    retries += 1;
                    tokio::time::sleep(retry_after.unwrap_or(api.timeout / 60 * retries).min(api.timeout)).await;
                }
                Err(error) => break Some(error),
            }
        };
        match failure.map(|error| (error.degradation(), error)) {
            None => listed.kinds.push(kind),
            Some((Degradation::Forbidden, _)) if kind.is_required() => bail!(missing_rule(kind)),
            Some((Degradation::Absent, _)) if !kind.is_built_in() => {}
            Some((Degradation::Forbidden, _)) => {
                listed.notes.push(format!("{}. Until then they are taken to be absent", missing_rule(kind)))
            }
            Some((_, error)) => bail!("cannot list {}: {error}", Endpoint::of(kind).plural),
        }
    }
    Ok(listed)
}

pub async fn load(api: &Api, progress: Progress<'_>) -> Result<Loaded> {
    let (mut store, mut decoder) = (Store::default(), Decoder::default());
    let listed = list_all(api, progress, |kind, json| {
        store.apply(decoder.decode(kind, json));
        Ok(())
    });
    let Listed { minor, notes, .. } = listed.await?;
    let mut cluster = store.into_cluster();
    cluster.server_minor = minor;
    Ok(Loaded { cluster, now: now(), demo: false, notes })
}

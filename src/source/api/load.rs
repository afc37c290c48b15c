//! Reads the whole cluster once, for a command that does not go on to watch it.

use anyhow::{Result, bail};

use super::{
    backoff::retry,
    client::Api,
    error::ApiError,
    list::{Cache, List, ListStep, missing_rule},
};
use crate::{
    model::*,
    source::{
        clock::now,
        decode::{Decoder, Encoded},
        endpoint::Endpoint,
        loaded::Loaded,
    },
};

/// A callback that receives the kind being read, and how many objects of that kind have been read so far.
pub type Progress<'a> = &'a dyn Fn(Kind, usize);

/// The server's minor version, the kinds that could be listed, and a note for each kind that RBAC forbids.
pub struct Listed {
    pub minor: Option<u32>,
    pub kinds: Vec<Kind>,
    pub notes: Vec<String>,
}

/// Passes every object of every kind to `each` exactly once. It reads in pages, since a streamed list may start over.
pub async fn list_all(
    api: &Api,
    progress: Progress<'_>,
    mut each: impl FnMut(Kind, Encoded) -> Result<()>,
) -> Result<Listed> {
    let take = |kind, step: &ListStep| {
        if let ListStep::Items(items) = step {
            for object in items.iter() {
                each(kind, object)?;
            }
        }
        Ok(())
    };
    list_kinds(api, Cache::Unused, progress, take).await
}

pub async fn load(api: &Api, progress: Progress<'_>) -> Result<Loaded> {
    let (mut store, mut decoder) = (Store::default(), Decoder::default());
    let take = |kind, step: &ListStep| {
        match step {
            ListStep::Items(items) => {
                for object in items.iter() {
                    store.apply(decoder.decode_encoded(kind, object));
                }
            }
            ListStep::StartOver => {
                let outdated: Vec<Key> = store.cluster().keys(kind).collect();
                for key in outdated {
                    store.apply(Change::Remove(kind, key));
                }
            }
            ListStep::Done => {}
        }
        Ok(())
    };
    let Listed { minor, notes, kinds } = list_kinds(api, Cache::UpToDate, progress, take).await?;
    store.set_server_minor(minor);
    let mut cluster = store.into_cluster();
    cluster.unread_kinds = Kind::all_but(&kinds);
    Ok(Loaded { cluster, now: now(), demo: false, notes })
}

pub fn forbidden_kind_note(kind: Kind) -> String {
    format!("{}. Until then their effect is not seen", missing_rule(kind))
}

async fn list_kinds(
    api: &Api,
    cache: Cache,
    progress: Progress<'_>,
    mut take: impl FnMut(Kind, &ListStep) -> Result<()>,
) -> Result<Listed> {
    let minor = retry(api.timeout, ApiError::is_overload, || api.minor()).await?;
    let mut listed = Listed { minor, kinds: Vec::new(), notes: Vec::new() };
    // Pods are listed last, so that they are the freshest, and a missing permission shows before their long list.
    for kind in Kind::ALL.iter().copied().filter(|kind| *kind != Kind::Pod).chain([Kind::Pod]) {
        let Err(error) = list_kind(api, kind, &cache, progress, &mut take).await else {
            listed.kinds.push(kind);
            continue;
        };
        let error: ApiError = error.downcast()?;
        match error.degradation() {
            Degradation::Forbidden if kind.is_required() => bail!(missing_rule(kind)),
            Degradation::Forbidden => listed.notes.push(forbidden_kind_note(kind)),
            Degradation::Absent if !kind.is_built_in() => {}
            _ => bail!("cannot list {}: {error}", Endpoint::of(kind).plural),
        }
    }
    Ok(listed)
}

async fn list_kind(
    api: &Api,
    kind: Kind,
    cache: &Cache,
    progress: Progress<'_>,
    take: &mut impl FnMut(Kind, &ListStep) -> Result<()>,
) -> Result<()> {
    let mut objects = 0;
    progress(kind, objects);
    let mut list = retry(api.timeout, ApiError::is_transient, || List::begin(api, kind, cache.clone())).await?;
    loop {
        let step = list.next().await?;
        take(kind, &step)?;
        match step {
            ListStep::Items(items) => objects += items.iter().len(),
            ListStep::StartOver => objects = 0,
            ListStep::Done => return Ok(()),
        }
        progress(kind, objects);
    }
}

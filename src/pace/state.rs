//! Reads and writes the DaemonSet, and the note on it from which a run resumes.

use anyhow::{Result, anyhow, bail};
use http::Method;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    batches::{MEDDLED, is_same},
    session::{Session, TICK},
};
use crate::{
    model::*,
    source::{Endpoint, decode::Decoder},
};

const ANNOTATION: &str = "daemonset-exporter.io/pace";
const FORMAT: u32 = 1;
const WRITE: &str = "?fieldManager=daemonset-exporter-pace&fieldValidation=Strict";

/// Stored in the cluster, so fields are only ever added.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct State {
    format: u32,
    /// The digests of the template as the file has it, and as the API server stored it.
    pub manifest: Text,
    pub template: Text,
    /// The update strategy to restore at the end.
    pub strategy: Option<Value>,
}

#[derive(Clone)]
pub struct Live {
    pub json: Value,
    pub ds: DaemonSet,
}

impl Live {
    pub fn of(json: Value) -> Result<Live> {
        match Decoder::default().decode(Kind::DaemonSet, json.to_string().as_bytes()) {
            Change::Put(Object::DaemonSet(ds)) => Ok(Live { json, ds }),
            Change::Put(Object::Unreadable(it)) => bail!("DaemonSet {} cannot be read: {}", it.key, it.error),
            _ => bail!("the API server's answer is not a DaemonSet"),
        }
    }

    pub fn state(&self) -> Result<Option<State>> {
        let Some(text) = self.json["metadata"]["annotations"][ANNOTATION].as_str() else { return Ok(None) };
        let state: State = serde_json::from_str(text)
            .map_err(|_| anyhow!("the annotation {ANNOTATION} is damaged. {}", self.how_to_reset()))?;
        if state.format > FORMAT {
            bail!("a later release began this run (state format {}); upgrade daemonset-exporter", state.format);
        }
        Ok(Some(state))
    }

    pub fn how_to_reset(&self) -> String {
        let (namespace, name) = (shell_word(&self.ds.key.namespace), shell_word(&self.ds.key.name));
        let note = self.json["metadata"]["annotations"][ANNOTATION].as_str().unwrap_or_default();
        let saved = serde_json::from_str::<State>(note).ok().and_then(|state| state.strategy);
        let saved = saved.map(|strategy| format!("The updateStrategy to restore in the end is {strategy}. "));
        format!(
            "{}To start afresh: kubectl -n {namespace} annotate daemonset {name} {ANNOTATION}-",
            saved.unwrap_or_default()
        )
    }
}

fn path(key: &Key) -> String {
    Endpoint::of(Kind::DaemonSet).path(key)
}

impl Session<'_> {
    pub async fn read(&self, key: &Key) -> Result<Option<Live>> {
        self.api.get(&path(key)).await?.map(Live::of).transpose()
    }

    /// Creates or updates `object`, or with `dry_run` only asks. `None` if it has changed since it was read.
    pub async fn write(&mut self, key: &Key, object: &Value, dry_run: bool) -> Result<Option<Live>> {
        self.lease.keep().await?;
        let is_new = object["metadata"]["resourceVersion"].is_null();
        let (method, path) =
            if is_new { (Method::POST, path(&Key::new(&key.namespace, ""))) } else { (Method::PUT, path(key)) };
        match self
            .api
            .call(method, &format!("{path}{WRITE}{}", if dry_run { "&dryRun=All" } else { "" }), Some(object))
            .await
        {
            Ok(stored) => Live::of(stored).map(Some),
            Err(error) if error.code() == Some(409) => Ok(None),
            Err(error) => bail!("the API server refuses the DaemonSet: {error}"),
        }
    }

    /// Edits the DaemonSet in one write, unless somebody else has changed what we go by.
    pub async fn update(&mut self, expected: &DaemonSet, dry_run: bool, edit: impl Fn(&mut Value)) -> Result<Live> {
        // The controller's status updates cause conflicts too.
        for _ in 0..50 {
            let live = self.read(&expected.key).await?.filter(|live| is_same(&live.ds, expected));
            let mut json = live.ok_or_else(|| anyhow!(MEDDLED))?.json;
            edit(&mut json);
            if let Some(written) = self.write(&expected.key, &json, dry_run).await? {
                return Ok(written);
            }
            self.pause(TICK).await?;
        }
        bail!("the DaemonSet keeps changing while we write to it. The same command resumes")
    }

    /// Waits until both the controller and we know this version. A pod that is deleted earlier might be recreated
    /// from the old template.
    pub async fn settle(&mut self, live: &Live) -> Result<()> {
        let (key, deadline) = (&live.ds.key, tokio::time::Instant::now() + self.api.timeout * 2);
        let generation = live.json["metadata"]["generation"].as_i64();
        loop {
            let now = self.read(key).await?.filter(|now| is_same(&now.ds, &live.ds)).ok_or_else(|| anyhow!(MEDDLED))?;
            if now.json["status"]["observedGeneration"].as_i64() >= generation {
                break;
            }
            if tokio::time::Instant::now() > deadline {
                bail!("the DaemonSet controller has not seen the change; check that it runs. The same command resumes");
            }
            self.pause(TICK * 2).await?;
        }
        self.until("the DaemonSet", |cluster| cluster.daemonsets.get(key).is_some_and(|ds| is_same(ds, &live.ds))).await
    }
}

pub fn note(daemonset: &mut Value, manifest: &DaemonSet, stored: &DaemonSet, strategy: Option<Value>) {
    let (manifest, template) = (manifest.template.digest.clone(), stored.template.digest.clone());
    let state = json!(State { format: FORMAT, manifest, template, strategy });
    daemonset["metadata"]["annotations"][ANNOTATION] = state.to_string().into();
}

pub fn clear(daemonset: &mut Value) {
    daemonset["metadata"]["annotations"].as_object_mut().and_then(|annotations| annotations.remove(ANNOTATION));
}

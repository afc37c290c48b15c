//! Reads and writes the DaemonSet itself.

use anyhow::{Result, anyhow, bail};
use http::Method;
use serde_json::Value;

use super::{
    job::CHANGED_BY_OTHERS,
    session::{Session, TICK},
    state::{WholeDaemonSet, is_same_version},
};
use crate::{model::*, source::Endpoint};

const WRITE: &str = "?fieldManager=daemonset-exporter-pace&fieldValidation=Strict";

fn path(key: &Key) -> String {
    Endpoint::of(Kind::DaemonSet).path(key)
}

impl Session<'_> {
    pub async fn read(&self, key: &Key) -> Result<Option<WholeDaemonSet>> {
        self.api.get(&path(key)).await?.map(WholeDaemonSet::of).transpose()
    }

    /// Creates or updates `object`, or with `dry_run` only asks. `None` if it has changed since it was read.
    pub async fn write(&mut self, key: &Key, object: &Value, dry_run: bool) -> Result<Option<WholeDaemonSet>> {
        self.lease.keep().await?;
        let is_new = object["metadata"]["resourceVersion"].is_null();
        let (method, path) =
            if is_new { (Method::POST, path(&Key::new(&key.namespace, ""))) } else { (Method::PUT, path(key)) };
        let query = if dry_run { format!("{WRITE}&dryRun=All") } else { WRITE.into() };
        match self.api.call(method, &(path + &query), Some(object)).await {
            Ok(stored) => WholeDaemonSet::of(stored).map(Some),
            Err(error) if error.code() == Some(409) => Ok(None),
            Err(error) => bail!("the API server refuses the DaemonSet: {error}"),
        }
    }

    /// Edits the DaemonSet in one write, unless somebody else has changed what we go by.
    pub async fn update(
        &mut self,
        expected: &DaemonSet,
        dry_run: bool,
        edit: impl Fn(&mut Value),
    ) -> Result<WholeDaemonSet> {
        // The controller's status updates cause conflicts too.
        for _ in 0..50 {
            let live = self.read(&expected.key).await?.filter(|live| is_same_version(&live.ds, expected));
            let mut json = live.ok_or_else(|| anyhow!(CHANGED_BY_OTHERS))?.json;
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
    pub async fn settle(&mut self, live: &WholeDaemonSet) -> Result<()> {
        let (key, deadline) = (&live.ds.key, tokio::time::Instant::now() + self.api.timeout * 2);
        let generation = live.json["metadata"]["generation"].as_i64();
        loop {
            let now = self
                .read(key)
                .await?
                .filter(|now| is_same_version(&now.ds, &live.ds))
                .ok_or_else(|| anyhow!(CHANGED_BY_OTHERS))?;
            if now.json["status"]["observedGeneration"].as_i64() >= generation {
                break;
            }
            if tokio::time::Instant::now() > deadline {
                bail!("the DaemonSet controller has not seen the change; check that it runs. The same command resumes");
            }
            self.pause(TICK * 2).await?;
        }
        self.until("the DaemonSet", |cluster| {
            cluster.daemonsets.get(key).is_some_and(|ds| is_same_version(ds, &live.ds))
        })
        .await
    }
}

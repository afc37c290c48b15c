//! Reads and writes the DaemonSet itself. Each write carries the resourceVersion that it was worked out from.

use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use http::Method;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::{
    handover::{Creator, FIELD_MANAGER, handed_over, manager_of_update},
    state::WholeDaemonSet,
};
use crate::{
    actions::{failure::failure, session::Session},
    model::*,
    reconcile::CHANGED_BY_OTHERS,
    source::{Endpoint, api::ApiError, escape},
};

const RATE_ANNOTATION: &str = "daemonset-exporter.io/paced-rate";

fn path(key: &Key) -> String {
    Endpoint::of(Kind::DaemonSet).path(key)
}

fn written(answer: Result<Value, ApiError>) -> Result<WholeDaemonSet> {
    WholeDaemonSet::of(answer.map_err(|error| failure("the API server refuses the DaemonSet", &error))?)
}

/// Marks a dry run so that our own webhook lets it through. The dry run shows the change without pacing, which the
/// webhook may be set to deny.
fn bypass_webhook_denial(daemonset: &mut Value) {
    daemonset["metadata"]["annotations"][ALLOW_HARM] = "true".into();
}

fn query(manager: &str, dry_run: bool) -> String {
    format!("?fieldManager={}&fieldValidation=Strict{}", escape(manager), if dry_run { "&dryRun=All" } else { "" })
}

impl Session<'_> {
    /// Annotates the DaemonSet with the most pods that this run starts in a minute, so that the exporter does not alert
    /// on them as a herd. `None` removes the annotation. A failure is only logged.
    pub async fn set_rate_annotation(&self, key: &Key, pods_per_minute: Option<usize>) {
        let patch =
            json!({"metadata": {"annotations": {RATE_ANNOTATION: pods_per_minute.map(|pods| pods.to_string())}}});
        // The annotation has its own field manager, so that it is never handed over to the applier.
        let path = format!("{}?fieldManager={FIELD_MANAGER}-rate", path(key));
        let write = async || {
            self.lease.ensure_held().await?;
            match self.api.call(Method::PATCH, &path, Some(&patch)).await {
                Err(error) if error.code() != Some(404) => Err(error.into()),
                _ => Ok(()),
            }
        };
        if let Err(error) = self.context.retry(self.api.timeout, write).await {
            self.say(&format!("Cannot write {RATE_ANNOTATION}, which keeps the herd alert quiet: {error}"));
        }
    }

    pub async fn read(&self, key: &Key) -> Result<Option<WholeDaemonSet>> {
        self.api.get(&path(key)).await?.map(WholeDaemonSet::of).transpose()
    }

    /// Reads the DaemonSet, and fails if it is gone or somebody has changed its template, its strategy or whether it
    /// has the `pace` annotation.
    pub async fn read_again(&self, expected: &DaemonSet) -> Result<WholeDaemonSet> {
        let live = self.read(&expected.key).await?;
        live.filter(|live| live.ds.is_same_version(expected)).ok_or_else(|| anyhow!(CHANGED_BY_OTHERS))
    }

    /// Creates `object` in the way that Helm or kubectl would. Returns `None` if the DaemonSet exists already.
    pub async fn create(&self, key: &Key, object: &Value, dry_run: bool) -> Result<Option<WholeDaemonSet>> {
        self.lease.ensure_held().await?;
        let mut object = object.clone();
        if dry_run {
            bypass_webhook_denial(&mut object);
        }
        let creator = Creator::mark(&mut object);
        let query = query(creator.field_manager(), dry_run);
        let answer = match creator {
            Creator::Kubectl => {
                self.api.call(Method::POST, &(path(&Key::new(&key.namespace, "")) + &query), Some(&object)).await
            }
            Creator::Helm if self.read(key).await?.is_some() => return Ok(None),
            Creator::Helm => self.api.apply(&(path(key) + &query), &object).await,
        };
        match answer {
            Err(error) if error.code() == Some(409) => Ok(None),
            answer => written(answer).map(Some),
        }
    }

    /// Has the API server merge `applied` into `live`, in the name of the DaemonSet's own applier.
    pub async fn apply(&self, live: &WholeDaemonSet, mut applied: Value, dry_run: bool) -> Result<WholeDaemonSet> {
        if dry_run {
            bypass_webhook_denial(&mut applied);
        }
        self.lease.ensure_held().await?;
        let path = format!("{}{}&force=true", path(&live.ds.key), query(&live.ds.ownership.applier, dry_run));
        written(self.api.apply(&path, &applied).await)
    }

    /// Replaces the DaemonSet with `edited`, which must be a changed copy of `live`.
    pub async fn replace(&self, live: &WholeDaemonSet, mut edited: Value, dry_run: bool) -> Result<WholeDaemonSet> {
        if dry_run {
            bypass_webhook_denial(&mut edited);
        }
        self.lease.ensure_held().await?;
        let path = path(&live.ds.key) + &query(manager_of_update(&live.ds), dry_run);
        written(self.api.call(Method::PUT, &path, Some(&edited)).await)
    }

    /// Transfers the fields that our field manager owns to the applier. This takes a separate request, since the API
    /// server gives the fields that a write changes to that write's own manager.
    pub async fn hand_over(&self, key: &Key) -> Result<()> {
        let Some(live) = self.read(key).await? else { return Ok(()) };
        let Some(managed_fields) = handed_over(&live) else { return Ok(()) };
        let version = &live.json["metadata"]["resourceVersion"];
        let patch = json!({"metadata": {"resourceVersion": version, "managedFields": managed_fields}});
        self.lease.ensure_held().await?;
        written(self.api.call(Method::PATCH, &(path(key) + &query(FIELD_MANAGER, false)), Some(&patch)).await).map(drop)
    }

    /// Waits until both the DaemonSet controller and our mirror have seen this version. A pod that is deleted earlier
    /// might be recreated from the old template.
    pub async fn wait_until_observed(&self, live: &WholeDaemonSet) -> Result<()> {
        let deadline = Instant::now() + self.api.timeout * 2;
        let generation = live.json["metadata"]["generation"].as_i64();
        while self.read_again(&live.ds).await?.json["status"]["observedGeneration"].as_i64() < generation {
            if Instant::now() > deadline {
                bail!("the DaemonSet controller has not seen the change; check that it runs. The same command resumes");
            }
            sleep(Duration::from_millis(200)).await;
        }
        let shows =
            |cluster: &Cluster| cluster.daemonsets.get(&live.ds.key).is_some_and(|ds| ds.is_same_version(&live.ds));
        Ok(self.until("the DaemonSet", shows).await?)
    }
}

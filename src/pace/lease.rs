//! Keeps two runs on one DaemonSet apart. It compares no clocks: a lease is free once it has been seen not to be
//! renewed for its duration.

use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use http::Method;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::Say;
use crate::{
    model::*,
    source::{Endpoint, api::Api, now},
};

const LEASES: Endpoint = Endpoint { group: "coordination.k8s.io", version: "v1", plural: "leases" };

pub struct Lease {
    api: Api,
    path: String,
    object: Value,
    pub renew_at: Instant,
}

fn micro_time() -> String {
    format!("{:.6}", jiff::Timestamp::from_millisecond(now().0).unwrap_or_default())
}

fn duration(api: &Api) -> Duration {
    Duration::from_secs((api.timeout.as_secs() / 2).max(2))
}

impl Lease {
    pub async fn acquire(api: &Api, daemonset: &Key, say: Say<'_>) -> Result<Lease> {
        let hash = Uid::of(&daemonset.namespace, &daemonset.name, "lease").0 >> 32;
        let name: String = daemonset.name.chars().filter(|c| *c != '.').take(40).collect();
        let key = Key::new(&daemonset.namespace, &format!("pace-{name}-{hash:08x}"));
        let path = LEASES.path(&key);
        let holder = format!("pid {} ({:08x})", std::process::id(), fastrand::u32(..));
        let mut object = json!({
            "metadata": {"namespace": key.namespace, "name": key.name},
            "spec": {"holderIdentity": holder, "leaseDurationSeconds": duration(api).as_secs()},
        });
        let busy = || anyhow!("another pace run is working on {daemonset} (Lease {key}); let it finish, or stop it");
        let mut existing = api.get(&path).await?;
        if let Some(first) = existing.clone() {
            let span = Duration::from_secs(first["spec"]["leaseDurationSeconds"].as_u64().unwrap_or(15).min(600));
            say(&format!(
                "An earlier run holds the Lease {key}. Waiting up to {} to see whether it is alive.",
                age(span)
            ));
            let free_at = Instant::now() + span;
            while existing.is_some() && Instant::now() < free_at {
                sleep(span / 10).await;
                existing = api.get(&path).await?;
                if existing.as_ref().is_some_and(|seen| seen["spec"] != first["spec"]) {
                    bail!(busy());
                }
            }
        }
        object["spec"]["renewTime"] = micro_time().into();
        let written = match existing {
            Some(stale) => {
                object["metadata"] = stale["metadata"].clone();
                api.call(Method::PUT, &path, Some(&object)).await
            }
            None => api.call(Method::POST, &LEASES.path(&Key::new(&key.namespace, "")), Some(&object)).await,
        };
        let object = written.map_err(|error| match error.code() {
            Some(409) => busy(),
            _ => anyhow!("cannot take the Lease {key}: {error}"),
        })?;
        Ok(Lease { api: api.clone(), path, object, renew_at: Instant::now() + duration(api) / 4 })
    }

    /// Called before every write, so that a run which was suspended learns that it has been taken over.
    pub async fn keep(&mut self) -> Result<()> {
        let began = Instant::now();
        if began >= self.renew_at {
            self.object["spec"]["renewTime"] = micro_time().into();
            let renewed = self.api.call(Method::PUT, &self.path, Some(&self.object)).await;
            self.object = renewed.map_err(|error| match error.code() {
                Some(404 | 409) => anyhow!("another pace run has taken over the Lease, so this one stops"),
                _ => anyhow!("cannot renew the Lease: {error}. The same command resumes"),
            })?;
            self.renew_at = began + duration(&self.api) / 4;
        }
        Ok(())
    }

    /// If this fails, the lease runs out by itself.
    pub async fn release(self) {
        // An interrupted renewal may have gone through, so our copy's version cannot be trusted.
        let ours = |lease: &Value| lease["spec"]["holderIdentity"] == self.object["spec"]["holderIdentity"];
        if let Some(lease) = self.api.get(&self.path).await.ok().flatten().filter(ours) {
            let options = json!({"preconditions": {"resourceVersion": lease["metadata"]["resourceVersion"]}});
            self.api.call(Method::DELETE, &self.path, Some(&options)).await.ok();
        }
    }
}

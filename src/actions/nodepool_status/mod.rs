//! Writes the status of NodePoolTemplates, which is the exporter's only write.

mod content;
mod crd;

pub use crd::definition;
use http::Method;
use serde_json::json;
use tokio::time::sleep;

use crate::{
    engine::Views,
    model::*,
    source::{Endpoint, api::Api, now},
};

/// Keeps the statuses up to date for as long as the engine runs. Each patch carries a resourceVersion, so if two
/// replicas write at once, one succeeds and the other sees the result through its watch.
pub async fn keep_current(api: Api, mut views: Views) {
    // For each object, a resourceVersion that we know to be outdated, although our watch may still show it.
    let mut superseded = HashMap::<Key, String>::default();
    let mut problem = None;
    loop {
        let view = views.borrow_and_update().clone();
        let (mut wrote, mut failed) = (false, None);
        if let Some(report) = view.report().filter(|report| !view.is_stale(now()) && report.is_complete()) {
            superseded.retain(|key, _| report.pool_templates.contains_key(key));
            for object in report.pool_templates.values() {
                let Some(stored) = &object.stored else { continue };
                let status = content::status(object, stored, &report.nodepools, now());
                if status == stored.status || superseded.get(&object.key) == Some(&stored.resource_version) {
                    continue;
                }
                let patch = json!({"metadata": {"resourceVersion": stored.resource_version}, "status": status});
                let path = Endpoint::of(Kind::PoolTemplate).path(&object.key) + "/status";
                match api.call(Method::PATCH, &path, Some(&patch)).await {
                    Err(error) if !matches!(error.code(), Some(404 | 409)) => failed = Some(error.to_string()),
                    _ => {
                        superseded.insert(object.key.clone(), stored.resource_version.clone());
                    }
                }
                wrote = true;
            }
        }
        if failed != problem
            && let Some(error) = &failed
        {
            tracing::warn!("cannot write the status of a NodePoolTemplate: {error}");
        }
        problem = failed;
        if problem.is_some() {
            sleep(api.timeout).await;
        } else if wrote {
            sleep(api.timeout / 6).await;
        } else if views.changed().await.is_err() {
            return;
        }
    }
}

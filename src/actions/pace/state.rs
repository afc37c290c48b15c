//! The DaemonSet as a complete JSON object, and the annotation on it from which a `pace` run resumes.

use anyhow::{Result, anyhow, bail};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{kubernetes::apply::Merge, model::*, present::commands::shell_word, source::decode::Decoder};

const ANNOTATION: &str = "daemonset-exporter.io/pace";
const FORMAT: u32 = 1;

/// The content of the `pace` annotation. It is stored in the cluster, so fields may only be added.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PaceState {
    format: u32,
    /// The digest of the pod template as the manifest has it.
    pub manifest: Text,
    /// The digest of the pod template as the API server stored it.
    pub template: Text,
    /// The update strategy to restore at the end.
    pub strategy: Option<Value>,
    /// Whether the manifest states the strategy, which then belongs in the last-applied-configuration annotation too.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub strategy_is_stated: bool,
}

/// A DaemonSet's complete JSON, which is needed to write it back, together with its decoded form.
#[derive(Clone)]
pub struct WholeDaemonSet {
    pub json: Value,
    pub ds: DaemonSet,
    /// The paths of the fields that a manifest sets to null. It is empty for an object read from the cluster.
    pub nulls: HashSet<String>,
}

impl WholeDaemonSet {
    pub fn of(json: Value) -> Result<WholeDaemonSet> {
        match Decoder::default().decode(Kind::DaemonSet, json.to_string().as_bytes()) {
            Change::Put(Object::DaemonSet(ds)) => Ok(WholeDaemonSet { json, ds, nulls: HashSet::default() }),
            Change::Put(Object::Unreadable(unreadable)) => {
                bail!("DaemonSet {} cannot be read: {}", unreadable.key, unreadable.error)
            }
            _ => bail!("the API server's answer is not a DaemonSet"),
        }
    }

    pub fn with_json(&self, json: Value) -> Result<WholeDaemonSet> {
        Ok(WholeDaemonSet { nulls: self.nulls.clone(), ..WholeDaemonSet::of(json)? })
    }

    /// The DaemonSet that would result from applying this manifest to `live`. Use it for predictions and never write
    /// it, since some of its values may be checksums that stand in for the real ones.
    pub fn applied_to(&self, live: &DaemonSet) -> Result<DaemonSet> {
        let Some(live_spec) = live.spec_fields() else { return Ok(self.ds.clone()) };
        let mut json = self.json.clone();
        json["spec"] = Merge { ownership: &live.ownership, nulls: &self.nulls }.specs(&self.json["spec"], &live_spec);
        Ok(WholeDaemonSet::of(json)?.ds)
    }

    pub fn state(&self) -> Result<Option<PaceState>> {
        let Some(text) = self.json["metadata"]["annotations"][ANNOTATION].as_str() else { return Ok(None) };
        let state: PaceState = serde_json::from_str(text)
            .map_err(|_| anyhow!("the annotation {ANNOTATION} is damaged. {}", self.how_to_reset()))?;
        if state.format > FORMAT {
            bail!("a later release began this run (state format {}); upgrade daemonset-exporter", state.format);
        }
        Ok(Some(state))
    }

    pub fn how_to_reset(&self) -> String {
        let (namespace, name) = (shell_word(&self.ds.key.namespace), shell_word(&self.ds.key.name));
        let note = self.json["metadata"]["annotations"][ANNOTATION].as_str().unwrap_or_default();
        let saved = serde_json::from_str::<PaceState>(note).ok().and_then(|state| state.strategy);
        let saved = saved.map(|strategy| format!("The updateStrategy to restore in the end is {strategy}. "));
        format!(
            "{}To start afresh, run this against the same cluster: \
             kubectl -n {namespace} annotate daemonset {name} {ANNOTATION}-",
            saved.unwrap_or_default()
        )
    }
}

/// Adds the `pace` annotation to `daemonset`. `stored` is the manifest as a dry run returned it, and `strategy` is the
/// update strategy to restore at the end.
pub fn annotate(daemonset: &mut Value, manifest: &WholeDaemonSet, stored: &DaemonSet, strategy: Option<Value>) {
    let strategy_is_stated = strategy.is_some() && !manifest.json["spec"]["updateStrategy"].is_null();
    let (manifest, template) = (manifest.ds.template.digest.clone(), stored.template.digest.clone());
    let state = json!(PaceState { format: FORMAT, manifest, template, strategy, strategy_is_stated });
    daemonset["metadata"]["annotations"][ANNOTATION] = state.to_string().into();
}

pub fn is_annotated(daemonset: &Value) -> bool {
    daemonset["metadata"]["annotations"][ANNOTATION].is_string()
}

pub fn clear(daemonset: &mut Value) {
    remove_fields(daemonset, "/metadata/annotations", &[ANNOTATION]);
}

/// Removes the metadata that only the API server may set, which a manifest exported from a cluster still has.
pub fn remove_server_fields(object: &mut Value) {
    remove_fields(object, "/metadata", &["resourceVersion", "uid", "creationTimestamp", "generation", "managedFields"]);
}

pub fn remove_fields(object: &mut Value, path: &str, fields: &[&str]) {
    if let Some(map) = object.pointer_mut(path).and_then(Value::as_object_mut) {
        map.retain(|field, _| !fields.contains(&field.as_str()));
    }
}

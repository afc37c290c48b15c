//! The DaemonSet as a whole object, and the annotation on it from which a run resumes.

use anyhow::{Result, anyhow, bail};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{kubernetes::apply::Merge, model::*, present::commands::shell_word, source::decode::Decoder};

const ANNOTATION: &str = "daemonset-exporter.io/pace";
const FORMAT: u32 = 1;

/// Stored in the cluster, so fields are only ever added.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PaceState {
    format: u32,
    /// The digests of the template as the file has it, and as the API server stored it.
    pub manifest: Text,
    pub template: Text,
    /// The update strategy to restore at the end.
    pub strategy: Option<Value>,
    /// Whether that is from the manifest, and so belongs in the last applied configuration.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub strategy_is_stated: bool,
}

/// All of its JSON, for writing it back, beside the part that we understand.
#[derive(Clone)]
pub struct WholeDaemonSet {
    pub json: Value,
    pub ds: DaemonSet,
    /// For a manifest: the paths that it gives as null.
    pub nulls: HashSet<String>,
}

impl WholeDaemonSet {
    pub fn of(json: Value) -> Result<WholeDaemonSet> {
        match Decoder::default().decode(Kind::DaemonSet, json.to_string().as_bytes()) {
            Change::Put(Object::DaemonSet(ds)) => Ok(WholeDaemonSet { json, ds, nulls: HashSet::default() }),
            Change::Put(Object::Unreadable(it)) => bail!("DaemonSet {} cannot be read: {}", it.key, it.error),
            _ => bail!("the API server's answer is not a DaemonSet"),
        }
    }

    pub fn with_json(&self, json: Value) -> Result<WholeDaemonSet> {
        Ok(WholeDaemonSet { nulls: self.nulls.clone(), ..WholeDaemonSet::of(json)? })
    }

    /// What applying this manifest would make of `live`. It is for judging only, since it may hold checksums.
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

pub fn note(daemonset: &mut Value, manifest: &WholeDaemonSet, stored: &DaemonSet, strategy: Option<Value>) {
    let strategy_is_stated = strategy.is_some() && !manifest.json["spec"]["updateStrategy"].is_null();
    let (manifest, template) = (manifest.ds.template.digest.clone(), stored.template.digest.clone());
    let state = json!(PaceState { format: FORMAT, manifest, template, strategy, strategy_is_stated });
    daemonset["metadata"]["annotations"][ANNOTATION] = state.to_string().into();
}

pub fn is_noted(daemonset: &Value) -> bool {
    daemonset["metadata"]["annotations"][ANNOTATION].is_string()
}

pub fn clear(daemonset: &mut Value) {
    remove_fields(daemonset, "/metadata/annotations", &[ANNOTATION]);
}

/// A manifest that was saved from a cluster carries what only the server may set.
pub fn remove_server_fields(object: &mut Value) {
    remove_fields(object, "/metadata", &["resourceVersion", "uid", "creationTimestamp", "generation", "managedFields"]);
}

pub fn remove_fields(object: &mut Value, path: &str, fields: &[&str]) {
    if let Some(map) = object.pointer_mut(path).and_then(Value::as_object_mut) {
        map.retain(|field, _| !fields.contains(&field.as_str()));
    }
}

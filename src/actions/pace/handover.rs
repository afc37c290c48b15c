//! Makes the writes of `pace` look as if the DaemonSet's *applier* had made them, which is the tool that normally
//! deploys it. The next `helm upgrade` or `kubectl apply` then meets no conflict, and prunes the same fields as it
//! would without `pace`.
//!
//! Usually we write under the applier's field manager, and with its method. The exception is a DaemonSet under
//! server-side apply for which we cannot apply the manifest. There we write under our own field manager, and then
//! transfer our managed fields to the applier.

use serde_json::{Value, json};

use super::state::{self, WholeDaemonSet};
use crate::model::*;

pub const FIELD_MANAGER: &str = "daemonset-exporter-pace";
/// Both client-side and server-side `kubectl apply` take over this manager's fields without a conflict.
const KUBECTL: &str = "kubectl-client-side-apply";
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// The tool that is to own a DaemonSet that `pace` creates.
pub enum Creator {
    Helm,
    Kubectl,
}

impl Creator {
    /// Works out which tool the manifest is from, and adds the annotations by which that tool recognises the object as
    /// its own.
    pub fn mark(json: &mut Value) -> Creator {
        let metadata = &json["metadata"];
        let labels = &metadata["labels"];
        let release = ["app.kubernetes.io/instance", "release"].iter().find_map(|label| labels[label].as_str());
        if let Some(release) = release
            && labels["app.kubernetes.io/managed-by"] == "Helm"
        {
            let marks = [("release-name", json!(release)), ("release-namespace", metadata["namespace"].clone())];
            for (name, value) in marks {
                json["metadata"]["annotations"][format!("meta.helm.sh/{name}")] = value;
            }
            return Creator::Helm;
        }
        set_last_applied(json, json.clone());
        Creator::Kubectl
    }

    pub fn field_manager(&self) -> &'static str {
        match self {
            Creator::Helm => "helm",
            Creator::Kubectl => KUBECTL,
        }
    }
}

pub fn last_applied(json: &Value) -> Option<Value> {
    serde_json::from_str(json["metadata"]["annotations"][LAST_APPLIED].as_str()?).ok().filter(Value::is_object)
}

pub fn set_last_applied(json: &mut Value, mut manifest: Value) {
    if let Some(annotations) = manifest.pointer_mut("/metadata/annotations").and_then(Value::as_object_mut) {
        annotations.remove(LAST_APPLIED);
    }
    json["metadata"]["annotations"][LAST_APPLIED] = format!("{manifest}\n").into();
}

/// The field manager for an update of the whole object.
pub fn manager_of_update(live: &DaemonSet) -> &str {
    match &*live.ownership.applier {
        // The API server treats an Update and an Apply under one name as two managers, which would conflict.
        _ if live.ownership.method == ApplyMethod::ServerSide => FIELD_MANAGER,
        "" | FIELD_MANAGER => KUBECTL,
        applier => applier,
    }
}

/// The manifest as the applier would send it. Helm, Flux and Argo CD add metadata of their own to what they render,
/// which an apply without it would remove.
pub fn as_applied(manifest: &Value, live: &WholeDaemonSet) -> Value {
    let (mut applied, stored) = (manifest.clone(), &live.json["metadata"]);
    state::remove_server_fields(&mut applied);
    state::remove_fields(&mut applied, "", &["status"]);
    state::remove_fields(
        &mut applied,
        "/metadata/annotations",
        &["deprecated.daemonset.template.generation", LAST_APPLIED],
    );
    let is_appliers = |entry: &&Value| entry["manager"] == *live.ds.ownership.applier && entry["operation"] == "Apply";
    for entry in items(&stored["managedFields"]).iter().filter(is_appliers) {
        let owned = &entry["fieldsV1"]["f:metadata"];
        for part in ["labels", "annotations"] {
            for (key, value) in stored[part].as_object().into_iter().flatten() {
                if !owned[format!("f:{part}")][format!("f:{key}")].is_null() && applied["metadata"][part][key].is_null()
                {
                    applied["metadata"][part][key] = value.clone();
                }
            }
        }
        for part in ["ownerReferences", "finalizers"] {
            if !owned[format!("f:{part}")].is_null() && applied["metadata"][part].is_null() {
                applied["metadata"][part] = stored[part].clone();
            }
        }
    }
    state::clear(&mut applied);
    applied["metadata"]["resourceVersion"] = stored["resourceVersion"].clone();
    applied
}

/// The DaemonSet's `managedFields`, with the fields that we own transferred to the applier. `None` if we own none.
pub fn handed_over(live: &WholeDaemonSet) -> Option<Value> {
    let mut entries = items(&live.json["metadata"]["managedFields"]).to_vec();
    let mut ours = entries.remove(entries.iter().position(|entry| entry["manager"] == FIELD_MANAGER)?);
    let ownership = &live.ds.ownership;
    let applier = if matches!(&*ownership.applier, "" | FIELD_MANAGER) { KUBECTL } else { &ownership.applier };
    let operation = if ownership.method == ApplyMethod::ServerSide { "Apply" } else { "Update" };
    let is_appliers = |entry: &&mut Value| {
        entry["manager"] == applier && entry["operation"] == operation && entry["subresource"].is_null()
    };
    match entries.iter_mut().find(is_appliers) {
        Some(entry) => unite(&mut entry["fieldsV1"], ours["fieldsV1"].take()),
        None => {
            ours["manager"] = applier.into();
            entries.push(ours);
        }
    }
    Some(entries.into())
}

/// Merges the `FieldsV1` set `more` into `fields`. An empty map means that the field itself is owned. If the field also
/// has owned children, the key "." says so instead.
fn unite(fields: &mut Value, more: Value) {
    let (Value::Object(own), Value::Object(more)) = (&mut *fields, more) else { return };
    if own.is_empty() != more.is_empty() {
        own.insert(".".into(), json!({}));
    }
    for (name, below) in more {
        match own.get_mut(&name) {
            Some(existing) => unite(existing, below),
            None => _ = own.insert(name, below),
        }
    }
}

//! Checks that the ConfigMaps and Secrets in a DaemonSet's manifests have been applied.
//!
//! `pace` writes only the DaemonSet. Its new pods would otherwise start with the old configuration, and applying the
//! new one later would restart no pod.

use std::collections::BTreeMap;

use anyhow::{Result, bail, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;

use crate::{
    model::*,
    source::{Endpoint, api::Api},
};

/// The ways in which a pod spec refers to a ConfigMap or a Secret. Each entry has the kind, the field that holds the
/// reference, and the field inside it that holds the object's name.
const REFERENCES: [(&str, &str, &str); 8] = [
    ("ConfigMap", "configMap", "name"),
    ("ConfigMap", "configMapRef", "name"),
    ("ConfigMap", "configMapKeyRef", "name"),
    ("Secret", "secret", "secretName"),
    ("Secret", "secret", "name"),
    ("Secret", "secretRef", "name"),
    ("Secret", "secretKeyRef", "name"),
    ("Secret", "nodePublishSecretRef", "name"),
];

/// Returns the ConfigMaps and Secrets among `objects` that the DaemonSet's pod uses. `namespace` is the default for
/// objects that state none.
pub fn used_by(daemonset: &Value, mut objects: Vec<Value>, namespace: &str) -> Vec<Value> {
    let spec = &daemonset["spec"]["template"]["spec"];
    objects.retain(|object| {
        let stated = object["metadata"]["namespace"].as_str().filter(|stated| !stated.is_empty());
        let (kind, name) = (&object["kind"], &object["metadata"]["name"]);
        let is_pull_secret =
            kind == "Secret" && items(&spec["imagePullSecrets"]).iter().any(|secret| secret["name"] == *name);
        let is_used = name.is_string() && (is_pull_secret || refers_to(spec, kind, name));
        is_used && daemonset["metadata"]["namespace"] == stated.unwrap_or(namespace)
    });
    objects
}

fn refers_to(value: &Value, kind: &Value, name: &Value) -> bool {
    match value {
        Value::Object(fields) => {
            REFERENCES.iter().any(|(of_kind, field, key)| kind == of_kind && value[field][key] == *name)
                || fields.values().any(|field| refers_to(field, kind, name))
        }
        Value::Array(items) => items.iter().any(|item| refers_to(item, kind, name)),
        _ => false,
    }
}

pub async fn ensure_applied(api: &Api, namespace: &str, objects: &[Value], allow_unknown: bool) -> Result<()> {
    let mut unapplied = Vec::new();
    for object in objects {
        let (kind, name) =
            (object["kind"].as_str().unwrap_or_default(), object["metadata"]["name"].as_str().unwrap_or_default());
        let plural = if kind == "Secret" { "secrets" } else { "configmaps" };
        match api.get(&Endpoint { group: "", version: "v1", plural }.path(&Key::new(namespace, name))).await {
            Ok(Some(stored)) if is_applied(object, &stored) => {}
            Ok(_) => unapplied.push(format!("{kind} {name}")),
            Err(error) if error.code() == Some(403) => ensure!(
                allow_unknown,
                "the pod uses the {kind} {name} of these manifests, and you may not read it to check that it is applied; \
                 pass --allow-unknown if it is"
            ),
            Err(error) => bail!("cannot read the {kind} {name}: {error}"),
        }
    }
    ensure!(
        unapplied.is_empty(),
        "the pod uses {}, which the cluster does not have as the manifests do. pace writes only the DaemonSet, so new pods \
         would start without that change. Apply it first; with Helm, upgrade with the update strategy OnDelete, and \
         then run pace replace NS/NAME",
        all_of(unapplied)
    );
    Ok(())
}

/// Returns the values of a ConfigMap or a Secret by key, in the form that the API server stores: a ConfigMap's `data`
/// as text, and everything else in base64 without line breaks.
fn content(object: &Value) -> BTreeMap<&str, String> {
    let mut content = BTreeMap::new();
    for field in ["data", "binaryData", "stringData"] {
        for (key, value) in object[field].as_object().into_iter().flatten() {
            let text = value.as_str().unwrap_or_default();
            let stored = match field {
                "stringData" => BASE64_STANDARD.encode(text),
                "data" if object["kind"] == "ConfigMap" => text.into(),
                _ => text.replace(['\r', '\n'], ""),
            };
            content.insert(&**key, stored);
        }
    }
    content
}

/// Whether applying `manifest` would leave the data of `stored` unchanged.
fn is_applied(manifest: &Value, stored: &Value) -> bool {
    let (wanted, present) = (content(manifest), content(stored));
    // An apply would remove a key that is missing from the manifest, unless another field manager has added that key. A
    // manager that owns any of the manifest's keys is taken to be the applier.
    let owns = |manager: &Value, key: &str| {
        ["f:data", "f:binaryData"].iter().any(|field| manager["fieldsV1"][field].get(format!("f:{key}")).is_some())
    };
    let managers = items(&stored["metadata"]["managedFields"]);
    let appliers = Vec::from_iter(managers.iter().filter(|manager| wanted.keys().any(|key| owns(manager, key))));
    let is_dropped = |key: &&str| !wanted.contains_key(key) && appliers.iter().any(|manager| owns(manager, key));
    wanted.iter().all(|(key, value)| present.get(key) == Some(value)) && !present.keys().any(is_dropped)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::*;

    #[test]
    fn every_kind_of_reference_to_a_config_map_or_secret_is_found() {
        let objects = || {
            let object = |(kind, name)| json!({"kind": kind, "metadata": {"name": name}});
            Vec::from([("ConfigMap", "used"), ("Secret", "used"), ("ConfigMap", "other")].map(object))
        };
        for (path, value, kind) in [
            ("/volumes", json!([{"configMap": {"name": "used"}}]), "ConfigMap"),
            ("/volumes", json!([{"secret": {"secretName": "used"}}]), "Secret"),
            ("/volumes", json!([{"projected": {"sources": [{"secret": {"name": "used"}}]}}]), "Secret"),
            ("/initContainers", json!([{"envFrom": [{"configMapRef": {"name": "used"}}]}]), "ConfigMap"),
            ("/containers/0/env", json!([{"valueFrom": {"secretKeyRef": {"name": "used"}}}]), "Secret"),
            ("/imagePullSecrets", json!([{"name": "used"}]), "Secret"),
        ] {
            let agent = daemonset("agent", "").with_pod_spec(path, value);
            assert_eq!(used_by(&agent, objects(), "default"), [json!({"kind": kind, "metadata": {"name": "used"}})]);
            assert!(used_by(&agent, objects(), "elsewhere").is_empty());
        }
    }

    #[test]
    fn a_key_that_somebody_else_has_added_is_no_difference() {
        let manager =
            |keys: &[&str]| json!({"fieldsV1": {"f:data": Value::from_iter(keys.iter().map(|key| (*key, json!({}))))}});
        let manifest = json!({"kind": "Secret", "stringData": {"a": "1"}});
        for (value, managers, expected) in [
            ("MQ==", vec![manager(&["f:a"]), manager(&["f:b"])], true),
            ("MQ==", vec![manager(&["f:a", "f:b"])], false),
            ("Mg==", vec![manager(&["f:a"]), manager(&["f:b"])], false),
        ] {
            let stored =
                json!({"kind": "Secret", "data": {"a": value, "b": ""}, "metadata": {"managedFields": managers}});
            assert_eq!(is_applied(&manifest, &stored), expected, "{stored}");
        }
    }
}

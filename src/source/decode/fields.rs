//! Reduces a DaemonSet's spec to [`Fields`], which hold no secrets, and are the same for a manifest and for the object
//! that the API server stores for it.
//!
//! Only differences that are known to mean nothing are removed. Any other one counts as a change.

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{
    normalise::{Form, normalise},
    redact::without_credentials,
};
use crate::model::*;

/// The strings in and below these fields are kept as they are. Any other string may be a secret, and becomes a
/// checksum.
const PUBLIC: &[&str] = &[
    "affinity",
    "devicePath",
    "dnsPolicy",
    "emptyDir",
    "host",
    "hostPath",
    "image",
    "imagePullPolicy",
    "ip",
    "labels",
    "mountPath",
    "name",
    "nodeName",
    "nodeSelector",
    "os",
    "overhead",
    "persistentVolumeClaim",
    "port",
    "ports",
    "preemptionPolicy",
    "priorityClassName",
    "resourceClaims",
    "resources",
    "restartPolicy",
    "restartPolicyRules",
    "runtimeClassName",
    "schedulerName",
    "securityContext",
    "serviceAccountName",
    "tolerations",
    "topologySpreadConstraints",
];

pub fn of_template(mut template: Value) -> Value {
    normalise(&mut template, Form::Fields);
    hide_secrets(&mut template, "template");
    hide_credentials_in_images(&mut template);
    template
}

/// Replaces each image reference that contains credentials with its checksum. Returns whether there were any.
pub fn hide_credentials_in_images(template: &mut Value) -> bool {
    let mut found = false;
    for (list, field) in
        [("/spec/initContainers", "/image"), ("/spec/containers", "/image"), ("/spec/volumes", "/image/reference")]
    {
        let items = template.pointer_mut(list).and_then(Value::as_array_mut).into_iter().flatten();
        for image in items.filter_map(|item| item.pointer_mut(field)) {
            if image.as_str().is_some_and(|image| without_credentials(image) != image) {
                hide_secrets(image, "");
                found = true;
            }
        }
    }
    found
}

/// Returns the `updateStrategy` and `minReadySeconds` of a DaemonSet's spec, leaving out default values.
pub fn of_rollout(spec: &Value) -> Value {
    let mut fields = json!({});
    let strategy = &spec["updateStrategy"];
    if strategy["type"] == "OnDelete" {
        fields["updateStrategy"]["type"] = strategy["type"].clone();
    }
    for (limit, default) in [("maxUnavailable", 1), ("maxSurge", 0)] {
        let value = &strategy["rollingUpdate"][limit];
        if !value.is_null() && *value != default {
            fields["updateStrategy"]["rollingUpdate"][limit] = value.clone();
        }
    }
    if spec["minReadySeconds"].as_u64().is_some_and(|seconds| seconds > 0) {
        fields["minReadySeconds"] = spec["minReadySeconds"].clone();
    }
    fields
}

fn hide_secrets(value: &mut Value, name: &str) {
    match value {
        // The user chooses the keys of this map, so `PUBLIC` does not apply. Only the AppArmor annotations are kept,
        // since Pod Security checks their values.
        Value::Object(fields) if Form::Fields.is_free_map(name) => {
            for (_, value) in fields.iter_mut().filter(|(key, _)| !key.starts_with("container.apparmor.security.")) {
                hide_secrets(value, "");
            }
        }
        Value::Object(fields) => {
            for (key, value) in fields.iter_mut().filter(|(key, _)| !PUBLIC.contains(&key.as_str())) {
                hide_secrets(value, key);
            }
        }
        Value::Array(items) => {
            for item in items {
                hide_secrets(item, name);
            }
        }
        // A merged template has checksums already, which must not be hashed again. 32 bits are enough to detect a
        // change, and too few to reveal a key.
        Value::String(text) if !is_checksum(text) => {
            let digest = Sha256::digest(text.as_bytes());
            *text = format!("{CHECKSUM}{:08x}", u32::from_be_bytes([digest[0], digest[1], digest[2], digest[3]]));
        }
        _ => {}
    }
}

fn is_checksum(text: &str) -> bool {
    text.strip_prefix(CHECKSUM).is_some_and(|hex| hex.len() == 8 && hex.bytes().all(|byte| byte.is_ascii_hexdigit()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_the_api_server_drops_or_fills_in_is_no_difference() {
        let claim =
            |spec: Value| json!({"volumes": [{"name": "v", "ephemeral": {"volumeClaimTemplate": {"spec": spec}}}]});
        for (written, stored) in [
            (
                json!({"volumes": [{"name": "v", "emptyDir": null}]}),
                json!({"volumes": [{"name": "v", "emptyDir": {}}]}),
            ),
            (json!({"hostname": "", "containers": [{"workingDir": ""}]}), json!({"containers": [{}]})),
            (claim(json!({"accessModes": ["x"]})), claim(json!({"accessModes": ["x"], "volumeMode": "Filesystem"}))),
            (
                json!({"volumes": [{"name": "v", "image": {"reference": "a:1"}}]}),
                json!({"volumes": [{"name": "v", "image": {"reference": "a:1", "pullPolicy": "IfNotPresent"}}]}),
            ),
            (
                json!({"containers": [{"livenessProbe": {"periodSeconds": 0, "exec": {}}}]}),
                json!({"containers": [{"livenessProbe": {"periodSeconds": 10, "exec": {}}}]}),
            ),
            (json!({"overhead": {"cpu": 0.5}}), json!({"overhead": {"cpu": "500m"}})),
            (json!({"serviceAccount": "a"}), json!({"serviceAccount": "a", "serviceAccountName": "a"})),
        ] {
            assert_eq!(of_template(json!({"spec": written})), of_template(json!({"spec": stored})));
        }
        let with_class = |class: Value| of_template(json!({"spec": claim(json!({"storageClassName": class}))}));
        assert_ne!(with_class("".into()), with_class(Value::Null));
    }

    #[test]
    fn secrets_become_checksums_once() {
        let container = json!({
            "name": "main", "image": "me:hunter2@registry.example/a:1", "args": ["--key=hunter2"], "env": [{"name": "KEY", "value": "hunter2"}],
            "livenessProbe": {"httpGet": {"path": "/?hunter2", "httpHeaders": [{"name": "Token", "value": "hunter2"}]}},
        });
        let volume = json!({"name": "v", "csi": {"volumeAttributes": {"name": "hunter2"}}});
        let spec = json!({"containers": [container], "volumes": [volume]});
        let fields = of_template(json!({"metadata": {"annotations": {"image": "hunter2"}}, "spec": spec}));
        assert!(!fields.to_string().contains("hunter2"), "{fields}");
        assert_eq!(fields["spec"]["containers"][0]["env"][0]["name"], "KEY");
        assert_eq!(of_template(fields.clone()), fields);
    }
}

//! Removes the differences between a pod template in a manifest and what the API server stores for it.
//!
//! Snapshots and the state of `pace` hold digests of both forms, so a change to either makes an unchanged template look
//! changed.

use serde_json::{Map, Value, json};

use crate::model::Quantity;

/// The two normal forms of a template. They differ only where this module matches on this enum.
#[derive(Clone, Copy)]
pub enum Form {
    /// The form that is hashed for a template's `digest`.
    Digest,
    /// The form that a template's `fields` are made from. It removes more of the meaningless differences.
    Fields,
}

impl Form {
    /// Whether the map under `key` has keys of the user's choice, so that no default applies within it.
    pub fn is_free_map(self, key: &str) -> bool {
        let in_both = matches!(key, "labels" | "annotations" | "nodeSelector" | "matchLabels");
        match self {
            Form::Digest => in_both,
            Form::Fields => in_both || matches!(key, "volumeAttributes" | "options"),
        }
    }

    fn format_quantity(self, quantity: Quantity) -> String {
        match self {
            Form::Digest => quantity.0.to_string(),
            Form::Fields => quantity.to_string(),
        }
    }

    /// Fills in some defaults and removes others, so that an omitted field equals its default. The order of the steps
    /// matters: with an empty `serviceAccountName`, `Digest` loses the `serviceAccount` and `Fields` keeps it.
    fn normalise_defaults(self, fields: &mut Map<String, Value>, parent: &str) {
        match self {
            Form::Digest => {
                fill_defaults(fields, parent);
                fields.retain(|key, value| !is_default(parent, key, value));
            }
            Form::Fields => {
                fields.retain(|key, value| !is_default(parent, key, value) && !is_unset(parent, key, value));
                fill_defaults(fields, parent);
                fill_volume_defaults(fields, parent);
            }
        }
    }
}

pub fn normalise(template: &mut Value, form: Form) {
    walk(template, "template", form);
}

/// Normalises `value` and everything below it. `parent` is the key of `value`, or of the array that holds it.
fn walk(value: &mut Value, parent: &str, form: Form) {
    match value {
        Value::Array(items) => {
            for item in items {
                walk(item, parent, form);
            }
        }
        Value::Object(fields) if !form.is_free_map(parent) => {
            for (key, value) in fields.iter_mut() {
                if matches!(parent, "requests" | "limits" | "overhead") || matches!(&**key, "sizeLimit" | "divisor") {
                    let text = value.as_str().map_or_else(|| value.to_string(), String::from);
                    if let Ok(quantity) = text.parse() {
                        *value = form.format_quantity(quantity).into();
                    }
                }
                walk(value, key, form);
            }
            form.normalise_defaults(fields, parent);
        }
        _ => {}
    }
}

fn fill_defaults(fields: &mut Map<String, Value>, parent: &str) {
    if let Some(account) = fields.remove("serviceAccount")
        && parent == "spec"
    {
        fields.entry("serviceAccountName").or_insert(account);
    }
    if matches!(parent, "containers" | "initContainers")
        && fields.get("imagePullPolicy").is_none_or(|policy| policy.is_null() || policy == "")
    {
        let policy = default_pull_policy(fields.get("image"));
        fields.insert("imagePullPolicy".into(), policy.into());
    }
}

fn default_pull_policy(image: Option<&Value>) -> &'static str {
    let image = image.and_then(Value::as_str).unwrap_or("");
    let name = image.split('@').next().and_then(|name| name.rsplit('/').next()).unwrap_or("");
    let latest = name.split_once(':').map_or(!image.contains('@'), |(_, tag)| tag == "latest");
    if latest { "Always" } else { "IfNotPresent" }
}

fn is_default(parent: &str, key: &str, value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => {
            let maps = ["metadata", "labels", "annotations", "nodeSelector", "matchLabels", "requests", "limits"];
            let always_there =
                matches!((parent, key), ("spec", "securityContext") | ("containers" | "initContainers", "resources"));
            fields.is_empty() && (maps.contains(&key) || always_there)
        }
        Value::Bool(set) => {
            !set && matches!(key, "readOnly" | "hostNetwork" | "hostPID" | "hostIPC" | "stdin" | "stdinOnce" | "tty")
        }
        Value::Number(number) => matches!(
            (parent, key, number.as_i64()),
            ("spec", "terminationGracePeriodSeconds", Some(30))
                | ("serviceAccountToken", "expirationSeconds", Some(3600))
                | (_, "initialDelaySeconds" | "hostPort", Some(0))
                | (_, "timeoutSeconds" | "successThreshold", Some(1))
                | (_, "periodSeconds", Some(10))
                | (_, "failureThreshold", Some(3))
                | (_, "defaultMode", Some(0o644))
        ),
        Value::String(text) => matches!(
            (parent, key, text.as_str()),
            ("template", "$patch", _)
                | ("spec", "dnsPolicy", "ClusterFirst")
                | ("spec", "restartPolicy", "Always")
                | ("spec", "schedulerName", "default-scheduler")
                | ("spec", "priorityClassName" | "serviceAccountName" | "nodeName" | "dnsPolicy", "")
                | ("ports", "protocol", "TCP")
                | ("httpGet", "scheme", "HTTP")
                | ("httpGet", "path", "/")
                | ("fieldRef", "apiVersion", "v1")
                | ("resourceFieldRef", "divisor", "0")
                | ("env" | "tolerations" | "hostPath" | "grpc" | "volumeMounts" | "emptyDir", _, "")
                | (_, "terminationMessagePath", "/dev/termination-log")
                | (_, "terminationMessagePolicy", "File")
        ),
    }
}

/// Whether the API server treats the value like an omitted field, mostly because it is Go's zero value.
fn is_unset(parent: &str, key: &str, value: &Value) -> bool {
    match value {
        // An empty `storageClassName` means no class, whereas an omitted one means the default class.
        Value::String(text) if text.is_empty() => key != "storageClassName",
        Value::String(text) => matches!((key, &**text), ("volumeMode", "Filesystem") | ("iscsiInterface", "default")),
        Value::Number(_) if parent.ends_with("Probe") => *value == 0 && key != "terminationGracePeriodSeconds",
        Value::Bool(false) => (parent, key) == ("fileKeyRef", "optional"),
        _ => false,
    }
}

fn fill_volume_defaults(fields: &mut Map<String, Value>, parent: &str) {
    if parent == "volumes" && fields.keys().all(|key| key == "name") {
        fields.insert("emptyDir".into(), json!({}));
    }
    if parent == "image" && !fields.contains_key("pullPolicy") {
        fields.insert("pullPolicy".into(), default_pull_policy(fields.get("reference")).into());
    }
}

//! One object of a manifest, checked and completed as the API server would do it.

use anyhow::{Result, anyhow, bail, ensure};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{strict, validate};
use crate::{
    model::*,
    source::{decode::Decoder, endpoint::Endpoint, shorten::shorten},
};

#[derive(Deserialize, Serialize)]
#[serde(try_from = "SentManifest")]
pub struct Manifest {
    #[serde(skip_serializing)]
    pub object: Object,
    /// The object with its namespace and current `apiVersion` filled in, ready to be sent to the API server.
    pub json: Value,
    /// The paths in a DaemonSet's spec that were written as null, which a three-way merge takes as "delete this".
    pub nulls: HashSet<String>,
}

/// A manifest as the exporter receives it. It is checked again, since anybody may have sent it.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct SentManifest {
    json: Value,
    nulls: HashSet<String>,
}

/// The limit on [`path_bytes`] for a manifest that is sent to the exporter. A large DaemonSet has a tenth of this.
const MAX_PATH_BYTES: usize = 4 << 20;

/// An upper bound on the total length of the paths of all fields, where `above` is the length of the path to `value`.
/// Merging builds every path as a string, so a name of 1 kB above 1,000 fields costs 1 MB.
fn path_bytes(value: &Value, above: usize) -> usize {
    // A list item's path contains its merge key, which may be any of its strings, so we assume the longest.
    let longest_text = |item: &Value| {
        let texts = item.as_object().into_iter().flat_map(|fields| fields.values().filter_map(Value::as_str));
        texts.map(str::len).max().unwrap_or(0)
    };
    let below: usize = match value {
        Value::Object(fields) => fields.iter().map(|(name, field)| path_bytes(field, above + name.len() + 1)).sum(),
        Value::Array(items) => items.iter().map(|item| path_bytes(item, above + longest_text(item) + 2)).sum(),
        _ => 0,
    };
    above + below
}

impl TryFrom<SentManifest> for Manifest {
    type Error = anyhow::Error;

    fn try_from(SentManifest { json, nulls }: SentManifest) -> Result<Self> {
        let text = |field: &str| shorten(json[field].as_str().unwrap_or_default());
        let kind = Endpoint::recognise(&text("apiVersion"), &text("kind"));
        let kind = kind.ok_or_else(|| anyhow!("unknown kind {:?}", text("kind")))?;
        ensure!(path_bytes(&json, 0) <= MAX_PATH_BYTES, "a {kind} has too many fields, or names that are too long");
        let manifest = Manifest::new(kind, json, "default", &mut Vec::new())?;
        Ok(Manifest { nulls, ..manifest.ok_or_else(|| anyhow!("a {kind} that has no effect"))? })
    }
}

impl Manifest {
    /// Checks and decodes one object. `namespace` is the default for an object that states none. Returns `None` if the
    /// decoder ignores the object, as it does a VPA for a Deployment.
    pub(super) fn new(
        kind: Kind,
        mut json: Value,
        namespace: &str,
        warnings: &mut Vec<String>,
    ) -> Result<Option<Self>> {
        let mut nulls = HashSet::default();
        Child::root(&json["spec"]).walk(&mut |field| {
            if field.value.is_null() {
                nulls.insert(field.path.clone());
            }
        });
        drop_nulls(&mut json);
        let Some(name) = json["metadata"]["name"].as_str().map(shorten) else {
            bail!("a {kind} has no metadata.name, or one that is not a string");
        };
        let about = |text: &str| format!("{kind} {name}: {text}");
        if kind.is_namespaced() {
            if json["metadata"].get("namespace").is_none_or(|namespace| namespace == "") {
                json["metadata"]["namespace"] = namespace.into();
            }
        } else if let Some(metadata) = json["metadata"].as_object_mut() {
            metadata.remove("namespace");
        }
        let current = Endpoint::of(kind).api_version();
        let stated = json["apiVersion"].as_str().unwrap_or_default().to_owned();
        if kind == Kind::DaemonSet && stated != current && json["spec"].is_object() {
            warnings.push(about(&upgrade(&mut json["spec"], &stated)));
        }
        json["apiVersion"] = current.into();
        for warning in strict::check(kind, &json).map_err(|error| anyhow!(about(&error)))? {
            warnings.push(about(&warning));
        }
        if kind == Kind::DaemonSet
            && let Some(warning) = validate::daemonset(&json["spec"]).map_err(|error| anyhow!(about(error)))?
        {
            warnings.push(about(warning));
        }
        match Decoder::default().decode(kind, json.to_string().as_bytes()) {
            Change::Put(Object::Unreadable(unreadable)) => bail!(about(&unreadable.error)),
            Change::Put(object) => Ok(Some(Manifest { object, json, nulls })),
            Change::Remove(..) => Ok(None),
        }
    }
}

fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            for field in fields.values_mut() {
                drop_nulls(field);
            }
        }
        Value::Array(items) => {
            items.retain(|item| !item.is_null());
            for item in items {
                drop_nulls(item);
            }
        }
        _ => {}
    }
}

/// Applies the defaults of a DaemonSet API that no cluster serves any more, and returns the warning.
fn upgrade(spec: &mut Value, api_version: &str) -> String {
    let mut warning = format!("apiVersion {api_version:?} is not served any more; write apps/v1 before applying");
    if let Some(fields) = spec.as_object_mut() {
        fields.remove("templateGeneration");
    }
    if spec["selector"].is_null() {
        spec["selector"] = json!({"matchLabels": spec["template"]["metadata"]["labels"]});
    }
    let settable = spec.get("updateStrategy").is_none_or(Value::is_object);
    if api_version == "extensions/v1beta1" && settable && spec["updateStrategy"]["type"].is_null() {
        spec["updateStrategy"]["type"] = "OnDelete".into();
        warning += ". Its default update strategy, OnDelete, is assumed";
    }
    warning
}

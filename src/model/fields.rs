//! A DaemonSet's spec as a tree of fields, for predicting what an apply does, and the managers that own those fields.
//!
//! A path reads `template.spec.containers[agent].image`, and starts at the DaemonSet's `spec`.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{HashMap, Text};

/// A value that may be a secret is replaced by this prefix and its checksum.
pub const CHECKSUM: &str = "checksum:";

/// Part of a spec as JSON, without default values or secrets. It is stored as text, which takes a twentieth of the
/// memory of a parsed tree.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Fields(Text);

impl Fields {
    pub fn of(value: &Value) -> Fields {
        if value.is_null() { Fields::default() } else { Fields(value.to_string().into()) }
    }

    /// Parses the JSON. `None` if the fields were not kept, as for a ControllerRevision.
    pub fn parse(&self) -> Option<Value> {
        serde_json::from_str(&self.0).ok()
    }
}

/// How the DaemonSet was last applied, which is how we expect it to be applied next.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ApplyMethod {
    ServerSide,
    /// A three-way merge with the last applied configuration.
    ClientSide,
    /// A three-way merge with the release's previous manifest, which is in a Secret that we do not read.
    HelmClientSide,
    #[default]
    Unknown,
}

impl ApplyMethod {
    pub fn is_three_way(self) -> bool {
        matches!(self, ApplyMethod::ClientSide | ApplyMethod::HelmClientSide)
    }
}

/// Who applies the DaemonSet, and which of its fields the next apply would leave alone.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub struct Ownership {
    pub method: ApplyMethod,
    /// The applier's field manager. Empty without managed fields.
    pub applier: String,
    /// The paths that stay when a manifest leaves them out, each with the manager that set it, if that is known.
    pub surviving: BTreeMap<String, String>,
}

/// A field of a map, or an item of a list whose items are merged one by one.
pub struct Child<'a> {
    pub path: String,
    /// The field's name. For an item of a list, this is the name of the list.
    pub name: &'a str,
    pub value: &'a Value,
}

/// The field by which the items of this list are told apart. Other lists are replaced whole.
pub fn merge_key(list: &str) -> Option<&'static str> {
    match list {
        "containers" | "initContainers" | "env" | "volumes" => Some("name"),
        "imagePullSecrets" | "schedulingGates" | "resourceClaims" => Some("name"),
        "volumeMounts" => Some("mountPath"),
        "volumeDevices" => Some("devicePath"),
        "ports" => Some("containerPort"),
        "hostAliases" => Some("ip"),
        "topologySpreadConstraints" => Some("topologyKey"),
        _ => None,
    }
}

/// Whether server-side apply takes this map as one value.
pub fn is_atomic(name: &str) -> bool {
    matches!(
        name,
        "nodeSelector"
            | "labelSelector"
            | "requiredDuringSchedulingIgnoredDuringExecution"
            | "secretKeyRef"
            | "configMapKeyRef"
            | "fieldRef"
            | "resourceFieldRef"
    )
}

impl<'a> Child<'a> {
    pub fn root(spec: &'a Value) -> Child<'a> {
        Child { path: String::new(), name: "spec", value: spec }
    }

    pub fn is_leaf(&self) -> bool {
        match self.value {
            Value::Object(fields) => fields.is_empty(),
            Value::Array(_) => merge_key(self.name).is_none(),
            _ => true,
        }
    }

    /// The fields of a map, or the items of a list that has a merge key. A leaf has no children.
    pub fn children(&self) -> Vec<Child<'a>> {
        match (self.value, merge_key(self.name)) {
            (Value::Object(fields), _) => {
                let dot = if self.path.is_empty() { "" } else { "." };
                let child =
                    |(name, value): (&'a String, _)| Child { path: format!("{}{dot}{name}", self.path), name, value };
                fields.iter().map(child).collect()
            }
            (Value::Array(items), Some(key)) => self.items(items, key),
            _ => Vec::new(),
        }
    }

    fn items(&self, items: &'a [Value], key: &str) -> Vec<Child<'a>> {
        let mut occurrences = HashMap::<String, usize>::default();
        let mut children = Vec::new();
        for value in items {
            let mut id = value[key].as_str().map_or_else(|| value[key].to_string(), String::from);
            if let Some(protocol) = value["protocol"].as_str().filter(|protocol| !matches!(*protocol, "" | "TCP")) {
                id = format!("{id}/{protocol}");
            }
            // The API server lets an environment variable be given twice.
            let occurrence = occurrences.entry(id.clone()).or_default();
            *occurrence += 1;
            if *occurrence > 1 {
                id = format!("{id} ({occurrence})");
            }
            children.push(Child { path: format!("{}[{id}]", self.path), name: self.name, value });
        }
        children
    }

    /// Calls `visit` for every descendant, parents before their children.
    pub fn walk(&self, visit: &mut impl FnMut(&Child)) {
        for child in self.children() {
            visit(&child);
            child.walk(visit);
        }
    }
}

/// Whether `path` is `ancestor`, or lies below it.
pub fn is_within(path: &str, ancestor: &str) -> bool {
    path.strip_prefix(ancestor).is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
}

/// The items of a list that may be absent.
pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

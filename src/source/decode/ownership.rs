//! Works out who applies a DaemonSet and how, and which of its fields would survive applying a manifest that omits
//! them. The evidence is its managed fields and its last applied configuration.

use serde_json::Value;

use crate::model::*;

const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
const CLIENT_SIDE_KUBECTL: &str = "kubectl-client-side-apply";
const RESTARTED_AT: &str = "template.metadata.annotations.kubectl.kubernetes.io/restartedAt";

/// An entry of `managedFields`.
struct Manager<'a> {
    name: &'a str,
    applies: bool,
    time: &'a str,
    /// The selector is immutable, so a manager that owns it created the object or applies the whole of it.
    owns_selector: bool,
    /// The paths of the leaf fields of the spec that this manager owns.
    leaves: HashSet<String>,
}

/// Derives the [`Ownership`] from a DaemonSet's `metadata`, and its `spec` as normalised for [`Fields`].
pub fn of(metadata: &Value, spec: &Value) -> Ownership {
    let root = Child::root(spec);
    let entries = items(&metadata["managedFields"]).iter().filter(|entry| entry["subresource"].is_null());
    let managers: Vec<_> = entries.map(|entry| Manager::new(entry, &root)).collect();
    let annotations = &metadata["annotations"];
    let last_applied = annotations[LAST_APPLIED].as_str().and_then(|text| serde_json::from_str::<Value>(text).ok());
    let is_of_helm = annotations["meta.helm.sh/release-name"].is_string();

    let may_be_applier =
        |manager: &&Manager| manager.owns_selector || (manager.name == CLIENT_SIDE_KUBECTL && !is_of_helm);
    let applier = managers.iter().filter(may_be_applier).max_by_key(|manager| (manager.time, manager.applies));
    let method = match applier {
        Some(applier) if applier.applies => ApplyMethod::ServerSide,
        Some(_) if is_of_helm => ApplyMethod::HelmClientSide,
        _ if last_applied.is_some() && !is_of_helm => ApplyMethod::ClientSide,
        _ => ApplyMethod::Unknown,
    };
    let name = applier.map_or("", |manager| manager.name);
    let (own, others): (Vec<_>, Vec<_>) =
        managers.iter().partition(|manager| manager.name == name || takes_over(name, manager.name));

    let mut last_applied_paths = HashSet::default();
    if let Some(object) = &last_applied {
        Child::root(&object["spec"]).walk(&mut |field| _ = last_applied_paths.insert(field.path.clone()));
    }
    let mut ownership = Ownership { method, applier: printable(name).into(), ..Ownership::default() };
    root.walk(&mut |field| {
        let other = others.iter().find(|manager| manager.leaves.contains(&field.path));
        let survives = match method {
            ApplyMethod::ClientSide => !last_applied_paths.contains(&field.path),
            ApplyMethod::ServerSide => field.is_leaf() && (other.is_some() || !owns_any(&own, field)),
            _ if applier.is_some() => !owns_any(&own, field),
            // The applier is unknown. Only the annotation of `kubectl rollout restart` is sure to be in no manifest.
            _ => field.path == RESTARTED_AT,
        };
        if survives {
            ownership.surviving.insert(field.path.clone(), printable(other.map_or("", |manager| manager.name)).into());
        }
    });
    ownership
}

/// Whether `applier` takes over the fields of the manager `other`. Flux does so to undo edits made with kubectl.
fn takes_over(applier: &str, other: &str) -> bool {
    applier == "kustomize-controller" && (other.starts_with("kubectl") || other == "before-first-apply")
}

/// Whether one of the managers owns the field, or one below it.
fn owns_any(managers: &[&Manager], field: &Child) -> bool {
    if field.is_leaf() {
        return managers.iter().any(|manager| manager.leaves.contains(&field.path));
    }
    field.children().iter().any(|child| owns_any(managers, child))
}

impl<'a> Manager<'a> {
    fn new(entry: &'a Value, root: &Child) -> Manager<'a> {
        let owned = &entry["fieldsV1"]["f:spec"];
        let mut leaves = HashSet::default();
        collect_leaves(root, owned, &mut leaves);
        Manager {
            name: entry["manager"].as_str().unwrap_or_default(),
            applies: entry["operation"] == "Apply",
            time: entry["time"].as_str().unwrap_or_default(),
            owns_selector: !owned["f:selector"].is_null(),
            leaves,
        }
    }
}

/// Adds the paths of the owned leaves at or below `field`. `owned` is the part of a `FieldsV1` that describes `field`.
fn collect_leaves(field: &Child, owned: &Value, leaves: &mut HashSet<String>) {
    let Value::Object(owned) = owned else { return };
    if field.is_leaf() {
        leaves.insert(field.path.clone());
    } else if is_atomic(field.name) && owned.is_empty() {
        field.walk(&mut |below| _ = leaves.insert(below.path.clone()));
    } else if field.value.is_object() {
        for child in field.children() {
            if let Some(owned) = owned.get(&format!("f:{}", child.name)) {
                collect_leaves(&child, owned, leaves);
            }
        }
    } else {
        // An item's key holds the fields that identify it, such as k:{"name":"main"}.
        let parsed = |(key, owned): (&String, _)| Some((serde_json::from_str(key.strip_prefix("k:")?).ok()?, owned));
        let owned_items: Vec<(Value, &Value)> = owned.iter().filter_map(parsed).collect();
        for item in field.children() {
            if let Some((_, owned)) = owned_items.iter().find(|(key, _)| identifies(key, item.value)) {
                collect_leaves(&item, owned, leaves);
            }
        }
    }
}

/// Whether a list item has every field of `key`. A port's key always has a protocol, but normalising removes `TCP`.
fn identifies(key: &Value, item: &Value) -> bool {
    let mut fields = key.as_object().into_iter().flatten();
    fields.all(|(name, value)| item[name] == *value || (value == "TCP" && item[name].is_null()))
}

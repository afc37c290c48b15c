//! Lists the fields in which two versions of a DaemonSet differ, without showing values that may be secret.

use serde::Serialize;
use serde_json::Value;

use crate::model::*;

const LONGEST_VALUE: usize = 60;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Difference {
    /// The field's path, starting below the DaemonSet's `spec`.
    pub field: String,
    /// `None` where the field is absent or has its default.
    pub before: Option<String>,
    pub after: Option<String>,
}

/// A field of the live DaemonSet that the manifest omits, and that applying the manifest keeps.
#[derive(Debug, Serialize)]
pub struct SurvivingField {
    pub field: String,
    pub value: String,
    /// The field manager. Empty if it is not known.
    pub set_by: String,
}

/// The differences in the spec. Empty if either DaemonSet is from a snapshot of format 1, which does not keep the
/// fields.
pub(super) fn between(before: &DaemonSet, after: &DaemonSet) -> Vec<Difference> {
    let mut found = Vec::new();
    if let (Some(before), Some(after)) = (before.spec_fields(), after.spec_fields()) {
        compare(Some(&Child::root(&before)), Some(&Child::root(&after)), &mut found);
    }
    found
}

/// The fields that `merged` has taken over from `live`, and that are not in the manifest, `written`.
pub(super) fn surviving(live: &DaemonSet, written: &DaemonSet, merged: &DaemonSet) -> Vec<SurvivingField> {
    let survivor = |Difference { field, after, .. }| {
        let set_by = manager_of(&live.ownership, &field).unwrap_or_default().to_owned();
        Some(SurvivingField { field, value: after?, set_by })
    };
    between(written, merged).into_iter().filter_map(survivor).collect()
}

/// The field manager, other than the one that applies the manifest, that has set the field or a part of it.
pub(super) fn manager_of<'a>(ownership: &'a Ownership, field: &str) -> Option<&'a str> {
    let mut within = ownership.surviving.iter().filter(|(path, _)| is_within(path, field));
    within.find(|(_, manager)| !manager.is_empty()).map(|(_, manager)| &**manager)
}

fn compare(before: Option<&Child>, after: Option<&Child>, found: &mut Vec<Difference>) {
    let Some(either) = before.or(after) else { return };
    if before.map(|child| child.value) == after.map(|child| child.value) {
        return;
    }
    let is_whole_item = either.path.ends_with(']') && (before.is_none() || after.is_none());
    let (old, new) = (before.map(Child::children).unwrap_or_default(), after.map(Child::children).unwrap_or_default());
    if is_whole_item || (old.is_empty() && new.is_empty()) {
        let shown = |side: Option<&Child>| side.map(|child| shown(child.value));
        found.push(Difference { field: either.path.clone(), before: shown(before), after: shown(after) });
        return;
    }
    let so_far = found.len();
    let old_by_path: HashMap<&str, &Child> = old.iter().map(|child| (&*child.path, child)).collect();
    let new_paths: HashSet<&str> = new.iter().map(|child| &*child.path).collect();
    for child in &new {
        compare(old_by_path.get(&*child.path).copied(), Some(child), found);
    }
    for child in old.iter().filter(|child| !new_paths.contains(&*child.path)) {
        compare(Some(child), None, found);
    }
    // The values differ although no child does, so the items of a list have been reordered.
    if found.len() == so_far {
        let (before, after) = (Some("(one order)".into()), Some("(another order)".into()));
        found.push(Difference { field: either.path.clone(), before, after });
    }
}

fn shown(value: &Value) -> String {
    let text = value.as_str().map_or_else(|| value.to_string(), String::from);
    if text.contains(CHECKSUM) || (text.len() > LONGEST_VALUE && !value.is_string()) {
        "(not shown)".into()
    } else {
        text
    }
}

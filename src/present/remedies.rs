//! Remedies, each with the command or the YAML that applies it.

use serde_json::{Value, json};

use super::{
    commands,
    document::{Document, Page, Tone},
    render::yaml,
};
use crate::{
    model::*,
    simulate::remedies::{Remedy, RemedyKind},
};

/// `is_planned` says that the DaemonSet is still a manifest, which is then the thing to change.
pub fn write(doc: &mut Document, of: &Key, remedies: &[Remedy], is_planned: bool) {
    if !remedies.is_empty() {
        doc.heading("What to do");
    }
    let has_command = |remedy| commands::for_remedy(of, remedy, &doc.target).is_some();
    if doc.target.may_lead_elsewhere && !is_planned && remedies.iter().any(has_command) {
        doc.paragraph(Tone::Faint, commands::CHECK_CONTEXT);
    }
    let mut has_offered_a_class = false;
    for remedy in remedies {
        if remedy.kind == RemedyKind::RaisePriority {
            // Only the lowest sufficient PriorityClass is shown, since a higher one places no more pods.
            if has_offered_a_class && !doc.shows_all() {
                continue;
            }
            has_offered_a_class = true;
        }
        doc.item(Tone::Plain, &remedy.summary);
        doc.links("Nodes:", Page::Node, &remedy.nodes);
        if !remedy.victims.is_empty() {
            doc.detail(format!("Evicts: {}", doc.names(&remedy.victims)));
        }
        how_to_apply(doc, of, remedy, is_planned);
    }
}

fn how_to_apply(doc: &mut Document, of: &Key, remedy: &Remedy, is_planned: bool) {
    if let Some(manifest) = &remedy.manifest {
        let is_optional = remedy.patch.is_some();
        if is_optional {
            doc.detail("If your cluster needs that quota, create it first:");
        }
        doc.code("yaml", &yaml(manifest));
        if is_optional {
            doc.detail("Then change the DaemonSet:");
        }
    }
    match (&remedy.patch, commands::for_remedy(of, remedy, &doc.target)) {
        (Some(patch), command) if is_planned || command.is_none() => {
            if patch.is_array() {
                doc.detail("Add this entry to the tolerations that it has. As the whole list, it would replace them.");
            }
            doc.code("yaml", &yaml(&as_manifest(patch)));
        }
        (_, Some(command)) => doc.code("sh", &command),
        (_, None) => {}
    }
}

/// The part of a manifest that a patch sets. Our only JSON patch adds a toleration.
fn as_manifest(patch: &Value) -> Value {
    if patch.is_array() {
        json!({"spec": {"template": {"spec": {"tolerations": [patch[0]["value"]]}}}})
    } else {
        patch.clone()
    }
}

//! Writes the section "Worth changing".

use super::{
    commands::{self, shell_word},
    document::{Document, Page, Tone},
    render::yaml,
};
use crate::simulate::suggestions::Suggestion;

/// How many of a suggestion's DaemonSets have their command printed, without `--all`.
const MAX_COMMANDS: usize = 5;

pub fn write(doc: &mut Document, suggestions: &[Suggestion]) {
    doc.section("Worth changing", |doc| {
        let has_command =
            |suggestion: &Suggestion| suggestion.remedies.iter().any(|(_, remedy)| remedy.managed_by.is_none());
        if doc.target.may_lead_elsewhere && suggestions.iter().any(has_command) {
            doc.paragraph(Tone::Faint, commands::CHECK_CONTEXT);
        }
        doc.list(suggestions, one);
    });
}

fn one(doc: &mut Document, suggestion: &Suggestion) {
    doc.item(Tone::Warning, format!("{}.", suggestion.title));
    doc.detail(format!("Why: {}", suggestion.evidence));
    doc.detail(format!("Change: {}", suggestion.change));
    doc.detail(format!("Effect: {}", suggestion.effect));
    doc.links("Pool:", Page::Pool, &suggestion.nodepool);
    if let (Some(class), Some((key, _))) = (&suggestion.manifest, suggestion.remedies.first()) {
        let name = shell_word(class["metadata"]["name"].as_str().unwrap_or_default());
        doc.detail("Save this as class.yaml. The first command tries it, and the second creates it.");
        doc.code("yaml", &yaml(class));
        let plan = format!(
            "{} plan {} --priority-class {name} -f class.yaml",
            doc.target.for_asking(),
            shell_word(&key.to_string())
        );
        doc.code("sh", &format!("{plan}\n{} apply -f class.yaml", doc.target.kubectl()));
    }
    let shown = if doc.shows_all() { usize::MAX } else { MAX_COMMANDS };
    for (key, remedy) in suggestion.remedies.iter().take(shown) {
        match (&remedy.managed_by, commands::for_remedy(key, remedy, &doc.target)) {
            (_, Some(command)) => doc.code("sh", &command),
            // The line on the effect already names the manager.
            (Some(_), _) if suggestion.effect == remedy.summary => {}
            (Some(manager), _) => {
                doc.detail(format!("{key} is managed by {manager}. Make the change {}.", manager.place()))
            }
            (None, None) => {}
        }
    }
    if suggestion.remedies.len() > shown {
        doc.cut(format!("... and {} more DaemonSets.", suggestion.remedies.len() - shown));
    }
}

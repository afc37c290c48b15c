//! Writes one finding: its description, its nodes and its alert.

use super::document::{Block, Document, Page, Tone};
use crate::{model::*, report::Alert};

pub fn tone(alert: &Alert) -> Tone {
    if alert.severity == Severity::Critical { Tone::Bad } else { Tone::Warning }
}

pub fn write(doc: &mut Document, alert: &Alert, now: Time) {
    doc.item(tone(alert), &alert.description);
    details(doc, alert, now);
}

/// Writes the lines that follow a finding's description.
pub fn details(doc: &mut Document, alert: &Alert, now: Time) {
    doc.links("Nodes:", Page::Node, &alert.nodes);
    if !alert.in_common.is_empty() {
        doc.detail(format!("They differ from the nodes where it works by: {}.", all_of(&alert.in_common)));
    }
    doc.blocks.push(Block::Alert(alert.name, status(alert, now)));
}

/// Such as "critical, for 42 min".
pub fn status(alert: &Alert, now: Time) -> String {
    let lasted = if alert.since < now { format!(", for {}", age(now - alert.since)) } else { String::new() };
    format!("{}{lasted}", alert.severity)
}

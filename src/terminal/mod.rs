//! Presents Reports, plans and explanations to people. The status page shows the same documents as HTML.

pub mod daemonset;
mod document;
pub mod node;
pub mod nodepool;
mod parts;
pub mod plan;
mod progress;
pub mod render;
pub mod report;

pub use document::{Block, Document, Row, Tone, link};
pub use progress::Spinner;

pub const DEMO_NOTICE: &str = "This is demo data: a made-up cluster.";

/// Writes a line to standard error. Unlike `eprintln!`, it does not panic if nobody listens.
pub fn note(line: &str) {
    use std::io::Write;
    writeln!(std::io::stderr(), "{}", crate::model::printable(line)).ok();
}

pub fn yaml(value: &serde_json::Value) -> String {
    // JSON is YAML too.
    serde_saphyr::to_string(value).unwrap_or_else(|_| format!("{value:#}\n"))
}

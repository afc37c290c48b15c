//! Presents Reports, plans and explanations. Each becomes one [`Document`], which is written as terminal text or
//! Markdown here, and as HTML by the status page.

pub mod commands;
pub mod daemonset;
mod document;
pub mod json;
pub mod labels;
pub mod node;
pub mod nodepool;
mod parts;
pub mod plan;
pub mod render;
pub mod report;

pub use document::{Block, DEMO_NOTICE, Document, Row, Tone, link};
pub use parts::in_common;

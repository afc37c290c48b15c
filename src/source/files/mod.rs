//! Reads manifests, snapshots and settings from files, and writes snapshots.

mod document;
mod dump;
mod input;
mod json;
pub mod manifest;
mod manifest_object;
mod missing;
mod settings;
pub mod snapshot;
mod snapshot_writer;
mod strict;
mod text;
mod transcode;
mod validate;
mod yaml;

pub use settings::settings;
pub use strict::likely_mistake;
pub use text::secret;

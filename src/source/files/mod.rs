//! Reads the files that people hand us, and writes snapshots.

mod input;
mod json;
pub mod manifest;
pub mod snapshot;
mod strict;
mod text;
mod validate;
mod yaml;

pub use strict::likely_slip;
pub use text::secret;

/// Reads a small YAML file of settings.
pub fn settings(path: &std::path::Path) -> anyhow::Result<serde_json::Value> {
    let mut input = input::Input::open(path)?;
    let documents = input.text(input::MIB, "a settings file").map_err(Into::into);
    let mut repeats = Vec::new();
    let documents = documents.and_then(|text| yaml::documents(&text, &mut repeats));
    let mut documents = documents.map_err(|error| anyhow::anyhow!("{}: {error}", input.name))?;
    if let Some((repeat, _)) = repeats.first().and_then(|warning| warning.split_once(';')) {
        anyhow::bail!("{}: {repeat}; keep one", input.name);
    }
    documents.retain(|document| !document.is_null());
    anyhow::ensure!(documents.len() < 2, "{}: it holds more than one YAML document", input.name);
    Ok(documents.pop().unwrap_or_default())
}

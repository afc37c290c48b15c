//! Finds the one DaemonSet that `pace` is to work on in a file.

use std::path::PathBuf;

use anyhow::{Result, bail};
use clap::Args;
use serde_json::Value;

use super::configuration::used_by;
use crate::{
    actions::pace::WholeDaemonSet,
    cli::{scope::not_found, stderr::note},
    model::*,
    source::files::manifest::{Manifest, Reading},
};

#[derive(Args)]
pub struct ManifestFlags {
    /// Manifests that hold the DaemonSet; - is standard input. Their other objects are not applied
    #[arg(short, long, value_name = "FILE")]
    filename: Option<PathBuf>,
    /// Which DaemonSet, if they hold several
    #[arg(id = "chosen", long = "daemonset", value_name = "[NS/]NAME", requires = "filename")]
    chosen: Option<String>,
}

impl ManifestFlags {
    /// Reads the DaemonSet from the manifests, or returns `None` without `-f`. `configuration` is set to the manifests'
    /// ConfigMaps and Secrets that its pod uses.
    pub fn read(&self, namespace: &str, configuration: &mut Vec<Value>) -> Result<Option<WholeDaemonSet>> {
        let Some(path) = &self.filename else { return Ok(None) };
        let read =
            Reading { kinds: &[Kind::DaemonSet], namespace }.read_with_configuration(std::slice::from_ref(path))?;
        for warning in &read.warnings {
            note(&format!("warning: {warning}"));
        }
        let key = |manifest: &Manifest| manifest.object.identity().1;
        let is_chosen = |manifest: &Manifest| {
            self.chosen.as_ref().is_none_or(|name| *name == key(manifest).to_string() || key(manifest).name == *name)
        };
        let (mut chosen, others): (Vec<_>, Vec<_>) = read.items.into_iter().partition(is_chosen);
        match (&chosen[..], &self.chosen) {
            ([_], _) => {}
            ([], Some(name)) if !others.is_empty() => {
                bail!(not_found("DaemonSet", name, others.iter().map(|manifest| key(manifest).to_string()).collect()))
            }
            ([], _) => bail!("the manifests hold no DaemonSet"),
            _ => {
                bail!("pace takes one DaemonSet at a time; choose with --daemonset: {}", all_of(chosen.iter().map(key)))
            }
        }

        let (first_few, of_other_kinds) = read.passed_over;
        if of_other_kinds + others.len() > 0 {
            let names = others
                .iter()
                .map(|manifest| format!("DaemonSet {}", key(manifest).name))
                .chain(first_few.iter().cloned());
            let more = if of_other_kinds > first_few.len() { " and more" } else { "" };
            note(&format!("warning: pace does not apply {}{more}; apply first what the new pod needs", all_of(names)));
        }
        let Manifest { json, nulls, .. } = chosen.remove(0);
        *configuration = used_by(&json, read.configuration, namespace);
        Ok(Some(WholeDaemonSet { nulls, ..WholeDaemonSet::of(json)? }))
    }
}

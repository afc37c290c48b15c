//! The flags that say where the cluster comes from.

use std::{path::PathBuf, time::Duration};

use anyhow::{Result, bail, ensure};
use clap::Args;

use super::{progress::Spinner, stderr::note, values::positive_duration};
use crate::{
    model::*,
    present::commands::{Target, shell_word},
    source::{
        Loaded,
        api::{self, Api},
        demo,
        files::{
            manifest::{Manifests, Reading},
            snapshot,
        },
    },
};

#[derive(Args)]
#[command(next_help_heading = "Cluster")]
pub struct SourceFlags {
    /// The kubeconfig to use [default: $KUBECONFIG, ~/.kube/config, or the pod's service account]
    #[arg(long, global = true, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context to use
    #[arg(long, global = true, value_name = "NAME")]
    context: Option<String>,
    /// Read the cluster from a snapshot, or from the output of kubectl get or cluster-info dump. It may be a folder or
    /// gzipped, and - is standard input. Repeatable
    #[arg(long, global = true, value_name = "FILE")]
    pub snapshot: Vec<PathBuf>,
    /// Use a made-up cluster, to try things out
    #[arg(long, global = true)]
    pub demo: bool,
    /// A file or folder of NodePoolTemplates, in addition to the cluster's. Repeatable
    #[arg(long, global = true, value_name = "PATH")]
    nodepool_templates: Vec<PathBuf>,
    /// How long to wait for the API server. Retry pauses, other deadlines and the default --lease-duration grow with it
    #[arg(long = "kube.timeout", global = true, hide_short_help = true)]
    #[arg(value_name = "DURATION", default_value = "30s", value_parser = positive_duration)]
    pub timeout: Duration,
}

impl SourceFlags {
    /// Connects to the API server. Returns `None` if the cluster comes from a snapshot or the demo.
    pub async fn connect(&self) -> Result<Option<Api>> {
        ensure!(!self.demo || self.snapshot.is_empty(), "--demo and --snapshot exclude each other; give one of them");
        if self.demo || !self.snapshot.is_empty() {
            return Ok(None);
        }
        api::connect(self.kubeconfig.as_deref(), self.context.as_deref(), self.timeout).await.map(Some)
    }

    /// Returns a given flag that makes the command read its own input. Such a flag conflicts with `--exporter`, since
    /// the exporter answers from the cluster that it watches.
    pub fn flag_conflicting_with_exporter(&self) -> Option<&'static str> {
        let given = [
            ("--demo", self.demo),
            ("--snapshot", !self.snapshot.is_empty()),
            ("--nodepool-templates", !self.nodepool_templates.is_empty()),
        ];
        given.into_iter().find(|(_, is_given)| *is_given).map(|(flag, _)| flag)
    }

    /// Reads the cluster once, and prints a note on standard error about anything that could not be read.
    pub async fn load(&self, api: Option<&Api>) -> Result<Loaded> {
        let templates = self.pool_templates()?;
        let spinner = Spinner::start();
        let progress = |kind, objects| spinner.update(kind, objects);
        let mut loaded = match api {
            Some(api) => api::load(api, &progress).await?,
            None if self.demo => demo::load(),
            None => snapshot::load(&self.snapshot, &progress)?,
        };
        drop(spinner);
        for template in templates.items {
            loaded.cluster.put(template.object);
        }
        loaded.notes.extend(loaded.cluster.describe_unreadable());
        for text in &loaded.notes {
            note(&format!("note: {text}"));
        }
        loaded.notes.extend(templates.warnings);
        Ok(loaded)
    }

    /// Reads the files of `--nodepool-templates`, and prints their warnings. The templates are moved to the namespace
    /// [`FROM_FILE`], to keep them apart from the cluster's.
    pub fn pool_templates(&self) -> Result<Manifests> {
        let mut read = Reading { kinds: &[Kind::PoolTemplate], namespace: "" }.read(&self.nodepool_templates)?;
        if read.items.is_empty() && !self.nodepool_templates.is_empty() {
            bail!("--nodepool-templates holds no NodePoolTemplate of {}", pool_template::GROUP);
        }
        for item in &mut read.items {
            let Object::PoolTemplate(template) = &mut item.object else { continue };
            (template.key.namespace, template.stored) = (FROM_FILE.into(), None);
            item.json["metadata"]["namespace"] = FROM_FILE.into();
            if let Err(error) = &template.spec {
                read.warnings.push(format!("NodePoolTemplate {} is not used: {error}", template.key.name));
            }
        }
        for text in &read.warnings {
            note(&format!("warning: {text}"));
        }
        Ok(read)
    }

    /// Collects the flags that a suggested command must repeat in order to reach the same cluster.
    pub fn target(&self, program: &'static str) -> Target {
        let flag = |name: &str, path: &PathBuf| format!("--{name} {}", shell_word(&path.to_string_lossy()));
        let mut source_flags = if self.demo { vec!["--demo".to_owned()] } else { Vec::new() };
        source_flags.extend(self.snapshot.iter().map(|file| flag("snapshot", file)));
        source_flags.extend(self.nodepool_templates.iter().map(|file| flag("nodepool-templates", file)));
        let is_live = !self.demo && self.snapshot.is_empty();
        Target {
            program: program.into(),
            kubeconfig: self.kubeconfig.as_ref().map(|file| file.to_string_lossy().into_owned()),
            context: self.context.clone(),
            source_flags,
            exporter_flags: Vec::new(),
            is_live,
            may_lead_elsewhere: !is_live,
        }
    }
}

//! The flags of `plan`, and the manifests that they name.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::{ArgGroup, Args};

use super::{
    deletions, edit,
    question::{KINDS, PlanQuestion},
};
use crate::{
    cli::{fail_on::FailOn, output::OutputFlags, run_flags::EvictionFlags, stderr::note},
    source::files::manifest::Reading,
};

#[derive(Args)]
#[command(group = ArgGroup::new("what").required(true).multiple(true).args(["filename", "daemonset", "delete"]))]
pub struct PlanFlags {
    /// A file or folder of manifests; - is standard input. Repeatable
    #[arg(short, long, value_name = "PATH")]
    pub filename: Vec<PathBuf>,
    /// A DaemonSet in the cluster, to plan a change without a file
    #[arg(value_name = "NS/NAME", requires = "edit")]
    daemonset: Option<String>,
    #[command(flatten)]
    edit: edit::EditFlags,
    #[command(flatten)]
    deletions: deletions::DeletionFlags,
    /// Let the API server try the change and a pod without storing them. This shows what admission webhooks do
    #[arg(long)]
    pub server_dry_run: bool,
    /// Judge the change as it goes if make-room evicts pods for it, and list those evictions
    #[arg(long)]
    make_room: bool,
    /// What makes the exit status 1; separate several by commas
    #[arg(long, value_name = "WHAT", value_delimiter = ',', default_value = "blocked")]
    fail_on: Vec<FailOn>,
    /// Pass if the manifests hold no DaemonSet
    #[arg(long)]
    allow_empty: bool,
    #[command(flatten)]
    eviction: EvictionFlags,
    #[command(flatten)]
    pub output: OutputFlags,
}

impl PlanFlags {
    /// Reads the manifests, and combines them with the flags. `namespace` is the default for manifests that state none.
    pub fn into_question(self, namespace: &str) -> Result<PlanQuestion> {
        let manifests = Reading { kinds: KINDS, namespace }.read(&self.filename)?;
        for warning in &manifests.warnings {
            note(&format!("warning: {warning}"));
        }
        let PlanFlags { daemonset, edit, deletions, fail_on, allow_empty, make_room, eviction, .. } = self;
        ensure!(make_room || !eviction.are_given(), "the flags for evictions need --make-room");
        let make_room = make_room.then_some(eviction);
        let (manifests, warnings, namespace) = (manifests.items, manifests.warnings, namespace.into());
        let question = PlanQuestion {
            manifests,
            warnings,
            namespace,
            daemonset,
            edit,
            deletions,
            fail_on,
            allow_empty,
            make_room,
        };
        question.check()?;
        Ok(question)
    }
}

//! `plan`.

mod dry_run;
mod edit;

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::{ArgGroup, Args, ValueEnum};

use super::{
    context::{Context, Finding},
    output::OutputFlags,
    stderr::note,
};
use crate::{
    history::History,
    model::*,
    predict::Inputs,
    present,
    simulate::plan::{self, DaemonSetPlan, Edit, Proposal},
    source::{Loaded, files::manifest::Reading},
};

const KINDS: &[Kind] = &[Kind::DaemonSet, Kind::PriorityClass, Kind::LimitRange, Kind::Quota, Kind::RuntimeClass];

#[derive(Args)]
#[command(group = ArgGroup::new("what").required(true).args(["filename", "daemonset"]))]
pub struct PlanFlags {
    /// A file or folder of manifests; - is standard input. Repeatable
    #[arg(short, long, value_name = "PATH")]
    filename: Vec<PathBuf>,
    /// A DaemonSet in the cluster, to plan a change without a file
    #[arg(value_name = "NS/NAME", requires = "edit")]
    daemonset: Option<String>,
    #[command(flatten)]
    edit: edit::EditFlags,
    /// Have the API server admit each pod without storing it, so that webhooks are seen
    #[arg(long)]
    server_dry_run: bool,
    /// What makes the exit status 1. preempts and unknown include blocked
    #[arg(long, value_name = "WHAT", value_delimiter = ',', default_value = "blocked")]
    fail_on: Vec<FailOn>,
    /// Manifests without any DaemonSet are no error
    #[arg(long)]
    allow_empty: bool,
    #[command(flatten)]
    output: OutputFlags,
}

#[derive(Clone, Copy, ValueEnum)]
enum FailOn {
    Blocked,
    Preempts,
    Unknown,
    Herd,
    Removes,
}

impl FailOn {
    fn finds(self, ds: &DaemonSetPlan) -> bool {
        let has = |verdict| ds.verdicts[&verdict] > 0;
        match self {
            _ if ds.change == Edit::Unchanged => false,
            FailOn::Blocked => has(Verdict::Blocked),
            FailOn::Preempts => has(Verdict::Blocked) || has(Verdict::Preempts),
            FailOn::Unknown => has(Verdict::Blocked) || has(Verdict::Unknown),
            FailOn::Herd => ds.herd,
            FailOn::Removes => !ds.removed_pods.is_empty(),
        }
    }
}

pub async fn run(context: &Context, flags: PlanFlags) -> Result<Finding> {
    let piped = flags.filename.iter().chain(&context.source.snapshot).filter(|path| path.as_os_str() == "-");
    ensure!(piped.count() < 2, "standard input can be read only once; put the snapshot or the manifests into a file");
    let api = context.source.connect().await?;
    ensure!(
        api.is_some() || !flags.server_dry_run,
        "--server-dry-run needs a live cluster, not a snapshot or the demo"
    );
    let manifests = Reading { kinds: KINDS, namespace: context.namespace(api.as_ref())? }.read(&flags.filename)?;
    for warning in &manifests.warnings {
        note(&format!("warning: {warning}"));
    }
    let (mut proposed, mut policies) = (Vec::new(), Vec::new());
    for manifest in manifests.items {
        match manifest.object {
            Object::DaemonSet(daemonset) => proposed.push((daemonset, Some(manifest.json))),
            policy => policies.push(policy),
        }
    }
    let has_daemonset = !proposed.is_empty() || flags.daemonset.is_some() || flags.allow_empty;
    ensure!(
        has_daemonset,
        "the manifests hold no DaemonSet; check the path, or pass --allow-empty if that is expected"
    );

    let Loaded { cluster, now, demo, mut notes } = context.source.load(api.as_ref()).await?;
    notes.extend(manifests.warnings);
    let default = context.namespace(api.as_ref())?;
    notes.extend(proposed.iter().filter_map(|(ds, _)| context.warn_of_namesake(&cluster, &ds.key, default)));
    if let Some(name) = &flags.daemonset {
        proposed.push((flags.edit.apply(context.daemonset(&cluster, name)?)?, None));
    }
    let mut proposals = Vec::new();
    for (daemonset, json) in proposed {
        let dry_run = match &api {
            Some(api) if flags.server_dry_run => {
                Some(dry_run::ask(api, &cluster, &policies, &daemonset, json, &flags.edit).await?)
            }
            _ => None,
        };
        proposals.push(Proposal { daemonset, dry_run });
    }
    let (history, settings) = (History::default(), context.settings(None));
    let plan = plan::plan(&Inputs::new(&cluster, &history, &settings, now), policies, proposals);
    flags.output.show(demo, &notes, &present::json::plan(&plan), |doc| present::plan::write(doc, &plan))?;
    Ok(plan.daemonsets.iter().any(|ds| flags.fail_on.iter().any(|what| what.finds(ds))))
}

//! `pace`.

mod preview;

use std::{num::NonZeroUsize, path::PathBuf, time::Duration};

use anyhow::{Result, anyhow, bail};
use clap::{Args, Subcommand};

use super::{
    context::{Context, Finding},
    output::{self, print},
    runtime::interrupted,
    stderr::note,
    values::duration,
};
use crate::{
    actions::pace::{self, CHANGED_BY_OTHERS, Job, PaceOptions, Preview, RunOutcome, WholeDaemonSet},
    history::History,
    model::*,
    predict::Inputs,
    present::{Row, Tone, render},
    source::{Loaded, api::Api, files::manifest::Reading},
};

#[derive(Subcommand)]
pub enum PaceCommand {
    /// Create a DaemonSet behind a gate, and let it onto the nodes batch by batch
    Create {
        /// The manifest of one DaemonSet; - is standard input
        #[arg(short, long, value_name = "FILE")]
        filename: PathBuf,
        #[command(flatten)]
        flags: PaceFlags,
    },
    /// Roll out a new template by deleting outdated pods batch by batch
    Replace {
        /// The manifest of one DaemonSet; - is standard input
        #[arg(short, long, value_name = "FILE", required_unless_present = "daemonset", conflicts_with = "daemonset")]
        filename: Option<PathBuf>,
        /// A DaemonSet that is already on OnDelete
        #[arg(value_name = "NS/NAME")]
        daemonset: Option<String>,
        /// Delete available pods of a DaemonSet that surges, which leaves a gap on each node
        #[arg(long)]
        allow_surge_gap: bool,
        /// Go on if the new template covers more new nodes than one batch
        #[arg(long)]
        allow_burst: bool,
        /// Go on if the new template leaves out nodes that have a pod, which the controller then deletes at once
        #[arg(long)]
        allow_removal: bool,
        #[command(flatten)]
        flags: PaceFlags,
    },
    /// Let a gated DaemonSet onto new nodes batch by batch
    ScaleOut {
        #[arg(value_name = "NS/NAME")]
        daemonset: String,
        /// Keep running, and release nodes as they join
        #[arg(long)]
        follow: bool,
        /// Pace a system-node-critical DaemonSet, which new nodes may need in order to work
        #[arg(long)]
        allow_critical: bool,
        #[command(flatten)]
        flags: PaceFlags,
    },
}

#[derive(Args)]
#[command(next_help_heading = "Pacing")]
pub struct PaceFlags {
    /// Do it. Without this, only print what would be done
    #[arg(short, long)]
    yes: bool,
    /// How many pods start together
    #[arg(long, value_name = "N", default_value = "10")]
    batch: NonZeroUsize,
    /// The least time between two batches
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = duration)]
    interval: Duration,
    /// A pod fails if it is not available this long after its release, on top of minReadySeconds
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = duration)]
    batch_timeout: Duration,
    /// Stop when more pods than this have failed
    #[arg(long, value_name = "N", default_value = "0")]
    max_failures: usize,
    /// Also take nodes on which the new pod would evict others
    #[arg(long)]
    allow_preemption: bool,
    /// Also take nodes for which the verdict is unknown
    #[arg(long)]
    allow_unknown: bool,
    /// Only print the DaemonSet with its gate, to commit to Git
    #[arg(long, conflicts_with = "yes")]
    print_manifest: bool,
}

fn manifest(path: PathBuf, namespace: &str) -> Result<WholeDaemonSet> {
    let mut read = Reading { kinds: &[Kind::DaemonSet], namespace }.read(&[path])?;
    for warning in &read.warnings {
        note(&format!("warning: {warning}"));
    }
    match read.items.len() {
        1 => WholeDaemonSet::of(read.items.remove(0).json),
        0 => bail!("the manifests hold no DaemonSet"),
        _ => bail!(
            "pace takes one DaemonSet at a time, and got: {}",
            all_of(read.items.iter().map(|it| it.object.identity().1))
        ),
    }
}

pub async fn run(context: &Context, command: PaceCommand) -> Result<Finding> {
    let offline = matches!(&command, PaceCommand::Create { flags, .. } if flags.print_manifest);
    let api = match context.source.connect().await {
        Err(_) if offline => None,
        connected => connected?,
    };
    let namespace = context.namespace(api.as_ref())?;
    let key = |name: String| {
        name.split_once('/').map_or(Key::new(namespace, &name), |(namespace, name)| Key::new(namespace, name))
    };
    let (job, flags, options) = match command {
        PaceCommand::Create { filename, flags } => {
            (Job::Create(manifest(filename, namespace)?), flags, PaceOptions::default())
        }
        PaceCommand::Replace { filename, daemonset, allow_surge_gap, allow_burst, allow_removal, flags } => {
            let job = match filename {
                Some(filename) => Job::Replace(manifest(filename, namespace)?),
                None => Job::Continue(key(daemonset.unwrap_or_default())),
            };
            (job, flags, PaceOptions { allow_surge_gap, allow_burst, allow_removal, ..PaceOptions::default() })
        }
        PaceCommand::ScaleOut { daemonset, follow, allow_critical, flags } => {
            (Job::ScaleOut(key(daemonset)), flags, PaceOptions { follow, allow_critical, ..PaceOptions::default() })
        }
    };
    let PaceFlags {
        yes,
        batch,
        interval,
        batch_timeout,
        max_failures,
        allow_preemption,
        allow_unknown,
        print_manifest,
    } = flags;
    let options = PaceOptions {
        batch: batch.get(),
        interval,
        batch_timeout,
        max_failures,
        allow_preemption,
        allow_unknown,
        ..options
    };
    if print_manifest {
        let mut yaml = render::yaml(&pace::gated_manifest(api.as_ref(), &job).await?);
        if let Job::ScaleOut(key) = &job {
            let (why, command) = (preview::LABEL_NODES_FIRST, preview::label_nodes_command(key));
            note(&format!("warning: {why} {command}"));
            yaml = format!("# {why}\n#   {command}\n{yaml}");
        }
        return print(|out| out.write_all(yaml.as_bytes())).map(|()| false);
    }
    if !yes {
        return preview(context, api.as_ref(), &job, &options).await;
    }
    let api = api.ok_or_else(|| anyhow!("--yes needs a live cluster, not a snapshot or the demo"))?;
    let say = |line: &str| drop(print(|out| writeln!(out, "{}", printable(line))));
    let outcome = pace::run(&api, &job, &context.settings(None), &options, &say, interrupted()?).await?;
    match &outcome {
        RunOutcome::Done => say("Done: every node has its pod."),
        RunOutcome::Stopped(why) => say(&format!("Stopped: {why}")),
        RunOutcome::ChangedByOthers => say(&format!("Stopped: {CHANGED_BY_OTHERS}")),
        RunOutcome::Interrupted => say("Interrupted. The same command resumes."),
        RunOutcome::Ungated => return preview(context, Some(&api), &job, &options).await,
        RunOutcome::Left(nodes) => {
            let mut doc = output::document(false, true);
            doc.paragraph(
                Tone::Warning,
                format!("Left {} without the new pod. The same command tries again.", count(nodes.len(), "node")),
            );
            doc.table(["NODE", "WHY"], nodes.iter().map(|(node, why)| Row::new([&**node, why])));
            output::print_text(&doc)?;
        }
    }
    Ok(outcome != RunOutcome::Done && !(options.follow && outcome == RunOutcome::Interrupted))
}

async fn preview(context: &Context, api: Option<&Api>, job: &Job, options: &PaceOptions) -> Result<Finding> {
    let Loaded { cluster, now, demo, .. } = context.source.load(api).await?;
    if matches!(job, Job::Create(_)) {
        context.warn_of_namesake(&cluster, job.key(), context.namespace(api)?);
    }
    let mut doc = output::document(demo, true);
    let (history, settings) = (History::default(), context.settings(None));
    let finding = match pace::preview(&Inputs::new(&cluster, &history, &settings, now), job, options)? {
        Preview::Steps(steps) => {
            preview::write_steps(&mut doc, job, cluster.daemonsets.contains_key(job.key()), &steps, options)
        }
        Preview::Ungated(ds) => {
            preview::write_how_to_gate(&mut doc, &ds);
            true
        }
    };
    output::print_text(&doc).map(|()| finding)
}

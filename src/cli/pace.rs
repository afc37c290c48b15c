//! `pace`.

use std::{num::NonZeroUsize, path::PathBuf, time::Duration};

use anyhow::{Result, anyhow, bail};
use clap::{Args, Subcommand};

use super::{
    Context, Finding, interrupted,
    output::{self, print},
    values::duration,
};
use crate::{
    model::*,
    pace::{self, Job, Live, Options, Outcome},
    source::{Loaded, api::Api, files::manifest::Reading},
    terminal::{self, Row, Tone, note},
};

#[derive(Subcommand)]
pub enum Mode {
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

fn manifest(path: PathBuf, namespace: &str) -> Result<Live> {
    let mut read = Reading { kinds: &[Kind::DaemonSet], namespace }.read(&[path])?;
    read.warnings.iter().for_each(|warning| note(&format!("warning: {warning}")));
    match read.items.len() {
        1 => Live::of(read.items.remove(0).json),
        0 => bail!("the manifests hold no DaemonSet"),
        _ => bail!(
            "pace takes one DaemonSet at a time, and got: {}",
            all_of(read.items.iter().map(|it| it.object.identity().1))
        ),
    }
}

pub async fn run(context: &Context, mode: Mode) -> Result<Finding> {
    let offline = matches!(&mode, Mode::Create { flags, .. } if flags.print_manifest);
    let api = match context.source.connect().await {
        Err(_) if offline => None,
        connected => connected?,
    };
    let namespace = context.namespace(api.as_ref())?;
    let key = |name: String| {
        name.split_once('/').map_or(Key::new(namespace, &name), |(namespace, name)| Key::new(namespace, name))
    };
    let (job, flags, options) = match mode {
        Mode::Create { filename, flags } => (Job::Create(manifest(filename, namespace)?), flags, Options::default()),
        Mode::Replace { filename, daemonset, allow_surge_gap, allow_burst, allow_removal, flags } => {
            let job = match filename {
                Some(filename) => Job::Replace(manifest(filename, namespace)?),
                None => Job::Continue(key(daemonset.unwrap_or_default())),
            };
            (job, flags, Options { allow_surge_gap, allow_burst, allow_removal, ..Options::default() })
        }
        Mode::ScaleOut { daemonset, follow, allow_critical, flags } => {
            (Job::ScaleOut(key(daemonset)), flags, Options { follow, allow_critical, ..Options::default() })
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
    let options = Options {
        batch: batch.get(),
        interval,
        batch_timeout,
        max_failures,
        allow_preemption,
        allow_unknown,
        ..options
    };
    if print_manifest {
        let mut yaml = terminal::yaml(&pace::gated_manifest(api.as_ref(), &job).await?);
        if let Job::ScaleOut(key) = &job {
            let [why, command] = pace::precaution(key);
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
        Outcome::Done => say("Done: every node has its pod."),
        Outcome::Stopped(why) => say(&format!("Stopped: {why}")),
        Outcome::Interrupted => say("Interrupted. The same command resumes."),
        Outcome::Ungated => return preview(context, Some(&api), &job, &options).await,
        Outcome::Left(nodes) => {
            let mut doc = output::document(false, true);
            doc.paragraph(
                Tone::Warning,
                format!("Left {} without the new pod. The same command tries again.", count(nodes.len(), "node")),
            );
            doc.table(["NODE", "WHY"], nodes.iter().map(|(node, why)| Row::new([&**node, why])));
            output::print_text(&doc)?;
        }
    }
    Ok(outcome != Outcome::Done && !(options.follow && outcome == Outcome::Interrupted))
}

async fn preview(context: &Context, api: Option<&Api>, job: &Job, options: &Options) -> Result<Finding> {
    let Loaded { cluster, now, demo, .. } = context.source.load(api).await?;
    if matches!(job, Job::Create(_)) {
        context.warn_of_namesake(&cluster, job.key(), context.namespace(api)?);
    }
    let mut doc = output::document(demo, true);
    let finding = pace::preview(&mut doc, job, cluster, now, &context.settings(None), options)?;
    output::print_text(&doc).map(|()| finding)
}

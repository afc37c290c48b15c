//! The `pace` command, which starts a DaemonSet's pods in batches.

mod configuration;
mod flags;
mod manifest;
mod preview;

use anyhow::{Result, anyhow, ensure};
use serde_json::{Value, json};

pub use self::flags::PaceCommand;
use self::flags::PaceFlags;
use super::{
    context::{Context, Finding},
    output::print,
    run_flags::RunFlags,
    runs,
    stderr::note,
};
use crate::{
    actions::pace::{self, Intent, Job},
    model::*,
    present::{self, commands::shell_word, render},
    reconcile::{RunOptions, RunOutcome},
    simulate::plan::as_successor,
    source::{Loaded, api::Api},
};

/// Turns the command's flags into a job and its options. `configuration` is set to the manifests' ConfigMaps and
/// Secrets that the DaemonSet's pod uses.
fn job_and_options(
    context: &Context,
    api: Option<&Api>,
    command: &PaceCommand,
    configuration: &mut Vec<Value>,
) -> Result<(Job, RunOptions)> {
    let flags = command.flags();
    let options = RunOptions { allow_preemption: flags.allow_preemption, ..flags.run.options(context.source.timeout) };
    let namespace = context.scope().namespace(api)?;
    let key = |name: &Option<String>| context.scope().key(api, name.as_deref().unwrap_or_default());
    Ok(match command {
        PaceCommand::Create { file, daemonset, .. } => match file.read(namespace, configuration)? {
            Some(manifest) => (Job::Create(manifest), options),
            None => (Job::Release(key(daemonset)?), options),
        },
        PaceCommand::Hold { file, .. } => (
            Job::Hold(file.read(namespace, configuration)?.ok_or_else(|| anyhow!("give the manifest with -f"))?),
            options,
        ),
        &PaceCommand::Replace {
            ref file,
            ref daemonset,
            make_room,
            revision_delay,
            ref eviction,
            allow_surge_gap,
            allow_burst,
            allow_removal,
            ..
        } => {
            let job = match file.read(namespace, configuration)? {
                Some(manifest) => Job::Replace(manifest),
                None => Job::Continue(key(daemonset)?),
            };
            ensure!(make_room || !eviction.are_given(), "the flags for evictions need --make-room");
            let make_room = if make_room { Some(eviction.policy(options.allow_unknown)?) } else { None };
            (job, RunOptions { make_room, revision_delay, allow_surge_gap, allow_burst, allow_removal, ..options })
        }
        &PaceCommand::ScaleOut { ref daemonset, follow, allow_critical, .. } => {
            (Job::ScaleOut(context.scope().key(api, daemonset)?), RunOptions { follow, allow_critical, ..options })
        }
    })
}

pub async fn run(context: &Context, command: PaceCommand) -> Result<Finding> {
    let PaceFlags { print_manifest, run: flags, .. } = command.flags();
    // `--print-manifest` needs only the file for `create` and `hold`, so those work without a cluster.
    let is_offline = *print_manifest && matches!(command, PaceCommand::Create { .. } | PaceCommand::Hold { .. });
    let api = match context.source.connect().await {
        Err(_) if is_offline => None,
        connected => connected?,
    };
    let mut used = Vec::new();
    let (job, options) = job_and_options(context, api.as_ref(), &command, &mut used)?;
    if *print_manifest {
        return print_gated(context, api.as_ref(), &job).await.map(|()| false);
    }
    if let (Some(api), Job::Replace(_)) = (&api, &job) {
        configuration::ensure_applied(api, &job.key().namespace, &used, options.allow_unknown).await?;
    }
    if !flags.yes {
        return preview(context, api.as_ref(), &job, &options, flags).await;
    }
    let summary = pace::run(&runs::run_context(context, api.as_ref(), &options, flags)?, &job).await?;
    // The DaemonSet has no gate, so the run could do nothing. The preview explains how to add one.
    if summary.outcome == RunOutcome::Ungated {
        return preview(context, api.as_ref(), &job, &options, flags).await;
    }
    let when_done = match &job {
        Job::Hold(_) => format!(
            "The nodes are held. Create the DaemonSet with your own tool, and then run: {} pace create {} --yes",
            context.target().ours(),
            shell_word(&job.key().to_string())
        ),
        _ if !summary.dead_nodes.is_empty() => format!(
            "Done, except for {}: {}. The old pod stays there until the node is back or is deleted.",
            count(summary.dead_nodes.len(), "dead node"),
            some_of(&summary.dead_nodes, 10)
        ),
        _ => "Done: every node has its pod.".into(),
    };
    let is_unfinished = runs::show_summary(flags, &summary, &when_done)?;
    // An interrupt is the normal way to end `--follow`, so it is not a finding.
    Ok(is_unfinished && !(options.follow && summary.outcome == RunOutcome::Interrupted))
}

async fn print_gated(context: &Context, api: Option<&Api>, job: &Job) -> Result<()> {
    let mut yaml = render::yaml(&pace::gated_manifest(api, job).await?);
    let first_step = match job {
        Job::ScaleOut(key) => Some((preview::LABEL_NODES_FIRST, preview::label_nodes_command(key, &context.target()))),
        Job::Create(_) | Job::Hold(_) => {
            Some((preview::HOLD_NODES_FIRST, format!("{} pace hold -f FILE --yes", context.target().ours())))
        }
        _ => None,
    };
    if let Some((why, command)) = first_step {
        note(&format!("warning: {why} {command}"));
        yaml = format!("# {why}\n#   {command}\n{yaml}");
    }
    print(|out| out.write_all(yaml.as_bytes()))
}

async fn preview(
    context: &Context,
    api: Option<&Api>,
    job: &Job,
    options: &RunOptions,
    flags: &RunFlags,
) -> Result<Finding> {
    let Loaded { mut cluster, now, demo, notes } = context.source.load(api).await?;
    let (key, source) = (job.key(), (demo, &notes[..]));
    if matches!(job, Job::Create(_))
        && let Some(text) = context.scope().wrong_namespace_warning(&cluster, key, context.scope().namespace(api)?)
    {
        note(&format!("warning: {text}"));
    }
    match pace::intent(&cluster, job, options)? {
        Intent::Run(mut ds, goal) => {
            let exists = cluster.daemonsets.contains_key(key);
            as_successor(&mut cluster, &mut ds);
            let preview = runs::preview(context, api, (&cluster, now), (&ds, &goal), options).await?;
            runs::show_preview(context, flags, source, present::run::preview_json(&preview), true, |doc| {
                preview::write_steps(doc, job, exists, &preview, options);
                present::run::write_claims(doc, &cluster, key);
            })?;
            Ok(preview.steps.iter().any(|step| step.why_left().is_some()))
        }
        Intent::Hold(nodes) => {
            let write = |doc: &mut _| preview::write_hold(doc, key, nodes);
            runs::show_preview(context, flags, source, json!({"nodes_to_label": nodes}), true, write).map(|()| false)
        }
        Intent::Ungated(ds) => {
            let write = |doc: &mut _| preview::write_how_to_gate(doc, &ds, &context.target());
            runs::show_preview(context, flags, source, json!({"lacks_gate": true}), false, write).map(|()| true)
        }
    }
}

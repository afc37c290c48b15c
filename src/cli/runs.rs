//! The code that `pace` and `make-room` share: it previews a run, and prints its progress and its summary.

use std::{collections::BTreeSet, sync::Arc};

use anyhow::{Result, anyhow, bail};
use serde_json::json;

use super::{
    context::{Context, Finding},
    output::{OutputFlags, print},
    run_flags::RunFlags,
    runtime::interrupts,
    scope::not_found,
    stderr::note,
};
use crate::{
    actions::{self, RunContext},
    history::History,
    model::*,
    predict::Inputs,
    present::{self, Document, commands::shell_word},
    reconcile::{self, Goal, Preview, RunOptions, RunOutcome, Summary},
    simulate::room::{EvictionPolicy, Evictions},
    source::api::Api,
};

/// The most controllers whose replica count a preview reads, since each costs a request to the API server.
const MAX_CONTROLLERS_READ: usize = 200;

/// Gathers what a run with `--yes` needs. With JSON output, progress goes to standard error instead of standard output.
pub fn run_context<'a>(
    context: &Context,
    api: Option<&'a Api>,
    options: &'a RunOptions,
    flags: &RunFlags,
) -> Result<RunContext<'a>> {
    let api = api.ok_or_else(|| anyhow!("--yes needs a live cluster, not a snapshot or the demo"))?;
    let say: &dyn Fn(&str) = if flags.wants_json() { &note } else { &say };
    Ok(RunContext { api, settings: Arc::new(context.settings(None)), options, say, interrupts: interrupts()? })
}

fn say(line: &str) {
    print(|out| writeln!(out, "{}", printable(line))).ok();
}

/// Checks that the exclusions match something, since a misspelt one would protect no pod. An unknown namespace is an
/// error. A selector that matches no pod only returns a warning, as it may be meant for pods that come later.
pub fn check_exclusions(cluster: &Cluster, policy: Option<&EvictionPolicy>) -> Result<Vec<String>> {
    let Some(policy) = policy else { return Ok(Vec::new()) };
    for namespace in &policy.excluded_namespaces {
        let known =
            || cluster.namespaces.keys().map(|key| &key.name).chain(cluster.pods().map(|pod| &pod.key.namespace));
        if known().all(|known| known != namespace) {
            let known: BTreeSet<_> = known().collect();
            bail!(not_found("namespace", namespace, known.into_iter().map(Text::to_string).collect()));
        }
    }
    let unmatched =
        policy.excluded_pods.iter().filter(|selector| !cluster.pods().any(|pod| selector.matches(&pod.labels)));
    Ok(unmatched.map(|selector| format!("--exclude-pods selects no pod: {}", all_of(&selector.0))).collect())
}

pub fn check_options(cluster: &Cluster, options: &RunOptions) -> Result<()> {
    for warning in check_exclusions(cluster, options.make_room.as_ref())? {
        note(&format!("warning: {warning}"));
    }
    Ok(())
}

/// Works out what a run would do. On a live cluster it also reads what a real run would read: the evictions that an
/// earlier run left in the Lease, and how many replicas each victim's controller wants.
pub async fn preview(
    context: &Context,
    api: Option<&Api>,
    (cluster, now): (&Cluster, Time),
    (ds, goal): (&DaemonSet, &Goal),
    options: &RunOptions,
) -> Result<Preview> {
    check_options(cluster, options)?;
    let (history, settings) = (History::default(), context.settings(None));
    let inputs = Inputs::new(cluster, &history, &settings, now);
    let (mut evictions, mut read) = (Evictions::default(), HashSet::default());
    if let Some(api) = api.filter(|_| options.make_room.is_some()) {
        evictions = Evictions::inherited(&actions::ledger(api, &ds.key).await, options.batch_timeout, now);
        // The Lease records an eviction before it is sent. If the victim is still live, the eviction never happened.
        evictions.open.retain(|eviction| !eviction.victim_in(cluster).is_some_and(Pod::is_live));
        for eviction in &mut evictions.open {
            eviction.is_confirmed = true;
        }
        evictions.follow(cluster, now);
        for eviction in &evictions.open {
            note(&format!("warning: an earlier run evicted {}, which has no Ready replacement yet", eviction.key()));
        }
    }
    // A controller's real replica count can change which pods are chosen, and the new victims may have other
    // controllers. So plan again until no count that we read differs from the one that was assumed.
    loop {
        let preview = reconcile::preview(&inputs, ds, goal, options, &evictions);
        let Some(api) = api else { return Ok(preview) };
        let mut has_changed = false;
        for victim in preview.room.victims() {
            let Some(workload) = &victim.workload else { continue };
            if read.len() < MAX_CONTROLLERS_READ
                && read.insert(workload.clone())
                && let Some(replicas) = actions::replicas(api, workload).await?
            {
                evictions.replicas.insert(workload.clone(), replicas);
                has_changed |= replicas != victim.replicas;
            }
        }
        if !has_changed {
            return Ok(preview);
        }
    }
}

/// Returns the command line that was given, with `--yes` added, or `None` for a snapshot or the demo.
///
/// Unless the user has set `--max-evictions`, it adds the preview's limit. Otherwise the run would work out a new limit
/// from the cluster as it is by then.
fn command_to_act(context: &Context, max_evictions: Option<u64>) -> Option<String> {
    let words = std::env::args_os().skip(1).map(|word| shell_word(&word.to_string_lossy()).into_owned());
    let mut words = Vec::from_iter(words);
    if let Some(most) = max_evictions.filter(|_| !words.iter().any(|word| word.starts_with("--max-evictions"))) {
        words.push(format!("--max-evictions {most}"));
    }
    context.target().is_live.then(|| format!("{} {} --yes", context.program, words.join(" ")))
}

/// Prints a preview. `write` fills in its body, and this adds the closing lines, with the command that would carry it
/// out if it `has_work`.
pub fn show_preview(
    context: &Context,
    flags: &RunFlags,
    (demo, notes): (bool, &[String]),
    mut json: serde_json::Value,
    has_work: bool,
    write: impl FnOnce(&mut Document),
) -> Result<()> {
    let max_evictions = json["max_evictions"].as_u64().filter(|most| *most > 0);
    let command = if has_work { command_to_act(context, max_evictions) } else { None };
    json["command"] = json!(command);
    OutputFlags::text_or_json(flags.wants_json()).show(demo, notes, &json, |doc| {
        write(doc);
        match command {
            Some(command) => {
                doc.say("Nothing has been changed. To do it:");
                doc.code("sh", &command);
            }
            None => doc.say("Nothing has been changed."),
        }
    })
}

pub fn show_summary(flags: &RunFlags, summary: &Summary, when_done: &str) -> Result<Finding> {
    let output = OutputFlags::text_or_json(flags.wants_json());
    output.show(false, &[], &present::run::summary_json(summary), |doc| {
        present::run::write_summary(doc, summary, when_done)
    })?;
    match &summary.outcome {
        RunOutcome::Failed(why) => bail!("{why}"),
        _ if !summary.unreleased.is_empty() => bail!("cannot release {}", count(summary.unreleased.len(), "node")),
        outcome => Ok(*outcome != RunOutcome::Done),
    }
}

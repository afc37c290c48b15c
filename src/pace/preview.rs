//! What a run would do, for when `--yes` is not given.

use anyhow::{Result, bail};

use super::{
    Job, Mode, Options, create, ensure_not_critical, gate, replace,
    steps::{Pacer, Step},
};
use crate::{
    analysis::{Settings, Survey, plan},
    history::History,
    model::*,
    terminal::{Document, Row, Tone},
};

/// Says whether something would stand in the way.
pub fn preview(
    doc: &mut Document,
    job: &Job,
    mut cluster: Cluster,
    now: Time,
    settings: &Settings,
    options: &Options,
) -> Result<bool> {
    let key = job.key();
    let present = cluster.daemonsets.get(key).cloned();
    let existing = || present.as_ref().ok_or_else(|| replace::missing(key));
    let (mode, mut ds, first, last) = match job {
        Job::Create(manifest) => {
            let (wanted, label) = (create::gated(manifest)?.ds, gate::hold(key).key);
            match &present {
                Some(ds) if ds.template.digest != wanted.template.digest => bail!(create::exists(key)),
                Some(ds) => (Mode::Create, ds.clone(), format!("Go on lifting the label {label}."), None),
                None => (
                    Mode::Create,
                    wanted,
                    format!("Label the nodes with {label}, and create {key} with a gate that avoids that label."),
                    None,
                ),
            }
        }
        Job::Replace(manifest) => {
            let mut wanted = replace::gated(manifest, existing()?)?.ds;
            replace::ensure_paceable(&cluster, existing()?, &wanted, options)?;
            if manifest.json["spec"]["updateStrategy"].is_null() {
                wanted.strategy = existing()?.strategy;
            }
            let last = "Restore the update strategy, if no outdated pod remains.";
            (Mode::Replace, wanted, format!("Set the new template of {key} and OnDelete in one write."), Some(last))
        }
        Job::Continue(_) => {
            replace::ensure_on_delete(existing()?)?;
            (Mode::Replace, existing()?.clone(), format!("Replace the outdated pods of {key}."), None)
        }
        Job::ScaleOut(_) => {
            ensure_not_critical(existing()?, options)?;
            if !gate::has(existing()?, &gate::open(key)) {
                how_to_gate(doc, existing()?);
                return Ok(true);
            }
            (
                Mode::ScaleOut,
                existing()?.clone(),
                format!("Give the label {} to the nodes that wait for it.", gate::open(key).key),
                None,
            )
        }
    };
    plan::succeed(&mut cluster, &mut ds);
    let history = History::default();
    let survey = Survey::new(&cluster, &history, settings, now);
    let steps =
        Pacer { survey: &survey, ds: &ds, mode, options, surges: mode == Mode::Replace && ds.strategy.surges() }
            .steps(None);
    let taken = steps.iter().filter(|step| step.refusal.is_none()).count();
    let batches = taken.div_ceil(options.batch);

    doc.heading("With --yes, this would:");
    doc.item(Tone::Plain, first);
    let verb = if mode == Mode::Replace { "Delete the pods of" } else { "Release" };
    let broken =
        Some(steps.iter().filter(|step| step.broken && step.refusal.is_none()).count()).filter(|broken| *broken > 0);
    let broken = broken.map(|broken| format!(", the {broken} broken first")).unwrap_or_default();
    let (nodes, batch, interval) = (count(taken, "node"), options.batch, age(options.interval));
    let (plural, least) =
        (if batches == 1 { "" } else { "es" }, age(options.interval * batches.saturating_sub(1) as u32));
    doc.item(
        Tone::Plain,
        format!(
            "{verb} {nodes}{broken}, in {batches} batch{plural} of up to {batch}, {interval} apart: at least {least}."
        ),
    );
    doc.item(Tone::Plain, "Wait for each batch to become available, and stop if too many pods fail.");
    last.into_iter().for_each(|last| doc.item(Tone::Plain, last));
    let problem = |step: &Step| Some(Row::new([&*step.node, step.refusal.as_ref().or(step.hopeless.as_ref())?]));
    let problems: Vec<_> = steps.iter().filter_map(problem).collect();
    let finding = !problems.is_empty();
    if finding {
        doc.paragraph(Tone::Warning, format!("It would leave {} without the new pod:", count(problems.len(), "node")));
        doc.table(["NODE", "WHY"], problems);
    }
    doc.say("Nothing has been changed.");
    Ok(finding)
}

/// What must come before the gate for `scale-out` is applied, and the command for it.
pub fn precaution(daemonset: &Key) -> [String; 2] {
    [
        "Before the gate is first applied, label today's nodes, or the controller deletes all of their pods:".into(),
        format!("kubectl label nodes --all --overwrite {}={}", gate::open(daemonset).key, gate::VALUE),
    ]
}

fn how_to_gate(doc: &mut Document, ds: &DaemonSet) {
    let gate = gate::open(&ds.key);
    doc.paragraph(
        Tone::Warning,
        format!("{} has no gate, so its pods go to new nodes at once. Nothing has been changed.", ds.key),
    );
    doc.heading("To add one");
    let [why, label] = precaution(&ds.key);
    doc.say(why);
    let (namespace, name, patch) =
        (shell_word(&ds.key.namespace), shell_word(&ds.key.name), gate::patch(ds, &gate).to_string());

    doc.code(
        "sh",
        &format!("{label}\nkubectl -n {namespace} patch daemonset {name} --type merge -p {}", shell_word(&patch)),
    );
    doc.heading("What that costs");
    for cost in [
        "Adding the gate changes the template, so it rolls every pod.",
        "Workloads may fill a new node while it waits, and leave no room for the pod.",
        "Karpenter will not budget for the DaemonSet, since no NodePool declares the label.",
        "New nodes get no pod unless pace scale-out --follow is running. They show as missing, with the reason paced.",
    ] {
        doc.item(Tone::Plain, cost);
    }
}

//! Says what `pace` would do.

use crate::{
    actions::pace::Job,
    model::*,
    present::{
        self, Document, Row, Tone,
        commands::{CHECK_CONTEXT, Target, shell_word},
    },
    reconcile::{Preview, RunOptions, Step, gate},
};

/// Lists the steps that `--yes` would take, and the nodes that would be left without the new pod. `exists` says whether
/// the DaemonSet is already in the cluster.
pub fn write_steps(doc: &mut Document, job: &Job, exists: bool, preview: &Preview, options: &RunOptions) {
    let steps = &preview.steps;
    doc.heading("With --yes, this would:");
    doc.item(Tone::Plain, first_action(job, exists));
    doc.item(Tone::Plain, describe_batches(job, steps, options));
    if matches!(job, Job::Replace(_) | Job::Continue(_)) {
        doc.item(Tone::Plain, "Delete at most a quarter of the working pods until a new one works.");
    }
    doc.item(Tone::Plain, "Wait for each batch to become available, and stop if too many pods fail.");
    if matches!(job, Job::Replace(_)) {
        doc.item(Tone::Plain, "Restore the update strategy, if no outdated pod remains.");
    }
    present::run::write_room(doc, preview, options);
    let unhelped: HashSet<&Text> = preview.room.unhelped.iter().map(|unhelped| &unhelped.node).collect();
    let others = steps.iter().filter(|step| !unhelped.contains(&step.node));
    let problems: Vec<_> = others.filter_map(|step| Some(Row::new([&*step.node, step.why_left()?]))).collect();
    if !problems.is_empty() {
        doc.paragraph(Tone::Warning, format!("It would leave {} without the new pod:", count(problems.len(), "node")));
        doc.table(["NODE", "WHY"], problems);
    }
}

fn first_action(job: &Job, exists: bool) -> String {
    let key = job.key();
    match job {
        Job::Create(_) | Job::Release(_) if exists => format!("Go on lifting the label {}.", gate::hold(key).key),
        Job::Create(_) | Job::Hold(_) | Job::Release(_) => {
            format!(
                "Label the nodes with {}, and create {key} with a gate that avoids that label.",
                gate::hold(key).key
            )
        }
        Job::Replace(_) => format!("Set the new template of {key} and OnDelete in one write."),
        Job::Continue(_) => format!("Replace the outdated pods of {key}."),
        Job::ScaleOut(_) => format!("Give the label {} to the nodes that wait for it.", gate::open(key).key),
    }
}

fn describe_batches(job: &Job, steps: &[Step], options: &RunOptions) -> String {
    let taken = || steps.iter().filter(|step| step.refusal.is_none());
    let verb = if matches!(job, Job::Replace(_) | Job::Continue(_)) { "Delete the pods of" } else { "Release" };
    let mut text = format!("{verb} {}", count(taken().count(), "node"));
    let broken = taken().filter(|step| step.broken).count();
    if broken > 0 {
        text += &format!(", the {broken} broken first");
    }
    let batches = taken().count().div_ceil(options.batch);
    let (interval, least) = (age(options.interval), age(options.interval * batches.saturating_sub(1) as u32));
    format!("{text}, in {batches} or more batches of up to {}, {interval} apart: at least {least}.", options.batch)
}

pub fn write_hold(doc: &mut Document, key: &Key, nodes: usize) {
    let (nodes, label) = (count(nodes, "node"), gate::hold(key).key);
    doc.say(format!("With --yes, this would label {nodes} with {label}, which keeps the pods of {key} off them."));
}

pub const HOLD_NODES_FIRST: &str =
    "Before another tool creates this, hold the nodes, or all of its pods start at once:";

pub const LABEL_NODES_FIRST: &str =
    "Before the gate is first applied, label today's nodes, or the controller deletes all of their pods:";

pub fn label_nodes_command(daemonset: &Key, target: &Target) -> String {
    format!("{} label nodes --all --overwrite {}={}", target.kubectl(), gate::open(daemonset).key, gate::VALUE)
}

pub fn write_how_to_gate(doc: &mut Document, ds: &DaemonSet, target: &Target) {
    let key = &ds.key;
    doc.paragraph(Tone::Warning, format!("{key} has no gate, so its pods go to new nodes at once."));
    doc.heading("To add one");
    doc.say(LABEL_NODES_FIRST);
    if target.may_lead_elsewhere {
        doc.paragraph(Tone::Warning, CHECK_CONTEXT);
    }
    let (label, patch) = (label_nodes_command(key, target), gate::patch(ds, &gate::open(key)).to_string());
    if let Some(manager) = Manager::of(ds) {
        doc.code("sh", &label);
        doc.say(format!("It is managed by {manager}. Then make this change {}:", manager.place()));
        doc.code("json", &patch);
    } else {
        let (namespace, name, patch) = (shell_word(&key.namespace), shell_word(&key.name), shell_word(&patch));
        let kubectl = target.kubectl();
        doc.code("sh", &format!("{label} &&\n{kubectl} -n {namespace} patch daemonset {name} --type merge -p {patch}"));
    }
    doc.heading("What that costs");
    for cost in [
        "Adding the gate changes the template, so it rolls every pod.",
        "Workloads may fill a new node while it waits, and leave no room for the pod.",
        "Karpenter will not count the pod when it sizes nodes, since no NodePool declares the label.",
        "New nodes get no pod unless pace scale-out --follow is running. They show as missing, with the reason paced.",
    ] {
        doc.item(Tone::Plain, cost);
    }
}

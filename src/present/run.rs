//! The preview of `make-room` and `pace`, and how a run has ended.

use serde_json::{Value, json};

use super::document::{Document, Row, Tone};
use crate::{
    model::*,
    reconcile::{CHANGED_BY_OTHERS, LeftNode, Preview, RunOptions, RunOutcome, Summary, claim_on},
    simulate::room::{Destination, RoomPlan, Victim},
};

const VICTIM_COLUMNS: [&str; 5] = ["NODE", "POD", "WORKLOAD", ">STAY READY", "ITS REPLACEMENT"];

fn victim_row(node: &str, victim: &Victim) -> Row {
    let workload =
        victim.workload.as_ref().map_or("none".into(), |workload| format!("{} {}", workload.kind, workload.name));
    let replacement = match &victim.replacement {
        Destination::Node(node) => format!("has room on {node}"),
        Destination::NewNode => "waits for a new node".into(),
        Destination::NotChecked => "may wait for a new node".into(),
        Destination::Nowhere => "none: nothing recreates it".into(),
    };
    let ready = format!("{} of {}", victim.stay_ready, victim.replicas);
    let tone = if victim.stay_ready == 0 { Tone::Bad } else { Tone::Plain };
    Row::new([node, &victim.pod.to_string(), &workload, &ready, &replacement]).tone(tone)
}

pub(super) fn write_victims(doc: &mut Document, room: &RoomPlan) {
    let clearings = room.clearings.iter();
    let victims = clearings.flat_map(|clearing| clearing.victims.iter().map(|victim| (&clearing.node, victim)));
    doc.table(VICTIM_COLUMNS, victims.map(|(node, victim)| victim_row(node, victim)));
}

pub fn write_room(doc: &mut Document, preview: &Preview, options: &RunOptions) {
    let room = &preview.room;
    let (evicting, others): (Vec<_>, Vec<_>) = room.clearings.iter().partition(|clearing| !clearing.victims.is_empty());
    if !evicting.is_empty() {
        let (pods, nodes) = (count(room.victims().count(), "pod"), count(evicting.len(), "node"));
        doc.heading(format!("With --yes, this would evict {pods} from {nodes}:"));
        write_victims(doc, room);
        doc.say(format!(
            "Each of these nodes is cordoned from its turn until its pod is bound. If the cluster changes meanwhile, \
             the same rules may choose other pods, but no more than {} in all.",
            preview.max_evictions
        ));
    }
    let waiting = room.replacements_without_room();
    if waiting > 0 {
        let first = format!(
            "{} no room on today's nodes.",
            if waiting == 1 { "1 replacement has".into() } else { format!("{waiting} replacements have") }
        );
        let rest = match waiting {
            1 => " It stays Pending until a node is added.".into(),
            _ => format!(
                " One of those pods is evicted first. If no new node takes its replacement within {}, the others stay, \
                 and a node that needs several of them gains nothing.",
                age(options.batch_timeout)
            ),
        };
        doc.paragraph(Tone::Warning, first + &rest);
    }
    let (cordoned, awaited): (Vec<_>, Vec<_>) = others.into_iter().partition(|clearing| clearing.cordon);
    if !cordoned.is_empty() {
        let names = all_of(cordoned.iter().map(|clearing| &clearing.node));
        doc.say(format!("It would cordon {names} without evicting, so that no Pending pod takes the room."));
    }
    if !awaited.is_empty() {
        let names = all_of(awaited.iter().map(|clearing| &clearing.node));
        doc.say(format!("On {names} it would wait for pods that are ending already."));
    }
    write_unhelped(doc, room);
}

pub(super) fn write_unhelped(doc: &mut Document, room: &RoomPlan) {
    if !room.unhelped.is_empty() {
        doc.paragraph(Tone::Warning, format!("It cannot help {} now:", count(room.unhelped.len(), "node")));
        doc.table(["NODE", "WHY"], room.unhelped.iter().map(|unhelped| Row::new([&*unhelped.node, &unhelped.why])));
    }
    let victims =
        room.unhelped.iter().flat_map(|unhelped| unhelped.victims.iter().map(|victim| (&unhelped.node, victim)));
    let rows: Vec<_> = victims.map(|(node, victim)| victim_row(node, victim)).collect();
    if !rows.is_empty() {
        doc.say("With the flags that it names for a node, this would be the cost there:");
        doc.table(VICTIM_COLUMNS, rows);
    }
}

pub fn claimed_nodes<'a>(cluster: &'a Cluster, daemonset: &'a Key) -> impl Iterator<Item = &'a Text> {
    let is_claimed = |node: &&Node| claim_on(node).is_some_and(|claim| claim.daemonset_key() == *daemonset);
    cluster.nodes().filter(is_claimed).map(|node| &node.name)
}

pub fn write_claims(doc: &mut Document, cluster: &Cluster, daemonset: &Key) {
    let nodes = all_of(claimed_nodes(cluster, daemonset));
    if !nodes.is_empty() {
        doc.paragraph(Tone::Warning, format!("Another run holds {nodes}. If it has ended, --yes cleans up."));
    }
}

pub fn preview_json(preview: &Preview) -> Value {
    let steps = preview.steps.iter().map(|step| json!({"node": step.node, "left_because": step.why_left()}));
    json!({
        "nodes": Vec::from_iter(steps),
        "clearings": preview.room.clearings,
        "unhelped": preview.room.unhelped,
        "max_evictions": preview.max_evictions,
    })
}

pub fn write_summary(doc: &mut Document, summary: &Summary, when_done: &str) {
    let why = |left: &LeftNode| Row::new([&*left.node, &left.why]);
    if !summary.left_cordoned.is_empty() {
        doc.paragraph(Tone::Warning, "These stay cordoned. If nobody needs that, use kubectl uncordon:");
        doc.table(["NODE", "WHY"], summary.left_cordoned.iter().map(why));
    }
    if !summary.unreleased.is_empty() {
        let nodes = all_of(&summary.unreleased);
        doc.paragraph(
            Tone::Bad,
            format!("These may still be claimed and cordoned, until the same command runs again: {nodes}"),
        );
    }
    if !summary.waiting.is_empty() {
        doc.paragraph(Tone::Warning, "These evicted pods have no Ready replacement yet:");
        let rows = summary
            .waiting
            .iter()
            .map(|evicted| Row::new([&evicted.pod.to_string(), &evicted.workload.to_string(), evicted.why]));
        doc.table(["EVICTED POD", "WORKLOAD", "STATE"], rows);
    }
    match &summary.outcome {
        RunOutcome::Done if !summary.unreleased.is_empty() => {}
        RunOutcome::Done => doc.say(format!("{when_done}{}", evictions(&summary.evicted))),
        RunOutcome::Stopped(why) => doc.say(format!("Stopped: {why}")),
        RunOutcome::ChangedByOthers => doc.say(format!("Stopped: {CHANGED_BY_OTHERS}")),
        RunOutcome::Interrupted => doc.say("Interrupted. The same command resumes."),
        RunOutcome::Left(nodes) if !nodes.is_empty() => {
            let nodes_left = count(nodes.len(), "node");
            doc.paragraph(
                Tone::Warning,
                format!("Left {nodes_left} without the new pod. Once the cause is gone, the same command goes on."),
            );
            doc.table(["NODE", "WHY"], nodes.iter().map(why));
        }
        RunOutcome::Left(_) => doc.say("Not done until those replacements are Ready."),
        RunOutcome::Ungated | RunOutcome::Failed(_) => {}
    }
}

/// A sentence to append to the last line of a run that is done.
fn evictions(evicted: &[Victim]) -> String {
    let pods = count(evicted.len(), "pod");
    match evicted.len() {
        0 => String::new(),
        _ if evicted.iter().all(|victim| victim.workload.is_some()) => {
            format!(" It evicted {pods}, and no workload is waiting for a replacement.")
        }
        _ => format!(" It evicted {pods}. Nothing recreates those without a controller."),
    }
}

pub fn summary_json(summary: &Summary) -> Value {
    let (outcome, why, left) = match &summary.outcome {
        RunOutcome::Done => ("done", None, &[][..]),
        RunOutcome::Left(nodes) => ("incomplete", None, &nodes[..]),
        RunOutcome::ChangedByOthers => ("stopped", Some(CHANGED_BY_OTHERS), &[][..]),
        RunOutcome::Stopped(why) => ("stopped", Some(&**why), &[][..]),
        RunOutcome::Ungated => ("stopped", Some("the DaemonSet has no gate"), &[][..]),
        RunOutcome::Interrupted => ("interrupted", None, &[][..]),
        RunOutcome::Failed(why) => ("failed", Some(&**why), &[][..]),
    };
    json!({
        "outcome": outcome,
        "why": why,
        "evicted": summary.evicted,
        "left": left,
        "waiting": summary.waiting,
        "left_cordoned": summary.left_cordoned,
        "unreleased": summary.unreleased,
        "dead_nodes": summary.dead_nodes,
    })
}

//! What a change would do.

use super::{
    document::{Document, Row, Tone},
    parts::{self, Columns},
};
use crate::{
    model::*,
    simulate::plan::{DaemonSetPlan, Edit, Outlook, Plan, PoolEffect},
};

pub fn write(doc: &mut Document, plan: &Plan) {
    if plan.daemonsets.is_empty() {
        doc.say("The manifests hold no DaemonSet.");
    }
    for ds in &plan.daemonsets {
        daemonset(doc, ds);
    }
    if plan.daemonsets.iter().any(|ds| ds.change != Edit::Unchanged) {
        pools(doc, &plan.nodepools);
    }
}

fn daemonset(doc: &mut Document, ds: &DaemonSetPlan) {
    let key = ds.key();
    doc.heading(format!("{key}: {}", ds.change));
    if ds.change == Edit::Unchanged {
        let blocked = ds.verdicts[&Verdict::Blocked];
        let mut text = "Its template and strategy are as in the cluster.".to_owned();
        if blocked > 0 {
            text += &format!(" With these manifests, its next pod is blocked on {}.", count(blocked, "node"));
        }
        return doc.say(text);
    }
    headline(doc, ds);
    let (before, after) = (ds.request_before.as_ref().map(parts::request), parts::request(&ds.request));
    let was = before.filter(|before| *before != after).map(|before| format!(" (now {before})"));
    doc.item(Tone::Plain, format!("Each pod requests {after}{}.", was.unwrap_or_default()));
    rollout(doc, ds);
    for refusal in &ds.refusals {
        doc.item(Tone::Bad, format!("The API server would refuse the pod: {refusal}"));
    }
    for warning in &ds.warnings {
        doc.item(Tone::Warning, warning);
    }
    parts::verdicts(doc, &ds.nodes);
    if !ds.removed_pods.is_empty() {
        doc.paragraph(Tone::Warning, format!("It removes {} for good:", count(ds.removed_pods.len(), "pod")));
        let rows = ds.removed_pods.iter().map(|gone| Row::new([&gone.node, &gone.pod.name]).and([&gone.why]));
        doc.table(["NODE", "POD", "LEFT OUT BY"], rows);
    }
    parts::ceilings(doc, &ds.largest_requests);
    parts::remedies(doc, &key, &ds.remedies);
}

fn headline(doc: &mut Document, ds: &DaemonSetPlan) {
    let [blocked, preempts, unknown, fits] =
        [Verdict::Blocked, Verdict::Preempts, Verdict::Unknown, Verdict::Fits].map(|verdict| ds.verdicts[&verdict]);
    let total = blocked + preempts + unknown + fits;
    let evicting = ds.nodes.iter().filter(|node| node.verdict == Verdict::Preempts);
    let victims = count(evicting.map(|node| node.victims.len()).sum(), "pod");
    let mut harms = Vec::new();
    if blocked > 0 {
        harms.push(format!("is blocked on {blocked}"));
    }
    if preempts > 0 {
        harms.push(format!("evicts {victims} on {preempts}"));
    }
    if unknown > 0 {
        harms.push(format!("cannot be predicted on {unknown}"));
    }
    let nodes = count(total, "node");
    if total == 0 {
        doc.paragraph(Tone::Warning, "No working node is eligible, so no pod would run.");
    } else if fits == total {
        doc.paragraph(Tone::Good, format!("The pod fits on {fits} of {nodes} and evicts nothing."));
    } else {
        let tone = if blocked > 0 { Tone::Bad } else { Tone::Warning };
        doc.paragraph(tone, format!("Of {nodes}, the pod {} and fits on {fits}.", all_of(harms)));
    }
}

fn rollout(doc: &mut Document, ds: &DaemonSetPlan) {
    let burst = count(ds.burst, "pod");
    match ds.change {
        Edit::Create => doc.item(Tone::Plain, format!("{burst} would start at once.")),
        _ => doc.item(Tone::Plain, format!("{burst} would start at once; the budget is {}.", ds.budget)),
    }
    if ds.herd {
        let mode = if ds.change == Edit::Create { "create" } else { "replace" };
        doc.item(Tone::Warning, format!("That is a thundering herd. \"pace {mode}\" releases the pods in batches."));
    }
    let (tone, outlook) = match ds.rollout {
        Outlook::Completes => (Tone::Plain, "would complete"),
        Outlook::Incomplete => (Tone::Warning, "would not bring a working pod to every node"),
        Outlook::MayStall => (Tone::Bad, "would stall unless the blocked nodes happen to come last"),
        Outlook::Stalls => (Tone::Bad, "would stall"),
        Outlook::OnDelete => (Tone::Plain, "would wait for pods to be deleted (OnDelete)"),
    };
    let bare = Some(ds.nodes_left_without_pod).filter(|nodes| *nodes > 0);
    let bare = bare.map(|nodes| format!(", leaving {} without a running pod", count(nodes, "node")));
    doc.item(tone, format!("The rollout {outlook}{}.", bare.unwrap_or_default()));
}

fn pools(doc: &mut Document, pools: &[PoolEffect]) {
    if pools.is_empty() {
        return;
    }
    doc.heading("Room on a new node afterwards");
    let mut changes: Vec<_> = pools.iter().map(|pool| (pool, &pool.room - &pool.room_before)).collect();
    changes.sort_by_key(|(pool, change)| (pool.fits, change.is_zero()));
    let columns = Columns::of(changes.iter().map(|(_, change)| change));
    let rows = changes.iter().map(|(pool, change)| {
        let signed = change.iter().filter(|by| by.1 != 0).map(|by| format!("{}{by}", if by.1 > 0 { "+" } else { "" }));
        let row = Row::new([&pool.nodepool, &pool.instance_type]).and([pool.source]).and(columns.cells(&pool.room));
        let change = if change.is_zero() { "none".into() } else { all_of(signed) };
        let (tone, note) = if pool.fits { (Tone::Plain, "") } else { (Tone::Bad, "its DaemonSets do not fit") };
        row.and([&*change, note]).tone(tone)
    });
    doc.table(columns.titles(&["POOL", "TYPE", "SOURCE"], &["CHANGE", "NOTE"]), rows);
}

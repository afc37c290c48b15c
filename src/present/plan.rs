//! Writes a plan: PASS or FAIL, and then what the change would do to each DaemonSet and pool.

use std::collections::BTreeSet;

use super::{
    commands,
    document::{Document, Row, Tone},
    parts::{self, Columns},
    remedies, run,
};
use crate::{
    model::*,
    simulate::{
        plan::{DaemonSetPlan, Edit, Harm, Outlook, Plan, PoolEffect, by_workload},
        room::RoomPlan,
    },
};

/// `failing` are the harms that fail the plan.
pub fn write(doc: &mut Document, plan: &Plan, failing: &[Harm]) {
    pass_or_fail(doc, plan, failing);
    for refusal in &plan.refusals {
        doc.paragraph(Tone::Bad, format!("The API server would refuse it: {refusal}."));
    }
    if let Some(pools) = pools_where(plan, |pool| pool.stops_scaling_down) {
        let text = format!(
            "DaemonSets would take so much of each node of {pools} that Cluster Autoscaler keeps even an empty one, \
             unless it runs with --ignore-daemonsets-utilization."
        );
        doc.paragraph(Tone::Warning, text);
    }
    let mut daemonsets: Vec<_> = plan.daemonsets.iter().collect();
    daemonsets.sort_by_key(|ds| (!failing.iter().any(|harm| ds.has(*harm)), ds.change == Edit::Unchanged));
    for ds in daemonsets {
        doc.heading(format!("{}: {}", ds.key(), ds.change));
        match ds.change {
            Edit::Create | Edit::Update => changed(doc, ds),
            Edit::Unchanged => unchanged(doc, ds),
            Edit::Delete => {
                doc.paragraph(Tone::Warning, format!("This removes {} for good.", count(ds.removed_pods.len(), "pod")))
            }
        }
    }
    for pool in plan.nodepools.iter().filter(|pool| pool.is_planned) {
        planned_pool(doc, pool);
    }
    let takes_effect = |ds: &DaemonSetPlan| ds.change != Edit::Unchanged && ds.rollout != Outlook::Refused;
    if plan.daemonsets.iter().any(takes_effect) || plan.nodepools.iter().any(|pool| pool.is_planned) {
        doc.folded("New nodes", |doc| pools(doc, &plan.nodepools));
    }
}

/// Writes the first line. A PASS also names any harm that `--fail-on` does not cover.
fn pass_or_fail(doc: &mut Document, plan: &Plan, failing: &[Harm]) {
    let (fatal, tolerated): (Vec<_>, Vec<_>) = plan.harms().into_iter().partition(|harm| failing.contains(harm));
    let sentences = |harms: &[Harm]| harms.iter().map(|harm| harm_in_words(plan, *harm)).collect::<Vec<_>>().join("; ");
    let changed = plan.daemonsets.iter().filter(|ds| ds.change != Edit::Unchanged).count();
    let has_warnings =
        |ds: &DaemonSetPlan| !ds.merge_warnings.is_empty() || (!ds.warnings.is_empty() && ds.change != Edit::Unchanged);
    let rooms = || plan.daemonsets.iter().filter_map(|ds| ds.make_room.as_ref());
    if !fatal.is_empty() {
        doc.lead(Tone::Bad, format!("FAIL: {}.", sentences(&[fatal, tolerated].concat())));
    } else if rooms().any(|room| !room.clearings.is_empty()) {
        let pods = count(rooms().map(|room| room.victims().count()).sum(), "pod");
        let but = if tolerated.is_empty() { String::new() } else { format!(", but {}", sentences(&tolerated)) };
        doc.lead(Tone::Warning, format!("PASS if make-room evicts {pods}{but}."));
    } else if !tolerated.is_empty() {
        doc.lead(
            Tone::Warning,
            format!("PASS, but {}. --fail-on {} would fail this.", sentences(&tolerated), tolerated[0]),
        );
    } else if plan.daemonsets.iter().any(|ds| ds.verdicts[&Verdict::Blocked] > 0) {
        doc.lead(Tone::Warning, "PASS, but the next pod of a DaemonSet that does not change is blocked.");
    } else if let Some(ds) = plan.daemonsets.iter().find(|ds| ds.runs_nowhere()) {
        doc.lead(Tone::Warning, format!("PASS, but {} would run on no node.", ds.key()));
    } else if let Some(pools) = pools_where(plan, PoolEffect::strands_a_pod) {
        doc.lead(Tone::Warning, format!("PASS, but a new node of {pools} could not run all of its DaemonSets."));
    } else if let Some(pools) = pools_where(plan, |pool| pool.stops_scaling_down) {
        doc.lead(Tone::Warning, format!("PASS, but the nodes of {pools} may no longer scale down."));
    } else if let Some(pools) = pools_where(plan, |pool| pool.is_planned && pool.fits == Some(false)) {
        doc.lead(Tone::Warning, format!("PASS, but a new node of {pools} is too small for its DaemonSets already."));
    } else if let Some(pools) = pools_where(plan, |pool| pool.is_planned && pool.fits.is_none()) {
        doc.lead(
            Tone::Warning,
            format!("PASS, but it is not known whether a new node of {pools} holds its DaemonSets."),
        );
    } else if let Some(pools) = pools_where(plan, |pool| pool.is_planned).filter(|_| changed == 0) {
        doc.lead(Tone::Good, format!("PASS: a new node of {pools} holds its DaemonSets."));
    } else if plan.daemonsets.is_empty() {
        doc.lead(Tone::Good, "PASS: the manifests hold no DaemonSet.");
    } else if plan.daemonsets.iter().any(has_warnings) {
        doc.lead(Tone::Warning, "PASS, with warnings.");
    } else if changed == 0 {
        doc.lead(Tone::Good, "PASS: no DaemonSet changes.");
    } else {
        doc.lead(Tone::Good, format!("PASS: no harm found in {}.", count(changed, "changed DaemonSet")));
    }
}

fn pools_where(plan: &Plan, holds: impl Fn(&PoolEffect) -> bool) -> Option<String> {
    let names: BTreeSet<&Text> = plan.nodepools.iter().filter(|pool| holds(pool)).map(|pool| &pool.nodepool).collect();
    if names.is_empty() { None } else { Some(some_of(names, 3)) }
}

fn harm_in_words(plan: &Plan, harm: Harm) -> String {
    let causing = || plan.daemonsets.iter().filter(|ds| ds.has(harm));
    let total = |of: fn(&DaemonSetPlan) -> usize| causing().map(of).sum::<usize>();
    match harm {
        Harm::Blocked if !plan.refusals.is_empty() || causing().any(|ds| ds.rollout == Outlook::Refused) => {
            "the API server would refuse the change".into()
        }
        Harm::Blocked if causing().next().is_none() => {
            let pools = pools_where(plan, |pool| pool.is_planned && pool.strands_a_pod()).unwrap_or_default();
            format!("a new node of {pools} could not run all of its DaemonSets")
        }
        Harm::Removes if causing().next().is_none() => {
            let pools = pools_where(plan, |pool| pool.is_planned && !pool.loses.is_empty()).unwrap_or_default();
            format!("some DaemonSets would no longer come to new nodes of {pools}")
        }
        Harm::Blocked => format!("{} would not start", count(total(|ds| ds.verdicts[&Verdict::Blocked]), "pod")),
        Harm::Preempts => format!("{} would be evicted", count(total(|ds| ds.victims.len()), "pod")),
        Harm::Disrupts => {
            let pods = count(total(|ds| ds.victims.iter().filter(|victim| victim.is_disruptive()).count()), "eviction");
            format!("{pods} would break a PodDisruptionBudget or hit a DaemonSet")
        }
        Harm::Stalls if causing().any(|ds| ds.rollout == Outlook::Stalls) => "a rollout would stall".into(),
        Harm::Stalls => "a rollout may stall".into(),
        Harm::Unknown => format!("the outcome for {} is not known", count(causing().count(), "DaemonSet")),
        Harm::Herd => format!("{} would start at once", count(total(|ds| ds.burst), "pod")),
        Harm::Removes => format!("{} would be removed for good", count(total(|ds| ds.removed_pods.len()), "pod")),
    }
}

fn unchanged(doc: &mut Document, ds: &DaemonSetPlan) {
    let blocked = ds.verdicts[&Verdict::Blocked];
    let mut text = "Applying it leaves its template and strategy as they are.".to_owned();
    if blocked > 0 {
        text += &format!(" With these manifests, its next pod is blocked on {}.", count(blocked, "node"));
    }
    doc.say(text);
    for warning in &ds.merge_warnings {
        doc.item(Tone::Warning, warning);
    }
    doc.folded("Fields", |doc| fields(doc, ds));
}

fn changed(doc: &mut Document, ds: &DaemonSetPlan) {
    if ds.rollout == Outlook::Refused {
        doc.paragraph(Tone::Bad, "The API server would refuse the change, so nothing would roll.");
        for refusal in &ds.refusals {
            doc.item(Tone::Bad, refusal);
        }
        return;
    }
    headline(doc, ds);
    doc.item(Tone::Plain, request(ds));
    rollout(doc, ds);
    for refusal in &ds.refusals {
        doc.item(Tone::Bad, format!("The API server would refuse the pod: {refusal}"));
    }
    if !ds.victims.is_empty() {
        doc.item(Tone::Warning, format!("It evicts: {}.", some_of(by_workload(&ds.victims), doc.limit)));
    }
    if !ds.removed_pods.is_empty() {
        doc.item(Tone::Warning, format!("It removes {} for good.", count(ds.removed_pods.len(), "pod")));
    }
    for warning in &ds.warnings {
        doc.item(Tone::Warning, warning);
    }
    if let Some(room) = &ds.make_room {
        make_room(doc, ds, room);
    }
    doc.folded("Fields", |doc| fields(doc, ds));
    doc.folded("Nodes", |doc| {
        parts::verdicts_by_pool(doc, &ds.nodes);
        parts::verdicts_by_node(doc, ds.nodes.iter());
        if ds.verdicts[&Verdict::NotEligible] > 0 {
            doc.say("It leaves out:");
            parts::left_out(doc, &ds.nodes);
        }
        let rows = ds.removed_pods.iter().map(|gone| Row::new([&gone.node, &gone.pod.name]).and([&gone.why]));
        doc.table(["NODE", "REMOVED POD", "LEFT OUT BY"], rows);
        if ds.has(Harm::Blocked) || ds.has(Harm::Preempts) {
            parts::ceilings(doc, &ds.largest_requests);
        }
    });
    doc.folded("Remedies", |doc| remedies::write(doc, &ds.key(), &ds.remedies, true));
}

fn make_room(doc: &mut Document, ds: &DaemonSetPlan, room: &RoomPlan) {
    if !room.clearings.is_empty() {
        let (pods, nodes) = (count(room.victims().count(), "pod"), count(room.clearings.len(), "node"));
        doc.heading(format!("That takes it as done that make-room has evicted {pods} from {nodes}:"));
        run::write_victims(doc, room);
        let waiting = room.replacements_without_room();
        if waiting > 0 {
            let replacements = count(waiting, "replacement");
            let text = format!(
                "There is no room on today's nodes for {replacements}. If no new node comes, make-room stops short."
            );
            doc.paragraph(Tone::Warning, text);
        }
        doc.say("Once the change is applied, preview those evictions, and then add --yes:");
        let command = commands::to_make_room(&ds.key(), ds.rollout == Outlook::OnDelete, &doc.target);
        doc.code("sh", &command);
    }
    if !room.unhelped.is_empty() {
        doc.heading("Where make-room does not help");
        run::write_unhelped(doc, room);
    }
}

fn fields(doc: &mut Document, ds: &DaemonSetPlan) {
    let or_none = |value: &Option<String>| value.clone().unwrap_or("none".into());
    let rows = ds
        .differences
        .iter()
        .map(|entry| Row::new([entry.field.clone(), or_none(&entry.before), or_none(&entry.after)]));
    doc.table(["CHANGED FIELD", "NOW", "AFTERWARDS"], rows);
    let rows = ds.surviving.iter().map(|entry| Row::new([&entry.field, &entry.value, &entry.set_by]));
    doc.table(["KEPT, THOUGH THE MANIFEST LEAVES IT OUT", "VALUE", "SET BY"], rows);
}

fn request(ds: &DaemonSetPlan) -> String {
    let before = ds.request_before.as_ref().unwrap_or(&ds.request);
    let mut changes = Vec::new();
    for Amount(resource, by) in (&ds.request - before).iter() {
        if by != 0 {
            let [from, to] = [before, &ds.request].map(|request| Amount(resource, request.get(resource)).human());
            changes.push(format!("{} {from} → {to}", parts::resource_name(resource)));
        }
    }
    if changes.is_empty() {
        format!("Each pod requests {}.", parts::request(&ds.request))
    } else {
        format!("Each pod's request changes: {}.", all_of(changes))
    }
}

fn headline(doc: &mut Document, ds: &DaemonSetPlan) {
    let [blocked, preempts, unknown, fits] =
        [Verdict::Blocked, Verdict::Preempts, Verdict::Unknown, Verdict::Fits].map(|verdict| ds.verdicts[&verdict]);
    let total = blocked + preempts + unknown + fits;
    let on = |nodes: usize| match nodes {
        1 if total == 1 => "on its one node".into(),
        all if all == total => format!("on all {all} nodes"),
        some => format!("on {some} of {total} nodes"),
    };
    let mut harms = Vec::new();
    if blocked > 0 {
        harms.push(format!("The new pod is blocked {}.", on(blocked)));
    }
    if !ds.victims.is_empty() {
        let evicting = ds.nodes.iter().filter(|node| !node.victims.is_empty()).count();
        harms.push(format!(
            "The new pod needs evictions {}: {} in total.",
            on(evicting),
            count(ds.victims.len(), "pod")
        ));
    }
    if unknown > 0 {
        harms.push(format!("Whether the new pod runs is not known {}.", on(unknown)));
    }
    if total == 0 {
        doc.paragraph(Tone::Warning, "No working node is eligible, so no pod would run.");
    } else if harms.is_empty() {
        let has_cleared = ds.make_room.as_ref().is_some_and(|room| !room.clearings.is_empty());
        let how = if has_cleared { "once room is made" } else { "and evicts nothing" };
        doc.paragraph(Tone::Good, format!("The new pod fits {} {how}.", on(fits)));
    } else {
        doc.paragraph(if blocked > 0 { Tone::Bad } else { Tone::Warning }, harms.join(" "));
    }
}

fn rollout(doc: &mut Document, ds: &DaemonSetPlan) {
    let burst = count(ds.burst, "pod");
    if ds.change == Edit::Create || ds.rollout == Outlook::OnDelete || ds.burst <= ds.budget {
        doc.item(Tone::Plain, format!("{burst} would start at once."));
    } else {
        doc.item(
            Tone::Plain,
            format!("{burst} would start at once, although {} allows {}.", ds.limiting_field, ds.budget),
        );
    }
    if ds.herd {
        let mode = if ds.change == Edit::Create { "create" } else { "replace" };
        doc.item(
            Tone::Warning,
            format!("So many at once can overload a registry or a backend. \"pace {mode}\" starts them in batches."),
        );
    }
    let (tone, outlook) = match ds.rollout {
        Outlook::Completes => (Tone::Plain, "The rollout would complete"),
        Outlook::Incomplete => (Tone::Warning, "The rollout would not bring a working pod to every node"),
        Outlook::MayStall => (Tone::Bad, "The rollout may stall"),
        Outlook::Stalls | Outlook::Refused => (Tone::Bad, "The rollout would stall"),
        Outlook::OnDelete => (Tone::Plain, "The rollout would wait for pods to be deleted (OnDelete)"),
        Outlook::Unknown => (Tone::Warning, "It is not known whether the rollout would complete"),
    };
    let bare = Some(ds.nodes_left_without_pod).filter(|nodes| *nodes > 0);
    let bare = bare.map(|nodes| format!(", leaving {} without a running pod", count(nodes, "node")));
    doc.item(tone, format!("{outlook}{}.", bare.unwrap_or_default()));
}

fn planned_pool(doc: &mut Document, pool: &PoolEffect) {
    doc.heading(format!("Pool {}, instance type {}", pool.nodepool, pool.instance_type));
    if let Some(lacking) = &pool.newly_lacks {
        doc.item(Tone::Bad, format!("A new node cannot hold its DaemonSets: it lacks {lacking}."));
    }
    for conflict in &pool.new_port_conflicts {
        doc.item(Tone::Bad, parts::port_conflict(conflict));
    }
    for (tone, verb, keys) in [(Tone::Warning, "loses", &pool.loses), (Tone::Plain, "gains", &pool.gains)] {
        if !keys.is_empty() {
            doc.item(tone, format!("A new node {verb} {}: {}.", count(keys.len(), "DaemonSet"), doc.names(keys)));
        }
    }
    if pool.gains.is_empty() && pool.loses.is_empty() {
        doc.item(Tone::Plain, "A new node runs the same DaemonSets as before.");
    }
    doc.item(Tone::Plain, format!("Its DaemonSets and static pods request {}.", parts::request(&pool.overhead)));
}

fn pools(doc: &mut Document, pools: &[PoolEffect]) {
    if pools.is_empty() {
        return;
    }
    doc.heading("Room on a new node afterwards");
    let change_of = |pool: &PoolEffect| match (&pool.room, &pool.room_before) {
        (Some(room), Some(before)) => room - before,
        _ => &pool.overhead_before - &pool.overhead,
    };
    let mut changes: Vec<_> = pools.iter().map(|pool| (pool, change_of(pool))).collect();
    changes.sort_by_key(|(pool, change)| (pool.fits != Some(false), change.is_zero()));
    let columns = Columns::of(changes.iter().map(|(_, change)| change));
    let rows = changes.iter().map(|(pool, change)| {
        let signed = change.iter().filter(|by| by.1 != 0).map(|by| format!("{}{by}", if by.1 > 0 { "+" } else { "" }));
        let row = Row::new([&pool.nodepool, &pool.instance_type])
            .and([parts::template_source(pool.source)])
            .and(columns.cells(&pool.room));
        let unchanged = if pool.is_new { "new" } else { "none" };
        let change = if change.is_zero() { unchanged.into() } else { all_of(signed) };
        let (tone, note) = match pool.fits {
            Some(false) => (Tone::Bad, "its DaemonSets do not fit"),
            _ if !pool.new_port_conflicts.is_empty() => (Tone::Bad, "two DaemonSets want one host port"),
            None if pool.room.is_some() => (Tone::Warning, "its DaemonSets may not fit"),
            None => (Tone::Plain, "its size is not known"),
            Some(true) => (Tone::Plain, ""),
        };
        row.and([&*change, note]).tone(tone)
    });
    doc.table(columns.titles(&["POOL", "TYPE", "BASED ON"], &["CHANGE", "NOTE"]), rows);
}

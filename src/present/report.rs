//! What needs attention, then headroom by DaemonSet and by pool.

use std::{cmp::Reverse, collections::BTreeMap};

use super::{
    commands,
    document::{Document, Page, Row, Tone},
    findings, notices,
    parts::{self, Columns, blank_if_zero},
    suggestions,
};
use crate::{
    model::*,
    report::{
        DaemonSetReport, Report, RolloutState,
        pools::Pool,
        totals::{DaemonSetTotal, Total, Totals},
    },
    simulate::suggestions::Suggestion,
};

pub fn attention(doc: &mut Document, report: &Report) {
    doc.heading("Needs attention");
    if report.findings().next().is_none() {
        let held_back = held_back(report);
        if !report.is_complete() {
            doc.paragraph(Tone::Warning, "Not known: some objects could not be read. See below.");
        } else if held_back.is_empty() && !report.weaknesses.is_empty() {
            doc.paragraph(Tone::Plain, "Nothing now. See below for what is worth changing.");
        } else if held_back.is_empty() {
            doc.paragraph(Tone::Good, "Nothing.");
        } else {
            doc.paragraph(Tone::Warning, format!("Nothing so far, leaving aside {}.", held_back.join("; ")));
        }
    }
    doc.list(report.findings(), |doc, alert| {
        findings::write(doc, alert, report.time);
        doc.command(commands::for_alert(alert, &doc.target));
    });
}

/// Describes the trouble that we see but raise no alert for, so that "Nothing" is never said without it.
fn held_back(report: &Report) -> Vec<String> {
    let mut parts = Vec::new();
    if !report.held_back.is_empty() {
        let nodes = all_of(report.held_back.iter().map(|(state, nodes)| count(*nodes, &format!("{state} node"))));
        parts.push(format!("{nodes} on which a pod is absent, unready or blocked"));
    }
    let timed = report.daemonsets.iter().flat_map(|ds| ds.uncovered.values().chain(ds.unhealthy.values()));
    let starting: usize = timed.map(|affected| affected.count).sum();
    if starting > 0 {
        parts.push(format!("{} that may still be starting", count(starting, "pod")));
    }
    if report.cordoned_nodes > 0 {
        parts.push(format!("{} that make-room has cordoned", count(report.cordoned_nodes, "node")));
    }
    let unseen = report.daemonsets.iter().filter(|ds| ds.awaits_controller).count();
    if unseen > 0 {
        parts.push(format!("{} whose latest change the controller has not seen", count(unseen, "DaemonSet")));
    }
    let loops: usize = report.daemonsets.iter().map(|ds| ds.eviction_loops).sum();
    if loops > 0 {
        parts.push(format!("{} that the kubelet keeps evicting", count(loops, "pod")));
    }
    let restarting: usize = report.daemonsets.iter().map(|ds| ds.restarting_pods).sum();
    if restarting > 0 {
        parts.push(format!("{} that crashed lately", count(restarting, "pod")));
    }
    parts
}

/// Headroom divided by the request, for the tightest resource: 300m of headroom for a request of 100m gives 3.
fn slack(ds: &DaemonSetReport) -> f64 {
    let headroom = ds.headroom.iter().flat_map(Resources::iter).filter(|left| ds.requests.next.get(left.0) > 0);
    headroom.map(|left| left.1 as f64 / ds.requests.next.get(left.0) as f64).fold(f64::INFINITY, f64::min)
}

pub fn daemonsets(doc: &mut Document, report: &Report) {
    doc.heading("Headroom by DaemonSet");
    if report.daemonsets.is_empty() {
        return doc.say("There is no DaemonSet to report on.");
    }
    let legend = "CPU, memory and pod slots say how much the pod's request can grow and still fit on all of its nodes. \
                  The NEXT columns count the nodes where a restart or rollout would meet trouble.";
    doc.paragraph(Tone::Faint, legend);
    let mut sorted: Vec<_> = report.daemonsets.iter().collect();
    let trouble = |ds: &DaemonSetReport| {
        let is_down_somewhere = !ds.uncovered.is_empty() || !ds.unhealthy_pods.is_empty();
        Reverse((ds.nodes(Verdict::Blocked), is_down_somewhere, ds.nodes(Verdict::Preempts)))
    };
    sorted.sort_by(|a, b| trouble(a).cmp(&trouble(b)).then(slack(a).total_cmp(&slack(b))));
    let columns = Columns::of(sorted.iter().map(|ds| &ds.requests.next));
    let row = |ds: &DaemonSetReport| {
        let [blocked, preempts, unknown] =
            [Verdict::Blocked, Verdict::Preempts, Verdict::Unknown].map(|verdict| ds.nodes(verdict));
        let uncovered = ds.uncovered.values().map(|nodes| nodes.count).sum();
        let unready = ds.unhealthy_pods.values().sum();
        let tone = if blocked > 0 || ds.nodes_not_ready.count > 0 {
            Tone::Bad
        } else if preempts + unknown + uncovered + unready > 0 {
            Tone::Warning
        } else {
            Tone::Plain
        };
        let rollout = match ds.rollout.state {
            RolloutState::Progressing if ds.control_plane_outage.is_some() => "stuck",
            RolloutState::Progressing => "under way",
            RolloutState::Stalled => "stuck",
            RolloutState::OnDelete if ds.rollout.outdated > 0 => "OnDelete",
            RolloutState::OnDelete | RolloutState::Complete => "",
        };
        let row = Row::about(Page::DaemonSet, ds.key()).and([ds.eligible]).and(columns.cells(&ds.headroom));
        row.and([uncovered, unready, blocked, preempts, unknown].map(blank_if_zero)).and([rollout]).tone(tone)
    };
    let counts = [">NOT RUNNING", ">UNREADY", ">NEXT BLOCKED", ">NEXT PREEMPTS", ">NEXT UNKNOWN", "ROLLOUT"];
    doc.table(columns.titles(&["DAEMONSET", ">NODES"], &counts), sorted.into_iter().map(row));
    shared_limits(doc, report);
    let idle = report.daemonsets.iter().filter_map(|ds| Some(format!("{} ({})", ds.key(), ds.runs_nowhere.as_ref()?)));
    let idle = some_of(idle, doc.limit);
    if !idle.is_empty() {
        doc.paragraph(Tone::Faint, format!("These run on no node: {idle}."));
    }
}

/// Says when one full node sets the headroom of several DaemonSets, whose rows would otherwise look like many problems.
fn shared_limits(doc: &mut Document, report: &Report) {
    for (position, resource) in [CPU, MEMORY].into_iter().enumerate() {
        let mut daemonsets = BTreeMap::<(i64, &(Text, usize)), usize>::new();
        for ds in &report.daemonsets {
            if let (Some(node), Some(headroom)) = (&ds.limiting_nodes[position], &ds.headroom) {
                *daemonsets.entry((headroom.get(resource), node)).or_default() += 1;
            }
        }
        if let Some(((left, (node, tied)), daemonsets)) =
            daemonsets.into_iter().max_by_key(|(_, sharing)| *sharing).filter(|(_, sharing)| *sharing >= 3)
        {
            let left = Amount(resource, left);
            doc.say(match tied {
                0 => format!("One node is the limit for {daemonsets} of them: {node}, whose headroom is {left}."),
                _ => format!("For {daemonsets} of them, {node} and {tied} more are the limit, with {left} each."),
            });
        }
    }
}

pub fn pools(doc: &mut Document, report: &Report) {
    if report.nodepools.is_empty() {
        return;
    }
    doc.heading("Room on a new node, by pool");
    doc.paragraph(Tone::Faint, "What DaemonSets and static pods leave for workloads, and the share that they take.");
    let mut sorted: Vec<_> = report.nodepools.iter().collect();
    let most = |pool: &Pool| pool.largest_share().unwrap_or(0.0);
    sorted.sort_by(|a, b| b.is_too_small().cmp(&a.is_too_small()).then(most(b).total_cmp(&most(a))));
    let columns = Columns::of(sorted.iter().map(|pool| &pool.overhead));
    let rows = sorted.into_iter().map(|pool| {
        let row =
            Row::about(Page::Pool, &pool.nodepool).and([&pool.instance_type]).and([pool.nodes, pool.daemonsets.len()]);
        let row =
            row.and(columns.cells(&pool.room)).and([CPU, MEMORY].map(|resource| parts::percent(pool.share(resource))));
        row.and([parts::template_source(pool.source)]).tone(if pool.is_too_small() { Tone::Bad } else { Tone::Plain })
    });
    doc.table(
        columns.titles(&["POOL", "TYPE", ">NODES", ">DAEMONSETS"], &[">CPU TAKEN", ">MEMORY TAKEN", "BASED ON"]),
        rows,
    );
    totals(doc, &report.totals);
}

fn totals(doc: &mut Document, totals: &Totals) {
    if totals.cluster.requested.is_zero() {
        return;
    }
    doc.heading("What DaemonSets request of today's nodes");
    let row = |name: Row, total: &Total| {
        let mut row = name.and([total.nodes]);
        for resource in [CPU, MEMORY] {
            let share = parts::percent(Some(total.share(&total.requested, resource)));
            row = row.and([Amount(resource, total.requested.get(resource)).human(), share]);
        }
        let share = |largest: &DaemonSetTotal| parts::percent(Some(total.largest_share(&largest.requested)));
        row.and([all_of(total.largest.iter().map(|largest| format!("{} {}", largest.daemonset.name, share(largest))))])
    };
    let mut pools: Vec<_> = totals.nodepools.iter().filter(|_| totals.nodepools.len() > 1).collect();
    pools.sort_by(|(_, a), (_, b)| b.largest_share(&b.requested).total_cmp(&a.largest_share(&a.requested)));
    let pools = pools.into_iter().map(|(name, total)| row(Row::about(Page::Pool, name), total));
    let titles = ["POOL", ">NODES", ">CPU", ">SHARE", ">MEMORY", ">SHARE", "LARGEST SHARES"];
    doc.table(titles, [row(Row::new(["whole cluster"]), &totals.cluster)].into_iter().chain(pools));
}

pub fn write(doc: &mut Document, report: &Report, worth_changing: &[Suggestion]) {
    attention(doc, report);
    suggestions::write(doc, worth_changing);
    daemonsets(doc, report);
    pools(doc, report);
    notices(doc, report);
}

pub fn notices(doc: &mut Document, report: &Report) {
    doc.section("Worth knowing", |doc| notices::write(doc, &report.notices));
}

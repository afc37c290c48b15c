//! Writes what a pool's new node would hold, and what its autoscaler expects it to hold.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    commands::shell_word,
    document::{Document, Page, Row, Tone},
    parts::{self, Columns},
};
use crate::{
    model::*,
    report::pools::{DaemonSetShare, Pool},
    simulate::explain::PoolExplanation,
};

/// `types` are the instance types of one pool.
pub fn write(doc: &mut Document, types: &[PoolExplanation]) {
    if let [first, _, ..] = types {
        doc.heading(format!("Pool {}: instance types by the share that is left for workloads", first.pool.nodepool));
        let columns = Columns::of(types.iter().map(|explanation| &explanation.pool.overhead));
        let rows = types.iter().map(|PoolExplanation { pool, .. }| {
            let left = [CPU, MEMORY].map(|resource| parts::percent(pool.share(resource).map(|taken| 1.0 - taken)));
            let row = Row::new([&pool.instance_type]).and([pool.nodes]).and(left).and(columns.cells(&pool.room));
            row.tone(if pool.is_too_small() { Tone::Bad } else { Tone::Plain })
        });
        doc.whole_table(columns.titles(&["TYPE", ">NODES", ">CPU LEFT", ">MEMORY LEFT"], &[]), rows);
    }
    for explanation in types {
        of_type(doc, explanation);
    }
}

fn of_type(doc: &mut Document, explanation: &PoolExplanation) {
    let pool = &explanation.pool;
    doc.heading(format!("Pool {}, instance type {}", pool.nodepool, pool.instance_type));
    let source = match (pool.source, &pool.sample_node) {
        (TemplateSource::Live, Some(node)) => format!("like the live node {node}"),
        (_, Some(node)) => format!("like the remembered node {node}"),
        (TemplateSource::NodePool, None) => "as its NodePool says".into(),
        (_, None) => "of the size that was given, with what the pool's other nodes have in common".into(),
    };
    let up_to = if pool.daemonsets.iter().any(|share| !share.depends_on_labels.is_empty()) { "up to " } else { "" };
    let (nodes, pods) = (count(pool.nodes, "node"), count(pool.daemonsets.len(), "DaemonSet pod"));
    doc.item(
        Tone::Plain,
        format!("It has {nodes} of this type. A new one is expected to be {source}, and to run {up_to}{pods}."),
    );
    doc.links("Nodes:", Page::Node, &explanation.node_names);
    if pool.allocatable.is_none() {
        let (program, name) = (doc.target.for_asking(), shell_word(&pool.nodepool));
        doc.item(Tone::Plain, "Its size is not known. You can try one.");
        doc.command(format!("{program} explain nodepool {name} --allocatable cpu=4,memory=16Gi"));
    }
    if !pool.taints.is_empty() {
        doc.item(Tone::Plain, format!("Taints: {}", all_of(&pool.taints)));
    }
    for (labels, keys) in by_labels(pool, |share| &share.depends_on_labels) {
        doc.item(
            Tone::Plain,
            format!("These DaemonSets are counted, but run only on nodes whose labels match: {labels}."),
        );
        doc.links("DaemonSets:", Page::DaemonSet, &keys);
    }
    contention(doc, pool);
    if pool.is_too_small() {
        doc.item(Tone::Bad, format!("A new node cannot hold its DaemonSets: it lacks {}.", pool.lacking()));
    }
    if pool.may_be_too_small() {
        doc.item(Tone::Warning, format!("If all of those come, a new node lacks {}.", pool.lacking()));
    }
    if pool.is_never_scaled_down {
        let text = format!(
            "By default, Cluster Autoscaler never scales down such a node, even an empty one, since DaemonSets take {} \
             of it. Its flag --ignore-daemonsets-utilization changes that.",
            parts::percent(pool.largest_share())
        );
        doc.item(Tone::Warning, text);
    }
    sum(doc, explanation);
    estimates(doc, explanation);

    let Some(workload) = &explanation.workload else { return };
    let request = parts::request(&workload.request);
    if workload.fits {
        doc.paragraph(Tone::Good, format!("A workload of {request} fits a new node."));
    } else {
        let shortfall = &workload.shortfall;
        doc.paragraph(Tone::Bad, format!("A workload of {request} does not fit a new node: it is short {shortfall}."));
    }
    let mistake = if workload.fits { "it does not, and add no node for it" } else { "it fits, and add nodes in vain" };
    for who in &workload.mistaken {
        doc.item(Tone::Warning, format!("{who} would wrongly think that {mistake}."));
    }
}

fn contention(doc: &mut Document, pool: &Pool) {
    let at_most = if pool.unmet_claims.iter().any(|claim| !claim.is_certain) { "at most " } else { "" };
    for ((driver, devices), left) in pool.devices.iter().zip(pool.devices_left.values()) {
        doc.item(Tone::Plain, format!("Devices of {driver}: {devices}, with {at_most}{left} left for workloads."));
    }
    for claim in &pool.unmet_claims {
        let (tone, outcome) =
            if claim.is_certain { (Tone::Bad, "gets no") } else { (Tone::Warning, "may not get its") };
        doc.item(tone, format!("{} {outcome} devices: {}.", claim.daemonset, claim.why));
    }
    for conflict in &pool.port_conflicts {
        doc.item(Tone::Bad, parts::port_conflict(conflict));
    }
}

fn sum(doc: &mut Document, PoolExplanation { pool, .. }: &PoolExplanation) {
    let columns = Columns::of(pool.allocatable.iter().chain([&pool.overhead]));
    let minus = |amount: &Resources| columns.cells(&(&Resources::default() - amount).only(&pool.overhead));
    let allocatable = pool.allocatable.as_ref().map(|allocatable| allocatable.only(&pool.overhead));
    let mut rows = vec![Row::new(["allocatable"]).and(columns.cells(&allocatable))];
    rows.extend(
        pool.daemonsets.iter().map(|share| Row::about(Page::DaemonSet, &share.daemonset).and(minus(&share.request))),
    );
    if !pool.static_pods.is_zero() {
        rows.push(Row::new(["static pods"]).and(minus(&pool.static_pods)));
    }
    rows.push(Row::new(["= room for workloads"]).and(columns.cells(&pool.room)));
    doc.whole_table(columns.titles(&[""], &[]), rows);
}

fn estimates(doc: &mut Document, PoolExplanation { pool, estimates, .. }: &PoolExplanation) {
    if estimates.is_empty() {
        return doc.say("Neither Karpenter nor Cluster Autoscaler adds nodes to this pool for Pending pods.");
    }
    let pair = |amounts: &Resources| {
        format!("{} / {}", Amount(CPU, amounts.cpu).human(), Amount(MEMORY, amounts.memory).human())
    };
    let row = |what: String, real: String, estimated: Vec<String>| {
        let tone = if estimated.iter().all(|estimate| *estimate == real) { Tone::Plain } else { Tone::Warning };
        Row::new([what, real]).and(estimated).tone(tone)
    };
    let real = |key: &Key| pool.daemonsets.iter().find(|share| share.daemonset == *key).map(|share| &share.request);
    let believed: BTreeSet<&Key> = estimates.iter().flat_map(|estimate| estimate.daemonsets.keys()).collect();
    let keys = pool.daemonsets.iter().map(|share| &share.daemonset);
    let shares = keys.chain(believed.into_iter().filter(|key| real(key).is_none())).map(|key| {
        let estimated = estimates.iter().map(|estimate| estimate.daemonsets.get(key).map_or("left out".into(), pair));
        row(key.to_string(), real(key).map_or("left out".into(), pair), estimated.collect())
    });
    let overhead =
        row("total".into(), pair(&pool.overhead), estimates.iter().map(|estimate| pair(&estimate.overhead)).collect());
    let estimated_rooms = estimates.iter().flat_map(|estimate| &estimate.room).map(pair).collect();
    let room = pool.room.as_ref().map(|room| row("room for workloads".into(), pair(room), estimated_rooms));
    let titles = ["".into(), ">As predicted here".into()]
        .into_iter()
        .chain(estimates.iter().map(|estimate| format!(">{}", estimate.autoscaler)));
    let shares: Vec<_> = shares.filter(|row| doc.shows_all() || row.tone != Tone::Plain).collect();
    let rows: Vec<_> = shares.into_iter().chain([overhead]).chain(room).collect();
    if rows.iter().all(|row| row.tone == Tone::Plain) && !doc.shows_all() {
        doc.say("Its autoscaler, with default settings, would expect the same CPU and memory.");
    } else {
        doc.say("What its autoscaler, with default settings, would expect, as CPU / memory:");
        doc.whole_table(titles, rows);
    }
    for (labels, keys) in by_labels(pool, |share| &share.undeclared_labels) {
        let text = format!("Karpenter leaves these out, because the NodePool does not declare the label {labels}.");
        doc.item(Tone::Warning, text);
        doc.links("DaemonSets:", Page::DaemonSet, &keys);
    }
}

/// Groups the DaemonSets that have some of `labels` by those labels.
fn by_labels(pool: &Pool, labels: fn(&DaemonSetShare) -> &Vec<Text>) -> BTreeMap<String, Vec<&Key>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for share in pool.daemonsets.iter().filter(|share| !labels(share).is_empty()) {
        groups.entry(all_of(labels(share))).or_default().push(&share.daemonset);
    }
    groups
}

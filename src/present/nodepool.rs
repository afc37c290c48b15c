//! What a pool's new node holds, beside what autoscalers would believe.

use super::{
    document::{Document, Row, Tone},
    parts::{self, Columns},
};
use crate::{model::*, simulate::explain::PoolExplanation};

pub fn write(doc: &mut Document, it: &PoolExplanation) {
    let pool = &it.pool;
    doc.heading(format!("Pool {}, instance type {}", pool.nodepool, pool.instance_type));
    let source = match (pool.source, &pool.sample_node) {
        (TemplateSource::Live, Some(node)) => format!("the live node {node}"),
        (_, Some(node)) => format!("the remembered node {node}"),
        (_, None) => "its NodePoolTemplate's spec".into(),
    };
    let (nodes, pods) = (count(pool.nodes, "node"), count(pool.daemonsets.len(), "DaemonSet pod"));
    doc.say(format!("It has {nodes}. A new one is taken to be like {source}, and starts {pods}."));
    if !pool.taints.is_empty() {
        doc.item(Tone::Plain, format!("Taints: {}", all_of(&pool.taints)));
    }
    for (driver, devices) in &pool.devices {
        doc.item(Tone::Plain, format!("Devices of {driver}: {devices}. Claims on them are not predicted."));
    }
    if !pool.fits {
        let lacking = all_of(pool.room.shortfalls(&pool.overhead));
        doc.item(Tone::Bad, format!("A new node cannot hold its DaemonSets: it lacks {lacking}."));
    }
    sum(doc, it);
    estimates(doc, it);

    let Some(workload) = &it.workload else { return };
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

fn sum(doc: &mut Document, PoolExplanation { pool, .. }: &PoolExplanation) {
    let columns = Columns::of([&pool.allocatable, &pool.overhead]);
    let minus = |amount: &Resources| columns.cells(&(&Resources::default() - amount).only(&pool.room));
    let mut rows = vec![Row::new(["allocatable"]).and(columns.cells(&pool.allocatable.only(&pool.room)))];
    rows.extend(
        pool.daemonsets
            .iter()
            .map(|it| Row::new([&it.daemonset]).and(minus(&it.request)).link("daemonset", &it.daemonset)),
    );
    if !pool.static_pods.is_zero() {
        rows.push(Row::new(["static pods"]).and(minus(&pool.static_pods)));
    }
    rows.push(Row::new(["= room for workloads"]).and(columns.cells(&pool.room)));
    doc.whole_table(columns.titles(&[""], &[]), rows);
}

fn estimates(doc: &mut Document, PoolExplanation { pool, estimates, .. }: &PoolExplanation) {
    doc.say("Estimates of what autoscalers believe, as CPU / memory. They follow the autoscalers' defaults.");
    let pair = |it: &Resources| format!("{} / {}", Amount(CPU, it.cpu).human(), Amount(MEMORY, it.memory).human());
    let row = |what: String, real: String, estimated: Vec<String>| {
        let tone = if estimated.iter().all(|estimate| *estimate == real) { Tone::Plain } else { Tone::Warning };
        Row::new([what, real]).and(estimated).tone(tone)
    };
    let shares = pool.daemonsets.iter().map(|share| {
        let estimated = estimates.iter().map(|it| it.daemonsets.get(&share.daemonset).map_or("left out".into(), pair));
        row(share.daemonset.to_string(), pair(&share.request), estimated.collect())
    });
    let overhead =
        row("overhead".into(), pair(&pool.overhead), estimates.iter().map(|it| pair(&it.overhead)).collect());
    let room = row("room".into(), pair(&pool.room), estimates.iter().map(|it| pair(&it.room)).collect());
    let titles =
        ["".into(), ">Real".into()].into_iter().chain(estimates.iter().map(|it| format!(">{}", it.autoscaler)));
    doc.whole_table(titles, shares.chain([overhead, room]));
    for share in pool.daemonsets.iter().filter(|share| !share.undeclared_labels.is_empty()) {
        let (key, labels) = (&share.daemonset, all_of(&share.undeclared_labels));
        doc.item(
            Tone::Warning,
            format!("Karpenter leaves out {key}: the NodePool does not declare the label {labels}."),
        );
    }
}

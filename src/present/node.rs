//! The arithmetic behind a node's headroom.

use super::{
    document::{Document, Row, Tone},
    parts::{self, Columns},
};
use crate::{model::*, simulate::explain::NodeExplanation};

pub fn write(doc: &mut Document, it: &NodeExplanation) {
    doc.heading(format!("Node {}", it.node));
    let taints = if it.taints.is_empty() { String::new() } else { format!(" Taints: {}.", all_of(&it.taints)) };
    doc.say(format!("It is {}, in the pool {}.{taints}", it.state, it.nodepool));
    if it.lacks_network {
        doc.item(Tone::Bad, "It is NotReady for want of its network plugin.");
    }
    for failing in &it.not_working {
        doc.item(Tone::Warning, format!("Pod {} has started and does not work ({}).", failing.pod, failing.reason));
    }

    let growths = || it.daemonsets.iter().map(|ds| &ds.growth);
    let columns = Columns::of(it.pods.iter().map(|pod| &pod.request).chain(growths()));
    let zeros = it.pods.iter().map(|pod| &pod.request).chain(growths()).chain([&it.allocatable]).sum::<Resources>();
    let line = |what: String, priority: String, amount: &Resources| {
        Row::new([what, priority]).and(columns.cells(&amount.only(&zeros)))
    };
    let minus = |amount: &Resources| &Resources::default() - amount;
    let mut rows = vec![line("allocatable".into(), String::new(), &it.allocatable)];
    // The rest stays in the sum as one line, so that the columns still add up.
    let (shown, rest) = it.pods.split_at(doc.limit.min(it.pods.len()));
    for pod in shown {
        let name = format!("{}{}", pod.pod, if pod.terminating { " (terminating)" } else { "" });
        rows.push(line(name, pod.priority.to_string(), &minus(&pod.request)));
    }
    if !rest.is_empty() {
        let total = rest.iter().map(|pod| &pod.request).sum();
        rows.push(line(format!("{} (see --all)", count(rest.len(), "smaller pod")), String::new(), &minus(&total)));
    }
    rows.push(line("= free".into(), String::new(), &it.free));
    for ds in it.daemonsets.iter().filter(|ds| !ds.growth.is_zero()) {
        rows.push(line(format!("growth of {}", ds.daemonset), String::new(), &minus(&ds.growth)));
    }
    rows.extend(it.headroom.iter().map(|headroom| line("= node headroom".into(), String::new(), headroom)));
    doc.whole_table(columns.titles(&["", ">PRIORITY"], &[]), rows);
    if it.headroom.is_none() {
        doc.paragraph(Tone::Warning, "A pod on this node could not be read, so less is free than this sum shows.");
    }

    if !it.daemonsets.is_empty() {
        doc.heading("The next pod of each DaemonSet, and what it would leave");
    }
    let rows = it.daemonsets.iter().map(|ds| {
        let (key, next) = (&ds.daemonset, &ds.next_pod);
        let row = Row::new([key]).and([next.verdict]).and(columns.cells(&next.headroom)).and([parts::why(doc, next)]);
        row.tone(parts::tone(next.verdict)).link("daemonset", key)
    });
    let rows: Vec<_> = rows.collect();
    doc.table(columns.titles(&["DAEMONSET", "VERDICT"], &["WHY"]), rows);
}

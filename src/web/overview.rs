//! What the front page shows that the terminal cannot: totals, findings as cards, and a map of the nodes.

use std::collections::BTreeMap;

use crate::{
    model::*,
    present::{Tone, in_common, link},
    report::{Alert, NodeReport, Report},
};

pub struct Total {
    pub number: usize,
    pub label: &'static str,
    pub tone: Tone,
}

pub fn totals(report: &Report) -> Vec<Total> {
    let total = |number, label, tone| Total { number, label, tone: if number > 0 { tone } else { Tone::Plain } };
    let critical = report.findings().filter(|alert| alert.severity == Severity::Critical).count();
    let blocked = report.nodes.iter().filter(|node| node.blocked_daemonsets > 0).count();
    vec![
        total(critical, "Critical", Tone::Bad),
        total(report.findings().count() - critical, "Other findings", Tone::Warning),
        total(blocked, "Nodes that block a next pod", Tone::Bad),
        total(report.daemonsets.len(), "DaemonSets", Tone::Plain),
        total(report.nodes.len(), "Nodes", Tone::Plain),
    ]
}

pub struct Card {
    pub tone: Tone,
    pub severity: Severity,
    pub subject: String,
    pub link: String,
    /// The alert's name, and how long its condition has held.
    pub alert: String,
    pub description: String,
    /// Names and links.
    pub nodes: Vec<(String, String)>,
}

impl Card {
    pub fn of(alert: &Alert, now: Time) -> Card {
        let pool = || alert.nodepool.as_ref().map(|pool| link("nodepool", pool));
        let page = alert.daemonset.as_ref().map(|key| link("daemonset", &key.to_string())).or_else(pool);
        let lasted = if alert.since < now { format!(", for {}", age(now - alert.since)) } else { String::new() };
        let description = match in_common(&alert.in_common) {
            Some(shared) => format!("{} {shared}", alert.description),
            None => alert.description.clone(),
        };
        Card {
            tone: if alert.severity == Severity::Critical { Tone::Bad } else { Tone::Warning },
            severity: alert.severity,
            subject: printable(&alert.subject()).into(),
            link: page.unwrap_or_default(),
            alert: format!("{}{lasted}", alert.name),
            description: printable(&description).into(),
            nodes: alert.nodes.iter().map(|node| (printable(node).into(), link("node", node))).collect(),
        }
    }
}

pub struct MapRow {
    pub pool: String,
    pub link: String,
    pub cells: Vec<Cell>,
}

pub struct Cell {
    pub class: &'static str,
    pub title: String,
    pub link: String,
}

impl Cell {
    fn of(node: &NodeReport) -> Cell {
        let class = match node.headroom_ratio {
            _ if node.blocked_daemonsets > 0 => "blocked",
            None => "unmeasured",
            Some(..0.0) => "short",
            Some(..0.05) => "tight",
            Some(..0.2) => "snug",
            Some(_) => "roomy",
        };
        let mut title = match &node.headroom {
            Some(left) => format!("{}: headroom {}", node.node, all_of(left.iter())),
            None => format!("{}: {}, headroom not known", node.node, node.state),
        };
        if node.blocked_daemonsets > 0 {
            title += &format!("; blocks {}", count(node.blocked_daemonsets, "DaemonSet"));
        }
        Cell { class, title: printable(&title).into(), link: link("node", &node.node) }
    }
}

/// By pool, the tightest first.
pub fn map(report: &Report) -> Vec<MapRow> {
    let mut nodes: Vec<_> = report.nodes.iter().collect();
    let ratio = |node: &NodeReport| node.headroom_ratio.unwrap_or(f64::INFINITY);
    nodes.sort_by(|a, b| {
        (a.blocked_daemonsets == 0).cmp(&(b.blocked_daemonsets == 0)).then(ratio(a).total_cmp(&ratio(b)))
    });
    let mut pools = BTreeMap::<_, Vec<_>>::new();
    for node in nodes {
        pools.entry(&node.nodepool).or_default().push(Cell::of(node));
    }
    let row = |(pool, cells): (&Text, _)| MapRow { pool: printable(pool).into(), link: link("nodepool", pool), cells };
    pools.into_iter().map(row).collect()
}

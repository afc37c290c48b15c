//! What the front page shows that the terminal cannot: totals, findings as cards, and a map of the nodes.

use std::{cmp::Reverse, collections::BTreeMap};

use crate::{
    model::*,
    present::{Cell, Document, Page, Tone, findings},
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
        total(blocked, "Nodes where a next pod would not start", Tone::Bad),
        total(report.nodes.iter().filter(|node| is_down(node)).count(), "Nodes NotReady or unreachable", Tone::Warning),
        total(report.daemonsets.len(), "DaemonSets", Tone::Plain),
        total(report.nodes.len(), "Nodes", Tone::Plain),
    ]
}

pub struct Card {
    pub tone: Tone,
    pub status: String,
    pub subject: Cell,
    pub description: String,
    pub details: Document,
}

impl Card {
    pub fn of(alert: &Alert, now: Time, mut details: Document) -> Card {
        let pool = alert.nodepool.as_ref().map(|pool| Page::Pool.address(pool));
        let page = alert.daemonset.as_ref().map(|key| Page::DaemonSet.address(&key.to_string())).or(pool);
        details.whole_page = page.as_ref().map(|page| format!("{page}&all"));
        findings::details(&mut details, alert, now);
        Card {
            tone: findings::tone(alert),
            status: findings::status(alert, now),
            subject: Cell { text: printable(&alert.subject()).into(), link: page },
            description: printable(&alert.description).into(),
            details,
        }
    }
}

pub struct MapRow {
    pub pool: String,
    pub link: String,
    pub squares: Vec<Square>,
}

pub struct Square {
    pub class: &'static str,
    pub title: String,
    pub link: String,
}

impl Square {
    fn of(node: &NodeReport) -> Square {
        let class = match node.headroom_ratio {
            _ if is_down(node) => "down",
            _ if node.blocked_daemonsets > 0 => "blocked",
            None => "unmeasured",
            Some(..0.0) => "short",
            Some(..0.05) => "tight",
            Some(..0.2) => "snug",
            Some(_) => "roomy",
        };
        let headroom = node.headroom.as_ref().map_or("withheld".into(), |left| all_of(left.iter()));
        let mut title = format!("{}: headroom {headroom}", node.node);
        if node.state != NodeState::Healthy {
            title += &format!("; {}", state_in_words(node));
        }
        if node.blocked_daemonsets > 0 {
            title += &format!("; blocks {}", count(node.blocked_daemonsets, "DaemonSet"));
        }
        Square { class, title: printable(&title).into(), link: Page::Node.address(&node.node) }
    }
}

fn is_down(node: &NodeReport) -> bool {
    !node.is_ready && node.state != NodeState::Virtual
}

/// A node's state in the words of the map's legend. It is empty for a healthy node.
pub fn state_in_words(node: &NodeReport) -> String {
    match node.state {
        NodeState::Healthy => String::new(),
        NodeState::Unready => "NotReady".into(),
        NodeState::Dead => "unreachable".into(),
        state if is_down(node) => format!("{state} and NotReady"),
        state => state.to_string(),
    }
}

/// One row for each pool. Nodes that are down come first, then those that block a pod, then the rest by headroom.
pub fn map(report: &Report) -> Vec<MapRow> {
    let mut nodes: Vec<_> = report.nodes.iter().collect();
    let ratio = |node: &NodeReport| node.headroom_ratio.unwrap_or(f64::INFINITY);
    let trouble = |node: &NodeReport| Reverse((is_down(node), node.blocked_daemonsets > 0));
    nodes.sort_by(|a, b| trouble(a).cmp(&trouble(b)).then(ratio(a).total_cmp(&ratio(b))));
    let mut pools = BTreeMap::<_, Vec<_>>::new();
    for node in nodes {
        pools.entry(&node.nodepool).or_default().push(Square::of(node));
    }
    let row =
        |(pool, squares): (&Text, _)| MapRow { pool: printable(pool).into(), link: Page::Pool.address(pool), squares };
    pools.into_iter().map(row).collect()
}

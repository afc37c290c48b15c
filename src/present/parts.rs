//! The tables and phrases that several documents share.

use std::collections::BTreeMap;

use super::document::{Document, Page, Row, Tone};
use crate::{model::*, predict::NodeVerdict, report::pools::PortConflict, simulate::remedies::Ceiling};

/// A numeric column for each resource of which some set has an amount, and always for CPU and memory.
pub struct Columns(Vec<String>);

impl Columns {
    pub fn of<'a>(sets: impl IntoIterator<Item = &'a Resources>) -> Columns {
        let mut present = Resources::new(1, 1, 0);
        for set in sets {
            present.merge(set, |seen, amount| i64::from(seen != 0 || amount != 0));
        }
        Columns(present.iter().filter(|amount| amount.1 != 0).map(|amount| amount.0.into()).collect())
    }

    pub fn without_pods(mut self) -> Columns {
        self.0.retain(|resource| resource != PODS);
        self
    }

    /// The titles of a whole table: `before`, then one for each resource, then `after`.
    pub fn titles(&self, before: &[&str], after: &[&str]) -> Vec<String> {
        let own = self.0.iter().map(|resource| format!(">{}", resource_name(resource).to_uppercase()));
        before
            .iter()
            .map(|title| title.to_string())
            .chain(own)
            .chain(after.iter().map(|title| title.to_string()))
            .collect()
    }

    /// One cell for each resource, with a dash where the set has no such figure.
    pub fn cells<'a>(&self, set: impl Into<Option<&'a Resources>>) -> Vec<String> {
        let set = set.into();
        let cell = |resource: &String| set?.iter().find(|amount| amount.0 == resource).map(Amount::human);
        self.0.iter().map(|resource| cell(resource).unwrap_or("-".into())).collect()
    }
}

pub fn resource_name(resource: &str) -> &str {
    match resource {
        CPU => "CPU",
        PODS => "pod slots",
        other => other,
    }
}

/// A request in words, such as "250m CPU, 128Mi memory".
pub fn request(request: &Resources) -> String {
    let stated = all_of(request.iter().filter(|amount| amount.0 != PODS && amount.1 != 0));
    if stated.is_empty() { "no resources".into() } else { stated }
}

pub fn percent(share: Option<f64>) -> String {
    share.map_or("-".into(), |share| format!("{:.0}%", 100.0 * share))
}

pub fn port_conflict(PortConflict { port, daemonsets: [one, other] }: &PortConflict) -> String {
    format!("{one} and {other} both want host port {port}, so one of them stays Pending.")
}

pub fn blank_if_zero(number: usize) -> String {
    if number == 0 { String::new() } else { number.to_string() }
}

pub fn tone(verdict: Verdict) -> Tone {
    match verdict {
        Verdict::Blocked => Tone::Bad,
        Verdict::Preempts | Verdict::Unknown => Tone::Warning,
        Verdict::Fits => Tone::Plain,
        Verdict::Excluded | Verdict::NotEligible => Tone::Faint,
    }
}

pub fn why(doc: &Document, node: &NodeVerdict) -> String {
    let refusals = node
        .reasons
        .iter()
        .filter(|reason| matches!(reason, Reason::Quota | Reason::Admission))
        .map(|reason| format!("refused: {reason}"));
    let mut parts: Vec<String> = refusals.chain(node.details.iter().cloned()).collect();
    if !node.victims.is_empty() {
        parts.push(format!("evicts {}", doc.names(&node.victims)));
    }
    parts.join("; ")
}

/// How many nodes of each pool have each verdict.
pub fn verdicts_by_pool(doc: &mut Document, nodes: &[NodeVerdict]) {
    let mut pools = BTreeMap::<_, [usize; Verdict::ALL.len()]>::new();
    for node in nodes.iter() {
        pools.entry(&node.nodepool).or_default()[node.verdict as usize] += 1;
    }
    let mut pools: Vec<_> = pools.into_iter().collect();
    pools.sort_by_key(|(_, counts)| std::cmp::Reverse(*counts));
    let titles = Verdict::ALL.iter().map(|verdict| match verdict {
        Verdict::Excluded => ">DEAD OR VIRTUAL".into(),
        _ => format!(">{}", verdict.name().replace('_', " ").to_uppercase()),
    });
    let rows = pools.into_iter().map(|(pool, counts)| Row::about(Page::Pool, pool).and(counts.map(blank_if_zero)));
    doc.table(["POOL".into()].into_iter().chain(titles), rows);
}

/// The nodes that get no pod, by pool and by what keeps it off them.
pub fn left_out(doc: &mut Document, nodes: &[NodeVerdict]) {
    let mut groups = BTreeMap::<_, Vec<&Text>>::new();
    for node in nodes.iter().filter(|node| node.verdict == Verdict::NotEligible) {
        groups.entry((&node.nodepool, all_of(&node.details))).or_default().push(&node.node);
    }
    let mut groups = Vec::from_iter(groups);
    groups.sort_by_key(|(_, nodes)| std::cmp::Reverse(nodes.len()));
    doc.list(groups, |doc, ((pool, why), nodes)| {
        doc.item(Tone::Plain, format!("{} of the pool {pool}, because of: {why}", count(nodes.len(), "node")));
        doc.links("Nodes:", Page::Node, &nodes);
    });
}

/// The nodes on which the pod does not simply fit.
pub fn verdicts_by_node<'a>(doc: &mut Document, nodes: impl Iterator<Item = &'a NodeVerdict>) {
    let is_listed =
        |node: &&NodeVerdict| node.verdict.is_trouble() || (doc.shows_all() && node.verdict != Verdict::NotEligible);
    let listed: Vec<_> = nodes.filter(is_listed).collect();
    let columns = Columns::of(listed.iter().filter_map(|node| headroom(node)));
    let (mut rows, mut previous_why) = (Vec::new(), String::new());
    for node in listed.iter().take(doc.limit) {
        let names = Row::about(Page::Node, &node.node).and_link(Page::Pool, &node.nodepool).and([node.verdict]);
        let why = why(doc, node);
        let row = names.and(columns.cells(headroom(node))).and([unless_repeated(&why, &previous_why)]);
        rows.push(row.tone(tone(node.verdict)));
        previous_why = why;
    }
    if !rows.is_empty() {
        doc.say("What each node would have left with the pod on it:");
        doc.partial_table(columns.titles(&["NODE", "POOL", "VERDICT"], &["WHY"]), rows, listed.len());
    }
}

/// Replaces a long text by "the same as above" if the previous row has it too.
pub fn unless_repeated<'a>(text: &'a str, previous: &str) -> &'a str {
    if text == previous && text.len() > 40 { "the same as above" } else { text }
}

/// The headroom to show for a node. A dead or virtual node gets none, since no pod will start there.
pub fn headroom(node: &NodeVerdict) -> Option<&Resources> {
    node.headroom.as_ref().filter(|_| node.verdict != Verdict::Excluded)
}

/// Where the shape of a pool's new node comes from.
pub fn template_source(source: TemplateSource) -> &'static str {
    match source {
        TemplateSource::Live => "a live node",
        TemplateSource::Remembered => "a past node",
        TemplateSource::Spec => "NodePoolTemplate",
        TemplateSource::NodePool => "NodePool",
    }
}

pub fn ceilings(doc: &mut Document, ceilings: &[Ceiling]) {
    let columns = Columns::of(ceilings.iter().map(|ceiling| &ceiling.request)).without_pods();
    let row = |ceiling: &Ceiling| {
        let when = match ceiling.nodes_replaced {
            0 => "on today's nodes".into(),
            1 => "after replacing the fullest node".into(),
            nodes => format!("after replacing the {nodes} fullest nodes"),
        };
        Row::new([when]).and(columns.cells(&ceiling.request)).and([doc.names(&ceiling.nodes)])
    };
    let steps: Vec<_> = ceilings.chunk_by(|a, b| a.request == b.request).map(|alike| row(&alike[0])).collect();
    doc.whole_table(columns.titles(&["LARGEST REQUEST THAT FITS EVERYWHERE"], &["THOSE NODES"]), steps);
}

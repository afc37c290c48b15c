//! Finds nodes, pools and DaemonSets by name, for the search box and for a page that does not exist.

use std::collections::BTreeSet;

use super::overview::state_in_words;
use crate::{
    model::*,
    present::{Document, Page, Row},
    report::Report,
};

/// A namespace, a slash and a name. Nothing longer can be a typing mistake, and comparing it would take long.
const LONGEST_NAME: usize = 63 + 1 + 253;

struct Entry {
    page: Page,
    name: String,
    kind: String,
    /// Empty for all but nodes.
    pool: Text,
}

fn entries(cluster: &Cluster, report: &Report) -> Vec<Entry> {
    let mut entries = Vec::new();
    for key in BTreeSet::from_iter(cluster.daemonsets.keys()) {
        entries.push(Entry {
            page: Page::DaemonSet,
            name: key.to_string(),
            kind: "DaemonSet".into(),
            pool: Text::default(),
        });
    }
    for pool in BTreeSet::from_iter(report.nodepools.iter().map(|pool| &pool.nodepool)) {
        entries.push(Entry { page: Page::Pool, name: pool.to_string(), kind: "Pool".into(), pool: Text::default() });
    }
    for node in &report.nodes {
        let kind =
            if node.state == NodeState::Healthy { "Node".into() } else { format!("Node, {}", state_in_words(node)) };
        entries.push(Entry { page: Page::Node, name: node.node.to_string(), kind, pool: node.nodepool.clone() });
    }
    entries
}

/// Dots count as dashes, so that the address 10.0.1.5 finds the node ip-10-0-1-5.
fn normalise(name: &str) -> String {
    name.trim().to_lowercase().replace('.', "-")
}

impl Entry {
    /// The name without a DaemonSet's namespace.
    fn short_name(&self) -> &str {
        self.name.rsplit('/').next().unwrap_or_default()
    }

    /// How well the name matches the normalised query. Lower is better.
    fn rank(&self, query: &str) -> Option<u8> {
        let (name, short) = (normalise(&self.name), normalise(self.short_name()));
        // A node's name with a domain after it, or the name of a DaemonSet's pod.
        let is_extended = |name: &str| query.strip_prefix(name).is_some_and(|rest| rest.starts_with('-'));
        if name == query || short == query {
            Some(0)
        } else if name.contains(query) {
            Some(1)
        } else if is_extended(&name) || is_extended(&short) {
            Some(2)
        } else {
            None
        }
    }
}

/// The entries that match, the best first. If none does, those with the name that a typing mistake would explain.
fn find<'a>(entries: &'a [Entry], query: &str) -> Vec<&'a Entry> {
    let normalised = normalise(query);
    if normalised.is_empty() || normalised.len() > LONGEST_NAME {
        return Vec::new();
    }
    let mut found: Vec<_> = entries.iter().filter_map(|entry| Some((entry.rank(&normalised)?, entry))).collect();
    found.sort_by_key(|(rank, _)| *rank);
    if !found.is_empty() {
        return found.into_iter().map(|(_, entry)| entry).collect();
    }
    let names = BTreeSet::from_iter(entries.iter().flat_map(|entry| [&*entry.name, entry.short_name()]));
    let Some(meant) = closest(query.trim(), names) else { return Vec::new() };
    entries.iter().filter(|entry| entry.name == meant || entry.short_name() == meant).collect()
}

fn table(doc: &mut Document, found: &[&Entry]) {
    let row = |entry: &&Entry| Row::about(entry.page, &entry.name).and([&*entry.kind, &entry.pool]);
    doc.table(["NAME", "KIND", "POOL"], found.iter().map(row));
}

pub fn write_results(doc: &mut Document, cluster: &Cluster, report: &Report, query: &str) {
    doc.heading("Search");
    if query.trim().is_empty() {
        return doc.say("Type any part of the name of a node, a pool or a DaemonSet.");
    }
    let entries = entries(cluster, report);
    let found = find(&entries, query);
    if found.first().is_some_and(|best| normalise(&best.name).contains(&normalise(query))) {
        doc.say(format!("Found {} for {query:?}.", count(found.len(), "name")));
        table(doc, &found);
    } else {
        doc.say(format!("No node, pool or DaemonSet has {query:?} in its name."));
        near_matches(doc, &found);
    }
}

/// For a page that does not exist.
pub fn write_near_matches(doc: &mut Document, cluster: &Cluster, report: &Report, name: &str) {
    near_matches(doc, &find(&entries(cluster, report), name));
}

fn near_matches(doc: &mut Document, found: &[&Entry]) {
    if !found.is_empty() {
        doc.say("Did you mean:");
        table(doc, found);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_found_however_it_is_written() {
        let names = ["logging/fluent-bit", "edge/fluent-bit", "general", "ip-10-0-1-50", "ip-10-0-1-5"];
        let entries =
            names.map(|name| Entry { page: Page::Node, name: name.into(), kind: String::new(), pool: Text::default() });
        for (query, expected) in [
            ("ip-10-0-1-5", &["ip-10-0-1-5", "ip-10-0-1-50"][..]),
            (" 10.0.1.50 ", &["ip-10-0-1-50"]),
            ("ip-10-0-1-5.ec2.internal", &["ip-10-0-1-5"]),
            ("FLUENT", &["logging/fluent-bit", "edge/fluent-bit"]),
            ("logging/fluent-bit-x7k2p", &["logging/fluent-bit"]),
            ("fleunt-bit", &["logging/fluent-bit", "edge/fluent-bit"]),
            ("genral", &["general"]),
            ("unheard-of", &[]),
            ("", &[]),
        ] {
            assert_eq!(Vec::from_iter(find(&entries, query).iter().map(|entry| &*entry.name)), expected, "{query}");
        }
    }
}

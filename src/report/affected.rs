//! A summary of the nodes that share a problem.

use serde::Serialize;

use crate::model::*;

/// The most nodes, or victims, that are listed by name.
pub(super) const NAMED_NODES: usize = 10;

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Affected {
    pub count: usize,
    /// The names of the first few nodes.
    pub nodes: Vec<Text>,
    pub victims: Vec<Key>,
    /// For each resource, the largest shortfall on any of the nodes.
    pub shortfall: Resources,
    /// When the problem began on the node that has had it longest.
    pub since: Option<Time>,
    /// On at least one node, a pod that seems to be starting is in fact crashing.
    #[serde(skip)]
    pub has_crashing_pod: bool,
    /// The attributes, such as a zone, that all these nodes have and no node with a working pod has.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub in_common: Vec<String>,
}

impl Affected {
    pub(super) fn add_node(&mut self, node: &Text) {
        self.count += 1;
        if self.nodes.len() < NAMED_NODES {
            self.nodes.push(node.clone());
        }
    }

    pub(super) fn add_shortfalls<'a>(&mut self, shortfalls: impl Iterator<Item = Amount<'a>>) {
        for Amount(resource, short) in shortfalls {
            self.shortfall.set(resource, short.max(self.shortfall.get(resource)));
        }
    }

    pub(super) fn add_since(&mut self, since: Time) {
        self.since = Some(self.since.map_or(since, |longest| longest.min(since)));
    }
}

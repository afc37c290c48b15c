//! A summary of the nodes that share a problem.

use serde::{Serialize, Serializer};

use crate::model::*;

/// The most nodes, or victims, that are listed by name.
pub const NAMED_NODES: usize = 10;

pub(super) fn first_nodes<S: Serializer>(nodes: &[Text], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(nodes.iter().take(NAMED_NODES))
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Affected {
    pub count: usize,
    /// All of the nodes. JSON names only the first few.
    #[serde(serialize_with = "first_nodes")]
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
        self.nodes.push(node.clone());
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

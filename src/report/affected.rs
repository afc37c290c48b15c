//! Nodes that share a problem.

use serde::Serialize;

use crate::model::*;

pub(super) const NAMED_NODES: usize = 10;

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Affected {
    pub count: usize,
    /// The first few.
    pub nodes: Vec<Text>,
    pub victims: Vec<Key>,
    /// The largest on any of them.
    pub shortfall: Resources,
    /// For the one that has had it longest.
    pub since: Option<Time>,
    /// On one of them, a pod that seems to be starting is in fact crashing.
    #[serde(skip)]
    pub has_crashing_pod: bool,
    /// What they all have, and no node on which the pod works.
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

//! Replaces the replay server's pods and nodes.

use crate::replay::{Phase, Replay};
use crate::support::exporter::Exporter;
use crate::support::scrape::Scrape;
use crate::workload::{PODS_PER_NODE, PodId};

pub struct Churn<'a> {
    replay: &'a Replay,
    /// For each place, the number of the node that stands in it and the generation of each of its pods.
    places: Vec<(usize, [usize; PODS_PER_NODE])>,
}

impl<'a> Churn<'a> {
    pub fn new(replay: &'a Replay, nodes: usize) -> Self {
        Self { replay, places: (0..nodes).map(|node| (node, [0; PODS_PER_NODE])).collect() }
    }

    pub fn host(&self, node: usize) -> usize {
        self.places[node].0
    }

    /// Sends an event about the pod in a slot. After a deletion the slot has a new pod.
    pub fn send(&mut self, change: &str, node: usize, slot: usize, phase: Phase) {
        let (host, generations) = &mut self.places[node];
        self.replay.send_pod(change, PodId { node, slot, generation: generations[slot] }, *host, phase);
        generations[slot] += usize::from(change == "DELETED");
    }

    /// The new node has another name, and is in the same pool.
    pub fn replace_node(&mut self, node: usize) {
        (0..PODS_PER_NODE).for_each(|slot| self.send("DELETED", node, slot, Phase::Terminating));
        self.replay.send_node("DELETED", self.host(node));
        self.places[node].0 += self.places.len();
        self.replay.send_node("ADDED", self.host(node));
        (0..PODS_PER_NODE).for_each(|slot| self.send("ADDED", node, slot, Phase::Running));
    }
}

/// The series of pod slot headroom alone, which is quick enough to poll.
pub fn free_slots(exporter: &Exporter) -> Scrape {
    let (_, text) = exporter.get("/metrics");
    let wanted = |line: &&str| line.starts_with("daemonset_node_headroom{") && line.contains(r#"resource="pods""#);
    Scrape::parse(&text.split_inclusive('\n').filter(wanted).collect::<String>())
}

//! Replaces the replay server's pods and nodes.

use std::panic::resume_unwind;
use std::thread::{scope, sleep};
use std::time::{Duration, Instant};

use crate::replay::{Phase, Replay};
use crate::support::client;
use crate::support::exporter::Exporter;
use crate::support::scrape::Scrape;
use crate::workload::PodId;

/// The events that a client sees when a pod is replaced.
const REPLACEMENT: [(&str, Phase); 4] = [
    ("MODIFIED", Phase::Terminating),
    ("DELETED", Phase::Terminating),
    ("ADDED", Phase::Pending),
    ("MODIFIED", Phase::Running),
];

pub struct Churn<'a> {
    replay: &'a Replay,
    /// For each place, the number of the node that stands in it and the generation of each of its pods.
    places: Vec<(usize, Vec<usize>)>,
}

impl<'a> Churn<'a> {
    pub fn new(replay: &'a Replay) -> Self {
        let cluster = replay.cluster();
        Self { replay, places: (0..cluster.nodes()).map(|node| (node, vec![0; cluster.slots()])).collect() }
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
        let slots = self.replay.cluster().slots();
        for slot in 0..slots {
            self.send("DELETED", node, slot, Phase::Terminating);
        }
        self.replay.send_node("DELETED", self.host(node));
        self.places[node].0 += self.places.len();
        self.replay.send_node("ADDED", self.host(node));
        for slot in 0..slots {
            self.send("ADDED", node, slot, Phase::Running);
        }
    }
}

/// Replaces pods, one event every `interval`, for as long as `measure` runs. `pick` gives the next node and slot.
pub fn with_churn<T: Send>(
    replay: &Replay,
    interval: Duration,
    pick: impl Fn(&mut fastrand::Rng) -> (usize, usize),
    measure: impl FnOnce() -> T + Send,
) -> T {
    let (mut churn, mut random, mut due) = (Churn::new(replay), fastrand::Rng::with_seed(1), Instant::now());
    scope(|threads| {
        let measurement = threads.spawn(measure);
        while !measurement.is_finished() {
            let (node, slot) = pick(&mut random);
            for (change, phase) in REPLACEMENT {
                due += interval;
                sleep(due.saturating_duration_since(Instant::now()));
                churn.send(change, node, slot, phase);
            }
        }
        measurement.join().unwrap_or_else(|panic| resume_unwind(panic))
    })
}

/// The series of pod slot headroom alone.
pub fn free_slots(exporter: &Exporter) -> Option<Scrape> {
    partial_scrape(exporter, |line| line.starts_with("daemonset_node_headroom{") && line.contains(r#"resource="pods""#))
}

/// Parses only the wanted lines, which is quick enough to poll. `None` if the exporter is too busy to answer.
pub fn partial_scrape(exporter: &Exporter, wanted: impl Fn(&str) -> bool) -> Option<Scrape> {
    assert_eq!(exporter.process.exit_status(), None, "the exporter has ended");
    let (_, text) = client::get(&exporter.url("/metrics"))?;
    Some(Scrape::parse(&text.split_inclusive('\n').filter(|line| wanted(line)).collect::<String>()))
}

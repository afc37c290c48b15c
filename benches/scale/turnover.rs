//! Whether memory creeps while every pod and node is replaced.

use std::path::Path;
use std::time::{Duration, Instant};

use crate::churn::{Churn, free_slots};
use crate::replay::{Phase, Replay};
use crate::support::wait::wait_within;
use crate::table;
use crate::usage::{ColdStart, PATIENCE, Usage};
use crate::workload::{FIRST_APP_SLOT, PODS_PER_NODE, node_name};

const NODES: usize = 5000;
/// After each node replacement, so that there are a million in all.
const POD_REPLACEMENTS: usize = 1_000_000 / NODES;

pub fn run(binary: &Path) {
    table::heading("Replay server, 5,000 nodes, a million pod replacements and 5,000 node replacements");
    let replay = Replay::start(NODES);
    let (_, exporter) = ColdStart::measure(binary, &replay.kubeconfig, &[]);
    let slots = free_slots(&exporter).expect("a scrape").all[0].value;
    let (before, start) = (Usage::of(&exporter.process), Instant::now());

    let (mut churn, mut random) = (Churn::new(&replay), fastrand::Rng::with_seed(1));
    for replaced in 0..NODES {
        churn.replace_node(replaced);
        for _ in 0..POD_REPLACEMENTS {
            let (node, slot) = (random.usize(..NODES), random.usize(..PODS_PER_NODE));
            churn.send("DELETED", node, slot, Phase::Terminating);
            churn.send("ADDED", node, slot, Phase::Running);
        }
        if replaced.is_multiple_of(500) {
            exporter.get("/metrics");
        }
    }
    // When this last event shows, the exporter has taken in all the others.
    churn.send("DELETED", NODES - 1, FIRST_APP_SLOT, Phase::Terminating);
    let last = node_name(churn.host(NODES - 1));
    wait_within(PATIENCE, "the exporter to catch up", || {
        let now = free_slots(&exporter).expect("a scrape");
        now.value("daemonset_node_headroom", &[("node", &last)]) == Some(slots + 1.0)
            && now.sum("daemonset_node_headroom", &[]) == slots * NODES as f64 + 1.0
    });

    let after = Usage::of(&exporter.process);
    table::note("Time to take them in", start.elapsed().as_secs_f64(), "s");
    table::note("CPU time", after.cpu_seconds - before.cpu_seconds, "s");
    table::note("Memory at the start", before.resident_mib, "MiB");
    table::note("Memory while the last minute's starts are still held", after.resident_mib, "MiB");
    wait_within(PATIENCE, "those starts to expire", || {
        std::thread::sleep(Duration::from_secs(5));
        exporter.scrape().sum("daemonset_cluster_pod_starts_recent", &[]) == 0.0
    });
    let end = Usage::of(&exporter.process).resident_mib;
    table::at_most("Memory a minute later (the start's + 5%)", end, before.resident_mib * 1.05, "MiB");
}

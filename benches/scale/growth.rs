//! What ten times the nodes cost.

use std::path::Path;

use crate::replay::Replay;
use crate::table;
use crate::usage::ColdStart;

pub fn run(binary: &Path) {
    table::heading("Replay server, from 1,500 to 15,000 nodes");
    let start = |nodes: usize| {
        let (start, _) = ColdStart::measure(binary, &Replay::start(nodes).kubeconfig, &[]);
        table::note(&format!("{nodes} nodes: CPU time to first ready"), start.usage.cpu_seconds, "s");
        table::note(&format!("{nodes} nodes: peak memory"), start.usage.peak_mib, "MiB");
        table::note(&format!("{nodes} nodes: analysis of the whole cluster"), start.analysis_ms, "ms");
        start
    };
    compare(&start(1500), &start(15_000));

    let replay = Replay::start(1500);
    let (_, exporter) = ColdStart::measure(binary, &replay.kubeconfig, &["--metrics.node-headroom=none"]);
    let per_node = exporter.scrape().all.iter().filter(|series| series.labels.contains_key("node")).count();
    table::at_most("Series with a node label under `--metrics.node-headroom=none`", per_node as f64, 0.0, "");
}

pub fn compare(small: &ColdStart, large: &ColdStart) {
    table::at_most("Growth in CPU time to first ready", large.usage.cpu_seconds / small.usage.cpu_seconds, 12.0, "×");
    table::at_most("Growth in peak memory", large.usage.peak_mib / small.usage.peak_mib, 12.0, "×");
    table::at_most("Growth in time to first ready", large.seconds / small.seconds, 12.0, "×");
    table::at_most("Growth in analysis time", large.analysis_ms / small.analysis_ms, 12.0, "×");
}

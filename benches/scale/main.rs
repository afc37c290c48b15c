//! Measures the exporter on large clusters and prints each figure beside its goal. Run it with `scripts/benchmark`.

mod churn;
mod fill;
mod growth;
mod real;
mod replay;
mod series;
mod steady;
// Public because the benchmark needs only a part of it.
#[path = "../../tests/e2e/support/mod.rs"]
pub mod support;
mod table;
mod timing;
mod turnover;
mod unfriendly;
mod usage;
mod workload;

use std::env;
use std::path::PathBuf;

use clap::{Parser, ValueEnum};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Stage {
    /// 500 nodes on a real API server, against kube-scheduler
    #[value(name = "real-500")]
    Real500,
    /// 5,000 nodes on a real API server; needs about 16 GiB of memory
    #[value(name = "real-5000")]
    Real5000,
    /// The four stages below, which use the replay server
    Replay,
    /// 5,000 nodes at rest, then at 500 pod events a second
    Steady,
    /// 5,000 nodes through a million pod replacements
    Turnover,
    /// Starts at 1,500 and 15,000 nodes
    Growth,
    /// Packed, blocked and otherwise costly clusters, at 100 pod events a second
    Unfriendly,
}

#[derive(Parser)]
#[command(bin_name = "scripts/benchmark", about = "Measures the exporter on large clusters")]
struct Args {
    /// What to run [default: everything]
    stages: Vec<Stage>,
    /// The exporter to measure
    #[arg(long, default_value = support::exporter::BINARY)]
    binary: PathBuf,
    /// Cargo passes this
    #[arg(long, hide = true)]
    bench: bool,
    #[command(flatten)]
    unfriendly: unfriendly::Flags,
}

fn main() {
    let Args { stages, binary, bench, unfriendly } = Args::parse();
    // `cargo test --all-targets` runs benchmarks too, without the flag.
    if !bench {
        return;
    }
    let wanted = |stage| stages.is_empty() || stages.contains(&stage);
    let replayed = |stage| wanted(stage) || wanted(Stage::Replay);
    let home = || env::home_dir().expect("a home folder").join(".cache");
    let cache = env::var_os("XDG_CACHE_HOME").map_or_else(home, PathBuf::from).join("daemonset-exporter/benchmark");

    let small = wanted(Stage::Real500).then(|| real::run(&binary, &cache, 500));
    let large = wanted(Stage::Real5000).then(|| real::run(&binary, &cache, 5000));
    if let (Some(small), Some(large)) = (small, large) {
        table::heading("Real API server, from 500 to 5,000 nodes");
        growth::compare(&small, &large);
    }
    if replayed(Stage::Steady) {
        steady::run(&binary);
    }
    if replayed(Stage::Turnover) {
        turnover::run(&binary);
    }
    if replayed(Stage::Growth) {
        growth::run(&binary);
    }
    if replayed(Stage::Unfriendly) {
        unfriendly::run(&binary, &unfriendly);
    }
}

//! A running exporter, at rest and under churn.

use std::collections::BTreeMap;
use std::path::Path;
use std::thread::{scope, sleep};
use std::time::Duration;

use crate::churn::with_churn;
use crate::replay::Replay;
use crate::support::exporter::{Exporter, command};
use crate::support::process::{Process, free_port};
use crate::timing::{cores_while_scraped, gzipped_scrape, percentile, report_delays};
use crate::usage::{ColdStart, PATIENCE, Usage};
use crate::workload::{FIRST_APP_SLOT, PODS_PER_NODE};
use crate::{series, table};

const NODES: usize = 5000;
/// Churn leaves this many nodes alone, and each gives one sample of the delay.
const MARKED_NODES: usize = 200;
const EVENT_INTERVAL: Duration = Duration::from_millis(2);
const SCRAPERS: usize = 20;

pub fn run(binary: &Path) {
    table::heading("Replay server, 5,000 nodes, at rest and at 500 pod events a second");
    let replay = Replay::start(NODES);
    let (start, exporter) = ColdStart::measure(binary, &replay.kubeconfig, &[]);
    table::note("CPU time to first ready", start.usage.cpu_seconds, "s");
    table::at_most("Analysis of the whole cluster", start.analysis_ms, 100.0, "ms");
    series::report(&exporter.scrape());
    at_rest(&replay, &exporter);

    // A third of these pods are DaemonSets'.
    let pick = |random: &mut fastrand::Rng| (random.usize(MARKED_NODES..NODES), random.usize(..PODS_PER_NODE));
    with_churn(&replay, EVENT_INTERVAL, pick, || under_churn(&replay, &exporter));
    replay.assert_no_relist();
    let peak_mib = Usage::of(&exporter.process).peak_mib;
    table::note("Peak memory", peak_mib, "MiB");
    drop((exporter, replay));

    // The replay server takes no writes, so this is a dry run. One that acts also renews its Lease.
    table::heading("The same for `make-room '*/*' --follow`, with no pod Pending");
    let (replay, address) = (Replay::start(NODES), format!("127.0.0.1:{}", free_port()));
    let args = ["make-room", "*/*", "--follow", "--web.listen-address", &address];
    let follower = Exporter { process: Process::spawn(&mut command(binary, &replay.kubeconfig, &args)), address };
    follower.process.wait_until_ready(PATIENCE, || follower.is_ready());
    table::at_most("CPU when nothing changes", cores_while_scraped(&follower, 4), 0.01, "core");
    let under_churn = with_churn(&replay, EVENT_INTERVAL, pick, || cores_while_scraped(&follower, 4));
    table::note("CPU under churn", under_churn, "core");
    table::at_most("Peak memory", Usage::of(&follower.process).peak_mib, peak_mib, "MiB");
}

fn at_rest(replay: &Replay, exporter: &Exporter) {
    // Keeps the requests of the start, and the edge of the probes' period, out of the minute.
    sleep(Duration::from_secs(3));
    replay.take_requests();
    table::at_most("CPU when nothing changes, scraped every 15 s", cores_while_scraped(exporter, 4), 0.005, "core");
    let (watches, others): (Vec<_>, Vec<_>) =
        replay.take_requests().into_iter().partition(|request| request.is_watch());
    let mut by_path = BTreeMap::<&str, f64>::new();
    for request in &others {
        *by_path.entry(request.path()).or_default() += 1.0;
    }
    table::note("Watch renewals in that minute", watches.len() as f64, "");
    for (path, count) in by_path {
        let limit = if Replay::serves(path) { 0.0 } else { 2.0 };
        table::at_most(&format!("Requests for `{path}` in that minute"), count, limit, "");
    }
}

fn under_churn(replay: &Replay, exporter: &Exporter) {
    table::at_most("CPU under churn, scraped every 15 s", cores_while_scraped(exporter, 3), 0.08, "core");
    report_delays(replay, exporter, MARKED_NODES, FIRST_APP_SLOT);
    let times = scrape_times(exporter);
    table::note("Gzipped scrape, 20 at once, median", percentile(&times, 50) * 1e3, "ms");
    table::at_most("Gzipped scrape, 20 at once, 99th percentile", percentile(&times, 99) * 1e3, 50.0, "ms");
}

/// All scrapers ask at the same moment, the worst case, and each round meets a new report.
fn scrape_times(exporter: &Exporter) -> Vec<Duration> {
    let round = |_| {
        sleep(Duration::from_millis(1700));
        scope(|threads| {
            let scrapers: Vec<_> = (0..SCRAPERS).map(|_| threads.spawn(|| gzipped_scrape(exporter))).collect();
            scrapers.into_iter().map(|scraper| scraper.join().unwrap()).collect::<Vec<_>>()
        })
    };
    (0..15).flat_map(round).collect()
}

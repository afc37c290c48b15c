//! A running exporter, at rest and under churn.

use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::thread::{scope, sleep};
use std::time::{Duration, Instant};

use crate::churn::{Churn, free_slots};
use crate::replay::{Phase, Replay};
use crate::support::exporter::Exporter;
use crate::support::scrape::Scrape;
use crate::usage::{ColdStart, Usage, cores};
use crate::workload::{FIRST_APP_SLOT, PODS_PER_NODE, node_name};
use crate::{series, table};

const NODES: usize = 5000;
/// Churn leaves this many nodes alone, and each gives one sample of the delay.
const MARKED_NODES: usize = 200;
const EVENT_INTERVAL: Duration = Duration::from_millis(2);
const SCRAPE_INTERVAL: Duration = Duration::from_secs(15);
const SCRAPERS: usize = 20;

pub fn run(binary: &Path) {
    table::heading("Replay server, 5,000 nodes, at rest and at 500 pod events a second");
    let replay = Replay::start(NODES);
    let (start, exporter) = ColdStart::measure(binary, &replay.kubeconfig, &[]);
    table::note("CPU time to first ready", start.usage.cpu_seconds, "s");
    table::at_most("Analysis of the whole cluster", start.analysis_ms, 100.0, "ms");
    series::report(&exporter.scrape());
    at_rest(&replay, &exporter);

    scope(|threads| {
        let measurements = threads.spawn(|| under_churn(&replay, &exporter));
        churn_until(&replay, || measurements.is_finished());
    });
    let listed_again = replay.take_requests().iter().any(|request| request.resource() == "pods" && !request.is_watch());
    assert!(!listed_again, "the exporter listed again, which the replay server cannot answer truthfully");
    table::note("Peak memory", Usage::of(&exporter.process).peak_mib, "MiB");
}

fn at_rest(replay: &Replay, exporter: &Exporter) {
    // Keeps the requests of the start, and the edge of the probes' period, out of the minute.
    sleep(Duration::from_secs(3));
    replay.take_requests();
    table::at_most("CPU when nothing changes, scraped every 15 s", cores_while_scraped(exporter, 4), 0.005, "core");
    let (watches, others): (Vec<_>, Vec<_>) = replay.take_requests().into_iter().partition(|it| it.is_watch());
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
    table::at_most("CPU under churn, scraped every 15 s", cores_while_scraped(exporter, 3), 0.1, "core");
    let delays = delays(replay, exporter);
    table::note("Change to `/metrics`, median", percentile(&delays, 50), "s");
    table::at_most("Change to `/metrics`, 99th percentile", percentile(&delays, 99), 2.0, "s");
    let times = scrape_times(exporter);
    table::note("Gzipped scrape, 20 at once, median", percentile(&times, 50) * 1e3, "ms");
    table::at_most("Gzipped scrape, 20 at once, 99th percentile", percentile(&times, 99) * 1e3, 50.0, "ms");
}

/// Replaces random pods, a third of them DaemonSets', in the four events that a client sees of that.
fn churn_until(replay: &Replay, done: impl Fn() -> bool) {
    const STEPS: [(&str, Phase); 4] = [
        ("MODIFIED", Phase::Terminating),
        ("DELETED", Phase::Terminating),
        ("ADDED", Phase::Pending),
        ("MODIFIED", Phase::Running),
    ];
    let (mut churn, mut random, mut due) = (Churn::new(replay, NODES), fastrand::Rng::with_seed(1), Instant::now());
    while !done() {
        let (node, slot) = (random.usize(MARKED_NODES..NODES), random.usize(..PODS_PER_NODE));
        for (change, phase) in STEPS {
            due += EVENT_INTERVAL;
            sleep(due.saturating_duration_since(Instant::now()));
            churn.send(change, node, slot, phase);
        }
    }
}

fn cores_while_scraped(exporter: &Exporter, scrapes: usize) -> f64 {
    cores(&exporter.process, || {
        for _ in 0..scrapes {
            sleep(SCRAPE_INTERVAL.saturating_sub(gzipped_scrape(exporter)));
        }
    })
}

/// Deletes a pod on each marked node in turn, and times how long its slot takes to show as free.
fn delays(replay: &Replay, exporter: &Exporter) -> Vec<Duration> {
    let slots = |scrape: &Scrape, node| scrape.sum("daemonset_node_headroom", &[("node", &node_name(node))]);
    let (mut churn, before) = (Churn::new(replay, NODES), free_slots(exporter));
    let (mut sent, mut delays) = (Vec::new(), Vec::new());
    while delays.len() < MARKED_NODES {
        if sent.len() < MARKED_NODES {
            sent.push(Instant::now());
            churn.send("DELETED", sent.len() - 1, FIRST_APP_SLOT, Phase::Terminating);
        }
        sleep(Duration::from_millis(50));
        let now = free_slots(exporter);
        while let Some(since) = sent.get(delays.len()).map(Instant::elapsed) {
            assert!(since < Duration::from_secs(60), "a change never showed in /metrics");
            if slots(&now, delays.len()) == slots(&before, delays.len()) {
                break;
            }
            delays.push(since);
        }
    }
    delays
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

/// On a bare socket, so that the client's decompression is neither timed nor competes for the CPU.
fn gzipped_scrape(exporter: &Exporter) -> Duration {
    let (start, mut answer) = (Instant::now(), Vec::new());
    let mut socket = TcpStream::connect(&exporter.address).unwrap();
    let request = "GET /metrics HTTP/1.1\r\nhost: 127.0.0.1\r\naccept-encoding: gzip\r\nconnection: close\r\n\r\n";
    socket.write_all(request.as_bytes()).unwrap();
    socket.read_to_end(&mut answer).unwrap();
    let elapsed = start.elapsed();
    let start_of_answer = String::from_utf8_lossy(&answer[..answer.len().min(1024)]).to_lowercase();
    let head = start_of_answer.split("\r\n\r\n").next().unwrap_or_default();
    assert!(head.starts_with("http/1.1 200") && head.contains("content-encoding: gzip"), "a bad scrape: {head}");
    elapsed
}

/// In seconds, by the nearest rank.
fn percentile(samples: &[Duration], percent: usize) -> f64 {
    let mut sorted = samples.to_vec();
    sorted.sort();
    sorted[(sorted.len() * percent).div_ceil(100) - 1].as_secs_f64()
}

//! What a running exporter costs and how quickly it answers.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::thread::sleep;
use std::time::{Duration, Instant};

use crate::churn::{Churn, free_slots};
use crate::replay::{Phase, Replay};
use crate::support::exporter::Exporter;
use crate::support::scrape::Scrape;
use crate::table;
use crate::usage::cores;
use crate::workload::node_name;

const SCRAPE_INTERVAL: Duration = Duration::from_secs(15);
const DELAY_GOAL_SECONDS: f64 = 2.0;
const LONGEST_DELAY: Duration = Duration::from_secs(60);

pub fn cores_while_scraped(exporter: &Exporter, scrapes: usize) -> f64 {
    cores(&exporter.process, || {
        for _ in 0..scrapes {
            sleep(SCRAPE_INTERVAL.saturating_sub(gzipped_scrape(exporter)));
        }
    })
}

/// Prints how long a change takes to show in `/metrics`. Each of the first `nodes` nodes gives one sample, so nothing
/// else may change them. `slot` must hold an application's pod.
pub fn report_delays(replay: &Replay, exporter: &Exporter, nodes: usize, slot: usize) {
    let figure = "Change to `/metrics`, 99th percentile";
    match delays(replay, exporter, nodes, slot) {
        Some(delays) => {
            table::note("Change to `/metrics`, median", percentile(&delays, 50), "s");
            table::at_most(figure, percentile(&delays, 99), DELAY_GOAL_SECONDS, "s");
        }
        None => table::gave_up(figure, LONGEST_DELAY, Some(DELAY_GOAL_SECONDS)),
    }
}

/// Deletes a pod on each node in turn, and times how long its slot takes to show as free. `None` if one does not show.
fn delays(replay: &Replay, exporter: &Exporter, nodes: usize, slot: usize) -> Option<Vec<Duration>> {
    let slots = |scrape: &Scrape, node| scrape.sum("daemonset_node_headroom", &[("node", &node_name(node))]);
    let (mut churn, before) = (Churn::new(replay), free_slots(exporter)?);
    let (mut sent, mut delays) = (Vec::new(), Vec::new());
    while delays.len() < nodes {
        if sent.len() < nodes {
            sent.push(Instant::now());
            churn.send("DELETED", sent.len() - 1, slot, Phase::Terminating);
        }
        sleep(Duration::from_millis(50));
        let now = free_slots(exporter);
        while let Some(since) = sent.get(delays.len()).map(Instant::elapsed) {
            if since >= LONGEST_DELAY {
                return None;
            }
            let node = delays.len();
            let shown = now.as_ref().is_some_and(|now| slots(now, node) > slots(&before, node));
            if !shown {
                break;
            }
            delays.push(since);
        }
    }
    Some(delays)
}

/// On a bare socket, so that the client's decompression is neither timed nor competes for the CPU.
pub fn gzipped_scrape(exporter: &Exporter) -> Duration {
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
pub fn percentile(samples: &[Duration], percent: usize) -> f64 {
    let mut sorted = samples.to_vec();
    sorted.sort();
    sorted[(sorted.len() * percent).div_ceil(100) - 1].as_secs_f64()
}

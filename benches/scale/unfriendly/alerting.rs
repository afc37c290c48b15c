//! How soon the critical alert leaves an exporter that starts in the middle of an incident.

use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::thread::sleep;
use std::time::{Duration, Instant};

use serde_json::Value;

use super::cluster::Unfriendly;
use super::shapes::Shape;
use crate::support::exporter::Exporter;
use crate::support::process::free_port;
use crate::support::server::{Server, respond};
use crate::table;
use crate::usage::PATIENCE;

const ALERT: &str = "DaemonSetHeadroomExhausted";
const GOAL_SECONDS: f64 = 2.0;
const LONGEST_WAIT: Duration = Duration::from_secs(120);

/// When the alert first reached the stand-in for Alertmanager.
#[derive(Default)]
struct Arrivals {
    alert: OnceLock<Instant>,
    with_remedy: OnceLock<Instant>,
}

pub fn report(binary: &Path, shape: Shape, nodes: usize) {
    let (port, arrivals) = (free_port(), Arc::new(Arrivals::default()));
    let _alertmanager = alertmanager(port, arrivals.clone());
    let replay = Unfriendly::replay(shape, nodes);
    let url = format!("http://127.0.0.1:{port}");
    let exporter = Exporter::start_unready(binary, &replay.kubeconfig, &["--alertmanager.url", &url]);

    let ready = last_seen_unready(&exporter);
    while arrivals.with_remedy.get().is_none() && ready.elapsed() < LONGEST_WAIT {
        assert_eq!(exporter.process.exit_status(), None, "the exporter has ended");
        sleep(Duration::from_millis(50));
    }

    let figure = format!("From ready to the first `{ALERT}`");
    match arrivals.alert.get() {
        Some(&arrived) => table::at_most(&figure, (arrived - ready).as_secs_f64(), GOAL_SECONDS, "s"),
        None => table::gave_up(&figure, LONGEST_WAIT, Some(GOAL_SECONDS)),
    }
    let figure = "From ready to that alert with a remedy";
    match arrivals.with_remedy.get() {
        Some(&arrived) => table::note(figure, (arrived - ready).as_secs_f64(), "s"),
        None => table::gave_up(figure, LONGEST_WAIT, None),
    }
}

fn alertmanager(port: u16, arrivals: Arc<Arrivals>) -> Server {
    Server::start(port, None, move |request, out| {
        let now = Instant::now();
        if request.method == "POST" {
            for alert in serde_json::from_str::<Vec<Value>>(&request.body)? {
                if alert["labels"]["alertname"] != ALERT {
                    continue;
                }
                arrivals.alert.get_or_init(|| now);
                if alert["annotations"]["remedy"].is_string() {
                    arrivals.with_remedy.get_or_init(|| now);
                }
            }
        }
        respond(out, 200, "{}")
    })
}

/// Waits until the exporter is ready. Counting from the last refusal, a slow answer cannot shorten the figures.
fn last_seen_unready(exporter: &Exporter) -> Instant {
    let mut unready = Instant::now();
    exporter.process.wait_until_ready(PATIENCE, || {
        let ready = exporter.is_ready();
        if !ready {
            unready = Instant::now();
        }
        ready
    });
    unready
}

//! An exporter that serves a shape while its pods are replaced.

use std::path::{Path, PathBuf};
use std::thread::sleep;
use std::time::{Duration, Instant};

use super::check::{assert_all_read, assert_shape};
use super::cluster::Unfriendly;
use super::reviews::Reviews;
use super::shapes::Shape;
use crate::churn::{partial_scrape, with_churn};
use crate::replay::Replay;
use crate::support::exporter::Exporter;
use crate::support::process::{Output, command};
use crate::table;
use crate::timing::{cores_while_scraped, percentile, report_delays};
use crate::usage::{ColdStart, PATIENCE, Usage};

const EVENT_INTERVAL: Duration = Duration::from_millis(10);
const DELAY_SAMPLES: usize = 100;
const ANALYSIS_SAMPLES: usize = 7;
/// After this long, fewer samples will do.
const ANALYSIS_WINDOW: Duration = Duration::from_secs(20);

pub struct Running {
    // First, so that it ends before its server does.
    exporter: Exporter,
    binary: PathBuf,
    replay: Replay,
    reviews: Reviews,
    shape: Shape,
    nodes: usize,
}

impl Running {
    pub fn start(binary: &Path, shape: Shape, nodes: usize) -> Self {
        let replay = Unfriendly::replay(shape, nodes);
        let reviews = Reviews::prepare();
        let mut flags = reviews.flags();
        flags.push("--web.enable-plan".into());
        let (_, exporter) =
            ColdStart::measure(binary, &replay.kubeconfig, &Vec::from_iter(flags.iter().map(String::as_str)));
        assert_shape(&exporter.scrape(), &shape, nodes);
        replay.take_requests();
        Self { exporter, binary: binary.into(), replay, reviews, shape, nodes }
    }

    /// The time of an analysis under churn, in milliseconds.
    pub fn analysis_only(self) -> f64 {
        self.under_churn(|| self.median_analysis_ms())
    }

    /// Gives the same, and prints the figures of CPU, delay and memory.
    pub fn report(self) -> f64 {
        // One after the other, since polling `/metrics` costs the exporter CPU and would slow its analyses.
        let analysis_ms = self.under_churn(|| {
            let analysis_ms = self.median_analysis_ms();
            table::note("Analysis", analysis_ms, "ms");
            table::at_most("CPU under churn, scraped every 15 s", cores_while_scraped(&self.exporter, 1), 0.25, "core");
            report_delays(&self.replay, &self.exporter, self.marked_nodes(), self.shape.pods - 1);
            analysis_ms
        });
        table::note("Peak memory", Usage::of(&self.exporter.process).peak_mib, "MiB");
        self.questions();
        self.reviews_only();
        analysis_ms
    }

    /// The whole command, as the median of three.
    pub fn questions(&self) {
        let url = self.exporter.url("");
        let explain: &[&str] = &["explain", "daemonset", "agents/agent-0"];
        for args in [explain, &["plan", "agents/agent-0", "--requests", "cpu=700m"]] {
            let seconds = |_| {
                let began = Instant::now();
                let output = Output::of(command(&self.binary).args(args).args(["--exporter", &url]));
                assert!(matches!(output.code, Some(0 | 1)), "{output:#?}");
                began.elapsed()
            };
            let median = self.under_churn(|| percentile(&Vec::from_iter((0..3).map(seconds)), 50));
            table::at_most(&format!("`{}` with `--exporter`", args[0]), median, 1.0, "s");
        }
    }

    pub fn reviews_only(self) {
        let stored = self.replay.cluster().others().into_iter().find(|object| object["kind"] == "DaemonSet").unwrap();
        let slowest_ms = self.under_churn(|| self.reviews.percentile_99_ms(&stored));
        table::at_most("A review by the webhook, 99th percentile", slowest_ms, 250.0, "ms");
    }

    /// Churn leaves this many nodes alone, and each gives one sample of the delay.
    fn marked_nodes(&self) -> usize {
        DELAY_SAMPLES.min(self.nodes / 2)
    }

    fn under_churn(&self, measure: impl FnOnce() -> f64 + Send) -> f64 {
        let Shape { pods, queued, .. } = self.shape;
        let pick = |random: &mut fastrand::Rng| {
            // Where there is a queue, it gets half of the churn.
            let slots = if queued > 0 && random.bool() { pods..pods + queued } else { 0..pods };
            (random.usize(self.marked_nodes()..self.nodes), random.usize(slots))
        };
        let result = with_churn(&self.replay, EVENT_INTERVAL, pick, measure);
        self.replay.assert_no_relist();
        assert_all_read(&self.exporter.scrape());
        result
    }

    /// The first analysis is left out: it ran before the churn.
    fn median_analysis_ms(&self) -> f64 {
        let (start, mut last_ran, mut samples) = (Instant::now(), None, Vec::new());
        while samples.len() < ANALYSIS_SAMPLES {
            if start.elapsed() > ANALYSIS_WINDOW && !samples.is_empty() {
                break;
            }
            assert!(start.elapsed() < PATIENCE, "no analysis followed the churn");
            if let Some((ran, took)) = self.last_analysis() {
                if last_ran.is_some_and(|last| last != ran) {
                    samples.push(took);
                }
                last_ran = Some(ran);
            }
            sleep(Duration::from_millis(400));
        }
        percentile(&samples, 50) * 1e3
    }

    /// When it ran, and how long it took.
    fn last_analysis(&self) -> Option<(f64, Duration)> {
        let scrape = partial_scrape(&self.exporter, |line| line.starts_with("daemonset_exporter_analysis_"))?;
        let ran = scrape.value("daemonset_exporter_analysis_timestamp_seconds", &[])?;
        let took = scrape.value("daemonset_exporter_analysis_duration_seconds", &[])?;
        Some((ran, Duration::from_secs_f64(took)))
    }
}

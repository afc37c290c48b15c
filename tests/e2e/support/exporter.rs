//! The binary under test.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use super::client;
use super::process::{self, Output, Process, free_port};
use super::scrape::{Matchers, Scrape};
use super::wait::{wait_for, wait_for_eq};

pub const BINARY: &str = env!("CARGO_BIN_EXE_daemonset-exporter");

/// `binary ARGS --kubeconfig FILE`, for a caller that has more to set.
pub fn command(binary: impl AsRef<Path>, kubeconfig: &str, args: &[&str]) -> Command {
    let mut command = process::command(binary.as_ref());
    command.args(args).args(["--kubeconfig", kubeconfig]).env_remove("RUST_LOG");
    command
}

/// Runs a command to its end.
pub fn run(kubeconfig: &str, args: &[&str]) -> Output {
    Output::of(&mut command(BINARY, kubeconfig, args))
}

/// Starts a command, to signal it or to read its output while it runs.
pub fn spawn(kubeconfig: &str, args: &[&str]) -> Process {
    Process::spawn(&mut command(BINARY, kubeconfig, args))
}

/// A running `serve`.
pub struct Exporter {
    /// `127.0.0.1:PORT`
    pub address: String,
    pub process: Process,
}

impl Exporter {
    #[track_caller]
    pub fn start(kubeconfig: &str, args: &[&str]) -> Self {
        let exporter = Self::start_unready(BINARY, kubeconfig, args);
        exporter.wait_until_ready();
        exporter
    }

    /// Serves the demo, which needs no cluster.
    #[track_caller]
    pub fn demo(args: &[&str]) -> Self {
        Self::start("/dev/null", &[&["--demo"], args].concat())
    }

    /// Waits only until it listens.
    #[track_caller]
    pub fn start_unready(binary: impl AsRef<Path>, kubeconfig: &str, args: &[&str]) -> Self {
        let address = format!("127.0.0.1:{}", free_port());
        let args = [&["serve", "--web.listen-address", &address], args].concat();
        let exporter = Self { process: Process::spawn(&mut command(binary, kubeconfig, &args)), address };
        exporter.process.wait_until_ready(Duration::from_secs(60), || client::is_ok(&exporter.url("/livez")));
        exporter
    }

    #[track_caller]
    pub fn wait_until_ready(&self) {
        self.process.wait_until_ready(Duration::from_secs(60), || self.is_ready());
    }

    pub fn is_ready(&self) -> bool {
        client::is_ok(&self.url("/readyz"))
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.address)
    }

    /// The status and the body.
    #[track_caller]
    pub fn get(&self, path: &str) -> (u16, String) {
        client::get(&self.url(path)).expect("an answer from the exporter")
    }

    #[track_caller]
    pub fn scrape(&self) -> Scrape {
        let (status, body) = self.get("/metrics");
        assert_eq!(status, 200, "{body}");
        Scrape::parse(&body)
    }

    /// Waits until both show the same [`Scrape::figures`].
    #[track_caller]
    pub fn wait_for_agreement_with(&self, other: &Exporter) {
        wait_for("agreement with the other exporter", || {
            let (ours, theirs) = (self.scrape().figures(), other.scrape().figures());
            let lone = ours.iter().chain(&theirs).filter(|series| !ours.contains(series) || !theirs.contains(series));
            let lone: Vec<_> = lone.cloned().collect();
            if lone.is_empty() { Ok(()) } else { Err(lone) }
        });
    }

    /// Waits for a [`Scrape::breakdown`].
    #[track_caller]
    pub fn wait_for_breakdown(&self, label: &str, name: &str, matchers: Matchers, expected: &str) {
        let observe = || self.scrape().breakdown(label, name, matchers);
        wait_for_eq(&format!("{name} {matchers:?}"), expected.to_owned(), observe);
    }

    #[track_caller]
    pub fn report(&self) -> serde_json::Value {
        serde_json::from_str(&self.get("/api/v1/report").1).unwrap()
    }

    /// The names of the alerts about the DaemonSet, held or firing.
    #[track_caller]
    pub fn alerts_of(&self, daemonset: &str) -> Vec<String> {
        let report = self.report();
        let own = report["alerts"].as_array().unwrap().iter().filter(|alert| alert["daemonset"] == daemonset);
        own.map(|alert| alert["name"].as_str().unwrap().to_owned()).collect()
    }

    /// Waits until one series matches and has this value.
    #[track_caller]
    pub fn wait_for_value(&self, name: &str, matchers: Matchers, value: f64) {
        wait_for_eq(&format!("{name} {matchers:?}"), Some(value), || self.scrape().value(name, matchers));
    }
}

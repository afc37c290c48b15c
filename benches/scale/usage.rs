//! The CPU time and memory of a process.

use std::path::Path;
use std::time::{Duration, Instant};

use crate::support::exporter::Exporter;
use crate::support::process::Process;
use crate::support::wait::wait_for;

/// How long any one step on a large cluster may take.
pub const PATIENCE: Duration = Duration::from_secs(600);

#[derive(Clone, Copy, Default)]
pub struct Usage {
    pub cpu_seconds: f64,
    pub resident_mib: f64,
    pub peak_mib: f64,
}

impl Usage {
    pub fn of(process: &Process) -> Self {
        Self::read(process).expect("a running process")
    }

    fn read(process: &Process) -> Option<Self> {
        let process = procfs::process::Process::new(process.pid() as i32).ok()?;
        let (stat, status) = (process.stat().ok()?, process.status().ok()?);
        Some(Self {
            cpu_seconds: (stat.utime + stat.stime) as f64 / procfs::ticks_per_second() as f64,
            resident_mib: status.vmrss? as f64 / 1024.0,
            peak_mib: status.vmhwm? as f64 / 1024.0,
        })
    }

    /// Waits for the process to end, and gives the last reading, a few milliseconds before that.
    pub fn at_exit(process: &Process) -> Self {
        let mut last = Self::default();
        while let Some(usage) = Self::read(process) {
            last = usage;
            std::thread::sleep(Duration::from_millis(2));
        }
        last
    }
}

/// The cores that `process` uses on average while `during` runs.
pub fn cores(process: &Process, during: impl FnOnce()) -> f64 {
    let (before, start) = (Usage::of(process), Instant::now());
    during();
    (Usage::of(process).cpu_seconds - before.cpu_seconds) / start.elapsed().as_secs_f64()
}

/// What the exporter took to become ready.
pub struct ColdStart {
    pub seconds: f64,
    pub usage: Usage,
    pub analysis_ms: f64,
}

impl ColdStart {
    pub fn measure(binary: &Path, kubeconfig: &str, args: &[&str]) -> (Self, Exporter) {
        let start = Instant::now();
        let exporter = Exporter::start_unready(binary, kubeconfig, args);
        exporter.process.wait_until_ready(PATIENCE, || exporter.is_ready());
        let (seconds, usage) = (start.elapsed().as_secs_f64(), Usage::of(&exporter.process));
        let analysis = wait_for("the time of the first analysis", || {
            exporter.scrape().value("daemonset_exporter_analysis_duration_seconds", &[])
        });
        // A start that skips objects would look cheap.
        assert_eq!(exporter.scrape().sum("daemonset_exporter_skipped_objects", &[]), 0.0);
        (Self { seconds, usage, analysis_ms: analysis * 1e3 }, exporter)
    }
}

//! Counts the webhook's reviews by result and times them, for the exporter's metrics.

use std::{
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::Duration,
};

use prometheus_client::metrics::histogram::Histogram;

use crate::model::named_enum;

named_enum!(
    /// How a review ended. Every result but `Denied` admits the change. `NotReady` and the results after it mean that
    /// the change was not judged.
    ReviewResult {
        Harmless = "harmless",
        Warned = "warned",
        Denied = "denied",
        NotReady = "not_ready",
        Stale = "stale",
        Overloaded = "overloaded",
        Undecodable = "undecodable",
        TimedOut = "timed_out",
    }
);

#[derive(Debug)]
pub struct Reviews {
    by_result: [AtomicU64; ReviewResult::ALL.len()],
    pub seconds: Histogram,
}

impl Default for Reviews {
    fn default() -> Self {
        Reviews { by_result: Default::default(), seconds: Histogram::new([0.005, 0.025, 0.1, 0.25, 0.5, 1.0, 2.5]) }
    }
}

impl Reviews {
    pub fn record(&self, result: ReviewResult, took: Duration) {
        self.by_result[result as usize].fetch_add(1, Relaxed);
        self.seconds.observe(took.as_secs_f64());
    }

    pub fn count(&self, result: ReviewResult) -> u64 {
        self.by_result[result as usize].load(Relaxed)
    }
}

//! How the webhook's reviews go. The webhook counts, and a scrape reads.

use std::{
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::Duration,
};

use prometheus_client::metrics::histogram::Histogram;

use crate::model::named_enum;

named_enum!(
    /// All but `Denied` admit the change. From `NotReady` on, it was not judged.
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

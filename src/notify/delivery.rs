//! Counts the alerts and errors of one Alertmanager. Its `Sender` writes the counters, and a scrape reads them.

use std::sync::atomic::{AtomicBool, AtomicU64};

#[derive(Debug, Default)]
pub struct Delivery {
    pub url: String,
    pub failing: AtomicBool,
    pub sent: AtomicU64,
    pub errors: AtomicU64,
}

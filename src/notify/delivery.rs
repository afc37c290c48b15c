//! How sending to one Alertmanager goes. The notifier counts, and a scrape reads.

use std::sync::atomic::{AtomicBool, AtomicU64};

#[derive(Debug, Default)]
pub struct Delivery {
    pub url: String,
    pub failing: AtomicBool,
    pub sent: AtomicU64,
    pub errors: AtomicU64,
}

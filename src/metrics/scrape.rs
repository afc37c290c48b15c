//! What the web server asks of whatever writes the metrics.

use bytes::Bytes;

use crate::model::Time;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ScrapeFormat {
    Text,
    OpenMetrics,
}

impl ScrapeFormat {
    pub fn content_type(self) -> &'static str {
        match self {
            ScrapeFormat::Text => prometheus_client::encoding::prometheus_text::CONTENT_TYPE,
            ScrapeFormat::OpenMetrics => "application/openmetrics-text; version=1.0.0; charset=utf-8",
        }
    }
}

pub trait Scrape: Send {
    /// Whether the cluster has been read once.
    fn is_ready(&self) -> bool;

    /// The body, in pieces.
    fn scrape(&mut self, now: Time, format: ScrapeFormat, gzip: bool) -> Vec<Bytes>;
}

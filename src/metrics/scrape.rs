//! The interface through which the web server gets the body of a scrape.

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

    /// Returns the body as pieces to send in order, so that the cached piece need not be copied.
    fn scrape(&mut self, now: Time, format: ScrapeFormat, gzip: bool) -> Vec<Bytes>;
}

//! Builds the body of a scrape.
//!
//! The cluster's metrics are encoded and compressed once per Report and format, however many clients scrape them. Only
//! the exporter's own metrics are encoded for each scrape.

use std::{
    io::Write,
    sync::{Arc, Weak},
};

use bytes::Bytes;
use flate2::{Compression, Crc, write::DeflateEncoder};
use prometheus_client::{
    encoding::{prometheus_text, text},
    registry::Registry,
};
use tokio::sync::watch;

use super::{
    exporter::{ExporterState, Process},
    registry,
    scrape::{Scrape, ScrapeFormat},
};
use crate::{engine::Views, model::*, notify::Delivery, reconcile::FollowStatus, report::Report, webhook::Reviews};

/// A minimal gzip header (RFC 1952): the magic number, the method deflate, no flags or time, and an unknown system.
const GZIP_HEADER: &[u8] = &[0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 0xff];

fn encode(registry: &Registry, format: ScrapeFormat) -> String {
    let mut out = String::new();
    let written = match format {
        ScrapeFormat::Text => prometheus_text::encode(&mut out, registry),
        ScrapeFormat::OpenMetrics => text::encode_registry(&mut out, registry),
    };
    written.expect("writing to a string cannot fail");
    out
}

/// A piece of the body, with the checksum of its text if it is compressed.
struct Part {
    bytes: Bytes,
    crc: Crc,
}

impl Part {
    /// Compresses `text` if `gzip` is set. Only the `last` part finishes its deflate stream. An earlier part is only
    /// flushed, so that the next can be appended and both decompress as one stream.
    fn new(text: String, gzip: bool, last: bool) -> Part {
        let mut crc = Crc::new();
        if !gzip {
            return Part { bytes: text.into(), crc };
        }
        crc.update(text.as_bytes());
        let mut deflate = DeflateEncoder::new(Vec::new(), Compression::fast());
        let written = deflate.write_all(text.as_bytes());
        written.and_then(|()| if last { deflate.try_finish() } else { deflate.flush() }).expect("memory takes it all");
        Part { bytes: std::mem::take(deflate.get_mut()).into(), crc }
    }
}

/// Answers the exporter's scrapes from the latest View.
pub struct Scraper {
    views: Views,
    per_node: bool,
    deliveries: Vec<Arc<Delivery>>,
    reviews: Option<Arc<Reviews>>,
    /// The Report from which `cache` was encoded. The weak pointer lets its contents be freed, but keeps a later Report
    /// from getting the same address.
    cached_for: Weak<Report>,
    /// The cluster's part of the body, by format and by whether it is compressed.
    cache: HashMap<(ScrapeFormat, bool), Part>,
}

impl Scraper {
    pub fn new(views: Views, per_node: bool, deliveries: Vec<Arc<Delivery>>, reviews: Option<Arc<Reviews>>) -> Scraper {
        Scraper { views, per_node, deliveries, reviews, cached_for: Weak::new(), cache: HashMap::default() }
    }

    fn cluster_part(&mut self, report: &Arc<Report>, format: ScrapeFormat, gzip: bool) -> &Part {
        if self.cached_for.as_ptr() != Arc::as_ptr(report) {
            self.cache.clear();
            self.cached_for = Arc::downgrade(report);
        }
        let part = || Part::new(encode(&registry::of_cluster(report.clone(), self.per_node), format), gzip, false);
        self.cache.entry((format, gzip)).or_insert_with(part)
    }
}

impl Scrape for Scraper {
    fn is_ready(&self) -> bool {
        self.views.borrow().analysis.is_some()
    }

    fn scrape(&mut self, now: Time, format: ScrapeFormat, gzip: bool) -> Vec<Bytes> {
        let view = self.views.borrow().clone();
        let state = ExporterState {
            view: view.clone(),
            deliveries: self.deliveries.clone(),
            reviews: self.reviews.clone(),
            now,
            process: Process::read(),
        };
        let cluster = view.report().map(|report| self.cluster_part(report, format, gzip));
        body(cluster, &registry::of_exporter(state), format, gzip)
    }
}

/// Answers the scrapes of `make-room --follow` from its latest status.
pub struct FollowerScraper(pub watch::Receiver<FollowStatus>);

impl Scrape for FollowerScraper {
    fn is_ready(&self) -> bool {
        self.0.borrow().is_ready
    }

    fn scrape(&mut self, _: Time, format: ScrapeFormat, gzip: bool) -> Vec<Bytes> {
        body(None, &registry::of_follower(self.0.borrow().clone()), format, gzip)
    }
}

/// Joins the `cached` part and the newly encoded metrics of `fresh` into one body. With `gzip`, it adds the header, and
/// a trailer with the checksum and the length of the whole text.
fn body(cached: Option<&Part>, fresh: &Registry, format: ScrapeFormat, gzip: bool) -> Vec<Bytes> {
    let end = if format == ScrapeFormat::OpenMetrics { "# EOF\n" } else { "" };
    let fresh = Part::new(encode(fresh, format) + end, gzip, true);
    let mut pieces = Vec::new();
    if gzip {
        pieces.push(Bytes::from_static(GZIP_HEADER));
    }
    let mut crc = Crc::new();
    for part in cached.into_iter().chain([&fresh]) {
        pieces.push(part.bytes.clone());
        crc.combine(&part.crc);
    }
    if gzip {
        pieces.push([crc.sum(), crc.amount()].map(u32::to_le_bytes).concat().into());
    }
    pieces
}

//! Presents a Report as Prometheus metrics.
//!
//! Series are written straight from the Report, so a deleted object's series disappear.

mod body;
mod daemonsets;
mod exporter;
mod family;
mod follower;
mod nodes;
mod registry;
mod scrape;

pub use body::{FollowerScraper, Scraper};
pub use scrape::{Scrape, ScrapeFormat};

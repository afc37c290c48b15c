//! Presents a Report as metrics. Series are written straight from it, so those of vanished objects vanish too.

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

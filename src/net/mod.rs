//! What the metrics, the web server and the notifier share, so that none of them imports another.

mod delivery;
mod scrape;
pub mod tls;

pub use delivery::Delivery;
pub use scrape::{Scrape, ScrapeFormat};

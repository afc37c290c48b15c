//! What the metrics, the web server, the webhook and the notifier share, so that none of them imports another.

mod client;
mod delivery;
mod listen;
pub mod questions;
mod reviews;
mod scrape;
pub mod tls;

pub use client::Credentials;
pub use delivery::Delivery;
pub use listen::{Listener, Response, Service, bind};
pub use reviews::{ReviewResult, Reviews};
pub use scrape::{Scrape, ScrapeFormat};

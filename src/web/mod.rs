//! The HTTP server. A scrape reads the latest Report, and never waits for the API server or for an analysis.

mod auth;
mod config;
mod feed;
mod listen;
mod overview;
mod pages;
mod queue;
mod routes;
pub mod tls;

pub use config::Reloading;
pub use feed::{Feed, Question};
pub use listen::{Door, bind};
pub use routes::{FIXED_PATHS, Site};

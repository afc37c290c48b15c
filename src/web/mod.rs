//! The HTTP server. A scrape reads the latest Report, and never waits for the API server or for an analysis.

pub mod answerer;
mod auth;
mod config;
mod freshness;
mod html;
mod overview;
mod pages;
mod questions;
mod queue;
mod routes;
mod runbook;
mod search;

pub use config::Reloading;
pub use pages::PageOptions;
pub use questions::Questions;
pub use routes::{FIXED_PATHS, Port, Router, Site};

//! The HTTP server as its clients see it, on the demo or a snapshot. Everything listens on loopback.

mod auth;
mod client;
mod config;
mod endpoints;
mod limits;
#[path = "../e2e/support/process.rs"]
#[allow(dead_code, reason = "the end-to-end tests use the rest")]
mod process;
mod questions;
mod server;
mod tls;
#[path = "../e2e/support/wait.rs"]
#[allow(dead_code, reason = "the end-to-end tests use the rest")]
mod wait;

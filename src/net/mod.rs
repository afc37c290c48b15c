//! HTTP and TLS plumbing: listening for requests, and posting JSON with credentials.

mod client;
mod listen;
pub mod tls;

pub use client::Credentials;
pub use listen::{Listener, Response, Service, bind};

//! Reads a live cluster.
//!
//! kube provides kubeconfig, authentication and transport. Listing and watching are our own, because kube's watcher
//! reads only JSON, can hang on a list, retries a failing list without backing off, and cannot tell a quiet stream from
//! a dead one. It also drops and logs a whole page if one object in it cannot be decoded.

mod backoff;
mod cause;
mod client;
mod connect;
mod credentials;
mod dry_run;
mod error;
mod events;
mod kubeconfig;
mod list;
mod list_body;
mod load;
mod probe;
mod proxy;
#[cfg(test)]
mod tests;
mod watch_body;
mod watcher;
mod watches;

pub use backoff::Backoff;
pub use cause::root_cause;
pub use client::Api;
pub use connect::connect;
pub use dry_run::{DaemonSetDryRun, PodDryRun, dry_run, dry_run_write, is_authorized};
pub use error::ApiError;
pub use events::{is_followed, nodes_failing_before, pod_warnings};
pub use load::{forbidden_kind_note, list_all, load};
pub use watches::{Watches, spawn_consistent_watches, spawn_watches};

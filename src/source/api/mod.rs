//! Reads a live cluster.
//!
//! kube provides kubeconfig, authentication and transport. Listing and watching are our own, because kube's watcher
//! can hang on a list, retries a failing one without backing off, cannot tell a quiet stream from a dead one, and
//! loses and logs a whole page over one undecodable object.

mod client;
mod connect;
mod dry_run;
mod list;
mod watch;

pub use client::{Api, ApiError, escape, root_cause};
pub use connect::connect;
pub use dry_run::{Admission, dry_run};
pub use list::{list_all, load};
pub use watch::spawn_watches;

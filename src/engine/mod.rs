//! Takes watch events, has the cluster analysed, and publishes the result as a [`View`].
//!
//! Handling a watch event never waits for other work. Analyses and questions get a copy of the cluster, and run on a
//! [`Worker`].

mod analysis;
#[cfg(test)]
mod any_order;
pub mod batching;
mod event_loop;
mod health;
mod mirror;
mod view;
mod worker;

pub use analysis::{Analysis, ClusterCopy};
pub use event_loop::Engine;
pub use health::Health;
pub use mirror::Mirror;
pub use view::{View, Views};
pub use worker::Worker;

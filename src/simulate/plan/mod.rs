//! What applying a set of manifests would do.

mod apply;
mod daemonset;
mod manifests;
mod outlook;

pub use apply::{Edit, as_successor};
pub use daemonset::{DaemonSetPlan, verdicts};
pub use manifests::{Plan, PoolEffect, Proposal, plan};
pub use outlook::Outlook;

//! The DaemonSet controller.

pub mod eligibility;
pub mod revisions;
pub mod rolling_update;

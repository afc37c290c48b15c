//! Predicts which DaemonSets a new node of each pool will run, and how much room they leave.

mod autoscalers;
mod contention;
mod estimates;
mod karpenter;
mod overhead;
mod sample;
mod size;
mod taints;
mod templates;

pub use autoscalers::accelerators;
pub use contention::PortConflict;
pub use estimates::{AutoscalerEstimate, estimates};
pub use overhead::{DaemonSetShare, Pool, pools, with_size};
pub use size::DaemonSetSize;
pub use taints::is_startup_taint;

//! What a new node of each pool will really hold.

mod estimates;
mod karpenter;
mod overhead;
mod sample;
mod taints;
mod templates;

pub use estimates::{AutoscalerEstimate, estimates};
pub use overhead::{DaemonSetSize, Pool, pools};
pub use taints::is_startup_taint;

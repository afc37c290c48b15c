//! Predicts a DaemonSet's next pod, and its verdict on each node.
//!
//! A question builds a [`ClusterIndex`] once, then for each DaemonSet a [`DaemonSetInfo`], its [`NextPod`] and a
//! [`Judge`].

mod cast_ai;
mod cluster_index;
mod daemonset_info;
mod inputs;
mod judge;
pub mod mutations;
mod next_pod;
mod observed_sizes;
mod outcome;
mod quota;
mod refusals;
mod rivals;
mod settings;
mod siblings;
mod sizer;
mod trial;
mod vpa;

pub use cluster_index::{ClusterIndex, IndexedNode};
pub use daemonset_info::{DaemonSetInfo, DaemonSetNode};
pub use inputs::Inputs;
pub use judge::{Assumptions, Judge};
pub use next_pod::{DryRun, NextPod};
pub use outcome::{Answer, Doubt, NodeOutcome, NodeVerdict, Tally};
pub use settings::{DEFAULT_POOL_LABELS, Settings, Thresholds};
pub use sizer::Sizer;

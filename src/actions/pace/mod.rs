//! The writes of `pace` to the DaemonSet itself, before and after the batches. Each step is safe to repeat.
//!
//! `pace` runs with the user's credentials. It keeps all of its state in the cluster, in node labels, pod revisions and
//! annotations, so any run can pick up where another stopped.

mod create;
mod handover;
mod job;
mod preview;
mod replace;
mod run;
mod state;
mod writes;

pub use job::Job;
pub use preview::{Intent, intent};
pub use run::{gated_manifest, run};
pub use state::WholeDaemonSet;

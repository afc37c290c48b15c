//! What `pace` does to the DaemonSet itself, before and after the batches. Each step may be repeated.
//!
//! It runs with the operator's credentials. All its state is in the cluster: node labels, the pods' revisions and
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

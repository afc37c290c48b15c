//! The decision logic of one run of `pace` or `make-room`, from its first pass until it has released its last node.

mod batch;
mod decide;
mod followed;
mod held_nodes;
mod revision_age;
mod state;

pub(super) use revision_age::first_pod_created;
pub use state::Run;

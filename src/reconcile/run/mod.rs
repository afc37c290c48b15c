//! One run, from its first look at the cluster until it holds no node.

mod batch;
mod decide;
mod held_nodes;
mod state;

pub use state::Run;

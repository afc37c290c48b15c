//! Decides what `make-room` and `pace` write next. This code does no I/O: `actions/` performs the requests, and reports
//! their results back.
//!
//! Each pass of [`Reconciler::decide`] starts from the cluster as it is, so a crash or a lost reply needs no special
//! handling. The claims and cordons that a run must undo are recorded on the nodes. The *ledger*, which lists the
//! evictions whose replacement pods are not Ready yet, is stored in the run's Lease.

mod basis;
mod claims;
mod evictor;
mod follow;
pub mod gate;
mod node_write;
mod open_nodes;
mod options;
mod outcome;
mod preview;
mod request;
mod run;
#[cfg(test)]
mod simulation;
mod stepped_nodes;
mod steps;

pub use basis::Basis;
pub use follow::{FollowOptions, FollowStatus, FollowedStatus, Follower, Halt};
pub use node_write::{NodeMarks, NodeWrite, claim_on};
pub use options::{Goal, RunOptions};
pub use outcome::{CHANGED_BY_OTHERS, LeftNode, RunOutcome, Summary};
pub use preview::{Preview, preview};
pub use request::{Decision, Failure, LeaseSeen, NewEvent, Reconciler, Reply, Request};
pub use run::Run;
pub use steps::{Step, own_pods};

//! The decision logic of `make-room --follow`. The *follower* starts a [`Run`](super::Run) whenever a chosen DaemonSet
//! has a *stranded* pod, which is one that the scheduler has found unschedulable and preempts nothing for. It keeps
//! those runs within limits that survive a restart. It has one run at a time, since only one run may evict at a time
//! anyway.

mod decide;
mod eviction_log;
mod followed;
mod follower;
mod options;
mod status;
mod trial;

pub use follower::Follower;
pub use options::FollowOptions;
pub use status::{FollowStatus, FollowedStatus, Halt};

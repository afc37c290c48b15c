//! Chooses the workload pods to evict so that a DaemonSet's pod fits. That pod is pinned to its node, but workload pods
//! can move, and an autoscaler adds nodes for them. docs/make-room.md has the rules.

mod availability;
mod clearing;
mod evictions;
mod plan;
mod policy;
mod replacements;
mod search;

pub use availability::is_ending;
pub use clearing::{Clearing, Destination, NoRoomCause, Room, RoomPlan, Unhelped, Victim};
pub use evictions::{Eviction, Evictions, FORGOTTEN_AFTER};
pub use plan::RoomPlanner;
pub use policy::{EvictionPolicy, Unattended};

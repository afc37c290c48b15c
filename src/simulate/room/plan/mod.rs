//! Chooses the pods to evict, node by node. A plan says which pods are evicted, and [`RoomPlanner::reason_to_wait`]
//! says when.

mod candidates;
mod choice;
mod large_pod;
mod nodes;
mod planner;
#[cfg(test)]
mod tests;
mod turns;

pub use planner::RoomPlanner;

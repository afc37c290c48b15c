//! The scheduler, without its queue: its filters, and preemption. Scoring plays no part.

mod cache;
mod filter;
mod filters;
mod framework;
mod node_info;
pub mod preemption;

pub use cache::SchedulerCache;
pub use filter::Obstacle;
pub use filters::{reaches_volumes_of, required_node_features, selects};
pub use framework::Framework;
pub use node_info::NodeInfo;

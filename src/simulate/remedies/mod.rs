//! Finds remedies: changes that would make a DaemonSet's pod run. Each is simulated before it is offered.

mod ceilings;
mod diagnosis;
mod edits;
mod empty_node;
mod lower_requests;
mod make_room;
mod next_steps;
mod priority;
mod remedy;
mod roll_back;
mod search;
mod selector;
mod shrink;
mod stuck_nodes;

pub use ceilings::{Ceiling, ceilings};
pub use diagnosis::cases;
pub use next_steps::all_remedies;
pub use priority::use_class;
pub use remedy::{Command, Remedy, RemedyKind};
pub use search::{Remedies, for_daemonset, next_burst, remedies_for_fit, removed_by_any_edit};
pub use stuck_nodes::set_rollout_limit;

//! What would make a DaemonSet's pod run. Each remedy is tried on the model before it is offered.

mod ceilings;
mod edits;
mod empty_node;
mod priority;
mod remedy;
mod search;
mod shrink;

pub use ceilings::Ceiling;
pub use edits::template_edits;
pub use remedy::{Remedy, RemedyKind};
pub use search::{Remedies, RemedySearch, for_daemonset};

//! Predicts what applying a set of manifests would do.

mod daemonset;
mod differences;
mod harm;
mod impact;
mod manifests;
mod outlook;
mod policies;
mod pools;
mod proposal;
mod review;
mod risks;
mod roll_out;
mod successor;
mod victims;
mod warnings;
mod with_room;

pub use daemonset::DaemonSetPlan;
pub use harm::Harm;
pub use impact::Impact;
pub use manifests::{Changes, Plan, plan};
pub use outlook::Outlook;
pub use pools::PoolEffect;
pub use proposal::{Proposal, proposed_pod};
pub use review::{Review, lacks_an_object};
pub use risks::warn_of_pending_rivals;
pub use successor::{Edit, as_successor};
pub use victims::by_workload;

//! Turns a cluster, its history and the time into answers. Nothing here does I/O or reads a clock.
//!
//! Every question starts from a [`Survey`] of the nodes. [`analyze`] answers the standing ones in a [`Report`];
//! [`plan`] and [`explain`] go into depth on demand.

mod absence;
pub mod alerts;
mod daemonset;
mod drift;
pub mod explain;
mod next;
mod notices;
pub mod plan;
pub mod pools;
mod quota_room;
mod reason;
pub mod remedies;
mod report;
mod rollout;
mod settings;
mod shrink;
mod subject;
mod survey;
mod verdict;
mod view;

pub use daemonset::{Affected, DaemonSetReport};
pub use next::DryRun;
pub use reason::{Reason, Verdict};
pub use report::{NodeReport, Report, analyze};
pub use rollout::{Outlook, RolloutState};
pub use settings::{DEFAULT_POOL_LABELS, Settings, Thresholds};
pub use survey::Survey;
pub use verdict::NodeVerdict;
pub use view::View;

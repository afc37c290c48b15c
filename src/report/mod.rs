//! The standing Report on a whole cluster: headroom, coverage, drift, rollouts, pools and alerts.

pub mod absence;
mod alert;
mod alerts;
mod cluster;
mod daemonset;
mod drift;
mod headroom;
mod last_known;
mod mismatches;
pub mod notices;
pub mod pools;
mod requests;
mod rollout;

pub use alert::{Alert, AlertName};
pub use cluster::{NodeReport, Report, analyze};
pub use daemonset::{Affected, DaemonSetReport};
pub use headroom::growth;
pub use rollout::RolloutState;

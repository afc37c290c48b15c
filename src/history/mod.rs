//! Facts that the current objects do not show: how long a condition has held, which pods started, and which pods they
//! replaced.
//!
//! Two things feed it. [`History::observe`] sees every change as it happens, and each analysis hands back the
//! [`AnalysisMemory`] that the next one starts from.

mod changes;
mod clock;
mod memory;
mod preemptions;
mod starts;
mod updates;

pub use changes::History;
pub use clock::Clock;
pub use memory::{AnalysisMemory, DaemonSetOnNode, FailureMemory, PoolMemory, RolloutMemory};
pub use preemptions::PreemptionCounts;
pub use starts::{Seen, StartCause, StartCounts};
pub use updates::SUSPECT_FOR;

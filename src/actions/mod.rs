//! The only code that writes to a cluster. What to write is decided in `reconcile/`.

mod executor;
mod failure;
pub mod follow;
mod fresh;
mod lease;
pub mod make_room;
pub mod nodepool_status;
pub mod pace;
mod perform;
mod session;
mod try_pod;

pub use fresh::replicas;
pub use lease::{LONGEST_LEASE, SHORTEST_LEASE, is_leased, ledger};
pub use session::{Interrupts, RunContext};
pub use try_pod::try_pod;

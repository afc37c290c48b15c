//! The only code that writes to a cluster.

mod lease;
pub mod nodepool_status;
pub mod pace;

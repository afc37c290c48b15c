//! The result of reading a cluster once, from an API server, a snapshot or the demo.

use crate::model::*;

/// A cluster as it was at one moment.
#[derive(Default)]
pub struct Loaded {
    pub cluster: Cluster,
    pub now: Time,
    pub demo: bool,
    /// Notes for the user on what could not be read, and how that affects the answers.
    pub notes: Vec<String>,
}

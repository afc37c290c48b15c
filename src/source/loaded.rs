use crate::model::*;

/// A cluster as it was at one moment.
#[derive(Default)]
pub struct Loaded {
    pub cluster: Cluster,
    pub now: Time,
    pub demo: bool,
    /// What could not be read, and what follows from that.
    pub notes: Vec<String>,
}

use std::{sync::Arc, time::Duration};

use super::{Key, Labels, PodSpec, Text, Time, Uid, named_enum};

named_enum!(Severity { Info = "info", Warning = "warning", Critical = "critical" });

#[derive(Clone, Debug, Default, PartialEq)]
pub struct DaemonSet {
    pub key: Key,
    pub uid: Uid,
    pub created: Time,
    pub deleting: bool,
    pub labels: Labels,
    pub template: Arc<Template>,
    pub template_generation: Text,
    pub strategy: Strategy,
    pub min_ready: Duration,
    pub ignored: bool,
    /// The owner's cap on the severity of its alerts.
    pub severity: Option<Severity>,
    /// The owner declares that a node which is not eligible is a fault.
    pub expects_all_nodes: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Template {
    /// Covers the whole template, also what we do not keep. Equal digests mean that nothing would roll.
    pub digest: Text,
    pub labels: Labels,
    pub spec: PodSpec,
    /// It installs the network plugin of its node.
    pub is_network_agent: bool,
    /// Features for which the scheduler has filters that we do not model.
    pub unmodelled: Vec<&'static str>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IntOrPercent {
    Int(usize),
    Percent(usize),
}

impl IntOrPercent {
    pub fn is_zero(self) -> bool {
        matches!(self, IntOrPercent::Int(0) | IntOrPercent::Percent(0))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Strategy {
    /// Delete, then create, up to `maxUnavailable` at a time.
    Replace(IntOrPercent),
    /// Create, then delete, up to `maxSurge` at a time.
    Surge(IntOrPercent),
    OnDelete,
}

impl Default for Strategy {
    fn default() -> Self {
        Strategy::Replace(IntOrPercent::Int(1))
    }
}

impl Strategy {
    pub fn name(self) -> &'static str {
        if self == Strategy::OnDelete { "OnDelete" } else { "RollingUpdate" }
    }

    pub fn surges(self) -> bool {
        matches!(self, Strategy::Surge(_))
    }
}

/// A ControllerRevision of a DaemonSet.
#[derive(Clone, Debug, PartialEq)]
pub struct Revision {
    pub key: Key,
    pub owner: Uid,
    pub hash: Text,
    pub number: i64,
    pub created: Time,
    pub template: Arc<Template>,
}

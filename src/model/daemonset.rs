use std::{sync::Arc, time::Duration};

use super::{HostPort, Key, Labels, Placement, Spec, Text, Time, Uid, named_enum};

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
    pub spec: Spec,
    pub ports: Vec<HostPort>,
    pub placement: Placement,
    pub host_network: bool,
    pub os: Text,
    pub priority_class: Text,
    pub priority: Option<i32>,
    pub never_preempts: Option<bool>,
    pub runtime_class: Text,
    pub cross_namespace_affinity: bool,
    /// Features for which the scheduler has filters that we do not model.
    pub unmodelled: Vec<&'static str>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Budget {
    Pods(usize),
    Percent(usize),
}

impl Budget {
    pub fn is_zero(self) -> bool {
        matches!(self, Budget::Pods(0) | Budget::Percent(0))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Strategy {
    /// Delete, then create, up to `maxUnavailable` at a time.
    Replace(Budget),
    /// Create, then delete, up to `maxSurge` at a time.
    Surge(Budget),
    OnDelete,
}

impl Default for Strategy {
    fn default() -> Self {
        Strategy::Replace(Budget::Pods(1))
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

/// A `FailedCreate` event: the API server refused one of a DaemonSet's pods.
#[derive(Clone, Debug, PartialEq)]
pub struct Refusal {
    pub key: Key,
    pub owner: Uid,
    pub first: Time,
    pub last: Time,
    pub message: Text,
}

/// Whether a refusal by the API server came from the quota plugin.
pub fn is_quota_refusal(message: &str) -> bool {
    ["exceeded quota", "failed quota", "insufficient quota", "status unknown for quota"]
        .iter()
        .any(|phrase| message.contains(phrase))
}

//! The names of the alerts, and the type of a raised alert.

use serde::Serialize;

use super::{affected::first_nodes, control_plane::Component};
use crate::model::*;

named_enum!(
    /// Among alerts of equal severity, the one listed first is shown first. `declarations.rs` defines each alert.
    AlertName {
    HeadroomExhausted = "DaemonSetHeadroomExhausted",
    BlocksNode = "DaemonSetBlocksNode",
    RevisionFailing = "DaemonSetRevisionFailing",
    RolloutStalled = "DaemonSetRolloutStalled",
    PodsPending = "DaemonSetPodsPending",
    PodsMissing = "DaemonSetPodsMissing",
    PodsUnhealthy = "DaemonSetPodsUnhealthy",
    PreemptedPods = "DaemonSetPreemptedPods",
    NextPodWontFit = "DaemonSetNextPodWontFit",
    ThunderingHerd = "DaemonSetThunderingHerd",
    HerdRisk = "DaemonSetHerdRisk",
    NodePoolTooSmall = "DaemonSetNodePoolTooSmall",
    RequestDrift = "DaemonSetRequestDrift",
    ExporterStale = "DaemonSetExporterStale",
    ExporterIncomplete = "DaemonSetExporterIncomplete",
});

impl AlertName {
    /// The anchor of the alert's section in the runbooks.
    pub fn anchor(self) -> String {
        self.name().to_lowercase()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Alert {
    pub name: AlertName,
    pub severity: Severity,
    pub daemonset: Option<Key>,
    pub reason: Option<Reason>,
    pub nodepool: Option<Text>,
    /// The DaemonSet's labels that are on the allow-list.
    pub labels: Labels,
    pub description: String,
    /// All of the nodes. JSON names only the first few.
    #[serde(serialize_with = "first_nodes")]
    pub nodes: Vec<Text>,
    /// How many nodes are affected in all.
    pub node_count: usize,
    /// The attributes, such as a zone, that all affected nodes have and no node with a working pod has.
    pub in_common: Vec<String>,
    pub victims: Vec<Key>,
    pub since: Time,
    /// The condition has lasted for the alert's hold time.
    pub firing: bool,
    /// Every starting pod passes through this condition, so it means nothing until it has lasted.
    #[serde(skip)]
    pub is_transient: bool,
    /// The control plane component that seems to be down. It is set only in the finding that replaces the alerts which
    /// that outage causes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub component: Option<Component>,
}

impl Alert {
    /// Names what the alert is about: a DaemonSet, a pool or a control plane component.
    pub fn subject(&self) -> String {
        match (&self.daemonset, &self.nodepool) {
            (Some(daemonset), _) => daemonset.to_string(),
            (None, Some(pool)) => format!("pool {pool}"),
            (None, None) => self.component.map_or("", Component::name).into(),
        }
    }

    /// False for a transient condition that has not yet lasted for its hold time.
    pub fn needs_attention(&self) -> bool {
        self.firing || !self.is_transient
    }
}

//! The `Report`: everything that one analysis has found in a cluster.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{
    alert::Alert, alerts::is_symptom, daemonset::DaemonSetReport, notice::Notice, pools::Pool, totals::Totals,
    weaknesses::Weakness,
};
use crate::{history::StartCounts, model::*};

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Report {
    pub time: Time,
    /// Worst first. Those still within their hold time are included. In JSON, the presenter adds their commands.
    #[serde(skip)]
    pub alerts: Vec<Alert>,
    /// People are shown these in place of the alerts that follow from them. They are never sent as alerts.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub control_plane: Vec<Alert>,
    pub notices: Vec<Notice>,
    #[serde(skip)]
    pub weaknesses: Vec<Weakness>,
    pub daemonsets: Vec<DaemonSetReport>,
    /// DaemonSets that can no longer be decoded, as they were when they last could. Only their alerts are shown.
    #[serde(skip)]
    pub last_known: Vec<DaemonSetReport>,
    pub nodepools: Vec<Pool>,
    pub totals: Totals,
    pub nodes: Vec<NodeReport>,
    /// Nodes on which a pod is absent, unready or blocked, and which raise nothing because of their state.
    pub held_back: BTreeMap<NodeState, usize>,
    /// Those that `make-room` has cordoned.
    pub cordoned_nodes: usize,
    pub skipped_objects: BTreeMap<Kind, usize>,
    #[serde(skip)]
    pub pool_templates: Table<Box<PoolTemplate>>,
    #[serde(skip)]
    pub starts: StartCounts,
    /// When the passing of time alone changes something in here.
    #[serde(skip)]
    pub due: Option<Time>,
}

impl Report {
    pub fn findings(&self) -> impl Iterator<Item = &Alert> {
        let is_explained = |alert: &Alert| {
            let is_its_own = |ds: &&DaemonSetReport| ds.neglect.is_some() && alert.daemonset == Some(ds.key());
            !self.control_plane.is_empty()
                && self.daemonsets.iter().find(is_its_own).is_some_and(|ds| is_symptom(alert, ds))
        };
        self.control_plane.iter().chain(self.alerts.iter().filter(move |it| it.needs_attention() && !is_explained(it)))
    }

    pub fn unreadable_objects(&self) -> usize {
        self.skipped_objects.values().sum()
    }

    /// Whether every object could be read, so that having no findings means something.
    pub fn is_complete(&self) -> bool {
        self.unreadable_objects() == 0
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct NodeReport {
    pub node: Text,
    pub nodepool: Text,
    pub state: NodeState,
    /// `None` for dead and virtual nodes, and where it is not known.
    pub headroom: Option<Resources>,
    /// The smaller of CPU and memory headroom, as a share of allocatable.
    pub headroom_ratio: Option<f64>,
    /// How many DaemonSets' next pods would be blocked here.
    pub blocked_daemonsets: usize,
}

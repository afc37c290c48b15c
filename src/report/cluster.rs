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
    /// The alerts, worst first, including those that are not firing yet. Serde skips them because the presenter writes
    /// them to JSON itself, with their commands.
    #[serde(skip)]
    pub alerts: Vec<Alert>,
    /// Findings that a control plane component is down. They are displayed in place of the alerts that the outage
    /// causes, and are never sent as alerts.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub control_plane: Vec<Alert>,
    pub notices: Vec<Notice>,
    #[serde(skip)]
    pub weaknesses: Vec<Weakness>,
    pub daemonsets: Vec<DaemonSetReport>,
    /// The last reports of DaemonSets that cannot be decoded any more. Only their alerts are shown.
    #[serde(skip)]
    pub last_known: Vec<DaemonSetReport>,
    pub nodepools: Vec<Pool>,
    pub totals: Totals,
    pub nodes: Vec<NodeReport>,
    /// By node state, how many nodes have an absent, unready or blocked pod and raise no alert because of that state.
    pub held_back: BTreeMap<NodeState, usize>,
    /// How many nodes `make-room` has cordoned.
    pub cordoned_nodes: usize,
    /// How many objects of each kind could not be decoded.
    pub skipped_objects: BTreeMap<Kind, usize>,
    #[serde(skip)]
    pub pool_templates: Table<Box<PoolTemplate>>,
    #[serde(skip)]
    pub starts: StartCounts,
    /// When the Report must be computed again even if no object changes, because a timer runs out.
    #[serde(skip)]
    pub due: Option<Time>,
}

impl Report {
    /// What people are shown: control plane outages, then the alerts that need attention and that no outage explains.
    pub fn findings(&self) -> impl Iterator<Item = &Alert> {
        let is_explained = |alert: &Alert| {
            let is_its_own =
                |ds: &&DaemonSetReport| ds.control_plane_outage.is_some() && alert.daemonset == Some(ds.key());
            !self.control_plane.is_empty()
                && self.daemonsets.iter().find(is_its_own).is_some_and(|ds| is_symptom(alert, ds))
        };
        self.control_plane
            .iter()
            .chain(self.alerts.iter().filter(move |alert| alert.needs_attention() && !is_explained(alert)))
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
    /// A new or a draining node may be Ready or not.
    #[serde(skip)]
    pub is_ready: bool,
    /// `None` for a dead or virtual node, and for a node with a pod that cannot be decoded.
    pub headroom: Option<Resources>,
    /// The smaller of CPU and memory headroom, as a share of allocatable.
    pub headroom_ratio: Option<f64>,
    /// How many DaemonSets' next pods would be blocked here.
    pub blocked_daemonsets: usize,
}

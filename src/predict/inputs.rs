//! The inputs from which every analysis, plan and explanation is computed.

use super::{ClusterIndex, DaemonSetInfo, NextPod, Settings};
use crate::{
    history::{Clock, History},
    model::*,
};

/// The arguments of an analysis or a question. Lower-level functions take only the fields that they need.
pub struct Inputs<'a> {
    pub cluster: &'a Cluster,
    pub history: &'a History,
    pub settings: &'a Settings,
    pub clock: Clock,
}

impl<'a> Inputs<'a> {
    pub fn new(cluster: &'a Cluster, history: &'a History, settings: &'a Settings, now: Time) -> Self {
        Inputs { cluster, history, settings, clock: Clock::at(now) }
    }

    /// Returns the same history, settings and time with a changed copy of the cluster.
    pub fn with_cluster<'b>(&'b self, cluster: &'b Cluster) -> Inputs<'b> {
        Inputs::new(cluster, self.history, self.settings, self.clock.now)
    }

    pub fn index(&self) -> ClusterIndex<'a> {
        ClusterIndex::new(self.cluster, self.settings, &self.clock)
    }

    /// Looks up the nodes and pods of `ds`, which may be a proposed DaemonSet that is not in the cluster.
    pub fn daemonset(&'a self, index: &'a ClusterIndex<'a>, ds: &'a DaemonSet) -> DaemonSetInfo<'a> {
        DaemonSetInfo::new(self.cluster, self.history, index, &self.clock, ds)
    }

    pub fn next_pod(&self, daemonset: &DaemonSetInfo) -> NextPod {
        NextPod::of(self.cluster, self.history, daemonset)
    }
}

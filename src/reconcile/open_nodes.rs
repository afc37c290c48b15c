//! Finds the nodes on which `make-room` is only waiting for the DaemonSet controller or the scheduler.

use std::collections::BTreeMap;

use super::options::Goal;
use crate::{model::*, predict::DaemonSetInfo};

/// The nodes that still lack the current pod, apart from those that the run cannot help.
#[derive(Clone, Default, PartialEq)]
pub(super) struct OpenNodes {
    /// Nodes whose pod has yet to be created or bound.
    unbound: Vec<Text>,
    /// Nodes with an outdated pod, which the rollout has yet to reach.
    outdated: Vec<Text>,
    /// The rollout cannot go on, because nodes that we cannot help use up `maxUnavailable` or `maxSurge`.
    is_stalled: bool,
    /// The nodes on which the new pod crashes.
    crashing: Vec<Text>,
}

impl OpenNodes {
    /// `left` holds the nodes that the run cannot help, each with the reason.
    pub fn of(daemonset: &DaemonSetInfo, goal: &Goal, left: &BTreeMap<Text, String>) -> OpenNodes {
        let stuck = daemonset.nodes.iter().filter(|node| {
            let is_out_of_reach = !goal.includes(node.name()) && node.has_waiting_pod();
            left.contains_key(node.name()) || is_out_of_reach || daemonset.holds_budget_while_ineligible(node)
        });
        let mut open = OpenNodes { is_stalled: stuck.count() >= daemonset.budget(), ..OpenNodes::default() };
        let crashes = |pod: &&DaemonPod| pod.health == PodHealth::Crashing && daemonset.is_current(**pod);
        open.crashing = daemonset.pods.iter().filter(crashes).map(|pod| pod.node.clone()).collect();
        let wanted = daemonset.nodes.iter().filter(|node| node.needs_pod() && goal.includes(node.name()));
        for node in wanted.filter(|node| !left.contains_key(node.name())) {
            if node.has_waiting_pod() || !node.has_live_pod() {
                open.unbound.push(node.name().clone());
            } else if daemonset.strategy != Strategy::OnDelete && node.live_pods().all(|pod| !daemonset.is_current(pod))
            {
                open.outdated.push(node.name().clone());
            }
        }
        open
    }

    /// A progress message that says what the run is waiting for. `None` if waiting would achieve nothing.
    pub fn awaited(&self) -> Option<String> {
        if !self.unbound.is_empty() {
            Some(format!("Waiting for the pod to be bound on {}.", count(self.unbound.len(), "node")))
        } else if !self.outdated.is_empty() && !self.is_stalled {
            Some(format!("Following the rollout, which has {} to go.", count(self.outdated.len(), "node")))
        } else {
            None
        }
    }

    /// The nodes that still lack the pod when the run stops waiting, each with the reason.
    pub fn left(&self) -> impl Iterator<Item = (Text, String)> {
        let unbound =
            self.unbound.iter().map(|node| (node.clone(), "no pod was bound in time, though there is room".into()));
        let mut why = "the rollout has not reached it".to_owned();
        if !self.crashing.is_empty() {
            why += &format!(", and the new pod crashes on {}", some_of(&self.crashing, 3));
        }
        unbound.chain(self.outdated.iter().map(move |node| (node.clone(), why.clone())))
    }
}

//! The DaemonSet controller's rolling update: which pods are current, and how many it starts at once.

use crate::model::*;

/// A DaemonSet's revisions, by which its pods are told apart.
pub struct Revisions<'a> {
    daemonset: &'a DaemonSet,
    all: Vec<&'a Revision>,
    pub current: Option<&'a Revision>,
}

impl<'a> Revisions<'a> {
    pub fn of(cluster: &'a Cluster, daemonset: &'a DaemonSet) -> Self {
        let in_namespace = in_namespace(&cluster.revisions, &daemonset.key.namespace);
        let all: Vec<_> = in_namespace.filter(|revision| revision.owner == daemonset.uid).collect();
        // Matching by content also holds during a rollback, and before the controller has caught up.
        let matching = all.iter().filter(|revision| revision.template.digest == daemonset.template.digest);
        Revisions { daemonset, current: matching.max_by_key(|revision| revision.number).copied(), all }
    }

    pub fn is_current(&self, pod: &DaemonPod) -> bool {
        let generation = &self.daemonset.template_generation;
        self.current.is_some_and(|revision| revision.hash == pod.origin.revision_hash)
            || !generation.is_empty() && *generation == pod.origin.template_generation
    }

    /// The template that the pod was made from, if it is still known.
    pub fn template_of(&self, pod: &DaemonPod) -> Option<&'a Template> {
        if self.is_current(pod) {
            return Some(&self.daemonset.template);
        }
        self.all.iter().find(|revision| revision.hash == pod.origin.revision_hash).map(|revision| &*revision.template)
    }
}

/// `maxUnavailable` or `maxSurge` as a number of pods. Both round up.
pub fn budget(strategy: Strategy, eligible: usize) -> usize {
    match strategy {
        Strategy::OnDelete => 0,
        Strategy::Replace(budget) | Strategy::Surge(budget) => match budget {
            Budget::Pods(pods) => pods.max(1),
            Budget::Percent(percent) => (eligible * percent).div_ceil(100).max(1),
        },
    }
}

/// What the controller finds on an eligible node. The flags say whether the pod is available.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Standing {
    pub old: Option<bool>,
    pub new: Option<bool>,
}

/// The eligible nodes, counted by what the controller does with them.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    pub eligible: usize,
    /// No pod: one is created at once.
    empty: usize,
    /// Only an unavailable old pod: it is replaced at once, whatever the budget.
    broken: usize,
    /// Only an available old pod: it waits for the budget.
    waiting: usize,
    /// A new pod that is not available yet, without and with an old one beside it.
    starting: usize,
    surging: usize,
    /// Not eligible, yet holding a pod that will never be available, or never go.
    stranded: usize,
    /// The same with an unavailable old pod, which is yet to be deleted.
    stranded_broken: usize,
}

impl Tally {
    pub fn add(&mut self, standing: Standing) {
        self.eligible += 1;
        match (standing.old, standing.new) {
            (None, None) => self.empty += 1,
            (Some(false), None) => self.broken += 1,
            (Some(true), None) => self.waiting += 1,
            (None, Some(false)) => self.starting += 1,
            (Some(_), Some(false)) => self.surging += 1,
            (_, Some(true)) => {}
        }
    }

    /// A node that is no longer eligible uses up the budget as long as it has a pod, and gets no new one.
    pub fn add_stranded(&mut self, standing: Standing) {
        *if standing.old.is_some() { &mut self.stranded_broken } else { &mut self.stranded } += 1;
    }

    /// How many pods the controller starts before any of them has to become available.
    pub fn burst(&self, strategy: Strategy, minor: u32) -> usize {
        let held = match strategy {
            Strategy::OnDelete => return self.empty,
            Strategy::Surge(_) => self.surging,
            // Up to 1.30 broken pods are replaced on top of the budget.
            Strategy::Replace(_) => {
                let broken = if minor > 30 { self.broken + self.stranded_broken } else { 0 };
                self.empty + self.starting + self.surging + self.stranded + broken
            }
        };
        self.empty + self.broken + self.waiting.min(budget(strategy, self.eligible).saturating_sub(held))
    }
}

//! The harm that a change to a DaemonSet does, in counts. `plan` and the webhook both decide by these.

use super::{
    harm::Harm,
    outlook::{Outlook, outlook},
    successor::Edit,
    victims::Victim,
};
use crate::{
    model::*,
    predict::{DaemonSetNode, Judge, NodeOutcome},
};

#[derive(Clone, Debug, Default)]
pub struct Impact {
    /// How many nodes want a pod.
    pub nodes: usize,
    pub blocked: usize,
    /// The reasons of all blocked nodes together.
    pub reasons: Reasons,
    /// For each resource, the largest shortfall on any blocked node.
    pub shortfall: Resources,
    /// For each resource in `shortfall`, the largest request that fits on every node.
    pub ceiling: Resources,
    /// Why the API server would refuse the pod. These messages name only objects in the DaemonSet's own namespace.
    pub refusals: Vec<String>,
    pub unknown: usize,
    pub victims: usize,
    pub disruptive_victims: usize,
    /// Nodes that need preemption, but whose victims were not chosen, to save time. Each adds one to `victims`, and
    /// nothing to `disruptive_victims`.
    pub unexamined_nodes: usize,
    /// These three say what `make-room --follow` would do. The other counts assume that it has been done.
    pub evictions_for_room: usize,
    pub cleared_nodes: usize,
    pub replacements_without_room: usize,
    pub rollout: Outlook,
    pub nodes_left_without_pod: usize,
    /// How many pods start at once, if that is a herd.
    pub herd: Option<usize>,
    pub removed_pods: usize,
    /// Some node that wants a pod has no available one now.
    pub(super) has_unavailable_pods: bool,
}

impl Impact {
    /// Counts the harm on the nodes of `outcomes`. `has_risk` says that something which their verdicts do not show may
    /// stall the rollout.
    pub(super) fn new(
        judge: &Judge,
        edit: Edit,
        outcomes: &[&NodeOutcome],
        victims: &[Victim],
        has_risk: bool,
    ) -> Impact {
        let &Judge { inputs, daemonset, .. } = judge;
        let with_verdict = |verdict| outcomes.iter().filter(move |outcome| outcome.verdict == verdict);
        let (mut reasons, mut shortfall) = (Reasons::default(), Resources::default());
        for outcome in with_verdict(Verdict::Blocked) {
            reasons.add_all(outcome.reasons);
            for Amount(resource, short) in outcome.headroom.shortfalls(outcome.request) {
                shortfall.set(resource, short.max(shortfall.get(resource)));
            }
        }
        let mut ceiling = Resources::default();
        for Amount(resource, _) in shortfall.iter().filter(|short| short.1 > 0 && short.0 != PODS) {
            let least = outcomes.iter().map(|outcome| outcome.room(resource)).min().unwrap_or(0);
            ceiling.set(resource, least.max(0));
        }

        let unknown = with_verdict(Verdict::Unknown).count() + inputs.cluster.unreadable_of(Kind::Node).count();
        let (rollout, nodes_left_without_pod) = outlook(daemonset, judge.outcomes());
        // `maxUnavailable` and `maxSurge` do not limit the pods of a new DaemonSet.
        let (burst, budget) = (daemonset.burst(), if edit == Edit::Create { 0 } else { daemonset.budget() });
        let is_herd = inputs.settings.thresholds.is_herd_risk(burst, budget, daemonset.eligible);
        let wanting = || daemonset.nodes.iter().filter(|node| node.needs_pod());
        let is_available = |node: &DaemonSetNode| node.live_pods().any(|pod| daemonset.is_available(pod));
        Impact {
            nodes: wanting().count(),
            blocked: with_verdict(Verdict::Blocked).count(),
            reasons,
            shortfall,
            ceiling,
            refusals: judge.objections(),
            unknown,
            victims: victims.len(),
            unexamined_nodes: 0,
            evictions_for_room: 0,
            cleared_nodes: 0,
            replacements_without_room: 0,
            disruptive_victims: victims.iter().filter(|victim| victim.is_disruptive()).count(),
            rollout: rollout.with_risks(has_risk, unknown > 0),
            nodes_left_without_pod,
            herd: if is_herd { Some(burst) } else { None },
            removed_pods: daemonset.pods_removed_for_good().len(),
            has_unavailable_pods: !wanting().all(is_available),
        }
    }

    pub fn has(&self, harm: Harm) -> bool {
        match harm {
            Harm::Blocked => self.blocked > 0 || self.rollout == Outlook::Refused,
            Harm::Preempts => self.victims > 0,
            Harm::Disrupts => self.disruptive_victims > 0,
            Harm::Stalls => matches!(self.rollout, Outlook::Stalls | Outlook::MayStall),
            Harm::Removes => self.removed_pods > 0,
            Harm::Herd => self.herd.is_some(),
            Harm::Unknown => self.unknown > 0 || self.rollout == Outlook::Unknown,
        }
    }

    /// Whether the change makes `harm` worse than it is in `present`. The webhook denies only then, so that an existing
    /// problem does not block the edit of somebody who is repairing the DaemonSet.
    pub(super) fn is_worse_than(&self, present: &Impact, harm: Harm) -> bool {
        match harm {
            Harm::Blocked => self.blocked > present.blocked,
            Harm::Preempts => self.victims > present.victims,
            Harm::Disrupts => self.disruptive_victims > present.disruptive_victims,
            Harm::Stalls => self.blocked > present.blocked || !present.has_unavailable_pods,
            Harm::Removes => self.removed_pods > present.removed_pods,
            // Unless the change adds nodes, the burst replaces pods that are already down.
            Harm::Herd => self.nodes > present.nodes,
            Harm::Unknown => self.unknown > present.unknown && !present.has_unavailable_pods,
        }
    }
}

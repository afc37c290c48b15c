//! Predicts how a proposed rollout would end.

use crate::{
    kubernetes::controller::rolling_update::{Availability, UpdateState},
    model::*,
    predict::{DaemonSetInfo, NodeOutcome},
};

named_enum!(Outlook {
    Completes = "completes",
    /// The rollout reaches every node that it can, but some nodes never get a working new pod.
    Incomplete = "incomplete",
    /// Whether the rollout stalls depends on luck, such as whether the controller takes the blocked nodes last.
    MayStall = "may_stall",
    Stalls = "stalls",
    OnDelete = "on_delete",
    Unknown = "unknown",
    /// The API server does not store the change.
    Refused = "refused",
});

#[expect(clippy::derivable_impls, reason = "named_enum! derives no Default")]
impl Default for Outlook {
    fn default() -> Self {
        Outlook::Completes
    }
}

impl Outlook {
    /// Downgrades an outlook that was computed from the verdicts alone, if there is a risk of a stall or something
    /// unknown.
    pub(super) fn with_risks(self, has_risk: bool, has_unknown: bool) -> Outlook {
        match self {
            Outlook::Completes | Outlook::Incomplete if has_risk => Outlook::MayStall,
            Outlook::Completes | Outlook::Incomplete if has_unknown => Outlook::Unknown,
            certain => certain,
        }
    }
}

/// The outlook, and how many nodes the rollout would leave without a running pod.
pub(super) fn outlook(daemonset: &DaemonSetInfo, outcomes: &[NodeOutcome]) -> (Outlook, usize) {
    let strategy = daemonset.strategy;
    // The number of nodes whose old pod is available, and so is replaced only when `maxUnavailable` or `maxSurge`
    // allows.
    let mut waiting = 0;
    // The nodes on which the new pod never starts. The controller tries some at once, and the others are among
    // `waiting`.
    let (mut failing_at_once, mut failing_later) = (0, 0);
    let mut left_without_pod = 0;
    for NodeOutcome { node, verdict, .. } in outcomes {
        let state = daemonset.update_state(node);
        let waits = state == UpdateState::Old(Availability::Available);
        if waits {
            waiting += 1;
        }
        if state.is_updated() || !matches!(verdict, Verdict::Blocked | Verdict::Excluded) {
            continue;
        }
        if waits {
            failing_later += 1;
        } else {
            failing_at_once += 1;
        }
        let keeps_its_pod = state.has_available_old_pod() || (strategy == Strategy::OnDelete && node.is_covered());
        if *verdict == Verdict::Blocked && !keeps_its_pod {
            left_without_pod += 1;
        }
    }
    if strategy == Strategy::OnDelete {
        return (Outlook::OnDelete, left_without_pod);
    }

    let mut spare_budget = daemonset.budget();
    if !strategy.surges() {
        let ineligible = daemonset.nodes.iter().filter(|node| daemonset.holds_budget_while_ineligible(node)).count();
        spare_budget = spare_budget.saturating_sub(failing_at_once + ineligible);
        left_without_pod += failing_later.min(spare_budget);
    }
    // Each failing node keeps one unit of the budget for good. With a budget of 2 and 4 waiting nodes, 3 failing nodes
    // stall the rollout, 2 stall it unless one of them comes last, and 1 leaves it incomplete.
    let outlook = if failing_later > spare_budget || (spare_budget == 0 && waiting > 0) {
        Outlook::Stalls
    } else if failing_later == spare_budget && waiting > spare_budget {
        Outlook::MayStall
    } else if failing_at_once + failing_later > 0 {
        Outlook::Incomplete
    } else {
        Outlook::Completes
    };
    (outlook, left_without_pod)
}

#[cfg(test)]
mod tests {
    use super::Outlook::*;
    use crate::testing::*;

    #[test]
    fn the_outlook_weighs_blocked_nodes_against_the_budget() {
        for (full_nodes, budget, expected) in
            [(0, 1, (Completes, 0)), (1, 2, (Incomplete, 1)), (2, 2, (MayStall, 2)), (3, 2, (Stalls, 2))]
        {
            let old = daemonset("agent", "cpu=1");
            let mut objects = vec![old.clone()];
            for (position, name) in ["a", "b", "c", "d"].into_iter().enumerate() {
                let taken = if position < full_nodes { "cpu=3" } else { "" };
                objects.extend([node(name), running(&old, name), pod(name, name, taken)]);
            }
            let planned = plan(&cluster(objects), [daemonset("agent", "cpu=2").rolling_update(budget, 0)]).remove(0);
            assert_eq!(
                (planned.rollout, planned.nodes_left_without_pod),
                expected,
                "{full_nodes} full, budget {budget}"
            );
        }
    }
}

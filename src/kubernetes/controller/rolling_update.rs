//! How many pods the DaemonSet controller starts at once.
//!
//! Mirrors `rollingUpdate` in `pkg/controller/daemon/update.go`, whose invariants are:
//!
//! - A node without a pod gets one at once, and an unavailable old pod is replaced at once, whatever the budget.
//! - Without a surge, available old pods are deleted while fewer than `maxUnavailable` nodes are unavailable.
//! - With a surge, new pods are created beside available old ones while fewer than `maxSurge` nodes have an old pod
//!   and a new pod that is not available yet.

use crate::{
    kubernetes::releases::{Feature, Release},
    model::*,
};

/// `maxUnavailable` or `maxSurge` as a number of pods. Percentages round up: 10% of 25 eligible nodes is 3.
pub fn budget(strategy: Strategy, eligible: usize) -> usize {
    match strategy {
        Strategy::OnDelete => 0,
        Strategy::Replace(budget) | Strategy::Surge(budget) => match budget {
            IntOrPercent::Int(pods) => pods.max(1),
            IntOrPercent::Percent(percent) => (eligible * percent).div_ceil(100).max(1),
        },
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Availability {
    Available,
    Unavailable,
}

/// The live pods that the controller finds on a node.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum UpdateState {
    NoPod,
    Old(Availability),
    New(Availability),
    /// The node has an old and a new pod, as in the middle of a surge.
    Both {
        old: Availability,
        new: Availability,
    },
}

use self::{Availability::*, UpdateState::*};

impl UpdateState {
    pub fn has_old_pod(self) -> bool {
        matches!(self, Old(_) | Both { .. })
    }

    pub fn has_available_old_pod(self) -> bool {
        matches!(self, Old(Available) | Both { old: Available, .. })
    }

    pub fn is_updated(self) -> bool {
        matches!(self, New(Available) | Both { new: Available, .. })
    }

    /// A new pod exists, and is not available yet.
    pub fn is_starting(self) -> bool {
        matches!(self, New(Unavailable) | Both { new: Unavailable, .. })
    }

    /// The state once the template has changed again, which makes every pod old.
    pub fn after_edit(self) -> UpdateState {
        match self {
            NoPod => NoPod,
            Old(pod) | New(pod) | Both { old: pod, .. } => Old(pod),
        }
    }
}

/// Nodes, counted by what the controller does with them.
#[derive(Clone, Copy, Debug, Default)]
pub struct NodeCounts {
    eligible: usize,
    no_pod: usize,
    old_unavailable: usize,
    old_available: usize,
    /// Nodes whose only pod is new and not available yet.
    starting: usize,
    /// Nodes that have an old pod, and beside it a new pod that is not available yet.
    surging: usize,
    /// Ineligible nodes, such as dead ones, with a pod that will never become available or never finish terminating.
    ineligible: usize,
    /// Ineligible nodes with an unavailable old pod that the controller has not deleted yet.
    ineligible_old: usize,
}

impl NodeCounts {
    pub fn add_eligible(&mut self, state: UpdateState) {
        self.eligible += 1;
        match state {
            NoPod => self.no_pod += 1,
            Old(Unavailable) => self.old_unavailable += 1,
            Old(Available) => self.old_available += 1,
            New(Unavailable) => self.starting += 1,
            Both { new: Unavailable, .. } => self.surging += 1,
            New(Available) | Both { new: Available, .. } => {}
        }
    }

    /// Counts an ineligible node, such as a dead one, whose pod is unavailable or stuck terminating. It gets no new
    /// pod, but uses up the budget. With an old pod, it does so only under [`Feature::UnavailableOldPodsUseBudget`].
    pub fn add_ineligible(&mut self, state: UpdateState) {
        if state.has_old_pod() {
            self.ineligible_old += 1;
        } else {
            self.ineligible += 1;
        }
    }

    /// How many pods the controller starts before any of them has to become available.
    pub fn burst(&self, strategy: Strategy, release: Release) -> usize {
        let used = match strategy {
            Strategy::OnDelete => return self.no_pod,
            Strategy::Surge(_) => self.surging,
            Strategy::Replace(_) => self.unavailable(release),
        };
        let unused = budget(strategy, self.eligible).saturating_sub(used);
        self.no_pod + self.old_unavailable + self.old_available.min(unused)
    }

    fn unavailable(&self, release: Release) -> usize {
        let mut unavailable = self.no_pod + self.starting + self.surging + self.ineligible;
        if release.has(Feature::UnavailableOldPodsUseBudget) {
            unavailable += self.old_unavailable + self.ineligible_old;
        }
        unavailable
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{IntOrPercent::*, Strategy::*};

    const SURGING: UpdateState = Both { old: Available, new: Unavailable };

    /// Counts 100 eligible nodes. `listed` gives how many are in which state, and the rest have an available old pod.
    fn nodes(listed: &[(usize, UpdateState)]) -> NodeCounts {
        let mut counts = NodeCounts::default();
        let states = listed.iter().flat_map(|(nodes, state)| std::iter::repeat_n(*state, *nodes));
        for state in states.chain(std::iter::repeat(Old(Available))).take(100) {
            counts.add_eligible(state);
        }
        counts
    }

    #[test]
    fn percentages_round_up_and_a_budget_is_never_zero() {
        for (strategy, eligible, expected) in [
            (Replace(Percent(10)), 25, 3),
            (Surge(Percent(10)), 30, 3),
            (Replace(Percent(10)), 0, 1),
            (Replace(Int(7)), 3, 7),
            (Replace(Int(0)), 3, 1),
            (OnDelete, 3, 0),
        ] {
            assert_eq!(budget(strategy, eligible), expected, "{strategy:?} of {eligible}");
        }
    }

    #[test]
    fn the_burst_is_what_must_be_replaced_plus_what_the_budget_leaves() {
        let mixed = [(1, NoPod), (2, New(Unavailable)), (3, SURGING)];
        let cases: [(Strategy, &[_], u32, usize); 12] = [
            (Replace(Int(10)), &[], 34, 10),
            (Replace(Percent(20)), &[], 34, 20),
            (Replace(Int(10)), &[(4, Old(Unavailable))], 31, 10),
            (Replace(Int(10)), &[(4, Old(Unavailable))], 30, 14),
            (Replace(Int(10)), &[(30, Old(Unavailable))], 34, 30),
            (Replace(Int(10)), &[(30, NoPod)], 34, 30),
            (Replace(Int(10)), &[(10, New(Unavailable))], 34, 0),
            (Replace(Int(10)), &[(95, New(Available)), (2, Both { old: Available, new: Available })], 34, 3),
            (Replace(Int(10)), &mixed, 34, 1 + 4),
            (Surge(Int(10)), &mixed, 34, 1 + 7),
            (Surge(Int(10)), &[(4, Old(Unavailable))], 34, 14),
            (OnDelete, &[(2, NoPod), (4, Old(Unavailable))], 34, 2),
        ];
        for (strategy, listed, minor, expected) in cases {
            assert_eq!(nodes(listed).burst(strategy, Release(minor)), expected, "{strategy:?} {listed:?} on 1.{minor}");
        }
    }

    #[test]
    fn an_ineligible_node_uses_the_budget_and_gets_no_pod() {
        let mut counts = nodes(&[(1, Old(Unavailable))]);
        for state in [NoPod, NoPod, Old(Unavailable), Old(Unavailable), Old(Unavailable)] {
            counts.add_ineligible(state);
        }
        assert_eq!([34, 30].map(|minor| counts.burst(Replace(Int(10)), Release(minor))), [1 + 4, 1 + 8]);
    }

    #[test]
    fn each_state_answers_for_its_old_and_its_new_pod() {
        for (state, expected, after_edit) in [
            (NoPod, [false, false, false, false], NoPod),
            (Old(Available), [true, true, false, false], Old(Available)),
            (Old(Unavailable), [true, false, false, false], Old(Unavailable)),
            (New(Available), [false, false, true, false], Old(Available)),
            (New(Unavailable), [false, false, false, true], Old(Unavailable)),
            (SURGING, [true, true, false, true], Old(Available)),
            (Both { old: Unavailable, new: Available }, [true, false, true, false], Old(Unavailable)),
        ] {
            let answers = [state.has_old_pod(), state.has_available_old_pod(), state.is_updated(), state.is_starting()];
            assert_eq!((answers, state.after_edit()), (expected, after_edit), "{state:?}");
        }
    }
}

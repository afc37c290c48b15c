//! Chooses the victims among a node's candidates, taking into account where their replacements can run.

use super::{
    candidates::{Candidate, NotEvictable},
    planner::RoomPlanner,
};
use crate::{
    kubernetes::node_matching::tolerates_cordon,
    model::*,
    predict::{Assumptions, DaemonSetNode},
    simulate::room::{
        clearing::Destination,
        policy::{Flags, is_stateful},
        search::{self, Cost},
    },
};

impl<'a> RoomPlanner<'_, 'a> {
    /// Returns the victims as indices into `candidates`, each with the destination that is reserved for its
    /// replacement. The set needs further flags, or exceeds the limit for the node, only if no other set is enough.
    pub(super) fn choose(
        &mut self,
        node: &'a DaemonSetNode<'a>,
        ending: &[&'a Pod],
        candidates: &mut [Candidate<'a>],
    ) -> Option<Vec<(usize, Destination)>> {
        let mark = self.replacements.mark();
        let chosen = self.choose_cheapest(node, ending, candidates)?;
        if chosen.len() <= self.policy.allowance_on(node.name()) {
            return Some(chosen);
        }
        self.replacements.undo_to(mark);
        self.wants_fewest = true;
        let fewest = self.choose_cheapest(node, ending, candidates);
        self.wants_fewest = false;
        fewest
    }

    /// Placing a replacement is expensive, so that is tried only for the pods that the search chooses. If one of them
    /// turns out to have no room, its candidate is updated and the search runs again.
    fn choose_cheapest(
        &mut self,
        node: &'a DaemonSetNode<'a>,
        ending: &[&'a Pod],
        candidates: &mut [Candidate<'a>],
    ) -> Option<Vec<(usize, Destination)>> {
        let mark = self.replacements.mark();
        let mut has_asked_about_all = false;
        loop {
            // The reason that ruled out one pod tends to rule out many. Checking all candidates once is cheaper than
            // repeating the search for each.
            if self.has_rejected_a_choice && !has_asked_about_all {
                self.rule_out_pods_without_room(node, candidates);
                has_asked_about_all = true;
            }
            let pods = self
                .search(node, ending, candidates, Flags::is_empty)
                .or_else(|| self.search(node, ending, candidates, |_| true))?;
            let gone = [ending, &pods].concat();
            let mut chosen = Vec::new();
            for (position, candidate) in
                candidates.iter_mut().enumerate().filter(|(_, candidate)| candidate.pod.is_among(&pods))
            {
                let pod = candidate.pod;
                let replacement = self.replacements.place(pod, node.indexed.node, &pods);
                if replacement.may_need_new_node() {
                    if let Some(why) = self.why_needs_room_elsewhere(pod, node, Some(&gone)) {
                        candidate.flags = Err(NotEvictable::Because(why));
                        break;
                    }
                    // The search priced this pod as having room. Leave it out, so that the search runs again with its
                    // true cost.
                    if std::mem::take(&mut candidate.has_room) {
                        continue;
                    }
                }
                chosen.push((position, replacement));
            }
            if chosen.len() == pods.len() {
                return Some(chosen);
            }
            self.replacements.undo_to(mark);
            self.has_rejected_a_choice = true;
        }
    }

    fn rule_out_pods_without_room(&self, node: &'a DaemonSetNode<'a>, candidates: &mut [Candidate<'a>]) {
        for candidate in candidates.iter_mut().filter(|candidate| !candidate.has_room && candidate.flags.is_ok()) {
            if let Some(why) = self.why_needs_room_elsewhere(candidate.pod, node, None) {
                candidate.flags = Err(NotEvictable::Because(why));
            }
        }
    }

    /// Why a pod whose replacement has no room must not be evicted. `gone` are all the pods that would leave the node.
    /// If they are not known yet, the check for preemption on this node is skipped.
    fn why_needs_room_elsewhere(
        &self,
        pod: &'a Pod,
        node: &'a DaemonSetNode<'a>,
        gone: Option<&[&'a Pod]>,
    ) -> Option<&'static str> {
        let replacements = &self.replacements;
        if !replacements.can_move(pod, node.node) {
            Some("could run on no other node")
        } else if tolerates_cordon(&pod.info.placement) {
            Some("has no room elsewhere and tolerates a cordon, so its replacement would come back")
        } else if self.evictions.has_timed_out_waiting_for_node() {
            Some("has no room elsewhere, and no new node has come")
        } else if replacements.would_preempt_elsewhere(pod, node.node)
            || gone.is_some_and(|gone| replacements.would_preempt_at_home(pod, node, gone))
        {
            Some("has no room elsewhere, so its replacement would preempt other pods")
        } else {
            None
        }
    }

    /// The cheapest set that is enough, among the candidates whose missing flags pass `accepts`.
    fn search(
        &self,
        node: &'a DaemonSetNode<'a>,
        ending: &[&'a Pod],
        candidates: &[Candidate<'a>],
        accepts: fn(&Flags) -> bool,
    ) -> Option<Vec<&'a Pod>> {
        let priced = |candidate: &Candidate<'a>| {
            let flags = candidate.flags.as_ref().ok().filter(|flags| accepts(flags))?;
            Some((candidate.pod, self.cost(candidate, flags, node.node)))
        };
        let priced: Vec<_> = candidates.iter().filter_map(priced).collect();
        let all: Vec<&Pod> = priced.iter().map(|(pod, _)| *pod).chain(ending.iter().copied()).collect();
        if !self.judge.may_have_room(node, &all) {
            return None;
        }
        let is_enough = |pods: &[&'a Pod]| self.judge.has_room(node, &[ending, pods].concat());
        search::cheapest(priced, &self.judge.shortfall(node, ending), &is_enough)
    }

    fn cost(&self, candidate: &Candidate, flags: &Flags, node: &Node) -> Cost {
        let pod = candidate.pod;
        let is_crashing = pod.health == PodHealth::Crashing;
        let cost = Cost {
            lacking_flags: flags.len(),
            stops_working_pod: !is_crashing,
            without_room: usize::from(!candidate.has_room),
            stateful: usize::from(is_stateful(pod)),
            share: if is_crashing { 0 } else { 1_000_000_u64.div_ceil(candidate.live_replicas.max(1) as u64) },
            pods: 1,
            highest_priority: pod.info.priority,
            size: search::size(pod, node),
        };
        if self.wants_fewest {
            Cost { stops_working_pod: true, without_room: 0, stateful: 0, share: 0, ..cost }
        } else {
            cost
        }
    }

    /// Explains why no set of victims was found, and names the two largest pods that may not be evicted.
    pub(super) fn why_not_enough(
        &self,
        node: &'a DaemonSetNode<'a>,
        ending: &[&'a Pod],
        mut candidates: Vec<Candidate>,
    ) -> String {
        let lack = match self.judge.rival(node, Assumptions { without: ending, cordoned: true }) {
            Some(rival) => format!("the Pending pod {} needs room there too", rival.key),
            None => self.judge.why(node, ending),
        };
        candidates.sort_by_key(|candidate| std::cmp::Reverse(search::size(candidate.pod, node.node)));
        let mut why = format!("the pods that may be evicted are not enough ({lack})");
        let objections =
            candidates.iter().filter_map(|candidate| Some((&candidate.pod.key, candidate.flags.as_ref().err()?)));
        for (key, objection) in objections.take(2) {
            why += &match objection {
                NotEvictable::Because(reason) => format!("; {key} {reason}"),
                NotEvictable::Shortage(shortage) => format!("; {key} {shortage}"),
                NotEvictable::Refused => format!("; evicting {key} was refused: {}", self.evictions.refused[key]),
            };
        }
        why
    }
}

//! Decides for each node which evictions and cordon make room, or why room cannot be made.

use std::collections::BTreeSet;

use super::{candidates::Candidate, planner::RoomPlanner};
use crate::{
    model::*,
    predict::{Answer, Assumptions, DaemonSetNode},
    simulate::room::{
        availability::is_ending,
        clearing::{Clearing, Destination, NoRoomCause, Room, RoomPlan, Unhelped, Victim},
        policy::is_database_primary,
    },
};

impl<'a> RoomPlanner<'_, 'a> {
    /// Plans all of `nodes`. Those on which the DaemonSet's pod is already Pending come first, so that their victims
    /// get the first pick of the room on other nodes.
    pub fn plan(mut self, nodes: impl IntoIterator<Item = &'a DaemonSetNode<'a>>) -> RoomPlan {
        let mut nodes = Vec::from_iter(nodes);
        nodes.sort_by_key(|node| !node.has_waiting_pod());
        let mut plan = RoomPlan::default();
        for node in nodes {
            plan.add(self.room_on(node));
        }
        self.complete(&mut plan);
        plan
    }

    /// Plans one node. The room that its victims' replacements take elsewhere stays reserved in later calls.
    pub fn room_on(&mut self, node: &'a DaemonSetNode<'a>) -> Room {
        let judge = self.judge;
        let unchanged = judge.ask(node, Assumptions::default());
        if !unchanged.meets_an_obstacle() && judge.rival(node, Assumptions::default()).is_none() {
            return Room::Enough;
        }
        let cannot = |cause, why: String| Room::Cannot(Unhelped::new(node.name(), cause, why));
        if let Some(why) = why_node_is_unfit(node) {
            return cannot(NoRoomCause::InVain, why.into());
        }
        if matches!(unchanged, Answer::DoesNotRun(_)) && !unchanged.lacks_only_room() {
            return cannot(
                NoRoomCause::InVain,
                format!("room is not all that the pod lacks ({})", judge.why(node, &[])),
            );
        }

        let is_others = |pod: &Pod| pod.owner() != Some(judge.daemonset.uid);
        let pods = node.indexed.info.pods;
        let ending: Vec<&Pod> = pods.iter().filter(|pod| is_ending(pod, self.now) && is_others(pod)).collect();
        let mark = self.replacements.mark();
        let (mut flags, mut victims, mut gone) = (BTreeSet::new(), Vec::new(), ending.clone());
        if !judge.has_room(node, &ending) {
            if let Some(why) = &self.suspected_typo {
                return cannot(NoRoomCause::LargePod, why.clone());
            }
            let mut candidates = self.candidates(node);
            let Some(chosen) = self.choose(node, &ending, &mut candidates) else {
                return cannot(NoRoomCause::NoVictims, self.why_not_enough(node, &ending, candidates));
            };
            for (position, replacement) in chosen {
                let Candidate { pod, flags: lacking, .. } = &candidates[position];
                flags.extend(lacking.iter().flatten());
                gone.push(pod);
                victims.push(self.victim(pod, replacement));
            }
        }

        // Any eviction needs a cordon, since the victim's own replacement could take the room.
        let cordon =
            !victims.is_empty() || judge.rival(node, Assumptions { without: &gone, cordoned: false }).is_some();
        let mut doubts = Vec::new();
        match judge.ask(node, Assumptions { without: &gone, cordoned: cordon }) {
            Answer::DoesNotRun(_) => {
                self.replacements.undo_to(mark);
                return cannot(
                    NoRoomCause::InVain,
                    format!("room is not all that the pod lacks ({})", judge.why(node, &gone)),
                );
            }
            Answer::NotKnown { why, .. } => doubts.push(why.to_string()),
            Answer::Runs { .. } if self.is_revision_failing && !victims.is_empty() => {
                doubts.push("no pod of this revision that has started works".into());
            }
            Answer::Runs { .. } => {}
        }

        let mut needs = Vec::new();
        if !flags.is_empty() {
            needs.push(format!("evicting {}", some_of(victims.iter().map(|victim| &victim.pod), 3)));
        }
        if let Some(doubt) = doubts.first().filter(|_| !self.policy.allow_unknown) {
            needs.push(format!("making room that may be in vain ({doubt})"));
            flags.insert("--allow-unknown");
        }
        if let Some(primary) = pods.iter().find(|pod| pod.bound && pod.is_live() && is_database_primary(pod))
            && cordon
            && !node.node.cordoned
            && !self.policy.switchover
        {
            needs.push(format!("a cordon that makes its operator switch over from the primary {}", primary.key));
            flags.insert("--allow-switchover");
        }
        let is_within_node_limit = victims.len() <= self.policy.allowance_on(node.name());
        if flags.is_empty() && victims.len() <= self.evictions_left && is_within_node_limit {
            self.evictions_left -= victims.len();
            return Room::Make(Clearing {
                node: node.name().clone(),
                victims,
                cordon,
                awaits_termination: !judge.has_room(node, &[]),
            });
        }
        self.replacements.undo_to(mark);
        // The default `--max-evictions` is twice the previewed evictions, so it grows when other flags allow more. A
        // limit is therefore reported only when no other flag is missing.
        let (cause, why) = if flags.is_empty() {
            let (cause, flag, action) = self.exceeded_limit(node.name(), victims.len());
            flags.insert(flag);
            (cause, format!("{action} needs a higher {flag}"))
        } else {
            let names = Vec::from_iter(flags.iter().copied()).join(" ");
            (NoRoomCause::NeedsFlag, format!("{} needs {names}", needs.join(" and ")))
        };
        Room::Cannot(Unhelped { node: node.name().clone(), cause, why, flags, victims })
    }

    /// The limit that evicting `victims` pods would exceed: its cause, the flag that raises it, and a phrase for the
    /// action that it forbids.
    fn exceeded_limit(&self, node: &Text, victims: usize) -> (NoRoomCause, &'static str, String) {
        match &self.policy.unattended {
            Some(limits) if victims > self.policy.allowance_on(node) => {
                let pods = count(victims + limits.evicted_from.get(node).unwrap_or(&0), "pod");
                (NoRoomCause::NodeLimit, "--max-evictions-per-node", format!("evicting {pods} from it within an hour"))
            }
            Some(_) => (NoRoomCause::EvictionLimit, "--max-evictions-per-hour", "evicting more within an hour".into()),
            None => {
                let most = count(self.policy.max_evictions.unwrap_or(0), "eviction");
                (NoRoomCause::EvictionLimit, "--max-evictions", format!("going past {most} in all"))
            }
        }
    }

    /// Sorts the plan by node, and lowers each victim's `stay_ready` by the siblings that may be down at the same time.
    pub fn complete(&self, plan: &mut RoomPlan) {
        plan.clearings.sort_by(|a, b| a.node.cmp(&b.node));
        plan.unhelped.sort_by(|a, b| a.node.cmp(&b.node));
        let mut ready_victims = HashMap::<Workload, usize>::default();
        for workload in plan.victims().filter(|victim| victim.is_ready).filter_map(|victim| victim.workload.clone()) {
            *ready_victims.entry(workload).or_default() += 1;
        }
        for Clearing { node, victims, .. } in &mut plan.clearings {
            for victim in victims {
                let Some(pod) = self.judge.inputs.cluster.pod(node, &victim.pod) else { continue };
                let Some(workload) = pod.workload() else { continue };
                let (settled, budget) = (self.availability_once_settled(workload), self.budget(pod));
                let by_limit =
                    settled.limit(pod, budget.is_some()).map(|most| most.saturating_sub(settled.unavailable));
                let by_budget = budget.map(|budget| budget.allowed.max(1) as usize);
                let but_last = settled.ready.saturating_sub(usize::from(!self.policy.last_replica));
                let bounds = [by_limit, by_budget, Some(but_last), Some(*ready_victims.get(workload).unwrap_or(&0))];
                victim.stay_ready = settled.ready - bounds.into_iter().flatten().min().unwrap_or(0);
            }
        }
    }

    fn victim(&self, pod: &Pod, replacement: Destination) -> Victim {
        let (replicas, ready) = match pod.workload().map(|workload| self.availability_once_settled(workload)) {
            Some(settled) => (settled.replicas, settled.ready),
            None => (1, 0),
        };
        Victim {
            pod: pod.key.clone(),
            workload: pod.workload().cloned(),
            replicas,
            stay_ready: ready.saturating_sub(usize::from(pod.is_ready())),
            is_ready: pod.is_ready(),
            replacement,
        }
    }
}

/// Why no pod should be evicted from this node, whatever the flags.
fn why_node_is_unfit(node: &DaemonSetNode) -> Option<&'static str> {
    if node.has_unreadable_pod {
        Some("a pod on the node cannot be read")
    } else if node.state == NodeState::Draining {
        Some("the node is being removed")
    } else if node.node.readiness != Readiness::Ready && !node.node.lacks_network {
        Some("the node is NotReady, so an evicted pod may never end")
    } else {
        None
    }
}

//! Chooses the victims node by node. A plan says which pods go in the end, and [`RoomPlanner::reason_to_wait`] says when.

mod candidates;
mod choice;

use std::{cell::LazyCell, collections::BTreeSet};

use self::candidates::{Candidate, Standing};
use super::{
    availability::{Availability, Headcounts, is_charged, is_ending},
    clearing::{Clearing, Destination, Room, RoomPlan, Unhelped, Victim},
    evictions::{Eviction, Evictions},
    policy::{EvictionPolicy, is_database_primary},
    replacements::Replacements,
};
use crate::{
    model::*,
    predict::{Answer, DaemonSetNode, Judge, Supposing},
};

type Lazy<'f, T> = LazyCell<T, Box<dyn FnOnce() -> T + 'f>>;

pub struct RoomPlanner<'j, 'a> {
    judge: &'j Judge<'a>,
    policy: &'j EvictionPolicy,
    evictions: &'j Evictions,
    now: Time,
    headcounts: Lazy<'j, Headcounts<'a>>,
    replacements: Replacements<'j, 'a>,
    /// Every pod on every full node is a candidate, so what replicas have in common is worked out once.
    standings: HashMap<Likeness, Standing<'a>>,
    /// Pods of the current revision fail, and none works.
    is_revision_failing: bool,
    /// How many more evictions `--max-evictions` allows.
    evictions_left: usize,
}

impl<'j, 'a> RoomPlanner<'j, 'a> {
    pub fn new(judge: &'j Judge<'a>, policy: &'j EvictionPolicy, evictions: &'j Evictions) -> Self {
        let (cluster, now) = (judge.inputs.cluster, judge.inputs.clock.now);
        let daemonset = judge.daemonset;
        let current = || daemonset.pods.iter().filter(|pod| pod.is_live() && daemonset.is_current(**pod));
        let has_failed = |pod: &DaemonPod| pod.health == PodHealth::Crashing || pod.daemon.restarts > 0;
        RoomPlanner {
            judge,
            policy,
            evictions,
            now,
            headcounts: LazyCell::new(Box::new(move || Headcounts::of(cluster, now))),
            replacements: Replacements::new(judge),
            standings: HashMap::default(),
            is_revision_failing: current().any(has_failed) && current().all(|pod| !pod.daemon.ready),
            evictions_left: policy.max_evictions.map_or(usize::MAX, |most| most.saturating_sub(evictions.done.len())),
        }
    }

    /// Nodes on which a pod waits now get the room elsewhere first.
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

    /// The room that the victims' replacements take stays taken for the nodes that are asked about later.
    pub fn room_on(&mut self, node: &'a DaemonSetNode<'a>) -> Room {
        let judge = self.judge;
        let as_it_is = judge.ask(node, Supposing::default());
        if !as_it_is.meets_an_obstacle() && judge.rival(node, Supposing::default()).is_none() {
            return Room::Enough;
        }
        let cannot = |why| {
            Room::Cannot(Unhelped { node: node.name().clone(), why, flags: BTreeSet::new(), victims: Vec::new() })
        };
        if let Some(why) = why_in_vain(node) {
            return cannot(why.into());
        }
        if matches!(as_it_is, Answer::DoesNotRun(_)) && !as_it_is.lacks_only_room() {
            return cannot(format!("room is not all that the pod lacks ({})", judge.why(node, &[])));
        }

        let is_others = |pod: &Pod| pod.owner() != Some(judge.daemonset.uid);
        let pods = node.indexed.info.pods;
        let ending: Vec<&Pod> = pods.iter().filter(|pod| is_ending(pod, self.now) && is_others(pod)).collect();
        let mark = self.replacements.mark();
        let (mut flags, mut victims, mut gone) = (BTreeSet::new(), Vec::new(), ending.clone());
        if !judge.has_room(node, &ending) {
            let mut candidates = self.candidates(node);
            let Some(chosen) = self.choose(node, &ending, &mut candidates) else {
                return cannot(self.why_not_enough(node, &ending, candidates));
            };
            for (position, replacement) in chosen {
                let Candidate { pod, flags: lacking, .. } = &candidates[position];
                flags.extend(lacking.iter().flatten());
                gone.push(pod);
                victims.push(self.victim(pod, replacement));
            }
        }

        // A victim's own replacement could take the room.
        let cordon = !victims.is_empty() || judge.rival(node, Supposing { without: &gone, cordoned: false }).is_some();
        let mut doubts = Vec::new();
        match judge.ask(node, Supposing { without: &gone, cordoned: cordon }) {
            Answer::DoesNotRun(_) => {
                self.replacements.go_back_to(mark);
                return cannot(format!("room is not all that the pod lacks ({})", judge.why(node, &gone)));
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
        if let Some(doubt) = doubts.first().filter(|_| !self.policy.despite_doubts) {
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
        if flags.is_empty() && victims.len() <= self.evictions_left {
            self.evictions_left -= victims.len();
            return Room::Make(Clearing {
                node: node.name().clone(),
                victims,
                cordon,
                awaits_an_end: !judge.has_room(node, &[]),
            });
        }
        self.replacements.go_back_to(mark);
        // The default limit grows with the other flags, so it is named only when none of them is lacking.
        let why = if flags.is_empty() {
            flags.insert("--max-evictions");
            let most = count(self.policy.max_evictions.unwrap_or(0), "eviction");
            format!("going past {most} in all needs a higher --max-evictions")
        } else {
            format!("{} needs {}", needs.join(" and "), Vec::from_iter(flags.iter().copied()).join(" "))
        };
        Room::Cannot(Unhelped { node: node.name().clone(), why, flags, victims })
    }

    /// Why the victim's turn has not come, given that the victims in `ahead` go first.
    pub fn reason_to_wait(&self, pod: &Pod, victim: &Victim, ahead: &[(&Pod, Victim)]) -> Option<String> {
        let budget = self.budget(pod);
        if let Some(workload) = pod.workload() {
            let siblings = ahead.iter().filter(|(other, _)| other.workload() == Some(workload) && other.is_ready());
            let left = self.availability_now(workload).without(siblings.count());
            let is_last = left.is_last_replica(pod) && !self.policy.last_replica;
            if is_last || !left.can_spare(pod, budget.is_some()) {
                return Some(format!("Waiting for a pod of {workload} to become Ready."));
            }
        }
        if let Some(budget) = budget.filter(|budget| is_charged(pod, budget)) {
            let shares_it = |other: &Pod| self.budget(other).is_some_and(|it| it == budget && is_charged(other, it));
            if budget.allowed <= ahead.iter().filter(|(other, _)| shares_it(other)).count() as i64 {
                return Some(format!("Waiting for PodDisruptionBudget {} to recover.", budget.key));
            }
        }
        let planned = ahead.iter().filter(|(_, other)| other.replacement.may_need_new_node()).count();
        if victim.replacement.may_need_new_node() && !self.evictions.may_wait_for_a_node(planned) {
            return Some(
                "Waiting for a new node for a replacement, before another pod without room is evicted.".into(),
            );
        }
        None
    }

    /// The record of evicting the pod now.
    pub fn eviction(&self, pod: &Pod, victim: &Victim) -> Eviction {
        let pods = pod.workload().map(|workload| self.headcounts.get(workload)).unwrap_or_default();
        Eviction {
            namespace: pod.key.namespace.clone(),
            pod: pod.key.name.clone(),
            node: pod.node.clone(),
            started: pod.started,
            at: self.now,
            workload: pod.workload().cloned(),
            budget: self.budget(pod).map(|budget| budget.key.name.clone()),
            runs_once: pod.info.eviction.runs_once,
            needs_new_node: victim.replacement.may_need_new_node(),
            live_before: pods.live,
            bound_before: pods.bound,
            ready_before: pods.ready,
            is_confirmed: false,
            seen_at: None,
            ended_at: None,
            has_replacement: false,
            is_replacement_bound: false,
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

    fn budget(&self, pod: &Pod) -> Option<&'a DisruptionBudget> {
        self.judge.index.scheduler.budgets_covering(pod).next()
    }

    fn availability_now(&self, workload: &Workload) -> Availability {
        let wanted = self.evictions.replicas.get(workload).copied();
        self.evictions.with_open(workload, self.headcounts.get(workload).now(wanted))
    }

    /// Also once the replacements that still have time are Ready.
    fn availability_once_settled(&self, workload: &Workload) -> Availability {
        let now = self.availability_now(workload);
        let of_workload = |open: &&Eviction| open.workload.as_ref() == Some(workload);
        let wanted = self.evictions.replicas.get(workload).copied();
        match self.evictions.awaited(self.now).filter(of_workload).map(|open| open.ready_before).max() {
            Some(before) => {
                let to_come = before.saturating_sub(now.ready);
                let settled = self.headcounts.get(workload).once_settled(wanted);
                let unavailable = settled.unavailable.min(now.unavailable.saturating_sub(to_come));
                Availability { replicas: now.replicas, ready: settled.ready.max(before), unavailable }
            }
            // The time of a replacement has run out.
            None if self.evictions.open.iter().any(|open| of_workload(&open)) => now,
            None => self.headcounts.get(workload).once_settled(wanted),
        }
    }
}

fn why_in_vain(node: &DaemonSetNode) -> Option<&'static str> {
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

#[cfg(test)]
mod tests;

//! Chooses the victims node by node. A plan says which pods go in the end, and [`RoomPlanner::reason_to_wait`] says when.

use std::{cell::LazyCell, collections::BTreeSet};

use super::{
    availability::{Availability, Headcounts, Shortage, is_charged, is_ending},
    clearing::{Clearing, Destination, Room, RoomPlan, Unhelped, Victim},
    evictions::{Eviction, Evictions},
    policy::{EvictionPolicy, Flags, is_database_primary, is_stateful},
    replacements::Replacements,
    search::{self, Cost},
};
use crate::{
    kubernetes::node_matching::tolerates_cordon,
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
    /// Pods of the current revision fail, and none works.
    is_revision_failing: bool,
    /// How many more evictions `--max-evictions` allows.
    evictions_left: usize,
}

/// A pod on the node, with what its eviction needs.
struct Candidate<'a> {
    pod: &'a Pod,
    /// The flags that it lacks, or why no flag helps.
    flags: Result<Flags, Objection<'a>>,
    has_room: bool,
}

enum Objection<'a> {
    Because(&'static str),
    Shortage(Shortage<'a>),
    Refused,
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

    fn candidates(&self, node: &'a DaemonSetNode<'a>) -> Vec<Candidate<'a>> {
        let pods = node.indexed.info.pods.iter().filter(|pod| pod.bound && pod.is_live() && pod.is_workload());
        let has_room = |pod: &Pod| pod.workload().is_none() || self.replacements.may_have_room(pod);
        pods.map(|pod| Candidate { pod, flags: self.lacking_flags(pod), has_room: has_room(pod) }).collect()
    }

    fn lacking_flags(&self, pod: &'a Pod) -> Result<Flags, Objection<'a>> {
        let mut flags = self.policy.lacking_flags(pod, self.now).map_err(Objection::Because)?;
        if self.evictions.refused.contains_key(&pod.key) {
            return Err(Objection::Refused);
        }
        if self.evictions.is_replacement(pod) {
            return Err(Objection::Because("replaces a pod that this run has evicted"));
        }
        if let Some(why) = self.replacements.why_in_vain(pod) {
            return Err(Objection::Because(why));
        }
        let mut budgets = self.judge.index.scheduler.budgets_covering(pod);
        let budget = budgets.next();
        if budgets.next().is_some() && pod.is_running() {
            return Err(Objection::Because("is under two PodDisruptionBudgets, which the Eviction API refuses"));
        }
        if is_stateful(pod) && budget.is_none() && !self.policy.stateful_without_budget {
            flags.push("--evict-stateful");
        }

        let mut is_recovering = false;
        if let Some(workload) = pod.workload() {
            let settled = self.availability_once_settled(workload);
            if !settled.can_spare(pod, budget.is_some()) {
                return Err(Objection::Shortage(Shortage::Unavailable(settled.unavailable)));
            }
            if settled.is_last_replica(pod) && !self.policy.last_replica {
                flags.push("--evict-last-replica");
            }
            is_recovering = settled.unavailable < self.availability_now(workload).unavailable;
        }
        if let Some(budget) = budget.filter(|budget| budget.allowed <= 0 && is_charged(pod, budget)) {
            // The budget's status lags behind the pods, so it may not have caught up with a replacement yet.
            let is_drawn_on = self.evictions.has_drawn_on(&budget.key, self.now);
            if !is_recovering && !is_drawn_on {
                return Err(Objection::Shortage(Shortage::Budget(&budget.key)));
            }
        }
        Ok(flags)
    }

    /// Positions in `candidates`, with their replacements placed. Only if no other set will do, it lacks flags.
    ///
    /// Where a replacement can go is dear to find out, so it is asked only about the pods that a search has chosen.
    fn choose(
        &mut self,
        node: &'a DaemonSetNode<'a>,
        ending: &[&'a Pod],
        candidates: &mut [Candidate<'a>],
    ) -> Option<Vec<(usize, Destination)>> {
        let mark = self.replacements.mark();
        let mut has_asked_about_all = false;
        loop {
            let pods = self
                .search(node, ending, candidates, Flags::is_empty)
                .or_else(|| self.search(node, ending, candidates, |_| true))?;
            let gone = [ending, &pods].concat();
            let mut chosen = Vec::new();
            for (position, candidate) in candidates.iter_mut().enumerate().filter(|(_, it)| it.pod.is_among(&pods)) {
                let pod = candidate.pod;
                let replacement = self.replacements.place(pod, node.indexed.node);
                if replacement.may_need_new_node() {
                    if let Some(why) = self.why_not_without_room(pod, node, Some(&gone)) {
                        candidate.flags = Err(Objection::Because(why));
                        continue;
                    }
                    if std::mem::take(&mut candidate.has_room) {
                        continue;
                    }
                }
                chosen.push((position, replacement));
            }
            if chosen.len() == pods.len() {
                return Some(chosen);
            }
            self.replacements.go_back_to(mark);

            // What ruled one pod out tends to rule out many, and a search for each of them would be dear.
            if !std::mem::replace(&mut has_asked_about_all, true) {
                for candidate in candidates.iter_mut().filter(|it| !it.has_room && it.flags.is_ok()) {
                    if let Some(why) = self.why_not_without_room(candidate.pod, node, None) {
                        candidate.flags = Err(Objection::Because(why));
                    }
                }
            }
        }
    }

    /// Without the pods that go with it, `gone`, it tells only what holds whichever those are.
    fn why_not_without_room(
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
        } else if self.evictions.has_waited_in_vain_for_a_node() {
            Some("has no room elsewhere, and no new node has come")
        } else if replacements.would_preempt_elsewhere(pod, node.node)
            || gone.is_some_and(|gone| replacements.would_preempt_at_home(pod, node, gone))
        {
            Some("has no room elsewhere, so its replacement would preempt other pods")
        } else {
            None
        }
    }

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
        let replicas = pod.workload().map_or(1, |workload| self.headcounts.get(workload).live);
        Cost {
            lacking_flags: flags.len(),
            stops_working_pod: !is_crashing,
            without_room: usize::from(!candidate.has_room),
            stateful: usize::from(is_stateful(pod)),
            share: if is_crashing { 0 } else { 1_000_000_u64.div_ceil(replicas.max(1) as u64) },
            pods: 1,
            highest_priority: pod.info.priority,
            size: search::size(pod, node),
        }
    }

    fn why_not_enough(
        &self,
        node: &'a DaemonSetNode<'a>,
        ending: &[&'a Pod],
        mut candidates: Vec<Candidate>,
    ) -> String {
        let lack = match self.judge.rival(node, Supposing { without: ending, cordoned: true }) {
            Some(rival) => format!("the Pending pod {} needs room there too", rival.key),
            None => self.judge.why(node, ending),
        };
        candidates.sort_by_key(|candidate| std::cmp::Reverse(search::size(candidate.pod, node.node)));
        let mut why = format!("the pods that may be evicted are not enough ({lack})");
        let objections = candidates.iter().filter_map(|it| Some((&it.pod.key, it.flags.as_ref().err()?)));
        for (key, objection) in objections.take(2) {
            why += &match objection {
                Objection::Because(reason) => format!("; {key} {reason}"),
                Objection::Shortage(shortage) => format!("; {key} {shortage}"),
                Objection::Refused => format!("; evicting {key} was refused: {}", self.evictions.refused[key]),
            };
        }
        why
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

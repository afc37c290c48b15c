//! Takes each node that a run holds one step further: cordon, evict, wait for the room, act, and release.

use super::state::Run;
use crate::{
    model::*,
    predict::DaemonSetNode,
    reconcile::{
        basis::Basis,
        claims::ClaimState,
        evictor::NextEviction,
        gate,
        request::Request,
        steps::{Action, Step, StepPlanner, why_pod_is_blocked},
    },
    simulate::room::{Eviction, Victim},
};

/// How often a run makes room on one node before it gives up. A limit is needed because pods that tolerate the cordon
/// can take the room each time.
const MAX_ATTEMPTS: usize = 3;

/// The next thing to do on a held node.
enum Next<'a> {
    Release,
    /// A request is on its way, or the watches have yet to show its effect.
    Nothing,
    /// No victim may be evicted yet, for the given reason.
    Wait(String),
    /// The room is free only once some pods have finished terminating.
    AwaitTermination,
    /// The step has been taken, and the new pod has yet to be bound.
    AwaitPod,
    Evict(&'a Pod, Victim, Eviction),
    Act(Step),
}

impl Run {
    pub(super) fn advance_held_nodes(&mut self, planner: &mut StepPlanner, requests: &mut Vec<Request>) {
        let (cluster, now) = (planner.judge.inputs.cluster, planner.judge.inputs.clock.now);
        self.last_progress = now;
        let names: Vec<Text> =
            self.claims.held.iter().filter(|(_, held)| !held.is_releasing).map(|(name, _)| name.clone()).collect();
        let (mut eviction, mut actions, mut line) = (None, Vec::new(), None);
        let (mut ending, mut has_open_gap) = (0, false);
        for name in names {
            let next = self.next_on(planner, &name, requests);
            let Some(held) = self.claims.held.get_mut(&name) else { continue };
            let is_late = now >= held.last_progress + self.options.batch_timeout;
            // A write needs a few round trips, however short --batch-timeout is.
            let is_stuck = now >= held.last_progress + self.options.undo_limit();
            match next {
                Next::Release => held.is_releasing = true,
                Next::AwaitPod if is_late => held.is_releasing = true,
                Next::AwaitPod => has_open_gap |= cluster.node(&name).is_some_and(|node| !node.cordoned),
                Next::AwaitTermination if is_late => {
                    self.give_up(
                        &name,
                        format!("the evicted pods did not end within {}", age(self.options.batch_timeout)),
                    );
                    self.failed_nodes.push(name);
                }
                Next::AwaitTermination => ending += 1,
                Next::Wait(why) if is_late => self.give_up(&name, format!("its turn did not come in time. {why}")),
                Next::Wait(why) => line = Some(why),
                _ if is_stuck => {
                    self.give_up(&name, "our writes did not go through, or our watches lag behind the cluster".into())
                }
                Next::Nothing => {}
                Next::Evict(pod, victim, record) => _ = eviction.get_or_insert((pod, victim, record)),
                Next::Act(step) => actions.push(step),
            }
        }

        // An evicted pod's replacement could take the room that a deletion has freed on an uncordoned node. So nothing
        // is evicted while such a gap is open, and nothing is deleted while a replacement is being placed.
        let Some(daemonset) = cluster.daemonsets.get(&self.daemonset.key) else { return };
        if !self.evictor.is_settling(&self.options, now) {
            match eviction {
                Some((pod, victim, record)) if !has_open_gap => {
                    let ledger = self.evictor.begin(record, victim, cluster);
                    // The eviction is already recorded as sent, so it goes first. Any later request is dropped if an
                    // earlier one fails.
                    requests.insert(0, Request::Evict { basis: Basis::of(cluster, daemonset, pod), ledger });
                    return;
                }
                _ => requests.extend(actions.into_iter().filter_map(|step| request_for(step, cluster, daemonset))),
            }
        }
        if ending > 0 {
            line = Some(format!("Waiting for the evicted pods to end on {}.", count(ending, "node")));
        }
        if let Some(line) = line {
            self.say_once(line);
        }
    }

    fn next_on<'a>(&mut self, planner: &mut StepPlanner<'_, 'a>, name: &Text, requests: &mut Vec<Request>) -> Next<'a> {
        let inputs = planner.judge.inputs;
        let Some(node) = planner.node(name) else { return Next::Release };
        let Some(held) = self.claims.held.get_mut(name) else { return Next::Nothing };
        // While the watch still shows the victim as live, the node looks as if it needed one more eviction.
        if self.evictor.evictions.open.iter().any(|open| open.node == *name && open.seen_at.is_none()) {
            return Next::Nothing;
        }
        let action = match planner.action(node) {
            Some(action) if action != Action::None && held.has_acted && held.action.as_ref() == Some(&action) => {
                return Next::AwaitPod;
            }
            Some(Action::None) if held.why_blocked.is_some() => return self.after_step(planner, node),
            Some(action) => action,
            None => return self.after_step(planner, node),
        };
        let step = planner.step(node, action);
        if step.refusal.is_some() {
            // With no action left, the step has been taken already, and the refusal is about making room for the new
            // pod.
            return if step.action == Action::None { self.after_step(planner, node) } else { Next::Release };
        }

        let has_victims = step.clearing.as_ref().is_some_and(|clearing| !clearing.victims.is_empty());
        let is_new_attempt = held.was_cleared && has_victims;
        held.was_cleared = !has_victims;
        if is_new_attempt {
            let attempts = self.attempts.entry(name.clone()).or_default();
            *attempts += 1;
            if *attempts > MAX_ATTEMPTS {
                self.give_up(name, "the room that was made was taken each time, in spite of the cordon".into());
                return Next::Release;
            }
        }
        match self.claims.ensure_claimed(inputs, node.node, step.clearing.as_ref(), &self.options, requests) {
            ClaimState::Ours => {}
            ClaimState::NotYet => return Next::Nothing,
            ClaimState::OtherRunEvicts(other) => {
                self.attempts.remove(name);
                return Next::Wait(format!("Waiting for the run for {other}, which evicts pods."));
            }
        }

        if let Some((clearing, room)) = step.clearing.as_ref().zip(planner.room.as_ref()) {
            if has_victims {
                return match self.evictor.next_eviction(
                    inputs.cluster,
                    room,
                    clearing,
                    &[],
                    &self.options,
                    inputs.clock.now,
                ) {
                    NextEviction::Evict(pod, victim) => {
                        let record = room.eviction(pod, &victim);
                        Next::Evict(pod, victim, record)
                    }
                    NextEviction::Ask(questions) => {
                        requests.extend(questions);
                        Next::Nothing
                    }
                    NextEviction::Wait(why) => Next::Wait(why),
                };
            }
            if clearing.awaits_termination {
                return Next::AwaitTermination;
            }
        }
        if step.action == Action::None {
            return Next::AwaitPod;
        }
        let Some(held) = self.claims.held.get_mut(name) else { return Next::Nothing };
        // A Pending pod may fit here and only be in the scheduler's backoff, which lasts up to 10 s, because the room
        // or the pod has only just appeared. Wait that out before deleting a working pod, or the Pending pod could take
        // its room.
        let opens_a_gap = matches!(step.action, Action::DeletePod(_)) && !step.broken;
        let quiet_since = held.since().max(self.evictor.evictions.last_replacement);
        if opens_a_gap
            && planner.judge.may_have_a_late_rival(node)
            && !inputs.clock.has_passed(quiet_since + self.options.api_timeout / 3)
        {
            return Next::Nothing;
        }
        (held.action, held.has_acted, held.why_blocked) = (Some(step.action.clone()), false, step.why_blocked.clone());
        Next::Act(step)
    }

    /// Decides about a node on which nothing is left to write. The run keeps the node until the new pod is bound, is
    /// blocked, or is not wanted there.
    fn after_step<'a>(&mut self, planner: &StepPlanner<'_, 'a>, node: &'a DaemonSetNode<'a>) -> Next<'a> {
        let Some(held) = self.claims.held.get(node.name()) else { return Next::Nothing };
        let why_blocked_now = if node.has_waiting_pod() { why_pod_is_blocked(planner.judge, node) } else { None };
        let is_wanted = node.needs_pod() && node.state.is_in_service() && self.goal.includes(node.name());
        let has_its_pod = node.has_live_pod() && !node.has_waiting_pod();
        let is_over = !is_wanted || has_its_pod || held.why_blocked.is_some() || why_blocked_now.is_some();
        if let Some(stepped) = &mut self.stepped {
            stepped.add(node.name(), held.why_blocked.clone().or(why_blocked_now), held.last_progress);
        }
        if is_over { Next::Release } else { Next::AwaitPod }
    }
}

fn request_for(step: Step, cluster: &Cluster, daemonset: &DaemonSet) -> Option<Request> {
    let node = step.node;
    match step.action {
        Action::DeletePod(key) => Some(Request::Delete(Basis::of(cluster, daemonset, cluster.pod(&node, &key)?))),
        Action::AddLabel(key) => Some(Request::Label { node, key, value: Some(gate::VALUE) }),
        Action::RemoveLabel(key) => Some(Request::Label { node, key, value: None }),
        Action::None => None,
    }
}

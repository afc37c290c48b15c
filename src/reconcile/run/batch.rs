//! Chooses and claims the next batch of nodes. If there is none, decides whether the run waits or ends.

use std::collections::BTreeMap;

use super::{
    revision_age::{NewNodes, new_nodes},
    state::Run,
};
use crate::{
    model::*,
    predict::DaemonSetNode,
    reconcile::{
        evictor::NextEviction,
        open_nodes::OpenNodes,
        options::Goal,
        outcome::{LeftNode, RunOutcome},
        request::{Reconciler, Request},
        steps::{Action, Step, StepPlanner},
    },
    simulate::room::{NoRoomCause, Unhelped},
};

/// The nodes that still need a step, grouped by what can be done about them in this pass.
#[derive(Default)]
struct Choice {
    batch: Vec<Step>,
    /// Dry-run evictions and reads that the API server must answer before the batch is claimed.
    questions: Vec<Request>,
    /// Nodes that must wait, each with a progress message that says why.
    waiting: Vec<(Text, String)>,
    /// Nodes on which the step must not be taken, each with the reason.
    refused: BTreeMap<Text, String>,
    /// How many nodes still need a step, not counting those that the run holds.
    to_do: usize,
}

impl Run {
    /// Called while the run holds no node. `failed_nodes` are the nodes whose new pod did not become available.
    pub(super) fn start_batch_or_end(
        &mut self,
        planner: &mut StepPlanner,
        failed_nodes: Vec<Text>,
        requests: &mut Vec<Request>,
    ) {
        let (inputs, options) = (planner.judge.inputs, self.options.clone());
        let now = inputs.clock.now;
        let is_due = inputs.clock.has_passed(self.last_batch + options.interval);
        // Until the next batch is due, plan only one node, which is enough to tell whether the run is over.
        let choice = self.choose(planner, if is_due { options.batch } else { 1 }, requests);
        if !choice.questions.is_empty() {
            return requests.extend(choice.questions);
        }
        if choice.batch.is_empty() {
            return self.wait_or_end(planner, choice, failed_nodes);
        }
        self.last_progress = now;
        if is_due {
            self.claim_batch(planner, choice, requests);
        }
    }

    /// Fills the free places in the current batch. `make-room --follow` does this so that a newly Pending pod need not
    /// wait for the slowest node of the batch.
    pub(super) fn add_to_batch(&mut self, planner: &mut StepPlanner, requests: &mut Vec<Request>) {
        let size = self.options.batch.saturating_sub(self.claims.held.len());
        if size == 0 || !planner.judge.inputs.clock.has_passed(self.last_batch + self.options.interval) {
            return;
        }
        let choice = self.choose(planner, size, requests);
        if !choice.questions.is_empty() {
            requests.extend(choice.questions);
        } else if !choice.batch.is_empty() {
            self.claim_batch(planner, choice, requests);
        }
    }

    fn claim_batch(&mut self, planner: &StepPlanner, choice: Choice, requests: &mut Vec<Request>) {
        let (inputs, options) = (planner.judge.inputs, self.options.clone());
        let now = inputs.clock.now;
        self.last_batch = now;
        let names = some_of(choice.batch.iter().map(|step| &step.node), 3);
        let (nodes, more) =
            (count(choice.batch.len(), "node"), choice.to_do - choice.refused.len() - choice.batch.len());
        self.say_once(match self.goal {
            Goal::MakeRoom { .. } => format!("Making room on {nodes} ({names})."),
            _ => format!("Releasing {nodes} ({names}); {more} more to go."),
        });
        for step in &choice.batch {
            let Some(node) = inputs.cluster.node(&step.node) else { continue };
            self.claims.hold(inputs.cluster, &step.node, now);
            self.claims.ensure_claimed(inputs, node, step.clearing.as_ref(), &options, requests);
        }
    }

    /// Plans only as many nodes as it takes to fill the batch.
    fn choose(&mut self, planner: &mut StepPlanner, size: usize, requests: &mut Vec<Request>) -> Choice {
        let (cluster, now) = (planner.judge.inputs.cluster, planner.judge.inputs.clock.now);
        let mut to_do = planner.nodes_to_do();
        to_do.retain(|(node, _)| !self.claims.held.contains_key(node.name()));
        self.unhelped.clear();
        let mut choice = Choice { to_do: to_do.len(), ..Choice::default() };
        let mut working_pods_left = planner.most_working_pods_in_a_batch();
        let evicting_run = self.claims.evicting_run(cluster);
        // The first victim of each node in the batch so far. They count against the limits for the later nodes.
        let mut ahead = Vec::new();
        let mut asked_about = 0;
        // A step that could make Karpenter add a node before the revision has any pod to size it by. It is taken only
        // if no other step can be.
        let mut last_resort = None;
        for (node, action) in to_do {
            let name = node.name().clone();
            if choice.batch.len() + asked_about >= size || working_pods_left == 0 {
                break;
            }
            if let Some(why) = self.given_up.get(&name) {
                self.unhelped.push(Unhelped::new(&name, NoRoomCause::BackingOff, why));
                choice.refused.insert(name, why.clone());
                continue;
            }
            if let Some(other) = self.claims.other_holder(node.node, &self.options, now, requests) {
                choice.waiting.push((name, format!("Waiting for the run for {other} to release its node.")));
                continue;
            }
            let step = planner.step(node, action);
            if let Some(why) = step.refusal {
                self.unhelped.extend(step.unhelped);
                choice.refused.insert(name, why);
                continue;
            }
            // A node joins the batch, and so is cordoned, only once its first victim may be evicted.
            if let Some((clearing, room)) =
                step.clearing.as_ref().filter(|clearing| !clearing.victims.is_empty()).zip(planner.room.as_ref())
            {
                let new_nodes = new_nodes(planner.judge, clearing, self.options.revision_delay);
                let next_eviction = match (&evicting_run, &new_nodes) {
                    (Some(other), _) => NextEviction::Wait(format!(
                        "Waiting for the run for {}, which evicts pods.",
                        other.daemonset_key()
                    )),
                    (None, NewNodes::TooEarly) => {
                        self.last_progress = now;
                        NextEviction::Wait(
                            "Waiting for Karpenter to learn the new pod's size (--revision-delay).".into(),
                        )
                    }
                    (None, _) => self.evictor.next_eviction(cluster, room, clearing, &ahead, &self.options, now),
                };
                match next_eviction {
                    NextEviction::Evict(..) if matches!(new_nodes, NewNodes::NoPodYet) => {
                        last_resort.get_or_insert(step);
                        continue;
                    }
                    NextEviction::Evict(pod, victim) => ahead.push((pod, victim)),
                    NextEviction::Ask(questions) => {
                        choice.questions.extend(questions);
                        asked_about += 1;
                        continue;
                    }
                    NextEviction::Wait(why) => {
                        choice.waiting.push((name, why));
                        continue;
                    }
                }
            }
            if matches!(step.action, Action::DeletePod(_)) && !step.broken {
                working_pods_left -= 1;
            }
            choice.batch.push(step);
        }
        if choice.batch.is_empty() {
            choice.batch.extend(last_resort);
        }
        choice
    }

    /// Called when no node can be claimed. Waits while something may still change, and otherwise ends the run.
    fn wait_or_end(&mut self, planner: &StepPlanner, choice: Choice, failed_nodes: Vec<Text>) {
        let (daemonset, now) = (planner.judge.daemonset, planner.judge.inputs.clock.now);
        if self.options.follower_lease.is_some() {
            self.notes.extend(choice.waiting.into_iter().next().map(|(_, why)| why));
            let is_stranded = |node: &&DaemonSetNode| node.live_pods().any(|pod| pod.is_unschedulable());
            let stranded = daemonset.nodes.iter().filter(|node| self.goal.includes(node.name())).filter(is_stranded);
            for node in stranded.filter(|node| planner.action(node).is_none()) {
                self.unhelped.push(Unhelped::new(node.name(), NoRoomCause::InVain, "room is not what the pod lacks"));
            }
            return self.stop(RunOutcome::Done);
        }
        let mut left = choice.refused;
        if matches!(self.goal, Goal::MakeRoom { .. }) {
            let open = OpenNodes::of(daemonset, &self.goal, &left);
            if open != self.open_nodes {
                (self.open_nodes, self.last_progress) = (open, now);
            }
        }
        let has_time = now < self.last_progress + self.options.batch_timeout + daemonset.min_ready;
        let of_nodes = choice.waiting.first().map(|(_, why)| why.clone()).or_else(|| self.open_nodes.awaited());
        if let Some(line) = of_nodes
            && (has_time || self.options.follow)
        {
            return self.say_once(line);
        }
        let awaited = self.evictor.evictions.awaited(now).count();
        if awaited > 0 {
            return self.say_once(format!("Waiting for {} to become Ready.", count(awaited, "replacement")));
        }

        left.extend(self.open_nodes.left());
        left.extend(
            choice.waiting.into_iter().map(|(node, why)| (node, format!("its turn did not come in time. {why}"))),
        );
        left.extend(failed_nodes.into_iter().map(|node| (node, "its pod did not become available".into())));
        for (node, why) in self.stepped.iter().flat_map(|stepped| &stepped.blocked_nodes) {
            left.entry(node.clone()).or_insert_with(|| why.clone());
        }
        if self.options.follow {
            if !has_time {
                self.given_up.clear();
                self.last_progress = now;
            }
            let first_few: String = left.iter().take(3).map(|(node, why)| format!(" {node}: {why}.")).collect();
            return self.say_once(format!("Watching for new nodes.{first_few}"));
        }
        // A dead node's pod cannot be replaced, so a few dead nodes do not keep the run from being done. Each starts a
        // new pod when it returns, so more than one batch of them could cause a herd.
        let is_dead = |name: &Text| planner.node(name).is_some_and(|node| node.state == NodeState::Dead);
        if self.goal.is_replace() && left.len() <= self.options.batch && left.keys().all(is_dead) {
            self.dead_nodes = std::mem::take(&mut left).into_keys().collect();
        }
        if left.is_empty() && self.evictor.waiting().is_empty() {
            return self.stop(RunOutcome::Done);
        }
        self.stop(RunOutcome::Left(left.into_iter().map(|(node, why)| LeftNode { node, why }).collect()));
    }
}

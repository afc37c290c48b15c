//! Works out which nodes still need a step, and whether that step is safe. The answer depends on the cluster alone,
//! which is why a run can resume after a crash.

use std::sync::Arc;

use super::{
    gate,
    options::{Goal, RunOptions},
};
use crate::{
    kubernetes::{controller::eligibility::should_continue_running, node_matching::mismatch},
    model::*,
    predict::{Answer, Assumptions, DaemonSetNode, Doubt, Inputs, Judge},
    simulate::{
        plan::proposed_pod,
        room::{Clearing, Evictions, Room, RoomPlanner, Unhelped},
    },
};

/// The write that makes the DaemonSet controller create the new pod on a node.
#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    DeletePod(Key),
    AddLabel(Text),
    RemoveLabel(Text),
    /// No write is needed, since the pod exists or the controller will create it. The pod only needs room.
    None,
}

/// The plan for one node.
#[derive(Clone, Debug)]
pub struct Step {
    pub node: Text,
    pub action: Action,
    /// The pod to be replaced is not available anyway, so deleting it loses nothing, and the node goes first.
    pub broken: bool,
    /// Why the step must not be taken. `None` if it is safe.
    pub refusal: Option<String>,
    /// Why the new pod is expected to stay Pending. The step is still taken, but the run does not wait for the pod.
    pub why_blocked: Option<String>,
    /// The cordon and the evictions that must come first.
    pub clearing: Option<Clearing>,
    /// Why evictions cannot make room.
    pub unhelped: Option<Unhelped>,
}

impl Step {
    /// Why the node would be left without the new pod.
    pub fn why_left(&self) -> Option<&String> {
        self.refusal.as_ref().or(self.why_blocked.as_ref())
    }
}

pub(super) struct StepPlanner<'j, 'a> {
    pub judge: &'j Judge<'a>,
    goal: &'j Goal,
    options: &'j RunOptions,
    /// Plans the evictions. `None` if the run may not evict.
    pub room: Option<RoomPlanner<'j, 'a>>,
    /// Whether to include the nodes that the controller has yet to reach, as the preview of `make-room` does.
    pub looks_ahead: bool,
}

/// The DaemonSet's live pods on a node.
pub fn own_pods<'a>(cluster: &'a Cluster, owner: Uid, node: &str) -> impl Iterator<Item = DaemonPod<'a>> + use<'a> {
    let pods = cluster.pods_on(node).iter().filter_map(Pod::as_daemon_pod);
    pods.filter(move |pod| pod.daemon.owner == owner && pod.is_live())
}

/// Calls `question` with a `Judge` for the DaemonSet as it behaves once the goal's step has been taken on a node. For
/// `pace` that means the `OnDelete` strategy, and no gate if the step is what opens the gate.
pub(super) fn with_judge<T>(inputs: &Inputs, ds: &DaemonSet, goal: &Goal, question: impl FnOnce(&Judge) -> T) -> T {
    let is_paced = !matches!(goal, Goal::MakeRoom { .. });
    let mut stepped = ds.clone();
    if is_paced {
        stepped.strategy = Strategy::OnDelete;
    }
    if matches!(goal, Goal::Create | Goal::ScaleOut) {
        let placement = &mut Arc::make_mut(&mut stepped.template).spec.placement;
        *placement = placement.ungated();
    }
    let index = inputs.index();
    let daemonset = inputs.daemonset(&index, &stepped);
    let mut next = proposed_pod(inputs, &index, &daemonset, None);
    next.is_paced = is_paced;
    question(&Judge::new(inputs, &index, &daemonset, &next))
}

/// Returns a message if the new pod is blocked on the node only by things that evictions could remove. `None` if it is
/// not blocked, or is blocked for another reason too.
pub(super) fn why_pod_is_blocked<'a>(judge: &Judge<'a>, node: &'a DaemonSetNode<'a>) -> Option<String> {
    let lacks_room = judge.ask(node, Assumptions::default()).lacks_only_room();
    lacks_room.then(|| format!("its pod is blocked: {}", judge.why(node, &[])))
}

impl<'j, 'a> StepPlanner<'j, 'a> {
    pub fn new(judge: &'j Judge<'a>, goal: &'j Goal, options: &'j RunOptions, evictions: &'j Evictions) -> Self {
        let room = options.make_room.as_ref().map(|policy| RoomPlanner::new(judge, policy, evictions));
        StepPlanner { judge, goal, options, room, looks_ahead: false }
    }

    pub fn node(&self, name: &Text) -> Option<&'a DaemonSetNode<'a>> {
        let nodes = &self.judge.daemonset.nodes;
        nodes.binary_search_by_key(&name, DaemonSetNode::name).ok().map(|position| &nodes[position])
    }

    /// The nodes on which there is something to do: those without a working pod first, then by name.
    pub fn nodes_to_do(&self) -> Vec<(&'a DaemonSetNode<'a>, Action)> {
        let gate = self.gate();
        let nodes = self.judge.daemonset.nodes.iter();
        let mut to_do: Vec<_> = nodes.filter_map(|node| Some((node, self.action_with_gate(&gate, node)?))).collect();
        to_do.sort_by_key(|(node, _)| self.has_available_pod(node));
        to_do
    }

    pub fn action(&self, node: &'a DaemonSetNode<'a>) -> Option<Action> {
        self.action_with_gate(&self.gate(), node)
    }

    fn gate(&self) -> Requirement {
        let key = &self.judge.daemonset.key;
        if *self.goal == Goal::ScaleOut { gate::open(key) } else { gate::hold(key) }
    }

    /// The action that the goal needs on the node, if any. `gate` is passed in so that it is built once for all nodes.
    fn action_with_gate(&self, gate: &Requirement, node: &'a DaemonSetNode<'a>) -> Option<Action> {
        let daemonset = self.judge.daemonset;
        let is_shut = || !gate.matches(&node.node.labels);
        let outdated = node.live_pods().find(|pod| !daemonset.is_current(*pod));
        match (self.goal, outdated) {
            (Goal::Create, _) => {
                let is_to_be_created = !self.judge.inputs.cluster.daemonsets.contains_key(&daemonset.key);
                let is_held = if is_to_be_created { node.eligible } else { is_shut() };
                is_held.then(|| Action::RemoveLabel(gate.key.clone()))
            }
            (Goal::ScaleOut, _) => (node.eligible && is_shut()).then(|| Action::AddLabel(gate.key.clone())),
            (Goal::Replace { .. }, Some(pod)) => {
                let mismatch = mismatch(&daemonset.placement, node.indexed.node);
                let controller_deletes_it = mismatch.is_some_and(|why| !should_continue_running(why));
                (!controller_deletes_it).then(|| Action::DeletePod(pod.key.clone()))
            }
            (Goal::Replace { .. } | Goal::MakeRoom { .. }, _) => self.needs_help(node).then_some(Action::None),
            (Goal::CleanUp, _) => None,
        }
    }

    /// Whether the pod does not run on the node, and waiting will not change that.
    fn needs_help(&self, node: &'a DaemonSetNode<'a>) -> bool {
        let daemonset = self.judge.daemonset;
        if self.room.is_none() || !node.needs_pod() || !self.goal.includes(node.name()) {
            return false;
        }
        let will_roll =
            daemonset.strategy != Strategy::OnDelete && node.live_pods().all(|pod| !daemonset.is_current(pod));
        let is_due = node.has_waiting_pod() || (self.looks_ahead && (will_roll || !node.has_live_pod()));
        if !is_due && (!node.own_pods.is_empty() || self.goal.is_replace()) {
            return false;
        }
        // If the pod does not exist yet and would lack only room, the controller is about to create it. We make room
        // once it is Pending.
        let answer = self.judge.ask(node, Assumptions::default());
        matches!(answer, Answer::DoesNotRun(_)) && (is_due || !answer.lacks_only_room())
    }

    fn has_available_pod(&self, node: &DaemonSetNode<'a>) -> bool {
        !node.has_waiting_pod() && node.live_pods().any(|pod| self.judge.daemonset.is_available(pod))
    }

    pub fn step(&mut self, node: &'a DaemonSetNode<'a>, action: Action) -> Step {
        let is_available = self.has_available_pod(node);
        let broken = self.goal.is_replace() && !is_available;
        let (refusal, why_blocked, clearing, unhelped) = Default::default();
        let mut step = Step { node: node.name().clone(), action, broken, refusal, why_blocked, clearing, unhelped };
        let leaves_a_gap =
            *self.goal == Goal::Replace { surges: true } && is_available && !self.options.allow_surge_gap;
        if let Some(room) = &mut self.room
            && node.needs_pod()
            && !leaves_a_gap
        {
            match room.room_on(node) {
                Room::Enough => {}
                Room::Make(clearing) => return Step { clearing: Some(clearing), ..step },
                Room::Cannot(unhelped) => step.unhelped = Some(unhelped),
            }
        }
        let why_unhelped = step.unhelped.as_ref().map(|unhelped| unhelped.why.clone());
        if step.action == Action::None {
            return Step { refusal: why_unhelped, ..step };
        }

        // Where no pod is running, the step loses nothing even if the new pod lacks room. That pod stays Pending, takes
        // the first room that opens up, and raises an alert if none does. A pod that admission would refuse is still
        // held back, since all such pods would start at once when admission lets them through.
        let is_running = node.live_pods().any(|pod| pod.is_running());
        if !is_running && *self.goal != Goal::Create {
            step.why_blocked = why_pod_is_blocked(self.judge, node);
        }
        if step.why_blocked.is_none() {
            let of_surge = "the DaemonSet surges, and pace deletes before it creates; pass --allow-surge-gap";
            let refusal = self.refusal(node, is_running).map(|why| match why_unhelped {
                Some(unhelped) => format!("{why}. With --make-room, {unhelped}"),
                None => why,
            });
            step.refusal = refusal.or(leaves_a_gap.then(|| of_surge.into()));
        }
        step
    }

    /// Why the step is not safe on the node as it is. `is_running` says whether the DaemonSet has a running pod there.
    fn refusal(&self, node: &'a DaemonSetNode<'a>, is_running: bool) -> Option<String> {
        let (judge, options) = (self.judge, self.options);
        let preempts = match judge.ask(node, Assumptions::default()) {
            Answer::DoesNotRun(_) if !node.eligible => {
                return is_running.then(|| format!("no new pod would follow: {}", judge.why(node, &[])));
            }
            Answer::DoesNotRun(_) => return Some(format!("the new pod would be blocked: {}", judge.why(node, &[]))),
            // These doubts matter only if there is a running pod to lose. On a dead node, that pod may merely be cut
            // off from the API server, and still be working.
            Answer::NotKnown { why: Doubt::Rival(_) | Doubt::Node(_), .. } if !is_running => false,
            Answer::NotKnown { why, .. } if !options.allow_unknown => {
                let cordon_helps = matches!(why, Doubt::Rival(_))
                    && self.room.is_none()
                    && judge.rival(node, Assumptions { without: &[], cordoned: true }).is_none();
                let way_out = if cordon_helps { "--make-room prevents that" } else { "pass --allow-unknown" };
                return Some(format!("{why}; {way_out}"));
            }
            Answer::NotKnown { preempts, .. } | Answer::Runs { preempts } => preempts,
        };
        let victims =
            if preempts && !options.allow_preemption { judge.victims(&judge.outcome(node)) } else { Vec::new() };
        let names = some_of(victims.iter().map(|victim| &victim.key), 3);
        (!victims.is_empty()).then(|| format!("the new pod would evict {names}; pass --allow-preemption"))
    }

    /// How many working pods one batch may delete. Until a pod of the new revision is Ready, that is a quarter of the
    /// Ready pods and at least one: 2 of 8, or 1 of 3.
    pub fn most_working_pods_in_a_batch(&self) -> usize {
        let daemonset = self.judge.daemonset;
        let ready = || daemonset.pods.iter().filter(|pod| pod.is_ready());
        if self.goal.is_replace() && !ready().any(|pod| daemonset.is_current(*pod)) {
            (ready().count() / 4).max(1)
        } else {
            usize::MAX
        }
    }
}

#[cfg(test)]
mod tests;

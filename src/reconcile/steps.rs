//! Which nodes are still to do, and which of them may be done. It is worked out from the cluster alone, which is
//! what lets a run resume.

use std::sync::Arc;

use super::{
    gate,
    options::{Goal, RunOptions},
};
use crate::{
    kubernetes::{controller::eligibility::should_continue_running, node_matching::mismatch},
    model::*,
    predict::{Answer, DaemonSetNode, Doubt, Inputs, Judge, Supposing},
    simulate::{
        plan::proposed_pod,
        room::{Clearing, Evictions, Room, RoomPlanner, Unhelped},
    },
};

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    DeletePod(Key),
    AddLabel(Text),
    RemoveLabel(Text),
    /// The pod exists, or the controller brings it. It only needs room.
    None,
}

#[derive(Clone, Debug)]
pub struct Step {
    pub node: Text,
    pub action: Action,
    /// Its pod is not available, so nothing is lost by going first.
    pub broken: bool,
    /// Why it must not be taken.
    pub refusal: Option<String>,
    /// Why the pod that it starts is not worth waiting for.
    pub hopeless: Option<String>,
    /// The cordon and the evictions that must come first.
    pub clearing: Option<Clearing>,
    /// Why evictions cannot make room.
    pub unhelped: Option<Unhelped>,
}

impl Step {
    /// Why the node would be left without the new pod.
    pub fn why_left(&self) -> Option<&String> {
        self.refusal.as_ref().or(self.hopeless.as_ref())
    }
}

pub(super) struct StepPlanner<'j, 'a> {
    pub judge: &'j Judge<'a>,
    goal: &'j Goal,
    options: &'j RunOptions,
    /// Set if room is to be made where the pod lacks it.
    pub room: Option<RoomPlanner<'j, 'a>>,
    /// Also takes the nodes that the controller's rollout has yet to reach.
    pub looks_ahead: bool,
}

/// The DaemonSet's live pods on a node.
pub fn own_pods<'a>(cluster: &'a Cluster, owner: Uid, node: &str) -> impl Iterator<Item = DaemonPod<'a>> + use<'a> {
    let pods = cluster.pods_on(node).iter().filter_map(Pod::as_daemon_pod);
    pods.filter(move |pod| pod.daemon.owner == owner && pod.is_live())
}

/// Asks about the DaemonSet as it acts on a node once the goal's step has been taken there.
pub(super) fn with_judge<T>(inputs: &Inputs, ds: &DaemonSet, goal: &Goal, question: impl FnOnce(&Judge) -> T) -> T {
    let is_paced = !matches!(goal, Goal::MakeRoom { .. });
    let mut released = ds.clone();
    if is_paced {
        released.strategy = Strategy::OnDelete;
    }
    if matches!(goal, Goal::Create | Goal::ScaleOut) {
        let placement = &mut Arc::make_mut(&mut released.template).spec.placement;
        *placement = placement.ungated();
    }
    let index = inputs.index();
    let daemonset = inputs.daemonset(&index, &released);
    let mut next = proposed_pod(inputs, &index, &daemonset, None);
    next.is_paced = is_paced;
    question(&Judge::new(inputs, &index, &daemonset, &next))
}

/// Why a pod on that node is not worth waiting for, if it is not.
pub(super) fn hopeless<'a>(judge: &Judge<'a>, node: &'a DaemonSetNode<'a>) -> Option<String> {
    let lacks_room = judge.ask(node, Supposing::default()).lacks_only_room();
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
        let mut to_do: Vec<_> = nodes.filter_map(|node| Some((node, self.action_behind(&gate, node)?))).collect();
        to_do.sort_by_key(|(node, _)| self.has_available_pod(node));
        to_do
    }

    pub fn action(&self, node: &'a DaemonSetNode<'a>) -> Option<Action> {
        self.action_behind(&self.gate(), node)
    }

    fn gate(&self) -> Requirement {
        let key = &self.judge.daemonset.key;
        if *self.goal == Goal::ScaleOut { gate::open(key) } else { gate::hold(key) }
    }

    fn action_behind(&self, gate: &Requirement, node: &'a DaemonSetNode<'a>) -> Option<Action> {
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
        // A missing pod that lacks only room is about to be created, and is helped then.
        let answer = self.judge.ask(node, Supposing::default());
        matches!(answer, Answer::DoesNotRun(_)) && (is_due || !answer.lacks_only_room())
    }

    fn has_available_pod(&self, node: &DaemonSetNode<'a>) -> bool {
        !node.has_waiting_pod() && node.live_pods().any(|pod| self.judge.daemonset.is_available(pod))
    }

    pub fn step(&mut self, node: &'a DaemonSetNode<'a>, action: Action) -> Step {
        let is_available = self.has_available_pod(node);
        let broken = self.goal.is_replace() && !is_available;
        let (refusal, hopeless, clearing, unhelped) = Default::default();
        let mut step = Step { node: node.name().clone(), action, broken, refusal, hopeless, clearing, unhelped };
        let leaves_a_gap =
            *self.goal == Goal::Replace { surges: true } && is_available && !self.options.allow_surge_gap;
        if let Some(room) = self.room.as_mut().filter(|_| node.needs_pod() && !leaves_a_gap) {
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

        // Where no pod runs, nothing is lost. Once Pending, the new pod takes the first gap that opens, and pages if
        // none does. Pods that admission refuses are held back, since they would all start together when it relents.
        let is_running = node.live_pods().any(|pod| pod.is_running());
        if !is_running && *self.goal != Goal::Create {
            step.hopeless = self::hopeless(self.judge, node);
        }
        if step.hopeless.is_none() {
            let of_surge = "the DaemonSet surges, and pace deletes before it creates; pass --allow-surge-gap";
            let refusal = self.refusal(node, is_running).map(|why| match why_unhelped {
                Some(unhelped) => format!("{why}. With --make-room, {unhelped}"),
                None => why,
            });
            step.refusal = refusal.or(leaves_a_gap.then(|| of_surge.into()));
        }
        step
    }

    /// Why the step is not safe on the node as it is. `is_running` is about the pod that is there now.
    fn refusal(&self, node: &'a DaemonSetNode<'a>, is_running: bool) -> Option<String> {
        let (judge, options) = (self.judge, self.options);
        let preempts = match judge.ask(node, Supposing::default()) {
            Answer::DoesNotRun(_) if !node.eligible => {
                return is_running.then(|| format!("no new pod would follow: {}", judge.why(node, &[])));
            }
            Answer::DoesNotRun(_) => return Some(format!("the new pod would be blocked: {}", judge.why(node, &[]))),
            // Only a running pod has room to lose. On a dead node it may be cut off, and still at work.
            Answer::NotKnown { why: Doubt::Rival(_) | Doubt::Node(_), .. } if !is_running => false,
            Answer::NotKnown { why, .. } if !options.allow_unknown => {
                let cordon_helps = matches!(why, Doubt::Rival(_))
                    && self.room.is_none()
                    && judge.rival(node, Supposing { without: &[], cordoned: true }).is_none();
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

    /// How many working pods one batch may delete. Until a new pod works, it leaves three quarters of them.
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

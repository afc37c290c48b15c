//! The one place that decides whether a DaemonSet's pod runs on a node. It covers admission, the scheduler, the
//! kubelet, and Pending pods that could take the room.

use std::{cell::OnceCell, collections::BTreeMap, sync::Arc};

use super::{
    Answer, ClusterIndex, DaemonSetInfo, DaemonSetNode, Doubt, Inputs, NextPod, NodeOutcome, NodeVerdict, Tally,
    rivals::Gap,
    trial::{Trial, TrialRunner},
};
use crate::model::*;

/// Predicts what happens to one DaemonSet's pod on each node. The work that is the same for all nodes is done once, in
/// [`Judge::new`].
pub struct Judge<'a> {
    pub inputs: &'a Inputs<'a>,
    pub index: &'a ClusterIndex<'a>,
    pub daemonset: &'a DaemonSetInfo<'a>,
    pub next: &'a NextPod,
    outcomes: OnceCell<Vec<NodeOutcome<'a>>>,
    runner: TrialRunner<'a>,
}

/// Changes to a node that a question assumes to have happened before the pod is scheduled.
#[derive(Clone, Copy, Default)]
pub struct Assumptions<'s, 'a> {
    /// The pods that have left the node, for example by eviction.
    pub without: &'s [&'a Pod],
    pub cordoned: bool,
}

impl<'a> Judge<'a> {
    pub fn new(
        inputs: &'a Inputs<'a>,
        index: &'a ClusterIndex<'a>,
        daemonset: &'a DaemonSetInfo<'a>,
        next: &'a NextPod,
    ) -> Self {
        let runner = TrialRunner::new(inputs, index, daemonset, next);
        Judge { inputs, index, daemonset, next, outcomes: OnceCell::new(), runner }
    }

    /// Asks `question` about the pod that the DaemonSet would get after `edit` to its pod spec.
    pub fn with_edit<T>(&self, edit: impl FnOnce(&mut PodSpec), question: impl FnOnce(&Judge) -> T) -> T {
        let mut next = self.next.edited(edit);
        next.doubts.extend(self.unexplained_refusal());
        question(&Judge::new(self.inputs, self.index, self.daemonset, &next))
    }

    /// Asks `question` about the same DaemonSet with another template, which may also change its eligible nodes.
    pub fn with_template<T>(&self, template: Arc<Template>, question: impl FnOnce(&Judge) -> T) -> T {
        let edited = DaemonSet { template, template_generation: Text::default(), ..DaemonSet::clone(self.daemonset) };
        let daemonset = self.inputs.daemonset(self.index, &edited);
        let mut next = self.inputs.next_pod(&daemonset);
        next.is_of_new_template = true;
        next.doubts.extend(self.unexplained_refusal());
        question(&Judge::new(self.inputs, self.index, &daemonset, &next))
    }

    /// Returns a doubt if the API server refuses the present template's pods for a reason that we do not predict. We
    /// then cannot tell whether it would refuse another template too.
    pub fn unexplained_refusal(&self) -> Option<String> {
        let refusal = self.daemonset.refusal_of_every_pod()?;
        if self.next.is_of_new_template || !self.objections().is_empty() {
            return None;
        }
        Some(format!("what refuses today's pods ({}); --server-dry-run asks", refusal.message))
    }

    /// Whether the DaemonSet would have a running pod on the node. The answer is about the unbound pod that is already
    /// Pending for the node, unless that pod is about to be replaced. Otherwise it is about the next pod.
    pub fn ask(&self, node: &'a DaemonSetNode<'a>, assumptions: Assumptions<'_, 'a>) -> Answer<'a> {
        let trial = self.runner.trial(node, assumptions.without);
        let outcome = self.runner.evaluate(&trial);
        let preempts = !outcome.reasons.is_empty();
        let why = match outcome.verdict {
            Verdict::NotEligible => return Answer::DoesNotRun(Reason::NotEligible.into()),
            Verdict::Blocked => return Answer::DoesNotRun(outcome.reasons),
            Verdict::Preempts => return Answer::Runs { preempts },
            Verdict::Excluded => Doubt::Node(node.state),
            Verdict::Unknown => Doubt::NotModelled(self.runner.doubts(&trial, preempts).join("; ")),
            Verdict::Fits => match self.runner.winning_rival(&trial, assumptions.cordoned, self.runner.queue()) {
                Some(rival) => Doubt::Rival(rival),
                None => return Answer::Runs { preempts },
            },
        };
        Answer::NotKnown { why, preempts }
    }

    /// Counts the answers on the nodes that need a pod and that `counts` accepts. Every node that cannot be decoded
    /// counts as not known.
    pub fn tally_where(&self, counts: impl Fn(&DaemonSetNode) -> bool) -> Tally {
        let mut tally = Tally { obstructed: 0, not_known: self.inputs.cluster.unreadable_of(Kind::Node).count() };
        for node in self.daemonset.nodes.iter().filter(|node| node.needs_pod() && counts(node)) {
            let answer = self.ask(node, Assumptions::default());
            if answer.meets_an_obstacle() {
                tally.obstructed += 1;
            } else if matches!(answer, Answer::NotKnown { .. }) {
                tally.not_known += 1;
            }
        }
        tally
    }

    pub fn tally(&self) -> Tally {
        self.tally_where(|_| true)
    }

    /// Returns a Pending pod that could take the room before the DaemonSet's pod does, whatever the node's verdict is.
    pub fn rival(&self, node: &'a DaemonSetNode<'a>, assumptions: Assumptions<'_, 'a>) -> Option<&'a Pod> {
        self.runner.winning_rival(
            &self.runner.trial(node, assumptions.without),
            assumptions.cordoned,
            self.runner.queue(),
        )
    }

    /// Whether a queued workload pod could take the room that the node's pod leaves when it is replaced.
    pub fn has_queued_rival(&self, node: &'a DaemonSetNode<'a>) -> bool {
        let has_rival = |trial: Trial<'a>| {
            self.runner.gap(&trial, false).has_winning_queued_rival(trial.pod, self.next, self.runner.queue())
        };
        !self.runner.queue().is_empty() && has_rival(self.runner.trial_of_next(node))
    }

    /// Like [`Judge::rival`], but also counts queued pods that fit on the node already. If the room has only just
    /// opened, the scheduler may not have retried those pods yet.
    pub fn may_have_a_late_rival(&self, node: &'a DaemonSetNode<'a>) -> bool {
        let trial = self.runner.trial(node, &[]);
        Gap { is_room_new: true, ..self.runner.gap(&trial, false) }
            .winning_rival(trial.pod, self.next, self.runner.queue())
            .is_some()
    }

    /// Whether the scheduler's filters pass once the pods in `without` have left, even if other DaemonSets' Pending
    /// pods are bound first. This is the part of [`Judge::ask`] that the choice of victims can change, and is far
    /// cheaper.
    pub fn has_room(&self, node: &'a DaemonSetNode<'a>, without: &[&'a Pod]) -> bool {
        let trial = self.runner.trial(node, without);
        self.runner.filters(&trial).passes() && self.runner.winning_rival(&trial, true, &[]).is_none()
    }

    /// Returns false if evicting `pods`, or any subset of them, cannot make room. A failure of pod affinity is ignored,
    /// since the affinity may need one of those pods to stay.
    pub fn may_have_room(&self, node: &'a DaemonSetNode<'a>, pods: &[&'a Pod]) -> bool {
        self.runner
            .filters(&self.runner.trial(node, pods))
            .run()
            .reasons
            .iter()
            .all(|reason| reason == Reason::PodAffinity)
    }

    /// The least that must be freed of each resource for [`Judge::has_room`] to hold.
    pub fn shortfall(&self, node: &'a DaemonSetNode<'a>, without: &[&'a Pod]) -> Resources {
        let trial = self.runner.trial(node, without);
        let mut filters = self.runner.filters(&trial);
        for rival in self.runner.gap(&trial, true).certain_rivals(trial.pod, self.next) {
            filters.add_pod(rival);
        }
        let mut shortfall = Resources::default();
        for Amount(resource, short) in filters.headroom().shortfalls(&trial.pod.info.request) {
            shortfall.set(resource, short);
        }
        shortfall
    }

    /// Explains the answer of [`Judge::ask`] in words.
    pub fn why(&self, node: &'a DaemonSetNode<'a>, without: &[&'a Pod]) -> String {
        let trial = self.runner.trial(node, without);
        let outcome = self.runner.evaluate(&trial);
        let mut details = self.runner.details(&trial, &outcome);
        let refusals = outcome.reasons.iter().filter(|reason| matches!(reason, Reason::Admission | Reason::Quota));
        details.extend(refusals.map(|reason| format!("the API server would refuse it, with the reason {reason}")));
        all_of(details)
    }

    /// The pod that [`Judge::ask`] is about.
    pub fn pod_for(&self, node: &'a DaemonSetNode<'a>) -> &'a Pod {
        self.runner.trial(node, &[]).pod
    }

    /// The next pod's outcome on every eligible node, sorted by node name.
    pub fn outcomes(&self) -> &[NodeOutcome<'a>] {
        self.outcomes.get_or_init(|| {
            let mut outcomes = Vec::with_capacity(self.daemonset.eligible);
            outcomes.extend(self.daemonset.eligible_nodes().map(|node| self.outcome(node)));
            outcomes
        })
    }

    pub fn outcome(&self, node: &'a DaemonSetNode<'a>) -> NodeOutcome<'a> {
        self.runner.evaluate(&self.runner.trial_of_next(node))
    }

    /// How many nodes have each verdict. A node that cannot be decoded counts as unknown.
    pub fn count_verdicts(&self) -> BTreeMap<Verdict, usize> {
        let mut counts = [0; Verdict::ALL.len()];
        for outcome in self.outcomes() {
            counts[outcome.verdict as usize] += 1;
        }
        counts[Verdict::NotEligible as usize] = self.daemonset.nodes.len() - self.outcomes().len();
        counts[Verdict::Unknown as usize] += self.inputs.cluster.unreadable_of(Kind::Node).count();
        Verdict::ALL.iter().copied().zip(counts).collect()
    }

    /// The pods that the scheduler would evict.
    pub fn victims(&self, outcome: &NodeOutcome<'a>) -> Vec<&'a Pod> {
        if outcome.evicts { self.runner.select_victims(&self.runner.trial_of_next(outcome.node)) } else { Vec::new() }
    }

    pub fn describe(&self, outcome: &NodeOutcome<'a>) -> NodeVerdict {
        let mut victims: Vec<Key> = self.victims(outcome).iter().map(|pod| pod.key.clone()).collect();
        victims.sort();
        NodeVerdict {
            node: outcome.node.name().clone(),
            nodepool: self.index.pool_of(outcome.node).clone(),
            verdict: outcome.verdict,
            reasons: outcome.reasons,
            headroom: if outcome.node.has_unreadable_pod { None } else { Some(outcome.headroom.clone()) },
            victims,
            details: self.runner.details(&self.runner.trial_of_next(outcome.node), outcome),
        }
    }

    /// Describes every node, eligible or not, worst first.
    pub fn describe_all(&self) -> Vec<NodeVerdict> {
        let mut outcomes: Vec<_> = self.daemonset.nodes.iter().map(|node| self.outcome(node)).collect();
        outcomes.sort_by_cached_key(NodeOutcome::rank);
        outcomes.iter().map(|outcome| self.describe(outcome)).collect()
    }

    /// Every reason for which the API server would refuse to create the pod, in words.
    pub fn objections(&self) -> Vec<String> {
        let of_dry_run = self.next.dry_run_refusal.iter().map(ToString::to_string);
        self.runner
            .refusals
            .messages
            .iter()
            .chain(&self.runner.refusals.quota.shortages)
            .cloned()
            .chain(of_dry_run)
            .collect()
    }

    /// Names what the nodes compete for, in the cases where we can predict how many nodes get no pod but not which.
    pub fn contested(&self) -> Option<&'static str> {
        if (1..self.daemonset.eligible).contains(&self.runner.refusals.quota.refused_nodes.len()) {
            Some("A quota is shared by all nodes")
        } else if !self.runner.crowded_out.is_empty() {
            Some("Its anti-affinity lets one pod into each topology domain")
        } else {
            None
        }
    }
}

#[cfg(test)]
mod tests;

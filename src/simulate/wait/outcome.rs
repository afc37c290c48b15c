//! Decides the outcome of `wait` from the nodes' progress, or says what is still awaited.

use std::{collections::BTreeSet, time::Duration};

use super::{
    nodes::{NodeProgress, Stage},
    progress::{WaitOptions, WaitOutcome},
};
use crate::{
    history::SUSPECT_FOR,
    kubernetes::{controller::eligibility::controller_placement, node_matching::mismatch},
    model::*,
    predict::{DaemonSetInfo, Inputs},
    report::{
        Rollout,
        failures::Failure,
        outages::{Outages, lost_nodes},
    },
};

pub(super) struct Judgement {
    pub outcome: Option<WaitOutcome>,
    pub why: String,
    pub nodes: Vec<Text>,
}

/// Everything that one check of the rollout has found.
pub(super) struct Evidence<'a> {
    pub inputs: &'a Inputs<'a>,
    pub daemonset: &'a DaemonSetInfo<'a>,
    pub options: WaitOptions,
    pub nodes: &'a [NodeProgress<'a>],
    pub rollout: &'a Rollout,
    /// Nodes on which events show that the old pod was failing.
    pub failed_before: &'a HashSet<Text>,
    /// `make-room` or `pace` is at work on the DaemonSet.
    pub is_run_active: bool,
    /// The revision was rolled out long before `wait` started, so there is no change to blame or to roll back.
    pub is_established: bool,
    /// Most nodes cannot pull the image. That is blamed on the revision, even on nodes where the old pod was failing
    /// too.
    pub is_image_missing: bool,
}

fn names<'a>(nodes: impl IntoIterator<Item = &'a NodeProgress<'a>>) -> Vec<Text> {
    nodes.into_iter().map(|progress| progress.node.name().clone()).collect()
}

fn causes(nodes: &[&NodeProgress]) -> String {
    let cause = |progress: &&NodeProgress| match (progress.failure, progress.absence) {
        (Some(failure), _) => failure.reason,
        (None, Some(absence)) => absence.lasting_reason(),
        (None, None) => Reason::NotReady,
    };
    all_of(BTreeSet::from_iter(nodes.iter().map(cause)))
}

/// A judgement about `nodes`, or `None` if there are none. `why` builds the message from two phrases, such as "3 nodes"
/// and "image_pull".
fn about(
    outcome: Option<WaitOutcome>,
    nodes: Vec<&NodeProgress>,
    why: impl FnOnce(String, String) -> String,
) -> Option<Judgement> {
    if nodes.is_empty() {
        return None;
    }
    Some(Judgement { outcome, why: why(count(nodes.len(), "node"), causes(&nodes)), nodes: names(nodes) })
}

impl<'a> Evidence<'a> {
    /// The nodes that count and satisfy `wanted`.
    fn counting(&self, wanted: impl Fn(&NodeProgress) -> bool) -> Vec<&'a NodeProgress<'a>> {
        self.nodes.iter().filter(|progress| progress.counts && wanted(progress)).collect()
    }

    /// Virtual nodes are left out, since no DaemonSet's pod can ever run there.
    pub fn eligible(&self) -> usize {
        self.nodes.iter().filter(|progress| progress.node.state != NodeState::Virtual).count()
    }

    pub fn soaked(&self) -> usize {
        self.nodes.iter().filter(|progress| progress.has_soaked()).count()
    }

    /// Decides the outcome, or says what is still awaited. `held_for` is how long [`Self::standstill`] has been
    /// returning `Some`.
    pub fn judge(&self, held_for: Duration) -> Judgement {
        let standstill = || {
            let judgement = self.standstill().filter(|_| held_for >= self.options.soak)?;
            let hint = if self.daemonset.awaits_controller() { " Check kube-controller-manager." } else { "" };
            Some(Judgement { outcome: Some(WaitOutcome::Stalled), why: judgement.why + hint, ..judgement })
        };
        let mut failure = self.bad_revision().or_else(|| self.downed_nodes()).or_else(|| self.no_room());
        if let Some(failure) = failure.as_mut().filter(|_| self.is_established) {
            failure.outcome = Some(WaitOutcome::Stalled);
            failure.why += &format!(" This revision has been running for over {}.", age(SUSPECT_FOR));
        }
        failure
            .or_else(standstill)
            .or_else(|| self.stuck())
            .or_else(|| self.awaited())
            .unwrap_or_else(|| self.by_coverage())
    }

    /// Whether the old pod was failing on this node too, so that the failure is not blamed on the new revision.
    fn has_failed_before(&self, failure: &Failure) -> bool {
        let by_events = self.failed_before.contains(failure.node.name());
        let is_new = failure.is_node_outage() || (failure.reason == Reason::ImagePull && self.is_image_missing);
        !is_new && (failure.memory.old_pod_worked == Some(false) || by_events)
    }

    /// Fails the rollout if nodes went down after they got the new pod. If only a few did, they get `patience` in place
    /// of `--soak`, because they may be reclaimed spot nodes, which are soon deleted.
    fn downed_nodes(&self) -> Option<Judgement> {
        let outages = Outages::of(self.inputs, self.daemonset);
        let limit = if outages.are_significant() { self.options.soak } else { self.options.patience() };
        let down = self.nodes.iter().filter_map(|progress| progress.failure).filter(|failure| failure.is_node_outage());
        let mut downed = Vec::from_iter(down.map(|failure| (failure.node.name(), &failure.memory)));
        let is_alone = self.nodes.iter().all(|progress| !progress.is_available());
        if outages.are_significant() || is_alone {
            downed.extend(lost_nodes(self.inputs, self.daemonset));
        }
        downed.iter().find(|(_, memory)| self.inputs.clock.now >= memory.since + limit)?;
        Some(Judgement {
            outcome: Some(if outages.affect_half_of_updated_nodes() {
                WaitOutcome::BadRevision
            } else {
                WaitOutcome::Stalled
            }),
            why: format!("{} went down after the new pod started there.", count(downed.len(), "node")),
            nodes: BTreeSet::from_iter(downed.into_iter().map(|(node, _)| node.clone())).into_iter().collect(),
        })
    }

    fn bad_revision(&self) -> Option<Judgement> {
        let soak = self.options.soak;
        let is_to_blame = |failure: &Failure| {
            let has_lasted = failure.lasted() >= soak && (failure.is_down() || !failure.lasted().is_zero());
            has_lasted && !failure.is_node_outage() && !self.has_failed_before(failure)
        };
        let blamed = |progress: &NodeProgress| progress.failure.is_some_and(is_to_blame);
        if self.counting(blamed).is_empty() {
            return None;
        }
        let failing = self.counting(|node| {
            node.failure.is_some_and(|failure| failure.is_down() && !failure.is_node_outage()) || blamed(node)
        });
        about(Some(WaitOutcome::BadRevision), failing, |nodes, causes| {
            format!("The new pod fails on {nodes} ({causes}).")
        })
    }

    fn no_room(&self) -> Option<Judgement> {
        let lacking = self.counting(|progress| progress.stage == Stage::LacksRoom);
        if self.is_run_active || lacking.iter().all(|progress| progress.lasted < self.options.soak) {
            return None;
        }
        about(Some(WaitOutcome::NoRoom), lacking, |nodes, causes| {
            format!("The new pod has no room on {nodes} ({causes}).")
        })
    }

    /// Why the controller cannot make progress at this moment. `None` if it can.
    pub fn standstill(&self) -> Option<Judgement> {
        let (daemonset, budget) = (self.daemonset, self.rollout.budget);
        if daemonset.awaits_controller() {
            let why = "The DaemonSet controller has not seen this generation.".into();
            return Some(Judgement { outcome: None, why, nodes: Vec::new() });
        }
        let has_failed_before =
            |node: &NodeProgress| node.failure.is_some_and(|failure| self.has_failed_before(failure));
        let unfinished = self.counting(|progress| !progress.has_soaked());
        if unfinished.iter().all(|progress| has_failed_before(progress)) {
            let failing =
                unfinished.into_iter().filter(|node| node.failure.is_some_and(|failure| !failure.lasted().is_zero()));
            return about(None, failing.collect(), |nodes, causes| {
                format!("The new pod fails on {nodes} ({causes}), where the old one was failing too.")
            });
        }

        // Nodes on which the new revision fails or lacks room are left out here, so that they lead to `bad_revision` or
        // `no_room` and not to `stalled`.
        let is_stuck =
            |progress: &NodeProgress| self.rollout.holders.iter().any(|holder| holder.node == *progress.node.name());
        let is_suspect = Outages::of(self.inputs, daemonset).affect_half_of_updated_nodes();
        let holds_budget = |progress: &&NodeProgress| match progress.stage {
            Stage::Failing if progress.failure.is_some_and(Failure::is_node_outage) => {
                is_stuck(progress) && !is_suspect
            }
            Stage::Failing => !progress.counts || has_failed_before(progress),
            Stage::LacksRoom => !progress.counts && !self.is_run_active && is_stuck(progress),
            _ => is_stuck(progress),
        };
        let holders: Vec<_> = self.nodes.iter().filter(holds_budget).collect();
        let outdated = self.counting(|progress| progress.stage == Stage::Outdated && !progress.node.paced).len();
        if daemonset.strategy == Strategy::OnDelete || outdated == 0 || holders.len() < budget {
            return None;
        }
        let cause = |holder: &&NodeProgress| match holder.node.state {
            NodeState::Healthy if has_failed_before(holder) => "failing since before the change".into(),
            NodeState::Healthy => causes(&[holder]),
            state => format!("the node is {state}"),
        };
        let causes = all_of(BTreeSet::from_iter(holders.iter().map(cause)));
        about(None, holders, |nodes, _| {
            let (field, outdated) = (self.rollout.limiting_field, count(outdated, "node"));
            format!(
                "The pod stays unavailable on {nodes} ({causes}), and {field} allows {budget}. So the controller \
                 leaves the old pod on {outdated}."
            )
        })
    }

    /// Reports a stall if the new pod has long been unable to start, or if nothing is replacing the old pods.
    fn stuck(&self) -> Option<Judgement> {
        let (outcome, soak) = (Some(WaitOutcome::Stalled), self.options.soak);
        let patience = self.options.patience() + self.daemonset.min_ready;
        // make-room can free a host port too.
        let is_helped = |reason: Reason| self.is_run_active && reason.is_resolvable_by_eviction();
        let blocked = self.counting(|progress| match progress.stage {
            Stage::Blocked(reason) => progress.lasted >= soak && !is_helped(reason),
            // Only pods that are not bound count here. A bound pod that has taken this long is reported as a failure,
            // or soon will be.
            Stage::Replacing => progress.lasted >= patience && !progress.node.live_pods().any(|pod| pod.bound),
            _ => false,
        });
        if !blocked.is_empty() {
            return about(outcome, blocked, |nodes, causes| format!("The new pod cannot start on {nodes} ({causes})."));
        }
        let is_moving = |progress: &NodeProgress| match progress.stage {
            Stage::Outdated | Stage::Available { .. } => progress.lasted < patience,
            _ => true,
        };
        let is_driven = self.is_run_active || self.daemonset.paced_rate.is_some();
        if is_driven || !self.counting(is_moving).is_empty() {
            return None;
        }
        let outdated = self.counting(|progress| progress.stage == Stage::Outdated);
        about(outcome, outdated, |nodes, _| {
            format!("No pod has been replaced for {}, with {nodes} to go.{}", age(patience), self.who_replaces())
        })
    }

    /// A sentence to append if `pace`, `OnDelete` or a gate decides when pods are replaced. Otherwise it is empty.
    fn who_replaces(&self) -> &'static str {
        let is_held =
            self.daemonset.strategy == Strategy::OnDelete || self.nodes.iter().any(|progress| progress.node.paced);
        match self.daemonset.paced_rate {
            Some(_) => " pace sets the rate.",
            None if is_held => " They are held back by OnDelete or a gate, and no pace is running.",
            None => "",
        }
    }

    /// The most serious reason why the rollout is not complete yet. `None` once the pod has soaked on every node that
    /// counts.
    fn awaited(&self) -> Option<Judgement> {
        if let Some(standstill) = self.standstill() {
            return Some(standstill);
        }
        let at = |stage: Stage| self.counting(|progress| progress.stage == stage);
        let by_run = if self.is_run_active { " make-room or pace is looking after it." } else { "" };
        let blocked = self.counting(|progress| matches!(progress.stage, Stage::Blocked(_)));
        let soaking = self.counting(|progress| progress.is_available() && !progress.has_soaked());
        let soak = soaking.iter().map(|progress| progress.soak).max().unwrap_or_default();
        let candidates = [
            about(None, at(Stage::Failing), |nodes, causes| format!("The new pod is down on {nodes} ({causes}).")),
            about(None, at(Stage::LacksRoom), |nodes, _| format!("The new pod lacks room on {nodes}.{by_run}")),
            about(None, blocked, |nodes, causes| format!("The new pod cannot start on {nodes} ({causes}).")),
            about(None, at(Stage::Replacing), |nodes, _| format!("The new pod is awaited on {nodes}.")),
            about(None, at(Stage::Outdated), |nodes, _| {
                format!("The rollout has {nodes} to go.{}", self.who_replaces())
            }),
            about(None, soaking, |nodes, _| format!("The new pod has been up for less than {} on {nodes}.", age(soak))),
        ];
        candidates.into_iter().flatten().next()
    }

    /// The last check, once the pod has soaked on every node that counts: whether those nodes meet `--min-coverage`.
    fn by_coverage(&self) -> Judgement {
        let judgement = |outcome, why| Judgement { outcome, why, nodes: Vec::new() };
        let (soaked, eligible, least) = (self.soaked(), self.eligible(), self.options.min_coverage);
        if let Some(node) = self.inputs.cluster.unreadable_of(Kind::Node).next() {
            return judgement(None, format!("The node {} cannot be read: {}.", node.key.name, node.error));
        }
        let outages = Outages::of(self.inputs, self.daemonset);
        if outages.are_significant() || (outages.downed > 0 && soaked == 0) {
            return judgement(
                None,
                format!("{} went down after the new pod started there.", count(outages.downed, "node")),
            );
        }
        if eligible == 0 {
            return match self.dropped_nodes() {
                before if before > 0 && least > 0.0 => {
                    let before = count(before, "node");
                    let why = format!(
                        "The new template matches no node, and the previous one matched {before}. If that is meant, \
                         pass --min-coverage 0."
                    );
                    judgement(Some(WaitOutcome::BadRevision), why)
                }
                _ => judgement(Some(WaitOutcome::Complete), "No node is eligible, so it has no pod.".into()),
            };
        }
        let share = format!("{soaked} of {}", count(eligible, "eligible node"));
        if (soaked as f64 / eligible as f64) < least {
            return judgement(
                None,
                format!("The new pod works on only {share}, which is below --min-coverage {least}."),
            );
        }
        let why = format!("The new pod has been available for {} on {share}.", age(self.options.soak));
        judgement(Some(WaitOutcome::Complete), why)
    }

    /// How many nodes the previous template matched and this one does not. It is 0 if the current revision is older
    /// than [`SUSPECT_FOR`].
    pub fn dropped_nodes(&self) -> usize {
        let revisions = &self.daemonset.revisions;
        let is_recent = revisions.current.is_none_or(|current| self.inputs.clock.now < current.created + SUSPECT_FOR);
        let others = revisions.all().filter(|revision| revision.template.digest != self.daemonset.template.digest);
        let Some(previous) = others.max_by_key(|revision| revision.number).filter(|_| is_recent) else { return 0 };
        let (before, now) = (controller_placement(&previous.template), controller_placement(&self.daemonset.template));
        let real_nodes = self.daemonset.nodes.iter().filter(|node| node.state.can_run_pods());
        real_nodes.filter(|node| mismatch(&before, node.node).is_none() && mismatch(&now, node.node).is_some()).count()
    }
}

//! Tries one pod on one node against admission, the scheduler's filters, preemption and the kubelet.
//!
//! The [`Judge`](super::Judge) builds all its answers from such trials.

use std::cell::{OnceCell, RefCell, RefMut};

use smallvec::SmallVec;

use super::{
    ClusterIndex, DaemonSetInfo, DaemonSetNode, Inputs, NextPod, NodeOutcome,
    refusals::Refusals,
    rivals::{self, Gap, Replicas},
    siblings::SharedDomains,
};
use crate::{
    kubernetes::{
        kubelet,
        node_matching::mismatch,
        scheduler::{Framework, Obstacle, preemption},
    },
    model::*,
};

/// One pod to be tried on one node.
pub(super) struct Trial<'a> {
    node: &'a DaemonSetNode<'a>,
    pub pod: &'a Pod,
    /// True for a Pending pod that exists, and so has passed admission. False for the predicted next pod.
    is_pending: bool,
    /// The pods that are assumed to have left the node.
    gone: SmallVec<[&'a Pod; 2]>,
}

/// Runs the trials of one DaemonSet, and holds the work that is the same for all of its nodes.
pub(super) struct TrialRunner<'a> {
    inputs: &'a Inputs<'a>,
    index: &'a ClusterIndex<'a>,
    daemonset: &'a DaemonSetInfo<'a>,
    next: &'a NextPod,
    pub refusals: Refusals<'a>,
    /// The nodes that lose their topology domain to another node, because the pod has anti-affinity to its own kind.
    pub crowded_out: HashSet<&'a Text>,
    /// The first of the template's sysctls that a kubelet allows only if it is configured to.
    unsafe_sysctl: Option<&'a Text>,
    filters_of_next: RefCell<Framework<'a>>,
    /// The filters for Pending pods that exist. Pods with the same spec and labels share one set.
    filters_of_pending: RefCell<HashMap<ReplicaKey, Framework<'a>>>,
    queue: OnceCell<Vec<Replicas<'a>>>,
}

impl<'a> TrialRunner<'a> {
    pub fn new(
        inputs: &'a Inputs<'a>,
        index: &'a ClusterIndex<'a>,
        daemonset: &'a DaemonSetInfo<'a>,
        next: &'a NextPod,
    ) -> Self {
        // If the rollout replaces all pods at once, the old pods play no part in affinity or topology spread.
        let is_replaced_at_once =
            next.is_of_new_template && !daemonset.strategy.surges() && daemonset.burst() >= daemonset.eligible;
        let replaced = if is_replaced_at_once { Some(daemonset.uid) } else { None };
        let sysctls = &daemonset.template.needs.sysctls;
        let mut runner = TrialRunner {
            inputs,
            index,
            daemonset,
            next,
            refusals: Refusals::of(inputs.cluster, daemonset, next),
            crowded_out: HashSet::default(),
            unsafe_sysctl: sysctls.iter().find(|name| !kubelet::is_safe_sysctl(name, daemonset.release)),
            filters_of_next: Framework::replacing(&next.pod, &index.scheduler, replaced).into(),
            filters_of_pending: RefCell::default(),
            queue: OnceCell::new(),
        };
        if let Some(mut domains) = SharedDomains::of(inputs.cluster, daemonset, &next.pod) {
            let wanted = daemonset.nodes.iter().filter(|node| node.needs_pod());
            let placed = wanted.filter(|node| runner.evaluate(&runner.trial_of_next(node)).verdict != Verdict::Blocked);
            runner.crowded_out = placed.filter(|node| !domains.take(node)).map(DaemonSetNode::name).collect();
        }
        runner
    }

    pub fn trial_of_next(&self, node: &'a DaemonSetNode<'a>) -> Trial<'a> {
        Trial { node, pod: self.next.pod_on(node), is_pending: false, gone: self.daemonset.pods_leaving(node) }
    }

    /// Tries the node's unbound Pending pod if the controller will keep it, and otherwise the next pod.
    pub fn trial(&self, node: &'a DaemonSetNode<'a>, without: &[&'a Pod]) -> Trial<'a> {
        let mut trial = self.trial_of_next(node);
        trial.gone.extend_from_slice(without);
        let keeps_outdated_pods = self.daemonset.strategy == Strategy::OnDelete && !self.next.is_paced;
        let stays =
            |pod: DaemonPod| !self.next.is_of_new_template && (keeps_outdated_pods || self.daemonset.is_current(pod));
        if let Some(pending) = node.live_pods().find(|pod| !pod.bound && stays(*pod)) {
            (trial.pod, trial.is_pending) = (pending.pod, true);
        }
        trial
    }

    /// Returns the scheduler's filters, set up for the trial's pod and node.
    pub fn filters(&self, trial: &Trial<'a>) -> RefMut<'_, Framework<'a>> {
        let pod = trial.pod;
        let mut filters = if trial.is_pending {
            RefMut::map(self.filters_of_pending.borrow_mut(), |all| {
                let alike = pod.replica_key();
                all.entry(alike).or_insert_with(|| Framework::new(pod, &self.index.scheduler))
            })
        } else {
            self.filters_of_next.borrow_mut()
        };
        filters.set_request(&pod.info.request);
        filters.set_node(&trial.node.indexed.info, &trial.gone);
        filters
    }

    /// Works out the verdict from admission, the scheduler's filters, preemption and the kubelet's own checks.
    pub fn evaluate(&self, trial: &Trial<'a>) -> NodeOutcome<'a> {
        let (node, request) = (trial.node, &trial.pod.info.request);
        let mut filters = self.filters(trial);
        let headroom = filters.headroom().clone();
        if !node.needs_pod() {
            let verdict = if node.eligible { Verdict::Excluded } else { Verdict::NotEligible };
            return NodeOutcome { node, verdict, reasons: Reasons::default(), request, headroom, evicts: false };
        }

        let filtered = filters.run();
        let mut reasons = if trial.is_pending { Reasons::default() } else { self.refusals.on(node, trial.pod) };
        reasons.add_all(filtered.reasons);
        let spec = self.spec(trial);
        let must_preempt = !reasons.is_empty();
        let may_preempt = if self.bypasses_scheduler() { kubelet::is_critical(spec) } else { !spec.never_preempts() };
        let could_preempt = must_preempt && may_preempt && reasons.are_resolvable_by_eviction();
        let mut evicts = could_preempt && preemption::can_preempt(&mut filters, &node.indexed.info, &trial.gone);
        drop(filters);

        let has_unknown_priority = self.next.has_unknown_priority && !trial.is_pending;
        let mut is_placed = !must_preempt || evicts || (could_preempt && has_unknown_priority);
        if self.crowded_out.contains(node.name()) {
            reasons.add(Reason::PodAffinity);
            (is_placed, evicts) = (false, false);
        }
        if is_placed && !has_unknown_priority && kubelet::refusal(node.node, spec).is_some() {
            reasons.add(Reason::KubeletRejected);
            is_placed = false;
        }

        let verdict = if !is_placed {
            Verdict::Blocked
        } else if filtered.has_unknown || !self.next.doubts.is_empty() || self.doubt(trial, must_preempt).is_some() {
            Verdict::Unknown
        } else if must_preempt {
            Verdict::Preempts
        } else {
            Verdict::Fits
        };
        NodeOutcome { node, verdict, reasons, request, headroom, evicts }
    }

    fn spec(&self, trial: &Trial<'a>) -> &'a PodSpec {
        trial.pod.daemon.as_ref().map_or(&self.next.spec, |daemon| &daemon.spec)
    }

    /// A pod with `spec.nodeName` is never scheduled, and goes straight to the kubelet.
    fn bypasses_scheduler(&self) -> bool {
        self.next.spec.placement.node_name.is_some()
    }

    pub fn queue(&self) -> &[Replicas<'a>] {
        self.queue.get_or_init(|| rivals::queue(self.inputs.cluster, self.next))
    }

    pub fn winning_rival(&self, trial: &Trial<'a>, cordoned: bool, queue: &[Replicas<'a>]) -> Option<&'a Pod> {
        self.gap(trial, cordoned).winning_rival(trial.pod, self.next, queue)
    }

    pub fn gap<'t>(&self, trial: &'t Trial<'a>, cordoned: bool) -> Gap<'t, 'a> {
        let (node, release) = (trial.node, self.daemonset.release);
        Gap { node, gone: &trial.gone, cordoned: cordoned || node.node.cordoned, is_room_new: false, release }
    }

    /// Returns something not modelled that could overturn the verdict on this node. The filters report their own
    /// doubts.
    fn doubt(&self, trial: &Trial<'a>, must_preempt: bool) -> Option<String> {
        let node = trial.node;
        if node.has_unreadable_pod {
            return Some("an unreadable pod on the node".into());
        }
        if let Some(sysctl) = self.unsafe_sysctl
            && !self.daemonset.has_run_with_its_sysctls(node)
        {
            return Some(format!("whether the kubelet allows the unsafe sysctl {sysctl}"));
        }
        if !must_preempt {
            return None;
        }
        if self.bypasses_scheduler() {
            return Some("preemption by the kubelet".into());
        }
        // Selecting victims is expensive, so it is done only where a static pod could be a victim.
        if node.lowest_static_pod_priority? >= trial.pod.info.priority {
            return None;
        }
        let victim = self.select_victims(trial).into_iter().find(|victim| victim.info.is_static)?;
        Some(format!("preemption of the static pod {}, which keeps running", victim.key))
    }

    /// Lists what makes the verdict unknown: the doubts about the pod, and the first doubt about this node.
    pub fn doubts(&self, trial: &Trial<'a>, must_preempt: bool) -> Vec<String> {
        let of_filters = self.filters(trial).unknowns().first().map(ToString::to_string);
        self.next.doubts.iter().cloned().chain(self.doubt(trial, must_preempt).or(of_filters)).collect()
    }

    pub fn select_victims(&self, trial: &Trial<'a>) -> Vec<&'a Pod> {
        let info = &trial.node.indexed.info;
        preemption::select_victims(&mut self.filters(trial), &self.index.scheduler, info, &trial.gone)
            .unwrap_or_default()
    }

    /// Explains an outcome in words, with one entry for each obstacle or doubt.
    pub fn details(&self, trial: &Trial<'a>, outcome: &NodeOutcome<'a>) -> Vec<String> {
        let node = trial.node;
        if node.paced {
            return vec!["held back by pace".into()];
        }
        if !node.eligible {
            return mismatch(&self.daemonset.placement, node.node).iter().map(ToString::to_string).collect();
        }
        if !node.needs_pod() {
            return vec![format!("the node is {}", node.state)];
        }
        let mut details = Vec::new();
        for obstacle in self.filters(trial).obstacles() {
            match obstacle {
                // The node is eligible, so the template matches it, and the mismatch must come from admission.
                Obstacle::Mismatch(why) => details.push(format!("admission adds the {why}")),
                _ => details.push(obstacle.to_string()),
            }
        }
        if self.crowded_out.contains(node.name()) {
            details.push("its anti-affinity to itself leaves this domain to another node's pod".into());
        }
        if outcome.reasons.contains(Reason::KubeletRejected) {
            details.extend(kubelet::refusal(node.node, self.spec(trial)).map(String::from));
        }
        if outcome.verdict == Verdict::Unknown {
            let doubts = self.doubts(trial, !outcome.reasons.is_empty());
            details.extend(doubts.iter().map(|doubt| format!("not modelled: {doubt}")));
        }
        details
    }
}

//! Works out why a node has no running pod of a DaemonSet, and since when.
//!
//! Causes come from our own model, because the scheduler's wording changes between patch releases. Its answer is
//! used only as a cross-check.

use std::time::Duration;

use crate::{
    history::{AnalysisMemory, Clock, History},
    kubernetes::{
        kubelet,
        node_matching::mismatch,
        releases::Feature,
        scheduler::{Framework, Obstacle, SchedulerCache},
    },
    model::*,
    predict::{DaemonSetInfo, DaemonSetNode, Judge},
};

/// A Pending pod, or a node without a live pod.
pub struct Absence<'a> {
    pub node: &'a DaemonSetNode<'a>,
    pub pod: Option<DaemonPod<'a>>,
    pub reason: Reason,
    /// Why the kubelet rejected the last pod on this node.
    rejection: Option<&'a Text>,
    /// For an unbound pod, what would be left of the node's resources once the pod was bound.
    headroom: Option<Resources>,
    /// Since when the node has been uncovered. Only the node's primary absence has it, and only if it may raise an
    /// alert.
    pub uncovered_since: Option<Time>,
}

/// Runs the scheduler's filters for pods that exist. Most of a DaemonSet's pods have the same spec and labels, and
/// those share one prepared `Framework`.
pub struct PodFilters<'a> {
    cache: &'a SchedulerCache<'a>,
    by_info_and_labels: HashMap<ReplicaKey, Framework<'a>>,
}

impl<'a> PodFilters<'a> {
    pub fn new(cache: &'a SchedulerCache<'a>) -> Self {
        PodFilters { cache, by_info_and_labels: HashMap::default() }
    }

    /// Returns the filters for `pod`, set up for `node` as if the pod were not on it.
    pub(super) fn on_node(&mut self, pod: &'a Pod, node: &DaemonSetNode<'a>) -> &mut Framework<'a> {
        let alike = pod.replica_key();
        let framework = self.by_info_and_labels.entry(alike).or_insert_with(|| Framework::new(pod, self.cache));
        framework.set_node(&node.indexed.info, &[pod]);
        framework
    }
}

/// Returns the DaemonSet's absences in the order of the nodes. Timers and refusals that still apply are stored in
/// `memory` for the next analysis.
pub fn absences<'a>(judge: &Judge<'a>, filters: &mut PodFilters<'a>, memory: &mut AnalysisMemory) -> Vec<Absence<'a>> {
    let &Judge { inputs, daemonset, .. } = judge;
    let timers = UncoveredTimers {
        previous: inputs.history.last_analysis(),
        is_watching: inputs.history.is_watching,
        clock: &inputs.clock,
        node_grace: inputs.settings.node_grace,
    };
    let mut found = Vec::new();
    for node in &daemonset.nodes {
        let first_of_node = found.len();
        let absence = |pod, reason, headroom| {
            let rejection = last_rejection(inputs.history, daemonset, node);
            Absence { node, pod, reason, rejection, headroom, uncovered_since: None }
        };
        for pod in node.live_pods().filter(|pod| pod.phase == Phase::Pending) {
            if pod.bound {
                found.push(absence(Some(pod), why_pending(node, pod, Reasons::default()), None));
            } else {
                let framework = filters.on_node(pod.pod, node);
                let reason = why_pending(node, pod, framework.run().reasons);
                found.push(absence(Some(pod), reason, Some(framework.headroom().clone())));
            }
        }

        let is_expected = node.eligible || node.paced || (daemonset.expects_all_nodes && node.state.can_run_pods());
        if !is_expected {
            continue;
        }
        // An unreadable pod might be this DaemonSet's own.
        if !node.has_live_pod() && !node.has_unreadable_pod {
            found.push(absence(None, why_missing(inputs.history, daemonset, judge, node), None));
        }
        if let Some(primary) = found[first_of_node..].iter_mut().min_by_key(|absence| absence.reason)
            && !node.is_covered()
        {
            primary.uncovered_since = timers.since(daemonset, primary, memory);
        }
    }

    if let Some(refusal) = daemonset.refusal
        && found.iter().any(|absence| matches!(absence.reason, Reason::Quota | Reason::Admission))
    {
        memory.refusals.insert(daemonset.uid, refusal.clone());
    }
    found
}

/// Picks the reason for a Pending pod. `failed_filters` is empty if the pod is bound.
fn why_pending(node: &DaemonSetNode, pod: DaemonPod, failed_filters: Reasons) -> Reason {
    let trouble = pod.daemon.trouble.as_deref();
    if node.state == NodeState::Virtual {
        Reason::VirtualNode
    } else if node.state == NodeState::Dead {
        Reason::NodeNotReady
    } else if trouble == Some(&Trouble::Gated) {
        Reason::Gated
    } else if pod.nominated
        && (!failed_filters.is_empty() || node.info.pods.iter().any(|other| other.preempted && other.occupies_node()))
    {
        // Nomination alone does not prove preemption, since a pod is also nominated while it waits for a volume.
        Reason::Preempting
    } else if !pod.bound {
        failed_filters.first().unwrap_or(Reason::Unknown)
    } else if let Some(Trouble::Container(container)) = trouble {
        kubelet::reason_for_waiting(&container.waiting_reason)
    } else {
        Reason::Starting
    }
}

fn why_missing<'a>(
    history: &History,
    daemonset: &DaemonSetInfo,
    judge: &Judge<'a>,
    node: &'a DaemonSetNode<'a>,
) -> Reason {
    if node.paced {
        return Reason::Paced;
    }
    if !node.eligible {
        return Reason::NotEligible;
    }
    if last_rejection(history, daemonset, node).is_some() {
        return Reason::KubeletRejected;
    }
    if !node.own_pods.is_empty() {
        // The controller waits for the previous pod to go, and has not tried to create a new one.
        return Reason::NotCreated;
    }
    if let Some(refusal) = daemonset.refusal {
        return refusal.cause.reason();
    }
    // Admission checks quotas last, so if both apply, the controller gets the other refusal.
    let predicted = judge.outcome(node).reasons;
    let refusal = [Reason::Admission, Reason::Quota].into_iter().find(|refusal| predicted.contains(*refusal));
    refusal.unwrap_or(Reason::NotCreated)
}

fn last_rejection<'a>(history: &'a History, daemonset: &DaemonSet, node: &DaemonSetNode<'a>) -> Option<&'a Text> {
    let of_present_pods = node.own_pods.iter().find_map(|pod| kubelet::rejection(pod.daemon));
    of_present_pods.or_else(|| history.rejections.get(&(daemonset.uid, node.name().clone())))
}

/// Whether a pod's absence for this reason may raise an alert on a node in this state.
pub(super) fn may_alert(state: NodeState, reason: Reason) -> bool {
    match state {
        NodeState::Healthy => true,
        // The pod that does not fit may be the network agent that would make the node ready.
        NodeState::Unready => reason.is_lack_of_room(),
        NodeState::New | NodeState::Draining | NodeState::Dead | NodeState::Virtual => false,
    }
}

struct UncoveredTimers<'a> {
    previous: Option<&'a AnalysisMemory>,
    is_watching: bool,
    clock: &'a Clock,
    node_grace: Duration,
}

impl UncoveredTimers<'_> {
    /// Returns since when the node has been uncovered, or `None` if this absence may raise no alert.
    fn since(&self, daemonset: &DaemonSetInfo, absence: &Absence, memory: &mut AnalysisMemory) -> Option<Time> {
        let on_node = (daemonset.uid, absence.node.name().clone());
        let previous_since = self.previous.and_then(|previous| previous.uncovered.get(&on_node)).copied();
        if !may_alert(absence.node.state, absence.reason) {
            // A node that flaps between Ready and NotReady keeps its timer.
            if let Some(since) = previous_since
                && absence.node.state == NodeState::Unready
            {
                memory.uncovered.insert(on_node, since);
            }
            return None;
        }
        let since = match previous_since {
            Some(since) => since,
            None if self.previous.is_some() => self.clock.now,
            None => self.since_by_timestamps(daemonset, absence),
        };
        memory.uncovered.insert(on_node, since);
        Some(since)
    }

    /// Estimates from the objects' timestamps when the absence began. The first analysis needs this, having no timers
    /// yet.
    fn since_by_timestamps(&self, daemonset: &DaemonSetInfo, absence: &Absence) -> Time {
        let now = self.clock.now;
        let pods = absence.node.own_pods.iter().filter(|pod| pod.deletion.is_none());
        let down_since = |pod: &DaemonPod| {
            let ended = if pod.is_terminal() { pod.daemon.ready_changed } else { Time::default() };
            pod.daemon.created.max(ended)
        };
        let began = match (pods.map(down_since).min(), daemonset.refusal) {
            (Some(since), _) => since,
            (None, Some(refusal)) if absence.reason.blocks() => refusal.first,
            // This may be just the moment between two pods. The following analyses will show whether it lasts.
            (None, _) if self.is_watching => now,
            (None, _) => wanted_since(daemonset, absence.node).unwrap_or(now),
        };
        began.max(absence.node.node.settles_at(now, self.node_grace)).min(now)
    }
}

/// Since when the controller has had reason to create a pod on a node that has none.
fn wanted_since(daemonset: &DaemonSetInfo, node: &DaemonSetNode) -> Option<Time> {
    let revised = daemonset.revisions.current.map(|revision| revision.created);
    let last_deletion = node.own_pods.iter().filter_map(|pod| pod.deletion).max();
    [Some(daemonset.created), revised, last_deletion]
        .into_iter()
        .flatten()
        .filter(|time| *time != Time::default())
        .max()
}

impl<'a> Absence<'a> {
    /// The reason under which the node counts as uncovered. While the kubelet rejects pod after pod, each new pod
    /// passes through transient reasons such as `starting`, and those are reported as `kubelet_rejected` too.
    pub fn lasting_reason(&self) -> Reason {
        let is_looping = self.reason.is_transient() && self.node.eligible && self.rejection.is_some();
        if is_looping { Reason::KubeletRejected } else { self.reason }
    }

    /// Whether the pod is Pending because an init container keeps failing.
    pub(super) fn is_crashing(&self) -> bool {
        self.pod.is_some_and(|pod| pod.daemon.last_crash().is_some())
    }

    pub(super) fn shortfalls(&self) -> impl Iterator<Item = Amount<'_>> {
        self.headroom.iter().zip(&self.pod).flat_map(|(headroom, pod)| headroom.shortfalls(&pod.info.request))
    }

    /// The terminating pods that a nominated pod waits for.
    pub(super) fn awaited_victims(&self) -> Vec<&'a Pod> {
        let (Reason::Preempting, Some(own)) = (self.reason, self.pod) else { return Vec::new() };
        let terminating = self.node.info.pods.iter().filter(|pod| pod.occupies_node() && pod.deletion.is_some());
        terminating.filter(|pod| pod.info.priority < own.info.priority).collect()
    }

    /// Explains the absence in words, for example by naming the awaited victims or quoting a refusal.
    pub fn details(&self, daemonset: &DaemonSetInfo, judge: &Judge, filters: &mut PodFilters<'a>) -> Vec<String> {
        let node = self.node.node;
        let mut details: Vec<String> = match self.lasting_reason() {
            Reason::Preempting => {
                let describe = |victim: &Pod| {
                    let deadline = victim.deletion.unwrap_or_default();
                    format!("waits for {}, whose grace period ends at {deadline}", victim.key)
                };
                self.awaited_victims().into_iter().map(describe).collect()
            }
            Reason::Quota | Reason::Admission => match daemonset.refusal {
                Some(refusal) => vec![refusal.message.to_string()],
                None => judge.objections(),
            },
            Reason::KubeletRejected => self.rejection.iter().map(|why| format!("the kubelet says {why}")).collect(),
            Reason::NotEligible => mismatch(&daemonset.placement, node).iter().map(ToString::to_string).collect(),
            Reason::Gated => vec!["the pod has scheduling gates".into()],
            _ => self.details_of_pod(daemonset, filters),
        };
        if self.pod.is_some_and(|pod| pod.bound) && node.labels.has(kubelet::OS_LABEL, "windows") {
            details.push("this is a Windows node; a Linux DaemonSet needs the selector kubernetes.io/os=linux".into());
        }
        details
    }

    fn details_of_pod(&self, daemonset: &DaemonSetInfo, filters: &mut PodFilters<'a>) -> Vec<String> {
        let Some(pod) = self.pod else { return Vec::new() };
        match pod.daemon.trouble.as_deref() {
            Some(Trouble::Container(container)) => vec![container.to_string()],
            Some(Trouble::Unschedulable { message, .. }) if self.reason == Reason::Unknown => {
                vec![format!("the scheduler says: {message}")]
            }
            _ if pod.bound => Vec::new(),
            _ if pod.nominated && self.reason == Reason::Unknown => {
                let may_be_volume = daemonset.release.has(Feature::NominatedNodeNameForExpectation);
                vec![format!(
                    "it has its room, and waits to be bound{}",
                    if may_be_volume { ", as for a volume" } else { "" }
                )]
            }
            _ => {
                // If the pod's selector or tolerations rule the node out, only that is shown. Otherwise only the other
                // obstacles are.
                let is_about_mismatch = self.reason == Reason::NodeMismatch;
                let mut obstacles = filters.on_node(pod.pod, self.node).obstacles();
                obstacles.retain(|obstacle| matches!(obstacle, Obstacle::Mismatch(_)) == is_about_mismatch);
                obstacles.iter().map(ToString::to_string).collect()
            }
        }
    }
}

#[cfg(test)]
mod tests;

//! Everything that the Report says about one DaemonSet.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{
    absence::{Absence, PodFilters, absences, may_alert},
    affected::Affected,
    control_plane::{ControlPlaneOutage, control_plane_outage},
    coverage,
    drift::Drift,
    failures::{FailureTimeouts, failures, spread},
    headroom::{smallest_headroom, tight_limiting_node},
    health::unhealthy_pods,
    lately::{eviction_loops, herd_by_timestamps},
    mismatches,
    network::nodes_without_network,
    placement::{misscheduled, why_nowhere},
    requests::Requests,
    rollout::{AVAILABILITY_TIMEOUT, Rollout},
};
use crate::{
    history::{AnalysisMemory, PreemptionCounts, StartCounts},
    model::*,
    predict::{Inputs, Judge, NodeOutcome, NodeVerdict},
};

const WORST_NODES: usize = 20;

/// The result of one analysis for one DaemonSet.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct DaemonSetReport {
    #[serde(skip)]
    pub uid: Uid,
    pub namespace: Text,
    pub name: Text,
    pub strategy: &'static str,
    pub priority_class: Text,
    pub priority: i32,
    pub severity_override: Option<Severity>,
    /// The DaemonSet's labels that are on the allow-list.
    pub labels: Labels,
    pub eligible: usize,
    pub verdicts: BTreeMap<Verdict, usize>,
    /// `None` if there is no node to measure, or if one of the nodes has a pod that cannot be decoded.
    pub headroom: Option<Resources>,
    pub headroom_by_nodepool: BTreeMap<Text, Resources>,
    /// The worst nodes on which the next pod does not simply fit.
    pub worst_nodes: Vec<NodeVerdict>,
    #[serde(skip)]
    pub pod_headroom: Vec<(Text, Resources)>,
    pub pending: BTreeMap<Reason, usize>,
    pub missing: BTreeMap<Reason, usize>,
    pub uncovered: BTreeMap<Reason, Affected>,
    /// Started pods that are not Ready, on any node.
    pub unhealthy_pods: BTreeMap<Reason, usize>,
    /// Nodes that may raise alerts, and whose pod has started and does not work.
    pub unhealthy: BTreeMap<Reason, Affected>,
    /// Pods that are Ready now but have crashed recently, and raise no alert so far.
    pub restarting_pods: usize,
    /// Nodes that stay NotReady because this network agent does not work on them.
    pub nodes_not_ready: Affected,
    /// On all of `nodes_not_ready` the pod is merely starting, as after a reboot.
    #[serde(skip)]
    pub is_starting_where_not_ready: bool,
    pub misscheduled_pods: usize,
    /// The positions of the nodes that have a problem, but raise no alert because of their state.
    #[serde(skip)]
    pub held_back: Vec<usize>,
    /// Nodes that have a running pod, but on which its replacement would be blocked.
    pub next_pod_blocked: BTreeMap<Reason, Affected>,
    /// How many nodes run a workload pod of a higher priority than the next pod.
    pub outranked_nodes: usize,
    /// On how many nodes a workload pod can displace the DaemonSet's pod. See [`is_contested`].
    pub contested_nodes: usize,
    /// For CPU and for memory: the node with the least headroom, and how many other nodes tie with it. `None` unless
    /// that headroom is under a tenth of the node's allocatable.
    #[serde(skip)]
    pub limiting_nodes: [Option<(Text, usize)>; 2],
    pub prediction_mismatches: usize,
    pub requests: Requests,
    pub drift: Option<Drift>,
    pub vpa: Option<Key>,
    /// The autoscaler or webhook that sets the pods' requests, overriding the template.
    pub sized_by: Option<String>,
    pub rollout: Rollout,
    /// Nodes on which the rollout has replaced a working pod with a failing one, unless it has stopped by itself.
    pub revision_failing: Affected,
    /// On how many nodes the kubelet has repeatedly evicted or rejected the pod in the last hour.
    pub eviction_loops: usize,
    /// The controller has not observed the DaemonSet's latest generation.
    #[serde(skip)]
    pub awaits_controller: bool,
    /// Set if the scheduler or the controller seems to be down, judging by this DaemonSet.
    #[serde(skip)]
    pub control_plane_outage: Option<ControlPlaneOutage>,
    /// If the DaemonSet runs on no node, the selector or taint that keeps it off.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub runs_nowhere: Option<String>,
    #[serde(skip)]
    pub starts: StartCounts,
    #[serde(skip)]
    pub preemptions: PreemptionCounts,
}

impl DaemonSetReport {
    pub fn key(&self) -> Key {
        Key { namespace: self.namespace.clone(), name: self.name.clone() }
    }

    pub fn nodes(&self, verdict: Verdict) -> usize {
        self.verdicts.get(&verdict).copied().unwrap_or(0)
    }

    /// Analyses one DaemonSet. Timers that keep running are stored in `memory` for the next analysis.
    pub fn new(judge: &Judge, memory: &mut AnalysisMemory) -> Self {
        let &Judge { inputs, index, daemonset, next, .. } = judge;
        let outcomes = judge.outcomes();
        let Inputs { cluster, history, settings, clock } = inputs;
        let mut filters = PodFilters::new(&index.scheduler);
        let absences = absences(judge, &mut filters, memory);
        let mut disagreements = mismatches::refused_by_scheduler(&absences, judge, &mut filters);
        disagreements.extend(mismatches::bound_without_room(history, daemonset, &mut filters, clock.now));

        let observed = daemonset.newest_pod(|pod| pod.is_running());
        let requests = Requests::new(&daemonset.template, next, observed.map(|pod| &pod.pod.info.request));
        let largest_non_herd = settings.thresholds.herd_min_pods - 1;
        let mut starts = history.starts.of_daemonset(daemonset.uid, daemonset.budget(), largest_non_herd, clock.now);
        if !history.is_watching {
            starts.herd = starts.herd.max(herd_by_timestamps(inputs, daemonset));
        }
        if let Some(expiry) = starts.expires {
            clock.wake_at(expiry);
        }
        let preemptions =
            history.preemptions.of_daemonset(daemonset.uid, settings.thresholds.preemption_window, clock.now);
        if let Some(expiry) = preemptions.expires {
            clock.wake_at(expiry);
        }
        let unhealthy = unhealthy_pods(inputs, daemonset, memory);
        let without_network =
            if daemonset.template.is_network_agent { nodes_without_network(inputs, index) } else { Vec::new() };
        let (headroom, headroom_by_nodepool) = smallest_headroom(&index.pools, outcomes);
        let worst = worst_outcomes(outcomes);
        let outranked = daemonset
            .eligible_nodes()
            .filter(|node| node.needs_pod() && node.highest_workload_priority > Some(next.priority()));
        let rollout = Rollout::of(daemonset, &absences, history.last_analysis(), clock, memory);
        // There is no recovery period, since a pod that is Ready again must not keep counting towards a critical alert.
        let leeway = FailureTimeouts { to_start: AVAILABILITY_TIMEOUT, to_recover: std::time::Duration::ZERO };
        let failures = failures(inputs, daemonset, &absences, leeway, memory);

        let mut report = DaemonSetReport {
            uid: daemonset.uid,
            namespace: daemonset.key.namespace.clone(),
            name: daemonset.key.name.clone(),
            strategy: daemonset.strategy.name(),
            priority_class: next.spec.priority_class.clone(),
            priority: next.priority(),
            severity_override: daemonset.severity,
            labels: daemonset.labels.filtered(|key| settings.daemonset_labels.iter().any(|allowed| allowed == key)),
            eligible: daemonset.eligible,
            verdicts: judge.count_verdicts(),
            headroom,
            headroom_by_nodepool,
            worst_nodes: worst.iter().take(WORST_NODES).map(|outcome| judge.describe(outcome)).collect(),
            pod_headroom: if settings.all_pod_headroom {
                pod_headroom(outcomes.iter())
            } else {
                pod_headroom(worst.iter().take(WORST_NODES).copied())
            },
            pending: BTreeMap::new(),
            missing: BTreeMap::new(),
            uncovered: coverage::uncovered(index, daemonset, &absences),
            unhealthy_pods: BTreeMap::new(),
            unhealthy: coverage::unhealthy(index, daemonset, &unhealthy),
            restarting_pods: unhealthy.iter().filter(|entry| entry.pod.daemon.ready && entry.since.is_none()).count(),
            nodes_not_ready: coverage::nodes_not_ready(inputs, index, daemonset, &without_network, memory),
            is_starting_where_not_ready: coverage::is_only_starting(daemonset, &without_network, &absences, &unhealthy),
            misscheduled_pods: misscheduled(daemonset).map(|(node, _)| node.live_pods().count()).sum(),
            held_back: coverage::held_back(&absences, &unhealthy, outcomes),
            next_pod_blocked: next_pod_blocked(&worst),
            outranked_nodes: outranked.count(),
            contested_nodes: outcomes.iter().filter(|outcome| is_contested(judge, outcome)).count(),
            limiting_nodes: [CPU, MEMORY].map(|resource| tight_limiting_node(outcomes, resource)),
            prediction_mismatches: mismatches::count_lasting(&disagreements, history.last_analysis(), clock, memory),
            drift: observed
                .map(|pod| Drift::of(&cluster.limit_ranges, history, daemonset, next, pod, &requests.planning)),
            requests,
            vpa: next.vpa().cloned(),
            sized_by: next.sizer.as_ref().map(ToString::to_string),
            revision_failing: spread(inputs, daemonset, &failures, &rollout),
            rollout,
            eviction_loops: eviction_loops(inputs, daemonset).len(),
            awaits_controller: daemonset.awaits_controller(),
            control_plane_outage: control_plane_outage(inputs, daemonset, &absences),
            runs_nowhere: why_nowhere(daemonset),
            starts,
            preemptions,
        };
        report.count_absences(&absences);
        for pod in unhealthy.iter().filter(|entry| !entry.pod.daemon.ready) {
            *report.unhealthy_pods.entry(pod.reason).or_default() += 1;
        }
        report.count_pods_without_node(cluster, daemonset.pods_without_node);
        report
    }

    fn count_absences(&mut self, absences: &[Absence]) {
        for absence in absences {
            let counts = if absence.pod.is_some() { &mut self.pending } else { &mut self.missing };
            *counts.entry(absence.reason).or_default() += 1;
        }
    }

    fn count_pods_without_node(&mut self, cluster: &Cluster, pods: &[DaemonPod]) {
        for pod in pods.iter().filter(|pod| pod.is_live() && pod.phase == Phase::Pending) {
            let is_unreadable = cluster.unreadable(Kind::Node, &Key::new("", &pod.node)).is_some();
            let reason = if is_unreadable { Reason::Unknown } else { Reason::NodeMismatch };
            *self.pending.entry(reason).or_default() += 1;
        }
    }
}

/// Whether a workload pod can displace the DaemonSet's running pod on the node. A queued pod can take its room when it
/// is next replaced, and a pod of higher priority can preempt it at any time.
pub fn is_contested<'a>(judge: &Judge<'a>, outcome: &NodeOutcome<'a>) -> bool {
    let node = outcome.node;
    let is_outranked = node.highest_ordinary_priority > Some(judge.next.priority());
    let is_at_risk = is_outranked || (outcome.verdict == Verdict::Fits && judge.has_queued_rival(node));
    is_at_risk && node.state == NodeState::Healthy && node.is_covered()
}

/// Returns the outcomes that are blocked, preempt or are unknown, worst first.
fn worst_outcomes<'o, 'a>(outcomes: &'o [NodeOutcome<'a>]) -> Vec<&'o NodeOutcome<'a>> {
    let mut troubled: Vec<_> = outcomes.iter().filter(|outcome| outcome.verdict.is_trouble()).collect();
    troubled.sort_by_cached_key(|outcome| outcome.rank());
    troubled
}

fn pod_headroom<'o, 'a: 'o>(outcomes: impl Iterator<Item = &'o NodeOutcome<'a>>) -> Vec<(Text, Resources)> {
    let known = outcomes.filter(|outcome| outcome.node.needs_pod() && !outcome.node.has_unreadable_pod);
    known.map(|outcome| (outcome.node.name().clone(), outcome.headroom.clone())).collect()
}

fn next_pod_blocked(worst: &[&NodeOutcome]) -> BTreeMap<Reason, Affected> {
    let mut by_reason = BTreeMap::<Reason, Affected>::new();
    for NodeOutcome { node, verdict, reasons, request, headroom, .. } in worst {
        if *verdict == Verdict::Blocked
            && node.is_covered()
            && let Some(reason) = reasons.first()
            && may_alert(node.state, reason)
        {
            let affected = by_reason.entry(reason).or_default();
            affected.add_node(node.name());
            affected.add_shortfalls(headroom.shortfalls(request));
        }
    }
    by_reason
}

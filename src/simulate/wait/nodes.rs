//! Works out which stage the rollout has reached on each node, and how long the node has been in that stage.

use std::time::Duration;

use super::progress::WaitOptions;
use crate::{
    model::*,
    predict::{DaemonSetInfo, DaemonSetNode, Inputs},
    report::{absence::Absence, failures::Failure},
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Stage {
    /// The node still has the old pod, or `pace` is holding it back.
    Outdated,
    /// The old pod is terminating, or the new one is being created, scheduled or started.
    Replacing,
    LacksRoom,
    /// The new pod cannot be created or scheduled, for a reason other than a shortage of resources.
    Blocked(Reason),
    Failing,
    /// The new pod is available. A change in any field makes this a different stage, which restarts the soak.
    Available {
        pod: Uid,
        restarts: u32,
        ready_changed: Time,
    },
}

/// For each node by name, its stage and when it entered that stage.
pub(super) type Timers = HashMap<Text, (Stage, Time)>;

pub(super) struct NodeProgress<'a> {
    pub node: &'a DaemonSetNode<'a>,
    pub stage: Stage,
    /// How long the node has been in `stage`.
    pub lasted: Duration,
    /// How long the pod must stay available.
    pub soak: Duration,
    /// Whether the rollout must succeed on this node. See "Which nodes count" in docs/wait.md.
    pub counts: bool,
    pub absence: Option<&'a Absence<'a>>,
    pub failure: Option<&'a Failure<'a>>,
}

impl NodeProgress<'_> {
    pub fn is_available(&self) -> bool {
        matches!(self.stage, Stage::Available { .. })
    }

    pub fn has_soaked(&self) -> bool {
        self.is_available() && self.lasted >= self.soak
    }
}

/// The progress on each node that is eligible, or would be if it were up and not held back by `pace`. `timers` holds
/// the stages from the previous call, or `None` on the first, and is updated.
pub(super) fn survey<'a>(
    inputs: &Inputs,
    daemonset: &'a DaemonSetInfo<'a>,
    absences: &'a [Absence<'a>],
    failures: &'a [Failure<'a>],
    options: WaitOptions,
    timers: &mut Option<Timers>,
) -> Vec<NodeProgress<'a>> {
    let now = inputs.clock.now;
    let absences: HashMap<usize, &Absence> = absences.iter().map(|absence| (absence.node.position, absence)).collect();
    let failures: HashMap<usize, &Failure> = failures.iter().map(|failure| (failure.node.position, failure)).collect();
    let is_wanted = |node: &&DaemonSetNode| {
        let has_gone_down = failures.get(&node.position).is_some_and(|failure| failure.is_node_outage());
        node.eligible
            || node.paced
            || has_gone_down
            || (!node.own_pods.is_empty() && daemonset.is_eligible_once_recovered(node))
    };
    let mut nodes = Vec::new();
    for node in daemonset.nodes.iter().filter(is_wanted) {
        let (absence, failure) = (absences.get(&node.position).copied(), failures.get(&node.position).copied());
        let new_pod = node.live_pods().find(|pod| daemonset.is_current(*pod));
        let stage = stage(daemonset, node, new_pod, absence, failure);
        let since = match (&*timers, stage, new_pod) {
            (None, Stage::Available { .. }, Some(pod)) => available_since(daemonset, pod).min(now),
            (Some(timers), ..) => timers.get(node.name()).filter(|timer| timer.0 == stage).map_or(now, |timer| timer.1),
            _ => now,
        };
        let counts = failure.is_some_and(Failure::is_node_outage) || counts(inputs, node, new_pod);
        let soak = new_pod.map_or(options.soak, |pod| soak_of(pod, options));
        nodes.push(NodeProgress { node, stage, lasted: now - since, soak, counts, absence, failure });
    }

    // New nodes normally do not count. But until the pod is available on a node that does, Ready new nodes count too,
    // since they may be all that the cluster has, or all that the rollout has reached.
    if !nodes.iter().any(|progress| progress.counts && progress.is_available()) {
        for progress in nodes.iter_mut().filter(|progress| progress.node.eligible || progress.node.paced) {
            let node = progress.node;
            progress.counts |= node.state == NodeState::New && node.node.readiness == Readiness::Ready;
        }
    }
    let timer = |progress: &NodeProgress| (progress.node.name().clone(), (progress.stage, now - progress.lasted));
    *timers = Some(nodes.iter().map(timer).collect());
    nodes
}

fn stage(
    daemonset: &DaemonSetInfo,
    node: &DaemonSetNode,
    new_pod: Option<DaemonPod>,
    absence: Option<&Absence>,
    failure: Option<&Failure>,
) -> Stage {
    if failure.is_some_and(Failure::is_down) {
        return Stage::Failing;
    }
    // If the kubelet has stopped reporting, its pods' status is stale, and Ready proves nothing.
    let is_heard = node.state.can_run_pods() && node.node.readiness != Readiness::Unknown;
    if let Some(pod) = new_pod.filter(|pod| is_heard && daemonset.is_available(*pod)) {
        let DaemonInfo { uid, restarts, ready_changed, .. } = *pod.daemon;
        return Stage::Available { pod: uid, restarts, ready_changed };
    }
    if node.paced || (new_pod.is_none() && node.has_live_pod()) {
        return Stage::Outdated;
    }
    match absence.map(Absence::lasting_reason) {
        Some(reason) if reason.is_shortage() => Stage::LacksRoom,
        Some(reason) if reason.blocks() => Stage::Blocked(reason),
        _ => Stage::Replacing,
    }
}

/// How long the pod must stay available. After two or more restarts, that is at least twice its average time between
/// crashes: 3 crashes in 300 s make 200 s. If that exceeds `patience`, the crashes are too rare to be a loop, and
/// `--soak` applies.
fn soak_of(pod: DaemonPod, options: WaitOptions) -> Duration {
    let Some(crash) = pod.daemon.last_crash().filter(|_| pod.daemon.restarts >= 2) else { return options.soak };
    let twice_the_average = (crash.finished_at - pod.daemon.created) * 2 / pod.daemon.restarts;
    if twice_the_average <= options.patience() { twice_the_average.max(options.soak) } else { options.soak }
}

/// Estimates when a pod became available, if that was before `wait` started. The kubelet's clock may be behind, so the
/// pod's creation time, which the API server sets, is a lower bound.
fn available_since(daemonset: &DaemonSetInfo, pod: DaemonPod) -> Time {
    let last_exit = pod.daemon.container_trouble().and_then(|container| container.last_exit.as_ref());
    let up_since =
        pod.daemon.created.max(pod.daemon.ready_changed).max(last_exit.map_or(Time(0), |exit| exit.finished_at));
    up_since + daemonset.min_ready + Time::TIMESTAMP_STEP
}

fn counts(inputs: &Inputs, node: &DaemonSetNode, new_pod: Option<DaemonPod>) -> bool {
    let is_wanted = node.eligible || node.paced;
    match node.state {
        NodeState::Healthy | NodeState::Unready => is_wanted,
        // A node that has just become Ready again is also `New`. It counts if it got the new pod before that, since the
        // pod may have caused the outage.
        NodeState::New => {
            let has_been_there = node.node.created + inputs.settings.node_grace <= inputs.clock.now;
            is_wanted && has_been_there && new_pod.is_some_and(|pod| pod.daemon.created < node.node.readiness_since)
        }
        NodeState::Draining | NodeState::Dead | NodeState::Virtual => false,
    }
}

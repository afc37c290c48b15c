//! Checks one DaemonSet's rollout repeatedly, and keeps the timers from one check to the next.

use std::sync::Arc;

use super::{
    nodes::{Stage, Timers, survey},
    outcome::{Evidence, Judgement},
    progress::{Progress, UncountedNode, WaitOptions, WaitOutcome},
};
use crate::{
    history::{AnalysisMemory, History, SUSPECT_FOR},
    model::*,
    predict::{ClusterIndex, DaemonSetInfo, DaemonSetNode, Inputs, Judge, Settings},
    report::{
        Rollout,
        absence::{PodFilters, absences},
        failures::{FailureTimeouts, failures, spread},
        outages::lost_nodes,
    },
};

#[derive(Clone)]
pub struct Waiter {
    /// The DaemonSet as `wait` first found it. This is the template whose rollout is awaited.
    pub daemonset: DaemonSet,
    options: WaitOptions,
    /// Nodes on which events show that the old pod was failing.
    pub failed_before: HashSet<Text>,
    /// A run of `make-room` or `pace` holds the DaemonSet's Lease, or `make-room --follow` says that it is at work.
    pub is_run_active: bool,
    timers: Option<Timers>,
    /// Set while the controller cannot make progress: since when, and how many nodes were outdated then. The timer
    /// restarts if that number falls.
    standstill: Option<(Time, usize)>,
    /// [`Evidence::is_established`], as decided at the first check.
    is_established: Option<bool>,
}

/// Checks each DaemonSet once, and stores the analysis's timers in `history` for the next check.
pub fn check_all(
    waiters: &mut [Waiter],
    cluster: &Cluster,
    history: &mut History,
    settings: &Settings,
    now: Time,
) -> Vec<Progress> {
    let mut memory = AnalysisMemory::default();
    let inputs = Inputs::new(cluster, history, settings, now);
    let index = inputs.index();
    let progress = waiters.iter_mut().map(|waiter| waiter.look(&inputs, &index, &mut memory)).collect();
    history.remember(Arc::new(memory));
    progress
}

impl Waiter {
    pub fn new(daemonset: DaemonSet, options: WaitOptions) -> Waiter {
        let (failed_before, is_run_active, timers, standstill, is_established) = Default::default();
        Waiter { daemonset, options, failed_before, is_run_active, timers, standstill, is_established }
    }

    /// Resets the timers that lead to a failure, and keeps those of soaking pods. Call this when the API server cannot
    /// be reached. The controllers probably cannot reach it either, and will need time to catch up.
    pub fn reset_failure_timers(&mut self) {
        self.standstill = None;
        if let Some(timers) = &mut self.timers {
            timers.retain(|_, (stage, _)| matches!(stage, Stage::Available { .. }));
        }
    }

    fn look(&mut self, inputs: &Inputs, index: &ClusterIndex, memory: &mut AnalysisMemory) -> Progress {
        let (cluster, key) = (inputs.cluster, &self.daemonset.key);
        let open = Progress::of(key);
        if let Some(unreadable) = cluster.unreadable(Kind::DaemonSet, key) {
            return Progress { why: format!("The DaemonSet cannot be read: {}.", unreadable.error), ..open };
        }
        let superseded =
            |why: &str| Progress { outcome: Some(WaitOutcome::Superseded), why: why.into(), ..open.clone() };
        match cluster.daemonsets.get(key).filter(|live| live.uid == self.daemonset.uid && !live.deleting) {
            None => superseded("Somebody has deleted the DaemonSet."),
            Some(live) if !live.has_same_template(&self.daemonset) => {
                superseded("Somebody has changed the template again.")
            }
            Some(live) => {
                let daemonset = inputs.daemonset(index, live);
                let next = inputs.next_pod(&daemonset);
                self.look_at_nodes(&Judge::new(inputs, index, &daemonset, &next), memory)
            }
        }
    }

    fn look_at_nodes(&mut self, judge: &Judge, memory: &mut AnalysisMemory) -> Progress {
        let &Judge { inputs, index, daemonset, .. } = judge;
        let (now, options) = (inputs.clock.now, self.options);
        let absences = absences(judge, &mut PodFilters::new(&index.scheduler), memory);
        let leeway = FailureTimeouts { to_start: options.patience(), to_recover: options.soak };
        let failures = failures(inputs, daemonset, &absences, leeway, memory);
        let rollout = Rollout::of(daemonset, &absences, inputs.history.last_analysis(), &inputs.clock, memory);
        let nodes = survey(inputs, daemonset, &absences, &failures, options, &mut self.timers);

        let is_claimed = |node: &Node| node.claim.as_ref().is_some_and(|claim| claim.daemonset_key() == daemonset.key);
        let is_run_active = self.is_run_active || inputs.cluster.nodes().any(is_claimed);
        let cannot_pull = failures.iter().filter(|failure| failure.reason == Reason::ImagePull).count();
        let evidence = Evidence {
            inputs,
            daemonset,
            options,
            nodes: &nodes,
            rollout: &rollout,
            failed_before: &self.failed_before,
            is_run_active,
            is_established: *self.is_established.get_or_insert_with(|| is_established(daemonset, now)),
            is_image_missing: cannot_pull > 1 && 2 * cannot_pull > nodes.len(),
        };
        self.standstill = evidence.standstill().map(|_| match self.standstill {
            Some((since, outdated)) if rollout.outdated >= outdated => (since, outdated),
            _ => (now, rollout.outdated),
        });
        let Judgement { outcome, why, nodes: named } =
            evidence.judge(now - self.standstill.map_or(now, |(since, _)| since));

        // A node that is being removed is missing from `nodes`, because the taint that announces the removal makes it
        // ineligible. It should still be named among the nodes that do not count.
        let surveyed: HashSet<usize> = nodes.iter().map(|progress| progress.node.position).collect();
        let is_leaving = |node: &&DaemonSetNode| {
            node.node.is_being_removed() && !node.own_pods.is_empty() && !surveyed.contains(&node.position)
        };
        let uncounted =
            nodes.iter().filter(|progress| !progress.counts && !progress.has_soaked()).map(|progress| progress.node);
        let uncounted = uncounted.chain(daemonset.nodes.iter().filter(is_leaving));
        let mut lost_nodes = Vec::from_iter(lost_nodes(inputs, daemonset).map(|(node, _)| node.clone()));
        lost_nodes.sort();
        Progress {
            outcome,
            why,
            nodes: named,
            eligible: evidence.eligible(),
            updated: nodes.iter().filter(|progress| progress.is_available()).count(),
            soaked: evidence.soaked(),
            not_counted: uncounted.map(|node| UncountedNode { node: node.name().clone(), state: node.state }).collect(),
            lost_nodes,
            dropped_nodes: if outcome.is_some() { evidence.dropped_nodes() } else { 0 },
            lacks_room: nodes.iter().any(|progress| matches!(progress.stage, Stage::LacksRoom | Stage::Blocked(_))),
            is_spreading: spread(inputs, daemonset, &failures, &rollout).count > 0,
            ..Progress::of(&daemonset.key)
        }
    }
}

/// Whether the rollout finished long ago: all pods are current, and a Ready one is at least [`SUSPECT_FOR`] old. This
/// uses the pods' age because a rollback reuses a ControllerRevision, and keeps its creation time.
fn is_established(daemonset: &DaemonSetInfo, now: Time) -> bool {
    let live = || daemonset.pods.iter().filter(|pod| pod.is_live());
    !daemonset.awaits_controller()
        && live().all(|pod| daemonset.is_current(*pod))
        && live().any(|pod| pod.is_ready() && now >= pod.daemon.created + SUSPECT_FOR)
}

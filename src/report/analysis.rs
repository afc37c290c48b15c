//! Analyses a whole cluster, one DaemonSet after another, and puts the `Report` together.

use std::collections::BTreeMap;

use super::{
    alerts::{AlertEvaluator, control_plane_findings},
    cluster::{NodeReport, Report},
    daemonset::DaemonSetReport,
    headroom::{growth, node_headroom},
    last_known, notices,
    pools::{self, DaemonSetSize},
    totals::Tally,
    weaknesses::weaknesses,
};
use crate::{
    history::AnalysisMemory,
    model::*,
    predict::{ClusterIndex, IndexedNode, Inputs, Judge},
};

/// Sums over all DaemonSets for one node.
#[derive(Clone, Default)]
struct NodeTotals {
    /// How much more the DaemonSets' next pods request than their present pods.
    growth: Resources,
    blocked_daemonsets: usize,
    /// A DaemonSet has a problem here that raises no alert, because of the node's state.
    is_held_back: bool,
}

/// Returns the Report, and the timers and other state that the next analysis needs.
pub fn analyze(inputs: &Inputs, previous: Option<&Report>) -> (Report, AnalysisMemory) {
    let Inputs { cluster, history, settings, clock } = inputs;
    let index = inputs.index();
    let mut memory = AnalysisMemory::default();
    let has_unreadable_objects = cluster.all_unreadable().next().is_some();
    let (mut daemonsets, mut sizes, mut notices) = (Vec::new(), Vec::new(), Vec::new());
    let mut totals = vec![NodeTotals::default(); index.nodes.len()];
    let mut tally = Tally::new(&index);

    for ds in cluster.active_daemonsets() {
        let daemonset = inputs.daemonset(&index, ds);
        let next = inputs.next_pod(&daemonset);
        tally.add(&daemonset);
        sizes.push(DaemonSetSize::of(&daemonset, &next));
        for (node, total) in daemonset.nodes.iter().zip(&mut totals).filter(|(node, _)| node.eligible) {
            total.growth += &growth(node, next.request_on(node));
        }
        // A DaemonSet that is not reported on still takes its room on nodes and in pools.
        if !settings.reports(ds) {
            continue;
        }
        let judge = Judge::new(inputs, &index, &daemonset, &next);
        for outcome in judge.outcomes().iter().filter(|outcome| outcome.verdict == Verdict::Blocked) {
            totals[outcome.node.position].blocked_daemonsets += 1;
        }
        let mut report = DaemonSetReport::new(&judge, &mut memory);
        if has_unreadable_objects && let Some(previous) = previous {
            last_known::keep_unreadable_nodes(cluster, &daemonset, previous, &mut report);
        }
        for &position in &report.held_back {
            totals[position].is_held_back = true;
        }
        notices.extend(notices::of_daemonset(inputs, &daemonset, &report));
        daemonsets.push(report);
    }

    let mut last_known = Vec::new();
    if has_unreadable_objects && let (Some(previous), Some(timers)) = (previous, history.last_analysis()) {
        last_known = last_known::of_unreadable_daemonsets(cluster, previous);
        last_known::keep_timers(cluster, &last_known, timers, &mut memory);
    }

    let nodepools = pools::pools(inputs, &index, &sizes, &mut memory);
    notices.extend(notices::of_cluster(inputs, &index, &nodepools));
    let evaluator = AlertEvaluator {
        thresholds: &settings.thresholds,
        clock,
        previous: history.last_analysis(),
        memory: &mut memory,
    };
    let alerts = evaluator.evaluate(daemonsets.iter().chain(&last_known), &nodepools);
    let starts = history.starts.of_cluster(clock.now);
    if let Some(expiry) = starts.expires {
        clock.wake_at(expiry);
    }
    let mut held_back = BTreeMap::new();
    for (node, total) in index.nodes.iter().zip(&totals) {
        if total.is_held_back || (node.state == NodeState::Unready && node.node.lacks_network) {
            *held_back.entry(node.state).or_default() += 1;
        }
    }
    let report = Report {
        time: clock.now,
        alerts,
        control_plane: control_plane_findings(&daemonsets),
        notices,
        weaknesses: weaknesses(&daemonsets, &nodepools, &settings.thresholds),
        daemonsets,
        last_known,
        nodepools,
        totals: tally.finish(&index),
        nodes: index
            .nodes
            .iter()
            .zip(&totals)
            .map(|(node, totals)| node_report(cluster, &index, node, totals))
            .collect(),
        held_back,
        cordoned_nodes: inputs.cluster.nodes().filter(|node| node.cordoned && node.cordoned_for.is_some()).count(),
        skipped_objects: Kind::ALL.iter().map(|kind| (*kind, cluster.unreadable_of(*kind).count())).collect(),
        pool_templates: cluster.pool_templates.clone(),
        starts,
        due: clock.due(),
    };
    (report, memory)
}

fn node_report(cluster: &Cluster, index: &ClusterIndex, node: &IndexedNode, totals: &NodeTotals) -> NodeReport {
    let headroom = node_headroom(cluster, index, node, &totals.growth).map(|left| left.only(&totals.growth));
    let share = |left: &Resources, name| left.get(name) as f64 / node.node.allocatable.get(name).max(1) as f64;
    NodeReport {
        node: node.node.name.clone(),
        nodepool: index.pool_of(node).clone(),
        state: node.state,
        is_ready: node.node.readiness == Readiness::Ready,
        headroom_ratio: headroom.as_ref().map(|left| share(left, CPU).min(share(left, MEMORY))),
        headroom,
        blocked_daemonsets: totals.blocked_daemonsets,
    }
}

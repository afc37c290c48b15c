//! Declares the metrics of a DaemonSet. The registry fills in their first two labels, `namespace` and `daemonset`.

use std::collections::BTreeMap;

use super::family::{Family, Series};
use crate::{
    history::StartCause,
    model::*,
    present::labels::daemonset_labels,
    report::{Affected, DaemonSetReport, RolloutState},
};

/// Writes one series for each `wanted` reason, with 0 where `count` has no value.
fn by_reason(out: &mut Series, wanted: fn(Reason) -> bool, count: impl Fn(&Reason) -> Option<usize>) {
    for reason in Reason::ALL.iter().filter(|reason| wanted(**reason)) {
        out.count(&[reason.name()], count(reason).unwrap_or(0));
    }
}

fn shortfalls(out: &mut Series, affected: &BTreeMap<Reason, Affected>) {
    for (reason, nodes) in affected {
        out.amounts(&[reason.name()], nodes.shortfall.iter().filter(|short| short.1 > 0));
    }
}

fn since_timestamps(out: &mut Series, affected: &BTreeMap<Reason, Affected>) {
    for (reason, nodes) in affected {
        if let Some(since) = nodes.since {
            out.put(&[reason.name()], since.seconds());
        }
    }
}

pub fn by_cause(out: &mut Series, counts: [u64; 4]) {
    for (cause, count) in StartCause::ALL.iter().zip(counts) {
        out.put(&[cause.name()], count as f64);
    }
}

/// The metrics that the alerting rules read. A DaemonSet that becomes undecodable keeps their last known values, so
/// that its alerts go on firing. Its other metrics are withheld.
pub const READ_BY_ALERTS: &[&str] = &[
    "daemonset_info",
    "daemonset_nodes",
    "daemonset_next_pod_blocked_nodes",
    "daemonset_next_pod_shortfall",
    "daemonset_uncovered_nodes",
    "daemonset_uncovered_since_timestamp_seconds",
    "daemonset_uncovered_shortfall",
    "daemonset_unhealthy_nodes",
    "daemonset_unhealthy_since_timestamp_seconds",
    "daemonset_nodes_not_ready",
    "daemonset_nodes_not_ready_since_timestamp_seconds",
    "daemonset_preempted_pods_recent",
    "daemonset_preempted_daemonset_pods_recent",
    "daemonset_request",
    "daemonset_request_excess",
    "daemonset_rollout_state",
    "daemonset_rollout_budget",
    "daemonset_rollout_next_burst",
    "daemonset_rollout_outdated_nodes",
    "daemonset_rollout_stuck_nodes",
    "daemonset_revision_failing_nodes",
    "daemonset_herd_pods",
];

pub const FAMILIES: &[Family<DaemonSetReport>] = &[
    Family {
        name: "daemonset_info",
        labels: "namespace daemonset strategy priority_class severity_override",
        help: "Always 1. Each label that --daemonset-label allows is added as label_NAME.",
        series: |ds, out| {
            let labels = daemonset_labels(&ds.labels);
            let labels: Vec<_> = labels.iter().map(|(name, value)| (&**name, &**value)).collect();
            let severity = ds.severity_override.map_or("", Severity::name);
            out.put_with(&[ds.strategy, &ds.priority_class, severity], &labels, 1.0);
        },
    },
    Family {
        name: "daemonset_headroom",
        labels: "namespace daemonset nodepool resource unit",
        help: "How much the pod's request can grow and still fit on every eligible node of the pool without \
               evictions. Negative is a shortfall.",
        series: |ds, out| {
            for (pool, left) in &ds.headroom_by_nodepool {
                out.amounts(&[pool], left.iter());
            }
        },
    },
    Family {
        name: "daemonset_pod_headroom",
        labels: "namespace daemonset node resource unit",
        help: "What is left on the node once the next pod is placed. By default only for the worst 20 nodes on \
               which the verdict is not fits.",
        series: |ds, out| {
            for (node, left) in &ds.pod_headroom {
                out.amounts(&[node], left.iter());
            }
        },
    },
    Family {
        name: "daemonset_nodes",
        labels: "namespace daemonset verdict",
        help: "Nodes by what would happen to the next pod there.",
        series: |ds, out| {
            for (verdict, nodes) in &ds.verdicts {
                out.count(&[verdict.name()], *nodes);
            }
        },
    },
    Family {
        name: "daemonset_next_pod_blocked_nodes",
        labels: "namespace daemonset reason",
        help: "Nodes that may raise alerts and whose running pod could not be replaced, by the first reason.",
        series: |ds, out| by_reason(out, Reason::blocks, |reason| Some(ds.next_pod_blocked.get(reason)?.count)),
    },
    Family {
        name: "daemonset_next_pod_shortfall",
        labels: "namespace daemonset reason resource unit",
        help: "The largest shortfall on the nodes whose running pod could not be replaced. Absent if there is none.",
        series: |ds, out| shortfalls(out, &ds.next_pod_blocked),
    },
    Family {
        name: "daemonset_outranked_nodes",
        labels: "namespace daemonset",
        help: "Eligible nodes that hold a workload of higher priority than the DaemonSet's.",
        series: |ds, out| out.count(&[], ds.outranked_nodes),
    },
    Family {
        name: "daemonset_next_pod_contested_nodes",
        labels: "namespace daemonset",
        help: "Nodes on which a queued workload pod, or one of a higher priority, can displace the running pod.",
        series: |ds, out| out.count(&[], ds.contested_nodes),
    },
    Family {
        name: "daemonset_pods_pending",
        labels: "namespace daemonset reason",
        help: "Pending pods, each under the first reason that applies.",
        series: |ds, out| by_reason(out, Reason::is_pending, |reason| ds.pending.get(reason).copied()),
    },
    Family {
        name: "daemonset_pods_missing",
        labels: "namespace daemonset reason",
        help: "Nodes that should have a pod and have no live one.",
        series: |ds, out| by_reason(out, Reason::is_missing, |reason| ds.missing.get(reason).copied()),
    },
    Family {
        name: "daemonset_uncovered_nodes",
        labels: "namespace daemonset reason",
        help: "Nodes that may raise alerts and on which no pod has started.",
        series: |ds, out| {
            by_reason(out, |reason| !reason.is_unhealthy(), |reason| Some(ds.uncovered.get(reason)?.count))
        },
    },
    Family {
        name: "daemonset_uncovered_since_timestamp_seconds",
        labels: "namespace daemonset reason",
        help: "Since when the longest of those nodes has been uncovered. Absent if there is none.",
        series: |ds, out| since_timestamps(out, &ds.uncovered),
    },
    Family {
        name: "daemonset_uncovered_shortfall",
        labels: "namespace daemonset reason resource unit",
        help: "The largest shortfall of a Pending pod on those nodes. Absent if there is none.",
        series: |ds, out| shortfalls(out, &ds.uncovered),
    },
    Family {
        name: "daemonset_pods_unhealthy",
        labels: "namespace daemonset reason",
        help: "Started pods that are not Ready, by reason: oom_killed, crash_loop or not_ready.",
        series: |ds, out| by_reason(out, Reason::is_unhealthy, |reason| ds.unhealthy_pods.get(reason).copied()),
    },
    Family {
        name: "daemonset_unhealthy_nodes",
        labels: "namespace daemonset reason",
        help: "Nodes that may raise alerts and whose started pod is not Ready, or only between the crashes of a \
               lasting loop.",
        series: |ds, out| by_reason(out, Reason::is_unhealthy, |reason| Some(ds.unhealthy.get(reason)?.count)),
    },
    Family {
        name: "daemonset_unhealthy_since_timestamp_seconds",
        labels: "namespace daemonset reason",
        help: "Since when the longest of those nodes has had no working pod. Absent if there is none.",
        series: |ds, out| since_timestamps(out, &ds.unhealthy),
    },
    Family {
        name: "daemonset_pods_misscheduled",
        labels: "namespace daemonset",
        help: "Pods on Ready nodes that are no longer eligible, which will not be replaced.",
        series: |ds, out| out.count(&[], ds.misscheduled_pods),
    },
    Family {
        name: "daemonset_nodes_not_ready",
        labels: "namespace daemonset",
        help: "Nodes past their grace that stay NotReady for want of this network agent.",
        series: |ds, out| out.count(&[], ds.nodes_not_ready.count),
    },
    Family {
        name: "daemonset_nodes_not_ready_since_timestamp_seconds",
        labels: "namespace daemonset",
        help: "Since when the longest of those nodes has waited. Absent if there is none.",
        series: |ds, out| {
            if let Some(since) = ds.nodes_not_ready.since {
                out.put(&[], since.seconds());
            }
        },
    },
    Family {
        name: "daemonset_preempted_pods_total",
        labels: "namespace daemonset",
        help: "Pods that the scheduler has evicted for this DaemonSet since the exporter started.",
        series: |ds, out| out.put(&[], ds.preemptions.total as f64),
    },
    Family {
        name: "daemonset_preempted_pods_recent",
        labels: "namespace daemonset",
        help: "Pods that the scheduler has evicted for it lately: by default, in the last 10 minutes.",
        series: |ds, out| out.count(&[], ds.preemptions.recent.len()),
    },
    Family {
        name: "daemonset_preempted_daemonset_pods_recent",
        labels: "namespace daemonset",
        help: "How many of those belonged to other DaemonSets.",
        series: |ds, out| out.count(&[], ds.preemptions.recent_of_daemonsets),
    },
    Family {
        name: "daemonset_prediction_mismatches",
        labels: "namespace daemonset",
        help: "Pods for which the scheduler's answer has contradicted ours for 30 seconds.",
        series: |ds, out| out.count(&[], ds.prediction_mismatches),
    },
    Family {
        name: "daemonset_request",
        labels: "namespace daemonset basis resource unit",
        help: "The pod's effective request by basis: template, admitted, observed, next or planning.",
        series: |ds, out| {
            for (basis, request) in ds.requests.by_basis() {
                out.amounts(&[basis], request.iter());
            }
        },
    },
    Family {
        name: "daemonset_request_drift",
        labels: "namespace daemonset cause resource unit",
        help: "The observed request minus the template's, split by cause. Absent while no pod runs.",
        series: |ds, out| {
            let parts = ds.drift.iter().flat_map(|drift| &drift.parts);
            for (cause, part) in parts {
                out.amounts(&[cause.name()], part.iter());
            }
        },
    },
    Family {
        name: "daemonset_request_excess",
        labels: "namespace daemonset resource unit",
        help: "The most CPU and memory that webhooks and resizes add to the admitted request of a running pod, \
               leaving out a VPA's doing.",
        series: |ds, out| {
            if let Some(drift) = &ds.drift {
                out.amounts(&[], drift.excess.iter().take(2));
            }
        },
    },
    Family {
        name: "daemonset_request_smallest",
        labels: "namespace daemonset resource unit",
        help: "The smallest CPU and memory request of a running pod.",
        series: |ds, out| {
            if let Some(drift) = &ds.drift {
                out.amounts(&[], drift.smallest.iter().take(2));
            }
        },
    },
    Family {
        name: "daemonset_request_largest",
        labels: "namespace daemonset resource unit",
        help: "The largest CPU and memory request of a running pod.",
        series: |ds, out| {
            if let Some(drift) = &ds.drift {
                out.amounts(&[], drift.largest.iter().take(2));
            }
        },
    },
    Family {
        name: "daemonset_pods_drifted",
        labels: "namespace daemonset",
        help: "Running pods whose request differs from the template's.",
        series: |ds, out| out.count(&[], ds.drift.as_ref().map_or(0, |drift| drift.drifted_pods)),
    },
    Family {
        name: "daemonset_rollout_state",
        labels: "namespace daemonset state",
        help: "1 for one of complete, progressing, stalled and on_delete.",
        series: |ds, out| {
            for state in RolloutState::ALL {
                out.flag(&[state.name()], *state == ds.rollout.state);
            }
        },
    },
    Family {
        name: "daemonset_rollout_in_flight",
        labels: "namespace daemonset",
        help: "During a rollout or first creation, nodes whose pod is terminating, absent or not yet available.",
        series: |ds, out| out.count(&[], ds.rollout.in_flight),
    },
    Family {
        name: "daemonset_rollout_budget",
        labels: "namespace daemonset",
        help: "maxUnavailable or maxSurge as a number of pods. 0 for OnDelete.",
        series: |ds, out| out.count(&[], ds.rollout.budget),
    },
    Family {
        name: "daemonset_rollout_next_burst",
        labels: "namespace daemonset",
        help: "How many pods the controller would replace or create at once if the template changed now.",
        series: |ds, out| out.count(&[], ds.rollout.next_burst),
    },
    Family {
        name: "daemonset_rollout_updated_nodes",
        labels: "namespace daemonset",
        help: "Eligible nodes with an available pod of the current revision.",
        series: |ds, out| out.count(&[], ds.rollout.updated),
    },
    Family {
        name: "daemonset_rollout_outdated_nodes",
        labels: "namespace daemonset",
        help: "Nodes with a pod of an earlier revision.",
        series: |ds, out| out.count(&[], ds.rollout.outdated),
    },
    Family {
        name: "daemonset_rollout_stuck_nodes",
        labels: "namespace daemonset",
        help: "Nodes whose pod stays unavailable and counts against the rollout's maxUnavailable or maxSurge.",
        series: |ds, out| out.count(&[], ds.rollout.holders.len()),
    },
    Family {
        name: "daemonset_revision_failing_nodes",
        labels: "namespace daemonset",
        help: "Nodes on which a rollout has replaced a working pod with one that fails. 0 if it has stopped by itself.",
        series: |ds, out| out.count(&[], ds.revision_failing.count),
    },
    Family {
        name: "daemonset_pod_starts_total",
        labels: "namespace daemonset cause",
        help: "Pods created since the exporter started, by cause: create, scale_out, update or replace.",
        series: |ds, out| by_cause(out, ds.starts.total),
    },
    Family {
        name: "daemonset_pod_starts_recent",
        labels: "namespace daemonset cause",
        help: "Pods created in the last minute.",
        series: |ds, out| by_cause(out, ds.starts.recent),
    },
    Family {
        name: "daemonset_container_restarts_total",
        labels: "namespace daemonset",
        help: "Container restarts since the exporter started.",
        series: |ds, out| out.put(&[], ds.starts.restarts as f64),
    },
    Family {
        name: "daemonset_container_restarts_recent",
        labels: "namespace daemonset",
        help: "Pods that restarted a container in the last minute.",
        series: |ds, out| out.put(&[], ds.starts.recent_restarts as f64),
    },
    Family {
        name: "daemonset_herd_pods",
        labels: "namespace daemonset",
        help: "Nodes on which a pod started or restarted in the last minute, not counting a rolling update that \
               keeps to its maxUnavailable or maxSurge.",
        series: |ds, out| out.count(&[], ds.starts.herd),
    },
];

//! The metrics of nodes, of pools and of the cluster as a whole.

use super::{daemonsets::by_cause, family::Family};
use crate::{
    model::*,
    report::{NodeReport, Report, RolloutState, Weakness, pools::Pool},
};

pub const NODE: &[Family<NodeReport>] = &[Family {
    name: "daemonset_node_headroom",
    labels: "node nodepool resource unit",
    help: "What is free on the node, minus the growth of all eligible DaemonSets to their next request. Absent \
           for dead and virtual nodes.",
    series: |node, out| out.amounts(&[], node.headroom.iter().flat_map(Resources::iter)),
}];

pub const POOL: &[Family<Pool>] = &[
    Family {
        name: "daemonset_nodepool_overhead",
        labels: "nodepool instance_type resource unit",
        help: "What DaemonSets, at their planning request, and static pods take of a new node.",
        series: |pool, out| out.amounts(&[], pool.overhead.iter()),
    },
    Family {
        name: "daemonset_nodepool_room",
        labels: "nodepool instance_type resource unit",
        help: "What a new node has left for workloads.",
        series: |pool, out| out.amounts(&[], pool.room.iter().flat_map(Resources::iter)),
    },
    Family {
        name: "daemonset_nodepool_overhead_ratio",
        labels: "nodepool instance_type resource unit",
        help: "The overhead as a share of allocatable, for the resources of which some is taken.",
        series: |pool, out| {
            let taken = pool.overhead.iter().filter(|amount| amount.1 > 0 || matches!(amount.0, CPU | MEMORY | PODS));
            out.by_resource(&[], taken.filter_map(|amount| Some((amount.0, pool.share(amount.0)?))));
        },
    },
    Family {
        name: "daemonset_nodepool_fits",
        labels: "nodepool instance_type",
        help: "1 if a new node can hold all of its DaemonSets.",
        series: |pool, out| {
            if let Some(fits) = pool.fits {
                out.flag(&[], fits);
            }
        },
    },
    Family {
        name: "daemonset_nodepool_source",
        labels: "nodepool instance_type source",
        help: "1 for where the shape of a new node comes from: live, remembered, spec or nodepool.",
        series: |pool, out| {
            for source in TemplateSource::ALL {
                out.flag(&[source.name()], *source == pool.source);
            }
        },
    },
    Family {
        name: "daemonset_nodepool_nodes",
        labels: "nodepool instance_type",
        help: "The nodes that the pool has now.",
        series: |pool, out| out.count(&[], pool.nodes),
    },
    Family {
        name: "daemonset_nodepool_daemonsets",
        labels: "nodepool instance_type",
        help: "How many DaemonSet pods each new node starts.",
        series: |pool, out| out.count(&[], pool.daemonsets.len()),
    },
    Family {
        name: "daemonset_nodepool_devices",
        labels: "nodepool instance_type driver",
        help: "The DRA devices of a new node.",
        series: |pool, out| {
            for (driver, devices) in &pool.devices {
                out.put(&[driver], *devices as f64);
            }
        },
    },
    Family {
        name: "daemonset_nodepool_devices_left",
        labels: "nodepool instance_type driver",
        help: "The DRA devices that DaemonSets leave for workloads on a new node.",
        series: |pool, out| {
            for (driver, devices) in &pool.devices_left {
                out.put(&[driver], *devices as f64);
            }
        },
    },
];

pub const CLUSTER: &[Family<Report>] = &[
    Family {
        name: "daemonset_cluster_pod_starts_total",
        labels: "cause",
        help: "Pods of all DaemonSets created since the exporter started, also of those that are not reported.",
        series: |report, out| by_cause(out, report.starts.total),
    },
    Family {
        name: "daemonset_cluster_pod_starts_recent",
        labels: "cause",
        help: "Pods of all DaemonSets created in the last minute.",
        series: |report, out| by_cause(out, report.starts.recent),
    },
    Family {
        name: "daemonset_worth_changing_nodes",
        labels: "topic subject",
        help: "The nodes that an entry of Worth changing is about. The subject is NS/NAME, or POOL/TYPE. Absent if \
               there is no entry.",
        series: |report, out| {
            for Weakness { topic, subject, nodes } in &report.weaknesses {
                out.count(&[topic.name(), &format!("{}/{}", subject.0, subject.1)], *nodes);
            }
        },
    },
    Family {
        name: "daemonset_cluster_rollouts",
        labels: "",
        help: "DaemonSets whose rollout is progressing or stalled.",
        series: |report, out| {
            let states = report.daemonsets.iter().map(|ds| ds.rollout.state);
            out.count(
                &[],
                states.filter(|state| matches!(state, RolloutState::Progressing | RolloutState::Stalled)).count(),
            );
        },
    },
];

//! The metrics of `make-room --follow`, which it serves on a port of its own.

use super::family::Family;
use crate::{
    reconcile::{FollowStatus, FollowedStatus, Halt},
    simulate::room::NoRoomCause,
};

pub const OWN: &[Family<FollowStatus>] = &[
    Family {
        name: "daemonset_make_room_dry_run",
        labels: "",
        help: "1 if it only says what it would do.",
        series: |status, out| out.flag(&[], status.is_dry_run),
    },
    Family {
        name: "daemonset_make_room_leader",
        labels: "",
        help: "1 if this replica holds the Lease. No replica does in a dry run.",
        series: |status, out| out.flag(&[], status.is_leader),
    },
    Family {
        name: "daemonset_make_room_halted",
        labels: "cause",
        help: "1 if it cannot work, by cause: hourly_limit, permission or blind.",
        series: |status, out| {
            for cause in Halt::ALL {
                out.flag(&[cause.name()], status.is_halted_by(*cause));
            }
        },
    },
    Family {
        name: "daemonset_make_room_hourly_evictions",
        labels: "",
        help: "Pods evicted in the last hour, also before a restart.",
        series: |status, out| out.count(&[], status.hourly_evictions),
    },
    Family {
        name: "daemonset_make_room_hourly_limit",
        labels: "",
        help: "The value of --max-evictions-per-hour.",
        series: |status, out| out.count(&[], status.hourly_limit),
    },
];

pub const OF_DAEMONSET: &[Family<FollowedStatus>] = &[
    Family {
        name: "daemonset_make_room_evictions_total",
        labels: "namespace daemonset",
        help: "Workload pods that this replica has evicted for the DaemonSet.",
        series: |ds, out| out.count(&[], ds.evictions),
    },
    Family {
        name: "daemonset_make_room_cleared_nodes_total",
        labels: "namespace daemonset",
        help: "Nodes on which the pod was bound after those evictions.",
        series: |ds, out| out.count(&[], ds.cleared_nodes),
    },
    Family {
        name: "daemonset_make_room_waiting_nodes",
        labels: "namespace daemonset",
        help: "Nodes with a Pending pod that are being helped, or wait for their turn.",
        series: |ds, out| out.count(&[], ds.waiting_nodes),
    },
    Family {
        name: "daemonset_make_room_unhelped_nodes",
        labels: "namespace daemonset cause",
        help: "Nodes with a Pending pod that it cannot help, by cause.",
        series: |ds, out| {
            for cause in NoRoomCause::ALL {
                out.count(&[cause.name()], *ds.unhelped_nodes.get(cause).unwrap_or(&0));
            }
        },
    },
    Family {
        name: "daemonset_make_room_planned_evictions",
        labels: "namespace daemonset",
        help: "In a dry run, the pods that it would evict now for the DaemonSet's rollout.",
        series: |ds, out| out.count(&[], ds.planned_evictions),
    },
];

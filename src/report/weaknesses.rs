//! Finds what is worth changing although nothing is broken. `simulate/suggestions` works out the change itself.

use std::cmp::Reverse;

use serde::Serialize;

use super::{daemonset::DaemonSetReport, pools::Pool, rollout::RolloutState};
use crate::{model::*, predict::Thresholds};

/// A node counts as too small once its DaemonSets and static pods take this share of its CPU or memory.
pub const TOO_LARGE_SHARE: f64 = 0.4;

named_enum!(
    /// Topics that can take an agent or a workload down are listed before those that only cost money.
    Topic {
        Priority = "priority",
        RolloutEvicts = "rollout_evicts",
        RolloutHerd = "rollout_herd",
        NeverScalesDown = "never_scales_down",
        SmallNodes = "small_nodes",
        RolloutUnknown = "rollout_unknown",
    }
);

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Weakness {
    pub topic: Topic,
    /// A DaemonSet's namespace and name, or a pool and an instance type.
    pub subject: (Text, Text),
    pub nodes: usize,
}

/// Returns the weaknesses, most pressing first.
pub(super) fn weaknesses(daemonsets: &[DaemonSetReport], pools: &[Pool], thresholds: &Thresholds) -> Vec<Weakness> {
    let mut all = Vec::new();
    for ds in daemonsets {
        let rollout = &ds.rollout;
        // A herd that the update strategy did not ask for raises an alert instead.
        let asks_for_herd = rollout.state != RolloutState::OnDelete
            && rollout.next_burst <= rollout.budget
            && thresholds.is_herd(rollout.next_burst, ds.eligible);
        // In this case we suggest turning `maxSurge` off, which also sets a lower limit. A second patch for the herd
        // would clash with that.
        let evicts_by_surging = rollout.limiting_field == "maxSurge" && ds.nodes(Verdict::Preempts) > 0;
        // A negative priority is meant to be preempted, and the highest user priority cannot be raised.
        let can_be_raised = (0..HIGHEST_USER_PRIORITY).contains(&ds.priority);
        for (topic, nodes) in [
            (Topic::Priority, if can_be_raised { ds.contested_nodes } else { 0 }),
            (Topic::RolloutEvicts, ds.nodes(Verdict::Preempts)),
            (Topic::RolloutHerd, if asks_for_herd && !evicts_by_surging { rollout.next_burst } else { 0 }),
            (Topic::RolloutUnknown, ds.nodes(Verdict::Unknown)),
        ] {
            all.push(Weakness { topic, subject: (ds.namespace.clone(), ds.name.clone()), nodes });
        }
    }
    // A pool that cannot hold its DaemonSets at all raises an alert. A pool of one node cannot shrink.
    let is_one_of_several = |pool: &Pool| {
        pools.iter().filter(|other| other.nodepool == pool.nodepool).map(|other| other.nodes).sum::<usize>() > 1
    };
    for pool in pools.iter().filter(|pool| !pool.is_too_small() && is_one_of_several(pool)) {
        let is_small = pool.largest_share() >= Some(TOO_LARGE_SHARE) && !is_control_plane(&pool.labels);
        for (topic, holds) in [(Topic::NeverScalesDown, pool.is_never_scaled_down), (Topic::SmallNodes, is_small)] {
            let subject = (pool.nodepool.clone(), pool.instance_type.clone());
            all.push(Weakness { topic, subject, nodes: if holds { pool.nodes } else { 0 } });
        }
    }
    all.retain(|weakness| weakness.nodes > 0);
    all.sort_by_key(|weakness| (weakness.topic, Reverse(weakness.nodes)));
    all
}

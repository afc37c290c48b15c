//! Judges a revision's trial. The follower makes room on one node first, and on the others only once the revision's pod
//! has worked there.

use std::{collections::BTreeSet, time::Duration};

use super::eviction_log::{EvictionLog, revision_of};
use crate::{
    kubernetes::controller::revisions::Revisions,
    model::*,
    predict::Inputs,
    reconcile::{options::RunOptions, steps::own_pods},
};

/// A revision needs no trial if more than half of its bound pods have been Ready for this long.
const ESTABLISHED_AFTER: Duration = Duration::from_secs(3600);

/// How many cleared nodes may leave the cluster before the trial fails. One may have been reclaimed by chance, but more
/// suggest that the DaemonSet's pod is what kills them.
const MAX_LOST_NODES: usize = 1;

pub(super) enum Trial {
    NotBegun,
    UnderWay,
    Passed,
    Failed(String),
}

pub(super) fn trial(inputs: &Inputs, ds: &DaemonSet, log: &EvictionLog, options: &RunOptions) -> Trial {
    let (cluster, clock, revision) = (inputs.cluster, &inputs.clock, revision_of(ds));
    let has_worked_for = |pod: &DaemonPod, time: Duration| {
        pod.daemon.available_from(ds.min_ready.max(time)).is_some_and(|from| clock.has_passed(from))
    };
    let cleared: BTreeSet<&Text> = log.of_revision(revision).map(|entry| &entry.node).collect();
    let pods =
        cleared.iter().filter(|node| cluster.node(node).is_some()).filter_map(|node| bound_pod(cluster, ds, node));
    let (working, others): (Vec<_>, Vec<_>) = pods.partition(|pod| has_worked_for(pod, options.revision_delay));
    let has_failed = |pod: &&DaemonPod| pod.health == PodHealth::Crashing || pod.daemon.restarts > 0;
    let failed = others.iter().filter(has_failed).count();
    let is_established = || {
        let all = Vec::from_iter(cluster.nodes().filter_map(|node| bound_pod(cluster, ds, &node.name)));
        2 * all.iter().filter(|pod| has_worked_for(pod, ESTABLISHED_AFTER)).count() > all.len()
    };
    if working.len() > failed || is_established() {
        return Trial::Passed;
    }
    if let Some(awaited) = others.iter().find(has_failed).or(others.first()) {
        let cleared_at = log.latest_on(&awaited.node, revision).map_or(clock.now, |entry| entry.at);
        let is_overdue = clock.has_passed(cleared_at + options.batch_timeout + ds.min_ready + options.revision_delay);
        if failed == 0 && !is_overdue {
            return Trial::UnderWay;
        }
        return Trial::Failed(format!("the pod for which room was made on {} does not work", awaited.node));
    }
    let lost = Vec::from_iter(cleared.into_iter().filter(|node| cluster.node(node).is_none()));
    if lost.len() > MAX_LOST_NODES {
        return Trial::Failed(format!("the nodes on which room was made have left the cluster: {}", some_of(lost, 3)));
    }
    Trial::NotBegun
}

/// The DaemonSet's pod of the current revision that is bound to the node, if there is one.
pub(super) fn bound_pod<'a>(cluster: &'a Cluster, ds: &DaemonSet, node: &str) -> Option<DaemonPod<'a>> {
    let revisions = Revisions::of(&cluster.revisions, ds);
    own_pods(cluster, ds.uid, node).find(|pod| pod.bound && revisions.is_current(pod.daemon))
}

//! Detects eviction loops and herds from the current objects and events alone, without the exporter's history.

use std::{collections::BTreeMap, time::Duration};

use crate::{
    model::*,
    predict::{DaemonSetInfo, Inputs},
};

/// The API server keeps an Event for this long by default.
const LOOP_WINDOW: Duration = Duration::from_secs(3600);
/// This many failed pods on one node make an eviction loop.
const MIN_FAILED_PODS: usize = 3;
const HERD_WINDOW: Duration = Duration::from_secs(60);

/// Returns the nodes on which the kubelet keeps evicting or rejecting the pod, each with its `FailedDaemonPod` events,
/// oldest first.
pub fn eviction_loops<'a>(inputs: &'a Inputs, daemonset: &'a DaemonSet) -> BTreeMap<&'a Text, Vec<&'a FailedPod>> {
    let mut by_node = BTreeMap::<_, Vec<&FailedPod>>::new();
    for event in inputs.cluster.failed_pods.in_namespace(&daemonset.key.namespace) {
        let is_recent = || !inputs.clock.has_passed(event.last + LOOP_WINDOW);
        if event.owner == daemonset.uid && inputs.cluster.node(&event.node).is_some() && is_recent() {
            by_node.entry(&event.node).or_default().push(event);
        }
    }
    by_node.retain(|_, events| {
        events.sort_by_key(|event| event.last);
        count_failed_pods(events) >= MIN_FAILED_PODS
    });
    by_node
}

pub(super) fn count_failed_pods(events: &[&FailedPod]) -> usize {
    events.iter().fold(0, |sum, event| sum.saturating_add(event.times))
}

/// Estimates a herd from the pods' ages, for a cluster that is read only once. It counts the pods created in the last
/// minute, except on new nodes. It returns 0 if so few are unready that this may be an orderly rollout.
pub(super) fn herd_by_timestamps(inputs: &Inputs, daemonset: &DaemonSetInfo) -> usize {
    let is_recent = |pod: &&DaemonPod| pod.is_live() && inputs.clock.now < pod.daemon.created + HERD_WINDOW;
    let is_on_older_node = |pod: &&DaemonPod| {
        inputs
            .cluster
            .node(&pod.node)
            .is_some_and(|node| node.created + inputs.settings.node_grace <= pod.daemon.created)
    };
    let started = || daemonset.pods.iter().filter(is_recent).filter(|pod| pod.bound).filter(is_on_older_node);
    let orderly = daemonset.budget().max(inputs.settings.thresholds.herd_min_pods - 1);
    let is_orderly = daemonset.paced_rate.is_some() || started().filter(|pod| !pod.daemon.ready).count() <= orderly;
    if is_orderly { 0 } else { started().count() }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::{report::AlertName, testing::*};

    #[test]
    fn a_herd_shows_in_the_pods_ages_and_gets_no_rollback() {
        let (old, agent) = (daemonset("agent", "cpu=1"), daemonset("agent", ""));
        let creating = json!([{"name": "main", "state": {"waiting": {"reason": "ContainerCreating"}}}]);
        for (starting, is_herd) in [(30, true), (5, false)] {
            let on_node = |number: usize| {
                let name = format!("n{number}");
                let pod = running(&agent, &name).created(30);
                let pod = if number < starting {
                    pod.not_ready().with("/status/containerStatuses", creating.clone())
                } else {
                    pod
                };
                [node(&name), pod]
            };
            let revisions = [revision(&old, "old", 1), revision(&agent, "new", 2).created(40), agent.clone()];
            let explanation = explain((0..30).flat_map(on_node).chain(revisions), "agent");
            assert_eq!(explanation.findings.iter().any(|alert| alert.name == AlertName::ThunderingHerd), is_herd);
            assert!(explanation.remedies.iter().all(|remedy| remedy.kind.name() != "roll_back"));
        }
    }
}

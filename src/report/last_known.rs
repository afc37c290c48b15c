//! Keeps an alert raised while the object that caused it cannot be decoded.
//!
//! Such an object drops out of every figure, which would look as if the trouble had ended.

use std::collections::BTreeMap;

use super::{affected::Affected, cluster::Report, daemonset::DaemonSetReport};
use crate::{
    history::{AnalysisMemory, PreemptionCounts, StartCounts},
    model::*,
    predict::DaemonSetInfo,
};

/// Returns the last reports of the DaemonSets that needed attention when they became unreadable.
pub(super) fn of_unreadable_daemonsets(cluster: &Cluster, previous: &Report) -> Vec<DaemonSetReport> {
    let mut kept = Vec::new();
    for ds in previous.daemonsets.iter().chain(&previous.last_known) {
        let key = ds.key();
        if cluster.unreadable(Kind::DaemonSet, &key).is_none() {
            continue;
        }
        let findings: Vec<_> = previous.findings().filter(|alert| alert.daemonset.as_ref() == Some(&key)).collect();
        if findings.is_empty() {
            continue;
        }
        // Transient conditions are dropped. Frozen in place, they would outlast their hold and fire.
        let mut ds =
            DaemonSetReport { starts: StartCounts::default(), preemptions: PreemptionCounts::default(), ..ds.clone() };
        for by_reason in [&mut ds.uncovered, &mut ds.unhealthy] {
            by_reason.retain(|reason, _| findings.iter().any(|alert| alert.reason == Some(*reason)));
        }
        kept.push(ds);
    }
    kept
}

/// Restores the problems that are missing from `report` only because their nodes, or pods on them, are unreadable.
pub(super) fn keep_unreadable_nodes(
    cluster: &Cluster,
    daemonset: &DaemonSetInfo,
    previous: &Report,
    report: &mut DaemonSetReport,
) {
    let Some(before) = previous.daemonsets.iter().find(|before| before.uid == report.uid) else { return };
    let is_unreadable = |name: &Text| cluster.unreadable(Kind::Node, &Key::new("", name)).is_some();
    let with_unreadable_pod: HashMap<_, _> =
        daemonset.nodes.iter().filter(|node| node.has_unreadable_pod).map(|node| (node.name(), node)).collect();

    let hides_own_pod = |name: &Text| {
        is_unreadable(name) || with_unreadable_pod.get(name).is_some_and(|node| node.eligible && !node.has_live_pod())
    };
    keep(&before.uncovered, &mut report.uncovered, hides_own_pod);
    keep(&before.unhealthy, &mut report.unhealthy, hides_own_pod);
    if report.nodes_not_ready.count == 0 && before.nodes_not_ready.nodes.iter().any(is_unreadable) {
        report.nodes_not_ready = before.nodes_not_ready.clone();
    }
    keep(&before.next_pod_blocked, &mut report.next_pod_blocked, |name| {
        is_unreadable(name) || with_unreadable_pod.get(name).is_some_and(|node| node.eligible)
    });
}

/// Carries each lasting reason over from `before` for the nodes that `is_hidden` accepts, unless `now` has that reason.
fn keep(before: &BTreeMap<Reason, Affected>, now: &mut BTreeMap<Reason, Affected>, is_hidden: impl Fn(&Text) -> bool) {
    for (reason, affected) in before.iter().filter(|(reason, _)| !reason.is_transient()) {
        let nodes: Vec<Text> = affected.nodes.iter().filter(|node| is_hidden(node)).cloned().collect();
        if !nodes.is_empty() {
            now.entry(*reason).or_insert(Affected { count: nodes.len(), nodes, ..affected.clone() });
        }
    }
}

/// Keeps the timers of unreadable objects running, so that an alert's hold does not restart once they are readable.
pub(super) fn keep_timers(
    cluster: &Cluster,
    kept: &[DaemonSetReport],
    previous: &AnalysisMemory,
    memory: &mut AnalysisMemory,
) {
    let unreadable_nodes = cluster.unreadable_of(Kind::Node).map(|node| &node.key.name);
    let hidden_nodes: HashSet<&Text> =
        unreadable_nodes.chain(cluster.unreadable_of(Kind::Pod).map(|pod| &pod.node)).collect();
    let has_readable_pod = |uid: Uid, node: &Text| {
        cluster.node(node).is_some()
            && cluster.pods_on(node).iter().any(|pod| pod.owner() == Some(uid) && pod.is_live())
    };
    for (before, now) in [
        (&previous.uncovered, &mut memory.uncovered),
        (&previous.unhealthy, &mut memory.unhealthy),
        (&previous.not_ready, &mut memory.not_ready),
    ] {
        for ((uid, node), since) in before {
            if kept.iter().any(|ds| ds.uid == *uid) || (hidden_nodes.contains(node) && !has_readable_pod(*uid, node)) {
                now.entry((*uid, node.clone())).or_insert(*since);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use serde_json::Value;

    use crate::{report::AlertName, testing::*};

    #[test]
    fn a_page_goes_on_while_its_object_is_unreadable_and_ends_when_the_cause_is_seen_to_end() {
        let agent = daemonset("agent", "cpu=2");
        let objects = [agent.clone(), node("a"), pending(&agent, "a")];
        for object in objects.clone() {
            let kind = object["kind"].clone();
            let mut watched = Watched::of(objects.iter().cloned().chain([pod("web", "a", "cpu=3")]));
            let mut pages = |changed: Option<Value>, second| {
                watched.now = NOW + Duration::from_secs(second);
                if let Some(changed) = changed {
                    watched.put(changed);
                }
                let report = watched.analyze();
                let pages =
                    report.alerts.iter().filter(|alert| alert.firing && alert.name == AlertName::HeadroomExhausted);
                pages.map(|alert| alert.since).collect::<Vec<_>>()
            };
            let first = pages(None, 0);
            assert_eq!(first.len(), 1);
            let unreadable = object.clone().with("/metadata/creationTimestamp", "undecodable");
            assert_eq!(pages(Some(unreadable), 10), first, "{kind}");
            assert_eq!(pages(None, 1000), first, "{kind}");
            assert_eq!(pages(Some(object), 1010), first, "{kind}");
            assert_eq!(pages(Some(running(&agent, "a")), 1020), [], "{kind}");
        }
    }

    #[test]
    fn a_daemonset_that_needed_no_attention_or_is_deleted_leaves_nothing_behind() {
        let (quiet, blocked) = (daemonset("quiet", ""), daemonset("blocked", "cpu=5"));
        let mut watched =
            Watched::of([node("a"), running(&quiet, "a"), quiet.clone(), pending(&blocked, "a"), blocked.clone()]);
        watched.analyze();
        for object in [quiet, blocked.clone()] {
            watched.put(object.with("/metadata/creationTimestamp", "undecodable"));
        }
        assert_eq!(watched.analyze().last_known.iter().map(|ds| &*ds.name).collect::<Vec<_>>(), ["blocked"]);
        watched.remove(blocked);
        assert_eq!(watched.analyze().last_known, []);
    }
}

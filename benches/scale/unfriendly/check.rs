//! Whether the exporter sees the cluster that a shape claims, so that a cheap figure cannot come from a wrong one.

use super::cluster::POD_CAPACITY;
use super::shapes::Shape;
use crate::support::scrape::Scrape;

/// The kinds of which a shape may have objects.
const KINDS: [&str; 9] = [
    "Node",
    "Pod",
    "DaemonSet",
    "ControllerRevision",
    "PriorityClass",
    "Namespace",
    "LimitRange",
    "ResourceQuota",
    "PodDisruptionBudget",
];

/// For a scrape from before the churn.
pub fn assert_shape(scrape: &Scrape, shape: &Shape, nodes: usize) {
    assert_all_read(scrape);
    assert_eq!(scrape.series("daemonset_info", &[]).len(), shape.daemonsets(), "DaemonSets");
    let pairs = nodes.min(shape.pools * shape.instance_types);
    assert_eq!(scrape.series("daemonset_nodepool_nodes", &[]).len(), pairs, "pairs of pool and instance type");

    // A Pending DaemonSet pod takes its slot of the node's headroom as a running one does.
    let free_slots = scrape.series("daemonset_node_headroom", &[("resource", "pods")]);
    assert_eq!(free_slots.len(), nodes, "nodes");
    for series in free_slots {
        assert_eq!(series.value, (POD_CAPACITY - shape.pods) as f64, "free slots of {}", series.label("node"));
    }

    for daemonset in 0..shape.daemonsets() {
        let name = format!("agent-{daemonset}");
        let eligible = match shape.pool_of(daemonset) {
            Some(pool) => (pool..nodes).step_by(shape.pools).count(),
            None => nodes,
        };
        let (verdict, pending) = if shape.is_blocked(daemonset) {
            ("blocked", eligible)
        } else if shape.has_grown(daemonset) {
            ("preempts", 0)
        } else {
            ("fits", 0)
        };
        let found = scrape.sum("daemonset_nodes", &[("daemonset", &name), ("verdict", verdict)]);
        assert_eq!(found, eligible as f64, "nodes on which the verdict of {name} is {verdict}");
        let of_daemonset = |metric| scrape.sum(metric, &[("daemonset", &name)]);
        assert_eq!(of_daemonset("daemonset_pods_pending"), pending as f64, "Pending pods of {name}");
        assert_eq!(of_daemonset("daemonset_pods_missing"), 0.0, "missing pods of {name}");
    }
}

/// No metric counts budgets, quotas or queued pods, so for those this checks only that none was lost.
pub fn assert_all_read(scrape: &Scrape) {
    assert_eq!(scrape.sum("daemonset_exporter_skipped_objects", &[]), 0.0, "skipped objects");
    for kind in KINDS {
        assert_eq!(scrape.value("daemonset_exporter_synced", &[("kind", kind)]), Some(1.0), "{kind} is synced");
        assert_eq!(scrape.sum("daemonset_exporter_degraded", &[("kind", kind)]), 0.0, "{kind} is degraded");
    }
}

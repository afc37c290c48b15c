//! What owners can choose about their DaemonSets.

use serde_json::{Value, json};

use crate::objects::{Build, daemonset, node};
use crate::world::{World, assert_has, pending, running};

/// `a/stranded` lacks the room that `b/large` takes.
fn world(annotations: Value) -> World {
    let stranded =
        daemonset("a/stranded", "cpu=2").labels("team=logs,cost=1").with("/metadata/annotations", annotations);
    let large = daemonset("b/large", "cpu=3");
    World::of([node("n", ""), pending(&stranded, "n"), running(&large, "n"), stranded, large])
}

#[test]
fn annotations_lower_the_severity_or_hide_the_daemonset() {
    assert_has(&world(json!({})).json(&["report"]), json!({"alerts": [{"severity": "critical"}]}));
    let lowered = world(json!({"daemonset-exporter.io/severity": "info"}));
    assert_has(
        &lowered.json(&["report"]),
        json!({"alerts": [{"nodepool": "none"}, {"daemonset": "a/stranded", "severity": "info"}]}),
    );
    assert!(lowered.run(&["metrics"]).stdout.contains(r#"severity_override="info""#));
    let ignored = world(json!({"daemonset-exporter.io/ignore": "true"})).json(&["report"]);
    assert_has(&ignored, json!({"daemonsets": [{"name": "large"}, null], "nodes": [{"headroom": {"cpu": -1}}]}));
}

#[test]
fn namespaces_choose_what_is_reported_while_all_pods_count() {
    for choice in ["--namespace=a", "--exclude-namespace=b"] {
        let report = world(json!({})).json(&["report", choice]);
        assert_has(&report, json!({"daemonsets": [{"name": "stranded", "headroom": {"cpu": -1}}, null]}));
    }
}

#[test]
fn only_allowed_labels_are_exported() {
    let scrape = world(json!({})).run(&["metrics", "--daemonset-label=team"]).stdout;
    assert!(scrape.contains(r#"label_team="logs""#) && !scrape.contains("label_cost"), "{scrape}");
}

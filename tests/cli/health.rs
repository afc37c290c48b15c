//! `report` never says "Nothing" while an agent is down.

use serde_json::json;

use crate::objects::{Build, daemonset, node, pod};
use crate::run::run_with_input;
use crate::world::{World, ago, pending, running};

#[test]
fn trouble_that_raises_nothing_yet_is_counted_in_the_reassurance() {
    let agent = daemonset("agent", "cpu=1");
    let healthy = || World::of([node("a", ""), agent.clone(), running(&agent, "a")]);
    assert!(healthy().run(&["report"]).stdout.contains("\nNothing.\n"));

    let new = node("b", "").with("/metadata/creationTimestamp", ago(0));
    let draining = node("c", "").taint("karpenter.sh/disrupted", "", "PreferNoSchedule");
    let full = ["b", "c"].into_iter().flat_map(|name| [pod(name, name, "cpu=4"), pending(&agent, name)]);
    let output = healthy().and([new, draining]).and(full).run(&["report"]);
    assert!(output.code == 0 && output.stdout.contains("leaving aside 1 new node, 1 draining node"), "{output:#?}");
}

#[test]
fn a_missing_pod_is_dated_from_its_daemonset() {
    let alerts_at_age = |seconds| {
        let agent = daemonset("agent", "").with("/metadata/creationTimestamp", ago(seconds));
        let world = World::of([node("a", ""), agent, pod("web", "a", "").with("/metadata/creationTimestamp", ago(0))]);
        world.run(&["report"]).code
    };
    assert_eq!([alerts_at_age(60), alerts_at_age(3000)], [0, 1]);
}

#[test]
fn a_nominated_pod_that_has_its_room_is_not_preempting() {
    let agent = daemonset("agent", "cpu=1");
    let nominated = pending(&agent, "a").with("/status/nominatedNodeName", "a");
    let reason = |taken| {
        World::of([node("a", ""), agent.clone(), nominated.clone(), pod("web", "a", taken)]).explain("default/agent")["absent"][0]["reason"].take()
    };
    assert_eq!([reason("cpu=3"), reason("cpu=4")], ["unknown", "preempting"]);
}

#[test]
fn a_snapshot_keeps_the_cause_of_a_crash_and_no_secret() {
    let agent = daemonset("agent", "");
    let exit = json!({"exitCode": 2, "reason": "Error", "message": "cannot connect with DB_PASSWORD=hunter2\u{202e}", "finishedAt": ago(0)});
    let status = json!({
        "conditions": [{"type": "Ready", "status": "False", "lastTransitionTime": ago(1800)}],
        "containerStatuses": [{"name": "main", "restartCount": 7, "state": {"terminated": exit}}],
    });
    let world = World::of([node("a", ""), running(&agent, "a").with("/status", status), agent]);
    let snapshot = world.run(&["snapshot"]).stdout;
    assert!(!snapshot.contains("hunter2"));
    let reopened = run_with_input(
        &["--snapshot", "-", "explain", "daemonset", "default/agent", "-o", "json"],
        snapshot.as_bytes(),
    );
    let explained = world.explain("default/agent");
    assert_eq!(
        serde_json::from_str::<serde_json::Value>(&reopened.stdout).unwrap()["not_working"],
        explained["not_working"]
    );
    let cause = "container main last ended with code 2 (Error: cannot connect with …), after 7 restarts";
    assert_eq!(explained["not_working"][0]["details"][0], cause);
}

#[test]
fn a_pod_of_a_daemonset_whose_name_extends_an_unreadable_ones_counts_once_in_its_pool() {
    let (broken, extra) = (daemonset("agent", "cpu=lots"), daemonset("agent-extra", "cpu=1"));
    let world = World::of([node("a", ""), broken, running(&extra, "a"), extra]);
    let report: serde_json::Value = serde_json::from_str(&world.run(&["report", "-o", "json"]).stdout).unwrap();
    assert_eq!(report["nodepools"][0]["overhead"]["cpu"], 1.0);
}

#[test]
fn a_node_is_said_to_be_not_ready_also_while_it_joins_or_leaves() {
    let not_ready = |name| node(name, "").with("/status/conditions", json!([{"type": "Ready", "status": "False"}]));
    let new = not_ready("new").with("/metadata/creationTimestamp", ago(0));
    let draining = not_ready("draining").taint("karpenter.sh/disrupted", "", "NoSchedule");
    let world = World::of([new, draining, pod("web", "new", "")]);
    for name in ["new", "draining"] {
        let output = world.run(&["explain", "node", name]).stdout;
        assert!(output.contains("- The node is NotReady") && output.contains("describe node"), "{output}");
    }
}

#[test]
fn a_node_lists_a_failing_pod_whose_daemonset_cannot_be_read() {
    let not_ready = json!([{"type": "Ready", "status": "False", "lastTransitionTime": ago(1800)}]);
    let failing = running(&daemonset("agent", ""), "a").with("/status/conditions", not_ready);
    let world = World::of([node("a", ""), daemonset("agent", "cpu=lots"), failing]);
    let output = world.run(&["explain", "node", "a"]).stdout;
    assert!(output.contains("has started but does not work (not_ready)"), "{output}");
}

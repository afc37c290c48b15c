//! Special nodes, and what must stay silent.

use serde_json::json;

use crate::objects::{Build, daemonset, node};
use crate::world::{World, ago, assert_has, pending, running};

#[test]
fn fargate_nodes_never_run_the_pod_and_still_use_the_budget() {
    let agent = daemonset("agent", "cpu=1").with_pod_spec("/tolerations", json!([{"operator": "Exists"}]));
    let real = ["a", "b", "c"].map(|name| [node(name, ""), running(&agent, name)]);
    let fargate = ["x", "y"].map(|name| {
        let node = node(name, "cpu=250m").labels("eks.amazonaws.com/compute-type=fargate");
        [node.taint("eks.amazonaws.com/compute-type", "fargate", "NoSchedule"), pending(&agent, name)]
    });
    let world = World::of(real.into_iter().chain(fargate).flatten()).and([agent.clone()]);
    let expected = json!({"pending": {"virtual_node": 2}, "headroom": {"cpu": 3}, "warnings": "~node affinity"});
    assert_has(&world.explain("default/agent"), expected);
    assert!(world.alerts().is_empty());
    assert_has(
        &world.plan(&agent.version("2")),
        json!({"rollout": "stalls", "verdicts": {"excluded": 2, "blocked": 0}}),
    );
}

#[test]
fn a_linux_pod_is_bound_to_a_windows_node() {
    let agent = daemonset("agent", "");
    let windows = node("win", "").labels("kubernetes.io/os=windows");
    let world = World::of([windows, pending(&agent, "win").with("/spec/nodeName", "win"), agent]);
    assert_has(&world.explain("default/agent"), json!({"absent": [{"details": "~kubernetes.io/os=linux"}]}));
    assert_eq!(world.alerts(), ["DaemonSetPodsPending/starting"]);
}

#[test]
fn pods_that_a_later_taint_lets_stay_raise_nothing_and_still_take_room() {
    let agent = daemonset("agent", "cpu=1");
    let nodes = [node("kept", ""), node("retired", "").taint("retiring", "", "NoSchedule")];
    let world = World::of(nodes).and([running(&agent, "kept"), running(&agent, "retired"), agent]);
    assert_eq!((world.alerts().len(), world.run(&["report"]).code), (0, 0));
    assert_has(&world.explain("default/agent"), json!({"eligible": 1, "rollout": {"state": "complete"}}));
    assert_has(&world.json(&["explain", "node", "retired"]), json!({"free": {"cpu": 3}}));
}

#[test]
fn a_startup_taint_is_noticed_only_once_it_lingers() {
    let starting = |name, age| {
        node(name, "")
            .taint("node.cilium.io/agent-not-ready", "", "NoSchedule")
            .with("/metadata/creationTimestamp", ago(age))
    };
    let world = World::of([starting("young", 40), starting("forgotten", 1800), daemonset("agent", "cpu=1")]);
    let report = world.json(&["report"]);
    assert_has(&report, json!({"alerts": [], "notices": [{"subject": "forgotten", "text": "~never removed"}, null]}));
    assert_has(&report, json!({"nodepools": [{"overhead": {"cpu": 1}}]}));
}

#[test]
fn tainted_pools_alert_only_where_full_coverage_is_expected() {
    let agent = daemonset("agent", "");
    let world = |agent| {
        let tainted = ["a", "b", "c"].map(|name| node(name, "").taint("team", "x", "NoSchedule"));
        World::of(tainted).and([node("system", ""), running(&agent, "system"), agent])
    };
    let relaxed = world(agent.clone());
    assert_has(
        &relaxed.explain("default/agent"),
        json!({"verdicts": {"not_eligible": 3}, "not_covered": "~team=x:NoSchedule"}),
    );
    assert!(relaxed.alerts().is_empty());
    let strict = world(agent.with("/metadata/annotations", json!({"daemonset-exporter.io/expect-all-nodes": "true"})));
    assert_eq!(strict.alerts(), ["DaemonSetPodsMissing/not_eligible"]);
}

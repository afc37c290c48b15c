//! What holds a rollout, and what `pace` would do about it.

use serde_json::{Value, json};

use crate::objects::{Build, daemonset, node, pod, ready_condition};
use crate::run::{file, path};
use crate::world::{World, ago, assert_has, pending, running};

fn healthy(agent: &Value) -> World {
    World::of(["a", "b", "c"].map(|name| [node(name, ""), running(agent, name)]).concat())
}

/// The DaemonSet after an edit, of which no running pod is current.
fn edited(agent: &Value) -> Value {
    agent.clone().version("2").with("/metadata/annotations", json!({"deprecated.daemonset.template.generation": "2"}))
}

fn dead(name: &str) -> Value {
    node(name, "").with("/status/conditions", json!([ready_condition("Unknown")]))
}

#[test]
fn a_dead_node_holds_the_budget_although_its_taints_make_it_ineligible() {
    let agent = daemonset("agent", "");
    let world = |ds: Value| {
        let stuck = running(&agent, "dead").with("/metadata/deletionTimestamp", ago(60));
        healthy(&agent).and([dead("dead").taint("node.kubernetes.io/unreachable", "", "NoSchedule"), stuck, ds])
    };
    assert_has(&world(agent.clone()).plan(&edited(&agent)), json!({"rollout": "stalls", "burst": 0}));
    let rollout = json!({"state": "stalled", "in_flight": 1, "holders": [{"node": "dead"}]});
    assert_has(&world(edited(&agent)).explain("default/agent"), json!({"rollout": rollout}));
    assert!(world(agent.clone()).alerts().is_empty());
}

#[test]
fn a_crash_loop_stalls_a_rollout_although_the_pod_was_ready_a_moment_ago() {
    let agent = daemonset("agent", "").with("/spec/minReadySeconds", 60);
    let state = |restarts| {
        let new = running(&agent, "d")
            .labels("pod-template-generation=2")
            .with("/status/conditions/0", json!({"status": "False", "lastTransitionTime": ago(120)}))
            .with("/status/containerStatuses", json!([{"name": "main", "restartCount": restarts}]));
        healthy(&agent).and([node("d", ""), new, edited(&agent)]).explain("default/agent")["rollout"]["state"].take()
    };
    assert_eq!([state(1), state(9)], ["progressing", "stalled"]);
}

#[test]
fn pace_keeps_pods_that_the_controller_would_remove_or_that_it_cannot_judge() {
    let agent = daemonset("agent", "");
    let world = healthy(&agent).and([dead("dead"), running(&agent, "dead"), agent.clone()]);
    let pace = |ds: Value, flags: &[&str]| {
        world.run(&[&["pace", "replace", "-f", path(&file(ds.to_string()))], flags].concat())
    };
    pace(agent.clone().on("kubernetes.io/os=linx"), &[]).assert_refuses(&["4 nodes", "--allow-removal"]);
    assert_eq!(pace(agent.clone().on("kubernetes.io/os=linx"), &["--allow-removal"]).code, 0);
    let said = pace(agent.clone().version("2"), &[]).stdout;
    assert!(said.contains("pods of 3 nodes") && said.contains("the node is dead"), "{said}");
    assert!(pace(agent.version("2"), &["--allow-unknown"]).stdout.contains("pods of 4 nodes"));
}

#[test]
fn make_room_does_not_promise_room_that_the_rollout_is_yet_to_take() {
    let (old, new) = (daemonset("agent", "cpu=100m"), daemonset("agent", "cpu=1100m"));
    let replica = |name, node, requests| {
        let owner =
            json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web", "uid": "web", "controller": true});
        pod(name, node, requests).with("/metadata/ownerReferences", json!([owner]))
    };
    let preview = |on_b: &str| {
        let on_a = [replica("small", "a", "cpu=1"), replica("large", "a", "cpu=2"), pending(&new, "a")];
        let outdated = running(&old, "b").labels("pod-template-generation=0");
        let world = World::of([node("a", ""), node("b", ""), new.clone(), outdated, pod("other", "b", on_b)]).and(on_a);
        world.run(&["make-room", "agent"]).stdout
    };
    for (on_b, fate) in [("cpu=1900m", "has room on b"), ("cpu=1901m", "waits for a new node")] {
        let text = preview(on_b);
        assert!(text.contains("default/small") && text.contains(&format!("1 of 2  {fate}")), "{text}");
    }
}

//! Fit and priority.

use serde_json::json;

use crate::objects::{Build, container, daemonset, node, object, pod, runtime_class};
use crate::world::{World, ago, assert_has, pending, running};

#[test]
fn a_new_daemonset_meets_packed_nodes() {
    let nodes = [("a", "cpu=1900m"), ("b", "cpu=1700m"), ("c", "cpu=1")];
    let world = World::of(nodes.into_iter().flat_map(|(name, used)| [node(name, "cpu=1930m"), pod(name, name, used)]));
    let worst = json!({"node": "a", "headroom": {"cpu": -0.17}, "victims": []});
    let expected =
        json!({"verdicts": {"fits": 2, "blocked": 1}, "nodes": [worst], "remedies": "~no autoscaler will react"});
    assert_has(&world.plan(&daemonset("agent", "cpu=200m")), expected);
}

#[test]
fn workloads_won_the_race_on_a_fresh_node() {
    let agent = daemonset("agent", "cpu=300m");
    let fresh = node("a", "cpu=3920m").with("/metadata/creationTimestamp", ago(360));
    let world = World::of([fresh, pod("runners", "a", "cpu=3800m"), pending(&agent, "a"), agent]);
    let explained = world.explain("default/agent");
    assert_has(&explained, json!({"headroom": {"cpu": -0.18}, "remedies": "~before the workloads"}));
    assert_has(&explained, json!({"remedies": "~raise_priority"}));
}

#[test]
fn pod_slots_are_exhausted_and_finished_pods_take_none() {
    let pods = |live: usize| {
        let phase = move |n| if n < live { "Running" } else { "Succeeded" };
        (0..20).map(move |n| pod(&format!("p{n}"), "a", "cpu=10m").with("/status/phase", phase(n)))
    };
    let plan = |live| World::of(pods(live)).and([node("a", "pods=17")]).plan(&daemonset("agent", ""));
    assert_has(&plan(17), json!({"nodes": [{"reasons": ["insufficient_pods"], "headroom": {"pods": -1}}]}));
    assert_has(&plan(16), json!({"nodes": [{"verdict": "fits"}]}));
}

#[test]
fn a_backlog_of_equal_priority_takes_the_gap() {
    let agent = daemonset("agent", "cpu=500m");
    let backlog = || (0..15).map(|n| pod(&format!("queued-{n}"), "", "cpu=500m"));
    let full = || World::of(backlog()).and([node("a", ""), pod("filler", "a", "cpu=3500m"), agent.clone()]);
    let before = full().and([running(&agent, "a")]).explain("default/agent");
    assert_has(&before, json!({"nodes": [{"verdict": "fits"}], "warnings": "~takes the gap"}));
    let after = full().and([pod("winner", "a", "cpu=500m"), pending(&agent, "a")]).explain("default/agent");
    assert_has(&after, json!({"pending": {"insufficient_cpu": 1}, "nodes": [{"verdict": "blocked", "victims": []}]}));
}

#[test]
fn a_workload_outranks_the_daemonset() {
    let agent = daemonset("agent", "cpu=200m");
    let world = |cpu, own| World::of([node("a", "cpu=2"), pod("vip", "a", cpu).with("/spec/priority", 1000), own]);
    let before = world("cpu=1", running(&agent, "a")).and([agent.clone()]);
    assert_has(&before.explain("default/agent"), json!({"outranked_nodes": 1, "warnings": "~outrank"}));
    assert!(before.alerts().is_empty());
    let after = world("cpu=1900m", pending(&agent, "a")).and([agent]);
    assert_has(&after.explain("default/agent"), json!({"headroom": {"cpu": -0.1}, "warnings": "~outrank"}));
}

#[test]
fn a_critical_pod_waits_for_a_slow_victim() {
    let (agent, deadline) = (daemonset("agent", "cpu=500m").priority_class("system-node-critical"), ago(-3000));
    let own = pending(&agent, "a").with("/spec/priority", 2_000_001_000).with("/status/nominatedNodeName", "a");
    let victim = pod("training", "a", "cpu=2").with("/metadata/deletionTimestamp", &*deadline);
    let world = World::of([node("a", "cpu=2"), victim, own, agent]);
    let details = format!("~default/training, whose grace period ends at {deadline}");
    assert_has(&world.explain("default/agent"), json!({"absent": [{"reason": "preempting", "details": details}]}));
    assert_eq!(world.alerts(), ["DaemonSetHeadroomExhausted/preempting"]);
}

#[test]
fn a_quota_refuses_the_critical_class() {
    let agent = daemonset("cni/agent", "").priority_class("system-node-critical");
    let event = json!({
        "reason": "FailedCreate",
        "message": "Error creating: insufficient quota to match these scopes: \
                    [{PriorityClass In [system-node-critical]}]",
        "involvedObject": {"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "agent", "uid": "agent"},
    });
    let world = World::of([node("a", ""), agent]);
    assert_has(&world.explain("cni/agent"), json!({"missing": {"not_created": 1}, "verdicts": {"fits": 1}}));
    let world = world.and([object(("v1", "Event"), "cni/agent.1", event)]);
    assert_has(&world.explain("cni/agent"), json!({"pending": {}, "remedies": [{"kind": "add_quota"}]}));
    assert_eq!(world.alerts(), ["DaemonSetPodsMissing/quota"]);
}

#[test]
fn two_daemonsets_on_the_host_network_want_one_port() {
    let [old, new] = ["forgotten/exporter", "default/agent"].map(|key| {
        daemonset(key, "")
            .with_pod_spec("/hostNetwork", true)
            .with_pod_spec("/containers/0/ports", json!([{"containerPort": 9100}]))
    });
    let world = World::of([node("a", ""), running(&old, "a"), pending(&new, "a"), old, new]);
    assert_has(&world.explain("default/agent"), json!({"absent": [{"details": "~held by forgotten/exporter-a"}]}));
    assert_eq!(world.alerts(), ["DaemonSetPodsPending/host_port"]);
}

#[test]
fn a_surge_meets_its_own_port() {
    let agent = daemonset("agent", "").host_port(54323).rolling_update(0, 2);
    let world =
        World::of(["a", "b", "c"].map(|name| [node(name, ""), running(&agent, name)]).concat()).and([agent.clone()]);
    assert_eq!(world.alerts(), ["DaemonSetNextPodWontFit/host_port"]);
    let expected = json!({"rollout": "stalls", "nodes_left_without_pod": 0, "remedies": [{"kind": "stop_surging"}]});
    assert_has(&world.plan(&agent.version("2")), expected);
}

#[test]
fn native_sidecars_count_beside_init_containers() {
    let init =
        json!([container("sidecar", "cpu=100m").with("/restartPolicy", "Always"), container("init", "cpu=500m")]);
    for (app, effective) in [("cpu=200m", 0.6), ("cpu=500m", 0.6), ("cpu=501m", 0.601)] {
        let agent = daemonset("agent", app).with_pod_spec("/initContainers", init.clone());
        assert_has(&World::of([node("a", "")]).plan(&agent), json!({"request": {"cpu": effective}}));
    }
}

#[test]
fn a_runtime_class_adds_overhead() {
    let agent = daemonset("agent", "cpu=100m").with_pod_spec("/runtimeClassName", "kata");
    let world = World::of([node("a", "cpu=300m"), runtime_class("kata", "cpu=250m")]);
    assert_has(&world.plan(&agent), json!({"request": {"cpu": 0.35}, "nodes": [{"headroom": {"cpu": -0.05}}]}));
    let world = world.and([node("b", ""), running(&agent, "b").with("/spec/overhead/cpu", "250m"), agent]);
    assert_has(&world.explain("default/agent"), json!({"drift": {"parts": {"runtime_overhead": {"cpu": 0.25}}}}));
}

#[test]
fn a_device_that_is_used_up_differs_from_one_that_is_not_advertised() {
    let agent = daemonset("agent", "").limits("nvidia.com/gpu=8");
    let gpu = node("gpu", "nvidia.com/gpu=8").labels("karpenter.sh/nodepool=gpu");
    let world = World::of([gpu, node("plain", ""), pod("job", "gpu", "nvidia.com/gpu=1"), agent]);
    let details = json!([{"details": "~does not advertise nvidia.com/gpu"}, {"details": "~short 1"}]);
    assert_has(&world.explain("default/agent"), json!({"nodes": details}));
    let expected = json!({"daemonsets": [{"request": {"nvidia.com/gpu": 8}}], "room": {"nvidia.com/gpu": 0}});
    assert_has(&world.pool(&["gpu"]), expected);
}

#[test]
fn pods_that_are_ready_but_not_yet_available_bypass_the_budget() {
    let agent = daemonset("agent", "").with("/spec/minReadySeconds", 300);
    let on_node = |n| {
        let ready = ago(if n < 80 { 100 } else { 400 });
        let name = format!("n{n}");
        [node(&name, ""), running(&agent, &name).with("/status/conditions/0/lastTransitionTime", ready)]
    };
    let world = World::of((0..100).flat_map(on_node)).and([agent.clone()]);
    assert_has(&world.explain("default/agent"), json!({"rollout": {"next_burst": 80, "budget": 1}}));
    assert_eq!(world.alerts(), ["DaemonSetHerdRisk"]);
    assert_eq!(world.run_plan(&agent.version("2"), &["--fail-on=herd"]).code, 1);
}

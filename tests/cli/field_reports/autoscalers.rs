//! Drift, and autoscalers that size new nodes wrongly.

use serde_json::{Value, json};

use crate::objects::{Build, daemonset, limit_range, node, object, pairs, pod};
use crate::world::{REQUIRED_TERMS, World, ago, assert_has, pending, running};

const MI: i64 = 1 << 20;

fn member(name: &str, allocatable: &str) -> Value {
    node(name, allocatable).labels("karpenter.sh/nodepool=pool")
}

/// Of a pool that Cluster Autoscaler may manage.
fn group_member(name: &str, allocatable: &str) -> Value {
    node(name, allocatable).labels("kops.k8s.io/instancegroup=pool")
}

fn asking(pod: Value, requests: &str) -> Value {
    pod.with("/spec/containers/0/resources/requests", pairs(requests))
}

#[test]
fn a_limit_range_enlarges_the_pods() {
    let (agent, other) = (daemonset("agent", ""), daemonset("system/other", "cpu=630m"));
    let world = World::of([member("a", "cpu=16"), limit_range("default", "defaultRequest", "cpu=1")]);
    let world = world.and([running(&other, "a"), other, agent.clone()]);
    let misled = json!({"overhead": {"cpu": 1.63}, "workload": {"fits": false, "mistaken": ["Karpenter"]}});
    assert_has(&world.pool(&["pool", "--requests=cpu=15"]), misled);
    let world = world.and([asking(running(&agent, "a"), "cpu=1")]);
    assert_has(&world.explain("default/agent"), json!({"drift": {"parts": {"limit_range": {"cpu": 1}}}}));
    assert!(world.alerts().is_empty());
}

#[test]
fn limits_become_requests() {
    let agent = daemonset("agent", "").limits("cpu=200m,memory=200Mi");
    let world = World::of([group_member("a", ""), asking(running(&agent, "a"), "cpu=200m,memory=200Mi"), agent]);
    let both = json!({"cpu": 0.2, "memory": 200 * MI});
    let expected = json!({"requests": {"admitted": both}, "drift": {"parts": {"limits_default": both}}});
    assert_has(&world.explain("default/agent"), expected);
    assert!(world.alerts().is_empty());
    let mistaken = json!({"workload": {"mistaken": ["Cluster Autoscaler (from zero)"]}});
    assert_has(&world.pool(&["pool", "--requests=cpu=3900m"]), mistaken);
}

#[test]
fn a_raised_floor_makes_an_empty_pool_too_small() {
    let calico = daemonset("calico", "memory=200Mi");
    let shape = json!({"spec": {"scaleFromZero": {"allocatable": pairs("cpu=2,memory=2000Mi,pods=20")}}});
    let empty = object(("daemonset-exporter.io/v1alpha1", "NodePoolTemplate"), "small", shape);
    let world = World::of([node("a", ""), asking(running(&calico, "a"), "memory=300Mi"), calico, empty]);
    assert_has(&world.explain("default/calico"), json!({"drift": {"parts": {"mutated": {"memory": 100 * MI}}}}));
    assert_eq!(world.alerts(), ["DaemonSetRequestDrift"]);
    let workload = json!({"shortfall": {"memory": 50 * MI}, "mistaken": ["Cluster Autoscaler (from zero)"]});
    assert_has(&world.pool(&["small", "--requests=memory=1750Mi"]), json!({"source": "spec", "workload": workload}));
}

#[test]
fn agents_take_half_of_every_node() {
    let agents = [daemonset("small", "memory=561Mi"), daemonset("large", "memory=3000Mi")];
    let world = World::of((0..10).map(|n| member(&format!("n{n}"), "memory=7122Mi"))).and(agents);
    let largest_first = json!([{"daemonset": "default/large"}, {"daemonset": "default/small"}]);
    assert_has(&world.pool(&["pool"]), json!({"nodes": 10, "daemonsets": largest_first}));
    let ratio = r#"overhead_ratio{nodepool="pool",instance_type="unknown",resource="memory",unit="byte"} 0.5"#;
    assert!(world.run(&["metrics"]).stdout.contains(&format!("{ratio}\n")));
}

#[test]
fn eligibility_comes_from_the_template_and_the_node_from_the_pod() {
    let world = World::of(["a", "b"].into_iter().flat_map(|pool| {
        let only =
            json!([{"matchExpressions": [{"key": "karpenter.sh/nodepool", "operator": "In", "values": [pool]}]}]);
        let agent = daemonset(pool, "cpu=5").with_pod_spec(REQUIRED_TERMS, only);
        [node(pool, "").labels(&format!("karpenter.sh/nodepool={pool}")), pending(&agent, pool), agent]
    }));
    assert_has(&world.explain("default/a"), json!({"eligible": 1, "absent": [{"node": "a", "pod": "default/a-a"}]}));
    assert_has(&world.pool(&["b"]), json!({"overhead": {"cpu": 5}, "fits": false}));
}

#[test]
fn a_label_arrives_after_karpenter_has_sized_the_node() {
    let agent = daemonset("agent", "cpu=408m").on("cloud.example/netd-ready=true");
    let settled = member("settled", "cpu=940m").labels("cloud.example/netd-ready=true");
    let young = member("young", "cpu=940m").with("/metadata/creationTimestamp", ago(20));
    let pool = object(("karpenter.sh/v1", "NodePool"), "pool", json!({}));
    let world = World::of([settled, young, pool, running(&agent, "settled"), agent]);
    assert_has(&world.pool(&["pool"]), json!({"sample_node": "settled", "overhead": {"cpu": 0.408}}));
    assert_has(&world.json(&["report"]), json!({"notices": "~does not declare the label cloud.example/netd-ready"}));
}

#[test]
fn the_sample_node_lacks_a_daemonset() {
    let (bound, stranded) = (daemonset("bound", "cpu=300m"), daemonset("stranded", "cpu=500m"));
    let pods = [running(&bound, "a"), pending(&stranded, "a"), pod("workload", "a", "cpu=3400m")];
    let pool = World::of([group_member("a", "cpu=3920m"), bound, stranded]).and(pods);
    let pool = pool.pool(&["pool", "--requests=cpu=3400m"]);
    let estimates = json!([{"autoscaler": "~live node", "room": {"cpu": 3.62}}, {"room": {"cpu": 3.12}}]);
    assert_has(&pool, json!({"room": {"cpu": 3.12}, "estimates": estimates, "workload": {"fits": false}}));
}

#[test]
fn a_plan_warns_when_it_takes_daemonsets_past_half_of_a_node() {
    let agent = daemonset("agent", "cpu=1");
    let world = World::of([group_member("a", "cpu=4"), running(&agent, "a"), agent]);
    let lead = |args: &[&str]| world.run(&[&["plan", "default/agent"], args].concat()).stdout;
    assert!(lead(&["--requests=cpu=2100m"]).starts_with("PASS, but the nodes of "));
    for args in [&["--requests=cpu=1900m"][..], &["--requests=cpu=2100m", "--scale-down-threshold=1"]] {
        assert!(!lead(args).contains("--ignore-daemonsets-utilization"), "{args:?}");
    }
}

#[test]
fn the_scale_down_threshold_is_explained_with_the_flag_that_lifts_it() {
    let agent = daemonset("agent", "cpu=1");
    let world = World::of([group_member("a", "cpu=4"), running(&agent, "a"), agent]);
    let words = |output: String| Vec::from_iter(output.split_whitespace()).join(" ");
    let planned = words(world.run(&["plan", "default/agent", "--requests=cpu=3"]).stdout);
    assert!(planned.contains("an empty one, unless it runs with --ignore-daemonsets-utilization."), "{planned}");
    let large = daemonset("large", "cpu=2");
    let explained = words(world.and([running(&large, "a"), large]).run(&["explain", "nodepool", "pool"]).stdout);
    assert!(explained.contains("since DaemonSets take 75% of it. Its flag"), "{explained}");
}

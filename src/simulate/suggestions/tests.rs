//! Tests which suggestions a cluster gets, and what they say.

use serde_json::{Value, json};

use super::{Suggestion, suggestions};
use crate::{
    report::{self, Topic},
    testing::*,
};

fn suggested(objects: impl IntoIterator<Item = Value>) -> Vec<Suggestion> {
    with_inputs(&cluster(objects), |inputs| suggestions(inputs, &report::analyze(inputs, None).0))
}

fn topics(objects: impl IntoIterator<Item = Value>) -> Vec<Topic> {
    suggested(objects).iter().map(|suggestion| suggestion.topic).collect()
}

/// One node with the agent and a workload pod. With an agent of 300m, they leave 100m CPU free.
fn packed(agent: &Value) -> Vec<Value> {
    vec![node("a"), agent.clone(), running(agent, "a"), pod("web", "a", "cpu=3600m")]
}

#[test]
fn a_queued_or_higher_pod_that_can_displace_an_agent_calls_for_a_class_above_it() {
    let agent = daemonset("agent", "cpu=300m");
    let higher = |priority| pod("higher", "a", "").priority(priority);
    for (case, other, expected) in [
        ("a queued pod fits the gap", pod("queued", "", "cpu=400m"), Some(1_000_000)),
        ("it is too large", pod("queued", "", "cpu=500m"), None),
        ("it can be preempted", pod("queued", "", "cpu=400m").priority(-1), None),
        ("a workload outranks it", higher(5_000_000), Some(5_001_000)),
        ("a queued pod has a system class", pod("queued", "", "cpu=400m").priority(2_000_000_000), None),
        ("only a system class does", higher(2_000_000_000), None),
    ] {
        let found = suggested(packed(&agent).into_iter().chain([other]));
        assert_eq!(
            found.first().map(|suggestion| suggestion.manifest.as_ref().unwrap()["value"].clone()),
            expected.map(Value::from),
            "{case}"
        );
        assert!(found.iter().all(|suggestion| suggestion.effect.starts_with("No workload can then")), "{case}");
    }
}

#[test]
fn a_providers_add_on_gets_no_class() {
    let agent = daemonset("agent", "cpu=300m").labels("addonmanager.kubernetes.io/mode=Reconcile");
    let found = suggested(packed(&agent).into_iter().chain([pod("queued", "", "cpu=400m")]));
    assert!(found[0].manifest.is_none() && found[0].change.contains("make-room --follow"), "{found:?}");
}

#[test]
fn max_surge_is_named_as_the_cause_of_evictions() {
    let agent = daemonset("agent", "cpu=300m").priority_class("system-node-critical").rolling_update(0, 1);
    let found = suggested(packed(&agent));
    assert_eq!(
        found[0].evidence,
        "It would evict 1 pod on 1 node. maxSurge is the cause: the new pod needs room beside the old one."
    );
    assert_eq!(
        found[0].remedies[0].1.patch.as_ref().unwrap()["spec"]["updateStrategy"]["rollingUpdate"]["maxSurge"],
        0
    );
}

#[test]
fn a_limit_that_asks_for_a_herd_is_lowered_to_one_that_does_not() {
    for (limit, expected) in [(json!("100%"), Some("Set maxUnavailable to 3.")), (json!(3), None)] {
        let agent = daemonset("agent", "").rolling_update(limit, 0);
        let nodes = (0..30).flat_map(|number| [node(&format!("n{number}")), running(&agent, &format!("n{number}"))]);
        let found = suggested(nodes.chain([agent.clone()]));
        assert_eq!(found.first().map(|suggestion| &*suggestion.change), expected);
    }
}

#[test]
fn half_a_node_keeps_cluster_autoscaler_from_removing_it_and_two_fifths_call_for_larger_nodes() {
    use Topic::*;
    for (request, pool, allocatable, expected) in [
        ("cpu=1500m", "agentpool=a", "cpu=4", &[][..]),
        ("cpu=1600m", "agentpool=a", "cpu=4", &[SmallNodes]),
        ("cpu=2100m", "agentpool=a", "cpu=4", &[NeverScalesDown, SmallNodes]),
        ("cpu=2100m", "karpenter.sh/nodepool=a", "cpu=4", &[SmallNodes]),
        ("cpu=2100m", "agentpool=a", "nvidia.com/gpu=1", &[SmallNodes]),
        ("cpu=2100m", "node-role.kubernetes.io/control-plane=", "cpu=4", &[]),
    ] {
        let agent = daemonset("agent", request);
        let nodes = ["a", "b"].map(|name| [node(name).labels(pool).allocatable(allocatable), running(&agent, name)]);
        assert_eq!(topics(nodes.concat().into_iter().chain([agent])), expected, "{request} {pool}");
    }
}

#[test]
fn the_next_larger_known_type_is_tried_with_the_pools_own_daemonsets() {
    let agent = daemonset("agent", "cpu=1800m").on("agentpool=small");
    let typed = |name: &str, pool: &str, cpu: &str| {
        node(name).labels(&format!("agentpool={pool},node.kubernetes.io/instance-type={pool}")).allocatable(cpu)
    };
    let small = ["a", "b", "c"].map(|name| [typed(name, "small", "cpu=4"), running(&agent, name)]).concat();
    let found = suggested(small.into_iter().chain([
        typed("d", "huge", "cpu=32"),
        typed("e", "medium", "cpu=9"),
        typed("f", "arm", "cpu=8").labels("kubernetes.io/arch=arm64"),
        typed("g", "gpu", "cpu=8,nvidia.com/gpu=1"),
        typed("h", "barely", "cpu=4400m"),
        agent,
    ]));
    assert_eq!(found[0].change, "Use medium, the next larger type in this cluster.");
    assert_eq!(
        found[0].effect,
        "They would take 20% of the CPU there, and 2 nodes would leave workloads at least as much room."
    );
}

#[test]
fn an_end_to_surging_takes_few_agents_down_at_once_and_is_the_only_patch() {
    let agent = daemonset("agent", "cpu=300m").priority_class("system-node-critical").rolling_update(0, "100%");
    let nodes = (0..30).flat_map(|number| [node(&format!("n{number}")), running(&agent, &format!("n{number}"))]);
    let found = suggested(nodes.chain([agent.clone(), pod("web", "n0", "cpu=3600m")]));
    let limits = &found[0].remedies[0].1.patch.as_ref().unwrap()["spec"]["updateStrategy"]["rollingUpdate"];
    assert_eq!((found.len(), limits), (1, &json!({"maxSurge": 0, "maxUnavailable": 3})));
}

#[test]
fn the_class_is_above_one_without_pods_and_is_not_for_an_agent_that_gives_way_or_would_be_refused() {
    let (agent, queued) = (daemonset("agent", "cpu=300m"), pod("queued", "", "cpu=400m"));
    let with = |agent: &Value, other: Value| suggested(packed(agent).into_iter().chain([queued.clone(), other]));
    let found = with(&agent, priority_class("nightly", 100_000_000));
    assert_eq!(found[0].manifest.as_ref().unwrap()["value"], 100_001_000);
    assert!(with(&agent.clone().priority_class("filler"), priority_class("filler", -10)).is_empty());

    let scope = json!([{"scopeName": "PriorityClass", "operator": "In", "values": ["daemonset-agents"]}]);
    let found = with(
        &agent,
        quota("default", "pods=0")
            .with("/spec/scopeSelector/matchExpressions", scope)
            .with("/status", json!({"hard": {"pods": "0"}, "used": {"pods": "0"}})),
    );
    assert!(found[0].remedies.is_empty() && found[0].change.starts_with("Do not give"), "{found:?}");
}

#[test]
fn a_pod_that_the_edit_would_remove_for_good_is_counted() {
    let agent = daemonset("agent", "cpu=300m");
    let tainted = [node("b").taint("retired", "", "NoSchedule"), running(&agent, "b"), pod("full", "b", "cpu=3700m")];
    let found = suggested(packed(&agent).into_iter().chain(tainted).chain([pod("queued", "", "cpu=400m")]));
    assert!(found[0].effect.contains("It removes 1 pod for good"), "{found:?}");
}

//! Tests which remedies are offered, and in which order.

use serde_json::{Value, json};

use super::RemedyKind::*;
use crate::testing::*;

fn replica(name: &str, node: &str, requests: &str) -> Value {
    pod(name, node, requests).controlled_by("ReplicaSet")
}

/// A second Ready pod of the ReplicaSet, so that the first is not its last replica. It requests nothing.
fn sibling() -> Value {
    replica("sibling", "elsewhere", "")
}

#[test]
fn a_remedy_is_offered_only_where_the_model_says_that_it_works() {
    let agent = daemonset("agent", "cpu=2");
    let old = running(&agent, "a").labels("pod-template-generation=0");
    let other_agent = running(&daemonset("other", "cpu=4").priority(2_000_001_000), "a");
    let cases: [(&str, Vec<Value>, &[_]); 6] = [
        ("it fits", vec![running(&agent, "a")], &[]),
        (
            "a workload",
            vec![replica("web", "a", "cpu=3"), sibling()],
            &[MakeRoom, LowerRequests, RaisePriority, Advice, Advice],
        ),
        (
            "an only replica",
            vec![replica("web", "a", "cpu=3")],
            &[LowerRequests, RaisePriority, ReplaceNodes, Advice, Advice, Advice],
        ),
        ("a bare pod", vec![pod("web", "a", "cpu=3001m")], &[RaisePriority, ReplaceNodes, Advice, Advice, Advice]),
        ("a critical DaemonSet", vec![other_agent], &[Advice; 5]),
        (
            "its own old pod",
            vec![agent.clone().rolling_update(0, 1), old, pod("web", "a", "cpu=1").priority(2_000_001_000)],
            &[StopSurging, LowerRequests, RaisePriority, ReplaceNodes, Advice, Advice],
        ),
    ];
    for (in_the_way, objects, expected) in cases {
        let remedies = explain([vec![node("a"), agent.clone()], objects].concat(), "agent").remedies;
        assert_eq!(Vec::from_iter(remedies.iter().map(|remedy| remedy.kind)), expected, "{in_the_way}");
    }
}

#[test]
fn the_lowest_class_that_places_the_most_is_offered_with_the_built_in_one() {
    let classes = [("low", 10), ("middle", 20), ("high", 30)].map(|(name, value)| priority_class(name, value));
    let full = [("a", 5), ("b", 15)].map(|(name, priority)| [node(name), pod(name, name, "cpu=4").priority(priority)]);
    let objects = full.into_iter().flatten().chain(classes).chain([daemonset("agent", "cpu=1")]);
    let remedies = explain(objects, "agent").remedies;
    let offered = remedies.iter().filter(|remedy| remedy.kind == RaisePriority);
    let classes =
        offered.map(|remedy| remedy.patch.clone().unwrap()["spec"]["template"]["spec"]["priorityClassName"].take());
    assert_eq!(Vec::from_iter(classes), [json!("middle"), json!("system-cluster-critical")]);
}

/// The remedies for a rollout from 100m to 2 cores whose new pod is Pending on the node `a`, which has `free`
/// millicores left.
fn stranded(free: i64, agent: impl Fn(Value) -> Value) -> Vec<super::Remedy> {
    let (old, new) = (daemonset("agent", "cpu=100m"), agent(daemonset("agent", "cpu=2")));
    let outdated = running(&old, "b").labels("pod-template-generation=0,controller-revision-hash=old");
    let filler = replica("web", "a", &format!("cpu={}m", 4000 - free));
    let revisions = [revision(&old, "old", 1), revision(&new, "new", 2)];
    explain(
        [node("a"), node("b"), filler, sibling(), outdated, pending(&new, "a"), new].into_iter().chain(revisions),
        "agent",
    )
    .remedies
}

#[test]
fn a_rollback_and_a_lower_request_are_offered_down_to_the_previous_revision() {
    let remedies = stranded(100, |ds| ds);
    // The evicted pod would have no room on the other node, so the rollback is the gentler of the two.
    assert_eq!(Vec::from_iter(remedies.iter().take(3).map(|remedy| remedy.kind)), [RollBack, MakeRoom, LowerRequests]);
    assert!(remedies[1].summary.contains("Its replacement has no room elsewhere, and will wait for a new node."));
    assert!(remedies[2].summary.contains("from 2000m CPU to 100m CPU (container main: 2000m → 100m CPU)"));

    let taken = stranded(99, |ds| ds);
    assert!(taken.iter().all(|remedy| !matches!(remedy.kind, RollBack | LowerRequests)));
    assert!(taken.iter().any(|remedy| remedy.summary.contains("other pods have since taken the room")));
}

#[test]
fn a_change_to_a_managed_daemonset_names_its_manager() {
    for remedy in stranded(100, |ds| ds.controlled_by("AgentPolicy")) {
        let changes_daemonset = matches!(remedy.kind, RollBack | LowerRequests | RaisePriority);
        assert_eq!(remedy.summary.contains("managed by AgentPolicy owner"), changes_daemonset, "{}", remedy.summary);
    }
}

#[test]
fn a_priority_never_wins_a_port_from_another_daemonset_and_admits_to_stranding_one() {
    let summaries = |ours: Value, theirs: Value| {
        let remedies = explain([node("a"), running(&theirs, "a"), theirs, ours], "agent").remedies;
        remedies.iter().map(|remedy| format!("{}: {}\n", remedy.kind, remedy.summary)).collect::<String>()
    };
    let for_port = summaries(daemonset("agent", "").host_port(80), daemonset("first", "").host_port(80));
    assert!(for_port.contains("held by DaemonSet default/first") && !for_port.contains("raise_priority"), "{for_port}");
    let for_room = summaries(daemonset("agent", "cpu=3"), daemonset("first", "cpu=3"));
    assert!(for_room.contains("leaves 1 node without the pod of default/first"), "{for_room}");
}

#[test]
fn a_selector_leaves_out_nodes_on_which_the_pod_can_never_run() {
    let agent = daemonset("agent", "");
    let stuck = pending(&agent, "b").with("/spec/nodeName", "b");
    let on_windows = [node("a"), node("b").labels("kubernetes.io/os=windows"), running(&agent, "a"), stuck];
    let by_admission = [
        node("a").labels("role=app"),
        node("b"),
        running(&agent, "a").on("role=app"),
        pending(&agent, "b").on("role=app"),
    ];
    for (objects, selector) in [(on_windows, "kubernetes.io/os=linux"), (by_admission, "role=app")] {
        let remedy = explain(objects.into_iter().chain([agent.clone()]), "agent").remedies.remove(0);
        assert_eq!(remedy.patch.unwrap()["spec"]["template"]["spec"]["nodeSelector"], pairs(selector));
    }
}

#[test]
fn a_pod_that_cannot_pull_its_image_has_a_next_step() {
    let agent = daemonset("agent", "");
    let waiting = json!([{"name": "main", "state": {"waiting": {"reason": "ImagePullBackOff"}}}]);
    let stuck = pending(&agent, "a").with("/spec/nodeName", "a").with("/status/containerStatuses", waiting);
    assert!(explain([node("a"), stuck, agent], "agent").remedies[0].summary.contains("pull secret"));
}

#[test]
fn a_remedy_promises_no_more_than_plan_would() {
    let agent = daemonset("agent", "cpu=2").with_pod_spec("/schedulerName", "other");
    let remedies = explain([node("a"), pod("web", "a", "cpu=2500m"), agent], "agent").remedies;
    let lower = remedies.iter().find(|remedy| remedy.kind == LowerRequests).unwrap();
    assert!(lower.summary.ends_with("whether it runs is not known for 1 node."), "{}", lower.summary);
}

#[test]
fn a_remedy_that_helps_some_nodes_says_so_first() {
    let full = [node("a"), replica("web", "a", "cpu=4"), sibling(), node("b"), pod("bare", "b", "cpu=4")];
    let remedies = explain(full.into_iter().chain([daemonset("agent", "cpu=1")]), "agent").remedies;
    assert!(remedies[0].summary.starts_with("Make room on only 1 of 2 blocked nodes"), "{}", remedies[0].summary);
}

#[test]
fn a_ceiling_holds_for_cpu_and_memory_after_replacing_the_same_nodes() {
    let full = [node("a"), pod("a", "a", "cpu=3900m,memory=1Gi"), node("b"), pod("b", "b", "cpu=1,memory=7Gi")];
    let ceilings =
        explain(full.into_iter().chain([daemonset("agent", "cpu=50m,memory=50Mi")]), "agent").largest_requests;
    let after_one = &ceilings[1];
    assert_eq!((&*after_one.nodes[0], after_one.request.cpu, after_one.request.memory), ("a", 3000, 1 << 30));
}

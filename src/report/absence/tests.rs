use std::time::Duration;

use serde_json::{Value, json};

use crate::{model::*, testing::*};

#[test]
fn an_absent_pod_counts_under_the_first_reason_that_applies() {
    let agent = daemonset("agent", "cpu=1");
    let unbound = || pending(&agent, "a");
    let waiting = |reason: &str| {
        let status = json!({"phase": "Pending", "containerStatuses": [{"state": {"waiting": {"reason": reason}}}]});
        running(&agent, "a").with("/status", status)
    };
    let full = || pod("web", "a", "cpu=4");
    let failed = running(&agent, "a").with("/status", json!({"phase": "Failed", "reason": "OutOfcpu"}));
    let cases: [(Vec<Value>, Reason); 13] = [
        (vec![node("a").labels("type=virtual-kubelet"), unbound(), full()], Reason::VirtualNode),
        (vec![node("a").readiness("Unknown"), unbound(), full()], Reason::NodeNotReady),
        (vec![unbound().with_pod_spec("/schedulingGates", json!([{"name": "x"}])), full()], Reason::Gated),
        (vec![unbound().priority(1).nominated_to("a"), full().terminating()], Reason::Preempting),
        (vec![unbound().on("disk=ssd"), full()], Reason::NodeMismatch),
        (vec![unbound().host_port(80), full().host_port(80)], Reason::HostPort),
        (vec![unbound(), full()], Reason::InsufficientCpu),
        (vec![unbound()], Reason::Unknown),
        (vec![waiting("ImagePullBackOff")], Reason::ImagePull),
        (vec![waiting("ContainerCreating")], Reason::Starting),
        (vec![quota("default", "pods=0")], Reason::Quota),
        (vec![failed], Reason::KubeletRejected),
        (vec![running(&agent, "a").terminating()], Reason::NotCreated),
    ];
    for (objects, expected) in cases {
        let explained = explain([vec![node("a"), agent.clone()], objects].concat(), "agent");
        assert_eq!(Vec::from_iter(explained.absent.iter().map(|absent| absent.reason)), [expected]);
    }
}

#[test]
fn only_some_node_states_count_as_uncovered() {
    let agent = daemonset("agent", "cpu=1");
    let draining = node("a").taint("karpenter.sh/disrupted", "", "PreferNoSchedule");
    for (case, node, taken, uncovered) in [
        ("healthy", node("a"), "", true),
        ("new", node("a").created(60), "cpu=4", false),
        ("draining", draining, "cpu=4", false),
        ("unready", node("a").readiness("False"), "", false),
        ("unready and full", node("a").readiness("False"), "cpu=4", true),
    ] {
        let report = analyze([node, agent.clone(), pending(&agent, "a"), pod("web", "a", taken)]);
        assert_eq!(!report.daemonsets[0].uncovered.is_empty(), uncovered, "a node that is {case}");
    }
}

#[test]
fn the_time_of_an_uncovered_node_outlives_its_pod_and_ends_when_one_runs() {
    let agent = daemonset("agent", "");
    let since = |watched: &mut Watched| watched.analyze().daemonsets[0].uncovered.values().next()?.since;
    let mut watched = Watched::of([node("a"), agent.clone(), pending(&agent, "a").created(100)]);
    let began = Time(NOW.0 - 100_000);
    assert_eq!(since(&mut watched), Some(began));

    watched.now = NOW + Duration::from_secs(60);
    watched.remove(pending(&agent, "a"));
    assert_eq!(since(&mut watched), Some(began));
    watched.history.skip(Duration::from_secs(30));
    assert_eq!(since(&mut watched), Some(began + Duration::from_secs(30)));

    watched.put(running(&agent, "a"));
    assert_eq!(since(&mut watched), None);
    watched.remove(running(&agent, "a"));
    assert_eq!(since(&mut watched), Some(watched.now));
}

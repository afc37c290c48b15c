use std::time::Duration;

use serde_json::{Value, json};

use crate::{model::*, report::AlertName, testing::*};

fn agent() -> Value {
    daemonset("agent", "").limits("memory=64Mi")
}

/// The agent's pod, which last crashed at `minute` and has been Ready or not since.
fn crashed_at(minute: i64, ready: &str) -> Value {
    let condition = json!([{"type": "Ready", "status": ready, "lastTransitionTime": ago(-60 * minute)}]);
    running(&agent(), "a").crashed("Error", -60 * minute).with("/status/conditions", condition)
}

fn firing(watched: &mut Watched, minute: u64, change: Option<Value>) -> Vec<Reason> {
    watched.now = NOW + Duration::from_secs(60 * minute);
    if let Some(change) = change {
        watched.put(change);
    }
    let alerts = watched.analyze().alerts.into_iter();
    alerts
        .filter(|alert| alert.firing && alert.name == AlertName::PodsUnhealthy)
        .flat_map(|alert| alert.reason)
        .collect()
}

#[test]
fn started_pods_that_are_not_ready_are_counted_by_reason() {
    let pod = || running(&agent(), "a");
    for (case, pod, expected) in [
        ("sound", pod(), None),
        ("failing its probe", pod().not_ready(), Some(Reason::NotReady)),
        ("crashing", pod().not_ready().crashed("Error", 60), Some(Reason::CrashLoop)),
        ("out of memory", pod().not_ready().crashed("OOMKilled", 60), Some(Reason::OomKilled)),
        ("killed last week", pod().not_ready().crashed("OOMKilled", 600_000), Some(Reason::NotReady)),
        ("after a reboot", pod().not_ready().crashed("Unknown", 60), Some(Reason::NotReady)),
        ("up again", pod().crashed("Error", 60), None),
        ("shutting down", pod().not_ready().terminating(), None),
    ] {
        let report = analyze([node("a"), agent(), pod]);
        assert_eq!(report.daemonsets[0].unhealthy_pods.keys().next().copied(), expected, "{case}");
        assert_eq!(report.alerts.iter().find(|alert| alert.firing).and_then(|alert| alert.reason), expected, "{case}");
    }
}

#[test]
fn a_single_look_finds_a_loop_in_any_phase_and_a_pod_that_is_stuck_terminating() {
    let initializing = pending(&agent(), "a").with("/spec/nodeName", "a").created(60).crashed("Error", 5);
    let stuck = running(&agent(), "a").not_ready().with("/metadata/deletionTimestamp", ago(1800));
    for (pod, expected) in [
        (running(&agent(), "a").crashed("OOMKilled", 60), AlertName::PodsUnhealthy),
        (initializing, AlertName::PodsPending),
        (stuck, AlertName::PodsMissing),
    ] {
        let report = analyze([node("a"), agent(), pod]);
        assert_eq!(report.findings().map(|alert| alert.name).collect::<Vec<_>>(), [expected]);
    }
}

#[test]
fn moments_of_readiness_neither_reset_the_clock_nor_resolve_the_alert() {
    let mut watched = Watched::of([node("a"), agent(), running(&agent(), "a")]);
    assert_eq!(firing(&mut watched, 0, None), []);
    for minute in [1, 5, 9, 13] {
        assert_eq!(firing(&mut watched, minute, Some(crashed_at(minute as i64, "False"))), []);
        assert_eq!(firing(&mut watched, minute + 1, Some(crashed_at(minute as i64, "True"))), []);
    }
    assert_eq!(firing(&mut watched, 17, Some(crashed_at(17, "False"))), [Reason::CrashLoop]);
    assert_eq!(firing(&mut watched, 18, Some(crashed_at(17, "True"))), [Reason::CrashLoop]);
    assert_eq!(firing(&mut watched, 27, None), []);
    assert_eq!(firing(&mut watched, 28, Some(crashed_at(28, "False"))), []);
}

#[test]
fn a_loop_that_ends_within_the_hold_raises_nothing() {
    let mut watched = Watched::of([node("a"), agent(), crashed_at(0, "False")]);
    assert_eq!(firing(&mut watched, 0, None), []);
    assert_eq!(firing(&mut watched, 9, Some(crashed_at(9, "True"))), []);
    assert_eq!(firing(&mut watched, 16, None), []);
}

#[test]
fn the_time_outlives_the_pod_and_its_successor_gets_a_moment_to_become_ready() {
    let mut watched = Watched::of([node("a"), agent(), running(&agent(), "a").not_ready().crashed("Error", 0)]);
    assert_eq!(firing(&mut watched, 0, None), [Reason::CrashLoop]);
    assert_eq!(firing(&mut watched, 1, Some(pending(&agent(), "a"))), []);
    assert_eq!(firing(&mut watched, 2, Some(running(&agent(), "a").not_ready().created(-120))), []);
    assert_eq!(firing(&mut watched, 5, None), [Reason::NotReady]);
}

#[test]
fn only_a_healthy_node_raises_it_and_the_others_are_counted_as_held_back() {
    for (node, state) in [
        (node("a").created(0), NodeState::New),
        (node("a").not_ready(), NodeState::Unready),
        (node("a").terminating(), NodeState::Draining),
        (node("a").readiness("Unknown"), NodeState::Dead),
    ] {
        let report = analyze([node, agent(), running(&agent(), "a").not_ready().crashed("Error", 0)]);
        assert_eq!((report.alerts.len(), Vec::from_iter(report.held_back)), (0, vec![(state, 1)]));
    }
}

#[test]
fn what_only_the_failing_nodes_share_is_named() {
    let host = |name, labels| node(name).labels("kubernetes.io/os=linux").labels(labels);
    let failing = |name| running(&agent(), name).not_ready();
    let report = analyze([
        host("a", "kubernetes.io/arch=arm64,topology.kubernetes.io/zone=1"),
        host("b", "kubernetes.io/arch=arm64,topology.kubernetes.io/zone=2"),
        host("c", "kubernetes.io/arch=amd64,topology.kubernetes.io/zone=3"),
        agent(),
        failing("a"),
        failing("b"),
        running(&agent(), "c"),
    ]);
    assert_eq!(report.alerts[0].in_common, ["architecture arm64"]);
}

#[test]
fn a_reboot_and_a_crash_after_a_long_run_are_no_crash_loop() {
    let agent = daemonset("agent", "");
    let ended = running(&agent, "a").crashed("Error", 300);
    let after_hours = ended.clone().with("/status/containerStatuses/0/lastState/terminated/startedAt", ago(9000));
    let after_seconds = ended.clone().with("/status/containerStatuses/0/lastState/terminated/startedAt", ago(330));
    for (own, others_ended_ago, findings, noticed) in
        [(&ended, 200, 1, 0), (&ended, 300, 0, 0), (&after_seconds, 300, 1, 0), (&after_hours, 200, 0, 1)]
    {
        let others = ["web", "api"].map(|name| pod(name, "a", "").crashed("Error", others_ended_ago));
        let report = analyze([node("a"), agent.clone(), own.clone()].into_iter().chain(others));
        assert_eq!((report.findings().count(), report.daemonsets[0].restarting_pods), (findings, noticed));
    }
}

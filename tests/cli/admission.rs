//! Quotas, LimitRanges, webhooks and VPA, where they meet each other or a rollout.

use serde_json::{Value, json};

use crate::objects::{Build, daemonset, limit_range, node, object, pairs, quota};
use crate::world::{World, ago, assert_has, running};

/// Four nodes with the DaemonSet's pod as `admit` leaves it. `a` and `b` have the label `half=first`.
fn world(agent: &Value, admit: impl Fn(Value) -> Value) -> World {
    let nodes = [("a", "first"), ("b", "first"), ("c", "second"), ("d", "second")];
    let on = |(name, half)| [node(name, "").labels(&format!("half={half}")), admit(running(agent, name))];
    World::of(nodes.map(on).concat()).and([agent.clone()])
}

fn used(hard: &str, used: &str) -> Value {
    quota("default", hard).with("/status/used", pairs(used))
}

fn refusal(message: &str) -> Value {
    let about = json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "agent", "uid": "agent"});
    let fields = json!({"reason": "FailedCreate", "message": message, "involvedObject": about});
    object(("v1", "Event"), "default/agent.1", fields).with("/lastTimestamp", ago(60))
}

#[test]
fn what_refuses_one_pod_would_refuse_every_replacement() {
    let agent = daemonset("agent", "");
    let past = world(&agent, |pod| pod).and([refusal("violates PodSecurity")]);
    assert!(past.alerts().is_empty());
    let present = past.and([node("bare", "")]);
    assert_eq!(present.alerts(), ["DaemonSetPodsMissing/admission", "DaemonSetNextPodWontFit/admission"]);
    let expected = json!({"verdicts": {"unknown": 5}, "nodes": [{"details": "~violates PodSecurity"}]});
    assert_has(&present.plan(&agent.version("2")), expected);
}

#[test]
fn a_snapshot_keeps_no_webhooks_words() {
    let denial = refusal("admission webhook \"w\" denied the request: PASSWORD is hunter2");
    let snapshot = world(&daemonset("agent", ""), |pod| pod).and([denial]).run(&["snapshot"]).stdout;
    assert!(snapshot.contains("denied the request") && !snapshot.contains("hunter2"));
}

#[test]
fn a_quota_gives_room_back_only_as_pods_go() {
    let agent = daemonset("agent", "cpu=200m");
    let exceeded = world(&agent, |pod| pod).and([used("requests.cpu=500m", "requests.cpu=800m")]);
    assert_has(&exceeded.plan(&daemonset("agent", "cpu=100m")), json!({"rollout": "stalls"}));
    assert_has(&exceeded.plan(&daemonset("agent", "cpu=100m").rolling_update(2, 0)), json!({"rollout": "completes"}));
    let full = world(&agent, |pod| pod).and([used("requests.cpu=800m", "requests.cpu=800m")]);
    assert_has(&full.plan(&daemonset("agent", "cpu=400m").on("half=first")), json!({"verdicts": {"fits": 2}}));
}

#[test]
fn limits_that_a_webhook_adds_satisfy_the_quota_after_an_edit_too() {
    let agent = daemonset("agent", "cpu=100m");
    let world = world(&agent, |pod| pod.limits("cpu=1")).and([used("limits.cpu=10", "limits.cpu=4")]);
    assert_has(&world.plan(&agent.version("2")), json!({"verdicts": {"fits": 4}}));
}

#[test]
fn a_limit_range_without_managed_fields_may_have_been_edited() {
    let defaulted = |pod: Value| {
        let annotation =
            json!({"kubernetes.io/limit-ranger": "LimitRanger plugin set: cpu request for container main"});
        pod.with("/metadata/annotations", annotation).with("/spec/containers/0/resources/requests/cpu", "100m")
    };
    let world = world(&daemonset("agent", ""), defaulted).and([limit_range("default", "defaultRequest", "cpu=500m")]);
    let expected = json!({"requests": {"next": {"cpu": 0.5}}, "drift": {"parts": {"limit_range": {"cpu": 0.1}}}});
    assert_has(&world.explain("default/agent"), expected);
}

#[test]
fn a_recommendation_stays_within_the_limit_range_and_cannot_overflow() {
    let explain = |agent: Value, target: &str, policy: Value| {
        let advice = json!({"containerRecommendations": [{"containerName": "main", "target": {"cpu": target}}]});
        let spec = json!({"targetRef": {"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "agent"}});
        let fields = json!({"spec": spec, "status": {"recommendation": advice}});
        let vpa = object(("autoscaling.k8s.io/v1", "VerticalPodAutoscaler"), "default/agent", fields);
        world(&agent, |pod| pod).and([vpa, policy]).explain("default/agent")
    };
    let (agent, fits) = (
        daemonset("agent", "cpu=100m"),
        |cpu: f64| json!({"requests": {"next": {"cpu": cpu}}, "verdicts": {"fits": 4}}),
    );
    assert_has(&explain(agent.clone().limits("cpu=1"), "25m", limit_range("default", "min", "cpu=50m")), fits(0.05));
    assert_has(&explain(agent.limits("cpu=1"), "300m", limit_range("default", "max", "cpu=2")), fits(0.2));
    let absurd = explain(daemonset("agent", "cpu=1m").limits("cpu=1Ei"), "1Ei", used("limits.cpu=1", "limits.cpu=0"));
    assert_has(&absurd, json!({"verdicts": {"blocked": 4}}));
}

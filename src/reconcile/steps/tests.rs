//! Tests which steps are planned, in which order, and which are refused.

use serde_json::Value;

use super::*;
use crate::{reconcile::preview, simulate::room::EvictionPolicy, testing::*};

fn steps(goal: Goal, ds: Value, options: &RunOptions, objects: Vec<Value>) -> Vec<Step> {
    let (cluster, ds) = (cluster(objects.into_iter().chain([ds.clone()])), decoded_daemonset(ds));
    with_inputs(&cluster, |inputs| preview(inputs, &ds, &goal, options, &Evictions::default()).steps)
}

fn replacing(ds: Value, options: &RunOptions, objects: Vec<Value>) -> Vec<Step> {
    steps(Goal::Replace { surges: decoded_daemonset(ds.clone()).has_max_surge }, ds, options, objects)
}

fn old_pod(node: &str) -> Value {
    running(&daemonset("agent", "cpu=1"), node).labels("pod-template-generation=0")
}

#[test]
fn a_running_pod_is_deleted_only_where_its_successor_is_safe_or_the_risk_is_allowed() {
    let allow_all =
        RunOptions { allow_preemption: true, allow_unknown: true, allow_surge_gap: true, ..RunOptions::default() };
    let agent = |requests| daemonset("agent", requests);
    for (ds, node, refusal, can_be_allowed) in [
        (agent("cpu=2"), node("a"), "", true),
        (agent("cpu=3"), node("a"), "would be blocked: short 1000m CPU", false),
        (agent("cpu=3").priority_class("system-node-critical"), node("a"), "--allow-preemption", true),
        (agent("cpu=2").with_pod_spec("/schedulerName", "other"), node("a"), "--allow-unknown", true),
        (agent("cpu=2"), node("a").readiness("Unknown"), "--allow-unknown", true),
        (agent("cpu=2").rolling_update(0, 1), node("a"), "--allow-surge-gap", true),
        (agent("cpu=2"), node("a").taint("hold", "", "NoSchedule"), "no new pod would follow", false),
    ] {
        let objects = vec![node, old_pod("a"), pod("web", "a", "cpu=2")];
        let refused = |options| replacing(ds.clone(), options, objects.clone()).remove(0).refusal;
        let options = RunOptions::default();
        let by_default = refused(&options).unwrap_or_default();
        assert!(by_default.contains(refusal) && by_default.is_empty() == refusal.is_empty(), "{by_default}");
        assert_eq!(refused(&allow_all).is_none(), can_be_allowed, "{refusal}");
    }
}

#[test]
fn a_running_pod_stays_where_a_queued_pod_would_take_its_room() {
    let objects = vec![node("a"), old_pod("a"), pod("web", "a", "cpu=3"), pod("queued", "", "cpu=1")];
    let steps = replacing(daemonset("agent", "cpu=1"), &RunOptions::default(), objects);
    assert!(steps[0].refusal.as_ref().unwrap().contains("--make-room"), "{steps:?}");
}

#[test]
fn queued_pods_that_would_take_the_room_only_together_count_in_any_order() {
    // The gap is 1000m, of which the new pod needs 100m. Only the second and third together leave it too little.
    let larger = daemonset("agent", "cpu=1");
    let queued = [("first", "cpu=600m"), ("second", "cpu=500m"), ("third", "cpu=499m")];
    for (queue_length, is_refused) in [(2, false), (3, true)] {
        let mut objects = vec![node("a"), running(&larger, "a").labels("pod-template-generation=0")];
        objects.push(pod("web", "a", "cpu=3"));
        objects.extend(queued[..queue_length].iter().map(|(name, requests)| pod(name, "", requests)));
        let steps = replacing(daemonset("agent", "cpu=100m"), &RunOptions::default(), objects);
        assert_eq!(steps[0].refusal.is_some(), is_refused, "{steps:?}");
    }
}

#[test]
fn no_cordon_saves_a_running_pod_from_another_daemonsets_pending_pod() {
    let objects = vec![node("a"), old_pod("a"), pod("bare", "a", "cpu=3"), pending(&daemonset("other", "cpu=1"), "a")];
    for make_room in [None, Some(EvictionPolicy::default())] {
        let options = RunOptions { make_room, ..RunOptions::default() };
        let refusal = replacing(daemonset("agent", "cpu=1"), &options, objects.clone()).remove(0).refusal.unwrap();
        assert!(refusal.contains("default/other-a may take the room first; pass --allow-unknown"), "{refusal}");
    }
}

#[test]
fn a_version_that_has_not_worked_yet_gets_a_quarter_of_the_working_pods() {
    let (agent, goal) = (daemonset("agent", "cpu=1"), Goal::Replace { surges: false });
    let old: Vec<_> =
        ["a", "b", "c", "d", "e", "f", "g", "h"].iter().flat_map(|name| [node(name), old_pod(name)]).collect();
    for (others, expected) in [(vec![], 2), (vec![node("new"), running(&agent, "new")], usize::MAX)] {
        let cluster = cluster([old.clone(), others].concat());
        let most = |judge: &Judge| {
            StepPlanner::new(judge, &goal, &RunOptions::default(), &Evictions::default()).most_working_pods_in_a_batch()
        };
        assert_eq!(
            with_inputs(&cluster, |inputs| with_judge(inputs, &decoded_daemonset(agent.clone()), &goal, most)),
            expected
        );
    }
}

#[test]
fn broken_pods_go_first_and_current_ones_stay() {
    let agent = daemonset("agent", "cpu=1");
    let objects = vec![node("a"), node("b"), node("c"), old_pod("a"), old_pod("b").not_ready(), running(&agent, "c")];
    let steps = replacing(agent, &RunOptions::default(), objects);
    assert_eq!(Vec::from_iter(steps.iter().map(|step| (&*step.node, step.broken))), [("b", true), ("a", false)]);
}

#[test]
fn a_scale_out_opens_a_full_node_without_waiting_for_its_pod() {
    let (mut agent, open) = (daemonset("agent", "cpu=1"), gate::open(&key("agent")));
    gate::add(&mut agent, &open);
    let opened = node("a").labels(&format!("{}={}", open.key, gate::VALUE));
    let objects = vec![opened, node("b"), node("c"), pod("web", "c", "cpu=4")];
    let steps = steps(Goal::ScaleOut, agent, &RunOptions::default(), objects);
    assert_eq!(
        Vec::from_iter(steps.iter().map(|step| (&*step.node, step.why_blocked.is_some()))),
        [("b", false), ("c", true)]
    );
    assert!(steps.iter().all(|step| step.action == Action::AddLabel(open.key.clone()) && step.refusal.is_none()));
}

use std::time::Duration;

use serde_json::{Value, json};

use crate::{report::AlertName, testing::*};

const NODES: usize = 20;

fn name(number: usize) -> String {
    format!("n{number:02}")
}

/// A DaemonSet whose template has just changed, and whose pods a test replaces.
struct TestRollout {
    watched: Watched,
    agent: Value,
}

impl TestRollout {
    fn of(agent: Value, old_pod: impl Fn(Value) -> Value) -> TestRollout {
        let agent = agent.template_generation("2");
        let old = |number| old_pod(running(&agent, &name(number)).labels("controller-revision-hash=old"));
        let nodes = (0..NODES).flat_map(|number| [node(&name(number)), old(number)]);
        let mut watched = Watched::of(nodes.chain([agent.clone()]));
        watched.analyze();
        TestRollout { watched, agent }
    }

    fn healthy(max_unavailable: impl Into<Value>) -> TestRollout {
        TestRollout::of(daemonset("agent", "").rolling_update(max_unavailable, 0), |pod| pod)
    }

    fn new_pod(&self, number: usize) -> Value {
        let pod = running(&self.agent, &name(number)).labels("pod-template-generation=2,controller-revision-hash=new");
        pod.with("/metadata/name", format!("new-{number}")).created(0)
    }

    fn replace(&mut self, numbers: std::ops::Range<usize>, state: impl Fn(Value) -> Value) {
        for number in numbers {
            self.watched.remove(running(&self.agent, &name(number)));
            self.watched.put(state(self.new_pod(number)));
        }
    }

    /// Analyses at `seconds` after the start. Returns the number of failing nodes, and whether the alert fires.
    fn at(&mut self, seconds: u64) -> (usize, bool) {
        self.watched.now = NOW + Duration::from_secs(seconds);
        let report = self.watched.analyze();
        let fires = report.alerts.iter().any(|alert| alert.name == AlertName::RevisionFailing && alert.firing);
        (report.daemonsets[0].revision_failing.count, fires)
    }
}

fn crashing(pod: Value) -> Value {
    pod.not_ready().crashed("Error", 0).with("/status/containerStatuses/0/state/waiting/reason", "CrashLoopBackOff")
}

fn dead(number: usize) -> Value {
    node(&name(number)).readiness("Unknown").with("/status/conditions/0/lastTransitionTime", ago(0))
}

#[test]
fn it_pages_after_two_minutes_unless_the_update_strategy_contains_the_failure() {
    for (case, budget, replaced, failing, expected) in [
        ("stopped by itself", json!(4), 4, 4, 0),
        ("went past its budget", json!(4), 8, 5, 5),
        ("reached every node at once", json!("100%"), NODES, NODES, NODES),
        ("one node of many", json!(1), NODES, 1, 0),
    ] {
        let mut rollout = TestRollout::healthy(budget);
        rollout.replace(0..failing, crashing);
        rollout.replace(failing..replaced, |pod| pod);
        assert_eq!(
            [0, 119, 120].map(|second| rollout.at(second)),
            [false, false, expected > 0].map(|fires| (expected, fires))
        );
        assert_eq!(rollout.at(7200).0, expected, "{case}");
    }
}

#[test]
fn it_goes_on_between_the_crashes_of_a_loop_and_ignores_a_single_restart() {
    for (crashes, expected) in [(1, (0, false)), (4, (NODES, true))] {
        let mut rollout = TestRollout::healthy(1);
        rollout.replace(0..NODES, |pod| pod);
        for crash in 1..=4 {
            let restarts = crash.min(crashes);
            for number in 0..NODES {
                let pod = rollout.new_pod(number).crashed("Error", -60 * restarts);
                rollout.watched.put(pod.with("/status/containerStatuses/0/restartCount", restarts));
            }
            rollout.at(60 * crash as u64);
        }
        assert_eq!(rollout.at(270), expected);
        assert_eq!(rollout.at(400), (0, false));
    }
}

#[test]
fn it_is_quiet_for_an_agent_that_was_failing_before() {
    let between_crashes = |pod: Value| pod.crashed("Error", 30).with("/status/containerStatuses/0/restartCount", 3);
    for old_pod in [&crashing as &dyn Fn(Value) -> Value, &between_crashes] {
        let mut rollout = TestRollout::of(daemonset("agent", ""), old_pod);
        rollout.replace(0..NODES, crashing);
        assert_eq!([rollout.at(0), rollout.at(600)], [(0, false); 2]);
    }
}

#[test]
fn nodes_that_go_down_page_only_if_they_are_half_of_those_with_the_new_pod_and_nobody_announced_it() {
    for (downed, is_announced, expected) in [(4, false, 0), (5, false, 5), (10, true, 0)] {
        let mut rollout = TestRollout::healthy(2);
        rollout.replace(0..10, |pod| pod);
        for number in 0..downed {
            let taint = if is_announced { "aws-node-termination-handler/spot-itn" } else { "other" };
            rollout.watched.put(dead(number).taint(taint, "", "NoSchedule"));
            rollout.watched.put(rollout.new_pod(number).not_ready());
        }
        assert_eq!([rollout.at(0).0, rollout.at(300).0], [expected; 2], "{downed} down");
    }
}

#[test]
fn under_on_delete_it_pages_once_somebody_goes_on_in_spite_of_the_failure() {
    let mut rollout = TestRollout::of(daemonset("agent", "").on_delete(), |pod| pod);
    rollout.replace(0..5, crashing);
    assert_eq!([rollout.at(0), rollout.at(300)], [(0, false); 2]);
    rollout.replace(5..6, crashing);
    assert_eq!([rollout.at(300), rollout.at(420)], [(6, false), (6, true)]);
}

#[test]
fn a_failure_that_begins_long_after_the_update_is_not_the_revisions() {
    let mut rollout = TestRollout::healthy(1);
    rollout.replace(0..NODES, |pod| pod);
    rollout.watched.now = NOW + Duration::from_secs(1800);
    rollout.watched.history.starts.expire(&cluster([]), rollout.watched.now);
    for number in 0..NODES {
        rollout.watched.put(crashing(rollout.new_pod(number)));
    }
    assert_eq!(rollout.at(1800), (0, false));
}

#[test]
fn without_history_only_pods_that_the_controller_put_off_had_a_working_predecessor() {
    for (created_ago, expected) in [(590, 0), (300, 3)] {
        let (old, agent) = (daemonset("agent", "cpu=1"), daemonset("agent", ""));
        let revisions = [revision(&old, "old", 1), revision(&agent, "new", 2).created(600), agent.clone()];
        let nodes = ["a", "b", "c"].map(|name| [node(name), crashing(running(&agent, name)).created(created_ago)]);
        let report = analyze(revisions.into_iter().chain(nodes.concat()));
        assert_eq!(report.daemonsets[0].revision_failing.count, expected);
    }
}

#[test]
fn one_restart_of_the_old_pods_does_not_silence_it() {
    let restarted_once = |pod: Value| pod.crashed("Error", 30).with("/status/containerStatuses/0/restartCount", 1);
    let mut rollout = TestRollout::of(daemonset("agent", ""), restarted_once);
    rollout.replace(0..NODES, crashing);
    assert_eq!([rollout.at(0), rollout.at(120)], [(NODES, false), (NODES, true)]);
}

#[test]
fn nodes_that_went_down_still_count_for_a_while_once_they_are_deleted() {
    let mut rollout = TestRollout::healthy(1);
    rollout.replace(0..6, |pod| pod);
    for number in 0..4 {
        rollout.watched.put(dead(number));
        rollout.at(0);
        rollout.watched.remove(dead(number));
    }
    assert_eq!([rollout.at(10).0, rollout.at(600).0, rollout.at(1800).0], [4, 4, 0]);
}

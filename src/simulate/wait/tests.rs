//! Plays rollouts against a `Waiter`, and checks its outcome at given seconds.

use std::time::Duration;

use serde_json::{Value, json};

use super::{Progress, WaitOptions, WaitOutcome, WaitOutcome::*, Waiter};
use crate::testing::*;

const NODES: usize = 20;

fn name(number: usize) -> String {
    format!("n{number:02}")
}

/// A wait with the default flags, on 20 nodes that have the old pod.
struct Rollout {
    watched: Watched,
    waiter: Waiter,
    agent: Value,
}

impl Rollout {
    fn of(agent: Value) -> Rollout {
        let agent = agent.template_generation("2");
        let old = |number| running(&agent, &name(number)).labels("controller-revision-hash=old");
        let nodes = (0..NODES).flat_map(|number| [node(&name(number)), old(number)]);
        let options =
            WaitOptions { timeout: Duration::from_secs(900), soak: Duration::from_secs(60), min_coverage: 0.9 };
        let waiter = Waiter::new(decoded_daemonset(agent.clone()), options);
        Rollout { watched: Watched::of(nodes.chain([agent.clone()])), waiter, agent }
    }

    fn new(max_unavailable: usize) -> Rollout {
        Rollout::of(daemonset("agent", "cpu=1").rolling_update(max_unavailable, 0))
    }

    fn marked(&self, pod: Value, number: usize) -> Value {
        let pod = pod.labels("pod-template-generation=2,controller-revision-hash=new");
        pod.with("/metadata/name", format!("new-{number}")).created(0)
    }

    fn new_pod(&self, number: usize) -> Value {
        self.marked(running(&self.agent, &name(number)), number)
    }

    fn replace(&mut self, numbers: std::ops::Range<usize>, state: impl Fn(Value) -> Value) {
        for number in numbers {
            self.watched.remove(running(&self.agent, &name(number)));
            self.watched.put(state(self.new_pod(number)));
        }
    }

    fn strand(&mut self, number: usize) {
        self.watched.remove(running(&self.agent, &name(number)));
        self.watched.put(pod("web", &name(number), "cpu=4"));
        self.watched.put(self.marked(pending(&self.agent, &name(number)), number));
    }

    fn progress_at(&mut self, second: u64) -> Progress {
        self.watched.now = NOW + Duration::from_secs(second);
        self.watched.wait(&mut self.waiter)
    }

    fn at<const N: usize>(&mut self, seconds: [u64; N]) -> [Option<WaitOutcome>; N] {
        seconds.map(|second| self.progress_at(second).outcome)
    }
}

fn waiting(reason: &'static str) -> impl Fn(Value) -> Value {
    move |pod| {
        let statuses = json!([{"name": "main", "state": {"waiting": {"reason": reason}}}]);
        pod.not_ready().with("/status/phase", "Pending").with("/status/containerStatuses", statuses)
    }
}

fn restarted(pod: Value, restarts: u32, second: i64) -> Value {
    pod.crashed("Error", -second).with("/status/containerStatuses/0/restartCount", restarts)
}

fn dead(number: usize) -> Value {
    let node = node(&name(number)).readiness("Unknown").taint("node.kubernetes.io/unreachable", "", "NoSchedule");
    node.with("/status/conditions/0/lastTransitionTime", ago(-5))
}

#[test]
fn it_is_complete_once_the_last_pod_has_soaked_and_names_the_nodes_that_do_not_count() {
    let mut rollout = Rollout::new(3);
    rollout.watched.put(dead(0));
    rollout.watched.put(node("joining").created(0));
    assert_eq!(rollout.at([0]), [None]);
    rollout.replace(1..NODES, |pod| pod);
    assert_eq!(rollout.at([10, 69, 70]), [None, None, Some(Complete)]);
    let progress = rollout.progress_at(70);
    let uncounted = Vec::from_iter(progress.not_counted.iter().map(|entry| format!("{} {}", entry.node, entry.state)));
    assert_eq!(
        (progress.soaked, progress.eligible, uncounted),
        (19, 21, vec!["joining new".into(), "n00 dead".into()])
    );
}

#[test]
fn a_rollout_that_ended_long_ago_passes_at_once_and_a_young_one_does_not() {
    for (age, expected) in [(3600, Some(Complete)), (30, None)] {
        let mut rollout = Rollout::new(1);
        rollout.replace(0..NODES, |pod| pod.created(age));
        assert_eq!(rollout.at([0]), [expected]);
    }
}

#[test]
fn too_many_nodes_that_do_not_count_keep_it_from_passing() {
    let mut rollout = Rollout::new(5);
    for number in 0..3 {
        rollout.watched.put(dead(number));
    }
    rollout.replace(3..NODES, |pod| pod);
    assert_eq!(rollout.at([0, 899]), [None, None]);
    assert!(rollout.progress_at(899).why.contains("17 of 20 eligible nodes"));
}

#[test]
fn an_error_fails_it_after_the_soak_and_a_slow_start_only_after_half_the_timeout() {
    for (reason, second) in [("ErrImagePull", 60), ("CreateContainerConfigError", 60), ("ContainerCreating", 510)] {
        let mut rollout = Rollout::new(1);
        rollout.replace(0..1, waiting(reason));
        assert_eq!(rollout.at([0, second - 60, second - 1, second]), [None, None, None, Some(BadRevision)], "{reason}");
    }
}

#[test]
fn one_restart_starts_the_soak_again_and_two_that_span_it_are_a_bad_revision() {
    for (crashes_again, expected) in [(false, Complete), (true, BadRevision)] {
        let mut rollout = Rollout::new(1);
        rollout.replace(0..NODES, |pod| pod);
        rollout.at([0]);
        rollout.watched.put(restarted(rollout.new_pod(7), 1, 50));
        assert_eq!(rollout.at([50, 109]), [None, None]);
        if crashes_again {
            rollout.watched.put(restarted(rollout.new_pod(7), 2, 110));
        }
        assert_eq!(rollout.at([110]), [Some(expected)]);
    }
}

#[test]
fn a_pod_that_fails_where_the_old_one_did_is_no_bad_revision_and_no_pass() {
    for is_known_by_events in [false, true] {
        let mut rollout = Rollout::new(2);
        if is_known_by_events {
            rollout.waiter.failed_before.insert(name(0).into());
        } else {
            rollout.watched.put(running(&rollout.agent, &name(0)).labels("controller-revision-hash=old").not_ready());
        }
        rollout.replace(0..1, waiting("ImagePullBackOff"));
        assert_eq!(rollout.at([0, 100]), [None, None]);
        rollout.replace(1..NODES, |pod| pod);
        assert_eq!(rollout.at([100, 160, 220]), [None, None, Some(Stalled)]);
    }
}

#[test]
fn nodes_that_go_down_with_the_new_pod_count_unless_that_was_announced() {
    let outcomes = |replaced, node: Value| {
        let mut rollout = Rollout::new(3);
        rollout.replace(0..replaced, |pod| pod);
        rollout.at([0]);
        rollout.watched.put(node);
        rollout.at([10, 70, 460])
    };
    assert_eq!(outcomes(1, dead(0)), [None, None, Some(BadRevision)]);
    assert_eq!(outcomes(1, dead(0).with("/status/conditions/0/status", "False"))[2], Some(BadRevision));
    assert_eq!(outcomes(NODES, dead(0)), [None, None, Some(Stalled)]);
    assert_eq!(outcomes(NODES, dead(0).taint("karpenter.sh/disrupted", "", "NoSchedule"))[1], Some(Complete));
}

#[test]
fn a_node_that_went_down_and_was_deleted_is_named() {
    let mut rollout = Rollout::new(3);
    rollout.replace(0..NODES, |pod| pod);
    rollout.watched.put(dead(0));
    rollout.at([0]);
    rollout.watched.remove(dead(0));
    let progress = rollout.progress_at(70);
    assert_eq!((progress.outcome, progress.lost_nodes), (Some(Complete), vec![name(0).into()]));
}

#[test]
fn lack_of_room_fails_it_unless_a_run_is_at_work() {
    for (is_run_active, expected) in [(false, Some(NoRoom)), (true, None)] {
        let mut rollout = Rollout::new(1);
        rollout.waiter.is_run_active = is_run_active;
        rollout.strand(0);
        assert_eq!(rollout.at([0, 59, 60, 800]), [None, None, expected, expected]);
    }
}

#[test]
fn a_bad_image_that_has_reached_only_a_new_node_is_a_bad_revision() {
    let mut rollout = Rollout::new(1);
    rollout.watched.put(node(&name(0)).created(0));
    rollout.replace(0..1, waiting("ErrImagePull"));
    assert_eq!(rollout.at([0, 60]), [None, Some(BadRevision)]);
}

#[test]
fn it_stalls_when_the_controller_cannot_go_on() {
    let mut held_by_a_dead_node = Rollout::new(1);
    held_by_a_dead_node.watched.put(dead(0));
    held_by_a_dead_node.watched.put(running(&held_by_a_dead_node.agent, &name(0)).terminating());
    assert_eq!(held_by_a_dead_node.at([0, 59, 60]), [None, None, Some(Stalled)]);

    let mut unobserved = Rollout::new(1);
    unobserved.replace(0..NODES, |pod| pod.created(3600));
    unobserved
        .watched
        .put(unobserved.agent.clone().with("/metadata/generation", 3).with("/status/observedGeneration", 2));
    assert_eq!(unobserved.at([0, 59, 60]), [None, None, Some(Stalled)]);
}

#[test]
fn under_on_delete_it_waits_for_pace_and_gives_up_on_nobody() {
    for (rate, expected) in [("", Some(Stalled)), ("10", None)] {
        let annotations = json!({"daemonset-exporter.io/paced-rate": rate});
        let mut rollout = Rollout::of(daemonset("agent", "").on_delete().with("/metadata/annotations", annotations));
        assert_eq!(rollout.at([0, 449, 450]), [None, None, expected]);
    }
}

#[test]
fn another_template_supersedes_it_and_another_strategy_does_not() {
    let mut rollout = Rollout::new(1);
    rollout.watched.put(rollout.agent.clone().rolling_update(5, 0));
    assert_eq!(rollout.at([0]), [None]);
    rollout.watched.put(rollout.agent.clone().version("3"));
    assert_eq!(rollout.at([1]), [Some(Superseded)]);
}

#[test]
fn a_template_that_has_just_stopped_matching_any_node_does_not_pass() {
    for (changed_ago, expected) in [(10, BadRevision), (3000, Complete)] {
        let agent = daemonset("agent", "").on("role=typo");
        let mut rollout = Rollout::of(agent.clone());
        rollout.watched.put(revision(&daemonset("agent", ""), "old", 1));
        rollout.watched.put(revision(&agent, "new", 2).created(changed_ago));
        assert_eq!(rollout.at([0]), [Some(expected)]);
    }
}

#[test]
fn a_taint_that_comes_after_the_outage_excuses_nothing_and_an_announced_removal_is_named() {
    let tainted = |node: Value| node.taint("ToBeDeletedByClusterAutoscaler", "", "NoSchedule");
    for (is_announced, expected) in [(false, None), (true, Some(Complete))] {
        let mut rollout = Rollout::new(3);
        rollout.replace(0..NODES, |pod| pod);
        rollout.watched.put(if is_announced { tainted(node(&name(0))) } else { dead(0) });
        rollout.at([0]);
        rollout.watched.put(tainted(dead(0)));
        let progress = rollout.progress_at(70);
        assert_eq!((progress.outcome, progress.not_counted.len()), (expected, usize::from(is_announced)));
    }
}

#[test]
fn a_revision_that_kills_its_nodes_fails_even_if_they_are_deleted_at_once() {
    for killed in [NODES / 2, NODES] {
        let mut rollout = Rollout::new(3);
        rollout.replace(0..NODES, |pod| pod.created(100));
        for number in 0..killed {
            rollout.watched.put(dead(number));
        }
        rollout.at([0]);
        for number in 0..killed {
            rollout.watched.remove(dead(number));
        }
        assert_eq!(rollout.at([5, 59, 60]), [None, None, Some(BadRevision)]);
    }
}

#[test]
fn a_pod_that_has_crashed_every_100_seconds_must_stay_up_for_200() {
    let mut rollout = Rollout::new(1);
    rollout.replace(0..NODES, |pod| restarted(pod.created(300), 3, 0));
    assert_eq!(rollout.at([0, 100, 199, 200]), [None, None, None, Some(Complete)]);
}

#[test]
fn readiness_that_keeps_flapping_is_a_bad_revision_and_one_lapse_is_not() {
    for (lapses, expected) in [(1, Complete), (3, BadRevision)] {
        let mut rollout = Rollout::new(1);
        rollout.replace(0..NODES, |pod| pod);
        for second in (1..=lapses).map(|lapse| 30 * lapse) {
            let changed = |pod: Value| pod.with("/status/conditions/0/lastTransitionTime", ago(-second));
            rollout.watched.put(changed(rollout.new_pod(0).not_ready()));
            rollout.at([second as u64]);
            rollout.watched.put(changed(rollout.new_pod(0)));
            rollout.at([second as u64 + 5]);
        }
        assert_eq!(rollout.at([100]), [Some(expected)]);
    }
}

#[test]
fn trouble_of_a_revision_that_has_long_been_running_is_no_reason_to_roll_back() {
    let mut rollout = Rollout::new(1);
    rollout.replace(1..NODES, |pod| pod.created(3600));
    rollout.replace(0..1, waiting("CreateContainerConfigError"));
    assert_eq!(rollout.at([0, 60]), [None, Some(Stalled)]);
}

#[test]
fn earlier_failures_do_not_excuse_an_image_that_most_nodes_cannot_pull() {
    let mut rollout = Rollout::new(1);
    rollout.waiter.failed_before.extend((0..NODES).map(|number| name(number).into()));
    rollout.replace(0..NODES, waiting("ImagePullBackOff"));
    assert_eq!(rollout.at([0, 60]), [None, Some(BadRevision)]);
}

#[test]
fn a_narrower_selector_passes_and_counts_the_nodes_that_it_drops() {
    let agent = daemonset("agent", "").on("kubernetes.io/hostname=n00");
    let mut rollout = Rollout::of(agent.clone());
    rollout.watched.put(revision(&daemonset("agent", ""), "old", 1));
    rollout.watched.put(revision(&agent, "new", 2).created(100));
    rollout.replace(0..1, |pod| pod.created(100));
    let progress = rollout.progress_at(0);
    assert_eq!((progress.outcome, progress.dropped_nodes), (Some(Complete), NODES - 1));
}

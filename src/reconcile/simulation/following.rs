//! Tests `make-room --follow` in the simulation, alone and alongside manual runs.

use std::time::Duration;

use super::{
    checks::HOUR,
    process::Command,
    scenario::{Scenario, agent, options},
    tests::{grown, play_seeds},
    world::TICK,
};
use crate::{
    model::*,
    reconcile::{FollowOptions, FollowStatus, Goal, Halt, RunOptions, RunOutcome},
    simulate::room::NoRoomCause,
    testing::key,
};

const EVERYWHERE: Strategy = Strategy::Replace(IntOrPercent::Int(4));

impl Scenario {
    /// Adds a `make-room --follow` command, and returns its index in `commands`.
    fn add_follower(&mut self, per_node: usize, per_hour: usize, revision_delay: Duration) -> usize {
        let follower_lease = Some(Key::new("system", "follower"));
        let run =
            RunOptions { follow: true, follower_lease, revision_delay, max_failures: usize::MAX, ..options(true) };
        let patterns = vec![KeyPattern(Key::new("default", "*"))];
        let follow = Some(FollowOptions { patterns, per_node, per_hour, is_dry_run: false, run: run.clone() });
        let goal = Goal::MakeRoom { only: Default::default() };
        self.commands.push(Command { daemonset: key("first"), goal, options: run, follow });
        self.commands.len() - 1
    }

    fn pass(&mut self, time: Duration) {
        for _ in 0..time.as_millis() / TICK.as_millis() {
            self.tick(true);
        }
    }

    /// Jumps ahead, and then lets a minute pass.
    fn skip(&mut self, time: Duration) {
        self.world.now = self.world.now + time;
        self.pass(Duration::from_secs(60));
    }

    fn status(&self) -> FollowStatus {
        let (process, mut status) = (&self.processes[0], FollowStatus { is_leader: true, ..FollowStatus::default() });
        status.hourly_limit = process.command.follow.as_ref().unwrap().per_hour;
        process.follower.as_ref().unwrap().report(&mut status, self.world.now);
        status
    }

    fn unhelped(&self) -> Vec<(NoRoomCause, usize)> {
        self.status().daemonsets.remove(0).unhelped_nodes.into_iter().collect()
    }

    fn stranded(&self) -> usize {
        self.world.cluster().pods().filter(|pod| pod.is_unschedulable()).count()
    }

    /// Plays a scenario in which followers start, crash and take over from each other, and a manual run starts from
    /// time to time.
    fn play_following(&mut self) {
        self.commands.retain(|command| command.goal != Goal::ScaleOut);
        let rng = &mut self.world.rng;
        let (per_node, per_hour, delay) = (rng.usize(1..5), [2, 5, 60][rng.usize(..3)], TICK * rng.u32(..10));
        let follower = self.add_follower(per_node, per_hour, delay);
        self.start(follower);
        self.play_faults();

        self.api_faults.webhook = None;
        if self.processes.iter().all(|process| process.command.follow.is_none()) {
            self.start(follower);
        }
        self.pass(Duration::from_secs(30));
        for _ in 0..2 {
            for process in &mut self.processes {
                match process.reconciler() {
                    Some(reconciler) => reconciler.stop(RunOutcome::Interrupted),
                    None => process.has_exited = true,
                }
            }
            self.run_to_end(false);
            self.start(follower);
            self.pass(Duration::from_secs(100));
        }

        // With one follower left and no faults, no node may be reported as `no_victims` if it clearly has victims.
        let status = self.status();
        for pod in self.world.cluster().pods().filter(|pod| pod.is_unschedulable()) {
            let is_of = |command: &Command| self.world.agent(&command.daemonset).is_some_and(|agent| agent.owns(pod));
            let Some(command) = self.commands.iter().position(is_of) else { continue };
            let followed =
                status.daemonsets.iter().find(|followed| followed.key == self.commands[command].daemonset).unwrap();
            let only_lacks_victims =
                followed.waiting_nodes == 0 && followed.unhelped_nodes.keys().eq([&NoRoomCause::NoVictims]);
            assert!(!only_lacks_victims || !self.could_be_helped(command, &pod.node), "{} is left", pod.node);
        }
        self.processes[0].reconciler().unwrap().stop(RunOutcome::Interrupted);
        self.run_to_end(true);
        self.assert_no_mark_is_left();
    }
}

#[test]
fn no_fault_makes_the_follower_do_harm_break_a_limit_or_leave_a_mark() {
    play_seeds(Scenario::play_following, &["unattended evictions", "events", "takeovers", "crash"]);
}

/// Four full nodes, on each of which one eviction makes room.
fn followed(per_node: usize, per_hour: usize, revision_delay: u64) -> Scenario {
    let mut scenario = grown(Goal::MakeRoom { only: Default::default() }, EVERYWHERE);
    scenario.world.apps[0].budget = Some(4);
    let follower = scenario.add_follower(per_node, per_hour, Duration::from_secs(revision_delay));
    scenario.start(follower);
    scenario
}

#[test]
fn it_leaves_a_new_revision_alone_for_the_delay_and_then_clears_every_node() {
    let mut scenario = followed(3, 60, 60);
    scenario.pass(Duration::from_secs(60));
    assert_eq!((scenario.stranded(), scenario.checks.unattended.len()), (4, 0));
    // The pod on the first node must then be Ready for the same delay before the other nodes are cleared.
    scenario.pass(Duration::from_secs(55));
    assert_eq!(scenario.checks.unattended.len(), 1);
    scenario.pass(Duration::from_secs(60));
    let status = scenario.status().daemonsets.remove(0);
    assert_eq!((scenario.stranded(), status.evictions, status.cleared_nodes), (0, 4, 4));
}

#[test]
fn it_clears_only_one_node_for_a_revision_whose_pod_does_not_work_also_after_a_restart() {
    let mut scenario = followed(3, 60, 0);
    scenario.world.agents_crash = true;
    for _ in 0..3 {
        scenario.skip(HOUR);
        assert_eq!(
            (scenario.checks.unattended.len(), scenario.unhelped()),
            (1, vec![(NoRoomCause::RevisionUnproven, 3)])
        );
        scenario.processes.clear();
        scenario.start(1);
    }
}

#[test]
fn it_stops_once_two_cleared_nodes_have_left_before_the_pod_worked_there() {
    let mut scenario = followed(3, 60, 60);
    scenario.pass(Duration::from_secs(60));
    for _ in 0..4 {
        scenario.pass(Duration::from_secs(30));
        let has_agent = |pod: &&Pod| pod.daemon.is_some() && pod.bound;
        let nodes = Vec::from_iter(scenario.world.cluster().pods().filter(has_agent).map(|pod| pod.node.clone()));
        for node in nodes.iter().filter(|node| node.starts_with("packed")) {
            scenario.world.change(Kind::Node, Change::Remove(Kind::Node, Key::new("", node)));
        }
    }
    assert_eq!((scenario.checks.unattended.len(), scenario.unhelped()), (2, vec![(NoRoomCause::RevisionUnproven, 2)]));
}

#[test]
fn the_hourly_limit_halts_it_outlasts_a_crash_and_ends_with_the_hour() {
    let mut scenario = followed(3, 2, 0);
    scenario.pass(Duration::from_secs(60));
    scenario.processes.clear();
    scenario.start(1);
    scenario.pass(Duration::from_secs(60));
    assert_eq!((scenario.checks.unattended.len(), scenario.unhelped()), (2, vec![(NoRoomCause::EvictionLimit, 2)]));
    assert!(scenario.status().is_halted_by(Halt::HourlyLimit));
    scenario.skip(HOUR);
    assert_eq!(scenario.stranded(), 0);
}

#[test]
fn it_evicts_nothing_on_a_node_that_needs_more_than_the_limit_or_for_a_pod_that_looks_like_a_typo() {
    for (cpu, per_node, cause) in [(1900, 1, NoRoomCause::NodeLimit), (4000, 3, NoRoomCause::LargePod)] {
        let mut scenario = followed(per_node, 60, 0);
        scenario.world.set_agent(agent("first", cpu, EVERYWHERE, false));
        scenario.pass(Duration::from_secs(60));
        assert_eq!((scenario.checks.unattended.len(), scenario.unhelped()), (0, vec![(cause, 4)]));
    }
}

#[test]
fn it_backs_off_from_a_node_whose_room_keeps_being_taken_and_tries_again_later() {
    let mut scenario = followed(9, 60, 0);
    scenario.pass(Duration::from_secs(60));
    let take_the_room = |scenario: &mut Scenario| {
        let (world, node) = (&mut scenario.world, Text::from("packed-0"));
        let own = world.cluster().pods_on(&node).iter().find(|pod| pod.daemon.is_some()).unwrap().key.clone();
        world.change(Kind::Pod, Change::Remove(Kind::Pod, own));
        world.apps[0].replicas += 1;
        let taker = world.create(&world.apps[0].pod.clone(), "", None);
        world.bind(&taker, &node);
        scenario.pass(Duration::from_secs(15));
    };
    take_the_room(&mut scenario);
    assert_eq!(scenario.stranded(), 0);
    take_the_room(&mut scenario);
    assert_eq!(scenario.unhelped(), [(NoRoomCause::BackingOff, 1)]);
    scenario.pass(Duration::from_secs(40));
    assert_eq!(scenario.stranded(), 0);
}

#[test]
fn without_an_autoscaler_at_most_one_pod_an_hour_is_evicted_in_vain() {
    let mut scenario = followed(3, 60, 0);
    scenario.world.change(Kind::Node, Change::Remove(Kind::Node, Key::new("", "spare-4")));
    scenario.world.set_agent(agent("first", 1900, EVERYWHERE, false));
    scenario.pass(Duration::from_secs(60));
    for _ in 0..10 {
        scenario.skip(Duration::from_secs(240));
    }
    assert_eq!(scenario.checks.unattended.len(), 1);
}

#[test]
fn it_gives_way_to_a_persons_run() {
    let mut scenario = followed(3, 60, 0);
    while scenario.world.cluster().nodes().all(|node| !node.cordoned) {
        scenario.tick(true);
    }
    scenario.start(0);
    let summary = (0..1000).find_map(|_| scenario.tick(true).pop()).unwrap();
    assert_eq!(summary.outcome, RunOutcome::Done);
    assert!(scenario.checks.unattended.len() <= 1 && summary.evicted.len() >= 3, "{summary:?}");
}

#[test]
fn pace_lets_karpenter_see_a_new_pod_before_a_second_replacement_asks_for_a_node() {
    let mut scenario = grown(Goal::Replace { surges: false }, Strategy::OnDelete);
    scenario.commands[0].options.revision_delay = Duration::from_secs(60);
    let world = &mut scenario.world;
    world.change(Kind::Node, Change::Remove(Kind::Node, Key::new("", "spare-4")));
    world.has_autoscaler = true;
    let node = world.cluster().node("packed-0").unwrap().clone();
    let labels = node.labels.with(&crate::testing::labels("karpenter.sh/nodepool=general"));
    world.put(Object::Node(Node { labels, ..node }));
    scenario.start(0);
    scenario.pass(Duration::from_secs(60));
    assert_eq!(scenario.checks.seen["evictions without room"], 1);
    assert_eq!(scenario.run_to_end(true)[0].outcome, RunOutcome::Done);
}

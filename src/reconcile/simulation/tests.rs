//! Plays the random scenarios for single runs, and tests particular situations in the simulation.

use std::panic::{AssertUnwindSafe, catch_unwind};

use super::{
    checks::LONGEST_LAG,
    process::Command,
    scenario::{Scenario, agent, options},
};
use crate::{
    model::*,
    reconcile::{Goal, RunOutcome},
    testing::key,
};

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().unwrap())
}

/// Plays a random scenario for each seed. Each situation in `expected` must occur for some seed, or its checks would
/// never have run.
pub fn play_seeds(play: fn(&mut Scenario), expected: &[&str]) {
    let (first, seeds) = (setting("SIMULATION_SEED", 0), setting("SIMULATION_SEEDS", 300));
    let mut seen = std::collections::BTreeMap::<&str, usize>::new();
    for seed in first..first + seeds {
        let mut scenario = Scenario::random(seed);
        scenario.checks.is_tracing = seeds == 1;
        let played = catch_unwind(AssertUnwindSafe(|| play(&mut scenario)));
        assert!(played.is_ok(), "to replay it, set SIMULATION_SEED={seed} SIMULATION_SEEDS=1");
        for (what, times) in scenario.checks.seen {
            *seen.entry(what).or_default() += times;
        }
    }
    eprintln!("{seen:?}");
    for what in expected {
        assert!(seeds < 300 || seen.contains_key(what), "no seed has {what}");
    }
}

#[test]
fn no_fault_makes_a_run_do_harm_or_leave_a_mark() {
    let expected =
        ["evictions", "evictions without room", "deletions", "labels", "takeovers", "cordons left", "runs done"];
    play_seeds(Scenario::play, &expected);
}

/// Four nodes that are full of one Deployment, a large spare node, and an agent that has grown.
pub fn grown(goal: Goal, strategy: Strategy) -> Scenario {
    let mut scenario = Scenario::empty(0);
    scenario.world.add_app("Deployment", 1300, |_| {});
    scenario.add_packed_nodes(4, &["first"]);
    scenario.world.add_node("spare", 64_000);
    scenario.world.set_agent(agent("first", 500, strategy, false));
    scenario.commands.push(Command { daemonset: key("first"), goal, options: options(true), follow: None });
    scenario
}

#[test]
fn victims_that_never_end_count_as_failures() {
    let everywhere = Strategy::Replace(IntOrPercent::Int(4));
    for (goal, strategy) in [
        (Goal::Replace { surges: false }, Strategy::OnDelete),
        (Goal::MakeRoom { only: Default::default() }, everywhere),
    ] {
        let mut scenario = grown(goal, strategy);
        (
            scenario.world.pods_never_end,
            scenario.commands[0].options.batch,
            scenario.commands[0].options.max_failures,
        ) = (true, 1, 1);
        scenario.start(0);
        let summary = scenario.run_to_end(true).remove(0);
        assert!(matches!(&summary.outcome, RunOutcome::Stopped(why) if why.contains("--max-failures")), "{summary:?}");
        assert_eq!(summary.evicted.len(), 2);
    }
}

#[test]
fn a_replacement_that_never_comes_ends_the_evictions_and_is_named() {
    let mut scenario = grown(Goal::Replace { surges: false }, Strategy::OnDelete);
    scenario.world.apps[0].cannot_grow = true;
    for evictions in [1, 0] {
        scenario.start(0);
        let summary = scenario.run_to_end(true).remove(0);
        assert!(matches!(&summary.outcome, RunOutcome::Left(nodes) if nodes.len() == 3), "{summary:?}");
        assert_eq!((summary.evicted.len(), summary.waiting.len()), (evictions, 1));
    }
}

#[test]
fn running_it_again_does_not_make_a_second_replacement_wait_for_a_node() {
    let mut scenario = grown(Goal::Replace { surges: false }, Strategy::OnDelete);
    scenario.world.apps[0].budget = Some(4);
    scenario.world.change(Kind::Node, Change::Remove(Kind::Node, Key::new("", "spare-4")));
    for evictions in [1, 0, 0] {
        scenario.start(0);
        let summary = scenario.run_to_end(true).remove(0);
        assert_eq!((summary.evicted.len(), summary.waiting.len()), (evictions, 1), "{summary:?}");
    }
}

#[test]
fn a_node_stays_cordoned_while_the_watch_has_yet_to_show_its_eviction() {
    let mut scenario = grown(Goal::Replace { surges: false }, Strategy::OnDelete);
    scenario.start(0);
    while !scenario.world.cluster().nodes().any(|node| node.cordoned) {
        scenario.tick(true);
    }
    let until = scenario.world.now + LONGEST_LAG;
    scenario.processes[0].stall_pod_watch(until);
    while scenario.world.now < until {
        scenario.tick(true);
        assert_eq!(scenario.world.cluster().nodes().filter(|node| node.cordoned).count(), 1);
    }
    assert_eq!(scenario.checks.seen["evictions"], 1);
    assert_eq!(scenario.run_to_end(true)[0].outcome, RunOutcome::Done);
}

#[test]
fn a_cordon_that_an_earlier_release_has_left_is_used_and_lifted() {
    for is_daemonset_gone in [false, true] {
        let mut scenario = grown(Goal::Replace { surges: false }, Strategy::OnDelete);
        let node = scenario.world.cluster().nodes().next().unwrap().clone();
        scenario.world.put(Object::Node(Node { cordoned: true, cordoned_for: Some(key("first")), ..node }));
        if is_daemonset_gone {
            scenario.world.agents.clear();
            scenario.world.change(Kind::DaemonSet, Change::Remove(Kind::DaemonSet, key("first")));
        }
        scenario.start(0);
        assert_eq!(scenario.run_to_end(true)[0].outcome, RunOutcome::Done);
        assert!(scenario.world.cluster().nodes().all(|node| !node.cordoned && node.cordoned_for.is_none()));
    }
}

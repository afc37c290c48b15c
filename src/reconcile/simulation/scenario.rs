//! Generates a cluster and the commands to run on it, and plays the commands: first with faults, and then again
//! without.

use std::{cell::RefCell, sync::Arc, time::Duration};

use super::{
    checks::{Checks, LONGEST_LAG},
    process::{ApiFaults, Command, Process},
    world::{Agent, NODE_CPU, TICK, World, cpu, is_stateful},
};
use crate::{
    model::*,
    predict::Settings,
    reconcile::{Goal, RunOptions, RunOutcome, Summary, gate},
    simulate::room::EvictionPolicy,
    testing::{self, Build, Vary},
};

const OLD_CPU: i64 = 100;
const MAX_RUNS: usize = 50;
/// This is far more than any run needs, so a run that takes longer is taken to be stuck.
const MAX_TICKS: usize = 4000;

pub struct Scenario {
    pub world: World,
    pub checks: Checks,
    pub commands: Vec<Command>,
    pub processes: Vec<Process>,
    pub api_faults: ApiFaults,
    settings: Settings,
    started: usize,
    has_large_spare: bool,
}

/// Decoding takes longer than a whole scenario, so each version is decoded once.
pub fn agent(name: &'static str, cpu: i64, strategy: Strategy, is_gated: bool) -> Agent {
    thread_local! {
        static DECODED: RefCell<HashMap<(&'static str, i64, bool), Agent>> = RefCell::default();
    }
    let decode = || {
        let mut json =
            testing::daemonset(name, &format!("cpu={cpu}m")).on("pool=packed").template_generation(&cpu.to_string());
        if is_gated {
            gate::add(&mut json, &gate::open(&testing::key(name)));
        }
        let pod =
            testing::decoded_pod(testing::pending(&json, "any").labels(&format!("pod-template-generation={cpu}")));
        Agent { daemonset: testing::decoded_daemonset(json), pod: Pod { key: testing::key(name), ..pod } }
    };
    let mut agent =
        DECODED.with_borrow_mut(|decoded| decoded.entry((name, cpu, is_gated)).or_insert_with(decode).clone());
    agent.daemonset.strategy = strategy;
    agent
}

pub fn options(make_room: bool) -> RunOptions {
    RunOptions {
        batch: 2,
        batch_timeout: Duration::from_secs(30),
        api_timeout: Duration::from_secs(15),
        make_room: make_room.then(EvictionPolicy::default),
        ..RunOptions::default()
    }
}

impl Scenario {
    pub fn empty(seed: u64) -> Scenario {
        Scenario {
            world: World::new(seed),
            checks: Checks::default(),
            commands: Vec::new(),
            processes: Vec::new(),
            api_faults: ApiFaults::default(),
            settings: testing::settings(),
            started: 0,
            has_large_spare: false,
        }
    }

    pub fn random(seed: u64) -> Scenario {
        let mut scenario = Scenario::empty(seed);
        let names: &[&str] = if scenario.world.chance(35.0) { &["first", "second"] } else { &["first"] };
        scenario.add_apps();
        let nodes = scenario.world.rng.usize(2..5);
        scenario.add_packed_nodes(nodes, names);
        let world = &mut scenario.world;
        match world.rng.u8(..4) {
            0 => {}
            1 => _ = world.add_node("spare", 1500),
            _ => (scenario.has_large_spare, _) = (true, world.add_node("spare", 20 * NODE_CPU)),
        }
        world.has_autoscaler = world.chance(30.0);
        if world.chance(50.0) {
            let (cpu, replicas) = (100 * world.rng.i64(4..10), world.rng.usize(1..3));
            let selector = testing::labels("pool=packed");
            let queued =
                world.add_app("Deployment", cpu, |info| Arc::make_mut(&mut info.placement).node_selector = selector);
            world.apps[queued].replicas = replicas;
        }
        for name in names {
            scenario.add_command(name);
        }
        // In most scenarios, let enough time pass that a run must have seen every Pending pod.
        let is_long_ago = scenario.world.chance(70.0);
        for _ in 0..if is_long_ago { 6 } else { 2 } {
            scenario.world.step();
        }
        if is_long_ago {
            scenario.world.now = scenario.world.now + LONGEST_LAG * 3;
        }
        scenario
    }

    fn add_apps(&mut self) {
        let world = &mut self.world;
        for _ in 0..world.rng.usize(2..6) {
            let (kind, cpu) = (world.rng.u8(..10), 100 * world.rng.i64(2..12));
            let app = match kind {
                0 => world.add_app("Job", cpu, |info| info.eviction.runs_once = true),
                1 => world.add_app("Deployment", cpu, |info| info.priority = 10),
                2 | 3 => world.add_app("StatefulSet", cpu, |_| {}),
                _ => world.add_app("Deployment", cpu, |_| {}),
            };
            world.apps[app].budget = [None, None, Some(0), Some(1), Some(1), Some(3)][world.rng.usize(..6)];
            world.apps[app].cannot_grow = world.chance(4.0);
        }
    }

    /// Adds nodes, and fills each with the DaemonSets' pods and with workload pods until less than 400m CPU is free.
    pub fn add_packed_nodes(&mut self, nodes: usize, agents: &[&'static str]) {
        let world = &mut self.world;
        let apps = world.apps.len();
        for _ in 0..nodes {
            let node = world.add_node("packed", NODE_CPU);
            let mut pods: Vec<_> =
                agents.iter().map(|name| (agent(name, OLD_CPU, Strategy::OnDelete, false).pod, None)).collect();
            let mut free = NODE_CPU - OLD_CPU * agents.len() as i64;
            while free >= 400 {
                let (mut app, mut replicas) = (world.rng.usize(..apps), 1);
                let is_too_large = cpu(&world.apps[app].pod) > free;
                if is_too_large && world.chance(50.0) {
                    app = world.add_app("Deployment", 300, |_| {});
                } else if is_too_large {
                    let tied = testing::labels(&format!("{HOSTNAME}={node}"));
                    app = world
                        .add_app("Deployment", 200, |info| Arc::make_mut(&mut info.placement).node_selector = tied);
                    replicas = 2;
                }
                for _ in 0..replicas {
                    world.apps[app].replicas += 1;
                    free -= cpu(&world.apps[app].pod);
                    pods.push((world.apps[app].pod.clone(), Some(app)));
                }
            }
            for (like, app) in pods {
                let name = app.and_then(|app| world.free_name(&world.apps[app]));
                let pod = world.create(&like, &node, name);
                world.bind(&pod, &node);
                world.set_health(&world.pod(&pod.key).unwrap().clone(), PodHealth::Ready);
            }
        }
    }

    fn add_command(&mut self, name: &'static str) {
        let world = &mut self.world;
        let cpu = [200, 500, 900, 1400][world.rng.usize(..4)];
        let rolling = Strategy::Replace(IntOrPercent::Int(world.rng.usize(1..4)));
        let (goal, strategy, make_room) = match world.rng.u8(..20) {
            0..9 => (Goal::MakeRoom { only: Default::default() }, rolling, true),
            9..16 => (Goal::Replace { surges: false }, Strategy::OnDelete, true),
            16..19 => (Goal::Replace { surges: false }, Strategy::OnDelete, false),
            _ => (Goal::ScaleOut, rolling, false),
        };
        let new = agent(name, cpu, strategy, goal == Goal::ScaleOut);
        if goal == Goal::ScaleOut {
            for pod in Vec::from_iter(world.cluster().pods().filter(|pod| new.owns(pod)).map(|pod| pod.key.clone())) {
                world.change(Kind::Pod, Change::Remove(Kind::Pod, pod));
            }
        }
        let mut options =
            RunOptions { batch: world.rng.usize(1..4), interval: TICK * world.rng.u32(..4), ..options(make_room) };
        if let Some(policy) = options.make_room.as_mut().filter(|_| world.chance(10.0)) {
            policy.max_evictions = Some(world.rng.usize(..4));
        }
        self.commands.push(Command { daemonset: new.daemonset.key.clone(), goal, options, follow: None });
        world.set_agent(new);
    }

    pub fn start(&mut self, command: usize) {
        self.started += 1;
        let holder = format!("run {:02}-{}", self.world.rng.u8(..100), self.started);
        self.checks.trace(&self.world, || {
            format!("{holder} starts: {:?} for {}", self.commands[command].goal, self.commands[command].daemonset)
        });
        self.processes.push(Process::new(&self.commands[command], holder));
    }

    /// Advances the world by one step, and each process by several. Returns the summaries of the runs that have ended.
    pub fn tick(&mut self, is_calm: bool) -> Vec<Summary> {
        self.world.step();
        self.checks.on_world_step(&self.world);
        // The world may move between a decision and its requests, but not between a fresh read and its write.
        let mut steps = if is_calm { 12 } else { self.world.rng.usize(1..12) };
        while steps > 0 || self.processes.iter().any(|process| process.is_about_to_write) {
            let mut is_busy = false;
            for process in self.processes.iter_mut().filter(|process| steps > 0 || process.is_about_to_write) {
                is_busy |= process.step(&mut self.world, &self.api_faults, &self.settings, &mut self.checks);
            }
            steps = if is_busy { steps.saturating_sub(1) } else { 0 };
        }
        let mut summaries = Vec::new();
        for process in self.processes.extract_if(.., |process| process.has_exited) {
            self.checks.on_exit(&self.world, &process, is_calm);
            summaries.extend(process.summary);
        }
        summaries
    }

    pub fn run_to_end(&mut self, is_calm: bool) -> Vec<Summary> {
        let mut summaries = Vec::new();
        for _ in 0..MAX_TICKS {
            if self.processes.is_empty() {
                return summaries;
            }
            summaries.extend(self.tick(is_calm));
        }
        panic!("a run does not end");
    }

    pub fn play(&mut self) {
        for command in 0..self.commands.len() {
            self.start(command);
        }
        self.play_faults();
        self.run_to_end(false);

        self.api_faults.webhook = None;
        for command in 0..self.commands.len() {
            self.run_again(command);
        }
        self.assert_no_mark_is_left();
    }

    pub fn play_faults(&mut self) {
        let fault_percent = [0.0, 5.0, 15.0, 30.0][self.world.rng.usize(..4)];
        self.api_faults.error_percent = [0.0, 3.0, 15.0][self.world.rng.usize(..3)];
        for _ in 0..self.world.rng.usize(10..60) {
            if self.world.chance(fault_percent) {
                self.add_fault();
            }
            self.tick(false);
        }
        self.api_faults.error_percent = 0.0;
    }

    pub fn assert_no_mark_is_left(&self) {
        for node in self.world.cluster().nodes() {
            assert!(node.claim.is_none() && node.cordoned_for.is_none(), "{} is still claimed", node.name);
            let is_meant =
                self.checks.left_cordons.contains(&node.name) || self.checks.needed_cordons.contains(&node.name);
            assert!(!node.cordoned || is_meant, "{} is still cordoned, and nobody has said so", node.name);
        }
    }

    /// Repeats the command without faults until it makes no more progress. Then checks that it has left no node that
    /// the rules allow it to help.
    fn run_again(&mut self, command: usize) {
        for _ in 0..MAX_RUNS {
            let before = self.checks.seen.get("evictions").copied();
            // Let the PodDisruptionBudgets' status catch up with the last run, or the next run would rightly stop at
            // them.
            for _ in 0..20 {
                self.tick(true);
            }
            self.start(command);
            let summaries = self.run_to_end(true);
            let Some(Summary { outcome: RunOutcome::Left(left), evicted, .. }) = summaries.first() else { return };
            if self.checks.seen.get("evictions").copied() == before {
                for left in left {
                    let is_limited = left.why.contains("--max-evictions") || left.why.contains("not reached");
                    assert!(
                        is_limited || !self.could_be_helped(command, &left.node),
                        "{} is left: {}",
                        left.node,
                        left.why
                    );
                }
                return;
            }
            // Each run may evict one pod to find out whether an autoscaler adds a node, so such an eviction is not
            // progress.
            if !self.has_large_spare || evicted.iter().all(|victim| victim.replacement.may_need_new_node()) {
                return;
            }
        }
        panic!("running the command again never stops evicting");
    }

    /// Whether the command could make room on the node by evicting only pods that the rules clearly allow it to evict.
    pub fn could_be_helped(&self, command: usize, node: &Text) -> bool {
        let (world, command) = (&self.world, &self.commands[command]);
        let (agent, node) = (world.agent(&command.daemonset).unwrap(), world.cluster().node(node).unwrap());
        let may_go = |pod: &Pod| {
            let Some(app) = world.app(pod).filter(|app| app.replicas > 1 && world.ready(app) == app.replicas) else {
                return false;
            };
            let is_allowed = app.budget.map_or(!is_stateful(pod), |budget| budget > 0);
            is_allowed && !pod.info.eviction.runs_once && pod.info.placement.node_selector.is_empty()
        };
        let staying = world.cluster().pods_on(&node.name).iter().filter(|pod| !agent.owns(pod) && !may_go(pod));
        let fits = staying.map(cpu).sum::<i64>() + cpu(&agent.pod) <= NODE_CPU;
        fits && self.has_large_spare && command.options.make_room.is_some() && node.taints.is_empty()
    }

    fn add_fault(&mut self) {
        let (world, checks) = (&mut self.world, &mut self.checks);
        let until = world.soon((LONGEST_LAG.as_millis() / TICK.as_millis()) as u32);
        let command = world.rng.usize(..self.commands.len());
        let process = world.rng.choice(0..self.processes.len());
        let pod = world.rng.choice(Vec::from_iter(
            world.cluster().clone().pods().filter(|pod| pod.is_workload() && pod.is_ready()).cloned(),
        ));
        let cordoned = world.rng.choice(Vec::from_iter(
            world.cluster().clone().nodes().filter(|node| node.cordoned_for.is_some()).cloned(),
        ));
        let fault = match (world.rng.u8(..16), process, pod, cordoned) {
            (0, ..) if self.api_faults.down_until + LONGEST_LAG * 2 < world.now => {
                self.api_faults.down_until = until;
                "outage"
            }
            (1..=3, Some(process), ..) => {
                self.processes[process].stall_a_watch(world, until);
                "lagging watch"
            }
            (4, Some(process), ..) => {
                self.processes.remove(process);
                "crash"
            }
            (5, Some(process), ..) if self.processes[process].suspended_until + LONGEST_LAG * 2 < world.now => {
                self.processes[process].suspended_until = until;
                "suspension"
            }
            (6, Some(process), ..) => {
                if let Some(run) = self.processes[process].reconciler() {
                    run.stop(RunOutcome::Interrupted);
                }
                "interrupt"
            }
            (7..=9, ..) => return self.start(command),
            (10, ..) => change_template(world, &self.commands[command]),
            (11, _, Some(pod), _) => {
                world.set_health(&pod, PodHealth::Crashing);
                "crashing pod"
            }
            (12, _, Some(pod), _) => {
                world.delete(&pod);
                "deleted pod"
            }
            (13, _, Some(pod), _) => {
                self.api_faults.webhook = Some((pod.key, until + LONGEST_LAG * world.rng.u32(..4)));
                "webhook"
            }
            (14 | 15, _, _, Some(node)) => meddle_with_cordon(world, checks, node),
            _ => return,
        };
        checks.trace(world, || format!("fault: {fault}"));
        checks.count(fault);
    }
}

fn change_template(world: &mut World, command: &Command) -> &'static str {
    let key = &command.daemonset;
    let Some(present) = world.agent(key).filter(|_| command.goal != Goal::ScaleOut) else { return "nothing" };
    let (name, strategy) = (if key.name == "first" { "first" } else { "second" }, present.daemonset.strategy);
    if world.chance(25.0) {
        world.agents.retain(|agent| agent.daemonset.key != *key);
        world.change(Kind::DaemonSet, Change::Remove(Kind::DaemonSet, key.clone()));
        return "deleted DaemonSet";
    }
    let cpu = [OLD_CPU, OLD_CPU, 600][world.rng.usize(..3)];
    world.set_agent(agent(name, cpu, strategy, false));
    "changed template"
}

fn meddle_with_cordon(world: &mut World, checks: &mut Checks, mut node: Node) -> &'static str {
    checks.forget_gaps_on(&node.name);
    if checks.needed_cordons.contains(&node.name) {
        return "nothing";
    }
    match world.rng.u8(..3) {
        0 => {
            world.put(Object::Node(Node { cordoned: false, ..node }));
            "uncordon"
        }
        _ if !node.cordoned => "nothing",
        1 => {
            // A drain can be detected only by the pods that were meant to stay, so it goes unnoticed if there are too
            // few.
            if node.claim.as_ref().is_some_and(|claim| claim.staying_pods > 1) {
                checks.needed_cordons.insert(node.name.clone());
            }
            let pods = world.cluster().pods_on(&node.name).iter().filter(|pod| pod.is_workload() && pod.is_live());
            for pod in Vec::from_iter(pods.cloned()) {
                world.delete(&pod);
            }
            "drain"
        }
        _ => {
            checks.needed_cordons.insert(node.name.clone());
            let key = "ToBeDeletedByClusterAutoscaler".into();
            node.taints.push(Taint { key, value: Text::default(), effect: Effect::PreferNoSchedule });
            world.put(Object::Node(node));
            "scale-down"
        }
    }
}

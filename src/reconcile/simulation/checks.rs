//! The invariants that must hold at every write. They are checked against the true state of the cluster, not against a
//! run's lagging view of it.

use std::{collections::BTreeSet, time::Duration};

use super::{
    process::{ApiFaults, LEASE, Process},
    world::{World, cpu, is_stateful},
};
use crate::{
    model::*,
    reconcile::{FollowOptions, NodeMarks, RunOutcome},
};

/// No watch lags for longer, and no process is suspended for longer.
pub const LONGEST_LAG: Duration = Duration::from_secs(8);
pub const HOUR: Duration = Duration::from_secs(3600);

/// The room that a run has freed by deleting a running DaemonSet pod, and that the new pod must get.
struct Gap {
    node: Text,
    daemonset: DaemonSet,
    /// The identity of the run that deleted the pod.
    by: String,
    at: Time,
    /// The node's other live pods at the time. If one of them goes, a Pending pod may fit that the run rightly ignored.
    neighbours: Vec<Key>,
}

#[derive(Default)]
pub struct Checks {
    pub is_tracing: bool,
    gaps: Vec<Gap>,
    /// Nodes that were drained, or taken by an autoscaler, while a run had them cordoned.
    pub needed_cordons: BTreeSet<Text>,
    /// Nodes that a run has reported as staying cordoned.
    pub left_cordons: BTreeSet<Text>,
    evictions_by_run: HashMap<String, usize>,
    /// When each eviction of a follower happened, and where.
    pub unattended: Vec<(Time, Text)>,
    /// How often each checked situation has occurred.
    pub seen: HashMap<&'static str, usize>,
}

fn is_held_by(node: &Node, process: &Process) -> bool {
    node.claim.as_ref().is_some_and(|claim| *claim.holder == process.holder)
}

impl Checks {
    pub fn trace(&self, world: &World, line: impl FnOnce() -> String) {
        if self.is_tracing {
            eprintln!("{:7.1} {}", (world.now - crate::testing::NOW).as_secs_f64(), line());
        }
    }

    pub fn count(&mut self, what: &'static str) {
        *self.seen.entry(what).or_default() += 1;
    }

    pub fn on_note(&mut self, world: &World, process: &Process, api_faults: &ApiFaults, note: &str) {
        self.trace(world, || format!("{} says: {note}", process.holder));
        if note.contains("cannot be evicted:") {
            assert!(!note.contains("503"), "a passing error has banned a pod: {note}");
            assert!(api_faults.webhook.is_some() || note.contains("budget"), "{note}");
        }
    }

    pub fn on_node_write(
        &mut self,
        world: &World,
        process: &Process,
        node: &Node,
        marks: &NodeMarks,
        reports_cordon_left: bool,
    ) {
        if *marks == NodeMarks::of(node) {
            return;
        }
        if let Some(claim) = node.claim.as_ref().filter(|_| !is_held_by(node, process)) {
            let lease = world.lease_of(claim).filter(|lease| *lease.holder == *claim.holder);
            let is_alive = lease.is_some_and(|lease| {
                let has_lapsed = lease.has_lapsed || world.now >= lease.renewed + LEASE;
                // A run that uses the same Lease must acquire it first, so a lapse alone does not free the claim.
                !has_lapsed || claim.follower_lease().unwrap_or(claim.daemonset_key()) == *process.command.lease()
            });
            assert!(!is_alive, "{} takes {} from {}, which holds the Lease", process.holder, node.name, claim.holder);
            assert!(
                marks.claim.is_some() && marks.cordoned >= node.cordoned,
                "{} lifts another run's claim",
                process.holder
            );
            self.gaps.retain(|gap| gap.node != node.name || gap.daemonset.key == process.command.daemonset);
            self.count("takeovers");
        }
        if node.cordoned && !marks.cordoned {
            assert!(node.cordoned_for.is_some(), "a person's cordon on {} is lifted", node.name);
            assert!(
                !self.needed_cordons.contains(&node.name),
                "{} is uncordoned under a drain or an autoscaler",
                node.name
            );
        }
        if reports_cordon_left {
            self.left_cordons.insert(node.name.clone());
            self.count("cordons left");
        }
    }

    pub fn on_label(&mut self, process: &Process, node: &Node) {
        let is_taken_over = node.claim.as_ref().is_none_or(|claim| claim.daemonset_key() != process.command.daemonset);
        assert!(is_held_by(node, process) || is_taken_over, "{} is labelled under a sibling's claim", node.name);
        self.count("labels");
    }

    /// Checks that the run holds the node's claim when it reads the basis again. This cannot be required at the write
    /// itself: a run that is suspended for longer than its Lease lasts may lose the claim in between, and Kubernetes
    /// cannot make a write to a pod conditional on its node.
    pub fn on_fresh_read(&self, world: &World, process: &Process, node: &str) {
        let node = world.cluster().node(node).unwrap();
        assert!(is_held_by(node, process), "{} acts on {} without its claim", process.holder, node.name);
    }

    /// How much CPU the node lacks for the DaemonSet's new pod once the terminating pods have gone. The pod fits if
    /// this is zero or less.
    fn lack(world: &World, process: &Process, node: &Node) -> i64 {
        let agent = world.agent(&process.command.daemonset).expect("the DaemonSet has been deleted");
        assert_eq!(
            Some(&agent.daemonset.template),
            process.began_with.as_ref().map(|daemonset| &daemonset.template),
            "the template has changed"
        );
        let pods = world.cluster().pods_on(&node.name).iter();
        let staying = pods.filter(|pod| {
            pod.bound && !agent.owns(pod) && (pod.is_live() || world.pods_never_end && pod.deletion < Some(world.now))
        });
        staying.map(cpu).sum::<i64>() + cpu(&agent.pod) - node.allocatable.cpu
    }

    pub fn on_eviction(&mut self, world: &World, process: &Process, victim: &Pod) {
        self.count("evictions");
        let node = world.cluster().node(&victim.node).unwrap();
        let lack = Checks::lack(world, process, node);
        let agent = world.agent(&process.command.daemonset).unwrap();
        let on_node = world.cluster().pods_on(&node.name);
        let waits = |pod: &Pod| !pod.bound || (process.command.goal.is_replace() && !agent.is_current(pod));
        assert!(
            on_node.iter().any(|pod| agent.owns(pod) && pod.is_live() && waits(pod)),
            "no pod waits on {}",
            node.name
        );
        let of_rivals: i64 = on_node.iter().filter(|pod| !pod.bound && !agent.owns(pod)).map(cpu).sum();
        // If a DaemonSet has just changed, the run may have made room for a Pending pod that has been deleted since.
        let was_rival = world
            .log
            .iter()
            .rev()
            .take_while(|(at, ..)| *at + LONGEST_LAG * 2 >= world.now)
            .any(|(_, kind, _)| *kind == Kind::DaemonSet);
        assert!(lack + of_rivals > 0 || was_rival, "{} is evicted without need", victim.key);
        assert!(node.cordoned && node.taints.is_empty(), "{} is open to other pods, or about to go", node.name);

        let app = world.app(victim).expect("a pod without a controller is evicted");
        let (ready, traits) = (world.ready(app), &victim.info.eviction);
        assert!(
            !traits.runs_once && victim.info.placement.node_selector.get(HOSTNAME).is_none(),
            "{} must stay",
            victim.key
        );
        assert!(app.replicas > 1 && (ready > 1 || !victim.is_ready()), "{} is the last replica", victim.key);
        let unavailable = app.replicas.saturating_sub(ready) + usize::from(victim.is_ready());
        if is_stateful(victim) {
            assert!(app.budget.is_some() && unavailable <= 1, "{} is stateful", victim.key);
        } else if app.budget.is_none() && victim.is_ready() {
            assert!(unavailable <= (app.replicas / 10).max(1), "{} is down by {unavailable} pods", app.workload);
        }
        let is_ours = |pod: &Pod| world.pod_records[&pod.key].replaces_victim_of.as_ref() == Some(&process.holder);
        match &process.command.follow {
            Some(limits) => self.on_unattended_eviction(world, limits, victim),
            None => assert!(!is_ours(victim), "{} replaces a victim of the same run", victim.key),
        }

        let evictions = self.evictions_by_run.entry(process.holder.clone()).or_default();
        *evictions += 1;
        assert!(
            process.command.options.make_room.as_ref().unwrap().max_evictions.is_none_or(|most| *evictions <= most)
        );

        // A run does not read the room on other nodes again before it evicts, so these two checks apply only if its
        // watches were up to date.
        if process.has_seen_everything(world) && world.nodes_for(victim).next().is_none() {
            self.count("evictions without room");
            assert_eq!(victim.info.priority, 0, "the replacement of {} would preempt", victim.key);
            let has_grown = world.cluster().nodes().any(|node| node.labels.has("pool", "new"));
            let other = world.cluster().queued_pods.values().find(|pod| is_ours(pod));
            assert!(has_grown || other.is_none(), "{:?} waits for a node already", other.map(|pod| &pod.key));
        }
    }

    /// Checks the hourly limits over the evictions of all followers together, across crashes and takeovers.
    fn on_unattended_eviction(&mut self, world: &World, limits: &FollowOptions, victim: &Pod) {
        self.count("unattended evictions");
        self.unattended.push((world.now, victim.node.clone()));
        // An eviction is logged when it is decided, and a suspension can delay sending it. So the hour is shortened by
        // that margin.
        let recent = || self.unattended.iter().filter(|(at, _)| world.now + LONGEST_LAG * 2 < *at + HOUR);
        assert!(recent().count() <= limits.per_hour, "the hourly limit is broken");
        let on_node = recent().filter(|(_, node)| *node == victim.node).count();
        assert!(on_node <= limits.per_node, "{on_node} pods are evicted from {}", victim.node);
    }

    pub fn on_deletion(&mut self, world: &World, process: &Process, pod: &Pod) {
        self.count("deletions");
        let node = world.cluster().node(&pod.node).unwrap();
        let lack = Checks::lack(world, process, node);
        let agent = world.agent(&process.command.daemonset).unwrap();
        assert!(agent.owns(pod) && !agent.is_current(pod), "{} is deleted without need", pod.key);
        if pod.is_running() {
            let on_node = world.cluster().pods_on(&node.name);
            let own: i64 = on_node.iter().filter(|other| other.bound && agent.owns(other)).map(cpu).sum();
            assert!(
                lack <= 0 && world.free(node) + own >= cpu(&agent.pod),
                "the pod that follows {} has no room",
                pod.key
            );
            if !is_held_by(node, process) {
                return self.count("deletions just after a takeover");
            }
            self.gaps.push(Gap {
                node: node.name.clone(),
                daemonset: agent.daemonset.clone(),
                by: process.holder.clone(),
                at: world.now,
                neighbours: on_node
                    .iter()
                    .filter(|other| other.is_live() && !agent.owns(other))
                    .map(|other| other.key.clone())
                    .collect(),
            });
        }
    }

    /// Stops checking the node's gaps, because somebody else has interfered with the node in a way that no run can make
    /// up for.
    pub fn forget_gaps_on(&mut self, node: &str) {
        self.gaps.retain(|gap| gap.node != node);
    }

    /// No running agent may lose its room to a pod that the run could have seen coming.
    pub fn on_world_step(&mut self, world: &World) {
        for pod in &world.just_bound {
            self.trace(world, || format!("{} ({}m) is bound to {}", pod.key, cpu(pod), pod.node));
        }
        self.gaps.retain(|gap| {
            let Some(agent) = world.agent(&gap.daemonset.key).filter(|agent| agent.daemonset == gap.daemonset) else {
                return false;
            };
            let (node, pods) = (world.cluster().node(&gap.node).unwrap(), world.cluster().pods_on(&gap.node));
            if pods.iter().any(|pod| agent.owns(pod) && pod.bound && pod.is_live()) {
                return false;
            }
            let own: i64 = pods.iter().filter(|pod| pod.bound && agent.owns(pod)).map(cpu).sum();
            let has_room = world.free(node) + own >= cpu(&agent.pod);
            let was_foreseeable = |taker: &Pod| {
                let record = &world.pod_records[&taker.key];
                record.created + LONGEST_LAG * 2 < gap.at || record.replaces_victim_of.as_ref() == Some(&gap.by)
            };
            let mut takers = world.just_bound.iter().filter(|pod| pod.node == gap.node);
            let is_as_it_was = gap.neighbours.iter().all(|key| world.cluster().pod(&gap.node, key).is_some());
            let is_lost = !has_room && takers.all(was_foreseeable) && is_as_it_was;
            assert!(!is_lost, "{} has lost its room on {}", gap.daemonset.key, gap.node);
            has_room
        });
    }

    pub fn on_exit(&mut self, world: &World, process: &Process, is_calm: bool) {
        let Some(summary) = &process.summary else { return };
        self.trace(world, || format!("{} ends: {summary:?}", process.holder));
        assert!(
            process.has_lost_lease || !matches!(summary.outcome, RunOutcome::Failed(_)),
            "a passing fault has ended the run"
        );
        assert!(summary.unreleased.is_empty() || process.has_lost_lease, "it has stopped trying to undo");
        assert!(world.cluster().nodes().all(|node| !is_held_by(node, process)), "it has ended with a claim");
        let Some(agent) =
            world.agent(&process.command.daemonset).filter(|_| is_calm && summary.outcome == RunOutcome::Done)
        else {
            return;
        };
        self.count("runs done");
        for node in world.cluster().nodes().filter(|node| agent.wants(node) && !node.is_being_removed()) {
            let mut pods = world.cluster().pods_on(&node.name).iter();
            assert!(
                pods.any(|pod| agent.owns(pod) && pod.bound && pod.is_live()),
                "done, and {} has no pod",
                node.name
            );
        }
        let is_ours = |pod: &&Pod| world.pod_records[&pod.key].replaces_victim_of.as_ref() == Some(&process.holder);
        let lacks_a_replacement = world.unreplaced_victims.iter().any(|(_, holder)| *holder == process.holder);
        let waiting = world.cluster().pods().filter(is_ours).find(|pod| pod.is_live() && !pod.is_ready());
        let were_all_ready = summary.evicted.iter().all(|victim| victim.is_ready);
        assert!(!lacks_a_replacement && (waiting.is_none() || !were_all_ready), "done, and a replacement is not Ready");
    }
}

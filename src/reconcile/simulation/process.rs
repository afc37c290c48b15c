//! Simulates one invocation of a command, in place of `actions/`. A process holds a Lease, mirrors the cluster through
//! watches that may lag, and performs the run's requests on the simulated cluster.

use std::{collections::VecDeque, time::Duration};

use super::{
    checks::Checks,
    world::{StoredLease, World},
};
use crate::{
    history::History,
    model::*,
    predict::{Inputs, Settings},
    reconcile::*,
};

pub const LEASE: Duration = Duration::from_secs(3);
const WATCHED: [Kind; 4] = [Kind::Node, Kind::Pod, Kind::DaemonSet, Kind::DisruptionBudget];

#[derive(Clone)]
pub struct Command {
    /// The DaemonSet to work on. For a follower, this is the DaemonSet that it last worked on.
    pub daemonset: Key,
    pub goal: Goal,
    pub options: RunOptions,
    pub follow: Option<FollowOptions>,
}

impl Command {
    pub fn lease(&self) -> &Key {
        self.options.follower_lease.as_ref().unwrap_or(&self.daemonset)
    }
}

/// The faults that the simulated API server currently has.
#[derive(Clone, Default)]
pub struct ApiFaults {
    pub down_until: Time,
    /// The chance that a request fails. A request that succeeds has the same chance of losing its reply.
    pub error_percent: f64,
    /// A webhook answers this pod's eviction with 429 until the given time.
    pub webhook: Option<(Key, Time)>,
}

pub struct Process {
    pub command: Command,
    pub holder: String,
    /// The DaemonSet as it was when the run began.
    pub began_with: Option<DaemonSet>,
    run: Option<Run>,
    pub follower: Option<Follower>,
    pub summary: Option<Summary>,
    pub has_exited: bool,
    pub has_lost_lease: bool,
    pub suspended_until: Time,
    /// For each kind in [`WATCHED`]: the watch's position in the world's log, and the time until which it is silently
    /// stalled.
    watches: [(usize, Time); 4],
    mirror: Store,
    has_news: bool,
    /// The position of the slowest watch in the world's log when the requests were decided.
    decided_at: Option<usize>,
    requests: VecDeque<Request>,
    /// The first request has passed its fresh read.
    pub is_about_to_write: bool,
    look_again: Time,
    paused_until: Time,
}

fn try_again() -> Failure {
    Failure::TryAgain { why: "503".into(), retry_after: None }
}

impl Process {
    pub fn new(command: &Command, holder: String) -> Process {
        Process {
            command: command.clone(),
            holder,
            began_with: None,
            run: None,
            follower: None,
            summary: None,
            has_exited: false,
            has_lost_lease: false,
            suspended_until: Time(0),
            watches: Default::default(),
            mirror: Store::default(),
            has_news: true,
            decided_at: None,
            requests: VecDeque::new(),
            is_about_to_write: false,
            look_again: Time(0),
            paused_until: Time(0),
        }
    }

    /// The run or the follower. `None` until the process has acquired its Lease.
    pub fn reconciler(&mut self) -> Option<&mut dyn Reconciler> {
        match (&mut self.run, &mut self.follower) {
            (Some(run), _) => Some(run),
            (_, Some(follower)) => Some(follower),
            _ => None,
        }
    }

    pub fn stall_pod_watch(&mut self, until: Time) {
        self.watches[1].1 = until;
    }

    pub fn stall_a_watch(&mut self, world: &mut World, until: Time) {
        let (_, stalled_until) = &mut self.watches[world.rng.usize(..WATCHED.len())];
        if *stalled_until < world.now {
            *stalled_until = until;
        }
    }

    /// Whether the pending requests were decided on the cluster exactly as it is now.
    pub fn has_seen_everything(&self, world: &World) -> bool {
        self.decided_at == Some(world.log.len())
    }

    /// Takes one small step. Returns whether there was any to take.
    pub fn step(
        &mut self,
        world: &mut World,
        api_faults: &ApiFaults,
        settings: &Settings,
        checks: &mut Checks,
    ) -> bool {
        let now = world.now;
        if self.has_exited || now < self.suspended_until {
            return false;
        }
        let is_up = now >= api_faults.down_until;
        if self.reconciler().is_none() {
            return is_up && self.acquire(world);
        }
        if is_up {
            self.renew(world);
            self.watch(world);
        }
        if now < self.paused_until {
            return false;
        }
        if !self.requests.is_empty() {
            self.send(world, api_faults, checks);
            return true;
        }

        let (has_lost_lease, cluster) = (self.has_lost_lease, self.mirror.cluster().clone());
        let is_due = self.has_news || now >= self.look_again;
        let Some(run) = self.reconciler() else { return false };
        if has_lost_lease {
            run.stop(RunOutcome::Failed("the Lease is lost".into()));
        }
        if !is_up && !run.is_ending() {
            run.record_outage("blind", now);
            return false;
        }
        if !is_due {
            return false;
        }
        let decision = run.decide(&Inputs::new(&cluster, &History::default(), settings, now));
        self.has_news = false;
        if let Some(daemonset) = self.follower.as_ref().and_then(Follower::daemonset) {
            (self.command.daemonset, self.began_with) = (daemonset.key.clone(), Some(daemonset.clone()));
        }
        self.decided_at = self.watches.iter().map(|(seen, _)| *seen).min();
        self.look_again = if decision.requests.is_empty() { decision.look_again } else { now };
        self.requests = decision.requests.into();
        for note in &decision.notes {
            checks.on_note(world, self, api_faults, note);
        }
        if decision.is_over {
            self.exit(world);
        }
        true
    }

    /// Tries to acquire the Lease. If another process keeps renewing it, a single run exits, and a follower stands by.
    fn acquire(&mut self, world: &mut World) -> bool {
        let Command { daemonset: key, goal, options, follow } = self.command.clone();
        let present = world.leases.get(self.command.lease()).cloned();
        if let Some(lease) = present.as_ref().filter(|lease| world.now < lease.renewed + LEASE) {
            self.has_exited = follow.is_none() && self.look_again != Time(0) && lease.renewed > self.look_again;
            self.look_again = lease.renewed;
            return false;
        }
        let ledger = present.map(|lease| lease.ledger).unwrap_or_default();
        self.began_with = world.cluster().daemonsets.get(&key).cloned();
        let (daemonset, goal) = match self.began_with.clone() {
            Some(daemonset) => (daemonset, goal),
            None => (DaemonSet { key: key.clone(), ..DaemonSet::default() }, Goal::CleanUp),
        };
        match follow {
            Some(follow) => {
                self.follower.insert(Follower::new(follow, &self.holder)).resume(&ledger, world.now).unwrap()
            }
            None => self.run = Some(Run::new(daemonset, goal, options, &self.holder, &ledger, world.now)),
        }
        world.leases.insert(
            self.command.lease().clone(),
            StoredLease { holder: self.holder.clone(), renewed: world.now, ledger, has_lapsed: false },
        );
        self.mirror = world.cluster().clone().into();
        self.watches = [(world.log.len(), Time(0)); 4];
        true
    }

    fn own_lease<'w>(&self, world: &'w mut World) -> Option<&'w mut StoredLease> {
        world.leases.get_mut(self.command.lease()).filter(|lease| lease.holder == self.holder)
    }

    fn renew(&mut self, world: &mut World) {
        let now = world.now;
        match self.own_lease(world) {
            Some(lease) => {
                lease.has_lapsed |= now >= lease.renewed + LEASE;
                lease.renewed = now;
            }
            None => self.has_lost_lease = true,
        }
    }

    fn exit(&mut self, world: &mut World) {
        self.summary = self.run.take().map(Run::into_summary);
        self.has_exited = true;
        let Some(lease) = self.own_lease(world) else { return };
        let of_run = self.summary.as_ref().and_then(|summary| summary.ledger.clone());
        if let Some(ledger) = of_run.or(self.follower.as_ref().map(Follower::ledger)) {
            lease.ledger = ledger;
        }
        (lease.holder, lease.renewed) = (String::new(), Time(0));
    }

    fn watch(&mut self, world: &World) {
        for (kind, (seen, stalled_until)) in WATCHED.iter().zip(&mut self.watches) {
            if world.now < *stalled_until {
                continue;
            }
            for (_, _, change) in world.log[*seen..].iter().filter(|(_, of_change, _)| of_change == kind) {
                self.mirror.apply(change.clone());
                self.has_news = true;
            }
            *seen = world.log.len();
        }
    }

    fn send(&mut self, world: &mut World, api_faults: &ApiFaults, checks: &mut Checks) {
        let request = self.requests[0].clone();
        let has_been_confirmed = std::mem::take(&mut self.is_about_to_write);
        let mut result = match &request {
            _ if world.now < api_faults.down_until || world.chance(api_faults.error_percent) => Err(try_again()),
            _ if self.has_lost_lease && request.needs_lease() => Err(Failure::Fatal("the Lease is lost".into())),
            Request::Evict { basis, .. } | Request::Delete(basis) if !has_been_confirmed => {
                if let (Request::Evict { ledger, .. }, Some(lease)) = (&request, self.own_lease(world)) {
                    lease.ledger.clone_from(ledger);
                }
                // Another run may write between this read and our write.
                self.is_about_to_write = basis.holds_in(world.cluster());
                if self.is_about_to_write {
                    return checks.on_fresh_read(world, self, &basis.node);
                }
                Err(Failure::Stale)
            }
            _ => self.perform(&request, world, api_faults, checks),
        };
        if result.is_ok() && world.chance(api_faults.error_percent) {
            result = Err(try_again());
        }
        self.requests.pop_front();
        if let Err(failure @ (Failure::TryAgain { .. } | Failure::Fatal(_) | Failure::Stale)) = &result {
            self.paused_until = world.now + Duration::from_millis(1);
            if *failure != Failure::Stale {
                self.requests.clear();
            }
        }
        checks.trace(world, || format!("{}: {} -> {result:?}", self.holder, describe(&request)));
        if let Some(run) = self.reconciler() {
            run.record(&request, result, world.now);
        }
    }

    fn perform(
        &self,
        request: &Request,
        world: &mut World,
        api_faults: &ApiFaults,
        checks: &mut Checks,
    ) -> Result<Reply, Failure> {
        match request {
            Request::WriteNode(name, write) => {
                let node = world.cluster().node(name).unwrap().clone();
                let (marks, why_left) =
                    write.applied_to(&node, world.cluster().pods_on(name), true).ok_or(Failure::Stale)?;
                checks.on_node_write(world, self, &node, &marks, why_left.is_some());
                let NodeMarks { claim, cordoned_for, cordoned } = marks;
                world.put(Object::Node(Node { claim: claim.map(Box::new), cordoned_for, cordoned, ..node }));
                return Ok(why_left.map_or(Reply::Done, Reply::LeftCordoned));
            }
            Request::Label { node, key, value } => {
                let node = world.cluster().node(node).unwrap().clone();
                checks.on_label(self, &node);
                let labels = node.labels.with(&Labels::from_iter([(key.clone(), value.unwrap().into())]));
                world.put(Object::Node(Node { labels, ..node }));
            }
            Request::Delete(basis) => {
                let pod = world.pod(&basis.pod).ok_or(Failure::Stale)?.clone();
                checks.on_deletion(world, self, &pod);
                world.delete(&pod);
            }
            Request::TryEviction(key) => _ = admit_eviction(world, api_faults, key)?,
            Request::Evict { basis, .. } => {
                let (pod, charged) = admit_eviction(world, api_faults, &basis.pod)?;
                checks.on_eviction(world, self, &pod);
                if let Some(budget) = charged {
                    world.put(Object::DisruptionBudget(DisruptionBudget { allowed: budget.allowed - 1, ..budget }));
                }
                world.unreplaced_victims.push((pod.clone(), self.holder.clone()));
                world.delete(&pod);
            }
            Request::CheckEviction(eviction) if eviction.victim_in(world.cluster()).is_some_and(Pod::is_live) => {
                return Ok(Reply::NotEvicted);
            }
            Request::CheckEviction(_) => {}
            Request::ReadReplicas(workload) => {
                return Ok(Reply::Replicas(
                    world.apps.iter().find(|app| app.workload == *workload).map(|app| app.replicas),
                ));
            }
            Request::ReadLease(claim) => {
                let seen = |lease: &StoredLease| LeaseSeen {
                    holder: lease.holder.clone(),
                    renewed: lease.renewed.0.to_string(),
                    duration: LEASE,
                };
                return Ok(Reply::Lease(world.lease_of(claim).map(seen)));
            }
            Request::RecordEvent(_) => checks.count("events"),
        }
        Ok(Reply::Done)
    }
}

/// Decides on an eviction as the API server would. Returns the pod, and the PodDisruptionBudget that the eviction
/// counts against.
fn admit_eviction(
    world: &World,
    api_faults: &ApiFaults,
    key: &Key,
) -> Result<(Pod, Option<DisruptionBudget>), Failure> {
    let pod = world.pod(key).ok_or(Failure::Stale)?;
    if api_faults.webhook.as_ref().is_some_and(|(refused, until)| refused == key && world.now < *until) {
        return Err(Failure::NotNow("a webhook says no".into()));
    }
    let budget = pod
        .workload()
        .and_then(|workload| world.cluster().disruption_budgets.get(&Key::new("default", &workload.name)));
    match budget.filter(|budget| pod.is_ready() || !budget.frees_unhealthy_pods) {
        Some(budget) if budget.allowed <= 0 => Err(Failure::NotNow("its budget says no".into())),
        charged => Ok((pod.clone(), charged.cloned())),
    }
}

fn describe(request: &Request) -> String {
    match request {
        Request::Delete(basis) => format!("delete {} on {}", basis.pod, basis.node),
        Request::Evict { basis, .. } => format!("evict {} on {}", basis.pod, basis.node),
        Request::CheckEviction(eviction) => format!("check {}", eviction.pod),
        other => format!("{other:?}"),
    }
}

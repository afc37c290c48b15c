//! One pass of the follower, which looks for stranded pods and starts, updates or stops a run.

use std::{collections::BTreeSet, time::Duration};

use super::{
    followed::Selection,
    follower::{CurrentRun, Follower},
};
use crate::{
    model::*,
    predict::Inputs,
    reconcile::{
        evictor::Evictor,
        node_write::{NodeWrite, claim_on},
        options::{Goal, RunOptions},
        outcome::RunOutcome,
        preview::preview,
        request::{Decision, Failure, Reconciler, Reply, Request},
        run::Run,
    },
    simulate::room::{Evictions, FORGOTTEN_AFTER},
};

/// The time until the next pass if the cluster does not change: while there is a run or a stranded pod, and otherwise.
const BUSY_TICK: Duration = Duration::from_millis(500);
const IDLE_TICK: Duration = Duration::from_secs(10);

impl Reconciler for Follower {
    fn decide(&mut self, inputs: &Inputs) -> Decision {
        let now = inputs.clock.now;
        let mut requests = Vec::new();
        if !self.is_ending {
            self.update(inputs);
            if self.options.is_dry_run {
                self.report_plans(inputs);
            } else if self.current.is_none() {
                self.start_run(inputs, &mut requests);
            }
        }
        self.continue_run(inputs, &mut requests);
        self.announce(now);
        requests.extend(self.events.iter().cloned().map(Request::RecordEvent));

        let is_idle = self.current.is_none() && self.daemonsets.values().all(|followed| followed.stranded.is_empty());
        let tick = now + if is_idle { IDLE_TICK } else { BUSY_TICK };
        Decision {
            is_over: self.is_ending && self.current.is_none() && requests.is_empty(),
            requests,
            notes: std::mem::take(&mut self.notes),
            look_again: inputs.clock.due().map_or(tick, |due| due.min(tick)),
            is_idle: is_idle && !self.is_ending,
        }
    }

    fn record(&mut self, request: &Request, result: Result<Reply, Failure>, now: Time) {
        self.record_result(request, result, now);
    }

    fn record_outage(&mut self, why: &str, now: Time) {
        if let Some(current) = &mut self.current {
            current.run.record_outage(why, now);
        }
    }

    fn stop(&mut self, outcome: RunOutcome) {
        self.is_ending = true;
        if let Some(current) = &mut self.current {
            current.run.stop(outcome);
        }
    }

    fn abandon(&mut self) {
        self.is_ending = true;
        self.events.clear();
        if let Some(current) = &mut self.current {
            current.run.abandon();
        }
    }

    fn is_ending(&self) -> bool {
        self.is_ending
    }
}

/// The nodes that any run, alive or not, has claimed for the DaemonSet.
fn claimed_for<'a>(cluster: &'a Cluster, daemonset: &'a Key) -> impl Iterator<Item = Text> {
    let is_for_it = |node: &&Node| claim_on(node).is_some_and(|claim| claim.daemonset_key() == *daemonset);
    cluster.nodes().filter(is_for_it).map(|node| node.name.clone())
}

impl Follower {
    /// Brings the followed DaemonSets and their stranded pods up to date, and expires old state.
    fn update(&mut self, inputs: &Inputs) {
        let (cluster, now) = (inputs.cluster, inputs.clock.now);
        let mut stranded = HashMap::<Uid, BTreeSet<Text>>::default();
        for pod in cluster.pods().filter(|pod| pod.is_unschedulable() && cluster.node(&pod.node).is_some()) {
            stranded.entry(pod.owner().unwrap_or_default()).or_default().insert(pod.node.clone());
        }
        self.daemonsets.retain(|key, _| cluster.daemonsets.get(key).is_some_and(|ds| !ds.deleting));
        for ds in cluster.active_daemonsets().filter(|ds| self.options.covers(&ds.key)) {
            let followed = self.daemonsets.entry(ds.key.clone()).or_default();
            let lines = followed.update(cluster, ds, stranded.remove(&ds.uid).unwrap_or_default(), now);
            self.notes.extend(lines.iter().map(|line| format!("{}: {line}", ds.key)));
        }
        self.log.expire(now);
        self.refused_at.take_if(|at| now >= *at + self.options.run.api_timeout * 2);

        // The evictor is reset some time after the last eviction. What it has learnt, such as which pods are
        // replacements or that no autoscaler adds nodes, must not hold for ever.
        let Some(evictor) = &mut self.evictor else { return };
        evictor.evictions.follow(cluster, now);
        let has_trouble = evictor.evictions.has_timed_out_waiting_for_node() || !evictor.evictions.open.is_empty();
        let lasts = if has_trouble { FORGOTTEN_AFTER } else { self.options.run.batch_timeout };
        let inherited = evictor.evictions.open.iter().map(|open| open.at);
        let last_eviction = self.log.entries.last().map(|entry| entry.at).into_iter().chain(inherited).max();
        // Keep the evictor while a replacement waits in vain for a node. Otherwise we would evict another pod that has
        // nowhere to go every hour.
        let still_waits = evictor.evictions.has_timed_out_waiting_for_node()
            && evictor.evictions.open.iter().any(|open| !open.is_replacement_bound);
        if !still_waits && now >= last_eviction.unwrap_or_default().max(self.last_reset) + lasts {
            (*evictor, self.last_reset) = (Evictor::new(&self.options.run, "", now), now);
        }
    }

    fn run_options(&self, is_trial: bool, now: Time) -> RunOptions {
        let make_room = Some(self.options.policy(self.log.within_the_hour(now)));
        let batch = if is_trial { 1 } else { self.options.run.batch };
        RunOptions { make_room, batch, ..self.options.run.clone() }
    }

    fn select(&mut self, inputs: &Inputs, ds: &DaemonSet) -> Selection {
        let followed = self.daemonsets.get_mut(&ds.key);
        followed.map(|followed| followed.select(inputs, ds, &self.log, &self.options.run)).unwrap_or_default()
    }

    /// Whether a manual run of `make-room` or `pace` holds the DaemonSet's Lease. If the Lease has not been read
    /// lately, this requests a read and returns `None`.
    fn has_manual_run(&self, daemonset: &Key, now: Time, requests: &mut Vec<Request>) -> Option<bool> {
        let Some(followed) = self.daemonsets.get(daemonset) else { return Some(false) };
        let lease = &followed.manual_run_lease;
        if lease.read_at.is_some_and(|at| now < at + self.options.run.ask_again_after() / 2) {
            return Some(lease.is_held());
        }
        let Key { namespace, name } = daemonset.clone();
        requests.push(Request::ReadLease(NodeClaim { namespace, daemonset: name, ..NodeClaim::default() }));
        None
    }

    /// Starts a run for a DaemonSet that has a node to help or another run's claim to take over. The DaemonSet whose
    /// last run is longest ago goes first.
    fn start_run(&mut self, inputs: &Inputs, requests: &mut Vec<Request>) {
        let (cluster, clock) = (inputs.cluster, &inputs.clock);
        let pause = self.refused_at.map_or(Time(0), |at| at + self.options.run.ask_again_after() * 2);
        if !clock.has_passed(pause) || self.release_leftover_claims(inputs, requests) {
            return;
        }
        let is_due = clock.has_passed(self.last_batch + self.options.run.interval);
        let is_others = |claim: &NodeClaim| claim.holder != self.holder;
        let claimed: HashSet<Key> =
            cluster.nodes().filter_map(claim_on).filter(is_others).map(|claim| claim.daemonset_key()).collect();
        let mut turns = Vec::from_iter(self.daemonsets.iter().map(|(key, followed)| (followed.last_run, key.clone())));
        turns.sort();
        for ds in turns.iter().filter_map(|(_, key)| cluster.daemonsets.get(key)) {
            let has_work = is_due && !self.select(inputs, ds).nodes.is_empty();
            if !has_work && !claimed.contains(&ds.key) {
                continue;
            }
            match self.has_manual_run(&ds.key, clock.now, requests) {
                Some(false) => return self.begin(ds.clone(), Goal::MakeRoom { only: BTreeSet::new() }, clock.now),
                Some(true) => self.say(&ds.key, "Giving way to a run of make-room or pace."),
                None => return,
            }
        }
    }

    /// Releases the claims that no ordinary run would clean up: our own leftovers, and an earlier follower's claims for
    /// a DaemonSet that we do not follow. Returns whether it has found any.
    fn release_leftover_claims(&mut self, inputs: &Inputs, requests: &mut Vec<Request>) -> bool {
        let now = inputs.clock.now;
        // Just after a run, the watch may still show the claims that it has released.
        if now < self.next_leftover_check {
            return false;
        }
        self.next_leftover_check = now + self.options.run.ask_again_after();
        for node in inputs.cluster.nodes() {
            let Some(claim) = claim_on(node) else { continue };
            let key = claim.daemonset_key();
            if claim.holder == self.holder {
                requests.push(Request::WriteNode(node.name.clone(), NodeWrite::Release { holder: claim.holder }));
            } else if claim.follower_lease() == self.options.run.follower_lease && !self.daemonsets.contains_key(&key) {
                self.begin(DaemonSet { key, ..DaemonSet::default() }, Goal::CleanUp, now);
                return true;
            }
        }
        !requests.is_empty()
    }

    fn begin(&mut self, daemonset: DaemonSet, goal: Goal, now: Time) {
        let Some(evictor) = self.evictor.take() else { return };
        let run = Run::new(daemonset.clone(), goal, self.run_options(false, now), &self.holder, "", now)
            .with_evictor(evictor);
        self.current = Some(CurrentRun { run, daemonset, attempts: BTreeSet::new(), has_held_a_node: false });
    }

    fn continue_run(&mut self, inputs: &Inputs, requests: &mut Vec<Request>) {
        let Some(mut current) = self.current.take() else { return };
        let (key, now) = (current.daemonset.key.clone(), inputs.clock.now);
        if !current.run.is_ending() {
            let was_just_refused = self.refused_at.is_some_and(|at| now < at + self.options.run.ask_again_after());
            let gives_way = if was_just_refused { Some(true) } else { self.has_manual_run(&key, now, requests) };
            match gives_way {
                Some(true) => current.run.stop(RunOutcome::Interrupted),
                Some(false) => self.update_run_scope(inputs, &mut current),
                None => {
                    self.current = Some(current);
                    return;
                }
            }
        }

        let Decision { requests: of_run, notes, is_over, .. } = current.run.decide(inputs);
        let held: BTreeSet<Text> = current.run.held_nodes().cloned().collect();
        current.has_held_a_node |= !held.is_empty();
        current.attempts.retain(|node| held.contains(node));
        if let Some(followed) = self.daemonsets.get_mut(&key) {
            followed.last_run = now;
            followed.unhelped.retain(|node, _| !held.contains(node));
            for unhelped in current.run.take_unhelped() {
                followed.note_unhelped(unhelped, now);
            }
        }
        for note in notes {
            self.say(&key, &note);
        }
        if is_over {
            if current.has_held_a_node {
                (self.last_batch, self.next_leftover_check) = (now, now + self.options.run.ask_again_after());
            }
            self.evictor = Some(current.run.into_evictor());
            return;
        }
        self.current = Some(current);
        for mut request in of_run {
            self.log_eviction_before_sending(&mut request, now);
            requests.push(request);
        }
    }

    fn update_run_scope(&mut self, inputs: &Inputs, current: &mut CurrentRun) {
        let ds = &current.daemonset;
        let Selection { mut nodes, is_trial } = self.select(inputs, ds);
        // While another DaemonSet has work, the run gets no new nodes. Otherwise it might never end and give way.
        let others = Vec::from_iter(self.daemonsets.keys().filter_map(|key| inputs.cluster.daemonsets.get(key)));
        for other in others.into_iter().filter(|other| current.has_held_a_node && other.key != ds.key) {
            if !self.select(inputs, other).nodes.is_empty() {
                self.say(
                    &other.key,
                    &format!("Waiting until the nodes that are being cleared for {} are done.", ds.key),
                );
                nodes.clear();
            }
        }
        nodes.extend(current.run.held_nodes().cloned().chain(claimed_for(inputs.cluster, &ds.key)));
        if nodes.is_empty() {
            return current.run.stop(RunOutcome::Done);
        }
        current.run.set_scope(nodes, self.run_options(is_trial, inputs.clock.now));
    }

    /// Logs what a dry run would evict. The plan includes the nodes that the rollout has yet to reach, since without
    /// real evictions the rollout stalls before it gets there.
    fn report_plans(&mut self, inputs: &Inputs) {
        let now = inputs.clock.now;
        let options = self.run_options(false, now);
        let claims = inputs.cluster.nodes().filter_map(|node| Some((node, claim_on(node)?)));
        for (node, claim) in claims.filter(|(_, claim)| claim.follower_lease().is_some()) {
            if self.reported_claims.insert(node.name.clone()) {
                let key = claim.daemonset_key();
                self.notes.push(format!(
                    "{key}: {} is still claimed, and a dry run cannot release it. To do that, run: make-room {key} --yes",
                    node.name
                ));
            }
        }
        let covered = Vec::from_iter(self.daemonsets.keys().filter_map(|key| inputs.cluster.daemonsets.get(key)));
        for ds in covered {
            let is_due = self.daemonsets[&ds.key].last_run + options.ask_again_after() * 2 <= now;
            if !is_due || self.select(inputs, ds).nodes.is_empty() {
                continue;
            }
            let room =
                preview(inputs, ds, &Goal::MakeRoom { only: BTreeSet::new() }, &options, &Evictions::default()).room;
            let Some(followed) = self.daemonsets.get_mut(&ds.key) else { continue };
            let reported = std::mem::take(&mut followed.planned);
            for clearing in &room.clearings {
                for victim in &clearing.victims {
                    if !reported.contains(&victim.pod) {
                        self.notes.push(format!("{}: Would evict {} from {}.", ds.key, victim.pod, clearing.node));
                    }
                    followed.planned.insert(victim.pod.clone());
                }
                followed.unhelped.remove(&clearing.node);
            }
            followed.last_run = now;
            for unhelped in room.unhelped {
                followed.note_unhelped(unhelped, now);
            }
        }
    }

    /// Queues an Event for each DaemonSet whose state is due to be reported. A dry run only logs the warnings.
    fn announce(&mut self, now: Time) {
        if self.is_ending || self.was_refused() {
            return;
        }
        for (key, followed) in
            self.daemonsets.iter_mut().filter(|(_, followed)| !followed.manual_run_lease.was_held_lately(now))
        {
            let Some(event) = followed.announcement(key, &self.options.run, now) else { continue };
            if !self.options.is_dry_run || event.reason == EventReason::CannotHelp {
                self.notes.push(format!("{key}: {}", event.message));
            }
            if !self.options.is_dry_run {
                self.events.push_back(event);
            }
        }
    }

    /// Adds a progress message, unless it repeats the DaemonSet's last one. A run that cannot make progress is started
    /// again and again, and would log the same message each time.
    fn say(&mut self, daemonset: &Key, line: &str) {
        let last =
            self.daemonsets.get_mut(daemonset).map(|followed| std::mem::replace(&mut followed.last_note, line.into()));
        if last.is_none_or(|last| last != line) {
            self.notes.push(format!("{daemonset}: {line}"));
        }
    }
}

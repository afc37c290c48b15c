//! Tracks the nodes that this run has claimed, and whether the runs that have claimed other nodes are still alive.

use std::collections::BTreeMap;

use super::{
    node_write::{NodeWrite, claim_on, is_long_running},
    options::RunOptions,
    outcome::LeftNode,
    request::{Failure, LeaseSeen, Reply, Request},
    steps::Action,
};
use crate::{model::*, predict::Inputs, simulate::room::Clearing};

pub(super) struct Claims {
    daemonset: Key,
    /// This run's identity.
    holder: Text,
    /// `NS/NAME` of the Lease of `make-room --follow`. It is empty for any other run.
    follower_lease: Text,
    /// A node is added here before its claim is written, so that it is released even if the reply to that write is
    /// lost.
    pub held: BTreeMap<Text, Held>,
    other_runs: HashMap<RunId, OtherRun>,
    /// Released nodes that stay cordoned, because somebody else seems to need the cordon.
    pub left_cordoned: Vec<LeftNode>,
    /// Nodes that we failed to release or to take over, and that may still be claimed and cordoned.
    pub unreleased: Vec<Text>,
}

/// A node that this run has claimed, or is about to claim.
pub(super) struct Held {
    claim: NodeClaim,
    cordon: bool,
    /// The dead run's claim that ours replaces. It is cleared once ours has been written.
    takes_over: Option<NodeClaim>,
    /// When the API server last accepted the claim. It is reset to `None` whenever the wanted claim or cordon changes.
    written: Option<Time>,
    /// The victims chosen so far, so that none is subtracted twice from `claim.staying_pods`.
    victims: HashSet<Key>,
    /// The watch has shown our claim with `evicts` set, at a moment when no other run's claim had it set.
    may_evict: bool,
    pub is_releasing: bool,
    /// The last action that was decided on for this node. `has_acted` says whether the API server has accepted it.
    pub action: Option<Action>,
    pub has_acted: bool,
    /// At the last pass, no further eviction was needed here. A change from true to false counts as a new attempt.
    pub was_cleared: bool,
    /// Why the new pod is expected to stay Pending, in which case the node is released without waiting for it.
    pub why_blocked: Option<String>,
    pub last_progress: Time,
}

/// Identifies a run by the DaemonSet and the holder that its claims name.
type RunId = (Key, Text);

#[derive(Default)]
struct OtherRun {
    /// The run's Lease as it was last read, and since when we have seen it unchanged.
    lease: Option<(LeaseSeen, Time)>,
    next_read: Time,
    /// When the run was last found dead. The finding soon expires, since a run that was only suspended can wake up.
    dead_at: Option<Time>,
}

/// Whether the run's claim on a node allows it to act there.
pub(super) enum ClaimState {
    Ours,
    /// The claim has yet to be written or to show in the watch, or the scheduler may not have seen the cordon yet.
    NotYet,
    /// The run for the given DaemonSet is evicting too, and only one run may evict at a time.
    OtherRunEvicts(Key),
}

impl Claims {
    pub fn new(daemonset: Key, holder: Text, follower_lease: Option<&Key>) -> Claims {
        let (held, other_runs, left_cordoned, unreleased) = Default::default();
        let follower_lease = follower_lease.map(|lease| lease.to_string().into()).unwrap_or_default();
        Claims { daemonset, holder, follower_lease, held, other_runs, left_cordoned, unreleased }
    }

    fn foreign_claim(&self, node: &Node) -> Option<NodeClaim> {
        claim_on(node).filter(|claim| claim.holder != self.holder && !self.held.contains_key(&node.name))
    }

    /// Takes over the claims of dead runs in three cases: the claim is for our DaemonSet, it would keep this run from
    /// evicting, or its DaemonSet is gone, so that nobody else would release it. Returns true while the run must wait,
    /// because another run has a claim for our DaemonSet or a takeover has yet to be written.
    pub fn adopt(&mut self, cluster: &Cluster, options: &RunOptions, now: Time, requests: &mut Vec<Request>) -> bool {
        let mut is_busy = false;
        for node in cluster.nodes() {
            let Some(claim) = self.foreign_claim(node) else { continue };
            if self.unreleased.contains(&node.name) {
                continue;
            }
            let is_for_ours = claim.daemonset_key() == self.daemonset;
            let is_orphan = !cluster.daemonsets.contains_key(&claim.daemonset_key());
            if is_for_ours || is_orphan || (claim.evicts && options.make_room.is_some()) {
                self.take_over_if_dead(node, claim, options, now, requests);
                is_busy |= is_for_ours && !self.held.contains_key(&node.name);
            }
        }
        for (name, held) in self.held.iter().filter(|(_, held)| held.takes_over.is_some()) {
            requests.push(held.request(name));
            is_busy = true;
        }
        is_busy
    }

    /// If another run has claimed the node, returns that run's DaemonSet and checks whether the run is alive. If it is
    /// dead, a later pass takes the node over.
    pub fn other_holder(
        &mut self,
        node: &Node,
        options: &RunOptions,
        now: Time,
        requests: &mut Vec<Request>,
    ) -> Option<Key> {
        let claim = self.foreign_claim(node)?;
        let daemonset = claim.daemonset_key();
        self.take_over_if_dead(node, claim, options, now, requests);
        Some(daemonset)
    }

    fn take_over_if_dead(
        &mut self,
        node: &Node,
        claim: NodeClaim,
        options: &RunOptions,
        now: Time,
        requests: &mut Vec<Request>,
    ) {
        let other = self.other_runs.entry((claim.daemonset_key(), claim.holder.clone())).or_default();
        if other.dead_at.is_some_and(|at| now < at + options.ask_again_after() / 2) {
            let ours = NodeClaim { evicts: claim.evicts, staying_pods: claim.staying_pods, ..self.new_claim(now) };
            // A claim for another DaemonSet is taken over only to release it. If we need the node, a later batch claims
            // it again.
            let is_releasing = claim.daemonset_key() != self.daemonset;
            self.held.insert(node.name.clone(), Held { takes_over: Some(claim), is_releasing, ..Held::new(ours) });
        } else if now >= other.next_read {
            other.next_read = now + options.ask_again_after() / 2;
            requests.push(Request::ReadLease(claim));
        }
    }

    /// Records a read of the Lease of the run that made `claim`. That run is dead if the Lease is gone, has a different
    /// holder, or has not been renewed for its whole duration.
    pub fn record_lease(&mut self, claim: &NodeClaim, lease: Option<LeaseSeen>, now: Time) {
        let other = self.other_runs.entry((claim.daemonset_key(), claim.holder.clone())).or_default();
        let may_be_its_own = |lease: &LeaseSeen| {
            *lease.holder != *self.holder && (claim.holder.is_empty() || *lease.holder == *claim.holder)
        };
        match (lease.filter(may_be_its_own), &other.lease) {
            (None, _) => other.dead_at = Some(now),
            (Some(lease), Some((before, since))) if lease == *before => {
                other.dead_at = (now >= *since + lease.duration).then_some(now)
            }
            (Some(lease), _) => (other.lease, other.dead_at) = (Some((lease, now)), None),
        }
    }

    fn new_claim(&self, now: Time) -> NodeClaim {
        let Key { namespace, name } = self.daemonset.clone();
        let (holder, lease) = (self.holder.clone(), self.follower_lease.clone());
        NodeClaim { namespace, daemonset: name, holder, lease, since: now, ..NodeClaim::default() }
    }

    /// Adds the node to `held`. The claim is written later, by [`Claims::ensure_claimed`].
    pub fn hold(&mut self, cluster: &Cluster, node: &Text, now: Time) {
        let staying_pods = cluster.pods_on(node).iter().filter(|pod| is_long_running(pod)).count();
        self.held.insert(node.clone(), Held::new(NodeClaim { staying_pods, ..self.new_claim(now) }));
    }

    /// Returns a claim by which another run announces evictions, if any node has one.
    pub fn evicting_run(&self, cluster: &Cluster) -> Option<NodeClaim> {
        cluster.nodes().filter_map(|node| self.foreign_claim(node)).find(|claim| claim.evicts)
    }

    /// Requests the claim and the cordon that `clearing` needs on a held node, and says whether they are in effect.
    ///
    /// Only one run may evict at a time, since two could each evict one of a workload's last two pods. The node watch
    /// delivers changes in order, so the run that wrote its claim later has seen the other's claim by the time it sees
    /// its own.
    pub fn ensure_claimed(
        &mut self,
        inputs: &Inputs,
        node: &Node,
        clearing: Option<&Clearing>,
        options: &RunOptions,
        requests: &mut Vec<Request>,
    ) -> ClaimState {
        let (cluster, clock) = (inputs.cluster, &inputs.clock);
        let evicting_run = self.evicting_run(cluster);
        let Some(held) = self.held.get_mut(&node.name) else { return ClaimState::NotYet };
        if let Some(clearing) = clearing {
            held.extend_claim_for(clearing, cluster);
        }
        let shows = node.claim.as_deref() == Some(&held.claim) && (node.cordoned || !held.cordon);
        match held.written {
            // The scheduler watches nodes and pods separately, and must see the cordon before it sees room open up. So
            // it gets a moment: 1 s with the default timeout of 30 s.
            Some(at) if shows && held.cordon && !clock.has_passed(at + options.api_timeout / 30) => {
                return ClaimState::NotYet;
            }
            Some(_) if shows => {}
            Some(at) if !clock.has_passed(at + options.ask_again_after()) => return ClaimState::NotYet,
            _ => {
                requests.push(held.request(&node.name));
                return ClaimState::NotYet;
            }
        }
        match evicting_run {
            Some(other) if held.claim.evicts && !held.may_evict => {
                // Both runs may see each other's claim. The one whose identity sorts later backs off.
                held.is_releasing = other.holder < self.holder;
                ClaimState::OtherRunEvicts(other.daemonset_key())
            }
            _ => {
                held.may_evict = held.claim.evicts;
                ClaimState::Ours
            }
        }
    }

    /// The requests that release nodes. A dead run's claim must be replaced by ours before we can release it, so a node
    /// with a pending takeover is skipped. A run that is ending writes no more takeovers, and skips nothing.
    pub fn releases(&self, is_ending: bool) -> impl Iterator<Item = Request> {
        let is_due = move |held: &Held| held.is_releasing && (is_ending || held.takes_over.is_none());
        let releasing = self.held.iter().filter(move |(_, held)| is_due(held));
        releasing.map(|(name, _)| Request::WriteNode(name.clone(), NodeWrite::Release { holder: self.holder.clone() }))
    }

    pub fn record_write(&mut self, node: &Text, write: &NodeWrite, result: &Result<Reply, Failure>, now: Time) {
        let Some(held) = self.held.get_mut(node) else { return };
        match (write, result) {
            (_, Err(Failure::TryAgain { .. })) => {}
            (NodeWrite::Claim { .. }, Ok(_)) => (held.written, held.takes_over) = (Some(now), None),
            // Another run has claimed the node first, or the node is gone.
            (NodeWrite::Claim { .. }, Err(Failure::Stale)) => _ = self.held.remove(node),
            (NodeWrite::Claim { .. }, Err(_)) => {
                if held.takes_over.take().is_some() {
                    self.unreleased.push(node.clone());
                }
                // An earlier attempt may have written the claim although its reply was lost, so release the node.
                held.is_releasing = true;
            }
            (NodeWrite::Release { .. }, result) => {
                self.held.remove(node);
                match result {
                    Ok(Reply::LeftCordoned(why)) => {
                        self.left_cordoned.push(LeftNode { node: node.clone(), why: (*why).into() })
                    }
                    Ok(_) => {}
                    Err(_) => self.unreleased.push(node.clone()),
                }
            }
        }
    }

    /// Stops trying to release the held nodes, and lists them as unreleased. This happens when the API server has
    /// failed for too long, or at a second interrupt.
    pub fn abandon(&mut self) {
        self.unreleased.extend(std::mem::take(&mut self.held).into_keys());
    }
}

impl Held {
    fn new(claim: NodeClaim) -> Held {
        Held {
            last_progress: claim.since,
            claim,
            cordon: false,
            takes_over: None,
            written: None,
            victims: HashSet::default(),
            may_evict: false,
            is_releasing: false,
            action: None,
            has_acted: false,
            was_cleared: true,
            why_blocked: None,
        }
    }

    pub fn since(&self) -> Time {
        self.claim.since
    }

    fn request(&self, node: &Text) -> Request {
        let (claim, takes_over) = (self.claim.clone(), self.takes_over.clone());
        Request::WriteNode(node.clone(), NodeWrite::Claim { claim, cordon: self.cordon, takes_over })
    }

    /// Adds the cordon and the evictions that `clearing` needs to the claim. Both are only ever added, and stay until
    /// the node is released.
    fn extend_claim_for(&mut self, clearing: &Clearing, cluster: &Cluster) {
        let before = (self.claim.clone(), self.cordon);
        self.cordon |= clearing.cordon;
        self.claim.evicts |= !clearing.victims.is_empty();
        for victim in &clearing.victims {
            let is_counted = cluster.pod(&clearing.node, &victim.pod).is_some_and(is_long_running);
            if self.victims.insert(victim.pod.clone()) && is_counted {
                self.claim.staying_pods = self.claim.staying_pods.saturating_sub(1);
            }
        }
        if before != (self.claim.clone(), self.cordon) {
            self.written = None;
        }
    }
}

//! The requests that a run makes of the API server, and their possible results.

use std::time::Duration;

use super::{basis::Basis, node_write::NodeWrite, outcome::RunOutcome};
use crate::{model::*, predict::Inputs, simulate::room::Eviction};

/// The result of one pass of [`Reconciler::decide`].
#[derive(Debug, Default)]
pub struct Decision {
    /// The requests, in the order in which to send them. If one fails with [`Failure::TryAgain`], the rest are dropped
    /// and the run decides again.
    pub requests: Vec<Request>,
    /// Progress messages for the user.
    pub notes: Vec<String>,
    /// When to decide again, unless the cluster changes first.
    pub look_again: Time,
    /// There is nothing to do, so changes may gather for a second before the next decision.
    pub is_idle: bool,
    /// The run has ended, and holds no node.
    pub is_over: bool,
}

#[derive(Clone, Debug)]
pub enum Request {
    WriteNode(Text, NodeWrite),
    /// Sets a label on the node, or removes it if `value` is `None`.
    Label {
        node: Text,
        key: Text,
        value: Option<&'static str>,
    },
    /// Deletes the DaemonSet's pod, provided that the basis still holds on a fresh read.
    Delete(Basis),
    /// Stores `ledger` in the Lease, and then evicts the pod, provided that the basis still holds on a fresh read.
    Evict {
        basis: Basis,
        ledger: String,
    },
    /// Sends the pod's eviction as a dry run.
    TryEviction(Key),
    /// Finds out whether an eviction went through, after a lost reply or a crash.
    CheckEviction(Box<Eviction>),
    ReadReplicas(Workload),
    /// Reads the Lease of the run that has made this claim.
    ReadLease(NodeClaim),
    RecordEvent(NewEvent),
}

/// A Kubernetes Event, by which `make-room --follow` says what it has done.
#[derive(Clone, Debug)]
pub struct NewEvent {
    pub about: (Kind, Key),
    pub reason: EventReason,
    pub message: String,
}

/// The decision logic that the executor drives: a [`Run`](super::Run), or the [`Follower`](super::Follower) that starts
/// runs.
pub trait Reconciler: Send + 'static {
    /// Decides on the next requests. The caller must pass a cluster that the watches are keeping current, unless the
    /// reconciler [is ending](Reconciler::is_ending).
    fn decide(&mut self, inputs: &Inputs) -> Decision;

    /// Takes in the result of one request of the last decision.
    fn record(&mut self, request: &Request, result: Result<Reply, Failure>, now: Time);

    /// Called instead of `decide` while the watches cannot see the cluster.
    fn record_outage(&mut self, why: &str, now: Time);

    /// Begins to end the run. Only the first outcome is kept. The caller must go on calling `decide` until the nodes
    /// are released.
    fn stop(&mut self, outcome: RunOutcome);

    /// Stops trying to release nodes.
    fn abandon(&mut self);

    fn is_ending(&self) -> bool;
}

impl Request {
    /// Whether the request may be sent only while the run holds its Lease. Releasing a node needs no Lease, since it
    /// touches only the run's own claim, and nor does recording an Event.
    pub fn needs_lease(&self) -> bool {
        !matches!(self, Request::WriteNode(_, NodeWrite::Release { .. }) | Request::RecordEvent(_))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Reply {
    Done,
    /// The claim has been removed, but the node stays cordoned for this reason.
    LeftCordoned(&'static str),
    NotEvicted,
    /// `None` if the controller cannot be read.
    Replicas(Option<usize>),
    /// `None` if there is no Lease.
    Lease(Option<LeaseSeen>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct LeaseSeen {
    pub holder: String,
    /// The Lease's `renewTime`. A run only checks whether it changes, since the holder's clock may differ from ours.
    /// Only `is_leased`, which cannot wait for a renewal, compares it with our time.
    pub renewed: String,
    pub duration: Duration,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Failure {
    /// The request failed in a way that may pass, such as a timeout. A write may or may not have happened.
    #[error("{why}")]
    TryAgain { why: String, retry_after: Option<Duration> },
    /// The cluster is not as it was when the request was decided. Nothing was written.
    #[error("the cluster has changed since it was last seen")]
    Stale,
    /// A PodDisruptionBudget or a webhook refuses this eviction for the time being.
    #[error("{0}")]
    NotNow(String),
    /// The request is refused for this object. Requests for other objects may still succeed.
    #[error("{0}")]
    Refused(String),
    /// The run cannot go on, for example because it lacks a permission or has lost its Lease.
    #[error("{0}")]
    Fatal(String),
}

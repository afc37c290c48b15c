//! What a run is asked to do.

use std::{collections::BTreeSet, time::Duration};

use crate::{model::*, simulate::room::EvictionPolicy};

#[derive(Clone, Debug, PartialEq)]
pub enum Goal {
    /// Gets the DaemonSet's Pending pods bound, on the named nodes or on all.
    MakeRoom { only: BTreeSet<Text> },
    /// Lifts the label that holds a new DaemonSet off the nodes.
    Create,
    /// Deletes outdated pods. `surges` says that the owner has chosen never to be without a pod.
    Replace { surges: bool },
    /// Gives new nodes the label that lets the pod on.
    ScaleOut,
    /// Only undoes what an earlier run for the DaemonSet has left.
    CleanUp,
}

impl Goal {
    pub fn is_replace(&self) -> bool {
        matches!(self, Goal::Replace { .. })
    }

    pub(super) fn includes(&self, node: &str) -> bool {
        match self {
            Goal::MakeRoom { only } => only.is_empty() || only.contains(node),
            _ => true,
        }
    }
}

#[derive(Clone, Default)]
pub struct RunOptions {
    pub batch: usize,
    pub interval: Duration,
    pub batch_timeout: Duration,
    /// How long the API server may take. The short pauses of a run are fractions of it.
    pub api_timeout: Duration,
    /// How long other runs wait for this one to renew its Lease before they count it as dead.
    pub lease_duration: Duration,
    pub max_failures: usize,
    pub follow: bool,
    /// Set in the runs of `make-room --follow`, which hold this Lease in place of their DaemonSet's.
    pub follower_lease: Option<Key>,
    /// How old a revision's first pod must be before a replacement may make Karpenter add a node.
    pub revision_delay: Duration,
    /// Set if workload pods are to be evicted where the pod lacks room.
    pub make_room: Option<EvictionPolicy>,
    pub allow_preemption: bool,
    pub allow_unknown: bool,
    pub allow_surge_gap: bool,
    pub allow_burst: bool,
    pub allow_removal: bool,
    pub allow_critical: bool,
}

impl RunOptions {
    /// The most pods that it starts within any minute. Without an interval, a batch is taken to need a second.
    pub fn pods_per_minute(&self) -> usize {
        let batches = 60_000 / self.interval.as_millis().max(1000) as usize + 1;
        self.batch.saturating_mul(batches)
    }

    /// How long the API server may keep failing before the run gives up. One that follows never does.
    pub fn outage_limit(&self) -> Duration {
        if self.follow { Duration::MAX } else { self.undo_limit() }
    }

    /// How long a run that has ended keeps trying to release its nodes.
    pub fn undo_limit(&self) -> Duration {
        self.batch_timeout.max(self.api_timeout * 2)
    }

    /// How long until a question that got no useful answer is asked again.
    pub(super) fn ask_again_after(&self) -> Duration {
        self.api_timeout / 6
    }
}

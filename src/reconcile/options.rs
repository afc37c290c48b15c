//! The goal and the options of a run.

use std::{collections::BTreeSet, time::Duration};

use crate::{model::*, simulate::room::EvictionPolicy};

#[derive(Clone, Debug, PartialEq)]
pub enum Goal {
    /// Gets the DaemonSet's Pending pods bound, on the named nodes or on all.
    MakeRoom { only: BTreeSet<Text> },
    /// Removes the label that keeps a new DaemonSet's pods off the nodes.
    Create,
    /// Deletes outdated pods. `surges` means that the DaemonSet's own strategy has a `maxSurge`, so its owner does not
    /// expect a node ever to be without a pod.
    Replace { surges: bool },
    /// Gives new nodes the label that the DaemonSet's gate requires.
    ScaleOut,
    /// Only removes the claims and cordons that an earlier run for the DaemonSet has left.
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
    /// The timeout of a request to the API server, 30 s by default. A run's short pauses are fractions of it.
    pub api_timeout: Duration,
    /// How long other runs wait for this one to renew its Lease before they count it as dead.
    pub lease_duration: Duration,
    pub max_failures: usize,
    pub follow: bool,
    /// The Lease of `make-room --follow`. The runs that it starts work under this Lease instead of their DaemonSet's.
    pub follower_lease: Option<Key>,
    /// How old a revision's first pod must be before we evict a pod whose replacement may make Karpenter add a node.
    pub revision_delay: Duration,
    /// The rules for evicting workload pods where the DaemonSet's pod lacks room. With `None`, nothing is evicted.
    pub make_room: Option<EvictionPolicy>,
    pub allow_preemption: bool,
    pub allow_unknown: bool,
    pub allow_surge_gap: bool,
    pub allow_burst: bool,
    pub allow_removal: bool,
    pub allow_critical: bool,
}

impl RunOptions {
    /// The most pods that the run can start within any minute. Batches of 5 every 20 s give (3 + 1) × 5 = 20. An
    /// interval shorter than a second counts as a second.
    pub fn pods_per_minute(&self) -> usize {
        let batches = 60_000 / self.interval.as_millis().max(1000) as usize + 1;
        self.batch.saturating_mul(batches)
    }

    /// How long the API server may keep failing before the run gives up. With `--follow`, it never gives up.
    pub fn outage_limit(&self) -> Duration {
        if self.follow { Duration::MAX } else { self.undo_limit() }
    }

    /// How long a run that has ended keeps trying to release its nodes.
    pub fn undo_limit(&self) -> Duration {
        self.batch_timeout.max(self.api_timeout * 2)
    }

    /// How long to wait before repeating a request that got no useful answer: 5 s with the default timeout of 30 s.
    pub(super) fn ask_again_after(&self) -> Duration {
        self.api_timeout / 6
    }
}

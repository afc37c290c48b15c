//! The options of `wait`, and the progress that it reports.

use std::time::Duration;

use serde::Serialize;

use crate::model::*;

#[derive(Clone, Copy)]
pub struct WaitOptions {
    pub timeout: Duration,
    pub soak: Duration,
    pub min_coverage: f64,
}

impl WaitOptions {
    /// How long to wait for something that shows no error, such as the pull of a large image: half of `--timeout`, and
    /// at least `--soak`.
    pub(super) fn patience(&self) -> Duration {
        (self.timeout / 2).max(self.soak)
    }
}

named_enum!(WaitOutcome {
    Complete = "complete",
    BadRevision = "bad_revision",
    NoRoom = "no_room",
    Stalled = "stalled",
    Superseded = "superseded",
    Timeout = "timeout",
});

/// One DaemonSet's rollout at one moment.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Progress {
    pub namespace: Text,
    pub name: Text,
    /// `None` while the outcome is undecided.
    pub outcome: Option<WaitOutcome>,
    /// Whole sentences: what has happened, or what is awaited.
    pub why: String,
    /// The nodes that `why` is about.
    pub nodes: Vec<Text>,
    /// The number of eligible nodes, without virtual ones. `--min-coverage` is compared with `soaked / eligible`.
    pub eligible: usize,
    /// Nodes on which the new pod is available.
    pub updated: usize,
    /// Nodes on which the new pod has been available for `--soak`.
    pub soaked: usize,
    /// Nodes that do not count, and lack a soaked pod.
    pub not_counted: Vec<UncountedNode>,
    /// Nodes that went down after they got the new pod, and have been deleted since.
    pub lost_nodes: Vec<Text>,
    /// How many nodes the previous template matched that this one does not.
    pub dropped_nodes: usize,
    /// On some node the new pod lacks room or is otherwise blocked, so it matters whether `make-room` is running.
    #[serde(skip)]
    pub lacks_room: bool,
    /// The controller is still replacing working pods with failing ones.
    #[serde(skip)]
    pub is_spreading: bool,
}

#[derive(Clone, Debug, Serialize)]
pub struct UncountedNode {
    pub node: Text,
    pub state: NodeState,
}

impl Progress {
    pub fn of(daemonset: &Key) -> Progress {
        Progress { namespace: daemonset.namespace.clone(), name: daemonset.name.clone(), ..Progress::default() }
    }

    pub fn key(&self) -> Key {
        Key { namespace: self.namespace.clone(), name: self.name.clone() }
    }

    pub fn has_failed(&self) -> bool {
        self.outcome.is_some_and(|outcome| outcome != WaitOutcome::Complete)
    }
}

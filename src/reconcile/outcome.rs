//! The outcome and the summary of a run that has ended.

use serde::Serialize;

use crate::{model::*, simulate::room::Victim};

pub const CHANGED_BY_OTHERS: &str =
    "somebody else has changed the DaemonSet's template or strategy, removed the run's annotation, or deleted it";

#[derive(Clone, Debug, PartialEq)]
pub enum RunOutcome {
    /// Every node but a few dead ones has its pod, and every evicted pod's replacement is Ready.
    Done,
    /// The run has done all it could, but these nodes lack the pod. If the list is empty, the problem is a replacement
    /// pod that is not Ready.
    Left(Vec<LeftNode>),
    /// Somebody else changed the DaemonSet during the run, so the run has left it alone since.
    ChangedByOthers,
    /// The run stopped itself for the given reason, such as exceeding `--max-failures`.
    Stopped(String),
    Interrupted,
    /// `pace scale-out` cannot work, because the DaemonSet has no gate.
    Ungated,
    /// An error kept the run from starting or from going on.
    Failed(String),
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct LeftNode {
    pub node: Text,
    pub why: String,
}

#[derive(Debug, Serialize)]
pub struct WaitingReplacement {
    pub workload: Workload,
    /// The evicted pod.
    pub pod: Key,
    pub why: &'static str,
}

#[derive(Debug)]
pub struct Summary {
    pub outcome: RunOutcome,
    pub evicted: Vec<Victim>,
    pub waiting: Vec<WaitingReplacement>,
    /// The ledger to leave in the Lease for the next run. `None` keeps the ledger that is stored there.
    pub ledger: Option<String>,
    /// Nodes that stay cordoned, because somebody else seems to need the cordon.
    pub left_cordoned: Vec<LeftNode>,
    /// Nodes that we could not write to, and that may still be claimed and cordoned.
    pub unreleased: Vec<Text>,
    /// Dead nodes that keep their old pod.
    pub dead_nodes: Vec<Text>,
}

impl From<RunOutcome> for Summary {
    fn from(outcome: RunOutcome) -> Summary {
        let (evicted, waiting, ledger, left_cordoned, unreleased, dead_nodes) = Default::default();
        Summary { outcome, evicted, waiting, ledger, left_cordoned, unreleased, dead_nodes }
    }
}

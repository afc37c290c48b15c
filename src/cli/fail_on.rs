//! The values of `--fail-on`.

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

use crate::simulate::plan::Harm;

#[derive(Clone, Copy, Debug, Deserialize, Serialize, ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum FailOn {
    /// On some node the new pod would not start, or the API server would refuse the change
    Blocked,
    /// The scheduler would evict some pod to make room. Includes blocked
    Preempts,
    /// An eviction would break a PodDisruptionBudget, or take another DaemonSet's pod
    Disrupts,
    /// The rollout would get stuck before it has reached every node, or might
    Stalls,
    /// A node would lose its pod for good, as after a narrower selector
    Removes,
    /// So many pods would start at once that DaemonSetThunderingHerd would fire
    Herd,
    /// For some node the outcome cannot be predicted. Includes blocked
    Unknown,
    /// All of these
    Any,
}

impl FailOn {
    pub fn harms(values: &[FailOn]) -> Vec<Harm> {
        let harms_of = |value: &FailOn| match value {
            FailOn::Blocked => &[Harm::Blocked][..],
            FailOn::Preempts => &[Harm::Blocked, Harm::Preempts],
            FailOn::Disrupts => &[Harm::Disrupts],
            FailOn::Stalls => &[Harm::Stalls],
            FailOn::Removes => &[Harm::Removes],
            FailOn::Herd => &[Harm::Herd],
            FailOn::Unknown => &[Harm::Blocked, Harm::Unknown],
            FailOn::Any => Harm::ALL,
        };
        values.iter().flat_map(harms_of).copied().collect()
    }
}

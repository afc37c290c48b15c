//! What a run is asked to do, and how it can end.

use std::time::Duration;

use anyhow::{Result, anyhow, ensure};

use super::state::WholeDaemonSet;
use crate::model::*;

pub const CHANGED_BY_OTHERS: &str = "somebody else has changed the DaemonSet's template or strategy, or deleted it";

pub enum Job {
    Create(WholeDaemonSet),
    Replace(WholeDaemonSet),
    /// Replaces the outdated pods of a DaemonSet that is already on `OnDelete`.
    Continue(Key),
    ScaleOut(Key),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PaceMode {
    Create,
    Replace,
    ScaleOut,
}

#[derive(Default)]
pub struct PaceOptions {
    pub batch: usize,
    pub interval: Duration,
    pub batch_timeout: Duration,
    pub max_failures: usize,
    pub follow: bool,
    pub allow_preemption: bool,
    pub allow_unknown: bool,
    pub allow_surge_gap: bool,
    pub allow_burst: bool,
    pub allow_removal: bool,
    pub allow_critical: bool,
}

#[derive(Debug, PartialEq)]
pub enum RunOutcome {
    Done,
    /// These nodes lack the new pod, for these reasons.
    Left(Vec<(Text, String)>),
    /// The DaemonSet was changed under the run, which then touches it no more.
    ChangedByOthers,
    Stopped(String),
    Interrupted,
    /// There is no gate to work with.
    Ungated,
}

impl Job {
    pub fn key(&self) -> &Key {
        match self {
            Job::Create(manifest) | Job::Replace(manifest) => &manifest.ds.key,
            Job::Continue(key) | Job::ScaleOut(key) => key,
        }
    }
}

pub fn missing(key: &Key) -> anyhow::Error {
    anyhow!("there is no DaemonSet {key}; check the namespace, or use pace create")
}

pub fn ensure_not_critical(ds: &DaemonSet, options: &PaceOptions) -> Result<()> {
    ensure!(
        &*ds.template.spec.priority_class != NODE_CRITICAL || options.allow_critical,
        "{} is {NODE_CRITICAL}, so a new node may not work until it has the pod; pass --allow-critical if it does",
        ds.key
    );
    Ok(())
}

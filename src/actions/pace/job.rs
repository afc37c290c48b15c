//! The jobs that `pace` can be asked to do.

use anyhow::{Result, anyhow, ensure};

use super::state::WholeDaemonSet;
use crate::{model::*, reconcile::RunOptions};

pub enum Job {
    Create(WholeDaemonSet),
    /// Only labels the nodes, for a gated DaemonSet that the user's own tool is about to create.
    Hold(WholeDaemonSet),
    /// Removes the label that `Hold` has set, batch by batch, once the gated DaemonSet exists.
    Release(Key),
    Replace(WholeDaemonSet),
    /// Replaces the outdated pods of a DaemonSet that is already on `OnDelete`.
    Continue(Key),
    ScaleOut(Key),
}

impl Job {
    pub fn key(&self) -> &Key {
        match self {
            Job::Create(manifest) | Job::Hold(manifest) | Job::Replace(manifest) => &manifest.ds.key,
            Job::Release(key) | Job::Continue(key) | Job::ScaleOut(key) => key,
        }
    }
}

pub fn missing(key: &Key) -> anyhow::Error {
    anyhow!("there is no DaemonSet {key}; check its namespace. Only if it is yet to be made, use pace create")
}

pub fn ensure_not_critical(ds: &DaemonSet, options: &RunOptions) -> Result<()> {
    ensure!(
        &*ds.template.spec.priority_class != NODE_CRITICAL || options.allow_critical,
        "{} is {NODE_CRITICAL}, so a new node may not work until it has the pod; pass --allow-critical if it does",
        ds.key
    );
    Ok(())
}

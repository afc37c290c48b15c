//! Works out what a job would do on a cluster, which is shown when `--yes` is not given.

use anyhow::{Result, bail};

use super::{
    create,
    job::{Job, ensure_not_critical, missing},
    replace,
};
use crate::{
    model::*,
    reconcile::{Goal, RunOptions, gate},
};

pub enum Intent {
    /// A run would start, with this goal and with the DaemonSet as it would be stored.
    Run(DaemonSet, Goal),
    /// `pace hold` would label this many nodes.
    Hold(usize),
    /// `scale-out` needs a gate, and this DaemonSet has none.
    Ungated(DaemonSet),
}

pub fn intent(cluster: &Cluster, job: &Job, options: &RunOptions) -> Result<Intent> {
    let key = job.key();
    let present = cluster.daemonsets.get(key);
    let existing = || present.ok_or_else(|| missing(key));
    let (goal, ds) = match job {
        Job::Create(manifest) => {
            let wanted = create::gated(manifest)?;
            if let Some(present) = present
                && !create::is_from(present, &wanted)?
            {
                bail!(create::exists(key));
            }
            (Goal::Create, present.cloned().unwrap_or(wanted.ds))
        }
        Job::Hold(manifest) => {
            create::ensure_holdable(cluster, &manifest.ds)?;
            return Ok(Intent::Hold(create::exposed_nodes(cluster, &manifest.ds).len()));
        }
        Job::Release(_) => {
            create::ensure_gated(existing()?)?;
            (Goal::Create, existing()?.clone())
        }
        Job::Replace(manifest) => {
            let mut wanted = replace::gated(manifest, existing()?)?.applied_to(existing()?)?;
            replace::ensure_paceable(cluster, existing()?, &wanted, options)?;
            if manifest.json["spec"]["updateStrategy"].is_null() {
                wanted.strategy = existing()?.strategy;
            }
            (Goal::Replace { surges: wanted.has_max_surge }, wanted)
        }
        Job::Continue(_) => {
            replace::ensure_on_delete(existing()?)?;
            (Goal::Replace { surges: existing()?.has_max_surge }, existing()?.clone())
        }
        Job::ScaleOut(_) => {
            ensure_not_critical(existing()?, options)?;
            if !gate::has(existing()?, &gate::open(key)) {
                return Ok(Intent::Ungated(existing()?.clone()));
            }
            (Goal::ScaleOut, existing()?.clone())
        }
    };
    Ok(Intent::Run(ds, goal))
}

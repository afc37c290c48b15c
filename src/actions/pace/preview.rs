//! What a run would do, for when `--yes` is not given.

use anyhow::{Result, bail};

use super::{
    create, gate,
    job::{Job, PaceMode, PaceOptions, ensure_not_critical, missing},
    replace,
    steps::{Step, StepPlanner},
};
use crate::{model::*, predict::Inputs, simulate::plan};

pub enum Preview {
    Steps(Vec<Step>),
    /// `scale-out` needs a gate, and this DaemonSet has none.
    Ungated(DaemonSet),
}

pub fn preview(inputs: &Inputs, job: &Job, options: &PaceOptions) -> Result<Preview> {
    let key = job.key();
    let present = inputs.cluster.daemonsets.get(key);
    let existing = || present.ok_or_else(|| missing(key));
    let (mode, mut ds) = match job {
        Job::Create(manifest) => {
            let wanted = create::gated(manifest)?.ds;
            if present.is_some_and(|ds| ds.template.digest != wanted.template.digest) {
                bail!(create::exists(key));
            }
            (PaceMode::Create, present.cloned().unwrap_or(wanted))
        }
        Job::Replace(manifest) => {
            let mut wanted = replace::gated(manifest, existing()?)?.ds;
            replace::ensure_paceable(inputs.cluster, existing()?, &wanted, options)?;
            if manifest.json["spec"]["updateStrategy"].is_null() {
                wanted.strategy = existing()?.strategy;
            }
            (PaceMode::Replace, wanted)
        }
        Job::Continue(_) => {
            replace::ensure_on_delete(existing()?)?;
            (PaceMode::Replace, existing()?.clone())
        }
        Job::ScaleOut(_) => {
            ensure_not_critical(existing()?, options)?;
            if !gate::has(existing()?, &gate::open(key)) {
                return Ok(Preview::Ungated(existing()?.clone()));
            }
            (PaceMode::ScaleOut, existing()?.clone())
        }
    };
    let mut cluster = inputs.cluster.clone();
    plan::as_successor(&mut cluster, &mut ds);
    let planner = StepPlanner { ds: &ds, mode, options, surges: mode == PaceMode::Replace && ds.strategy.surges() };
    Ok(Preview::Steps(planner.steps(&inputs.with_cluster(&cluster), |_| true)))
}

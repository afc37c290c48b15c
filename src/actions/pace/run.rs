//! Runs a `pace` job from acquiring the Lease to the last write, and builds the output of `--print-manifest`.

use std::cell::RefCell;

use anyhow::{Result, anyhow};
use serde_json::Value;

use super::{
    create,
    job::{Job, ensure_not_critical, missing},
    replace,
    state::{self, WholeDaemonSet},
};
use crate::{
    actions::{
        executor::Start,
        session::{RunContext, Session},
    },
    model::*,
    reconcile::{Goal, RunOutcome, Summary, gate},
    source::{Endpoint, api::Api},
};

pub async fn run(context: &RunContext<'_>, job: &Job) -> Result<Summary> {
    context.in_session(job.key(), async |session| run_in(session, job).await).await
}

async fn run_in(session: &Session<'_>, job: &Job) -> Summary {
    let (context, key) = (session.context, job.key());
    let paced = RefCell::new(None);
    let start = async || {
        let start = prepare(session, job).await?;
        if let Start::Run(ds, _) = &start {
            paced.replace(Some(ds.clone()));
            session.set_rate_annotation(key, Some(context.options.pods_per_minute())).await;
        }
        Ok(start)
    };
    let mut summary = session.prepare_and_run(key, start).await;
    let Some(ds) = paced.into_inner() else { return summary };

    let finish = async || match (job, summary.outcome.clone()) {
        (Job::Create(_) | Job::Release(_), RunOutcome::Done) => {
            create::finish(session, key).await.map(|()| RunOutcome::Done)
        }
        (_, outcome @ (RunOutcome::ChangedByOthers | RunOutcome::Interrupted | RunOutcome::Failed(_))) => Ok(outcome),
        (Job::Replace(manifest), _) => replace::finish(session, &ds, Some(manifest), &summary).await,
        (Job::Continue(_), _) => replace::finish(session, &ds, None, &summary).await,
        (_, outcome) => Ok(outcome),
    };
    summary.outcome = match context.unless_interrupted(1, context.retry(context.options.undo_limit(), finish)).await {
        Some(finished) => finished.unwrap_or_else(|error| RunOutcome::Failed(error.to_string())),
        None => RunOutcome::Interrupted,
    };
    // If we have lost the Lease, the rate annotation belongs to the run that has taken over, and must stay.
    if session.lease.ensure_not_lost().is_ok() {
        context.unless_interrupted(2, session.set_rate_annotation(key, None)).await;
    }
    summary
}

async fn prepare(session: &Session<'_>, job: &Job) -> Result<Start> {
    match job {
        Job::Create(manifest) => create::prepare(session, manifest).await,
        Job::Hold(manifest) => create::hold(session, manifest).await,
        Job::Release(key) => create::release(session, key).await,
        Job::Replace(manifest) => replace::prepare(session, job.key(), Some(manifest)).await,
        Job::Continue(key) => replace::prepare(session, key, None).await,
        Job::ScaleOut(key) => {
            let ds = session.cluster().daemonsets.get(key).ok_or_else(|| missing(key))?.clone();
            ensure_not_critical(&ds, session.context.options)?;
            if !gate::has(&ds, &gate::open(key)) {
                return Ok(Start::End(RunOutcome::Ungated));
            }
            Ok(Start::Run(ds.into(), Goal::ScaleOut))
        }
    }
}

/// The DaemonSet's manifest with its gates, for users who deploy from Git. `api` may be `None` only for `create` and
/// `hold`, since the other jobs start from the live DaemonSet.
pub async fn gated_manifest(api: Option<&Api>, job: &Job) -> Result<Value> {
    let present = || async {
        let api = api.ok_or_else(|| anyhow!("--print-manifest needs a live cluster for this command"))?;
        let json = api.get(&Endpoint::of(Kind::DaemonSet).path(job.key())).await?;
        WholeDaemonSet::of(json.ok_or_else(|| missing(job.key()))?)
    };
    let mut json = match job {
        Job::Create(manifest) | Job::Hold(manifest) => return Ok(create::gated(manifest)?.json),
        Job::Replace(manifest) => return Ok(replace::gated(manifest, &present().await?.ds)?.json),
        Job::Release(_) | Job::Continue(_) | Job::ScaleOut(_) => present().await?.json,
    };
    if matches!(job, Job::ScaleOut(_)) {
        gate::add(&mut json, &gate::open(job.key()));
    }
    state::clear(&mut json);
    state::remove_server_fields(&mut json);
    state::remove_fields(&mut json, "", &["status"]);
    let bookkeeping = ["deprecated.daemonset.template.generation", "kubectl.kubernetes.io/last-applied-configuration"];
    state::remove_fields(&mut json, "/metadata/annotations", &bookkeeping);
    Ok(json)
}

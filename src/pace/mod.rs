//! Releases a DaemonSet's pods gradually where the controller would start them all at once.
//!
//! It runs with the operator's credentials. All its state is in the cluster: node labels, the pods' revisions and
//! one annotation, so any run can pick up where another stopped.

mod batches;
mod create;
mod gate;
mod lease;
mod preview;
mod replace;
mod session;
mod state;
mod steps;

use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
pub use preview::{precaution, preview};
use serde_json::Value;
pub use state::Live;

use self::{batches::Batches, session::Session};
use crate::{
    analysis::Settings,
    model::*,
    source::{Endpoint, api::Api},
};

const SERVER_FIELDS: [&str; 5] = ["resourceVersion", "uid", "creationTimestamp", "generation", "managedFields"];

/// Takes a line of progress.
pub type Say<'a> = &'a dyn Fn(&str);

pub enum Job {
    Create(Live),
    Replace(Live),
    /// Replaces the outdated pods of a DaemonSet that is already on `OnDelete`.
    Continue(Key),
    ScaleOut(Key),
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Mode {
    Create,
    Replace,
    ScaleOut,
}

#[derive(Default)]
pub struct Options {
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
pub enum Outcome {
    Done,
    /// These nodes lack the new pod, for these reasons.
    Left(Vec<(Text, String)>),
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

fn ensure_not_critical(ds: &DaemonSet, options: &Options) -> Result<()> {
    ensure!(
        &*ds.template.priority_class != NODE_CRITICAL || options.allow_critical,
        "{} is {NODE_CRITICAL}, so a new node may not work until it has the pod; pass --allow-critical if it does",
        ds.key
    );
    Ok(())
}

struct Run<'a> {
    settings: &'a Settings,
    options: &'a Options,
}

impl Run<'_> {
    fn batches(&self, ds: &DaemonSet, mode: Mode, surges: bool) -> Batches<'_> {
        Batches { ds: ds.clone(), mode, surges, options: self.options, settings: self.settings }
    }

    async fn work(&self, session: &mut Session<'_>, job: &Job) -> Result<Outcome> {
        session.pause(Duration::ZERO).await?;
        for (kind, health) in session.mirror.health.kinds.iter().filter(|(kind, _)| kind.is_built_in()) {
            health
                .degraded
                .into_iter()
                .for_each(|how| (session.say)(&format!("Cannot read {kind}s ({how}), so verdicts leave them out.")));
        }
        match job {
            Job::Create(manifest) => create::run(self, session, manifest).await,
            Job::Replace(manifest) => replace::run(self, session, job.key(), Some(manifest)).await,
            Job::Continue(key) => replace::run(self, session, key, None).await,
            Job::ScaleOut(key) => {
                let ds = session.mirror.cluster.daemonsets.get(key).ok_or_else(|| replace::missing(key))?.clone();
                ensure_not_critical(&ds, self.options)?;
                if !gate::has(&ds, &gate::open(key)) {
                    return Ok(Outcome::Ungated);
                }
                self.batches(&ds, Mode::ScaleOut, false).run(session).await
            }
        }
    }
}

pub async fn run(
    api: &Api,
    job: &Job,
    settings: &Settings,
    options: &Options,
    say: Say<'_>,
    interrupted: impl Future<Output = ()>,
) -> Result<Outcome> {
    let (run, mut interrupted) = (Run { settings, options }, std::pin::pin!(interrupted));
    let mut session = tokio::select! {
        session = Session::open(api, job.key(), say) => session?,
        () = &mut interrupted => return Ok(Outcome::Interrupted),
    };
    let outcome = tokio::select! {
        outcome = run.work(&mut session, job) => outcome,
        () = interrupted => Ok(Outcome::Interrupted),
    };
    session.lease.release().await;
    outcome
}

/// The DaemonSet with its gates, for people who deploy from Git. Only creation needs no cluster.
pub async fn gated_manifest(api: Option<&Api>, job: &Job) -> Result<Value> {
    let present = || async {
        let api = api.ok_or_else(|| anyhow!("--print-manifest needs a live cluster for this command"))?;
        Live::of(
            api.get(&Endpoint::of(Kind::DaemonSet).path(job.key()))
                .await?
                .ok_or_else(|| replace::missing(job.key()))?,
        )
    };
    let mut json = match job {
        Job::Create(manifest) => return Ok(create::gated(manifest)?.json),
        Job::Replace(manifest) => return Ok(replace::gated(manifest, &present().await?.ds)?.json),
        Job::Continue(_) | Job::ScaleOut(_) => present().await?.json,
    };
    if matches!(job, Job::ScaleOut(_)) {
        gate::add(&mut json, &gate::open(job.key()));
    }
    state::clear(&mut json);
    let kept = |field: &String, _: &mut Value| {
        let bookkeeping =
            ["status", "deprecated.daemonset.template.generation", "kubectl.kubernetes.io/last-applied-configuration"];
        !SERVER_FIELDS.contains(&&**field) && !bookkeeping.contains(&&**field)
    };
    for path in ["", "/metadata", "/metadata/annotations"] {
        json.pointer_mut(path).and_then(Value::as_object_mut).into_iter().for_each(|fields| fields.retain(kept));
    }
    Ok(json)
}

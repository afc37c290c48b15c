//! The `wait` command, which waits for rollouts to end and explains those that have failed.

mod flags;
mod progress_lines;
mod watching;

use anyhow::{Result, anyhow};
use tokio::time::Instant;

pub use self::flags::WaitFlags;
use self::watching::{Ending, watch};
use super::{
    context::{Context, Finding},
    explain::add_events_of,
    stderr::note,
};
use crate::{
    model::*,
    predict::Inputs,
    present::{self, wait::Waited},
    simulate::{
        explain,
        wait::{Progress, WaitOutcome},
    },
    source::{Loaded, now},
};

pub async fn run(context: &Context, flags: WaitFlags) -> Result<Finding> {
    let began = Instant::now();
    let api = context.source.connect().await?;
    let api = api.ok_or_else(|| anyhow!("wait needs a live cluster, not a snapshot or the demo"))?;
    let Ending { progress, last_seen } = watch(context, &api, &flags).await?;

    let mut waited: Vec<Waited> = progress.into_iter().map(Waited::from).collect();
    let mut notes = Vec::new();
    if let Some((cluster, history)) = last_seen {
        let failing = waited.iter().flat_map(|waited| failing_pods(&cluster, &waited.progress)).collect();
        let mut loaded = Loaded { cluster, now: now(), demo: false, notes: Vec::new() };
        add_events_of(failing, &api, &mut loaded, false).await;
        let settings = context.settings(None);
        let inputs = Inputs::new(&loaded.cluster, &history, &settings, loaded.now);
        for waited in waited.iter_mut().filter(|waited| needs_explanation(&waited.progress)) {
            waited.explain(explain::daemonset(&inputs, &waited.progress.key()));
        }
        notes = loaded.notes;
    }
    if flags.output.is_json() {
        // JSON usually goes to a script, so also print each outcome on standard error for the CI job's log.
        for Progress { namespace, name, outcome, why, .. } in waited.iter().map(|waited| &waited.progress) {
            note(&format!("{namespace}/{name}: {}. {why}", outcome.unwrap_or(WaitOutcome::Timeout)));
        }
    }
    let target = context.target();
    flags.output.show(false, &notes, &present::json::wait(&waited, began.elapsed(), &target), |doc| {
        doc.target = target.clone();
        present::wait::write(doc, &waited, now());
    })?;
    Ok(waited.iter().any(|waited| waited.progress.has_failed()))
}

fn needs_explanation(progress: &Progress) -> bool {
    progress.has_failed() && progress.outcome != Some(WaitOutcome::Superseded)
}

fn failing_pods(cluster: &Cluster, progress: &Progress) -> Vec<Key> {
    let Some(daemonset) = cluster.daemonsets.get(&progress.key()).filter(|_| needs_explanation(progress)) else {
        return Vec::new();
    };
    let pods = progress.nodes.iter().flat_map(|node| cluster.pods_on(node));
    let failing = pods.filter(|pod| pod.owner() == Some(daemonset.uid) && pod.may_have_warnings());
    failing.map(|pod| pod.key.clone()).collect()
}

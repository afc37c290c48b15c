//! `pace create`: labels the nodes, creates the DaemonSet behind a gate, and lifts the label batch by batch.

use anyhow::{Result, anyhow, bail};

use super::{
    batches::Batches,
    gate,
    job::{CHANGED_BY_OTHERS, PaceMode, RunOutcome},
    session::Session,
    state::{self, WholeDaemonSet},
};
use crate::{
    kubernetes::{controller::eligibility::controller_placement, node_matching::mismatch},
    model::*,
};

/// The manifest as it is to be created.
pub fn gated(manifest: &WholeDaemonSet) -> Result<WholeDaemonSet> {
    let mut json = manifest.json.clone();
    state::remove_server_fields(&mut json);
    gate::add(&mut json, &gate::hold(&manifest.ds.key));
    WholeDaemonSet::of(json)
}

pub fn exists(key: &Key) -> anyhow::Error {
    anyhow!("DaemonSet {key} exists already, with another template; use pace replace")
}

pub async fn run(session: &mut Session<'_>, manifest: &WholeDaemonSet) -> Result<RunOutcome> {
    let wanted = gated(manifest)?;
    let live = match session.read(&wanted.ds.key).await? {
        None => create(session, &wanted).await?,
        Some(live) => match live.state()?.filter(|state| state.manifest == wanted.ds.template.digest) {
            Some(state) if state.template != live.ds.template.digest => {
                return Ok(RunOutcome::Stopped(format!("{CHANGED_BY_OTHERS}. {}", live.how_to_reset())));
            }
            None if live.ds.template.digest != wanted.ds.template.digest => bail!(exists(&live.ds.key)),
            _ => live,
        },
    };
    session.settle(&live).await?;
    let outcome = Batches { ds: &live.ds, mode: PaceMode::Create, surges: false }.run(session).await?;
    // The note of a replacement that is under way is not ours to clear.
    if outcome == RunOutcome::Done && live.state()?.is_some_and(|state| state.strategy.is_none()) {
        session.update(&live.ds, false, state::clear).await?;
    }
    Ok(outcome)
}

async fn create(session: &mut Session<'_>, wanted: &WholeDaemonSet) -> Result<WholeDaemonSet> {
    let key = &wanted.ds.key;
    // Asking first leaves the nodes untouched if the manifest is refused.
    let admitted = session.write(key, &wanted.json, true).await?.ok_or_else(|| exists(key))?;
    let (label, placement) = (gate::hold(key).key, controller_placement(&admitted.ds.template));
    let exposed = |cluster: &Cluster| {
        let nodes = cluster.nodes().filter(|node| mismatch(&placement, node).is_none());
        nodes.map(|node| node.name.clone()).collect::<Vec<_>>()
    };
    // Nodes may join meanwhile. The few that join after the last round are ordinary scale-out.
    for _ in 0..3 {
        let nodes = exposed(session.cluster());
        if nodes.is_empty() {
            break;
        }
        (session.say)(&format!("Labelling {} with {label}.", count(nodes.len(), "node")));
        for node in &nodes {
            session.label(node, &label, Some(gate::VALUE)).await?;
        }
        let held = |cluster: &Cluster| {
            nodes.iter().filter_map(|name| cluster.node(name)).all(|node| node.labels.has(&label, gate::VALUE))
        };
        session.until("the label", held).await?;
        // The controller learns of nodes and of DaemonSets through separate watches, and must have the labels first.
        session.pause(session.api.timeout / 10).await?;
    }
    let mut json = wanted.json.clone();
    state::note(&mut json, &wanted.ds, &admitted.ds, None);
    let created = session.write(key, &json, false).await?.ok_or_else(|| exists(key))?;
    (session.say)(&format!("Created {key} behind its gate."));
    Ok(created)
}

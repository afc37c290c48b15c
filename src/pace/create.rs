//! `pace create`: labels the nodes, creates the DaemonSet behind a gate, and lifts the label batch by batch.

use anyhow::{Result, anyhow, bail};

use super::{
    Mode, Outcome, Run,
    batches::MEDDLED,
    gate,
    session::Session,
    state::{self, Live},
};
use crate::{
    model::*,
    scheduling::eligibility::{controller_placement, mismatch},
};

/// The manifest as it is to be created.
pub fn gated(manifest: &Live) -> Result<Live> {
    let mut json = manifest.json.clone();
    // A manifest that was saved from a cluster carries what only the server may set.
    json["metadata"]
        .as_object_mut()
        .into_iter()
        .for_each(|it| it.retain(|field, _| !super::SERVER_FIELDS.contains(&&**field)));
    gate::add(&mut json, &gate::hold(&manifest.ds.key));
    Live::of(json)
}

pub fn exists(key: &Key) -> anyhow::Error {
    anyhow!("DaemonSet {key} exists already, with another template; use pace replace")
}

pub async fn run(run: &Run<'_>, session: &mut Session<'_>, manifest: &Live) -> Result<Outcome> {
    let wanted = gated(manifest)?;
    let live = match session.read(&wanted.ds.key).await? {
        None => create(session, &wanted).await?,
        Some(live) => match live.state()?.filter(|state| state.manifest == wanted.ds.template.digest) {
            Some(state) if state.template != live.ds.template.digest => {
                return Ok(Outcome::Stopped(format!("{MEDDLED}. {}", live.how_to_reset())));
            }
            None if live.ds.template.digest != wanted.ds.template.digest => bail!(exists(&live.ds.key)),
            _ => live,
        },
    };
    session.settle(&live).await?;
    let outcome = run.batches(&live.ds, Mode::Create, false).run(session).await?;
    // The note of a replacement that is under way is not ours to clear.
    if outcome == Outcome::Done && live.state()?.is_some_and(|state| state.strategy.is_none()) {
        session.update(&live.ds, false, state::clear).await?;
    }
    Ok(outcome)
}

async fn create(session: &mut Session<'_>, wanted: &Live) -> Result<Live> {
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
        let nodes = exposed(&session.mirror.cluster);
        if nodes.is_empty() {
            break;
        }
        (session.say)(&format!("Labelling {} with {label}.", count(nodes.len(), "node")));
        for node in &nodes {
            session.label(node, &label, true).await?;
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

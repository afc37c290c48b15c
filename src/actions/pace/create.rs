//! `pace create`: labels the nodes, creates the DaemonSet behind a gate, and lifts the label batch by batch.
//! `pace hold` is the first of these steps alone.

use anyhow::{Result, anyhow, bail, ensure};
use tokio::time::sleep;

use super::{
    handover::{last_applied, set_last_applied},
    job::missing,
    state::{self, WholeDaemonSet},
};
use crate::{
    actions::{executor::Start, perform::label, session::Session},
    kubernetes::{controller::eligibility::controller_placement, node_matching::mismatch},
    model::*,
    reconcile::{CHANGED_BY_OTHERS, Goal, RunOutcome, gate},
};

/// The manifest with the `hold` gate added and the server's own fields removed, ready to be created.
pub fn gated(manifest: &WholeDaemonSet) -> Result<WholeDaemonSet> {
    let mut json = manifest.json.clone();
    state::remove_server_fields(&mut json);
    gate::add(&mut json, &gate::hold(&manifest.ds.key));
    manifest.with_json(json)
}

pub fn exists(key: &Key) -> anyhow::Error {
    anyhow!(
        "DaemonSet {key} exists already, with another template; use pace replace, or pace create {key} to release it as it is"
    )
}

/// Whether `live` is what applying `wanted` gives, whoever has created it.
pub fn is_from(live: &DaemonSet, wanted: &WholeDaemonSet) -> Result<bool> {
    Ok(live.template.digest == wanted.ds.template.digest
        || live.template.fields_digest == wanted.applied_to(live)?.template.fields_digest)
}

pub fn ensure_gated(ds: &DaemonSet) -> Result<()> {
    let gate = gate::hold(&ds.key);
    ensure!(
        gate::has(ds, &gate),
        "{} has no gate, so all of its pods start at once. Add {gate} to each term of its required node affinity; \
         pace hold -f FILE --print-manifest shows the result",
        ds.key
    );
    Ok(())
}

pub fn ensure_holdable(cluster: &Cluster, ds: &DaemonSet) -> Result<()> {
    let key = &ds.key;
    ensure!(
        !cluster.daemonsets.contains_key(key),
        "DaemonSet {key} exists already, and the label would delete its pods"
    );
    ensure_gated(ds)
}

pub async fn prepare(session: &Session<'_>, manifest: &WholeDaemonSet) -> Result<Start> {
    let wanted = gated(manifest)?;
    let live = match session.read(&wanted.ds.key).await? {
        None => create(session, &wanted).await?,
        Some(live) => match live.state()?.filter(|state| state.manifest == wanted.ds.template.digest) {
            Some(state) if state.template != live.ds.template.digest => {
                return Ok(Start::End(RunOutcome::Stopped(format!("{CHANGED_BY_OTHERS}. {}", live.how_to_reset()))));
            }
            None if !is_from(&live.ds, &wanted)? => bail!(exists(&live.ds.key)),
            _ => live,
        },
    };
    start_lifting_labels(session, live).await
}

pub async fn hold(session: &Session<'_>, manifest: &WholeDaemonSet) -> Result<Start> {
    ensure_holdable(&session.cluster(), &manifest.ds)?;
    label_nodes(session, &manifest.ds).await?;
    Ok(Start::End(RunOutcome::Done))
}

pub async fn release(session: &Session<'_>, key: &Key) -> Result<Start> {
    let live = session.read(key).await?.ok_or_else(|| missing(key))?;
    ensure_gated(&live.ds)?;
    start_lifting_labels(session, live).await
}

async fn start_lifting_labels(session: &Session<'_>, live: WholeDaemonSet) -> Result<Start> {
    session.wait_until_observed(&live).await?;
    Ok(Start::Run(live.ds.into(), Goal::Create))
}

/// Removes the `pace` annotation from the DaemonSet. It is called once every node has its pod.
pub async fn finish(session: &Session<'_>, key: &Key) -> Result<()> {
    let Some(live) = session.read(key).await? else { return Ok(()) };
    // An annotation with a saved strategy belongs to an unfinished `pace replace`, and must stay.
    if live.state()?.is_some_and(|state| state.strategy.is_none()) {
        let mut json = live.json.clone();
        state::clear(&mut json);
        if let Some(mut applied) = last_applied(&json).filter(state::is_annotated) {
            state::clear(&mut applied);
            set_last_applied(&mut json, applied);
        }
        session.replace(&live, json, false).await?;
    }
    Ok(())
}

async fn create(session: &Session<'_>, wanted: &WholeDaemonSet) -> Result<WholeDaemonSet> {
    let key = &wanted.ds.key;
    // Create it as a dry run first, so that no node is labelled if the manifest is refused.
    let admitted = session.create(key, &wanted.json, true).await?.ok_or_else(|| exists(key))?;
    label_nodes(session, &admitted.ds).await?;
    let mut json = wanted.json.clone();
    state::annotate(&mut json, wanted, &admitted.ds, None);
    let created = session.create(key, &json, false).await?.ok_or_else(|| exists(key))?;
    session.say(&format!("Created {key} behind its gate."));
    Ok(created)
}

/// The nodes to which the DaemonSet's pods would go now.
pub fn exposed_nodes(cluster: &Cluster, ds: &DaemonSet) -> Vec<Text> {
    let placement = controller_placement(&ds.template);
    cluster.nodes().filter(|node| mismatch(&placement, node).is_none()).map(|node| node.name.clone()).collect()
}

async fn label_nodes(session: &Session<'_>, ds: &DaemonSet) -> Result<()> {
    let key = gate::hold(&ds.key).key;
    // Nodes may join while we label, so repeat. The few that join after the last round get their pod at once, as in any
    // scale-out.
    for round in 0..3 {
        let nodes = exposed_nodes(&session.cluster(), ds);
        // The first round always goes on to the pause below, since an interrupted attempt may have labelled every node
        // only a moment ago.
        if nodes.is_empty() && round > 0 {
            break;
        }
        if !nodes.is_empty() {
            session.say(&format!("Labelling {} with {key}.", count(nodes.len(), "node")));
        }
        for node in &nodes {
            session.lease.ensure_held().await?;
            label(session.api, node, &key, Some(gate::VALUE)).await?;
        }
        let held = |cluster: &Cluster| {
            nodes.iter().filter_map(|name| cluster.node(name)).all(|node| node.labels.has(&key, gate::VALUE))
        };
        session.until("the label", held).await?;
        // The controller watches nodes and DaemonSets separately, and must see the labels before it sees the DaemonSet.
        sleep(session.api.timeout / 10).await;
    }
    Ok(())
}

//! `pace replace`: sets `OnDelete` together with the new template, and deletes outdated pods batch by batch.

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::{
    batches::Batches,
    gate,
    job::{CHANGED_BY_OTHERS, PaceMode, PaceOptions, RunOutcome, missing},
    session::Session,
    state::{self, PaceState, WholeDaemonSet},
    steps::own_pods,
};
use crate::{
    kubernetes::{
        controller::{
            eligibility::{controller_placement, should_continue_running},
            revisions::Revisions,
        },
        node_matching::mismatch,
    },
    model::*,
};

/// The manifest with the gates that the DaemonSet has now. Dropping one would release every node that waits.
pub fn gated(manifest: &WholeDaemonSet, present: &DaemonSet) -> Result<WholeDaemonSet> {
    let mut json = manifest.json.clone();
    for gate in present.template.spec.placement.gates() {
        gate::add(&mut json, gate);
    }
    WholeDaemonSet::of(json)
}

pub fn ensure_on_delete(ds: &DaemonSet) -> Result<()> {
    ensure!(
        ds.strategy == Strategy::OnDelete,
        "{} is not on OnDelete, so the controller rolls it; give the new version with -f",
        ds.key
    );
    Ok(())
}

/// `OnDelete` holds back neither the nodes that the new template gains nor those that it loses.
pub fn ensure_paceable(cluster: &Cluster, before: &DaemonSet, after: &DaemonSet, options: &PaceOptions) -> Result<()> {
    let uid = before.uid;
    let (before, after) = (controller_placement(&before.template), controller_placement(&after.template));
    let gained =
        cluster.nodes().filter(|node| mismatch(&before, node).is_some() && mismatch(&after, node).is_none()).count();
    ensure!(
        gained <= options.batch || options.allow_burst,
        "the new template covers {gained} more nodes, whose pods would all start at once; widen it in steps, or \
         pass --allow-burst"
    );
    let loses = |node: &&Node| mismatch(&after, node).is_some_and(|why| !should_continue_running(why));
    let lost = cluster.nodes().filter(loses).filter(|node| own_pods(cluster, uid, &node.name).next().is_some());
    let lost: Vec<_> = lost.map(|node| &node.name).collect();
    ensure!(
        lost.is_empty() || options.allow_removal,
        "the new template leaves out {} ({}), whose pods the controller would delete at once; check its selectors \
         and tolerations, or pass --allow-removal",
        count(lost.len(), "node"),
        some_of(&lost, 3)
    );
    Ok(())
}

/// Without a manifest, it paces what is already on `OnDelete`.
pub async fn run(session: &mut Session<'_>, key: &Key, manifest: Option<&WholeDaemonSet>) -> Result<RunOutcome> {
    let mut live = session.read(key).await?.ok_or_else(|| missing(key))?;
    let wanted = manifest.map(|manifest| gated(manifest, &live.ds)).transpose()?;
    let earlier = live.state()?.filter(|state| state.strategy.is_some());
    let resumed = earlier.as_ref().filter(|state| wanted.as_ref().is_none_or(|it| is_same_job(state, &live, it)));
    match (resumed, &wanted) {
        (Some(state), _) if state.template != live.ds.template.digest || live.ds.strategy != Strategy::OnDelete => {
            return Ok(RunOutcome::Stopped(format!("{CHANGED_BY_OTHERS}. {}", live.how_to_reset())));
        }
        (Some(_), _) => (session.say)("Resuming."),
        (None, None) => ensure_on_delete(&live.ds)?,
        (None, Some(wanted)) => {
            ensure_paceable(session.cluster(), &live.ds, &wanted.ds, session.options)?;
            let paused = match live.ds.strategy {
                Strategy::OnDelete => earlier.and_then(|state| state.strategy),
                _ => None,
            };
            let stated = wanted.json["spec"].get("updateStrategy").cloned();
            let strategy = stated.or(paused).unwrap_or_else(|| live.json["spec"]["updateStrategy"].clone());
            live = begin(session, &live.ds, wanted, strategy).await?;
        }
    }
    session.settle(&live).await?;

    let strategy = live.state()?.and_then(|state| state.strategy);
    let surges = WholeDaemonSet::of(restored(live.json.clone(), strategy.as_ref()))?.ds.strategy.surges();
    let outcome = Batches { ds: &live.ds, mode: PaceMode::Replace, surges }.run(session).await?;
    match strategy {
        Some(strategy) if outcome != RunOutcome::ChangedByOthers => finish(session, &live.ds, &strategy, outcome).await,
        _ => Ok(outcome),
    }
}

/// Restores the update strategy, if that hands no outdated pod to the controller.
async fn finish(
    session: &mut Session<'_>,
    ds: &DaemonSet,
    strategy: &Value,
    outcome: RunOutcome,
) -> Result<RunOutcome> {
    let cluster = session.cluster();
    let revisions = Revisions::of(&cluster.revisions, ds);
    let pods = cluster.nodes().flat_map(|node| own_pods(cluster, ds.uid, &node.name));
    let outdated = pods.filter(|pod| !revisions.is_current(pod.daemon)).count();
    let may_hide_more = cluster.unreadable_of(Kind::Pod).any(|pod| pod.key.namespace == ds.key.namespace);
    if outdated > 0 || may_hide_more || matches!(outcome, RunOutcome::Stopped(_)) {
        let (key, pods) = (&ds.key, count(outdated, "outdated pod"));
        (session.say)(&format!(
            "{key} stays on OnDelete, with {pods}: restoring the strategy would hand them to the controller."
        ));
        if outcome == RunOutcome::Done {
            return Ok(RunOutcome::Stopped("it is not certain that every pod is current".into()));
        }
        return Ok(outcome);
    }
    let restore = |json: &mut Value| {
        *json = restored(json.take(), Some(strategy));
        state::clear(json);
    };
    let ds = session.update(ds, false, restore).await?.ds;
    (session.say)(&format!("No outdated pod remains. The strategy is {} again.", ds.strategy.name()));
    Ok(outcome)
}

fn is_same_job(state: &PaceState, live: &WholeDaemonSet, wanted: &WholeDaemonSet) -> bool {
    let spec = &wanted.json["spec"];
    state.manifest == wanted.ds.template.digest
        && spec.get("updateStrategy").is_none_or(|stated| Some(stated) == state.strategy.as_ref())
        && (spec["minReadySeconds"].is_null() || wanted.ds.min_ready == live.ds.min_ready)
}

fn restored(mut daemonset: Value, strategy: Option<&Value>) -> Value {
    if let Some(strategy) = strategy {
        daemonset["spec"]["updateStrategy"] = strategy.clone();
    }
    daemonset
}

async fn begin(
    session: &mut Session<'_>,
    present: &DaemonSet,
    wanted: &WholeDaemonSet,
    strategy: Value,
) -> Result<WholeDaemonSet> {
    let edit = |json: &mut Value| {
        for part in ["labels", "annotations"] {
            for (key, value) in wanted.json["metadata"][part].as_object().into_iter().flatten() {
                if !key.starts_with("deprecated.daemonset.") {
                    json["metadata"][part][key] = value.clone();
                }
            }
        }
        for (field, value) in wanted.json["spec"].as_object().into_iter().flatten() {
            json["spec"][field] = value.clone();
        }
        json["spec"]["updateStrategy"] = strategy.clone();
    };
    // With the final strategy, so that we learn now whether it can be restored.
    let admitted = session.update(present, true, edit).await?;
    let paused = |json: &mut Value| {
        edit(json);
        json["spec"]["updateStrategy"] = json!({"type": "OnDelete"});
        state::note(json, &wanted.ds, &admitted.ds, Some(strategy.clone()));
    };
    let live = session.update(present, false, paused).await?;
    (session.say)(&format!("Set the new template of {} together with OnDelete.", present.key));
    Ok(live)
}

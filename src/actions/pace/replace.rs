//! `pace replace`: sets `OnDelete` together with the new template, and deletes outdated pods batch by batch.

use anyhow::{Result, bail, ensure};
use serde_json::{Value, json};

use super::{
    handover::{as_applied, last_applied, set_last_applied},
    job::missing,
    state::{self, PaceState, WholeDaemonSet},
};
use crate::{
    actions::{executor::Start, session::Session, try_pod},
    kubernetes::{
        apply::Merge,
        controller::{
            eligibility::{controller_placement, should_continue_running},
            revisions::Revisions,
        },
        node_matching::mismatch,
    },
    model::*,
    reconcile::{CHANGED_BY_OTHERS, Goal, RunOptions, RunOutcome, Summary, gate, own_pods},
    source::api::PodDryRun,
};

/// The manifest with the live DaemonSet's gates added. Dropping a gate would start a pod at once on every node that it
/// holds back.
pub fn gated(manifest: &WholeDaemonSet, present: &DaemonSet) -> Result<WholeDaemonSet> {
    let mut json = manifest.json.clone();
    for gate in present.template.spec.placement.gates() {
        gate::add(&mut json, gate);
    }
    manifest.with_json(json)
}

pub fn ensure_on_delete(ds: &DaemonSet) -> Result<()> {
    ensure!(
        ds.strategy == Strategy::OnDelete,
        "{} is not on OnDelete, so the controller rolls it; give the new version with -f",
        ds.key
    );
    Ok(())
}

/// Refuses a template that would at once start more than one batch of pods, or delete any, unless `--allow-burst` or
/// `--allow-removal` permits that. Even with `OnDelete`, the controller at once creates pods on nodes that become
/// eligible, and deletes them from nodes that stop being so.
pub fn ensure_paceable(cluster: &Cluster, before: &DaemonSet, after: &DaemonSet, options: &RunOptions) -> Result<()> {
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

/// Writes the new template together with `OnDelete`, or resumes an earlier run that has done so. Without a manifest,
/// the DaemonSet must be on `OnDelete` already.
pub async fn prepare(session: &Session<'_>, key: &Key, manifest: Option<&WholeDaemonSet>) -> Result<Start> {
    let mut live = session.read(key).await?.ok_or_else(|| missing(key))?;
    let wanted = manifest.map(|manifest| gated(manifest, &live.ds)).transpose()?;
    let earlier = live.state()?.filter(|state| state.strategy.is_some());
    let resumed =
        earlier.as_ref().filter(|state| wanted.as_ref().is_none_or(|wanted| is_same_job(state, &live, wanted)));
    match (resumed, &wanted) {
        (Some(state), _) if state.template != live.ds.template.digest || live.ds.strategy != Strategy::OnDelete => {
            return Ok(Start::End(RunOutcome::Stopped(format!("{CHANGED_BY_OTHERS}. {}", live.how_to_reset()))));
        }
        (Some(_), _) => {
            session.say("Resuming.");
            session.hand_over(key).await?;
            ensure_pod_is_admitted(session, &live).await?;
        }
        (None, None) => {
            ensure_on_delete(&live.ds)?;
            ensure_pod_is_admitted(session, &live).await?;
        }
        (None, Some(wanted)) => {
            ensure_paceable(&session.cluster(), &live.ds, &wanted.applied_to(&live.ds)?, session.context.options)?;
            let paused = match live.ds.strategy {
                Strategy::OnDelete => earlier.and_then(|state| state.strategy),
                _ => None,
            };
            live = begin(session, &live, wanted, paused).await?;
        }
    }
    session.wait_until_observed(&live).await?;

    let strategy = live.state()?.and_then(|state| state.strategy);
    let surges = WholeDaemonSet::of(restored(live.json.clone(), strategy.as_ref()))?.ds.has_max_surge;
    Ok(Start::Run(live.ds.into(), Goal::Replace { surges }))
}

/// Creates the new pod as a dry run, so that we do not delete running pods whose successors admission would refuse.
async fn ensure_pod_is_admitted(session: &Session<'_>, new: &WholeDaemonSet) -> Result<()> {
    let cluster = session.cluster().clone();
    match try_pod(session.api, &cluster, &new.ds, &new.json).await? {
        // An exceeded quota is no obstacle, since deleting the old pod frees its share.
        PodDryRun::Refused(why) if RefusalCause::of_message(&why) != RefusalCause::QuotaExceeded => {
            bail!("no pod was deleted, since the API server would refuse the new one: {why}")
        }
        PodDryRun::NotAllowed if !session.context.options.allow_unknown => bail!(
            "trying the new pod first needs the permission to create pods in {}; pass --allow-unknown to go on without",
            new.ds.key.namespace
        ),
        _ => Ok(()),
    }
}

/// Restores the update strategy, unless a live node still has an outdated pod, which the controller would then replace
/// unchecked. `ds` is the version of the DaemonSet that the run worked on.
pub async fn finish(
    session: &Session<'_>,
    ds: &DaemonSet,
    manifest: Option<&WholeDaemonSet>,
    summary: &Summary,
) -> Result<RunOutcome> {
    let outcome = summary.outcome.clone();
    let Some(live) = session.read(&ds.key).await? else { return Ok(RunOutcome::ChangedByOthers) };
    let Some(saved) = live.state()?.filter(|state| state.strategy.is_some()) else {
        // No strategy was saved, or an earlier attempt has restored it already.
        session.hand_over(&ds.key).await?;
        return Ok(outcome);
    };
    if !live.ds.is_same_version(ds) {
        return Ok(RunOutcome::ChangedByOthers);
    }
    let cluster = session.cluster().clone();
    let revisions = Revisions::of(&cluster.revisions, ds);
    let is_passed_over = |node: &Node| node.readiness == Readiness::Unknown && summary.dead_nodes.contains(&node.name);
    let pods =
        cluster.nodes().filter(|node| !is_passed_over(node)).flat_map(|node| own_pods(&cluster, ds.uid, &node.name));
    let outdated = pods.filter(|pod| !revisions.is_current(pod.daemon)).count();
    let may_hide_more = cluster.unreadable_of(Kind::Pod).any(|pod| pod.key.namespace == ds.key.namespace);
    if outdated > 0 || may_hide_more || matches!(outcome, RunOutcome::Stopped(_)) {
        let (key, pods) = (&ds.key, count(outdated, "outdated pod"));
        session.say(&format!(
            "{key} stays on OnDelete, with {pods}: restoring the strategy would hand them to the controller."
        ));
        if outcome == RunOutcome::Done {
            return Ok(RunOutcome::Stopped("it is not certain that every pod is current".into()));
        }
        return Ok(outcome);
    }
    let strategy = restore(session, &live, manifest, &saved).await?.ds.strategy;
    let place = if summary.dead_nodes.is_empty() { "" } else { " on a live node" };
    session.say(&format!("No outdated pod remains{place}. The strategy is {} again.", strategy.name()));
    session.hand_over(&ds.key).await?;
    Ok(outcome)
}

async fn restore(
    session: &Session<'_>,
    live: &WholeDaemonSet,
    manifest: Option<&WholeDaemonSet>,
    saved: &PaceState,
) -> Result<WholeDaemonSet> {
    if let Some(manifest) = manifest
        && live.ds.ownership.method == ApplyMethod::ServerSide
    {
        let applied = keeping_on_delete(as_applied(&gated(manifest, &live.ds)?.json, live), saved.strategy.as_ref());
        // Apply only if a dry run leaves the template unchanged, since any difference would roll every pod. It can
        // differ if an older release began the run and merged the manifest by itself.
        if session.apply(live, applied.clone(), true).await?.ds.has_same_template(&live.ds) {
            return session.apply(live, applied, false).await;
        }
    }
    let mut json = restored(live.json.clone(), saved.strategy.as_ref());
    state::clear(&mut json);
    if let Some(mut applied) = last_applied(&json).filter(state::is_annotated) {
        state::clear(&mut applied);
        state::remove_fields(&mut applied, "/spec", &["updateStrategy"]);
        set_last_applied(&mut json, restored(applied, saved.strategy.as_ref().filter(|_| saved.strategy_is_stated)));
    }
    session.replace(live, json, false).await
}

/// Keeps `OnDelete` if the manifest names no strategy and the DaemonSet's owner had chosen `OnDelete` before the run.
fn keeping_on_delete(mut applied: Value, before: Option<&Value>) -> Value {
    if applied["spec"]["updateStrategy"].is_null() && before.is_some_and(|before| before["type"] == "OnDelete") {
        applied["spec"]["updateStrategy"]["type"] = "OnDelete".into();
    }
    applied
}

/// Whether `wanted` is the manifest of the unfinished run that `state` describes.
fn is_same_job(state: &PaceState, live: &WholeDaemonSet, wanted: &WholeDaemonSet) -> bool {
    let spec = &wanted.json["spec"];
    state.manifest == wanted.ds.template.digest
        && spec
            .get("updateStrategy")
            .is_none_or(|stated| state.strategy.as_ref().is_some_and(|saved| includes(saved, stated)))
        && (spec["minReadySeconds"].is_null() || wanted.ds.min_ready == live.ds.min_ready)
}

/// Whether `whole` has every field of `part`.
fn includes(whole: &Value, part: &Value) -> bool {
    match part {
        Value::Object(fields) => fields.iter().all(|(name, value)| includes(&whole[name], value)),
        _ => whole == part,
    }
}

fn restored(mut daemonset: Value, strategy: Option<&Value>) -> Value {
    if let Some(strategy) = strategy {
        daemonset["spec"]["updateStrategy"] = strategy.clone();
    }
    daemonset
}

/// Writes the new template, `OnDelete` and the `pace` annotation in one request. `paused` is the strategy that an
/// earlier, unfinished run has saved.
async fn begin(
    session: &Session<'_>,
    live: &WholeDaemonSet,
    wanted: &WholeDaemonSet,
    paused: Option<Value>,
) -> Result<WholeDaemonSet> {
    // If the DaemonSet is managed by server-side apply, the API server merges the manifest. Otherwise we merge it here,
    // as a client-side apply would.
    let is_server_side = live.ds.ownership.method == ApplyMethod::ServerSide;
    let write = async |json, dry_run| {
        if is_server_side {
            session.apply(live, json, dry_run).await
        } else {
            session.replace(live, json, dry_run).await
        }
    };
    let mut json = if is_server_side {
        let before = paused.as_ref().unwrap_or(&live.json["spec"]["updateStrategy"]);
        keeping_on_delete(as_applied(&wanted.json, live), Some(before))
    } else {
        merged(live, wanted, paused)
    };
    // The dry run has the final strategy, so that we learn before any change whether it can be restored.
    let admitted = write(json.clone(), true).await?;
    ensure_pod_is_admitted(session, &admitted).await?;

    let pause = |json: &mut Value| {
        // Only the type changes, so `maxUnavailable` and `maxSurge` keep their values and their field managers.
        json["spec"]["updateStrategy"]["type"] = json!("OnDelete");
        state::annotate(json, wanted, &admitted.ds, Some(admitted.json["spec"]["updateStrategy"].clone()));
    };
    pause(&mut json);
    if !is_server_side && last_applied(&live.json).is_some() {
        let mut applied = wanted.json.clone();
        state::remove_server_fields(&mut applied);
        pause(&mut applied);
        set_last_applied(&mut json, applied);
    }
    let written = write(json, false).await?;
    session.say(&format!("Set the new template of {} together with OnDelete.", live.ds.key));
    Ok(written)
}

/// What a client-side apply of `wanted` would make of `live`.
fn merged(live: &WholeDaemonSet, wanted: &WholeDaemonSet, paused: Option<Value>) -> Value {
    let mut json = live.json.clone();
    for part in ["labels", "annotations"] {
        for (key, value) in wanted.json["metadata"][part].as_object().into_iter().flatten() {
            if !key.starts_with("deprecated.daemonset.") {
                json["metadata"][part][key] = value.clone();
            }
        }
    }
    let merge = Merge { ownership: &live.ds.ownership, nulls: &wanted.nulls };
    json["spec"] = merge.specs(&wanted.json["spec"], &live.json["spec"]);
    match (wanted.json["spec"].get("updateStrategy"), paused) {
        (None, Some(paused)) => json["spec"]["updateStrategy"] = paused,
        (None, None) => json["spec"]["updateStrategy"] = live.json["spec"]["updateStrategy"].clone(),
        // Take the stated strategy as it is, since the merge could keep the `OnDelete` that an earlier run has set.
        (Some(stated), Some(_)) => json["spec"]["updateStrategy"] = stated.clone(),
        (Some(_), None) => {}
    }
    json
}

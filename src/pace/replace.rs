//! `pace replace`: sets `OnDelete` together with the new template, and deletes outdated pods batch by batch.

use anyhow::{Result, anyhow, ensure};
use serde_json::{Value, json};

use super::{
    Mode, Options, Outcome, Run,
    batches::MEDDLED,
    gate,
    session::Session,
    state::{self, Live, State},
    steps::own_pods,
};
use crate::{
    model::*,
    scheduling::{
        eligibility::{Mismatch, controller_placement, mismatch},
        rolling::Revisions,
    },
};

/// The manifest with the gates that the DaemonSet has now. Dropping one would release every node that waits.
pub fn gated(manifest: &Live, present: &DaemonSet) -> Result<Live> {
    let mut json = manifest.json.clone();
    present.template.placement.gates().for_each(|gate| gate::add(&mut json, gate));
    Live::of(json)
}

pub fn missing(key: &Key) -> anyhow::Error {
    anyhow!("there is no DaemonSet {key}; check the namespace, or use pace create")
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
pub fn ensure_paceable(cluster: &Cluster, before: &DaemonSet, after: &DaemonSet, options: &Options) -> Result<()> {
    let uid = before.uid;
    let (before, after) = (controller_placement(&before.template), controller_placement(&after.template));
    let gained =
        cluster.nodes().filter(|node| mismatch(&before, node).is_some() && mismatch(&after, node).is_none()).count();
    ensure!(
        gained <= options.batch || options.allow_burst,
        "the new template covers {gained} more nodes, whose pods would all start at once; widen it in steps, or \
         pass --allow-burst"
    );
    let loses = |node: &&Node| mismatch(&after, node).is_some_and(Mismatch::evicts);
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
pub async fn run(run: &Run<'_>, session: &mut Session<'_>, key: &Key, manifest: Option<&Live>) -> Result<Outcome> {
    let mut live = session.read(key).await?.ok_or_else(|| missing(key))?;
    let wanted = manifest.map(|manifest| gated(manifest, &live.ds)).transpose()?;
    let earlier = live.state()?.filter(|state| state.strategy.is_some());
    let resumed = earlier.as_ref().filter(|state| wanted.as_ref().is_none_or(|it| is_same_job(state, &live, it)));
    match (resumed, &wanted) {
        (Some(state), _) if state.template != live.ds.template.digest || live.ds.strategy != Strategy::OnDelete => {
            return Ok(Outcome::Stopped(format!("{MEDDLED}. {}", live.how_to_reset())));
        }
        (Some(_), _) => (session.say)("Resuming."),
        (None, None) => ensure_on_delete(&live.ds)?,
        (None, Some(wanted)) => {
            ensure_paceable(&session.mirror.cluster, &live.ds, &wanted.ds, run.options)?;
            let paused = earlier.and_then(|state| state.strategy).filter(|_| live.ds.strategy == Strategy::OnDelete);
            let stated = wanted.json["spec"].get("updateStrategy").cloned();
            let strategy = stated.or(paused).unwrap_or_else(|| live.json["spec"]["updateStrategy"].clone());
            live = begin(session, &live.ds, wanted, strategy).await?;
        }
    }
    session.settle(&live).await?;

    let strategy = live.state()?.and_then(|state| state.strategy);
    let surges = Live::of(restored(live.json.clone(), strategy.as_ref()))?.ds.strategy.surges();
    let outcome = run.batches(&live.ds, Mode::Replace, surges).run(session).await?;
    let (cluster, ds) = (&session.mirror.cluster, &live.ds);
    let revisions = Revisions::of(cluster, ds);
    let pods = cluster
        .slots()
        .filter(|(_, slot)| slot.node.is_some())
        .flat_map(|(_, slot)| &slot.pods)
        .filter_map(Pod::member);
    let outdated =
        pods.filter(|it| it.daemon.owner == ds.uid && it.pod.is_live() && !revisions.is_current(it.daemon)).count();
    let unknown = cluster.unreadable_of(Kind::Pod).any(|pod| pod.key.namespace == key.namespace);
    match strategy {
        _ if matches!(&outcome, Outcome::Stopped(why) if why == MEDDLED) => {}
        Some(strategy) if outdated == 0 && !unknown && !matches!(outcome, Outcome::Stopped(_)) => {
            let restore = |json: &mut Value| {
                *json = restored(json.take(), Some(&strategy));
                state::clear(json);
            };
            let ds = session.update(ds, false, restore).await?.ds;
            (session.say)(&format!("No outdated pod remains. The strategy is {} again.", ds.strategy.name()));
        }
        Some(_) => {
            let pods = count(outdated, "outdated pod");
            (session.say)(&format!(
                "{key} stays on OnDelete, with {pods}: restoring the strategy would hand them to the controller."
            ));
            if outcome == Outcome::Done {
                return Ok(Outcome::Stopped("it is not certain that every pod is current".into()));
            }
        }
        None => {}
    }
    Ok(outcome)
}

fn is_same_job(state: &State, live: &Live, wanted: &Live) -> bool {
    let spec = &wanted.json["spec"];
    state.manifest == wanted.ds.template.digest
        && spec.get("updateStrategy").is_none_or(|stated| Some(stated) == state.strategy.as_ref())
        && (spec["minReadySeconds"].is_null() || wanted.ds.min_ready == live.ds.min_ready)
}

fn restored(mut daemonset: Value, strategy: Option<&Value>) -> Value {
    strategy.into_iter().for_each(|strategy| daemonset["spec"]["updateStrategy"] = strategy.clone());
    daemonset
}

async fn begin(session: &mut Session<'_>, present: &DaemonSet, wanted: &Live, strategy: Value) -> Result<Live> {
    let edit = |json: &mut Value| {
        for (part, fields) in
            [("labels", &wanted.json["metadata"]["labels"]), ("annotations", &wanted.json["metadata"]["annotations"])]
        {
            let own =
                fields.as_object().into_iter().flatten().filter(|(key, _)| !key.starts_with("deprecated.daemonset."));
            own.for_each(|(key, value)| json["metadata"][part][key] = value.clone());
        }
        wanted.json["spec"]
            .as_object()
            .into_iter()
            .flatten()
            .for_each(|(field, value)| json["spec"][field] = value.clone());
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

//! `--server-dry-run`: asks the API server about a pod, and judges whether its answer holds for the plan.

use anyhow::Result;
use serde_json::{Value, json};

use super::edit::EditFlags;
use crate::{
    kubernetes::{
        controller::eligibility::{automatic_tolerations, controller_placement},
        node_matching::mismatch,
    },
    model::*,
    predict::DryRun,
    source::{
        Endpoint,
        api::{Admission, Api, dry_run},
    },
};

/// Without a `manifest`, the DaemonSet is the cluster's with `edit` applied.
pub async fn ask(
    api: &Api,
    cluster: &Cluster,
    policies: &[Object],
    ds: &DaemonSet,
    manifest: Option<Value>,
    edit: &EditFlags,
) -> Result<DryRun> {
    let live = api.get(&Endpoint::of(Kind::DaemonSet).path(&ds.key)).await?.unwrap_or_default();
    let mut json = manifest.unwrap_or_else(|| live.clone());
    json["metadata"]["uid"] = live["metadata"]["uid"].clone();
    edit.apply_to_json(ds, &mut json)?;

    let placement = controller_placement(&ds.template);
    let node = cluster.nodes().find(|node| mismatch(&placement, node).is_none()).map_or("new-node", |node| &node.name);
    let tolerations = automatic_tolerations(ds.template.spec.host_network)
        .into_iter()
        .map(|(key, effect)| json!({"key": key, "operator": "Exists", "effect": effect}));
    let admission = dry_run(api, &json, node, tolerations.collect()).await?;

    // The server judges by the policies that it has, not by those that the manifests would bring.
    let bears = |policy: &&Object| match policy {
        Object::PriorityClass(class) => class.key.name == ds.template.spec.priority_class || class.global_default,
        Object::RuntimeClass(class) => class.key.name == ds.template.spec.runtime_class,
        _ => false,
    };
    let new_range = |policy: &&Object| {
        matches!(policy, Object::LimitRange(new) if new.key.namespace == ds.key.namespace
            && cluster.limit_ranges.get(&new.key).is_none_or(|old| old.items != new.items))
    };
    let unapplied = policies.iter().find(|policy| bears(policy) && !cluster.holds(policy) || new_range(policy));
    if let Some((kind, key)) = unapplied.map(Object::identity) {
        return Ok(DryRun::Inconclusive(format!("{kind} {key} is not applied yet")));
    }
    Ok(match admission {
        Admission::Admitted(pod) => DryRun::Admitted(pod),
        Admission::Refused(why) => match RefusalCause::of_message(&why) {
            // The real pod comes after its predecessor has given its share of a quota back, and after the rest of a
            // chart has been applied.
            RefusalCause::QuotaExceeded | RefusalCause::MissingNamespaceOrServiceAccount => DryRun::Inconclusive(why),
            _ => DryRun::Refused(why.into()),
        },
    })
}

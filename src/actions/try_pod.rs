//! Creates a DaemonSet's pod as a dry run, to learn what admission does with it.

use anyhow::Result;
use serde_json::{Value, json};

use crate::{
    kubernetes::{
        controller::eligibility::{automatic_tolerations, controller_placement},
        node_matching::mismatch,
    },
    model::*,
    source::api::{Api, PodDryRun, dry_run},
};

/// `json` is the complete object that `ds` was decoded from. The pod is pinned to the first eligible node, or to a
/// made-up name if there is none.
pub async fn try_pod(api: &Api, cluster: &Cluster, ds: &DaemonSet, json: &Value) -> Result<PodDryRun> {
    let placement = controller_placement(&ds.template);
    let node = cluster.nodes().find(|node| mismatch(&placement, node).is_none()).map_or("new-node", |node| &node.name);
    let tolerations = automatic_tolerations(ds.template.spec.host_network)
        .into_iter()
        .map(|(key, effect)| json!({"key": key, "operator": "Exists", "effect": effect}));
    dry_run(api, json, node, tolerations.collect()).await
}

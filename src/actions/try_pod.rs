//! Has the API server admit a DaemonSet's pod without storing it.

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

/// `json` is the whole of `ds`. The pod is made for the first eligible node.
pub async fn try_pod(api: &Api, cluster: &Cluster, ds: &DaemonSet, json: &Value) -> Result<PodDryRun> {
    let placement = controller_placement(&ds.template);
    let node = cluster.nodes().find(|node| mismatch(&placement, node).is_none()).map_or("new-node", |node| &node.name);
    let tolerations = automatic_tolerations(ds.template.spec.host_network)
        .into_iter()
        .map(|(key, effect)| json!({"key": key, "operator": "Exists", "effect": effect}));
    dry_run(api, json, node, tolerations.collect()).await
}

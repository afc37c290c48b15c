//! Predicts how CAST AI's workload autoscaler sizes a new pod. Its webhook is closed source, so this follows its CRD.

use super::DaemonSetInfo;
use crate::model::*;

const IGNORE: &str = "workload-autoscaler.cast.ai/ignore";

/// Returns the newest Recommendation that targets the DaemonSet, and whether the webhook applies it.
pub(super) fn recommendation<'a>(
    cluster: &'a Cluster,
    daemonset: &'a DaemonSetInfo,
) -> Option<(&'a CastRecommendation, bool)> {
    let Key { namespace, name } = &daemonset.key;
    let own =
        cluster.cast_recommendations.in_namespace(namespace).filter(|recommendation| recommendation.target == *name);
    let newest = own.max_by_key(|recommendation| recommendation.created)?;
    let is_ignored = daemonset.template.labels.has(IGNORE, "true")
        || cluster.namespaces.named(namespace).is_some_and(|namespace| namespace.labels.has(IGNORE, "true"));
    Some((newest, !newest.is_read_only && !is_ignored))
}

/// Sets the recommended requests and limits on `pod`. If `node` is `None`, only the fallback values apply: those that
/// depend on neither the node's labels nor its size.
pub(super) fn apply(recommendation: &CastRecommendation, node: Option<&Node>, pod: &mut PodResources) {
    let value = node.and_then(|node| node.labels.get(&recommendation.scope_label));
    let group = recommendation.groups.iter().find(|(of_group, _)| Some(of_group) == value);
    for container in &mut pod.containers {
        let alias = recommendation.aliases.iter().find(|(part, _)| container.name.contains(&**part));
        let name = alias.map_or(&container.name, |(_, name)| name);
        let mut by_precedence = group.iter().flat_map(|(_, containers)| containers).chain(&recommendation.containers);
        let Some(advice) = by_precedence.find(|advice| advice.container == *name) else { continue };

        let own = &mut container.resources;
        own.requests.extend(advice.resources.requests.clone());
        own.limits.extend(advice.resources.limits.clone());
        for share in &advice.shares {
            if let Some(node) = node {
                take_share(share, node, own);
            }
        }
        // The webhook has several policies for limits. Each gives a valid pod, so no limit ends up below its request.
        for (resource, limit) in &mut own.limits {
            *limit = (*limit).max(own.requests.get(resource).copied().unwrap_or_default());
        }
    }
}

/// Sets a request to a percentage of the node's allocatable, kept within the share's minimum and maximum. Quantities
/// are in thousandths, so 100% is 100,000. For example, 2.5% of 40 cores is 1000m.
fn take_share(share: &NodeShare, node: &Node, resources: &mut ResourceRequirements) {
    let allocatable = Amount(share.resource, node.allocatable.get(share.resource)).quantity();
    let request = allocatable.scaled(share.percent, Quantity(100_000)).rounded_down(share.resource);
    let request = request.max(share.min.unwrap_or(request));
    let request = request.min(share.max.unwrap_or(request));
    resources.requests.insert(share.resource.into(), request);
    match share.limit_ratio {
        Some(ratio) => resources.limits.insert(share.resource.into(), request.scaled(ratio, Quantity(1000))),
        None => resources.limits.remove(share.resource),
    };
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use crate::{model::INSTANCE_TYPE, testing::*};

    /// Returns the next pod's CPU request in millicores, on a node of 4 cores and on a node of 40.
    fn next_cpu(spec: Value) -> Vec<i64> {
        let target = json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "agent"});
        let recommendation =
            object(("autoscaling.cast.ai/v1", "Recommendation"), "default/agent", json!({"spec": spec}));
        let large = node("b").allocatable("cpu=40").labels(&format!("{INSTANCE_TYPE}=large"));
        let objects =
            [node("a"), large, daemonset("agent", "cpu=100m"), recommendation.with("/spec/targetRef", target)];
        let mut nodes = explain(objects, "agent").nodes;
        nodes.sort_by_key(|node| node.node.clone());
        nodes
            .iter()
            .zip([4000, 40_000])
            .map(|(node, allocatable)| allocatable - node.headroom.as_ref().unwrap().cpu)
            .collect()
    }

    #[test]
    fn a_recommendation_counts_before_any_pod_carries_it() {
        let main = |cpu: &str| json!({"containerName": "main", "requests": {"cpu": cpu}});
        let strategy = json!({
            "type": "NodeAllocatablePercentage",
            "nodeAllocatablePercentage": {"requests": {"cpuPercent": "2.5"}},
            "constraints": {"cpu": {"min": "150m"}},
        });
        let scope = json!({"key": INSTANCE_TYPE, "groups": [{"value": "large", "recommendation": [main("2")]}]});
        let grouping = json!([{"key": "name", "operator": "contains", "values": ["ai"], "into": "all"}]);
        for (spec, expected) in [
            (json!({"recommendation": [main("5")]}), [5000, 5000]),
            (json!({"recommendation": [main("5")], "applyPolicy": {"readonly": true}}), [100, 100]),
            (json!({"recommendation": [main("5").with("/resourceStrategy", strategy)]}), [150, 1000]),
            (json!({"recommendation": [main("300m")], "scope": scope}), [300, 2000]),
            (
                json!({"recommendation": [main("1").with("/containerName", "all")], "containersGrouping": grouping}),
                [1000; 2],
            ),
        ] {
            assert_eq!(next_cpu(spec.clone()), expected, "{spec}");
        }
    }
}

//! Builds the template of each pool's new node from a live node, a remembered node, a NodePoolTemplate, or Karpenter's
//! NodePool.

use std::{collections::BTreeMap, time::Duration};

use super::sample::sample;
use crate::{
    history::{AnalysisMemory, Clock, PoolMemory},
    kubernetes::dra::Inventory,
    model::*,
    predict::{ClusterIndex, IndexedNode},
};

/// A deleted pool looks the same as an empty one. So an empty pool without a NodePoolTemplate is forgotten after this
/// long.
const MEMORY_SPAN: Duration = Duration::from_secs(7 * 24 * 3600);

/// The template for one instance type of one pool.
pub(super) struct TypeTemplate {
    pub pool: Text,
    pub instance_type: Text,
    pub source: TemplateSource,
    pub nodes: usize,
    pub idle_nodes: usize,
    pub sample: Option<NodeSample>,
    pub template: NodeTemplate,
    /// The labels are known only from the Karpenter NodePool, which leaves some of them to be chosen for each node.
    pub has_open_labels: bool,
    /// Labels that describe another instance type of the pool, and that this type may have too.
    pub possible_labels: Labels,
}

type NodesByType<'a> = BTreeMap<&'a str, Vec<&'a IndexedNode<'a>>>;

/// Returns the templates of all pools, sorted by pool and then instance type.
pub(super) fn templates(
    cluster: &Cluster,
    index: &ClusterIndex,
    previous: Option<&AnalysisMemory>,
    clock: &Clock,
    memory: &mut AnalysisMemory,
) -> Vec<TypeTemplate> {
    let mut by_pool = live_nodes_by_pool(index);
    let remembered_pools = previous.into_iter().flat_map(|previous| previous.pools.keys());
    let described_pools = cluster.pool_templates.values().map(|object| &object.pool);
    for pool in remembered_pools.chain(described_pools).chain(empty_node_pools(cluster)) {
        by_pool.entry(pool).or_default();
    }

    let inventory = Inventory::of(cluster);
    let mut all = Vec::new();
    for (pool, live) in by_pool {
        let objects: Vec<&PoolTemplate> =
            cluster.pool_templates.values().map(|object| &**object).filter(|object| object.pool == *pool).collect();
        let specs: Vec<&PoolSpec> = objects.iter().filter_map(|object| object.spec.as_ref().ok()).collect();
        let remembered = previous.and_then(|previous| previous.pools.get(pool));
        let earlier = earlier_samples(remembered, &objects);

        let mut found = Vec::new();
        for (instance_type, nodes) in &live {
            let (sample, state) = sample(cluster, pool, instance_type, nodes, &inventory);
            // A node that is starting or leaving may lack labels, resources or pods, so an earlier sample can be
            // better.
            let better = earlier.iter().find(|old| {
                old.instance_type == sample.instance_type
                    && ((old.settled && !sample.settled) || !state.is_in_service())
            });
            let template = match better {
                Some(old) => from_sample(pool, old, TemplateSource::Remembered, nodes.len()),
                None => from_sample(pool, &sample, TemplateSource::Live, nodes.len()),
            };
            let idle = nodes
                .iter()
                .filter(|node| node.state == NodeState::Healthy && node.highest_workload_priority.is_none())
                .filter(|node| !is_control_plane(&node.node.labels));
            found.push(TypeTemplate { idle_nodes: idle.count(), ..template });
        }
        let mut empty_since = None;
        if live.is_empty() {
            let since = remembered.and_then(|remembered| remembered.empty_since).unwrap_or(clock.now);
            if !specs.is_empty() || !clock.has_passed(since + MEMORY_SPAN) {
                found.extend(earlier.iter().map(|old| from_sample(pool, old, TemplateSource::Remembered, 0)));
            }
            empty_since = Some(since);
        }
        let samples: Vec<_> = found.iter().filter_map(|template| template.sample.clone()).collect();
        if !samples.is_empty() {
            memory.pools.insert(pool.clone(), PoolMemory { samples, empty_since });
        }

        let karpenter = cluster.karpenter_pools.named(pool);
        if let Some(karpenter) = karpenter {
            for known in &mut found {
                follow_node_pool(&mut known.template, karpenter);
            }
            // In a plan, the changed NodePool may rule out instance types that the pool has today.
            let allows = |labels: &Labels| {
                karpenter
                    .requirements
                    .iter()
                    .all(|requirement| labels.get(&requirement.key).is_none() || requirement.matches(labels))
            };
            found.retain(|known| karpenter.replaces.is_none() || allows(&known.template.labels));
        }
        add_specified_types(pool, &specs, karpenter, &mut found);
        if found.is_empty() && karpenter.is_some() {
            let unsized_type = of_new_type(pool, "any".into(), &[], karpenter);
            let labels = unsized_type.template.labels.filtered(|key| key != INSTANCE_TYPE);
            let template = NodeTemplate { labels, ..unsized_type.template };
            found.push(TypeTemplate { source: TemplateSource::NodePool, template, ..unsized_type });
        }
        for spec in &specs {
            for known in found.iter_mut().filter(|known| spec.applies_to(&known.instance_type)) {
                overwrite(&mut known.template, &spec.overrides);
            }
        }
        found.sort_by(|a, b| a.instance_type.cmp(&b.instance_type));
        all.extend(found);
    }
    all
}

/// Returns the Karpenter NodePools without nodes. A NodePool with nodes is already covered through them, possibly under
/// the name that another pool label gives it.
fn empty_node_pools(cluster: &Cluster) -> impl Iterator<Item = &Text> {
    let names = cluster.karpenter_pools.keys().map(|key| &key.name);
    names.filter(|name| !cluster.nodes().any(|node| node.labels.has("karpenter.sh/nodepool", name)))
}

fn live_nodes_by_pool<'a>(index: &'a ClusterIndex<'a>) -> BTreeMap<&'a Text, NodesByType<'a>> {
    let mut by_position = vec![NodesByType::new(); index.pools.len()];
    for indexed in index.nodes.iter().filter(|node| node.state != NodeState::Virtual) {
        by_position[indexed.pool].entry(indexed.node.instance_type()).or_default().push(indexed);
    }
    index.pools.iter().zip(by_position).collect()
}

/// Returns the pool's latest samples, from our memory or from its NodePoolTemplates' status. The status wins a tie, so
/// that the exporter's replicas agree.
fn earlier_samples<'a>(remembered: Option<&'a PoolMemory>, objects: &[&'a PoolTemplate]) -> Vec<&'a NodeSample> {
    let own: Vec<_> = remembered.into_iter().flat_map(|memory| &memory.samples).collect();
    let mut stored: Vec<_> = objects.iter().flat_map(|object| &object.samples).collect();
    stored.sort_by_key(|sample| &sample.instance_type);
    stored.dedup_by_key(|sample| &sample.instance_type);
    let newest = |samples: &[&NodeSample]| samples.iter().map(|sample| sample.node_created).max();
    if newest(&own) > newest(&stored) { own } else { stored }
}

fn from_sample(pool: &Text, sample: &NodeSample, source: TemplateSource, nodes: usize) -> TypeTemplate {
    let (instance_type, template) = (sample.instance_type.clone(), sample.template.clone());
    TypeTemplate {
        pool: pool.clone(),
        instance_type,
        source,
        nodes,
        idle_nodes: 0,
        sample: Some(sample.clone()),
        template,
        has_open_labels: false,
        possible_labels: Labels::default(),
    }
}

/// Applies the NodePool's labels and taints. A new node gets the current ones, even if today's nodes were made from an
/// earlier version of the NodePool.
fn follow_node_pool(template: &mut NodeTemplate, pool: &KarpenterPool) {
    if let Some(earlier) = &pool.replaces {
        let is_dropped = |key: &str| earlier.labels.get(key).is_some() && !pool.declares(key) && !is_of_every_node(key);
        template.labels = template.labels.filtered(|key| !is_dropped(key));
        template.taints.retain(|taint| !earlier.taints.contains(taint));
    }
    let labels = pool.labels.filtered(|key| key != INSTANCE_TYPE);
    overwrite(template, &NodeTemplate { labels, taints: pool.taints.clone(), ..NodeTemplate::default() });
    template.taints.sort();
}

/// Whether the kubelet or the provider sets the label, whatever the NodePool says.
fn is_of_every_node(key: &str) -> bool {
    ["kubernetes.io/", "node.kubernetes.io/", "topology.", "karpenter."].iter().any(|prefix| key.starts_with(prefix))
}

/// Adds the instance types that are known only from a NodePoolTemplate's `scaleFromZero`.
fn add_specified_types(
    pool: &Text,
    specs: &[&PoolSpec],
    karpenter: Option<&KarpenterPool>,
    found: &mut Vec<TypeTemplate>,
) {
    let sampled = found.len();
    for spec in specs {
        let Some(described) = &spec.scale_from_zero else { continue };
        let labelled =
            described.labels.get(INSTANCE_TYPE).or(karpenter.and_then(|node_pool| node_pool.labels.get(INSTANCE_TYPE)));
        let named = spec.instance_type.as_ref().or(labelled);
        let instance_type = named.cloned().unwrap_or("unknown".into());
        if found.iter().any(|known| spec.applies_to(&known.instance_type) || known.instance_type == instance_type) {
            continue;
        }
        let mut new = of_new_type(pool, instance_type, &found[..sampled], karpenter);
        new.template.labels = new.template.labels.filtered(|key| key != INSTANCE_TYPE || named.is_some());
        overwrite(&mut new.template, described);
        found.push(new);
    }
}

/// Builds the template for an instance type of which no node is known, from what the `known` types have in common.
pub(super) fn of_new_type(
    pool: &Text,
    instance_type: Text,
    known: &[TypeTemplate],
    karpenter: Option<&KarpenterPool>,
) -> TypeTemplate {
    let (mut template, mut possible_labels) = (NodeTemplate::default(), Labels::default());
    if let Some(TypeTemplate { template: commonest, .. }) = known.iter().max_by_key(|other| other.nodes) {
        let is_on_all = |key: &str| known.iter().all(|other| other.template.labels.get(key).is_some());
        template.labels = commonest.labels.filtered(|key| is_on_all(key) && !describes_instance_type(key));
        template.taints = commonest.taints.clone();
        template.taints.retain(|taint| known.iter().all(|other| other.template.taints.contains(taint)));
        template.static_pods = commonest.static_pods.clone();
        possible_labels =
            commonest.labels.filtered(|key| describes_instance_type(key) && !key.ends_with("/instance-type"));
        // Resources that every known type has are inherited, since a stated size often omits some, such as ephemeral
        // storage.
        for Amount(resource, amount) in commonest.allocatable.iter() {
            if known.iter().all(|other| other.template.allocatable.get(resource) > 0) {
                template.allocatable.set(resource, amount);
            }
        }
    } else if karpenter.is_some() {
        template.labels = Labels::from_iter([("kubernetes.io/os".into(), "linux".into())]);
    }
    if let Some(karpenter) = karpenter {
        follow_node_pool(&mut template, karpenter);
    }
    template.labels = template.labels.with(&Labels::from_iter([(INSTANCE_TYPE.into(), instance_type.clone())]));
    let source = TemplateSource::Spec;
    TypeTemplate {
        pool: pool.clone(),
        instance_type,
        source,
        nodes: 0,
        idle_nodes: 0,
        sample: None,
        template,
        has_open_labels: known.is_empty() && karpenter.is_some(),
        possible_labels,
    }
}

/// Whether the label describes the instance type, as `karpenter.k8s.aws/instance-cpu`, `karpenter.azure.com/sku-name`
/// and `cloud.google.com/machine-family` do.
fn describes_instance_type(key: &str) -> bool {
    let name = key.split_once('/').map_or("", |(_, name)| name);
    ["instance-", "sku-", "machine-family"].iter().any(|prefix| name.starts_with(prefix))
}

/// Lays `with` over `template`. An amount of zero means "not stated", and keeps the template's value.
fn overwrite(template: &mut NodeTemplate, with: &NodeTemplate) {
    let stated = |own, new| if new == 0 { own } else { new };
    template.labels = template.labels.with(&with.labels);
    template.taints.retain(|own| !with.taints.iter().any(|new| (&new.key, new.effect) == (&own.key, own.effect)));
    template.taints.extend(with.taints.iter().cloned());
    template.allocatable.merge(&with.allocatable, stated);
    template.static_pods.merge(&with.static_pods, stated);
    template.devices.extend(with.devices.clone());
    template.device_details.retain(|own| with.device_details.iter().all(|new| new.driver != own.driver));
    template.device_details.extend(with.device_details.iter().cloned());
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::*;

    #[test]
    fn an_emptied_pool_is_remembered_for_a_week_without_its_passing_taints() {
        let cordoned = node("a").labels("agentpool=gpu").taint("node.kubernetes.io/unschedulable", "", "NoSchedule");
        let mut watched = Watched::of([cordoned.clone().taint("gpu", "", "NoSchedule")]);
        assert_eq!(watched.analyze().nodepools[0].source, TemplateSource::Live);
        watched.remove(cordoned);
        let pool = watched.analyze().nodepools.remove(0);
        assert_eq!((pool.source, all_of(pool.taints)), (TemplateSource::Remembered, "gpu:NoSchedule".into()));
        watched.now = NOW + MEMORY_SPAN;
        assert_eq!(watched.analyze().nodepools, []);
    }
}

//! Where the template of a pool's new node comes from: a live node, a remembered one, or a NodePoolTemplate.

use std::{collections::BTreeMap, time::Duration};

use super::sample::{devices_by_node, sample};
use crate::{
    history::{AnalysisMemory, Clock, PoolMemory},
    model::*,
    predict::{ClusterIndex, IndexedNode},
};

/// Nothing tells a deleted pool from an empty one, so without a NodePoolTemplate it is forgotten after this long.
const MEMORY_SPAN: Duration = Duration::from_secs(7 * 24 * 3600);

/// The template for one instance type of one pool.
pub(super) struct TypeTemplate {
    pub pool: Text,
    pub instance_type: Text,
    pub source: TemplateSource,
    pub nodes: usize,
    pub sample: Option<NodeSample>,
    pub template: NodeTemplate,
}

type NodesByType<'a> = BTreeMap<&'a str, Vec<&'a IndexedNode<'a>>>;

/// Sorted by pool, then instance type.
pub(super) fn templates(
    cluster: &Cluster,
    index: &ClusterIndex,
    previous: Option<&AnalysisMemory>,
    clock: &Clock,
    memory: &mut AnalysisMemory,
) -> Vec<TypeTemplate> {
    let mut by_pool = live_nodes_by_pool(index);
    let remembered_pools = previous.into_iter().flat_map(|previous| previous.pools.keys());
    for pool in remembered_pools.chain(cluster.pool_templates.values().map(|object| &object.pool)) {
        by_pool.entry(pool).or_default();
    }

    let devices = devices_by_node(&cluster.device_slices);
    let mut all = Vec::new();
    for (pool, live) in by_pool {
        let objects: Vec<&PoolTemplate> =
            cluster.pool_templates.values().map(|object| &**object).filter(|object| object.pool == *pool).collect();
        let specs: Vec<&PoolSpec> = objects.iter().filter_map(|object| object.spec.as_ref().ok()).collect();
        let remembered = previous.and_then(|previous| previous.pools.get(pool));
        let earlier = earlier_samples(remembered, &objects);

        let mut found = Vec::new();
        for (instance_type, nodes) in &live {
            let (sample, state) = sample(cluster, pool, instance_type, nodes, &devices);
            // A node that is starting or leaving lacks labels, resources or pods that a settled one had.
            let better = earlier.iter().find(|old| {
                old.instance_type == sample.instance_type
                    && ((old.settled && !sample.settled) || !state.is_in_service())
            });
            found.push(match better {
                Some(old) => from_sample(pool, old, TemplateSource::Remembered, nodes.len()),
                None => from_sample(pool, &sample, TemplateSource::Live, nodes.len()),
            });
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

        apply_specs(pool, &specs, cluster.karpenter_pools.named(pool), &mut found);
        found.sort_by(|a, b| a.instance_type.cmp(&b.instance_type));
        all.extend(found);
    }
    all
}

fn live_nodes_by_pool<'a>(index: &'a ClusterIndex<'a>) -> BTreeMap<&'a Text, NodesByType<'a>> {
    let mut by_position = vec![NodesByType::new(); index.pools.len()];
    for indexed in index.nodes.iter().filter(|node| node.state != NodeState::Virtual) {
        let instance_type = indexed.node.labels.get(INSTANCE_TYPE).map_or("unknown", |name| name);
        by_position[indexed.pool].entry(instance_type).or_default().push(indexed);
    }
    index.pools.iter().zip(by_position).collect()
}

/// The pool's last samples. What its NodePoolTemplates' status holds wins a tie, so that replicas agree.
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
    TypeTemplate { pool: pool.clone(), instance_type, source, nodes, sample: Some(sample.clone()), template }
}

/// Adds the instance types that only a spec describes, and then writes the overrides over all.
fn apply_specs(pool: &Text, specs: &[&PoolSpec], karpenter: Option<&KarpenterPool>, found: &mut Vec<TypeTemplate>) {
    for spec in specs {
        if !found.iter().any(|known| spec.applies_to(&known.instance_type))
            && let Some(new) = from_spec(pool, spec, karpenter)
            && found.iter().all(|known| known.instance_type != new.instance_type)
        {
            found.push(new);
        }
    }
    for spec in specs {
        for known in found.iter_mut().filter(|known| spec.applies_to(&known.instance_type)) {
            overwrite(&mut known.template, &spec.overrides);
        }
    }
}

fn from_spec(pool: &Text, spec: &PoolSpec, karpenter: Option<&KarpenterPool>) -> Option<TypeTemplate> {
    let mut template = NodeTemplate::default();
    if let Some(instance_type) = &spec.instance_type {
        template.labels = Labels::from_iter([(INSTANCE_TYPE.into(), instance_type.clone())]);
    }
    if let Some(karpenter) = karpenter {
        template.labels = template.labels.with(&karpenter.labels);
        template.taints = karpenter.taints.clone();
    }
    overwrite(&mut template, spec.scale_from_zero.as_ref()?);
    let instance_type =
        spec.instance_type.as_ref().or(template.labels.get(INSTANCE_TYPE)).cloned().unwrap_or("unknown".into());
    Some(TypeTemplate {
        pool: pool.clone(),
        instance_type,
        source: TemplateSource::Spec,
        nodes: 0,
        sample: None,
        template,
    })
}

fn overwrite(template: &mut NodeTemplate, with: &NodeTemplate) {
    let stated = |own, new| if new == 0 { own } else { new };
    template.labels = template.labels.with(&with.labels);
    template.taints.retain(|own| !with.taints.iter().any(|new| (&new.key, new.effect) == (&own.key, own.effect)));
    template.taints.extend(with.taints.iter().cloned());
    template.allocatable.merge(&with.allocatable, stated);
    template.static_pods.merge(&with.static_pods, stated);
    template.devices.extend(with.devices.clone());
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

//! Where the shape of a pool's new node comes from: a live node, a remembered one, or a NodePoolTemplate.

use std::{cmp::Reverse, collections::BTreeMap, time::Duration};

use crate::{
    analysis::survey::{INSTANCE_TYPE, NodeView, Survey},
    history::{Carried, PoolMemory},
    model::*,
};

pub const HOSTNAME: &str = "kubernetes.io/hostname";
/// Nothing tells a deleted pool from an empty one, so without a NodePoolTemplate it is forgotten after this long.
const MEMORY_SPAN: Duration = Duration::from_secs(7 * 24 * 3600);
/// How many nodes vote on which labels are the pool's.
const PANEL: usize = 9;

/// Those that Kubernetes sets under `node.kubernetes.io/`. People put lasting ones there too.
const CONDITION_TAINTS: [&str; 8] = [
    "not-ready",
    "unreachable",
    "unschedulable",
    "memory-pressure",
    "disk-pressure",
    "pid-pressure",
    "network-unavailable",
    "out-of-service",
];

pub struct NodeTemplate {
    pub pool: Text,
    pub instance_type: Text,
    pub source: ShapeSource,
    pub nodes: usize,
    pub sample: Option<Sample>,
    pub shape: NodeShape,
}

pub fn is_startup_taint(survey: &Survey, pool: &Text, taint: &Taint) -> bool {
    let karpenter = || survey.cluster.karpenter_pools.get(&Key { namespace: Text::default(), name: pool.clone() });
    ["startup-taint.", "ignore-taint."].iter().any(|prefix| taint.key.starts_with(prefix))
        || taint.key.ends_with("/agent-not-ready")
        || matches!(
            &*taint.key,
            "karpenter.sh/unregistered" | "node.cloudprovider.kubernetes.io/uninitialized" | "cni.istio.io/not-ready"
        )
        || karpenter().is_some_and(|known| known.startup_taints.iter().any(|startup| startup.key == taint.key))
}

fn lasting_taints<'a>(survey: &Survey, view: &NodeView<'a>) -> Vec<&'a Taint> {
    let passing = |taint: &Taint| {
        taint.key.strip_prefix("node.kubernetes.io/").is_some_and(|name| CONDITION_TAINTS.contains(&name))
            || ["node.cloudprovider.kubernetes.io/", "status-taint."].iter().any(|prefix| taint.key.starts_with(prefix))
            || &*taint.key == "DeletionCandidateOfClusterAutoscaler"
            || taint.announces_deletion()
            || is_startup_taint(survey, survey.pool_of(view), taint)
    };
    let mut taints: Vec<_> = view.node.taints.iter().filter(|taint| !passing(taint)).collect();
    taints.sort();
    taints
}

/// The devices by node and driver, from the latest generation of each device pool.
fn devices<'a>(survey: &Survey<'a>) -> HashMap<&'a Text, BTreeMap<Text, u64>> {
    let slices = || survey.cluster.device_slices.values();
    let mut latest = HashMap::default();
    for slice in slices() {
        let generation = latest.entry((&slice.driver, &slice.pool)).or_insert(slice.generation);
        *generation = slice.generation.max(*generation);
    }
    let mut by_node: HashMap<_, BTreeMap<_, _>> = HashMap::default();
    for slice in slices().filter(|slice| latest[&(&slice.driver, &slice.pool)] == slice.generation) {
        *by_node.entry(&slice.node).or_default().entry(slice.driver.clone()).or_default() += slice.devices;
    }
    by_node
}

/// Picks the most typical of the best nodes, and strips it of what is its own. Also returns that node's state.
fn sample(survey: &Survey, instance_type: &str, nodes: &[&NodeView]) -> (Sample, NodeState) {
    let mut nodes: Vec<_> = nodes.iter().map(|view| (*view, lasting_taints(survey, view))).collect();
    let mut votes = HashMap::<_, usize>::default();
    nodes.iter().for_each(|(_, taints)| *votes.entry(taints.clone()).or_default() += 1);
    nodes.sort_by_cached_key(|(view, taints)| {
        let passing = view.node.taints.len() - taints.len();
        (view.state, view.uncertain, Reverse(votes[taints]), taints.len(), passing, Reverse(view.node.created))
    });
    let (best, taints) = &nodes[0];
    let panel: Vec<_> = nodes.iter().take(PANEL).filter(|(view, _)| view.state == best.state).collect();
    let common = |key: &str| {
        2 * panel.iter().filter(|(view, _)| view.node.labels.get(key).is_some()).count() > panel.len()
            || panel.len() == 2
    };
    // A pod whose DaemonSet we could not read still comes with every node.
    let orphaned = |pod: &Pod| {
        pod.daemon.is_some()
            && survey
                .cluster
                .unreadable_of(Kind::DaemonSet)
                .any(|ds| ds.key.namespace == pod.key.namespace && pod.key.name.starts_with(&*ds.key.name))
    };
    let fixed = best.site.pods.iter().filter(|pod| pod.occupies() && (pod.shape.per_node || orphaned(pod)));
    let shape = NodeShape {
        labels: best.node.labels.filtered(|key| key != HOSTNAME && !key.starts_with(GATE_PREFIX) && common(key)),
        taints: taints.iter().copied().cloned().collect(),
        allocatable: best.node.allocatable.clone(),
        devices: BTreeMap::new(),
        static_pods: fixed.map(|pod| &pod.shape.request).sum(),
    };
    let (node, node_created, settled) = (best.node.name.clone(), best.node.created, best.state == NodeState::Healthy);
    (Sample { instance_type: instance_type.into(), node, node_created, settled, shape }, best.state)
}

/// The pool's last samples. What its status holds wins a tie, so that replicas agree.
fn remembered<'a>(survey: &Survey<'a>, pool: &Text) -> Vec<&'a Sample> {
    let own: Vec<_> =
        survey.carried().and_then(|last| last.pools.get(pool)).iter().flat_map(|memory| &memory.samples).collect();
    let objects = survey.cluster.pool_templates.values().filter(|template| template.pool == *pool);
    let mut stored: Vec<_> = objects.flat_map(|template| &template.samples).collect();
    stored.sort_by_key(|sample| &sample.instance_type);
    stored.dedup_by_key(|sample| &sample.instance_type);
    let newest = |samples: &[&Sample]| samples.iter().map(|sample| sample.node_created).max();
    if newest(&own) > newest(&stored) { own } else { stored }
}

pub fn templates(survey: &Survey, carried: &mut Carried) -> Vec<NodeTemplate> {
    let mut groups = HashMap::<_, Vec<_>>::default();
    for view in survey.nodes.iter().filter(|view| view.state != NodeState::Virtual) {
        let instance_type = view.node.labels.get(INSTANCE_TYPE).map_or("unknown", |name| name);
        groups.entry((view.pool, instance_type)).or_default().push(view);
    }
    let mut by_pool = BTreeMap::<&Text, BTreeMap<_, _>>::new();
    for ((pool, instance_type), nodes) in groups {
        by_pool.entry(&survey.pools[pool]).or_default().insert(instance_type, nodes);
    }
    let known = survey.carried().into_iter().flat_map(|last| last.pools.keys());
    for pool in known.chain(survey.cluster.pool_templates.values().map(|template| &template.pool)) {
        by_pool.entry(pool).or_default();
    }

    let devices = devices(survey);
    let mut all = Vec::new();
    for (pool, live) in by_pool {
        let earlier = remembered(survey, pool);
        let mut found = Vec::new();
        for (instance_type, nodes) in &live {
            let (mut sample, state) = sample(survey, instance_type, nodes);
            sample.shape.devices = devices.get(&sample.node).cloned().unwrap_or_default();
            // A node that is starting or leaving lacks labels, resources or pods that a settled one had.
            let better = earlier.iter().find(|old| {
                &*old.instance_type == *instance_type
                    && (old.settled && !sample.settled || state >= NodeState::Draining)
            });
            found.push(match better {
                Some(&old) => from_sample(pool, old.clone(), ShapeSource::Remembered, nodes.len()),
                None => from_sample(pool, sample, ShapeSource::Live, nodes.len()),
            });
        }
        let specs = || {
            let objects = survey.cluster.pool_templates.values().filter(|template| template.pool == *pool);
            objects.filter_map(|template| template.spec.as_ref().ok())
        };
        let empty_since = live
            .is_empty()
            .then(|| survey.carried().and_then(|last| last.pools.get(pool)?.empty_since).unwrap_or(survey.now));
        if empty_since.is_some_and(|since| specs().next().is_some() || !survey.has_passed(since + MEMORY_SPAN)) {
            found.extend(earlier.into_iter().map(|old| from_sample(pool, old.clone(), ShapeSource::Remembered, 0)));
        }
        let samples: Vec<_> = found.iter().filter_map(|template| template.sample.clone()).collect();
        if !samples.is_empty() {
            carried.pools.insert(pool.clone(), PoolMemory { samples, empty_since });
        }
        for spec in specs() {
            if !found.iter().any(|template| applies(spec, template)) {
                found.extend(
                    from_spec(survey, pool, spec)
                        .filter(|new| found.iter().all(|t| t.instance_type != new.instance_type)),
                );
            }
        }
        for spec in specs() {
            found
                .iter_mut()
                .filter(|template| applies(spec, template))
                .for_each(|t| overwrite(&mut t.shape, &spec.overrides));
        }
        found.sort_by(|a, b| a.instance_type.cmp(&b.instance_type));
        all.extend(found);
    }
    all
}

fn applies(spec: &PoolSpec, template: &NodeTemplate) -> bool {
    spec.instance_type.as_ref().is_none_or(|only| *only == template.instance_type)
}

fn from_sample(pool: &Text, sample: Sample, source: ShapeSource, nodes: usize) -> NodeTemplate {
    let (instance_type, shape) = (sample.instance_type.clone(), sample.shape.clone());
    NodeTemplate { pool: pool.clone(), instance_type, source, nodes, sample: Some(sample), shape }
}

fn from_spec(survey: &Survey, pool: &Text, spec: &PoolSpec) -> Option<NodeTemplate> {
    let mut shape = NodeShape::default();
    if let Some(karpenter) = survey.cluster.karpenter_pools.get(&Key::new("", pool)) {
        shape.labels = karpenter.labels.clone();
        shape.taints = karpenter.taints.clone();
    }
    shape.labels =
        Labels::from_iter(spec.instance_type.clone().map(|name| (INSTANCE_TYPE.into(), name))).with(&shape.labels);
    overwrite(&mut shape, spec.scale_from_zero.as_ref()?);
    let instance_type =
        spec.instance_type.as_ref().or(shape.labels.get(INSTANCE_TYPE)).cloned().unwrap_or("unknown".into());
    Some(NodeTemplate { pool: pool.clone(), instance_type, source: ShapeSource::Spec, nodes: 0, sample: None, shape })
}

fn overwrite(shape: &mut NodeShape, with: &NodeShape) {
    let stated = |own, new| if new == 0 { own } else { new };
    shape.labels = shape.labels.with(&with.labels);
    shape.taints.retain(|own| !with.taints.iter().any(|new| (&new.key, new.effect) == (&own.key, own.effect)));
    shape.taints.extend(with.taints.iter().cloned());
    shape.allocatable.merge(&with.allocatable, stated);
    shape.static_pods.merge(&with.static_pods, stated);
    shape.devices.extend(with.devices.clone());
}

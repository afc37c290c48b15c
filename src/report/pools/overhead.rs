//! Which DaemonSets come to a new node, and what they leave of it.

use std::{cmp::Reverse, collections::BTreeMap};

use serde::Serialize;

use super::{
    karpenter,
    templates::{TypeTemplate, templates},
};
use crate::{
    history::AnalysisMemory,
    kubernetes::node_matching::mismatch,
    model::*,
    predict::{ClusterIndex, DaemonSetInfo, Inputs, NextPod},
    report::requests::Requests,
};

/// A DaemonSet as far as new nodes are concerned.
pub struct DaemonSetSize {
    pub key: Key,
    /// The controller's, without gates: held-back pods will come too.
    placement: Placement,
    /// With what admission adds.
    node_selector: Labels,
    planning: Resources,
}

impl DaemonSetSize {
    pub fn of(daemonset: &DaemonSetInfo, next: &NextPod) -> DaemonSetSize {
        // Once a new template has rolled out, none of today's pods is left to observe.
        let observed = if next.is_of_new_template { None } else { daemonset.newest_pod(|pod| pod.is_running()) };
        DaemonSetSize {
            key: daemonset.key.clone(),
            placement: daemonset.placement.ungated(),
            node_selector: next.spec.placement.node_selector.clone(),
            planning: Requests::new(&daemonset.template, next, observed.map(|pod| &pod.pod.info.request)).planning,
        }
    }

    pub fn of_all(inputs: &Inputs, index: &ClusterIndex) -> Vec<DaemonSetSize> {
        let daemonsets = inputs.cluster.active_daemonsets().map(|ds| inputs.daemonset(index, ds));
        daemonsets.map(|daemonset| DaemonSetSize::of(&daemonset, &inputs.next_pod(&daemonset))).collect()
    }

    fn lands_on(&self, node: &Node) -> bool {
        mismatch(&self.placement, node).is_none()
            && self.node_selector.iter().all(|(key, value)| node.labels.has(key, value))
    }
}

/// One instance type of one pool.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Pool {
    pub nodepool: Text,
    pub instance_type: Text,
    pub source: TemplateSource,
    pub nodes: usize,
    pub sample_node: Option<Text>,
    pub labels: Labels,
    pub taints: Vec<Taint>,
    pub allocatable: Resources,
    pub devices: BTreeMap<Text, u64>,
    pub static_pods: Resources,
    /// Largest first.
    pub daemonsets: Vec<DaemonSetShare>,
    /// What DaemonSets and static pods take.
    pub overhead: Resources,
    pub room: Resources,
    pub fits: bool,
    /// The template before overrides, if it came from a real node.
    #[serde(skip)]
    pub sample: Option<NodeSample>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct DaemonSetShare {
    pub daemonset: Key,
    pub request: Resources,
    /// Labels that it needs and that the pool's Karpenter NodePool does not declare.
    pub undeclared_labels: Vec<Text>,
}

/// Sorted by pool, then instance type. Samples of nodes are noted in `memory`.
pub fn pools(inputs: &Inputs, index: &ClusterIndex, sizes: &[DaemonSetSize], memory: &mut AnalysisMemory) -> Vec<Pool> {
    let with_daemonsets = |template: TypeTemplate| {
        let karpenter = inputs.cluster.karpenter_pools.named(&template.pool);
        Pool::new(template, sizes, karpenter)
    };
    let templates = templates(inputs.cluster, index, inputs.history.last_analysis(), &inputs.clock, memory);
    templates.into_iter().map(with_daemonsets).collect()
}

impl Pool {
    fn new(of_type: TypeTemplate, sizes: &[DaemonSetSize], karpenter: Option<&KarpenterPool>) -> Pool {
        let NodeTemplate { labels, taints, allocatable, devices, static_pods } = of_type.template;
        let node = Node::planned(&labels, &taints);
        let karpenters_node = karpenter.map(|pool| karpenter::expected_node(pool, &labels));
        let mut daemonsets = Vec::new();
        for size in sizes.iter().filter(|size| size.lands_on(&node)) {
            let undeclared_labels = match &karpenters_node {
                Some(expected) => karpenter::undeclared_labels(&size.placement, &node, expected),
                None => Vec::new(),
            };
            daemonsets.push(DaemonSetShare {
                daemonset: size.key.clone(),
                request: size.planning.clone(),
                undeclared_labels,
            });
        }
        daemonsets.sort_by_key(|share| Reverse((share.request.cpu, share.request.memory)));
        let overhead: Resources = daemonsets.iter().map(|share| &share.request).chain([&static_pods]).sum();
        let room = &allocatable - &overhead;
        Pool {
            nodepool: of_type.pool,
            instance_type: of_type.instance_type,
            source: of_type.source,
            nodes: of_type.nodes,
            sample_node: of_type.sample.as_ref().map(|sample| sample.node.clone()),
            fits: allocatable.holds(&overhead),
            labels,
            taints,
            allocatable,
            devices,
            static_pods,
            daemonsets,
            overhead: overhead.only(&room),
            room,
            sample: of_type.sample,
        }
    }

    /// The overhead as a share of allocatable.
    pub fn share(&self, resource: &str) -> Option<f64> {
        let allocatable = self.allocatable.get(resource);
        if allocatable > 0 { Some(self.overhead.get(resource) as f64 / allocatable as f64) } else { None }
    }
}

//! Works out which DaemonSets run on a new node, and how much of the node they leave for workloads.

use std::{cmp::Reverse, collections::BTreeMap};

use serde::Serialize;

use super::{
    autoscalers::{Autoscaler, autoscaler_of, keeps_node},
    contention::{PortConflict, UnmetClaim, allocate_devices, port_conflicts},
    karpenter,
    size::DaemonSetSize,
    templates::{TypeTemplate, of_new_type, templates},
};
use crate::{
    history::AnalysisMemory,
    kubernetes::{
        dra::{Claims, Inventory, Objection},
        releases::Release,
    },
    model::*,
    predict::{ClusterIndex, Inputs},
};

/// The figures for a new node of one instance type in one pool.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Pool {
    pub nodepool: Text,
    pub instance_type: Text,
    pub source: TemplateSource,
    pub nodes: usize,
    pub sample_node: Option<Text>,
    pub labels: Labels,
    pub taints: Vec<Taint>,
    /// `None` for a Karpenter NodePool that has no nodes and no stated size. `room` and `fits` are then `None` too.
    pub allocatable: Option<Resources>,
    pub devices: BTreeMap<Text, u64>,
    #[serde(skip)]
    pub device_details: Vec<Device>,
    pub static_pods: Resources,
    /// The DaemonSets that run or may run on the node, largest request first.
    pub daemonsets: Vec<DaemonSetShare>,
    /// The total request of the DaemonSets and static pods.
    pub overhead: Resources,
    /// Allocatable minus `overhead`.
    pub room: Option<Resources>,
    pub devices_left: BTreeMap<Text, u64>,
    /// Whether the node can hold its DaemonSets. `None` if the node's size is not known, or if the answer depends on
    /// which labels it gets.
    pub fits: Option<bool>,
    /// The overhead alone is above the utilization at which Cluster Autoscaler keeps a node.
    pub is_never_scaled_down: bool,
    /// How many of the nodes are healthy and run no workload. Control plane nodes do not count.
    pub idle_nodes: usize,
    pub port_conflicts: Vec<PortConflict>,
    pub unmet_claims: Vec<UnmetClaim>,
    /// The template before overrides, if it came from a real node.
    #[serde(skip)]
    pub sample: Option<NodeSample>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct DaemonSetShare {
    pub daemonset: Key,
    pub request: Resources,
    /// Labels that the DaemonSet selects and that the pool's Karpenter NodePool does not declare.
    pub undeclared_labels: Vec<Text>,
    /// Labels that the DaemonSet selects and that only some of the pool's new nodes will have.
    pub depends_on_labels: Vec<Text>,
}

/// Returns every pool's figures, sorted by pool and then instance type. Samples of nodes are stored in `memory`.
pub fn pools(inputs: &Inputs, index: &ClusterIndex, sizes: &[DaemonSetSize], memory: &mut AnalysisMemory) -> Vec<Pool> {
    let templates = templates(inputs.cluster, index, inputs.history.last_analysis(), &inputs.clock, memory);
    let candidates = Candidates::new(inputs, index, sizes);
    templates.into_iter().map(|template| candidates.pool_for(template)).collect()
}

/// Returns the figures for a hypothetical node with this allocatable in the pool `name`, if that pool exists.
pub fn with_size(
    inputs: &Inputs,
    index: &ClusterIndex,
    sizes: &[DaemonSetSize],
    name: &str,
    allocatable: &Resources,
) -> Option<Pool> {
    let memory = &mut AnalysisMemory::default();
    let mut known = templates(inputs.cluster, index, inputs.history.last_analysis(), &inputs.clock, memory);
    known.retain(|template| template.pool == name);
    let mut tried =
        of_new_type(&known.first()?.pool, "custom".into(), &known, inputs.cluster.karpenter_pools.named(name));
    tried.template.allocatable.merge(allocatable, |inherited, given| if given == 0 { inherited } else { given });
    tried.has_open_labels = known.iter().all(|template| template.has_open_labels);
    Some(Candidates::new(inputs, index, sizes).pool_for(tried))
}

/// All DaemonSets that might run on a new node, prepared once for all pools.
struct Candidates<'a> {
    cluster: &'a Cluster,
    release: Release,
    scale_down_threshold: f64,
    sizes: &'a [DaemonSetSize],
    /// Each DaemonSet's DRA claims, with the doubt about them that applies on every node, if there is one.
    claims: HashMap<&'a Key, (Claims<'a>, Option<Objection<'a>>)>,
}

impl<'a> Candidates<'a> {
    fn new(inputs: &'a Inputs, index: &ClusterIndex, sizes: &'a [DaemonSetSize]) -> Self {
        let (cluster, mut claims) = (inputs.cluster, HashMap::default());
        for size in sizes {
            if let Some(own) = Claims::of(&size.next.pod, cluster, index.release()) {
                let doubt = own.doubt_about_shared(&Inventory::of(cluster).shared_devices());
                claims.insert(&size.key, (own, doubt));
            }
        }
        Candidates {
            cluster,
            release: index.release(),
            scale_down_threshold: inputs.settings.scale_down_threshold,
            sizes,
            claims,
        }
    }

    /// Computes the figures for a new node that is built from `of_type`.
    fn pool_for(&self, of_type: TypeTemplate) -> Pool {
        let template = of_type.template;
        let node =
            Node { allocatable: template.allocatable.clone(), ..Node::planned(&template.labels, &template.taints) };
        let karpenter = self.cluster.karpenter_pools.named(&of_type.pool);
        let karpenters_node = karpenter.map(|pool| karpenter::expected_node(pool, &template.labels));
        let open_pool = if of_type.has_open_labels { karpenter } else { None };
        let possible_node = Node::planned(&of_type.possible_labels.with(&template.labels), &template.taints);
        let (mut daemonsets, mut certain) = (Vec::new(), Vec::new());
        for size in self.sizes {
            let mut share = self.share(size, &node);
            if size.lands_on(&node) {
                certain.push(size);
                if let Some(expected) = &karpenters_node {
                    share.undeclared_labels = karpenter::undeclared_labels(&size.placement, &node, expected);
                }
            } else if size.lands_on(&possible_node)
                || open_pool.is_some_and(|pool| karpenter::is_compatible(pool, &node.labels, &size.placement))
            {
                share.depends_on_labels =
                    karpenter::selected_labels(&size.placement, |key| node.labels.get(key).is_none());
                if share.depends_on_labels.is_empty() {
                    continue;
                }
            } else {
                continue;
            }
            daemonsets.push(share);
        }
        daemonsets.sort_by_key(|share| Reverse((share.request.cpu, share.request.memory)));

        let overhead: Resources = daemonsets.iter().map(|share| &share.request).chain([&template.static_pods]).sum();
        let allocatable =
            if of_type.source == TemplateSource::NodePool { None } else { Some(template.allocatable.clone()) };
        let room = allocatable.as_ref().map(|allocatable| allocatable - &overhead);
        let (devices_left, mut unmet_claims) = self.devices(&node, &template, &certain);
        if of_type.sample.is_none() && template.devices.is_empty() {
            for claim in &mut unmet_claims {
                (claim.is_certain, claim.why) = (false, "nothing tells which devices such a node has".into());
            }
        }
        let has_its_devices = unmet_claims.iter().all(|claim| !claim.is_certain);
        let of_certain = daemonsets.iter().filter(|share| share.depends_on_labels.is_empty());
        let least: Resources = of_certain.map(|share| &share.request).chain([&template.static_pods]).sum();
        let fits = match &allocatable {
            Some(allocatable) if !allocatable.holds(&least) || !has_its_devices => Some(false),
            Some(allocatable) if allocatable.holds(&overhead) => Some(true),
            _ => None,
        };
        let share = |resource| Some(least.get(resource) as f64 / allocatable.as_ref()?.get(resource).max(1) as f64);
        let is_never_scaled_down = autoscaler_of(&template.labels, karpenter) == Some(Autoscaler::ClusterAutoscaler)
            && [CPU, MEMORY]
                .into_iter()
                .filter_map(share)
                .any(|utilization| keeps_node(&template, utilization, self.scale_down_threshold, self.release));
        Pool {
            is_never_scaled_down,
            idle_nodes: of_type.idle_nodes,
            nodepool: of_type.pool,
            instance_type: of_type.instance_type,
            source: of_type.source,
            nodes: of_type.nodes,
            sample_node: of_type.sample.as_ref().map(|sample| sample.node.clone()),
            labels: template.labels,
            taints: template.taints,
            fits,
            allocatable,
            devices: template.devices,
            device_details: template.device_details,
            static_pods: template.static_pods,
            daemonsets,
            overhead: overhead.only(room.as_ref().unwrap_or(&overhead)),
            room,
            devices_left,
            port_conflicts: port_conflicts(&certain),
            unmet_claims,
            sample: of_type.sample,
        }
    }

    /// The DaemonSet's request on `node`. An extended resource that DRA supplies is counted as devices, and not here.
    fn share(&self, size: &DaemonSetSize, node: &Node) -> DaemonSetShare {
        let mut request = size.request_on(node);
        let of_devices = self.claims.get(&size.key).into_iter().flat_map(|(claims, _)| claims.extended_resources());
        for resource in of_devices.filter(|resource| node.allocatable.get(resource) == 0) {
            request.set(resource, 0);
        }
        DaemonSetShare { daemonset: size.key.clone(), request, undeclared_labels: vec![], depends_on_labels: vec![] }
    }

    fn devices(
        &self,
        node: &Node,
        template: &NodeTemplate,
        sizes: &[&DaemonSetSize],
    ) -> (BTreeMap<Text, u64>, Vec<UnmetClaim>) {
        let (mut claimants, mut doubted) = (Vec::new(), Vec::new());
        for size in sizes {
            match self.claims.get(&size.key) {
                Some((claims, None)) => claimants.push((*size, claims)),
                Some((_, Some(doubt))) => {
                    doubted.push(UnmetClaim { daemonset: size.key.clone(), is_certain: false, why: doubt.to_string() })
                }
                None => {}
            }
        }
        let (left, unmet) = allocate_devices(node, template, claimants);
        (left, [unmet, doubted].concat())
    }
}

impl Pool {
    /// The overhead as a share of allocatable.
    pub fn share(&self, resource: &str) -> Option<f64> {
        let allocatable = self.allocatable.as_ref()?.get(resource);
        if allocatable > 0 { Some(self.overhead.get(resource) as f64 / allocatable as f64) } else { None }
    }

    /// The larger of the shares of CPU and memory.
    pub fn largest_share(&self) -> Option<f64> {
        Some(self.share(CPU)?.max(self.share(MEMORY)?))
    }

    pub fn may_be_too_small(&self) -> bool {
        self.room.is_some() && self.fits.is_none()
    }

    pub fn is_too_small(&self) -> bool {
        self.fits == Some(false)
    }

    /// Describes what a new node lacks, such as "120m CPU, devices for kube-system/dcgm".
    pub fn lacking(&self) -> String {
        let resources =
            self.room.iter().flat_map(|room| room.shortfalls(&self.overhead)).map(|amount| amount.to_string());
        let unmet = self.unmet_claims.iter().filter(|claim| claim.is_certain);
        all_of(resources.chain(unmet.map(|claim| format!("devices for {}", claim.daemonset))))
    }
}

#[cfg(test)]
mod tests;

//! What Karpenter and Cluster Autoscaler would take a pool's overhead to be. These are estimates: they follow the
//! autoscalers' defaults, and cannot see their flags or caches.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{
    Pool,
    autoscalers::{Autoscaler, Cloud, allocatable_from_zero, autoscaler_of, cloud_of},
    karpenter::is_compatible,
};
use crate::{kubernetes::admission::defaults::copy_limits_to_requests, model::*, predict::DaemonSetInfo};

#[derive(Clone, Debug, Serialize)]
pub struct AutoscalerEstimate {
    pub autoscaler: &'static str,
    /// The request that the autoscaler counts for each DaemonSet. DaemonSets that it ignores are absent.
    pub daemonsets: BTreeMap<Key, Resources>,
    pub overhead: Resources,
    pub room: Option<Resources>,
}

/// Returns the estimates for the autoscaler that may manage the pool. `daemonsets` are all of the cluster's DaemonSets.
pub fn estimates(
    cluster: &Cluster,
    pool: &Pool,
    daemonsets: &BTreeMap<&Key, DaemonSetInfo>,
) -> Vec<AutoscalerEstimate> {
    let coming =
        Vec::from_iter(pool.daemonsets.iter().filter_map(|share| Some((share, daemonsets.get(&share.daemonset)?))));
    let node_pool = cluster.karpenter_pools.named(&pool.nodepool);
    match autoscaler_of(&pool.labels, node_pool) {
        Some(Autoscaler::Karpenter) => {
            let declared = coming.iter().filter(|(share, _)| share.undeclared_labels.is_empty());
            let charged = charged_by_karpenter(declared.map(|(_, daemonset)| *daemonset));
            let compatible = |node_pool| {
                charged_by_karpenter(
                    daemonsets
                        .values()
                        .filter(|daemonset| is_compatible(node_pool, &Labels::default(), &daemonset.placement)),
                )
            };
            let earlier = node_pool.map(compatible).filter(|earlier| *earlier != charged);
            let all = [Some(("Karpenter", charged)), earlier.map(|earlier| ("Karpenter before 1.14", earlier))];
            let none = Resources::default();
            all.into_iter()
                .flatten()
                .map(|(name, charged)| estimate(name, charged, &none, pool.allocatable.as_ref()))
                .collect()
        }
        Some(Autoscaler::ClusterAutoscaler) => {
            of_cluster_autoscaler(cluster, pool, &Vec::from_iter(coming.iter().map(|(_, daemonset)| *daemonset)))
        }
        None => Vec::new(),
    }
}

fn estimate(
    autoscaler: &'static str,
    daemonsets: BTreeMap<Key, Resources>,
    static_pods: &Resources,
    allocatable: Option<&Resources>,
) -> AutoscalerEstimate {
    let overhead: Resources = daemonsets.values().chain([static_pods]).sum();
    AutoscalerEstimate {
        autoscaler,
        room: allocatable.map(|allocatable| allocatable - &overhead),
        overhead,
        daemonsets,
    }
}

fn of_cluster_autoscaler(cluster: &Cluster, pool: &Pool, coming: &[&DaemonSetInfo]) -> Vec<AutoscalerEstimate> {
    let mut all = Vec::new();
    if pool.source == TemplateSource::Live
        && let Some(node) = &pool.sample_node
    {
        let seen = coming.iter().filter_map(|ds| Some((ds.key.clone(), request_by_live_node(ds, node)?))).collect();
        all.push(estimate("Cluster Autoscaler (live node)", seen, &pool.static_pods, pool.allocatable.as_ref()));
    }

    let cloud = cloud_of(&pool.labels);
    // GKE's Dataplane V2 runs anetd in place of kube-proxy.
    let has_dataplane_v2 =
        cloud == Some(Cloud::Google) && cluster.daemonsets.contains_key(&Key::new("kube-system", "anetd"));
    let kube_proxy =
        if cloud.is_some() && !has_dataplane_v2 { Resources::new(100, 0, 1) } else { Resources::default() };
    let sample = pool.sample_node.as_ref().and_then(|name| cluster.node(name));
    let allocatable = pool.allocatable.as_ref().map(|real| allocatable_from_zero(cloud, real, sample));
    let templates = coming.iter().map(|ds| (ds.key.clone(), ds.template.spec.resources.request())).collect();
    all.push(estimate("Cluster Autoscaler (from zero)", templates, &kube_proxy, allocatable.as_ref()));
    all
}

/// The requests that Karpenter counts. By default it leaves out a DaemonSet that has a DRA claim.
fn charged_by_karpenter<'a>(daemonsets: impl Iterator<Item = &'a DaemonSetInfo<'a>>) -> BTreeMap<Key, Resources> {
    let has_claim = |template: &Template| {
        !template.spec.constraints.claim_templates.is_empty() || template.unmodelled.contains(&NAMED_DRA_CLAIM)
    };
    let counted = daemonsets.filter(|daemonset| !has_claim(&daemonset.template));
    counted.map(|daemonset| (daemonset.key.clone(), request_by_karpenter(daemonset))).collect()
}

/// Karpenter uses the request of the newest pod, or that of the template if there is no pod.
fn request_by_karpenter(daemonset: &DaemonSetInfo) -> Resources {
    if let Some(newest) = daemonset.newest_pod(|_| true) {
        return newest.info.request.clone();
    }
    let mut defaulted = daemonset.template.spec.resources.clone();
    copy_limits_to_requests(&mut defaulted);
    defaulted.request()
}

/// Cluster Autoscaler copies the pods of a live node. From 1.33 it also adds a missing pod that is
/// `system-node-critical`. We assume that its release is the same as the cluster's.
fn request_by_live_node(daemonset: &DaemonSetInfo, node: &Text) -> Option<Resources> {
    let template = &daemonset.template.spec;
    let is_forced =
        &*template.priority_class == NODE_CRITICAL && !template.never_preempts() && daemonset.release.0 >= 33;
    match daemonset.pods.iter().find(|pod| pod.node == *node && pod.bound && pod.is_live()) {
        Some(pod) => Some(pod.info.request.clone()),
        None if is_forced => Some(template.resources.request()),
        None => None,
    }
}

//! What Karpenter and Cluster Autoscaler would take a pool's overhead to be. These are estimates: they follow the
//! autoscalers' defaults, and cannot see their flags or caches.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{Pool, imagined};
use crate::{
    analysis::{subject::Subject, survey::Survey},
    model::*,
    scheduling::{admission::copy_limits_to_requests, eligibility::mismatch},
};

#[derive(Clone, Debug, Serialize)]
pub struct Belief {
    pub autoscaler: &'static str,
    /// Those that it leaves out are absent.
    pub daemonsets: BTreeMap<Key, Resources>,
    pub overhead: Resources,
    pub room: Resources,
}

/// Labels that Karpenter expects on any node, declared or not.
fn is_well_known(key: &str) -> bool {
    let domain = key.split_once('/').map_or("", |(domain, _)| domain);
    matches!(
        key,
        "kubernetes.io/os"
            | "kubernetes.io/arch"
            | "node.kubernetes.io/instance-type"
            | "node.kubernetes.io/windows-build"
    ) || matches!(domain, "beta.kubernetes.io" | "failure-domain.beta.kubernetes.io" | "eks.amazonaws.com")
        || domain.starts_with("karpenter.")
        || domain.starts_with("topology.")
}

/// The node as Karpenter pictures it, if a NodePool of that name exists.
pub fn karpenter_node(survey: &Survey, pool: &Text, labels: &Labels) -> Option<Node> {
    let known = survey.cluster.karpenter_pools.get(&Key::new("", pool))?;
    let visible = labels.filtered(|key| is_well_known(key) || known.declared.iter().any(|declared| &**declared == key));
    Some(imagined(&visible.with(&known.labels), &known.taints))
}

/// The labels for want of which Karpenter thinks that the DaemonSet will not run on the `real` node.
pub fn undeclared(placement: &Placement, real: &Node, pictured: &Node) -> Vec<Text> {
    if mismatch(placement, pictured).is_none() {
        return vec![];
    }
    let selected = placement.node_selector.iter().map(|(key, _)| key).chain(placement.requirements().map(|r| &r.key));
    let mut keys: Vec<_> =
        selected.filter(|key| real.labels.get(key).is_some() && pictured.labels.get(key).is_none()).cloned().collect();
    keys.sort();
    keys.dedup();
    keys
}

pub fn beliefs(survey: &Survey, pool: &Pool) -> Vec<Belief> {
    let (mut karpenter, mut from_live, mut from_zero) = (BTreeMap::new(), BTreeMap::new(), BTreeMap::new());
    let sample = pool.sample_node.as_ref().filter(|_| pool.source == ShapeSource::Live);
    for share in &pool.daemonsets {
        let Some(ds) = survey.cluster.daemonsets.get(&share.daemonset) else { continue };
        let subject = Subject::new(survey, ds);
        let written = ds.template.spec.request();
        if share.undeclared_labels.is_empty() {
            let mut defaulted = ds.template.spec.clone();
            copy_limits_to_requests(&mut defaulted);
            let newest = subject.newest(|_| true).map(|member| member.pod.shape.request.clone());
            karpenter.insert(ds.key.clone(), newest.unwrap_or_else(|| defaulted.request()));
        }
        let on_sample = subject.members.iter().find(|m| Some(&m.pod.node) == sample && m.pod.bound && m.pod.is_live());
        let forced = (&*ds.template.priority_class == NODE_CRITICAL).then(|| written.clone());
        from_live
            .extend(on_sample.map(|m| m.pod.shape.request.clone()).or(forced).map(|request| (ds.key.clone(), request)));
        from_zero.insert(ds.key.clone(), written);
    }
    let belief = |autoscaler, daemonsets: BTreeMap<Key, Resources>, static_pods: Option<&Resources>| {
        let overhead: Resources = daemonsets.values().chain(static_pods).sum();
        Belief { autoscaler, room: &pool.allocatable - &overhead, overhead, daemonsets }
    };
    let mut all = vec![belief("Karpenter", karpenter, None)];
    all.extend(sample.map(|_| belief("Cluster Autoscaler (live node)", from_live, Some(&pool.static_pods))));
    all.push(belief("Cluster Autoscaler (from zero)", from_zero, None));
    all
}

//! Infers from node labels which autoscaler may manage a pool, and models how Cluster Autoscaler sees its nodes.

use std::ops::RangeInclusive;

use crate::{kubernetes::releases::Release, model::*};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Autoscaler {
    Karpenter,
    ClusterAutoscaler,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Cloud {
    Aws,
    Azure,
    Google,
}

fn has_label_under(labels: &Labels, prefixes: &[&str]) -> bool {
    labels.iter().any(|(key, _)| prefixes.iter().any(|prefix| key.starts_with(prefix)))
}

/// Returns `None` for a static NodePool, for control plane nodes, and for CAST AI's nodes, whose rules are not public.
pub(super) fn autoscaler_of(labels: &Labels, node_pool: Option<&KarpenterPool>) -> Option<Autoscaler> {
    let is_of_cast_ai = has_label_under(labels, &["scheduling.cast.ai/", "provisioner.cast.ai/"]);
    if node_pool.is_some_and(|pool| pool.is_static) || is_of_cast_ai || is_control_plane(labels) {
        None
    } else if node_pool.is_some()
        || has_label_under(labels, &["karpenter.sh/nodepool", "karpenter.sh/provisioner-name"])
    {
        Some(Autoscaler::Karpenter)
    } else {
        Some(Autoscaler::ClusterAutoscaler)
    }
}

pub(super) fn cloud_of(labels: &Labels) -> Option<Cloud> {
    let clouds: [(Cloud, &[&str]); 3] = [
        (
            Cloud::Aws,
            &[
                "eks.amazonaws.com/",
                "alpha.eksctl.io/",
                "topology.k8s.aws/",
                "topology.ebs.csi.aws.com/",
                "k8s.io/cloud-provider-aws",
            ],
        ),
        (Cloud::Azure, &["kubernetes.azure.com/", "agentpool", "topology.disk.csi.azure.com/"]),
        (Cloud::Google, &["cloud.google.com/", "topology.gke.io/"]),
    ];
    clouds.into_iter().find(|(_, prefixes)| has_label_under(labels, prefixes)).map(|(cloud, _)| cloud)
}

/// The allocatable that Cluster Autoscaler assumes when it scales a node group from zero. On AWS and Azure that is the
/// whole machine, with nothing reserved.
///
/// Mirrors `buildNodeFromTemplate` of those two providers.
pub(super) fn allocatable_from_zero(cloud: Option<Cloud>, real: &Resources, sample: Option<&Node>) -> Resources {
    let mut believed = real.clone();
    if cloud.is_some() {
        believed.set(PODS, 110);
    }
    if matches!(cloud, Some(Cloud::Aws | Cloud::Azure)) {
        // We estimate the machine's nominal size. The kubelet reserves part of one core and up to a third of the
        // memory, and the kernel hides a few percent from capacity. So nominal memory is at most 1/8 above capacity, or
        // 1/2 above allocatable.
        let (cpu, memory, hidden_part) = match sample {
            Some(node) => (node.cpu_capacity.max(real.cpu), node.memory_capacity.max(real.memory), 8),
            None => (real.cpu.saturating_add(999) / 1000 * 1000, real.memory, 2),
        };
        believed.set(CPU, cpu);
        believed.set(MEMORY, nominal_memory(cpu, memory..=memory.saturating_add(memory / hidden_part)));
    }
    believed
}

/// Returns the likely nominal memory within `possible`, or else its lower end. Most instance types have a power of two
/// per core: 4 cores with a capacity of 15700Mi are taken to have 16Gi.
fn nominal_memory(cpu: i64, possible: RangeInclusive<i64>) -> i64 {
    let mut sizes = (0..8).map(|doublings| (cpu / 1000).saturating_mul((256 * MI) << doublings));
    sizes.find(|size| possible.contains(size)).unwrap_or(*possible.start())
}

/// Returns the names of the resources that are GPUs or similar accelerators.
pub fn accelerators(allocatable: &Resources) -> Vec<&str> {
    let is_accelerator =
        |name: &str| ["/gpu", "/mig-", "/neuron", "/tpu", "/gaudi"].iter().any(|part| name.contains(part));
    allocatable.iter().filter(|amount| amount.1 > 0 && is_accelerator(amount.0)).map(|amount| amount.0).collect()
}

/// Whether a CPU or memory utilization of `share` stops Cluster Autoscaler from removing the node. We assume that its
/// release is the same as the cluster's.
///
/// Mirrors `core/scaledown/eligibility` and `simulator/utilization`.
pub(super) fn keeps_node(template: &NodeTemplate, share: f64, threshold: f64, Release(minor): Release) -> bool {
    // On a node with GPUs or DRA devices, only their utilization counts.
    let has_gpu = !accelerators(&template.allocatable).is_empty();
    let is_above = share > threshold || (share == threshold && minor < 35);
    is_above && threshold < 1.0 && !has_gpu && template.devices.is_empty()
}

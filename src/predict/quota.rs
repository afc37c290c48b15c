//! Predicts how many of a DaemonSet's pods the ResourceQuotas of its namespace can hold.
//!
//! A quota is shared by all nodes, and the controller picks nodes at random. So we can predict how many pods are
//! refused, but not on which nodes. We assign the refusals to nodes without a pod first, and then to the last by name.

use std::sync::Arc;

use super::{DaemonSetInfo, DaemonSetNode, NextPod};
use crate::{kubernetes::admission::quota, model::*};

#[derive(Default)]
pub struct QuotaOutcome<'a> {
    pub refused_nodes: HashSet<&'a Text>,
    /// A message for each quota entry that would refuse pods.
    pub shortages: Vec<String>,
}

pub fn check_quotas<'a>(quotas: &Table<Quota>, daemonset: &DaemonSetInfo<'a>, next: &NextPod) -> QuotaOutcome<'a> {
    let mut outcome = QuotaOutcome::default();
    for quota in quotas.in_namespace(&daemonset.key.namespace) {
        if !quota::matches_scopes(quota, &next.spec) {
            continue;
        }
        if let Some(omission) = quota::omission(quota, &next.spec.resources) {
            outcome.refused_nodes.extend(daemonset.nodes.iter().map(|node| node.name()));
            outcome.shortages.push(omission);
        }
        for (entry, hard) in &quota.hard {
            let each = quota::usage(quota, entry, &next.spec);
            if each.0 == 0 {
                continue;
            }
            let used = quota.used.get(entry).copied().unwrap_or_default();
            let refused = refused_nodes(daemonset, next, hard.0 - used.0, |spec| quota::usage(quota, entry, spec).0);
            if !refused.is_empty() {
                outcome.shortages.push(format!(
                    "ResourceQuota {} is short of {entry} for {}: {used} of {hard} is used, and a pod takes {each}",
                    quota.key.name,
                    count(refused.len(), "pod"),
                ));
                outcome.refused_nodes.extend(refused);
            }
        }
    }
    outcome
}

/// Returns the nodes whose pod one quota entry, such as `requests.cpu`, would refuse. `unused` is what is left of the
/// entry, and `usage` gives what a pod takes of it.
fn refused_nodes<'a>(
    daemonset: &DaemonSetInfo<'a>,
    next: &NextPod,
    unused: i128,
    usage: impl Fn(&PodSpec) -> i128,
) -> Vec<&'a Text> {
    let mut usage_by_spec = HashMap::default();
    let mut usage = |spec: &Arc<PodSpec>| *usage_by_spec.entry(Arc::as_ptr(spec)).or_insert_with(|| usage(spec));
    let held_and_wanted = |node: &DaemonSetNode<'a>| {
        let held = node.own_pods.iter().filter(|pod| !pod.is_terminal()).map(|pod| usage(&pod.daemon.spec)).sum();
        (node.name(), held, usage(next.spec_on(node)))
    };
    let mut nodes: Vec<(_, i128, i128)> = daemonset.eligible_nodes().map(held_and_wanted).collect();
    nodes.sort_by_key(|(_, held, _)| *held == 0);
    let unused = unused + daemonset.unwanted_pods().iter().map(|(pod, _)| usage(&pod.daemon.spec)).sum::<i128>();

    let mut refused = Vec::new();
    if daemonset.strategy.surges() {
        // With `maxSurge`, an old pod releases its quota only after its successor has been admitted.
        let mut room = unused;
        for (node, held, each) in nodes {
            if room < each {
                refused.push(node);
            } else {
                room += held - each;
            }
        }
        return refused;
    }

    let mut first_wave = 0;
    if next.is_of_new_template {
        let mut shares: Vec<_> = nodes.iter().map(|(_, held, _)| *held).collect();
        shares.sort_unstable();
        first_wave = shares.iter().rev().take(daemonset.burst().max(1)).sum();
    }
    let mut room = unused + nodes.iter().map(|(_, held, _)| held).sum::<i128>();
    for (node, held, each) in nodes {
        // Without `maxSurge`, old pods release their quota first. But a single restart frees only that pod's quota, and
        // a rollout begins with only the quota of its first wave of pods.
        let cannot_begin = held > 0 && unused + held.max(first_wave) < each;
        if room < each || cannot_begin {
            refused.push(node);
        } else {
            room -= each;
        }
    }
    refused
}

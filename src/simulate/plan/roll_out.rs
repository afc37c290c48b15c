//! Applies the result of a DaemonSet's rollout or deletion to a copy of the cluster.

use super::victims::Victim;
use crate::{
    kubernetes::admission::quota,
    model::*,
    predict::{DaemonSetNode, Judge, NextPod},
};

/// Changes `cluster` to how this DaemonSet's rollout would leave it, so that the plan's next DaemonSet is judged on
/// that.
pub(super) fn roll_out(cluster: &mut Cluster, judge: &Judge) {
    let &Judge { daemonset, next, .. } = judge;
    cluster.put(Object::DaemonSet(DaemonSet::clone(daemonset)));
    for (pod, _) in daemonset.unwanted_pods() {
        cluster.remove_pod(&pod.node, &pod.key);
    }
    let mut quotas: Vec<Quota> = cluster.quotas.in_namespace(&daemonset.key.namespace).cloned().collect();
    for outcome in judge.outcomes() {
        let node = outcome.node;
        let is_left_alone = daemonset.strategy == Strategy::OnDelete && node.has_live_pod();
        if !node.needs_pod() || is_left_alone || outcome.verdict == Verdict::Blocked {
            continue;
        }
        for victim in judge.victims(outcome) {
            cluster.remove_pod(node.name(), &victim.key);
        }
        for old in node.own_pods {
            cluster.remove_pod(node.name(), &old.key);
            if !old.is_terminal() {
                charge(&mut quotas, &old.daemon.spec, -1);
            }
        }
        charge(&mut quotas, next.spec_on(node), 1);
        cluster.put(Object::Pod(running_on(node, daemonset, next)));
    }
    for quota in quotas {
        cluster.put(Object::Quota(quota));
    }
}

/// Adds the usage of `pods` pods with this spec to each quota. A negative number gives usage back.
fn charge(quotas: &mut [Quota], spec: &PodSpec, pods: i128) {
    for quota in quotas {
        let charged = |(entry, used): (&Text, &Quantity)| {
            (entry.clone(), Quantity(used.0 + pods * quota::usage(quota, entry, spec).0))
        };
        quota.used = quota.used.iter().map(charged).collect();
    }
}

/// The next pod as it was judged, bound to the node and running. It takes the old pod's name, so that the user
/// recognises it if a later DaemonSet of the plan preempts it.
fn running_on(node: &DaemonSetNode, ds: &DaemonSet, next: &NextPod) -> Pod {
    let key = match node.own_pods.first() {
        Some(predecessor) => predecessor.key.clone(),
        None => Key::new(&ds.key.namespace, &format!("{}-on-{}", ds.key.name, node.name())),
    };
    Pod { key, node: node.name().clone(), bound: true, phase: Phase::Running, ..next.pod_on(node).clone() }
}

/// Removes the DaemonSet and its pods, which frees their room, host ports and quota.
pub(super) fn delete(cluster: &mut Cluster, ds: &DaemonSet) {
    let mut quotas: Vec<Quota> = cluster.quotas.in_namespace(&ds.key.namespace).cloned().collect();
    for pod in cluster.pods().filter_map(Pod::as_daemon_pod).filter(|pod| pod.daemon.owner == ds.uid) {
        if !pod.is_terminal() {
            charge(&mut quotas, &pod.daemon.spec, -1);
        }
    }
    for quota in quotas {
        cluster.put(Object::Quota(quota));
    }
    cluster.remove_daemonset(&ds.key);
}

/// Subtracts the victims from their PodDisruptionBudgets, so that the plan's later DaemonSets see what is left.
pub(super) fn charge_budgets(cluster: &mut Cluster, victims: &[Victim]) {
    for key in victims.iter().flat_map(|victim| &victim.covered_by) {
        if let Some(budget) = cluster.disruption_budgets.get(key) {
            let allowed = (budget.allowed - 1).max(0);
            cluster.put(Object::DisruptionBudget(DisruptionBudget { allowed, ..budget.clone() }));
        }
    }
}

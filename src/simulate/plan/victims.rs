//! Describes the pods that the scheduler would preempt under a plan, and marks the disruptive ones.

use std::{cmp::Reverse, collections::BTreeMap};

use serde::Serialize;

use crate::{model::*, predict::ClusterIndex};

#[derive(Debug, Serialize)]
pub struct Victim {
    pub pod: Key,
    pub node: Text,
    /// The pod's DaemonSet, Deployment, StatefulSet or Job, or else the pod itself.
    pub workload: Key,
    /// The pod belongs to a DaemonSet, so its replacement is pinned to the same full node.
    pub of_daemonset: bool,
    /// A PodDisruptionBudget that covers this pod, and allows fewer disruptions than the plan has victims under it.
    pub breaks_budget: Option<Key>,
    #[serde(skip)]
    pub(super) covered_by: Vec<Key>,
}

impl Victim {
    pub fn is_disruptive(&self) -> bool {
        self.of_daemonset || self.breaks_budget.is_some()
    }
}

pub(super) fn of<'a>(cluster: &Cluster, index: &ClusterIndex, pods: impl IntoIterator<Item = &'a Pod>) -> Vec<Victim> {
    let daemonsets: HashMap<Uid, &Key> = cluster.daemonsets.values().map(|ds| (ds.uid, &ds.key)).collect();
    let mut drawn = HashMap::<&Key, i64>::default();
    let mut victims = Vec::new();
    for pod in pods {
        let mut covered_by = Vec::new();
        // A pod that is terminating or has not started is not healthy in the budget's status, so evicting it costs
        // nothing.
        for budget in index.scheduler.budgets_covering(pod).filter(|_| pod.is_live() && pod.is_running()) {
            *drawn.entry(&budget.key).or_default() += 1;
            covered_by.push(budget.key.clone());
        }
        let workload = match pod.owner().and_then(|owner| daemonsets.get(&owner)) {
            Some(daemonset) => Key::clone(daemonset),
            None => Key::new(&pod.key.namespace, pod.workload().map_or(&pod.key.name, |workload| &workload.name)),
        };
        let (key, node, of_daemonset) = (pod.key.clone(), pod.node.clone(), pod.daemon.is_some());
        victims.push(Victim { pod: key, node, workload, of_daemonset, breaks_budget: None, covered_by });
    }
    for victim in &mut victims {
        let is_overdrawn = |key: &&Key| drawn[*key] > cluster.disruption_budgets[*key].allowed;
        victim.breaks_budget = victim.covered_by.iter().find(is_overdrawn).cloned();
    }
    victims.sort_by(|a, b| (!a.is_disruptive(), &a.pod).cmp(&(!b.is_disruptive(), &b.pod)));
    victims
}

/// One entry for each workload, such as "shop/web ×8". Workloads with disruptive victims come first, and then those
/// with the most victims.
pub fn by_workload<'a>(victims: impl IntoIterator<Item = &'a Victim>) -> Vec<String> {
    let mut groups = BTreeMap::<&Key, (bool, usize)>::new();
    for victim in victims {
        let (matters, pods) = groups.entry(&victim.workload).or_default();
        *matters |= victim.is_disruptive();
        *pods += 1;
    }
    let mut groups: Vec<_> = groups.into_iter().collect();
    groups.sort_by_key(|(_, weight)| Reverse(*weight));
    let name = |(workload, (_, pods)): (&Key, _)| {
        if pods == 1 { workload.to_string() } else { format!("{workload} ×{pods}") }
    };
    groups.into_iter().map(name).collect()
}

pub(super) fn warnings(victims: &[Victim]) -> Vec<String> {
    let mut warnings = Vec::new();
    let mut budgets: Vec<&Key> = victims.iter().filter_map(|victim| victim.breaks_budget.as_ref()).collect();
    budgets.sort();
    budgets.dedup();
    if !budgets.is_empty() {
        let protected = by_workload(victims.iter().filter(|victim| victim.breaks_budget.is_some()));
        warnings.push(format!(
            "Evicting {} breaks the PodDisruptionBudget {}. Preemption does not wait for a budget.",
            some_of(protected, 5),
            some_of(budgets, 5)
        ));
    }
    let of_daemonsets = by_workload(victims.iter().filter(|victim| victim.of_daemonset));
    if !of_daemonsets.is_empty() {
        let names = some_of(of_daemonsets, 5);
        warnings.push(format!("It evicts pods of other DaemonSets, which cannot move to another node: {names}."));
    }
    warnings
}

//! What filters and preemption need to know beyond one node, indexed once for the whole cluster.
//!
//! Stands in for the snapshot in `pkg/scheduler/backend/cache`, and for the listers that plugins hold.

use super::node_info::NodeInfo;
use crate::{kubernetes::releases::Release, model::*};

/// A required anti-affinity term of a pod that is already on a node.
#[derive(Clone, Copy)]
pub(super) struct ExistingTerm<'a> {
    pub term: &'a PodAffinityTerm,
    pub pod: &'a Pod,
    pub node: &'a Node,
}

pub struct SchedulerCache<'a> {
    pub release: Release,
    pub(super) cluster: &'a Cluster,
    pub(super) anti_affinity: SelectorIndex<'a, ExistingTerm<'a>>,
    budgets_by_namespace: HashMap<&'a str, SelectorIndex<'a, &'a DisruptionBudget>>,
}

impl<'a> SchedulerCache<'a> {
    /// Indexes the PodDisruptionBudgets. The anti-affinity index starts empty: call [`Self::add_node`] for each node.
    pub fn new(cluster: &'a Cluster) -> Self {
        let mut budgets_by_namespace = HashMap::<&str, SelectorIndex<_>>::default();
        for budget in cluster.disruption_budgets.values() {
            if let Some(selector) = &budget.selector {
                budgets_by_namespace.entry(&budget.key.namespace).or_default().insert(selector, budget);
            }
        }
        SchedulerCache {
            release: Release::of(cluster),
            cluster,
            anti_affinity: SelectorIndex::default(),
            budgets_by_namespace,
        }
    }

    pub fn add_node(&mut self, info: &NodeInfo<'a>) {
        for &pod in info.pods_with_anti_affinity.iter().chain(&info.nominated) {
            for term in &pod.info.anti_affinity {
                self.anti_affinity.insert(&term.selector, ExistingTerm { term, pod, node: info.node });
            }
        }
    }

    /// Every pod that occupies a node.
    pub(super) fn bound_pods(&self) -> impl Iterator<Item = (&'a Node, &'a Pod)> + use<'a> {
        let entries = self.cluster.entries().filter_map(|entry| Some((entry.node.as_ref()?, &entry.pods)));
        entries.flat_map(|(node, pods)| pods.iter().filter(|pod| pod.occupies_node()).map(move |pod| (node, pod)))
    }

    /// The PodDisruptionBudgets that select the pod. As in the Eviction API, an empty selector covers every pod of the
    /// namespace.
    pub fn budgets_covering(&self, pod: &Pod) -> impl Iterator<Item = &'a DisruptionBudget> {
        let in_namespace = self.budgets_by_namespace.get(&*pod.key.namespace);
        in_namespace.into_iter().flat_map(|budgets| budgets.matching(&pod.labels))
    }
}

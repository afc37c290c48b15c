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
    pub(super) namespaces: &'a Table<Namespace>,
    pub(super) anti_affinity: SelectorIndex<'a, ExistingTerm<'a>>,
    budgets_by_namespace: HashMap<&'a str, SelectorIndex<'a, &'a DisruptionBudget>>,
}

impl<'a> SchedulerCache<'a> {
    /// Knows of no node and no budget until it is told.
    pub fn new(release: Release, namespaces: &'a Table<Namespace>) -> Self {
        SchedulerCache {
            release,
            namespaces,
            anti_affinity: SelectorIndex::default(),
            budgets_by_namespace: HashMap::default(),
        }
    }

    pub fn add_node(&mut self, info: &NodeInfo<'a>) {
        for &pod in info.pods_with_anti_affinity.iter().chain(&info.nominated) {
            for term in &pod.info.anti_affinity {
                self.anti_affinity.insert(&term.selector, ExistingTerm { term, pod, node: info.node });
            }
        }
    }

    pub fn add_budgets(&mut self, budgets: &'a Table<DisruptionBudget>) {
        // Preemption takes an empty selector to match nothing, unlike the Eviction API.
        for budget in budgets.values().filter(|budget| !budget.selector.0.is_empty()) {
            self.budgets_by_namespace.entry(&budget.key.namespace).or_default().insert(&budget.selector, budget);
        }
    }

    pub(super) fn budgets_matching(&self, pod: &Pod) -> impl Iterator<Item = &'a DisruptionBudget> {
        let in_namespace = self.budgets_by_namespace.get(&*pod.key.namespace);
        in_namespace.into_iter().flat_map(|budgets| budgets.matching(&pod.labels))
    }
}

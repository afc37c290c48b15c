//! Handles affinity and spread rules between a DaemonSet's own pods, under which no node can be judged by itself.

use super::{DaemonSetInfo, DaemonSetNode};
use crate::{kubernetes::scheduler::selects, model::*};

/// The topology keys of those `terms` that select the pod itself.
fn keys_selecting_itself<'a>(terms: &'a [PodAffinityTerm], pod: &Pod, cluster: &Cluster) -> Vec<&'a Text> {
    let own = terms.iter().filter(|term| selects(term, &pod.key.namespace, pod, &cluster.namespaces));
    own.map(|term| &term.topology_key).collect()
}

fn domains<'a>(daemonset: &DaemonSetInfo<'a>, key: &str) -> Vec<&'a Text> {
    daemonset.eligible_nodes().filter_map(|node| node.indexed.node.labels.get(key)).collect()
}

/// The topology domains that several eligible nodes share, although the pod's anti-affinity to its own kind allows only
/// one pod in each. Which node gets the pod is a race, so we choose the first node that asks.
pub(super) struct SharedDomains<'a> {
    keys: Vec<&'a Text>,
    /// The pairs of topology key and value that have been given to a node.
    taken: HashSet<(&'a Text, &'a Text)>,
}

impl<'a> SharedDomains<'a> {
    pub fn of(cluster: &Cluster, daemonset: &DaemonSetInfo<'a>, pod: &'a Pod) -> Option<Self> {
        let mut keys = keys_selecting_itself(&pod.info.anti_affinity, pod, cluster);
        keys.retain(|key| {
            let domains = domains(daemonset, key);
            domains.iter().collect::<HashSet<_>>().len() < domains.len()
        });
        if keys.is_empty() { None } else { Some(SharedDomains { keys, taken: HashSet::default() }) }
    }

    /// Gives the node its domains and returns true, unless an earlier node has taken one of them.
    pub fn take(&mut self, node: &DaemonSetNode<'a>) -> bool {
        let labels = &node.indexed.node.labels;
        let wanted: Vec<_> = self.keys.iter().filter_map(|key| Some((*key, labels.get(key)?))).collect();
        let is_free = wanted.iter().all(|domain| !self.taken.contains(domain));
        if is_free {
            self.taken.extend(wanted);
        }
        is_free
    }
}

/// Returns a doubt for each rule whose result depends on the order in which the DaemonSet's pods are scheduled. Such a
/// spread constraint is also relaxed in `spec`, so that it blocks no node.
pub(super) fn remove_races(spec: &mut PodSpec, pod: &Pod, cluster: &Cluster, daemonset: &DaemonSetInfo) -> Vec<String> {
    let mut doubts = Vec::new();
    for constraint in &mut spec.constraints.spread {
        if !constraint.honors_node_affinity && constraint.selector.matches(&pod.labels) {
            doubts.push(format!(
                "the spread of its own pods by {}, which depends on their order",
                constraint.topology_key
            ));
            constraint.max_skew = i64::MAX;
        }
    }
    let affinity = &spec.constraints.affinity;
    let keys = keys_selecting_itself(affinity, pod, cluster);
    let has_several_domains = |key: &&&Text| domains(daemonset, key).iter().collect::<HashSet<_>>().len() > 1;
    if keys.len() == affinity.len()
        && let Some(key) = keys.iter().find(has_several_domains)
    {
        doubts.push(format!("affinity to its own pods by {key}, which depends on their order"));
    }
    doubts
}

//! Another pod's required anti-affinity can keep the pod out of a whole topology domain.
//!
//! Mirrors the counting of existing pods' terms in `pkg/scheduler/framework/plugins/interpodaffinity/filtering.go`,
//! and no more. So it finds the nodes on which the real filter may fail, and calls them unknown.

use crate::{
    kubernetes::scheduler::{
        cache::{ExistingTerm, SchedulerCache},
        filter::{Filter, Obstacle, Status},
        node_info::NodeInfo,
    },
    model::*,
};

pub struct InterPodAffinity<'a> {
    /// By topology key and value: of the pods there whose anti-affinity selects ours, the first by name.
    domains: HashMap<&'a str, HashMap<&'a str, &'a Pod>>,
    /// The same for the domains of the present node.
    conflict: Option<&'a Pod>,
}

impl<'a> InterPodAffinity<'a> {
    pub fn pre_filter(pod: &'a Pod, cache: &SchedulerCache<'a>) -> Option<Self> {
        let mut domains: HashMap<&str, HashMap<&str, &Pod>> = HashMap::default();
        for existing in cache.anti_affinity.matching(&pod.labels) {
            let is_predecessor = pod.owner().is_some() && existing.pod.owner() == pod.owner();
            if is_predecessor || !covers_namespace(&existing, &pod.key.namespace, cache.namespaces) {
                continue;
            }
            let key = &existing.term.topology_key;
            let Some(value) = existing.node.labels.get(key) else { continue };
            let first = domains.entry(key).or_default().entry(value).or_insert(existing.pod);
            *first = std::cmp::min_by_key(*first, existing.pod, |pod| &pod.key);
        }
        if domains.is_empty() {
            return None;
        }
        Some(InterPodAffinity { domains, conflict: None })
    }
}

fn covers_namespace(existing: &ExistingTerm, namespace: &Text, namespaces: &Table<Namespace>) -> bool {
    let term = existing.term;
    if term.namespaces.contains(namespace) {
        return true;
    }
    match &term.namespace_selector {
        // A namespace that we have not seen might match.
        Some(selector) => namespaces.named(namespace).is_none_or(|known| selector.matches(&known.labels)),
        None => term.namespaces.is_empty() && existing.pod.key.namespace == *namespace,
    }
}

impl<'a> Filter<'a> for InterPodAffinity<'a> {
    fn set_node(&mut self, node: &'a NodeInfo<'a>) {
        let labels = &node.node.labels;
        let conflicts = self.domains.iter().filter_map(|(key, by_value)| by_value.get(&**labels.get(key)?));
        self.conflict = conflicts.copied().min_by_key(|pod| &pod.key);
    }

    fn status(&self) -> Status {
        if self.conflict.is_none() { Status::Pass } else { Status::Unknown }
    }

    fn obstacles(&self) -> Vec<Obstacle<'a>> {
        self.conflict.into_iter().map(Obstacle::AntiAffinityOf).collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use crate::testing::*;

    /// Keeps pods with `app=new` out of its zone, unless `term` says otherwise.
    fn avoiding(pod: Value, term: Value) -> Value {
        let term = json!({"labelSelector": {"matchLabels": {"app": "new"}}, "topologyKey": "zone"}).with("", term);
        pod.with_pod_spec("/affinity/podAntiAffinity/requiredDuringSchedulingIgnoredDuringExecution", json!([term]))
    }

    fn unknowns(others: impl IntoIterator<Item = Value>, new: Value) -> String {
        let zones = [("a", "zone=1"), ("b", "zone=1"), ("c", "zone=2")].map(|(name, zone)| node(name).labels(zone));
        let filtered = filter(zones.into_iter().chain(others), new);
        assert_eq!(filtered.reasons, "");
        filtered.unknowns
    }

    #[test]
    fn a_term_applies_by_domain_labels_and_namespace() {
        let of_team = |team| json!({"namespaceSelector": {"matchLabels": {"team": team}}});
        for (other, node, term, applies) in [
            ("default/other", "b", json!({}), true),
            ("default/other", "c", json!({}), false),
            ("default/other", "b", json!({"topologyKey": "rack"}), false),
            ("default/other", "b", json!({"labelSelector": {"matchLabels": {"app": "web"}}}), false),
            ("default/other", "b", json!({"namespaces": ["shop"]}), false),
            ("shop/other", "b", json!({}), false),
            ("shop/other", "b", json!({"namespaces": ["default"]}), true),
            ("shop/other", "b", of_team("ours"), true),
            ("shop/other", "b", of_team("theirs"), false),
        ] {
            let others = [avoiding(pod(other, node, ""), term.clone()), namespace("default").labels("team=ours")];
            let expected = if applies { format!("required anti-affinity of {other}") } else { String::new() };
            assert_eq!(unknowns(others, pod("new", "", "")), expected, "{other} on {node} with {term}");
        }
    }

    #[test]
    fn a_nominated_pods_term_applies_and_a_predecessors_does_not() {
        let nominated = avoiding(pod("other", "", "").nominated_to("b"), json!({}));
        assert_eq!(unknowns([nominated], pod("new", "", "")), "required anti-affinity of default/other");
        let ours = daemonset("new", "");
        assert_eq!(unknowns([avoiding(running(&ours, "b"), json!({}))], pending(&ours, "a")), "");
        let theirs = avoiding(running(&daemonset("theirs", ""), "b"), json!({}));
        assert_eq!(unknowns([theirs], pending(&ours, "a")), "required anti-affinity of default/theirs-b");
    }
}

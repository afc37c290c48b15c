//! Required affinity and anti-affinity between pods: the pod's own, and that of the pods which are already there.
//!
//! Mirrors `pkg/scheduler/framework/plugins/interpodaffinity/filtering.go`.

use crate::{
    kubernetes::scheduler::{
        cache::SchedulerCache,
        filter::{Filter, Obstacle, Status},
        node_info::NodeInfo,
    },
    model::*,
};

const NAME_LABEL: &str = "kubernetes.io/metadata.name";

/// A value for each topology domain, indexed by the topology key and then by that label's value.
type ByDomain<'a, T> = HashMap<&'a str, HashMap<&'a str, T>>;

pub struct InterPodAffinity<'a> {
    terms: Terms<'a>,
    /// The pods that conflict with our pod, by its anti-affinity or by their own. A pod is listed once for each term.
    repelling: ByDomain<'a, Vec<&'a Pod>>,
    /// How many pods match all of our pod's affinity terms. A pod counts once for each term.
    attracting: ByDomain<'a, i64>,
    /// The sum of `attracting` over all domains.
    attracting_anywhere: i64,
    /// Some term selects namespaces by labels that we could not read.
    is_unsure: bool,

    node: Option<&'a Node>,
    /// How many anti-affinity conflicts our pod has on the current node.
    conflicts: i64,
    /// How many pods that match our affinity were added to the current node, minus those removed from it.
    attracting_change: i64,
    removed: Vec<&'a Pod>,
    added: Vec<&'a Pod>,
}

/// Matches the terms between our pod and another.
struct Terms<'a> {
    pod: &'a Pod,
    affinity: &'a [PodAffinityTerm],
    namespaces: &'a Table<Namespace>,
    /// The pods of this DaemonSet are ignored on every node, because they are about to be replaced.
    replaced: Option<Uid>,
}

/// Whether `term`, which a pod in `own_namespace` has, selects `other`.
pub fn selects(term: &PodAffinityTerm, own_namespace: &Text, other: &Pod, namespaces: &Table<Namespace>) -> bool {
    let namespace = &other.key.namespace;
    let covers_namespace = term.namespaces.contains(namespace)
        || match &term.namespace_selector {
            None => term.namespaces.is_empty() && namespace == own_namespace,
            Some(selector) => selector.0.iter().all(|requirement| match &*requirement.key {
                NAME_LABEL => requirement.accepts(Some(namespace)),
                key => {
                    let value = namespaces.named(namespace).and_then(|namespace| namespace.labels.get(key));
                    requirement.accepts(value.map(|value| &**value))
                }
            }),
        };
    covers_namespace && term.selector.matches(&other.labels)
}

fn needs_namespace_labels(term: &PodAffinityTerm) -> bool {
    term.namespace_selector.iter().flat_map(|selector| &selector.0).any(|requirement| requirement.key != NAME_LABEL)
}

impl<'a> Terms<'a> {
    /// Whether `other` takes part in affinity, which the pods of the `replaced` DaemonSet do not.
    fn counts(&self, other: &Pod) -> bool {
        self.replaced.is_none() || other.owner() != self.replaced
    }

    fn our_anti_affinity_to(&self, other: &'a Pod) -> impl Iterator<Item = &'a PodAffinityTerm> {
        let terms = self.pod.info.anti_affinity.iter();
        terms.filter(|term| selects(term, &self.pod.key.namespace, other, self.namespaces))
    }

    fn their_anti_affinity_to_us(&self, other: &'a Pod) -> impl Iterator<Item = &'a PodAffinityTerm> {
        other.info.anti_affinity.iter().filter(|term| selects(term, &other.key.namespace, self.pod, self.namespaces))
    }

    /// How many anti-affinity terms, of either pod, are violated if `other` and our pod are both on `node`.
    fn conflicts_on(&self, node: &Node, other: &'a Pod) -> i64 {
        let terms = self.our_anti_affinity_to(other).chain(self.their_anti_affinity_to_us(other));
        terms.filter(|term| node.labels.get(&term.topology_key).is_some()).count() as i64
    }

    fn attracts(&self, other: &Pod) -> bool {
        let selects_other = |term| selects(term, &self.pod.key.namespace, other, self.namespaces);
        !self.affinity.is_empty() && self.affinity.iter().all(selects_other)
    }
}

fn in_domain<'m, 'a, T: Default>(map: &'m mut ByDomain<'a, T>, key: &'a str, node: &'a Node) -> Option<&'m mut T> {
    let value = node.labels.get(key)?;
    Some(map.entry(key).or_default().entry(value).or_default())
}

impl<'a> InterPodAffinity<'a> {
    pub fn pre_filter(pod: &'a Pod, cache: &SchedulerCache<'a>, replaced: Option<Uid>) -> Option<Self> {
        let affinity = pod.info.constraints.as_ref().map_or(&[][..], |constraints| &constraints.affinity);
        let own_terms = || affinity.iter().chain(&pod.info.anti_affinity);
        let mut existing_terms = cache.anti_affinity.matching(&pod.labels).peekable();
        if own_terms().next().is_none() && existing_terms.peek().is_none() {
            return None;
        }
        let cluster = cache.cluster;
        let lacks_namespaces = cluster.unread_kinds.contains(&Kind::Namespace);
        let mut filter = InterPodAffinity {
            terms: Terms { pod, affinity, namespaces: &cluster.namespaces, replaced },
            repelling: ByDomain::default(),
            attracting: ByDomain::default(),
            attracting_anywhere: 0,
            is_unsure: lacks_namespaces && own_terms().any(needs_namespace_labels),
            node: None,
            conflicts: 0,
            attracting_change: 0,
            removed: Vec::new(),
            added: Vec::new(),
        };
        // A nominated pod counts on its own node only, where the framework adds it.
        for existing in existing_terms.filter(|existing| existing.pod.bound && filter.terms.counts(existing.pod)) {
            if lacks_namespaces && needs_namespace_labels(existing.term) {
                filter.is_unsure = true;
            }
            if selects(existing.term, &existing.pod.key.namespace, pod, &cluster.namespaces)
                && let Some(pods) = in_domain(&mut filter.repelling, &existing.term.topology_key, existing.node)
            {
                pods.push(existing.pod);
            }
        }
        if own_terms().next().is_some() {
            filter.count_for_own_terms(cache);
        }
        Some(filter)
    }

    fn count_for_own_terms(&mut self, cache: &SchedulerCache<'a>) {
        for (node, other) in cache.bound_pods().filter(|(_, other)| self.terms.counts(other)) {
            for term in self.terms.our_anti_affinity_to(other) {
                if let Some(pods) = in_domain(&mut self.repelling, &term.topology_key, node) {
                    pods.push(other);
                }
            }
            if !self.terms.attracts(other) {
                continue;
            }
            for term in self.terms.affinity {
                if let Some(count) = in_domain(&mut self.attracting, &term.topology_key, node) {
                    *count += 1;
                    self.attracting_anywhere += 1;
                }
            }
        }
    }

    fn repelling_in_domains(&self, node: &'a Node) -> impl Iterator<Item = &Vec<&'a Pod>> {
        self.repelling.iter().filter_map(|(key, by_value)| by_value.get(&**node.labels.get(key)?))
    }

    /// The first affinity term that the node does not satisfy.
    fn unmet_term(&self) -> Option<&'a PodAffinityTerm> {
        let (labels, affinity) = (&self.node?.labels, self.terms.affinity);
        if let Some(without_key) = affinity.iter().find(|term| labels.get(&term.topology_key).is_none()) {
            return Some(without_key);
        }
        // A pod that matches its own affinity passes if no other pod matches it. Otherwise the first pod of such a
        // group could never be scheduled.
        let anywhere = self.attracting_anywhere + self.attracting_change * affinity.len() as i64;
        if anywhere == 0 && self.terms.attracts(self.terms.pod) {
            return None;
        }
        let count = |key: &str| {
            let counted = self.attracting.get(key)?.get(&**labels.get(key)?)?;
            // Each pod was counted once for every term with this topology key, so divide by the number of those terms.
            Some(counted / affinity.iter().filter(|term| *term.topology_key == *key).count() as i64)
        };
        affinity.iter().find(|term| count(&term.topology_key).unwrap_or(0) + self.attracting_change <= 0)
    }

    fn update(&mut self, pod: &'a Pod, by: i64) {
        let Some(node) = self.node.filter(|_| self.terms.counts(pod)) else { return };
        self.conflicts += by * self.terms.conflicts_on(node, pod);
        // Affinity must also hold without the nominated pods, which may never come.
        if pod.bound && self.terms.attracts(pod) {
            self.attracting_change += by;
        }
    }
}

impl<'a> Filter<'a> for InterPodAffinity<'a> {
    fn set_node(&mut self, node: &'a NodeInfo<'a>) {
        self.node = Some(node.node);
        self.conflicts = self.repelling_in_domains(node.node).map(|pods| pods.len() as i64).sum();
        self.attracting_change = 0;
        self.removed.clear();
        self.added.clear();
    }

    fn remove_pod(&mut self, pod: &'a Pod) {
        self.update(pod, -1);
        self.added.retain(|added| !std::ptr::eq(*added, pod));
        self.removed.push(pod);
    }

    fn add_pod(&mut self, pod: &'a Pod) {
        self.update(pod, 1);
        self.added.push(pod);
    }

    fn assume(&mut self, pod: &'a Pod, node: &'a Node, by: i64) {
        for term in self.terms.our_anti_affinity_to(pod).chain(self.terms.their_anti_affinity_to_us(pod)) {
            let Some(pods) = in_domain(&mut self.repelling, &term.topology_key, node) else { continue };
            if by > 0 {
                pods.push(pod);
            } else {
                pods.retain(|other| !std::ptr::eq(*other, pod));
            }
        }
    }

    fn stop_counting_on(&mut self, pod: &'a Pod, node: &'a Node) {
        // The members of a group with affinity to itself are replaced one by one, so the group stays in its domain.
        if !self.terms.attracts(pod) || self.terms.attracts(self.terms.pod) {
            return;
        }
        for term in self.terms.affinity {
            if let Some(count) = in_domain(&mut self.attracting, &term.topology_key, node) {
                *count -= 1;
            }
        }
    }

    fn status(&self) -> Status {
        if self.is_unsure {
            Status::Unknown
        } else if self.conflicts > 0 || self.unmet_term().is_some() {
            Status::Fail(Reason::PodAffinity.into())
        } else {
            Status::Pass
        }
    }

    fn obstacles(&self) -> Vec<Obstacle<'a>> {
        let Some(node) = self.node else { return Vec::new() };
        if self.is_unsure {
            return vec![Obstacle::Unread(Kind::Namespace)];
        }
        let first_left = |pods: &Vec<&'a Pod>| pods.iter().copied().find(|pod| !pod.is_among(&self.removed));
        let is_in_the_way = |pod: &&'a Pod| self.terms.counts(pod) && self.terms.conflicts_on(node, pod) > 0;
        let in_the_way = self.repelling_in_domains(node).filter_map(first_left);
        let repelling = in_the_way.chain(self.added.iter().copied().filter(is_in_the_way)).min_by_key(|pod| &pod.key);
        let repelled = repelling.map(|pod| match self.terms.their_anti_affinity_to_us(pod).next() {
            Some(_) => Obstacle::AntiAffinityOf(pod),
            None => Obstacle::AntiAffinityTo(pod),
        });
        self.unmet_term().map(Obstacle::UnmetAffinity).into_iter().chain(repelled).collect()
    }
}

#[cfg(test)]
mod tests;

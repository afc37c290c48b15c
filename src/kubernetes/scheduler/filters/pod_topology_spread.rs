//! With the pod in it, the node's topology domain may have at most `maxSkew` more matching pods than the emptiest
//! domain.
//!
//! Mirrors `pkg/scheduler/framework/plugins/podtopologyspread/filtering.go`. A DaemonSet's pod is pinned to one node by
//! node affinity, so under the default `nodeAffinityPolicy: Honor` only that node counts.

use crate::{
    kubernetes::{
        node_matching::{affinity_mismatch, untolerated_taint},
        scheduler::{
            cache::SchedulerCache,
            filter::{Filter, Obstacle, Status},
            node_info::NodeInfo,
        },
    },
    model::*,
};

pub struct PodTopologySpread<'a> {
    pod: &'a Pod,
    constraints: Vec<ConstraintCounts<'a>>,
}

/// A spread constraint with the number of pods that match it.
struct ConstraintCounts<'a> {
    constraint: &'a SpreadConstraint,
    /// Matching pods by domain. Empty if only the pod's own node counts.
    by_domain: HashMap<&'a str, i64>,
    /// The two domains with the fewest matching pods. We keep two because one of them may be the current node's own.
    emptiest: Vec<(i64, &'a str)>,
    /// The current node's domain. `None` if the node lacks the topology label.
    domain: Option<&'a str>,
    pods_in_domain: i64,
}

fn is_counted(constraint: &SpreadConstraint, ours: &Pod, other: &Pod) -> bool {
    other.key.namespace == ours.key.namespace
        && other.deletion.is_none()
        && !constraint.selector.0.is_empty()
        && constraint.selector.matches(&other.labels)
}

impl<'a> PodTopologySpread<'a> {
    pub fn pre_filter(pod: &'a Pod, cache: &SchedulerCache<'a>) -> Option<Self> {
        let all = &pod.info.constraints.as_ref()?.spread;
        if all.is_empty() {
            return None;
        }
        let count = |constraint: &'a SpreadConstraint| {
            let by_domain = if constraint.honors_node_affinity && pod.daemon.is_some() {
                HashMap::default()
            } else {
                count_by_domain(pod, all, constraint, cache)
            };
            ConstraintCounts { constraint, emptiest: emptiest(&by_domain), by_domain, domain: None, pods_in_domain: 0 }
        };
        Some(PodTopologySpread { pod, constraints: all.iter().map(count).collect() })
    }

    fn update(&mut self, other: &Pod, by: i64) {
        for counts in self.constraints.iter_mut().filter(|counts| is_counted(counts.constraint, self.pod, other)) {
            counts.pods_in_domain += by;
        }
    }
}

fn emptiest<'a>(by_domain: &HashMap<&'a str, i64>) -> Vec<(i64, &'a str)> {
    let mut emptiest: Vec<_> = by_domain.iter().map(|(domain, pods)| (*pods, *domain)).collect();
    emptiest.sort_unstable();
    emptiest.truncate(2);
    emptiest
}

fn count_by_domain<'a>(
    pod: &Pod,
    all: &[SpreadConstraint],
    constraint: &SpreadConstraint,
    cache: &SchedulerCache<'a>,
) -> HashMap<&'a str, i64> {
    let mut by_domain = HashMap::default();
    for entry in cache.cluster.entries() {
        let Some(node) = &entry.node else { continue };
        let has_all_keys = all.iter().all(|spread| node.labels.get(&spread.topology_key).is_some());
        let is_tainted = || untolerated_taint(&pod.info.placement, node).is_some();
        if let Some(domain) = node.labels.get(&constraint.topology_key)
            && has_all_keys
            && !(constraint.honors_node_affinity && affinity_mismatch(&pod.info.placement, node).is_some())
            && !(constraint.honors_taints && is_tainted())
        {
            let pods = entry.pods.iter().filter(|other| other.occupies_node() && is_counted(constraint, pod, other));
            *by_domain.entry(&**domain).or_default() += pods.count() as i64;
        }
    }
    by_domain
}

impl<'a> ConstraintCounts<'a> {
    fn obstacle(&self, pod: &Pod) -> Option<Obstacle<'a>> {
        let constraint = self.constraint;
        let Some(domain) = self.domain else { return Some(Obstacle::NoTopologyLabel(&constraint.topology_key)) };
        let elsewhere = self.emptiest.iter().find(|(_, other)| *other != domain).map(|(pods, _)| *pods);
        let has_enough_domains = self.by_domain.len().max(1) >= constraint.min_domains;
        let least = if has_enough_domains { self.pods_in_domain.min(elsewhere.unwrap_or(i64::MAX)) } else { 0 };
        let skew = self.pods_in_domain + i64::from(constraint.selector.matches(&pod.labels)) - least;
        if skew > constraint.max_skew { Some(Obstacle::Skew(constraint, skew)) } else { None }
    }
}

impl<'a> Filter<'a> for PodTopologySpread<'a> {
    fn set_node(&mut self, node: &'a NodeInfo<'a>) {
        for counts in &mut self.constraints {
            let constraint = counts.constraint;
            counts.domain = node.node.labels.get(&constraint.topology_key).map(|domain| &**domain);
            counts.pods_in_domain = match counts.domain.and_then(|domain| counts.by_domain.get(domain)) {
                Some(pods) => *pods,
                None => {
                    let occupying = node.pods.iter().filter(|other| other.occupies_node());
                    occupying.filter(|other| is_counted(constraint, self.pod, other)).count() as i64
                }
            };
        }
    }

    fn remove_pod(&mut self, pod: &'a Pod) {
        self.update(pod, -1);
    }

    fn add_pod(&mut self, pod: &'a Pod) {
        self.update(pod, 1);
    }

    fn assume(&mut self, pod: &'a Pod, node: &'a Node, by: i64) {
        for counts in self.constraints.iter_mut().filter(|counts| is_counted(counts.constraint, self.pod, pod)) {
            let domain = node.labels.get(&counts.constraint.topology_key);
            if let Some(pods) = domain.and_then(|domain| counts.by_domain.get_mut(&**domain)) {
                *pods += by;
                counts.emptiest = emptiest(&counts.by_domain);
            }
        }
    }

    fn status(&self) -> Status {
        let fails = self.constraints.iter().any(|counts| counts.obstacle(self.pod).is_some());
        if fails { Status::Fail(Reason::TopologySpread.into()) } else { Status::Pass }
    }

    fn obstacles(&self) -> Vec<Obstacle<'a>> {
        self.constraints.iter().filter_map(|counts| counts.obstacle(self.pod)).collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::testing::*;

    #[test]
    fn a_pinned_pod_sees_one_domain_unless_it_ignores_its_affinity() {
        let web = |name, node| pod(name, node, "").labels("app=web");
        let ignoring = json!({"nodeAffinityPolicy": "Ignore"});
        let skewed = "the spread by zone would be off by 2, and maxSkew is 1";
        for (fields, obstacles, victims) in [
            (json!({}), "", Some("")),
            (json!({"topologyKey": "rack"}), "the node has no label rack to spread by", None),
            (json!({"topologyKey": "rack", "whenUnsatisfiable": "ScheduleAnyway"}), "", Some("")),
            (ignoring.clone(), skewed, Some("on-a")),
            (ignoring.clone().with("/maxSkew", 2), "", Some("")),
            (ignoring.with("/nodeTaintsPolicy", "Honor"), "", Some("")),
            (json!({"minDomains": 2}), "", Some("")),
            (
                json!({"minDomains": 3, "nodeAffinityPolicy": "Ignore", "nodeTaintsPolicy": "Honor"}),
                skewed,
                Some("on-a"),
            ),
        ] {
            let constraint =
                pod_term("app=web", "zone").with("", json!({"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}));
            let ours = daemonset("new", "")
                .with_pod_spec("/topologySpreadConstraints", json!([constraint.with("", fields.clone())]));
            let empty_zone = node("c").labels("zone=2").taint("special", "", "NoSchedule");
            let objects = [
                node("a").labels("zone=1"),
                node("b").labels("zone=1"),
                empty_zone,
                web("on-a", "a"),
                web("on-b", "b"),
            ];
            let filtered = filter(objects, pending(&ours, "a").priority(10));
            assert_eq!((&*filtered.obstacles, filtered.victims.as_deref()), (obstacles, victims), "{fields}");
        }
    }
}

//! Infers from a DaemonSet's pods whether a webhook sizes them by their node, and which size each node gets.
//!
//! A recommendation that has just grown also leaves pods of two sizes, and must not be mistaken for such a webhook. So
//! two types of node count as evidence only if they got their different sizes during the same period, or in proportion
//! to their allocatable.

use std::{cmp::Reverse, collections::BTreeSet};

use super::DaemonSetInfo;
use crate::{history::History, model::*};

/// Comparing batches in pairs takes quadratic time, so only this many of the latest are compared.
const MAX_COMPARED_BATCHES: usize = 64;

/// A container's name and a resource.
type Entry<'a> = (&'a Text, &'static str);

/// The sizes that such a webhook has given to the pods on each type of node.
pub struct ObservedSizes {
    /// The container requests that depend on the node.
    entries: Vec<(Text, &'static str)>,
    /// One node of each type, with the resources that a new pod would get there.
    by_node: Vec<(Node, PodResources)>,
    /// The requests are a fixed share of allocatable, so they can be scaled to a node type that has no pod yet.
    is_proportional: bool,
}

/// Pods of one revision that got the same size on nodes of the same type.
struct Batch<'a> {
    node: &'a Node,
    revision: &'a Text,
    resources: &'a PodResources,
    /// When the first and the last of these pods were created.
    first: Time,
    last: Time,
}

fn node_type(node: &Node) -> (Option<&Text>, i64, i64) {
    (node.labels.get(INSTANCE_TYPE), node.allocatable.cpu, node.allocatable.memory)
}

impl ObservedSizes {
    pub(super) fn of(history: &History, daemonset: &DaemonSetInfo) -> Option<ObservedSizes> {
        let first = &daemonset.pods.first()?.info.request;
        if daemonset.pods.iter().all(|pod| pod.info.request == *first) {
            return None;
        }
        let batches = batches(history, daemonset);
        let latest = &batches[..batches.len().min(MAX_COMPARED_BATCHES)];
        let (mut entries, mut is_proportional) = (BTreeSet::new(), false);
        for (position, one) in latest.iter().enumerate() {
            for other in latest[..position].iter().filter(|other| one.is_evidence_with(other, latest)) {
                entries.extend(one.differences(other));
                is_proportional |= one.is_proportional_to(other);
            }
        }
        if entries.is_empty() {
            return None;
        }
        let entries = entries.into_iter().map(|(container, resource)| (container.clone(), resource)).collect();
        let mut sizes = ObservedSizes { entries, by_node: Vec::new(), is_proportional };
        let mut seen = HashSet::default();
        for batch in batches.iter().filter(|batch| seen.insert(node_type(batch.node))) {
            let mut resources = batch.resources.clone();
            if let Some(grown) = batch.outdated_by(latest) {
                sizes.copy(grown.resources, Some((grown.node, batch.node)), &mut resources);
            }
            sizes.by_node.push((batch.node.clone(), resources));
        }
        Some(sizes)
    }

    /// Sizes `pod` for `node`. A type of node that has no pod yet uses the known type that is nearest in size.
    pub(super) fn apply(&self, node: &Node, pod: &mut PodResources) {
        let (instance_type, cpu, memory) = node_type(node);
        let distance = |(known, _): &&(Node, PodResources)| {
            let (known_type, known_cpu, known_memory) = node_type(known);
            (known_type != instance_type, known_cpu.abs_diff(cpu), known_memory.abs_diff(memory))
        };
        if let Some((nearest, resources)) = self.by_node.iter().min_by_key(distance) {
            let scale = if self.is_proportional { Some((nearest, node)) } else { None };
            self.copy(resources, scale, pod);
        }
    }

    /// Copies the requests and limits that depend on the node. If `scale` is `(old, new)`, they are scaled by the ratio
    /// of those nodes' allocatable: 100m on 2 cores becomes 400m on 8.
    fn copy(&self, from: &PodResources, scale: Option<(&Node, &Node)>, to: &mut PodResources) {
        for (name, resource) in &self.entries {
            let (Some(from), Some(to)) = (from.container(name), to.container_mut(name)) else { continue };
            let allocatable = |node: &Node| Quantity(node.allocatable.get(resource).max(1).into());
            let scaled = |amount: Quantity| match scale {
                Some((old, new)) => amount.scaled(allocatable(new), allocatable(old)).rounded_down(resource),
                None => amount,
            };
            let ResourceRequirements { requests, limits } = &mut to.resources;
            for (own, model) in [(requests, &from.resources.requests), (limits, &from.resources.limits)] {
                match model.get(*resource) {
                    Some(amount) => own.insert((*resource).into(), scaled(*amount)),
                    None => own.remove(*resource),
                };
            }
        }
    }
}

/// Groups the DaemonSet's pods into batches, with the batch of the newest pod first.
fn batches<'a>(history: &'a History, daemonset: &DaemonSetInfo<'a>) -> Vec<Batch<'a>> {
    let (mut batches, mut positions) = (Vec::<Batch>::new(), HashMap::default());
    for daemonset_node in &daemonset.nodes {
        for pod in daemonset_node.own_pods.iter().filter(|pod| !pod.daemon.meta.set_by_vpa) {
            let Some(spec) = history.spec_as_admitted(pod.daemon) else { continue };
            let (node, revision, created) =
                (daemonset_node.indexed.node, &pod.daemon.meta.revision_hash, pod.daemon.created);
            let position = *positions.entry((node_type(node), revision, &spec.resources)).or_insert_with(|| {
                batches.push(Batch { node, revision, resources: &spec.resources, first: created, last: created });
                batches.len() - 1
            });
            let batch = &mut batches[position];
            (batch.first, batch.last) = (batch.first.min(created), batch.last.max(created));
        }
    }
    batches.sort_by_key(|batch| Reverse(batch.last));
    batches
}

impl<'a> Batch<'a> {
    fn request(&self, (container, resource): Entry) -> Option<Quantity> {
        self.resources.container(container)?.resources.requests.get(resource).copied()
    }

    fn differences(&self, other: &Batch) -> Vec<Entry<'a>> {
        let entries =
            self.resources.containers.iter().flat_map(|container| [(&container.name, CPU), (&container.name, MEMORY)]);
        entries.filter(|entry| self.request(*entry).zip(other.request(*entry)).is_some_and(|(a, b)| a != b)).collect()
    }

    fn has_same_node_type(&self, other: &Batch) -> bool {
        node_type(self.node) == node_type(other.node)
    }

    /// Whether the two batches together show that the size depends on the node. They do not if one of the two node
    /// types has had both sizes.
    fn is_evidence_with(&self, other: &Batch, all: &[Batch]) -> bool {
        if self.revision != other.revision || self.has_same_node_type(other) || self.differences(other).is_empty() {
            return false;
        }
        let has_both = |one: &Batch, another: &Batch| {
            all.iter().any(|third| third.has_same_node_type(one) && third.differences(another).is_empty())
        };
        let overlaps = self.first <= other.last && other.first <= self.last;
        // Older pods that are in proportion by chance must not hide that the newest one has grown.
        let concerns_newest = self.has_same_node_type(&all[0]) || other.has_same_node_type(&all[0]);
        (overlaps || (concerns_newest && self.is_proportional_to(other)))
            && !has_both(self, other)
            && !has_both(other, self)
    }

    /// Whether the requests differ by the same factor as the nodes' allocatable, to within 3%. The nodes must differ by
    /// at least 15%.
    fn is_proportional_to(&self, other: &Batch) -> bool {
        let follows_node = |entry: &Entry| {
            let request = |batch: &Batch| batch.request(*entry).unwrap_or_default().0 as f64;
            let of_nodes = self.node.allocatable.get(entry.1) as f64 / other.node.allocatable.get(entry.1) as f64;
            let of_requests = request(self) / request(other);
            !(0.85..1.15).contains(&of_nodes) && (0.97..1.03).contains(&(of_requests / of_nodes))
        };
        let differences = self.differences(other);
        !differences.is_empty() && differences.iter().all(follows_node)
    }

    /// Returns the newest batch if it shows that the webhook's share of a node has changed since this batch was
    /// created.
    fn outdated_by<'b>(&self, all: &'b [Batch<'a>]) -> Option<&'b Batch<'a>> {
        let (newest, earlier) = all.split_first()?;
        let had_this_share = earlier.iter().any(|old| old.has_same_node_type(newest) && old.is_proportional_to(self));
        let has_changed = had_this_share && self.last < newest.first && !newest.is_proportional_to(self);
        if has_changed { Some(newest) } else { None }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::{model::INSTANCE_TYPE, testing::*};

    /// A node's cores, its pod's request in millicores, and the pod's age in minutes. A request of 0 means no pod.
    type Host = (i64, i64, i64);

    fn next_cpu(hosts: &[Host]) -> Vec<i64> {
        let agent = daemonset("agent", "cpu=10m");
        let mut objects = vec![agent.clone()];
        for (number, (cores, millicores, minutes)) in hosts.iter().enumerate() {
            let name = format!("node-{number}");
            objects.push(node(&name).allocatable(&format!("cpu={cores}")).labels(&format!("{INSTANCE_TYPE}=c{cores}")));
            if *millicores > 0 {
                let containers = json!([container("main", &format!("cpu={millicores}m"))]);
                objects.push(running(&agent, &name).with_pod_spec("/containers", containers).created(minutes * 60));
            }
        }
        let mut nodes = explain(objects, "agent").nodes;
        nodes.sort_by_key(|node| node.node.clone());
        nodes.iter().zip(hosts).map(|(node, host)| host.0 * 1000 - node.headroom.as_ref().unwrap().cpu).collect()
    }

    #[test]
    fn requests_follow_the_node_only_where_the_pods_show_it() {
        let cases: [(&str, &[Host], &[i64]); 9] = [
            ("a share", &[(2, 100, 9), (64, 3200, 1)], &[100, 3200]),
            ("a share, on a new type", &[(2, 100, 9), (64, 3200, 1), (8, 0, 0)], &[100, 3200, 400]),
            ("a share that grew", &[(2, 100, 9), (64, 3200, 9), (64, 6400, 1)], &[200, 6400, 6400]),
            ("by type", &[(2, 300, 9), (64, 500, 5), (2, 300, 1), (32, 0, 0)], &[300, 500, 300, 300]),
            ("by type, and one grew", &[(2, 300, 9), (64, 500, 9), (64, 900, 1)], &[300, 900, 900]),
            ("grown", &[(2, 100, 9), (64, 900, 1)], &[900, 900]),
            ("grown by the nodes' ratio", &[(2, 100, 9), (4, 100, 9), (4, 200, 1)], &[200, 200, 200]),
            ("doubled by chance, then grown", &[(2, 100, 9), (4, 200, 5), (16, 3000, 1)], &[3000; 3]),
            ("grown on a node of the same type", &[(4, 100, 1), (4, 200, 0)], &[200, 200]),
        ];
        for (case, hosts, expected) in cases {
            assert_eq!(next_cpu(hosts), expected, "{case}");
        }
    }
}

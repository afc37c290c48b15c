//! Finds the DaemonSets and nodes that a snapshot's pods refer to and that it lacks.

use std::collections::BTreeSet;

use crate::model::*;

/// The pods that belong to a DaemonSet that is not there.
pub fn pods_without_daemonset(cluster: &Cluster) -> Vec<&Key> {
    // The UID of one that cannot be read is not known.
    let in_doubt: HashSet<&Text> = cluster.unreadable_of(Kind::DaemonSet).map(|ds| &ds.key.namespace).collect();
    let known: HashSet<Uid> = cluster.daemonsets.values().map(|ds| ds.uid).collect();
    let is_orphan = |pod: &&Pod| pod.owner().is_some_and(|owner| !known.contains(&owner));
    let orphans = cluster.pods().filter(|pod| pod.deletion.is_none()).filter(is_orphan);
    orphans.map(|pod| &pod.key).filter(|key| !in_doubt.contains(&key.namespace)).collect()
}

/// The names of the nodes that pods are bound to and that are not there.
pub fn absent_nodes(cluster: &Cluster) -> BTreeSet<&Text> {
    let entries = cluster.entries().filter(|entry| entry.node.is_none());
    let bound = entries.flat_map(|entry| &entry.pods).filter(|pod| pod.bound && pod.is_live());
    bound.map(|pod| &pod.node).filter(|node| cluster.unreadable(Kind::Node, &Key::new("", node)).is_none()).collect()
}

//! Finds the DaemonSets and nodes that a snapshot's pods refer to, but that are missing from the snapshot.

use std::collections::BTreeSet;

use crate::model::*;

/// Returns the pods whose DaemonSet is missing, except those that are being deleted.
pub fn pods_without_daemonset(cluster: &Cluster) -> Vec<&Key> {
    // We do not know the UID of an unreadable DaemonSet, so any pod in its namespace may belong to it.
    let unsure_namespaces: HashSet<&Text> =
        cluster.unreadable_of(Kind::DaemonSet).map(|ds| &ds.key.namespace).collect();
    let known: HashSet<Uid> = cluster.daemonsets.values().map(|ds| ds.uid).collect();
    let is_orphan = |pod: &&Pod| pod.owner().is_some_and(|owner| !known.contains(&owner));
    let orphans = cluster.pods().filter(|pod| pod.deletion.is_none()).filter(is_orphan);
    orphans.map(|pod| &pod.key).filter(|key| !unsure_namespaces.contains(&key.namespace)).collect()
}

/// Returns the names of the missing nodes that live pods are bound to. An unreadable node does not count as missing.
pub fn absent_nodes(cluster: &Cluster) -> BTreeSet<&Text> {
    let entries = cluster.entries().filter(|entry| entry.node.is_none());
    let bound = entries.flat_map(|entry| &entry.pods).filter(|pod| pod.bound && pod.is_live());
    bound.map(|pod| &pod.node).filter(|node| cluster.unreadable(Kind::Node, &Key::new("", node)).is_none()).collect()
}

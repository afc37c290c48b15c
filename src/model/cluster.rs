//! The state of a cluster. Its content and order depend only on the objects, never on how they arrived.
//!
//! A copy costs one pointer for each node, since nodes and tables are shared and copied only when written to. So an
//! analysis or a what-if takes a copy, and the original goes on taking changes.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use super::{
    CastRecommendation, ClaimTemplate, DaemonSet, DeviceClaim, DeviceClass, DeviceSlice, DisruptionBudget, FailedPod,
    KarpenterPool, Key, Kind, LimitRange, Namespace, Node, Object, PersistentVolume, Pod, PodWarning, PoolTemplate,
    PriorityClass, Quota, Refusal, Revision, RuntimeClass, ServiceAccount, StorageClass, Table, Text, Unreadable,
    VolumeClaim, Vpa, some_of,
};

/// A node and its pods. `node` may be `None`, because pods can be seen before their node, and can outlive it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct NodeEntry {
    pub node: Option<Node>,
    /// The pods that are bound, pinned or nominated to the node, sorted by key.
    pub pods: Vec<Pod>,
}

/// Declares [`Cluster`] with one [`Table`] for each listed kind. Nodes and pods are not listed, since they are indexed
/// by node.
macro_rules! cluster {
    ($($kind:ident in $table:ident: $type:ty),* $(,)?) => {
        #[derive(Clone, Debug, Default, PartialEq)]
        pub struct Cluster {
            /// The API server's minor release, if known.
            pub server_minor: Option<u32>,
            /// The kinds that a snapshot lacks, or that we may not read. An object of such a kind may exist although we
            /// do not have it.
            pub unread_kinds: BTreeSet<Kind>,
            by_node: BTreeMap<Text, Arc<NodeEntry>>,
            /// Pods that wait for the scheduler to choose a node.
            pub queued_pods: Table<Pod>,
            /// One warning event for each pod, by the pod's key: the latest that names a cause, or else the latest.
            /// These events are never watched, so the table is filled only from files and by `explain`.
            pub pod_warnings: Table<PodWarning>,
            /// `FailedCreate` events of DaemonSets.
            pub refusals: Table<Refusal>,
            /// `FailedDaemonPod` events.
            pub failed_pods: Table<FailedPod>,
            unreadable: BTreeMap<Kind, Table<Unreadable>>,
            $(pub $table: Table<$type>,)*
        }

        impl Cluster {
            /// Whether the cluster already has an equal object, so that putting this one would change nothing.
            pub fn holds(&self, object: &Object) -> bool {
                match object {
                    Object::Node(node) => self.node(&node.name) == Some(node),
                    Object::Pod(pod) => self.pod(&pod.node, &pod.key) == Some(pod),
                    Object::PodWarning(warning) => self.pod_warnings.get(&warning.pod) == Some(warning),
                    Object::Refusal(event) => self.refusals.get(&event.key) == Some(event),
                    Object::FailedPod(event) => self.failed_pods.get(&event.key) == Some(event),
                    Object::Unreadable(object) => self.unreadable(object.kind, &object.key) == Some(object),
                    $(Object::$kind(object) => self.$table.get(&object.key) == Some(object),)*
                }
            }

            /// Adds or replaces the object. This does not remove a pod of the same name from another node:
            /// [`super::Store`] does that.
            pub fn put(&mut self, object: Object) {
                let (kind, key) = object.identity();
                self.remove(kind, &key);
                match object {
                    Object::Node(node) => self.entry_mut(key.name).node = Some(node),
                    Object::Pod(pod) => self.put_pod(pod),
                    Object::PodWarning(warning) => self.put_pod_warning(warning),
                    Object::Refusal(event) => self.refusals.insert(key, event),
                    Object::FailedPod(event) => self.failed_pods.insert(key, event),
                    Object::Unreadable(object) => self.unreadable.entry(kind).or_default().insert(key, object),
                    $(Object::$kind(object) => self.$table.insert(key, object),)*
                }
            }

            /// Removes an object. Pods are stored by node, so use [`Cluster::remove_pod`] for a pod that was decoded.
            pub(super) fn remove(&mut self, kind: Kind, key: &Key) {
                self.remove_unreadable(kind, key);
                match kind {
                    Kind::Node => self.remove_node(&key.name),
                    Kind::Pod => {}
                    Kind::Event => {
                        self.refusals.remove(key);
                        self.failed_pods.remove(key);
                    }
                    $(Kind::$kind => self.$table.remove(key),)*
                }
            }

            /// Whether the object exists, readable or not. Pods are stored by node, so this is false for a pod that was
            /// decoded. Use [`Cluster::pod`] for those.
            pub fn contains(&self, kind: Kind, key: &Key) -> bool {
                let is_readable = match kind {
                    Kind::Node => self.node(&key.name).is_some(),
                    Kind::Pod => false,
                    Kind::Event => self.refusals.contains_key(key) || self.failed_pods.contains_key(key),
                    $(Kind::$kind => self.$table.contains_key(key),)*
                };
                is_readable || self.unreadable(kind, key).is_some()
            }

            pub fn keys(&self, kind: Kind) -> impl Iterator<Item = Key> {
                let readable: Box<dyn Iterator<Item = Key>> = match kind {
                    Kind::Node => Box::new(self.nodes().map(|node| Key::new("", &node.name))),
                    Kind::Pod => Box::new(self.pods().map(|pod| pod.key.clone())),
                    Kind::Event => Box::new(self.refusals.keys().chain(self.failed_pods.keys()).cloned()),
                    $(Kind::$kind => Box::new(self.$table.keys().cloned()),)*
                };
                readable.chain(self.unreadable_of(kind).map(|object| object.key.clone()))
            }
        }
    };
}

cluster! {
    DaemonSet in daemonsets: DaemonSet,
    Revision in revisions: Revision,
    PriorityClass in priority_classes: PriorityClass,
    RuntimeClass in runtime_classes: RuntimeClass,
    LimitRange in limit_ranges: LimitRange,
    Quota in quotas: Quota,
    DisruptionBudget in disruption_budgets: DisruptionBudget,
    Namespace in namespaces: Namespace,
    ServiceAccount in service_accounts: ServiceAccount,
    VolumeClaim in volume_claims: VolumeClaim,
    PersistentVolume in persistent_volumes: PersistentVolume,
    StorageClass in storage_classes: StorageClass,
    Vpa in vpas: Vpa,
    PoolTemplate in pool_templates: Box<PoolTemplate>,
    KarpenterPool in karpenter_pools: KarpenterPool,
    DeviceSlice in device_slices: DeviceSlice,
    DeviceClass in device_classes: DeviceClass,
    ClaimTemplate in claim_templates: ClaimTemplate,
    DeviceClaim in device_claims: DeviceClaim,
    CastRecommendation in cast_recommendations: CastRecommendation,
}

impl Cluster {
    /// The entries of all nodes, sorted by node name.
    pub fn entries(&self) -> impl ExactSizeIterator<Item = &NodeEntry> {
        self.by_node.values().map(|entry| &**entry)
    }

    pub fn nodes(&self) -> impl Iterator<Item = &Node> {
        self.entries().filter_map(|entry| entry.node.as_ref())
    }

    pub fn node(&self, name: &str) -> Option<&Node> {
        self.by_node.get(name)?.node.as_ref()
    }

    pub fn pods(&self) -> impl Iterator<Item = &Pod> {
        self.queued_pods.values().chain(self.entries().flat_map(|entry| &entry.pods))
    }

    pub fn pods_on(&self, node: &str) -> &[Pod] {
        self.by_node.get(node).map_or(&[], |entry| &entry.pods)
    }

    /// Finds a pod on the given node. Pass an empty `node` for a pod in `queued_pods`.
    pub fn pod(&self, node: &str, key: &Key) -> Option<&Pod> {
        if node.is_empty() {
            return self.queued_pods.get(key);
        }
        let pods = self.pods_on(node);
        pods.binary_search_by(|pod| pod.key.cmp(key)).ok().map(|at| &pods[at])
    }

    /// The DaemonSets that are not being deleted. The controller creates pods only for these.
    pub fn active_daemonsets(&self) -> impl Iterator<Item = &DaemonSet> {
        self.daemonsets.values().filter(|daemonset| !daemonset.deleting)
    }

    pub fn unreadable(&self, kind: Kind, key: &Key) -> Option<&Unreadable> {
        self.unreadable.get(&kind)?.get(key)
    }

    /// Whether we would have the object if it existed.
    pub fn would_have_if_it_existed(&self, kind: Kind, key: &Key) -> bool {
        !self.unread_kinds.contains(&kind) && self.unreadable(kind, key).is_none()
    }

    pub fn unreadable_of(&self, kind: Kind) -> impl Iterator<Item = &Unreadable> {
        self.unreadable.get(&kind).into_iter().flat_map(|table| table.values())
    }

    pub fn describe_unreadable(&self) -> Option<String> {
        let describe = |object: &Unreadable| format!("{} {} ({})", object.kind, object.key, object.error);
        let objects = some_of(self.all_unreadable().map(describe), 3);
        (!objects.is_empty()).then(|| format!("cannot read {objects}"))
    }

    pub fn all_unreadable(&self) -> impl Iterator<Item = &Unreadable> {
        self.unreadable.values().flat_map(|table| table.values())
    }

    /// Removes a DaemonSet together with its pods, as the garbage collector does.
    pub fn remove_daemonset(&mut self, key: &Key) {
        let Some(uid) = self.daemonsets.get(key).map(|daemonset| daemonset.uid) else { return };
        let pods = self.pods().filter(|pod| pod.owner() == Some(uid));
        for (node, pod) in pods.map(|pod| (pod.node.clone(), pod.key.clone())).collect::<Vec<_>>() {
            self.remove_pod(&node, &pod);
        }
        self.daemonsets.remove(key);
    }

    pub fn remove_pod(&mut self, node: &Text, key: &Key) {
        if node.is_empty() {
            self.queued_pods.remove(key);
        } else if let Ok(at) = self.pods_on(node).binary_search_by(|pod| pod.key.cmp(key)) {
            self.entry_mut(node.clone()).pods.remove(at);
            self.drop_entry_if_empty(node);
        }
    }

    fn put_pod(&mut self, pod: Pod) {
        if pod.node.is_empty() {
            self.queued_pods.insert(pod.key.clone(), pod);
            return;
        }
        let pods = &mut self.entry_mut(pod.node.clone()).pods;
        match pods.binary_search_by(|other| other.key.cmp(&pod.key)) {
            Ok(at) => pods[at] = pod,
            Err(at) => {
                if pods.len() == pods.capacity() {
                    // Grow by an eighth. These vectors are the largest structure in the process, and the usual doubling
                    // would leave a third of them unused.
                    pods.reserve_exact(4.max(pods.len() / 8));
                }
                pods.insert(at, pod);
            }
        }
    }

    fn put_pod_warning(&mut self, warning: PodWarning) {
        let rank = |warning: &PodWarning| (warning.names_a_cause(), warning.last, warning.key.clone());
        if self.pod_warnings.get(&warning.pod).is_none_or(|kept| rank(kept) < rank(&warning)) {
            self.pod_warnings.insert(warning.pod.clone(), warning);
        }
    }

    fn remove_node(&mut self, name: &Text) {
        if self.node(name).is_some() {
            self.entry_mut(name.clone()).node = None;
            self.drop_entry_if_empty(name);
        }
    }

    fn remove_unreadable(&mut self, kind: Kind, key: &Key) {
        let Some(table) = self.unreadable.get_mut(&kind) else { return };
        table.remove(key);
        if table.is_empty() {
            self.unreadable.remove(&kind);
        }
    }

    fn entry_mut(&mut self, node: Text) -> &mut NodeEntry {
        Arc::make_mut(self.by_node.entry(node).or_default())
    }

    fn drop_entry_if_empty(&mut self, node: &str) {
        if self.by_node.get(node).is_some_and(|entry| entry.node.is_none() && entry.pods.is_empty()) {
            self.by_node.remove(node);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::*;

    #[test]
    fn a_copy_shares_every_node_that_has_not_changed_and_sees_no_later_change() {
        let mut original = cluster([node("a"), node("b"), pod("old", "a", "cpu=1")]);
        let copy = original.clone();
        original.remove_pod(&"a".into(), &key("old"));
        assert_eq!((original.pods_on("a").len(), copy.pods_on("a").len()), (0, 1));
        assert!(Arc::ptr_eq(&original.by_node["b"], &copy.by_node["b"]));
    }
}

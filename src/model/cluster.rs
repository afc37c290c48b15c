//! The present state of a cluster. Its content and order depend only on the objects, never on how they arrived.

use std::collections::BTreeMap;

use super::*;

/// The Kubernetes minor release whose rules apply when we cannot tell.
const ASSUMED_MINOR: u32 = 34;

pub type Table<T> = BTreeMap<Key, T>;

pub fn in_namespace<'a, T>(table: &'a Table<T>, namespace: &'a Text) -> impl Iterator<Item = &'a T> {
    let first = Key { namespace: namespace.clone(), name: Text::default() };
    table.range(first..).take_while(move |(key, _)| key.namespace == *namespace).map(|(_, value)| value)
}

/// A node's name with what is known under it. Pods can be seen before their node, and outlive it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Slot {
    pub node: Option<Node>,
    /// Sorted by key.
    pub pods: Vec<Pod>,
}

macro_rules! cluster {
    ($($kind:ident in $table:ident: $type:ty),* $(,)?) => {
        #[derive(Clone, Debug, Default, PartialEq)]
        pub struct Cluster {
            /// The API server's minor release, if known.
            pub server_minor: Option<u32>,
            /// By node name. Pods without a node are under the empty name.
            slots: BTreeMap<Text, Slot>,
            node_of_pod: HashMap<Key, Text>,
            pub unreadable: BTreeMap<(Kind, Key), Unreadable>,
            $(pub $table: Table<$type>,)*
        }

        impl Object {
            pub fn identity(&self) -> (Kind, Key) {
                match self {
                    Object::Node(node) => (Kind::Node, Key { namespace: Text::default(), name: node.name.clone() }),
                    Object::Pod(pod) => (Kind::Pod, pod.key.clone()),
                    Object::Unreadable(object) => (object.kind, object.key.clone()),
                    $(Object::$kind(object) => (Kind::$kind, object.key.clone()),)*
                }
            }
        }

        impl Cluster {
            /// Whether putting `object` would change nothing.
            pub fn holds(&self, object: &Object) -> bool {
                match object {
                    Object::Node(node) => self.node(&node.name) == Some(node),
                    Object::Pod(pod) => self.pod(&pod.key) == Some(pod),
                    Object::Unreadable(unreadable) => self.unreadable.get(&object.identity()) == Some(unreadable),
                    $(Object::$kind(object) => self.$table.get(&object.key) == Some(object),)*
                }
            }

            pub fn put(&mut self, object: Object) {
                let (kind, key) = object.identity();
                self.remove(kind, &key);
                match object {
                    Object::Node(node) => self.slots.entry(key.name).or_default().node = Some(node),
                    Object::Pod(pod) => self.insert_pod(pod),
                    Object::Unreadable(object) => drop(self.unreadable.insert((kind, key), object)),
                    $(Object::$kind(object) => drop(self.$table.insert(key, object)),)*
                }
            }

            /// Returns whether there was such an object.
            pub fn remove(&mut self, kind: Kind, key: &Key) -> bool {
                let unreadable = !self.unreadable.is_empty() && self.unreadable.remove(&(kind, key.clone())).is_some();
                unreadable | match kind {
                    Kind::Node => self.edit_slot(&key.name, |slot| slot.node.take().is_some()),
                    Kind::Pod => self.remove_pod(key),
                    $(Kind::$kind => self.$table.remove(key).is_some(),)*
                }
            }

            pub fn keys(&self, kind: Kind) -> impl Iterator<Item = Key> {
                let readable: Box<dyn Iterator<Item = Key>> = match kind {
                    Kind::Node => Box::new(self.nodes().map(|node| Key::new("", &node.name))),
                    Kind::Pod => Box::new(self.node_of_pod.keys().cloned()),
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
    Refusal in refusals: Refusal,
    Namespace in namespaces: Namespace,
    Vpa in vpas: Vpa,
    PoolTemplate in pool_templates: Box<PoolTemplate>,
    KarpenterPool in karpenter_pools: KarpenterPool,
    DeviceSlice in device_slices: DeviceSlice,
}

impl Cluster {
    pub fn apply(&mut self, change: Change) {
        match change {
            Change::Put(object) => self.put(object),
            Change::Remove(kind, key) => drop(self.remove(kind, &key)),
        }
    }

    /// The minor release whose rules apply. No kubelet is newer than its API server.
    pub fn minor(&self) -> u32 {
        self.server_minor.or_else(|| self.nodes().filter_map(|node| node.kubelet_minor).max()).unwrap_or(ASSUMED_MINOR)
    }

    pub fn slots(&self) -> impl Iterator<Item = (&Text, &Slot)> {
        self.slots.iter()
    }

    pub fn nodes(&self) -> impl Iterator<Item = &Node> {
        self.slots.values().filter_map(|slot| slot.node.as_ref())
    }

    pub fn node(&self, name: &str) -> Option<&Node> {
        self.slots.get(name)?.node.as_ref()
    }

    pub fn pods_on(&self, node: &str) -> &[Pod] {
        self.slots.get(node).map_or(&[], |slot| &slot.pods)
    }

    pub fn pod(&self, key: &Key) -> Option<&Pod> {
        let pods = self.pods_on(self.node_of_pod.get(key)?);
        pods.binary_search_by(|pod| pod.key.cmp(key)).ok().map(|at| &pods[at])
    }

    pub fn unreadable_of(&self, kind: Kind) -> impl Iterator<Item = &Unreadable> {
        self.unreadable.values().filter(move |object| object.kind == kind)
    }

    fn insert_pod(&mut self, pod: Pod) {
        let pods = self.node_of_pod.len();
        if pods == self.node_of_pod.capacity() {
            // Under churn it fills up with the marks of removed entries, and would then double for good.
            let fresh = HashMap::with_capacity_and_hasher(pods + pods / 8 + 1, Default::default());
            let entries = std::mem::replace(&mut self.node_of_pod, fresh);
            self.node_of_pod.extend(entries);
        }
        self.node_of_pod.insert(pod.key.clone(), pod.node.clone());
        let pods = &mut self.slots.entry(pod.node.clone()).or_default().pods;
        if pods.len() == pods.capacity() {
            // Doubling would leave a third of the largest structure in the process unused.
            pods.reserve_exact(4.max(pods.len() / 8));
        }
        let at = pods.partition_point(|other| other.key < pod.key);
        pods.insert(at, pod);
    }

    fn remove_pod(&mut self, key: &Key) -> bool {
        let Some(node) = self.node_of_pod.remove(key) else { return false };
        self.edit_slot(&node, |slot| {
            slot.pods.binary_search_by(|pod| pod.key.cmp(key)).map(|at| slot.pods.remove(at)).is_ok()
        })
    }

    /// Drops the slot if the edit leaves it empty.
    fn edit_slot(&mut self, name: &str, edit: impl FnOnce(&mut Slot) -> bool) -> bool {
        let Some(slot) = self.slots.get_mut(name) else { return false };
        let changed = edit(slot);
        if slot.node.is_none() && slot.pods.is_empty() {
            self.slots.remove(name);
        }
        changed
    }
}

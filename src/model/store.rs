//! Applies a source's changes to a [`Cluster`], and keeps track of which node each pod is stored under.

use std::hash::{BuildHasher, RandomState};

use super::{Change, Cluster, HashMap, Key, Kind, Object, Pod, Text};

/// A Cluster together with the index that finds a pod by its name. Only applying changes needs that index, and it
/// is too large to copy, so it stays out of the Cluster.
#[derive(Debug, Default)]
pub struct Store {
    cluster: Cluster,
    /// Each pod's node, indexed by a hash of the pod's key, which halves the size of the index. With 64 bits and a
    /// random seed, two keys never collide in practice.
    node_of_pod: HashMap<u64, Text>,
    hasher: RandomState,
}

impl Store {
    pub fn cluster(&self) -> &Cluster {
        &self.cluster
    }

    pub fn into_cluster(self) -> Cluster {
        self.cluster
    }

    pub fn pod(&self, key: &Key) -> Option<&Pod> {
        self.cluster.pod(self.node_of_pod.get(&self.hasher.hash_one(key))?, key)
    }

    pub fn set_server_minor(&mut self, minor: Option<u32>) {
        self.cluster.server_minor = minor;
    }

    /// Records whether we are unable to read this kind. Returns true if that is a change.
    pub fn set_unread(&mut self, kind: Kind, is_unread: bool) -> bool {
        let kinds = &mut self.cluster.unread_kinds;
        if is_unread { kinds.insert(kind) } else { kinds.remove(&kind) }
    }

    /// Whether applying `change` would alter the Cluster.
    pub fn is_changed_by(&self, change: &Change) -> bool {
        match change {
            Change::Put(object) => !self.cluster.holds(object),
            Change::Remove(Kind::Pod, key) if self.pod(key).is_some() => true,
            Change::Remove(kind, key) => self.cluster.contains(*kind, key),
        }
    }

    pub fn apply(&mut self, change: Change) {
        match change {
            Change::Put(Object::Pod(pod)) => {
                self.rebuild_index_if_full();
                let previous_node = self.node_of_pod.insert(self.hasher.hash_one(&pod.key), pod.node.clone());
                if let Some(node) = previous_node
                    && node != pod.node
                {
                    self.cluster.remove_pod(&node, &pod.key);
                }
                self.cluster.put(Object::Pod(pod));
            }
            Change::Put(object) => {
                let (kind, key) = object.identity();
                self.remove(kind, &key);
                self.cluster.put(object);
            }
            Change::Remove(kind, key) => self.remove(kind, &key),
        }
    }

    fn remove(&mut self, kind: Kind, key: &Key) {
        if kind == Kind::Pod
            && let Some(node) = self.node_of_pod.remove(&self.hasher.hash_one(key))
        {
            self.cluster.remove_pod(&node, key);
        }
        self.cluster.remove(kind, key);
    }

    /// Rebuilds a full index with an eighth to spare. As pods come and go, the hash table fills up with tombstones, and
    /// left to itself it would double in size and never shrink.
    fn rebuild_index_if_full(&mut self) {
        let pods = self.node_of_pod.len();
        if pods == self.node_of_pod.capacity() {
            let fresh = HashMap::with_capacity_and_hasher(pods + pods / 8 + 1, Default::default());
            let entries = std::mem::replace(&mut self.node_of_pod, fresh);
            self.node_of_pod.extend(entries);
        }
    }
}

impl From<Cluster> for Store {
    fn from(cluster: Cluster) -> Store {
        let hasher = RandomState::new();
        let node_of_pod = cluster.pods().map(|pod| (hasher.hash_one(&pod.key), pod.node.clone())).collect();
        Store { cluster, node_of_pod, hasher }
    }
}

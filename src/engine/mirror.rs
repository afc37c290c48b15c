//! Applies watch events to a cluster and its history. A relist takes effect only once it is complete.

use std::{hash::BuildHasher, time::Duration};

use super::health::Health;
use crate::{
    history::{History, Seen},
    model::*,
};

#[derive(Default)]
pub struct Mirror {
    store: Store,
    pub history: History,
    pub health: Health,
    /// The time of the first change since this was last cleared. The owner clears it whenever it copies the cluster.
    pub changed_since: Option<Time>,
    lists: HashMap<Kind, PartialList>,
}

/// A list whose pages are still arriving. It keeps only the objects that differ from the cluster's, so a relist costs
/// little memory.
#[derive(Default)]
struct PartialList {
    changed: Vec<Object>,
    /// The hashes of all keys listed so far, from which we tell at the end which objects have been deleted.
    seen: HashSet<u64>,
    hasher: std::hash::RandomState,
}

impl Mirror {
    pub fn new(cluster: Cluster, health: Health) -> Mirror {
        let mut mirror = Mirror { store: cluster.into(), health, ..Mirror::default() };
        mirror.history.is_watching = true;
        mirror
    }

    pub fn cluster(&self) -> &Cluster {
        self.store.cluster()
    }

    /// Drops old preemptions and pod starts. It must be called regularly, or the history grows without bound.
    pub fn expire_history(&mut self, preemption_window: Duration, now: Time) {
        self.history.preemptions.expire(preemption_window, now);
        self.history.starts.expire(self.store.cluster(), now);
    }

    pub fn take(&mut self, event: Event, now: Time) {
        let ends_first_list = matches!(event, Event::Listed(kind) if !self.health.has_listed(kind));
        self.health.observe(&event, now);
        match event {
            Event::Reachable(minor) => {
                if self.cluster().server_minor != minor {
                    self.store.set_server_minor(minor);
                    self.changed_since.get_or_insert(now);
                }
            }
            Event::Listing(kind) => {
                self.lists.insert(kind, PartialList::default());
            }
            Event::Page(kind, objects) => self.take_page(kind, objects),
            Event::Listed(kind) => {
                let list = self.lists.remove(&kind).unwrap_or_default();
                // The objects of a first list existed before we began to watch, so they must not count as pod starts.
                let seen = if ends_first_list { None } else { Some(Seen::Late) };
                self.replace(kind, list, seen, now);
                self.set_unread(kind, false, now);
            }
            Event::Change(change) => self.apply(change, Some(Seen::Live), now),
            Event::Failed(kind, degradation, _) => {
                self.lists.remove(&kind);
                if !kind.is_required() && (degradation != Degradation::Error || !self.health.has_listed(kind)) {
                    self.replace(kind, PartialList::default(), None, now);
                    self.set_unread(kind, true, now);
                }
            }
            Event::Unreachable(_) | Event::Synced(_) => {}
        }
    }

    fn set_unread(&mut self, kind: Kind, is_unread: bool, now: Time) {
        if self.store.set_unread(kind, is_unread) {
            self.changed_since.get_or_insert(now);
        }
    }

    fn take_page(&mut self, kind: Kind, objects: Vec<Object>) {
        // Nothing is published until the first list of every required kind is complete, so the pages of such a list can
        // go straight into the cluster.
        let is_hidden = kind.is_required() && !self.health.has_listed(kind);
        let list = self.lists.entry(kind).or_default();
        for object in objects {
            list.seen.insert(list.hasher.hash_one(object.identity().1));
            if is_hidden {
                self.store.apply(Change::Put(object));
            } else if !self.store.cluster().holds(&object) {
                list.changed.push(object);
            }
        }
    }

    fn replace(&mut self, kind: Kind, list: PartialList, seen: Option<Seen>, now: Time) {
        let is_from_file = |key: &Key| kind == Kind::PoolTemplate && &*key.namespace == FROM_FILE;
        let is_gone = |key: &Key| !list.seen.contains(&list.hasher.hash_one(key)) && !is_from_file(key);
        let removals: Vec<_> = self.cluster().keys(kind).filter(is_gone).map(|key| Change::Remove(kind, key)).collect();
        for change in removals.into_iter().chain(list.changed.into_iter().map(Change::Put)) {
            self.apply(change, seen, now);
        }
    }

    /// Applies the change to the cluster, and records it in the history unless `seen` is `None`.
    fn apply(&mut self, change: Change, seen: Option<Seen>, now: Time) {
        if !self.store.is_changed_by(&change) {
            return;
        }
        if let Some(seen) = seen {
            self.history.observe(&self.store, &change, seen, now);
        }
        self.store.apply(change);
        self.changed_since.get_or_insert(now);
    }
}

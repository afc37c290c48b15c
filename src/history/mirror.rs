//! Folds the watches' events into a cluster and its history. A relist takes effect whole or not at all.

use std::hash::BuildHasher;

use super::{Health, History, Seen};
use crate::model::*;

#[derive(Default)]
pub struct Mirror {
    pub cluster: Cluster,
    pub history: History,
    pub health: Health,
    /// The cluster has changed since somebody last cleared this.
    pub dirty: bool,
    lists: HashMap<Kind, List>,
}

/// A list under way. It holds only what differs, so a relist costs little memory.
#[derive(Default)]
struct List {
    changed: Vec<Object>,
    /// The hashes of the keys so far.
    seen: HashSet<u64>,
    hasher: std::hash::RandomState,
}

impl Mirror {
    pub fn new(cluster: Cluster, health: Health) -> Mirror {
        Mirror { cluster, health, dirty: true, ..Mirror::default() }
    }

    pub fn take(&mut self, event: Event, now: Time) {
        // What a first list holds was there before us, and is no start.
        let before_us = matches!(event, Event::Listed(kind) if !self.has_listed(kind));
        self.health.observe(&event, now);
        match event {
            Event::Reachable(minor) => self.dirty |= std::mem::replace(&mut self.cluster.server_minor, minor) != minor,
            Event::Listing(kind) => drop(self.lists.insert(kind, List::default())),
            Event::Page(kind, objects) => self.take_page(kind, objects),
            Event::Listed(kind) => {
                let list = self.lists.remove(&kind).unwrap_or_default();
                self.replace(kind, list, (!before_us).then_some(Seen::Late), now);
            }
            Event::Change(change) => self.apply(change, Some(Seen::Live), now),
            Event::Failed(kind, degradation, _) => {
                self.lists.remove(&kind);
                if degradation != Degradation::Error && !kind.is_required() {
                    self.replace(kind, List::default(), None, now);
                }
            }
            Event::Unreachable(_) | Event::Synced(_) => {}
        }
    }

    fn has_listed(&self, kind: Kind) -> bool {
        self.health.kinds.get(&kind).is_some_and(|health| health.listed)
    }

    fn take_page(&mut self, kind: Kind, objects: Vec<Object>) {
        // Nothing is published before the first list of a required kind is whole, so that one needs no staging.
        let hidden = kind.is_required() && !self.has_listed(kind);
        let list = self.lists.entry(kind).or_default();
        for object in objects {
            list.seen.insert(list.hasher.hash_one(object.identity().1));
            if hidden {
                self.cluster.put(object);
            } else if !self.cluster.holds(&object) {
                list.changed.push(object);
            }
        }
    }

    fn replace(&mut self, kind: Kind, list: List, seen: Option<Seen>, now: Time) {
        let ours = |key: &Key| kind == Kind::PoolTemplate && &*key.namespace == FROM_FILE;
        let gone = |key: &Key| !list.seen.contains(&list.hasher.hash_one(key)) && !ours(key);
        let removals: Vec<_> = self.cluster.keys(kind).filter(gone).map(|key| Change::Remove(kind, key)).collect();
        for change in removals.into_iter().chain(list.changed.into_iter().map(Change::Put)) {
            self.apply(change, seen, now);
        }
    }

    fn apply(&mut self, change: Change, seen: Option<Seen>, now: Time) {
        if matches!(&change, Change::Put(object) if self.cluster.holds(object)) {
            return;
        }
        if let Some(seen) = seen {
            self.history.observe(&self.cluster, &change, seen, now);
        }
        self.dirty |= match change {
            Change::Put(object) => {
                self.cluster.put(object);
                true
            }
            Change::Remove(kind, key) => self.cluster.remove(kind, &key),
        };
    }
}

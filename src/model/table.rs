//! The objects of one kind.

use std::{collections::BTreeMap, ops::Deref, sync::Arc};

use super::{Key, Text};

/// A map of objects by key. Clones share their content until one of them is written to.
#[derive(Clone, Debug, PartialEq)]
pub struct Table<T>(Arc<BTreeMap<Key, T>>);

impl<T> Default for Table<T> {
    fn default() -> Self {
        Table(Arc::default())
    }
}

impl<T> Deref for Table<T> {
    type Target = BTreeMap<Key, T>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl<T: Clone> Table<T> {
    pub fn in_namespace<'a>(&'a self, namespace: &'a Text) -> impl Iterator<Item = &'a T> {
        let first = Key { namespace: namespace.clone(), name: Text::default() };
        self.range(first..).take_while(move |(key, _)| key.namespace == *namespace).map(|(_, value)| value)
    }

    /// Looks up a cluster-scoped object by its name.
    pub fn named(&self, name: &str) -> Option<&T> {
        self.get(&Key::new("", name))
    }

    pub(super) fn insert(&mut self, key: Key, value: T) {
        Arc::make_mut(&mut self.0).insert(key, value);
    }

    pub(super) fn remove(&mut self, key: &Key) {
        if self.contains_key(key) {
            Arc::make_mut(&mut self.0).remove(key);
        }
    }
}

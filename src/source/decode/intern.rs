//! Shares equal values between objects, and lets go of those that nothing uses any more.

use std::{borrow::Borrow, hash::Hash, sync::Arc};

use super::wire::Strings;
use crate::model::*;

pub struct Shared<T: ?Sized> {
    values: HashSet<Arc<T>>,
    sweep_at: usize,
}

impl<T: ?Sized> Default for Shared<T> {
    fn default() -> Self {
        Shared { values: HashSet::default(), sweep_at: 0 }
    }
}

impl<T: ?Sized + Hash + Eq> Shared<T> {
    pub fn share<V: Borrow<T> + Into<Arc<T>>>(&mut self, value: V) -> Arc<T> {
        if let Some(known) = self.values.get(value.borrow()) {
            return known.clone();
        }
        if self.values.len() >= self.sweep_at {
            self.values.retain(|value| Arc::strong_count(value) > 1);
            self.sweep_at = self.values.len() + self.values.len() / 8 + 64;
        }
        let shared = value.into();
        self.values.insert(shared.clone());
        shared
    }
}

#[derive(Default)]
pub struct Interner {
    texts: Shared<str>,
    pub label_sets: Shared<Labels>,
    pub pod_infos: Shared<PodInfo>,
    pub pod_specs: Shared<PodSpec>,
    pub daemon_metas: Shared<DaemonMeta>,
}

impl Interner {
    pub fn text(&mut self, text: &str) -> Text {
        // What is shared is printable already, and nearly every text is.
        match self.texts.values.get(text) {
            Some(known) => known.clone(),
            None => self.texts.share(&*printable(text)),
        }
    }

    pub fn texts(&mut self, texts: &[String]) -> Vec<Text> {
        texts.iter().map(|text| self.text(text)).collect()
    }

    pub fn labels(&mut self, labels: &Strings) -> Labels {
        labels.iter().map(|(key, value)| (self.text(key), self.text(value))).collect()
    }

    /// Names are unique, so sharing them would only cost.
    pub fn key(&mut self, namespace: &str, name: &str) -> Key {
        Key { namespace: self.text(namespace), name: printable(name).into() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_that_nothing_uses_are_let_go() {
        let mut shared = Shared::<str>::default();
        let kept = shared.share("kept");
        for n in 0..10_000 {
            shared.share(&*n.to_string());
        }
        assert!(shared.values.len() < 100);
        assert!(Arc::ptr_eq(&kept, &shared.share("kept")));
    }
}

//! Shares equal values between objects to save memory, and frees the values that no object uses any more.

use std::{hash::Hash, sync::Arc};

use super::wire::Strings;
use crate::model::*;

/// A reference-counted pointer that can tell whether anything besides the interner holds it.
pub trait SharedPointer: Clone + Hash + Eq {
    fn is_in_use(&self) -> bool;
}

impl<T: Hash + Eq> SharedPointer for Arc<T> {
    fn is_in_use(&self) -> bool {
        Arc::strong_count(self) > 1
    }
}

impl SharedPointer for Text {
    fn is_in_use(&self) -> bool {
        Text::strong_count(self) != Some(1)
    }
}

/// A set of shared values. Unused ones are swept out whenever the set has grown by an eighth plus 64 entries.
pub struct Shared<P> {
    values: HashSet<P>,
    sweep_at: usize,
}

impl<P> Default for Shared<P> {
    fn default() -> Self {
        Shared { values: HashSet::default(), sweep_at: 0 }
    }
}

impl<P: SharedPointer> Shared<P> {
    fn add(&mut self, value: P) -> P {
        if self.values.len() >= self.sweep_at {
            self.values.retain(P::is_in_use);
            self.sweep_at = self.values.len() + self.values.len() / 8 + 64;
        }
        self.values.insert(value.clone());
        value
    }
}

impl<T: Hash + Eq> Shared<Arc<T>> {
    pub fn share(&mut self, value: T) -> Arc<T> {
        match self.values.get(&value) {
            Some(known) => known.clone(),
            None => self.add(Arc::new(value)),
        }
    }
}

#[derive(Default)]
pub struct Interner {
    texts: Shared<Text>,
    pub label_sets: Shared<Arc<Labels>>,
    pub pod_infos: Shared<Arc<PodInfo>>,
    pub placements: Shared<Arc<Placement>>,
    pub pod_specs: Shared<Arc<PodSpec>>,
    pub daemon_metas: Shared<Arc<DaemonMeta>>,
}

impl Interner {
    pub fn text(&mut self, text: &str) -> Text {
        // Look the text up before escaping it. Every stored text is printable already, and nearly all input is too.
        match self.texts.values.get(text) {
            Some(known) => known.clone(),
            None => self.texts.add(printable(text).into()),
        }
    }

    pub fn texts(&mut self, texts: &[String]) -> Vec<Text> {
        texts.iter().map(|text| self.text(text)).collect()
    }

    pub fn labels(&mut self, labels: &Strings) -> Labels {
        labels.iter().map(|(key, value)| (self.text(key), self.text(value))).collect()
    }

    /// Builds a key that shares only its namespace. Names are unique, so interning them would save nothing.
    pub fn key(&mut self, namespace: &str, name: &str) -> Key {
        Key { namespace: self.text(namespace), name: printable(name).into() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_that_nothing_uses_are_let_go() {
        let mut shared = Interner::default();
        let kept = shared.text("kept");
        for n in 0..10_000 {
            shared.text(&n.to_string());
        }
        assert!(shared.texts.values.len() < 100);
        assert!(Text::ptr_eq(&kept, &shared.text("kept")));
    }
}

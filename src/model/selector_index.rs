//! Finds the selectors that match a set of labels without trying all of them.

use super::{HashMap, Labels, Operator, Selector, Text};

type Entries<'a, T> = Vec<(&'a Selector, T)>;

/// Nearly every selector requires a label to have certain values (`In`), and is indexed under those values. The rest
/// are in `others`, and are tried on every look-up.
pub struct SelectorIndex<'a, T> {
    by_key_and_value: HashMap<&'a str, HashMap<&'a str, Entries<'a, T>>>,
    others: Vec<(&'a Selector, T)>,
}

impl<T> Default for SelectorIndex<'_, T> {
    fn default() -> Self {
        SelectorIndex { by_key_and_value: HashMap::default(), others: Vec::new() }
    }
}

impl<'a, T: Copy> SelectorIndex<'a, T> {
    pub fn insert(&mut self, selector: &'a Selector, item: T) {
        // Many workloads share a label such as the chart's name, so index the selector under the requirement that has
        // the fewest entries so far.
        let required = selector.0.iter().filter(|requirement| requirement.operator == Operator::In);
        let Some(requirement) =
            required.min_by_key(|requirement| self.entries_under(&requirement.key, &requirement.values))
        else {
            self.others.push((selector, item));
            return;
        };
        let by_value = self.by_key_and_value.entry(&requirement.key).or_default();
        for (position, value) in requirement.values.iter().enumerate() {
            if !requirement.values[..position].contains(value) {
                by_value.entry(value).or_default().push((selector, item));
            }
        }
    }

    fn entries_under(&self, key: &str, values: &[Text]) -> usize {
        let Some(by_value) = self.by_key_and_value.get(key) else { return 0 };
        values.iter().filter_map(|value| by_value.get(&**value)).map(Vec::len).sum()
    }

    /// Yields each item whose selector matches the labels, exactly once.
    pub fn matching(&self, labels: &Labels) -> impl Iterator<Item = T> {
        let indexed = labels.iter().filter_map(|(key, value)| self.by_key_and_value.get(&**key)?.get(&**value));
        let candidates = indexed.flatten().chain(&self.others);
        candidates.filter(|(selector, _)| selector.matches(labels)).map(|(_, item)| *item)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{model::Requirement, testing::labels};

    #[test]
    fn it_finds_what_trying_every_selector_finds() {
        let mut random = fastrand::Rng::with_seed(1);
        let operators = [Operator::In, Operator::In, Operator::NotIn, Operator::Exists, Operator::DoesNotExist];
        let requirement = |random: &mut fastrand::Rng| Requirement {
            key: random.choice(["a", "b", "c"]).unwrap().into(),
            operator: random.choice(operators).unwrap(),
            values: (0..random.usize(1..4)).map(|_| random.usize(..3).to_string().into()).collect(),
        };
        let selectors: Vec<_> =
            (0..300).map(|n| Selector((0..n % 4).map(|_| requirement(&mut random)).collect())).collect();
        let mut index = SelectorIndex::default();
        for (position, selector) in selectors.iter().enumerate() {
            index.insert(selector, position);
        }
        for pairs in ["", "a=0", "b=1", "a=1,b=1", "a=2,b=0,c=1", "c=2,d=0"] {
            let labels = labels(pairs);
            let mut found: Vec<_> = index.matching(&labels).collect();
            found.sort_unstable();
            let expected: Vec<_> = (0..selectors.len()).filter(|at| selectors[*at].matches(&labels)).collect();
            assert_eq!(found, expected, "{pairs}");
        }
    }
}

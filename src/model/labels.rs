//! Labels and the selectors that match them.

use std::fmt;

use serde::{Serialize, Serializer};

use super::{Text, some_of};

/// A set of labels, sorted by key.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Labels(Box<[(Text, Text)]>);

impl Labels {
    pub fn get(&self, key: &str) -> Option<&Text> {
        // Most keys differ in length, so this reads fewer strings than a binary search would.
        self.0.iter().find(|(k, _)| &**k == key).map(|(_, value)| value)
    }

    pub fn has(&self, key: &str, value: &str) -> bool {
        self.get(key).is_some_and(|v| &**v == value)
    }

    pub fn iter(&self) -> impl Iterator<Item = &(Text, Text)> {
        self.0.iter()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn filtered(&self, keep: impl Fn(&str) -> bool) -> Labels {
        self.iter().filter(|(key, _)| keep(key)).cloned().collect()
    }

    /// These labels merged with `over`, whose value wins if both have a key.
    pub fn with(&self, over: &Labels) -> Labels {
        over.iter().chain(self.iter()).cloned().collect()
    }
}

impl FromIterator<(Text, Text)> for Labels {
    /// If a key is given twice, its first value wins.
    fn from_iter<I: IntoIterator<Item = (Text, Text)>>(pairs: I) -> Self {
        let mut pairs: Vec<_> = pairs.into_iter().collect();
        pairs.sort_by(|a, b| a.0.cmp(&b.0));
        pairs.dedup_by(|a, b| a.0 == b.0);
        Labels(pairs.into())
    }
}

impl Serialize for Labels {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter().map(|(key, value)| (key, value)))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
    Gt,
    Lt,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Requirement {
    pub key: Text,
    pub operator: Operator,
    pub values: Vec<Text>,
}

impl Requirement {
    pub fn matches(&self, labels: &Labels) -> bool {
        self.accepts(labels.get(&self.key).map(|value| &**value))
    }

    pub fn accepts(&self, value: Option<&str>) -> bool {
        let listed = || value.is_some_and(|value| self.values.iter().any(|v| &**v == value));
        let order = || Some(value?.parse::<i64>().ok()?.cmp(&self.values.first()?.parse().ok()?));
        match self.operator {
            Operator::In => listed(),
            Operator::NotIn => !listed(),
            Operator::Exists => value.is_some(),
            Operator::DoesNotExist => value.is_none(),
            Operator::Gt => order().is_some_and(|order| order.is_gt()),
            Operator::Lt => order().is_some_and(|order| order.is_lt()),
        }
    }

    /// Whether Kubernetes can parse the requirement. A term with a requirement that cannot be parsed matches nothing.
    pub fn is_valid(&self) -> bool {
        let operands = match self.operator {
            Operator::In | Operator::NotIn => !self.values.is_empty(),
            Operator::Exists | Operator::DoesNotExist => self.values.is_empty(),
            Operator::Gt | Operator::Lt => matches!(&self.values[..], [only] if only.parse::<i64>().is_ok()),
        };
        operands && self.values.iter().all(|value| is_label_value(value))
    }
}

pub fn is_label_value(value: &str) -> bool {
    let inner = |c: char| "-_.".contains(c);
    value.len() <= 63
        && value.chars().all(|c| c.is_ascii_alphanumeric() || inner(c))
        && !value.starts_with(inner)
        && !value.ends_with(inner)
}

impl fmt::Display for Requirement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {:?}", self.key, self.operator)?;
        if self.values.is_empty() { Ok(()) } else { write!(f, " [{}]", some_of(&self.values, 8)) }
    }
}

/// All requirements must hold, so an empty selector matches everything.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Selector(pub Vec<Requirement>);

impl Selector {
    /// A selector that matches nothing, which is how Kubernetes treats an absent selector.
    pub fn nothing() -> Selector {
        Selector(vec![Requirement { key: Text::default(), operator: Operator::In, values: Vec::new() }])
    }

    pub fn matches(&self, labels: &Labels) -> bool {
        self.0.iter().all(|requirement| requirement.matches(labels))
    }
}

//! The identity of objects.

use std::{fmt, str::FromStr};

use serde::{Serialize, Serializer};
use sha2::{Digest, Sha256};

use super::Text;

/// An object's namespace and name. The namespace is empty for cluster-scoped objects.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    pub namespace: Text,
    pub name: Text,
}

impl Key {
    pub fn new(namespace: &str, name: &str) -> Key {
        Key { namespace: namespace.into(), name: name.into() }
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.namespace.is_empty() { f.write_str(&self.name) } else { write!(f, "{}/{}", self.namespace, self.name) }
    }
}

impl FromStr for Key {
    type Err = std::convert::Infallible;

    fn from_str(text: &str) -> Result<Key, Self::Err> {
        let (namespace, name) = text.split_once('/').unwrap_or(("", text));
        Ok(Key::new(namespace, name))
    }
}

impl Serialize for Key {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// A pattern that matches keys, written as `NS/NAME`, `NS/*` or `*/*`.
#[derive(Clone, Debug, PartialEq)]
pub struct KeyPattern(pub Key);

impl KeyPattern {
    pub fn matches(&self, key: &Key) -> bool {
        let matches = |part: &Text, of_key: &Text| part == "*" || part == of_key;
        matches(&self.0.namespace, &key.namespace) && matches(&self.0.name, &key.name)
    }
}

/// An eight-byte hash of an object's UID, which tells the object from an earlier one of the same name.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Uid(pub u64);

impl Uid {
    /// The namespace and name are hashed too, because hand-written snapshots have no UIDs.
    pub fn of(namespace: &str, name: &str, uid: &str) -> Uid {
        let digest = [namespace, "/", name, "/", uid].iter().fold(Sha256::new(), Sha256::chain_update).finalize();
        Uid(digest.iter().take(8).fold(0, |number, byte| number << 8 | u64::from(*byte)))
    }
}

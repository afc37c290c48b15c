//! Hash tables with a hasher that is quick on short keys.

pub type HashMap<K, V> = foldhash::HashMap<K, V>;
pub type HashSet<T> = foldhash::HashSet<T>;

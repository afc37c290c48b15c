//! The log of evictions that count against the follower's limits. Each entry is stored in the Lease before its eviction
//! is sent. Other releases read that format, so fields may only be added.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::model::*;

const HOUR: Duration = Duration::from_secs(3600);
const LONGEST_BACK_OFF: Duration = Duration::from_secs(24 * 3600);

/// How many entries older than an hour are kept, newest first. A Lease's annotations hold at most 256 KiB.
const MAX_OLD_ENTRIES: usize = 200;

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub(super) struct Entry {
    pub at: Time,
    pub node: Text,
    /// A hash of the DaemonSet's namespace, name and pod template.
    pub revision: u32,
    /// Which attempt to clear this node for this revision the eviction belongs to, counting from 1.
    pub attempt: u32,
}

/// The content of the annotation on the follower's Lease.
#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub(super) struct Stored {
    /// The evictions whose replacement is not Ready, in the format of a single run's ledger.
    pub open: Option<serde_json::Value>,
    pub recent: Vec<Entry>,
}

/// The follower's recent evictions, oldest first.
#[derive(Default)]
pub(super) struct EvictionLog {
    pub entries: Vec<Entry>,
}

pub(super) fn revision_of(daemonset: &DaemonSet) -> u32 {
    (Uid::of(&daemonset.key.namespace, &daemonset.key.name, &daemonset.template.digest).0 >> 32) as u32
}

impl EvictionLog {
    /// Adds the entries from the Lease that this log lacks, such as those of another replica.
    pub fn merge(&mut self, mut stored: Vec<Entry>) {
        stored.retain(|entry| !self.entries.contains(entry));
        self.entries.extend(stored);
        self.entries.sort_by_key(|entry| entry.at);
    }

    pub fn within_the_hour(&self, now: Time) -> HashMap<Text, usize> {
        let mut by_node = HashMap::default();
        for entry in self.entries.iter().filter(|entry| now < entry.at + HOUR) {
            *by_node.entry(entry.node.clone()).or_default() += 1;
        }
        by_node
    }

    pub fn of_revision(&self, revision: u32) -> impl DoubleEndedIterator<Item = &Entry> {
        self.entries.iter().filter(move |entry| entry.revision == revision)
    }

    pub fn latest_on(&self, node: &Text, revision: u32) -> Option<&Entry> {
        self.of_revision(revision).rfind(|entry| entry.node == *node)
    }

    /// The earliest time for the next attempt on the node, or `None` if it may follow at once. The second attempt needs
    /// no pause, since the first may only have been interrupted. The third waits for `first_pause`, and each later
    /// pause doubles, up to a day: for example 5, 10 and 20 minutes.
    pub fn next_attempt(&self, node: &Text, revision: u32, first_pause: Duration) -> Option<Time> {
        let entry = self.latest_on(node, revision)?;
        let doublings = entry.attempt.checked_sub(2)?;
        Some(entry.at + first_pause.saturating_mul(1 << doublings.min(20)).min(LONGEST_BACK_OFF))
    }

    /// Drops old entries. After an hour, only the latest entry for each node and revision is kept, for up to two days.
    /// The backoff and the revision's trial depend on that entry.
    pub fn expire(&mut self, now: Time) {
        let (mut seen, mut old) = (HashSet::default(), 0);
        self.entries.reverse();
        self.entries.retain(|entry| {
            let is_latest = seen.insert((entry.node.clone(), entry.revision));
            if now < entry.at + HOUR {
                return true;
            }
            old += usize::from(is_latest);
            is_latest && old <= MAX_OLD_ENTRIES && now < entry.at + LONGEST_BACK_OFF * 2
        });
        self.entries.reverse();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::NOW;

    #[test]
    fn the_pause_doubles_from_the_second_attempt_on_and_outlasts_the_hour() {
        let (node, first_pause) = (Text::from("a"), Duration::from_secs(300));
        for (attempt, minutes) in [(1, None), (2, Some(5)), (3, Some(10)), (7, Some(160)), (99, Some(1440))] {
            let entry = |attempt| Entry { at: NOW, node: node.clone(), revision: 7, attempt };
            let mut log = EvictionLog { entries: vec![entry(1), entry(attempt)] };
            assert_eq!(log.within_the_hour(NOW)[&node], 2);
            log.expire(NOW + HOUR);
            assert_eq!((log.entries.len(), log.within_the_hour(NOW + HOUR).len()), (1, 0));
            assert_eq!(log.next_attempt(&node, 7, first_pause).map(|at| (at - NOW).as_secs() / 60), minutes);
            assert_eq!(log.next_attempt(&node, 8, first_pause), None);
        }
    }

    #[test]
    fn a_stored_log_opens() {
        let text = r#"{"open":null,"recent":[{"at":"2027-01-15T08:00:00Z","node":"a","revision":7,"attempt":2}]}"#;
        let stored: Stored = serde_json::from_str(text).unwrap();
        assert_eq!(stored.recent, [Entry { at: NOW, node: "a".into(), revision: 7, attempt: 2 }]);
    }
}

//! Which alerts Alertmanager should hold, and which it should be told have ended.

use std::{collections::BTreeMap, time::Duration};

use serde::Serialize;

use crate::model::*;

/// A resolution is repeated for this long, in case an Alertmanager missed it.
const REPEAT_RESOLUTION: Duration = Duration::from_secs(900);

pub type Pairs = BTreeMap<String, String>;

/// An alert as Alertmanager's API takes it.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Posted {
    pub labels: Pairs,
    pub annotations: Pairs,
    pub starts_at: Time,
    /// `None` while the alert fires. The sender then fills in a future time, at which it expires if we fall silent.
    pub ends_at: Option<Time>,
}

#[derive(Default)]
pub struct Ledger {
    /// By the alert's labels, which are its identity in Alertmanager.
    entries: BTreeMap<Pairs, Entry>,
}

struct Entry {
    posted: Posted,
    /// Since when the alert's condition has been gone. It keeps firing for a while after that.
    gone_since: Option<Time>,
}

impl Ledger {
    /// Takes the labels and annotations of the alerts that fire now. While our view of the cluster is stale, no alert
    /// ends, since we cannot tell that its cause has gone.
    pub fn update(&mut self, firing: BTreeMap<Pairs, Pairs>, is_stale: bool, keep_firing: Duration, now: Time) {
        for (labels, Entry { posted, gone_since }) in
            self.entries.iter_mut().filter(|(_, entry)| entry.posted.ends_at.is_none())
        {
            if is_stale || firing.contains_key(labels) {
                *gone_since = None;
            } else if now >= *gone_since.get_or_insert(now) + keep_firing {
                posted.ends_at = Some(now);
            }
        }
        for (labels, annotations) in firing {
            let running = self.entries.get(&labels).filter(|entry| entry.posted.ends_at.is_none());
            let starts_at = running.map_or(now, |entry| entry.posted.starts_at);
            let posted = Posted { labels: labels.clone(), annotations, starts_at, ends_at: None };
            self.entries.insert(labels, Entry { posted, gone_since: None });
        }
        self.entries.retain(|_, entry| entry.posted.ends_at.is_none_or(|ended| now < ended + REPEAT_RESOLUTION));
    }

    pub fn posted(&self) -> Vec<Posted> {
        self.entries.values().map(|entry| entry.posted.clone()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Plays (second, raised, is_stale) and gives the alert's start and end in seconds.
    fn play(steps: &[(i64, bool, bool)]) -> Option<(i64, Option<i64>)> {
        let mut ledger = Ledger::default();
        for &(second, raised, is_stale) in steps {
            let firing = if raised { BTreeMap::from([Default::default()]) } else { BTreeMap::new() };
            ledger.update(firing, is_stale, Duration::from_secs(60), Time(second * 1000));
        }
        ledger.posted().first().map(|alert| (alert.starts_at.0 / 1000, alert.ends_at.map(|end| end.0 / 1000)))
    }

    #[test]
    fn a_blip_does_not_resolve_an_alert() {
        assert_eq!(
            play(&[(1, true, false), (10, false, false), (69, true, false), (80, false, false)]),
            Some((1, None))
        );
    }

    #[test]
    fn nothing_resolves_while_the_cluster_cannot_be_seen() {
        assert_eq!(
            play(&[(1, true, false), (10, false, false), (5000, false, true), (5001, false, false)]),
            Some((1, None))
        );
    }

    #[test]
    fn a_resolution_is_repeated_and_then_dropped() {
        let resolved = [(1, true, false), (10, false, false), (70, false, false), (900, false, false)];
        assert_eq!(play(&resolved), Some((1, Some(70))));
        assert_eq!(play(&[&resolved[..], &[(970, false, false)]].concat()), None);
        assert_eq!(play(&[&resolved[..], &[(901, true, false)]].concat()), Some((901, None)));
    }
}

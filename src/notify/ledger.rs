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
    /// `None` while it fires. The sender then fills in a time ahead.
    pub ends_at: Option<Time>,
}

#[derive(Default)]
pub struct Ledger {
    /// By labels, with when the alert stopped being raised.
    entries: BTreeMap<Pairs, (Posted, Option<Time>)>,
}

impl Ledger {
    /// Takes the labels and annotations of what fires now. While we are `blind`, nothing ends.
    pub fn update(&mut self, firing: BTreeMap<Pairs, Pairs>, blind: bool, keep_firing: Duration, now: Time) {
        for (labels, (posted, gone_since)) in self.entries.iter_mut().filter(|(_, entry)| entry.0.ends_at.is_none()) {
            if blind || firing.contains_key(labels) {
                *gone_since = None;
            } else if now >= *gone_since.get_or_insert(now) + keep_firing {
                posted.ends_at = Some(now);
            }
        }
        for (labels, annotations) in firing {
            let running = self.entries.get(&labels).filter(|(posted, _)| posted.ends_at.is_none());
            let starts_at = running.map_or(now, |(posted, _)| posted.starts_at);
            self.entries.insert(labels.clone(), (Posted { labels, annotations, starts_at, ends_at: None }, None));
        }
        self.entries.retain(|_, (posted, _)| posted.ends_at.is_none_or(|ended| now < ended + REPEAT_RESOLUTION));
    }

    pub fn posted(&self) -> Vec<Posted> {
        self.entries.values().map(|(posted, _)| posted.clone()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Plays (second, raised, blind) and gives the alert's start and end in seconds.
    fn play(steps: &[(i64, bool, bool)]) -> Option<(i64, Option<i64>)> {
        let mut ledger = Ledger::default();
        for &(second, raised, blind) in steps {
            let firing = if raised { BTreeMap::from([Default::default()]) } else { BTreeMap::new() };
            ledger.update(firing, blind, Duration::from_secs(60), Time(second * 1000));
        }
        ledger.posted().first().map(|it| (it.starts_at.0 / 1000, it.ends_at.map(|end| end.0 / 1000)))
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

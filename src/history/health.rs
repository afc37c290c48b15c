//! How well we can see the cluster.

use std::{collections::BTreeMap, time::Duration};

use crate::model::*;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct KindHealth {
    /// A whole list has been read at least once.
    pub listed: bool,
    /// Since when changes have not been reaching us.
    pub behind_since: Option<Time>,
    pub degraded: Option<Degradation>,
    pub errors: u64,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Health {
    /// Empty for a snapshot or the demo.
    pub kinds: BTreeMap<Kind, KindHealth>,
    unreachable_since: Option<Time>,
    /// How long a kind may lag, as it does when its watch is renewed, before we count as stale.
    grace: Duration,
    /// The latest failure that bears on a required kind.
    pub problem: Option<String>,
}

impl KindHealth {
    pub fn is_synced(&self) -> bool {
        self.listed && self.behind_since.is_none()
    }
}

impl Health {
    pub fn watching(timeout: Duration) -> Health {
        Health {
            kinds: Kind::ALL.iter().map(|kind| (*kind, KindHealth::default())).collect(),
            grace: timeout / 3,
            ..Health::default()
        }
    }

    pub fn observe(&mut self, event: &Event, now: Time) {
        match event {
            Event::Reachable(_) => self.unreachable_since = None,
            Event::Unreachable(problem) => {
                self.unreachable_since.get_or_insert(now);
                self.problem = Some(problem.clone());
                // The watches wait for the probe, so its failure is theirs.
                let required = self.kinds.iter_mut().filter(|(kind, _)| kind.is_required());
                required.for_each(|(_, health)| health.errors += 1);
            }
            Event::Listed(kind) => self.kinds.entry(*kind).or_default().listed = true,
            Event::Synced(kind) => {
                let health = self.kinds.entry(*kind).or_default();
                (health.behind_since, health.degraded) = (None, None);
            }
            Event::Failed(kind, degradation, problem) => {
                let health = self.kinds.entry(*kind).or_default();
                health.behind_since.get_or_insert(now);
                health.degraded = Some(*degradation);
                health.errors += u64::from(*degradation != Degradation::Absent || kind.is_built_in());
                if kind.is_required() {
                    self.problem = Some(problem.clone());
                }
            }
            Event::Listing(_) | Event::Page(..) | Event::Change(_) => {}
        }
    }

    /// Every required kind has been listed, and every optional one at least tried.
    pub fn is_loaded(&self) -> bool {
        self.kinds.iter().all(|(kind, health)| health.listed || !kind.is_required() && health.behind_since.is_some())
    }

    /// When we count as stale, unless things improve. It may be in the past.
    pub fn stale_from(&self) -> Option<Time> {
        let required = self.kinds.iter().filter(|(kind, _)| kind.is_required());
        required.filter_map(|(_, health)| Some(health.behind_since? + self.grace)).chain(self.unreachable_since).min()
    }
}

//! Tracks whether the watches are keeping up with the cluster, for each kind and overall.

use std::{collections::BTreeMap, time::Duration};

use crate::model::*;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct KindHealth {
    /// A whole list has been read at least once.
    pub listed: bool,
    /// Since when changes to this kind have not been reaching us. `None` while its watch works.
    pub behind_since: Option<Time>,
    pub degraded: Option<Degradation>,
    pub errors: u64,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Health {
    /// The health of each watched kind. It is empty for a snapshot or the demo.
    pub kinds: BTreeMap<Kind, KindHealth>,
    unreachable_since: Option<Time>,
    /// How long a kind may lag before the data counts as stale. A short lag is normal while a watch reconnects.
    grace: Duration,
    /// The message of the latest failure that affects a required kind.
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
                // The watches do not retry until the probe reaches the API server, so count its failure as an error of
                // each.
                for (_, health) in self.kinds.iter_mut().filter(|(kind, _)| kind.is_required()) {
                    health.errors += 1;
                }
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
                if *degradation != Degradation::Absent || kind.is_built_in() {
                    health.errors += 1;
                }
                if kind.is_required() {
                    self.problem = Some(problem.clone());
                }
            }
            Event::Listing(_) | Event::Page(..) | Event::Change(_) => {}
        }
    }

    /// Marks every required kind as behind, until its watch reports that it has caught up. It is called after the
    /// process has been paused.
    pub fn fall_behind(&mut self, since: Time) {
        for (_, health) in self.kinds.iter_mut().filter(|(kind, _)| kind.is_required()) {
            health.behind_since.get_or_insert(since);
        }
        self.problem = Some("the process was paused".into());
    }

    /// Every required kind has been listed, and every optional one at least tried.
    pub fn is_loaded(&self) -> bool {
        self.kinds.iter().all(|(kind, health)| health.listed || (!kind.is_required() && health.behind_since.is_some()))
    }

    /// Whether the first list of a required kind has been forbidden, in which case waiting does not help.
    pub fn is_forbidden(&self) -> bool {
        let mut unlisted = self.kinds.iter().filter(|(kind, health)| kind.is_required() && !health.listed);
        unlisted.any(|(_, health)| health.degraded == Some(Degradation::Forbidden))
    }

    pub fn is_in_sync(&self) -> bool {
        self.is_loaded() && self.behind_since().is_none()
    }

    pub fn has_listed(&self, kind: Kind) -> bool {
        self.kinds.get(&kind).is_some_and(|health| health.listed)
    }

    /// Since when changes to some required kind have not been reaching us.
    pub fn behind_since(&self) -> Option<Time> {
        let required = self.kinds.iter().filter(|(kind, _)| kind.is_required());
        required.filter_map(|(_, health)| health.behind_since).chain(self.unreachable_since).min()
    }

    /// A kind that the API server should serve but is failing to, and since when. A kind that has been listed before
    /// counts only after the grace period.
    pub fn failing_kind(&self, now: Time) -> Option<(Kind, Time)> {
        let failing = self.kinds.iter().filter(|(kind, health)| match health.degraded {
            Some(Degradation::Error) => true,
            Some(Degradation::Absent) => kind.is_built_in(),
            Some(Degradation::Forbidden) | None => false,
        });
        let mut behind = failing.filter_map(|(kind, health)| Some((*kind, health.behind_since?)));
        behind.find(|(kind, since)| *since + self.grace <= now || !self.has_listed(*kind))
    }

    /// Whether we cannot see the cluster: the API server is unreachable, or a required kind has been behind for the
    /// whole grace period.
    pub fn is_blind(&self, now: Time) -> bool {
        self.unreachable_since.is_some() || self.behind_since().is_some_and(|since| since + self.grace <= now)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kind_is_failing_where_a_direct_read_would_fail() {
        for (kind, how, fails) in [
            (Kind::DisruptionBudget, Degradation::Error, true),
            (Kind::Namespace, Degradation::Absent, true),
            (Kind::Vpa, Degradation::Absent, false),
            (Kind::Namespace, Degradation::Forbidden, false),
        ] {
            let mut health = Health::watching(Duration::from_secs(30));
            health.observe(&Event::Listed(kind), Time(0));
            health.observe(&Event::Failed(kind, how, String::new()), Time(0));
            assert_eq!(health.failing_kind(Time(9_000)), None);
            assert_eq!(health.failing_kind(Time(10_000)).is_some(), fails, "{kind} {how}");
        }
    }
}

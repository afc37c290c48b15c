//! The latest Report together with how far it can be trusted. This is all that a presenter needs.

use std::{sync::Arc, time::Duration};

use super::Report;
use crate::{history::Health, model::*};

#[derive(Clone, Debug, Default)]
pub struct View {
    /// `None` until the first lists are complete.
    pub report: Option<Arc<Report>>,
    pub health: Health,
    /// Since when we cannot see the cluster. The Report stands still from then on.
    pub stale_since: Option<Time>,
    pub demo: bool,
    /// It shows one moment, as a snapshot does, and not a cluster that is being watched.
    pub frozen: bool,
    /// When the analysis ran by the wall clock, and how long it took.
    pub analysed_at: Time,
    pub analysis_took: Duration,
}

impl View {
    pub fn is_stale(&self) -> bool {
        self.report.is_none() || self.stale_since.is_some()
    }

    /// The last moment for which the Report is known to hold.
    pub fn as_of(&self, now: Time) -> Option<Time> {
        let report = self.report.as_ref()?;
        Some(if self.frozen { report.time } else { self.stale_since.unwrap_or(now) })
    }

    /// The kinds that we should be reading and are not.
    pub fn degraded(&self) -> impl Iterator<Item = (Kind, Degradation)> {
        let all = self.health.kinds.iter().filter_map(|(kind, health)| Some((*kind, health.degraded?)));
        all.filter(|(kind, how)| kind.is_built_in() || *how != Degradation::Absent)
    }
}

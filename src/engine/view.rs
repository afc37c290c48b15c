//! The latest Report together with how far it can be trusted. This is all that a presenter needs.

use std::{sync::Arc, time::Duration};

use tokio::sync::watch;

use super::{analysis::Analysis, health::Health};
use crate::{model::*, predict::Inputs, report::Report};

/// A Report that is further behind than this is stale. On a sound machine it is under two seconds behind.
pub(super) const LONGEST_LAG: Duration = Duration::from_secs(10);

pub type Views = watch::Receiver<Arc<View>>;

#[derive(Clone, Debug, Default)]
pub struct View {
    /// `None` until the first lists are complete.
    pub analysis: Option<Arc<Analysis>>,
    pub health: Health,
    pub demo: bool,
    /// It shows one moment, as a snapshot does, and not a cluster that is being watched.
    pub frozen: bool,
    /// Since when we cannot see the cluster. The Report stands still from then on.
    pub(super) blind_since: Option<Time>,
    /// When the first change arrived that the Report does not include.
    pub(super) unreported_since: Option<Time>,
    /// When the engine last made sure of all this. If it stops, the View goes stale by itself.
    pub(super) checked_at: Time,
}

impl View {
    pub fn frozen(analysis: Analysis, demo: bool) -> View {
        View { analysis: Some(Arc::new(analysis)), demo, frozen: true, ..View::default() }
    }

    pub fn report(&self) -> Option<&Arc<Report>> {
        self.analysis.as_ref().map(|analysis| &analysis.report)
    }

    /// For a question. `None` until there is a Report.
    pub fn inputs(&self) -> Option<Inputs<'_>> {
        Some(self.analysis.as_ref()?.inputs(self.as_of()?))
    }

    /// The time up to which the Report is known to hold.
    pub fn as_of(&self) -> Option<Time> {
        let report = self.report()?;
        if self.frozen {
            return Some(report.time);
        }
        let limits = [self.blind_since, self.health.behind_since(), Some(self.kept_up_until(report))];
        limits.into_iter().flatten().min()
    }

    /// Up to when the Report reflects what has reached us, and the timers that have run out.
    fn kept_up_until(&self, report: &Report) -> Time {
        [self.unreported_since, report.due].into_iter().flatten().fold(self.checked_at, Time::min)
    }

    /// Since when the Report cannot be trusted. `None` if it can, or if there is none yet.
    pub fn stale_since(&self, now: Time) -> Option<Time> {
        if self.frozen {
            return None;
        }
        let report = self.report()?;
        let kept_up_until = self.kept_up_until(report);
        if self.blind_since.is_some() {
            self.blind_since
        } else if now - kept_up_until > LONGEST_LAG {
            Some(kept_up_until)
        } else {
            None
        }
    }

    pub fn is_stale(&self, now: Time) -> bool {
        self.analysis.is_none() || self.stale_since(now).is_some()
    }

    /// Why it is stale, for people.
    pub fn problem(&self) -> &str {
        if self.analysis.is_some() && self.blind_since.is_none() {
            return "the exporter cannot keep up with the changes; check its CPU limit";
        }
        self.health.problem.as_deref().unwrap_or("the first lists are not complete")
    }

    /// The kinds that we should be reading and are not.
    pub fn degraded(&self) -> impl Iterator<Item = (Kind, Degradation)> {
        let all = self.health.kinds.iter().filter_map(|(kind, health)| Some((*kind, health.degraded?)));
        all.filter(|(kind, how)| kind.is_built_in() || *how != Degradation::Absent)
    }
}

//! The latest Report, together with how current it is. Metrics, pages and alerts are all made from this.

use std::{sync::Arc, time::Duration};

use tokio::sync::watch;

use super::{analysis::Analysis, health::Health};
use crate::{model::*, predict::Inputs, report::Report};

/// A Report that is further behind than this is stale. With enough CPU, it is under two seconds behind.
pub(super) const LONGEST_LAG: Duration = Duration::from_secs(10);

pub type Views = watch::Receiver<Arc<View>>;

#[derive(Clone, Debug, Default)]
pub struct View {
    /// `None` until the first lists are complete.
    pub analysis: Option<Arc<Analysis>>,
    pub health: Health,
    pub demo: bool,
    /// The View shows a single moment, as for a snapshot, and so never goes stale.
    pub frozen: bool,
    /// Since when we have been unable to see the cluster. The Report is not updated during that time.
    pub(super) blind_since: Option<Time>,
    /// When the first change arrived that the Report does not include.
    pub(super) unreported_since: Option<Time>,
    /// When the engine last updated this View. If the engine stops, this time falls behind and the View goes stale.
    pub(super) checked_at: Time,
}

impl View {
    pub fn frozen(analysis: Analysis, demo: bool) -> View {
        View { analysis: Some(Arc::new(analysis)), demo, frozen: true, ..View::default() }
    }

    pub fn report(&self) -> Option<&Arc<Report>> {
        self.analysis.as_ref().map(|analysis| &analysis.report)
    }

    /// The inputs for answering a question, such as `explain` or `plan`. `None` until there is a Report.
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

    /// The time up to which the Report includes every change that we have received and every timer that has expired.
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

    /// A message for users that says why the View is stale.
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

//! Raises the declared alerts and times them, for direct alerting, `report` and the status page.

use std::{cmp::Reverse, time::Duration};

use super::{
    alert::{Alert, AlertName},
    control_plane::Component,
    daemonset::DaemonSetReport,
    declarations::{Condition, Declaration, Timing},
    pools::Pool,
};
use crate::{
    history::{AnalysisMemory, Clock},
    model::*,
    predict::{Inputs, Thresholds},
};

pub(super) struct AlertEvaluator<'a> {
    pub thresholds: &'a Thresholds,
    pub clock: &'a Clock,
    pub previous: Option<&'a AnalysisMemory>,
    pub memory: &'a mut AnalysisMemory,
}

/// Returns the alerts that need attention for one DaemonSet, worst first.
pub fn findings_of(inputs: &Inputs, daemonset: &DaemonSetReport) -> Vec<Alert> {
    let evaluator = AlertEvaluator {
        thresholds: &inputs.settings.thresholds,
        clock: &inputs.clock,
        previous: inputs.history.last_analysis(),
        memory: &mut AnalysisMemory::default(),
    };
    let mut alerts = evaluator.evaluate([daemonset].into_iter(), &[]);
    alerts.retain(|alert| alert.needs_attention() && !is_symptom(alert, daemonset));
    [control_plane_findings(std::slice::from_ref(daemonset)), alerts].concat()
}

impl AlertEvaluator<'_> {
    /// Returns the alerts whose condition holds, worst first, including those that are not firing yet.
    pub fn evaluate<'r>(mut self, daemonsets: impl Iterator<Item = &'r DaemonSetReport>, pools: &[Pool]) -> Vec<Alert> {
        let (mut alerts, thresholds) = (Vec::new(), self.thresholds);
        let daemonsets = Vec::from_iter(daemonsets);
        for name in AlertName::ALL {
            let Declaration { condition, hold, .. } = name.declaration();
            let hold = hold(thresholds);
            match condition {
                Condition::PerDaemonSet(raise, timing) => {
                    for alert in daemonsets.iter().flat_map(|ds| raise(ds, thresholds)) {
                        alerts.push(self.timed(alert, timing, hold));
                    }
                }
                Condition::PerPool(raise) => {
                    for alert in pools.chunk_by(|a, b| a.nodepool == b.nodepool).filter_map(raise) {
                        alerts.push(self.timed(alert, Timing::Whole, hold));
                    }
                }
                Condition::AboutExporter => {}
            }
        }
        alerts.sort_by_key(|alert| (Reverse(alert.severity), !alert.firing, alert.name));
        alerts
    }

    /// Returns since when the alert's condition has held, and stores that for the next analysis. The first analysis has
    /// no earlier timers, and uses `began`.
    fn timer(&mut self, alert: &Alert, began: Time) -> Time {
        let identity = format!("{} {} {:?}", alert.name, alert.subject(), alert.reason);
        let since = match self.previous {
            Some(previous) => previous.conditions.get(&identity).copied().unwrap_or(self.clock.now),
            None => began,
        };
        self.memory.conditions.insert(identity, since);
        since
    }

    /// Sets `since` and `firing`. With `ByNodeAndReason` and a hold of 5 minutes, the alert fires once a node has been
    /// affected for 4 minutes, and the present reason has then held for 1 more.
    fn timed(&mut self, alert: Alert, timing: Timing, hold: Duration) -> Alert {
        let now = self.clock.now;
        let since = if timing == Timing::Whole { self.timer(&alert, now) } else { alert.since.min(now) };
        let firing = if timing == Timing::ByNodeAndReason {
            let last_fifth = since + (hold - hold / 5);
            self.clock.has_passed(last_fifth) && {
                let under_this_reason = self.timer(&alert, last_fifth);
                self.clock.has_passed(under_this_reason + hold / 5)
            }
        } else {
            self.clock.has_passed(since + hold)
        };
        Alert { since, firing, ..alert }
    }
}

/// Whether the alert is only a consequence of the scheduler or the controller being down.
pub(super) fn is_symptom(alert: &Alert, of: &DaemonSetReport) -> bool {
    of.control_plane_outage.is_some_and(|control_plane_outage| {
        alert.name == AlertName::RolloutStalled || alert.reason == Some(control_plane_outage.component.reason())
    })
}

/// Returns one finding for each control plane component that seems to be down for any of these DaemonSets.
pub(super) fn control_plane_findings(daemonsets: &[DaemonSetReport]) -> Vec<Alert> {
    let finding = |component: Component| {
        let neglects = daemonsets.iter().filter_map(|ds| Some((ds.key(), ds.control_plane_outage?)));
        let neglects =
            Vec::from_iter(neglects.filter(|(_, control_plane_outage)| control_plane_outage.component == component));
        let since = neglects.iter().map(|(_, control_plane_outage)| control_plane_outage.since).min()?;
        let names = some_of(neglects.iter().map(|(key, _)| key), 3);
        let (name, description) = match component {
            Component::Scheduler => (
                AlertName::PodsPending,
                format!("No scheduler has looked at the Pending pods of {names}, so {component} seems to be down."),
            ),
            Component::Controller => (
                AlertName::PodsMissing,
                format!(
                    "The DaemonSet controller has not caught up with {names}, so {component} seems to be down. No pod \
                     is created or replaced, and the statuses are out of date."
                ),
            ),
        };
        Some(Alert { component: Some(component), firing: true, ..Alert::new(name, description, since) })
    };
    Component::ALL.iter().copied().filter_map(finding).collect()
}

#[cfg(test)]
mod tests;

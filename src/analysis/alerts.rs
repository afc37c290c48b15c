//! The alerts, as direct alerting, `report` and the status page have them. `alerts/rules.yaml` says the same in
//! PromQL, and an end-to-end test keeps the two alike.

use std::{cmp::Reverse, time::Duration};

use serde::Serialize;

use super::{
    daemonset::{Affected, DaemonSetReport},
    pools::Pool,
    reason::Reason,
    rollout::RolloutState,
    survey::Survey,
};
use crate::{history::Carried, model::*};

named_enum!(AlertName {
    HeadroomExhausted = "DaemonSetHeadroomExhausted",
    RolloutStalled = "DaemonSetRolloutStalled",
    PodsPending = "DaemonSetPodsPending",
    PodsMissing = "DaemonSetPodsMissing",
    NextPodWontFit = "DaemonSetNextPodWontFit",
    ThunderingHerd = "DaemonSetThunderingHerd",
    HerdRisk = "DaemonSetHerdRisk",
    NodePoolTooSmall = "DaemonSetNodePoolTooSmall",
    RequestDrift = "DaemonSetRequestDrift",
    ExporterStale = "DaemonSetExporterStale",
});

impl AlertName {
    pub fn summary(self) -> &'static str {
        match self {
            Self::HeadroomExhausted => "Nodes have no room for a DaemonSet's pod.",
            Self::RolloutStalled => "A DaemonSet's rollout cannot continue.",
            Self::PodsPending => "A DaemonSet's pods do not start.",
            Self::PodsMissing => "A DaemonSet's pods are missing.",
            Self::NextPodWontFit => "A DaemonSet's running pods could not be replaced.",
            Self::ThunderingHerd => "Many of a DaemonSet's pods started at once.",
            Self::HerdRisk => "The next edit of a DaemonSet would restart many pods at once.",
            Self::NodePoolTooSmall => "A pool's new node cannot hold its DaemonSets.",
            Self::RequestDrift => "A DaemonSet's pods request more than its template.",
            Self::ExporterStale => "The exporter cannot see the cluster.",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Alert {
    pub name: AlertName,
    pub severity: Severity,
    pub daemonset: Option<Key>,
    pub reason: Option<Reason>,
    pub nodepool: Option<Text>,
    /// The DaemonSet's labels that are on the allow-list.
    pub labels: Labels,
    pub description: String,
    /// The first few.
    pub nodes: Vec<Text>,
    pub victims: Vec<Key>,
    /// What to run next.
    pub command: String,
    pub since: Time,
    /// Its hold time has passed.
    pub firing: bool,
}

impl Alert {
    pub fn new(name: AlertName, description: String, command: String, since: Time) -> Alert {
        Alert {
            name,
            severity: if name == AlertName::HeadroomExhausted { Severity::Critical } else { Severity::Warning },
            daemonset: None,
            reason: None,
            nodepool: None,
            labels: Labels::default(),
            description,
            nodes: vec![],
            victims: vec![],
            command,
            since,
            firing: false,
        }
    }

    /// The DaemonSet or the pool.
    pub fn subject(&self) -> String {
        let pool = || self.nodepool.as_ref().map(|pool| format!("pool {pool}"));
        self.daemonset.as_ref().map(Key::to_string).or_else(pool).unwrap_or_default()
    }

    /// False for what every starting pod goes through, until it has lasted.
    pub fn needs_attention(&self) -> bool {
        self.firing || !self.reason.is_some_and(Reason::is_transient)
    }
}

struct Evaluation<'a> {
    survey: &'a Survey<'a>,
    carried: &'a mut Carried,
    alerts: Vec<Alert>,
}

pub fn evaluate(survey: &Survey, daemonsets: &[DaemonSetReport], pools: &[Pool], carried: &mut Carried) -> Vec<Alert> {
    let mut evaluation = Evaluation { survey, carried, alerts: Vec::new() };
    for ds in daemonsets {
        evaluation.absent_pods(ds);
        evaluation.risks(ds);
    }
    for types in pools.chunk_by(|a, b| a.nodepool == b.nodepool) {
        evaluation.pool(types);
    }
    evaluation.alerts.sort_by_key(|alert| (Reverse(alert.severity), alert.name));
    evaluation.alerts
}

fn about(ds: &DaemonSetReport, name: AlertName, description: String, now: Time) -> Alert {
    let command = format!("daemonset-exporter explain daemonset {}", shell_word(&ds.key().to_string()));
    let alert = Alert::new(name, description, command, now);
    let severity = ds.severity_override.map_or(alert.severity, |cap| cap.min(alert.severity));
    Alert { daemonset: Some(ds.key()), labels: ds.labels.clone(), severity, ..alert }
}

fn about_nodes(ds: &DaemonSetReport, name: AlertName, what: &str, reason: Reason, on: &Affected, now: Time) -> Alert {
    let short = if on.shortfall.is_zero() { String::new() } else { format!(", short by up to {}", on.shortfall) };
    let alert = about(ds, name, format!("{what} on {} ({reason}){short}.", count(on.count, "node")), now);
    Alert { reason: Some(reason), nodes: on.nodes.clone(), victims: on.victims.clone(), ..alert }
}

impl Evaluation<'_> {
    /// Runs the alert's timer, which starts at `began` if we have only just started.
    fn timer(&mut self, alert: &Alert, began: Time) -> Time {
        let identity = format!("{} {} {:?}", alert.name, alert.subject(), alert.reason);
        let running = |last: &Carried| last.conditions.get(&identity).copied().unwrap_or(self.survey.now);
        let since = self.survey.carried().map_or(began, running);
        self.carried.conditions.insert(identity, since);
        since
    }

    fn raise(&mut self, alert: Alert, hold: Duration) {
        let since = self.timer(&alert, self.survey.now);
        self.alerts.push(Alert { since, firing: self.survey.has_passed(since + hold), ..alert });
    }

    fn absent_pods(&mut self, ds: &DaemonSetReport) {
        let (survey, limits) = (self.survey, &self.survey.settings.thresholds);
        for (&reason, affected) in &ds.uncovered {
            let (name, hold) = match reason {
                _ if reason.is_lack_of_room() => (AlertName::HeadroomExhausted, limits.critical_hold),
                _ if reason.is_pending() => (AlertName::PodsPending, limits.warning_hold),
                _ => (AlertName::PodsMissing, limits.warning_hold),
            };
            let mut alert = about_nodes(ds, name, "No pod runs", reason, affected, survey.now);
            alert.since = affected.since.unwrap_or(survey.now);
            // The last fifth of the hold must pass under one reason, or a pod that finally starts would raise
            // an alert for `starting` on its way.
            let ripe = alert.since + (hold - hold / 5);
            alert.firing = survey.has_passed(ripe) && survey.has_passed(self.timer(&alert, ripe) + hold / 5);
            self.alerts.push(alert);
        }
    }

    fn risks(&mut self, ds: &DaemonSetReport) {
        let (now, limits) = (self.survey.now, &self.survey.settings.thresholds);
        let (rollout, hold) = (&ds.rollout, limits.warning_hold);
        for (&reason, affected) in &ds.next_pod_blocked {
            let what = "A restart or rollout would not get a new pod";
            self.raise(about_nodes(ds, AlertName::NextPodWontFit, what, reason, affected, now), hold);
        }
        if rollout.state == RolloutState::Stalled {
            let mut causes: Vec<_> = rollout.holders.iter().map(|holder| holder.why).collect();
            causes.sort_unstable();
            causes.dedup();
            let text = format!(
                "The budget of {} is held by {} ({}), with {} still outdated.",
                rollout.budget,
                count(rollout.holders.len(), "node"),
                all_of(causes),
                count(rollout.outdated, "node"),
            );
            let nodes = rollout.holders.iter().take(10).map(|holder| holder.node.clone()).collect();
            self.raise(Alert { nodes, ..about(ds, AlertName::RolloutStalled, text, now) }, hold);
        }
        if limits.is_herd(ds.starts.herd, ds.eligible) {
            let text = format!("Pods started on {} of {} within a minute.", ds.starts.herd, count(ds.eligible, "node"));
            self.raise(about(ds, AlertName::ThunderingHerd, text, now), Duration::ZERO);
        }
        if rollout.next_burst > rollout.budget && limits.is_herd(rollout.next_burst, ds.eligible) {
            let (burst, budget) = (rollout.next_burst, rollout.budget);
            let text = format!("The next edit would start {burst} pods at once, despite a budget of {budget}.");
            self.raise(about(ds, AlertName::HerdRisk, text, now), hold);
        }
        let excesses = ds.drift.iter().flat_map(|drift| {
            [
                (Amount(CPU, drift.excess.cpu), limits.drift_cpu),
                (Amount(MEMORY, drift.excess.memory), limits.drift_memory),
            ]
        });
        let large = |(excess, least): &(Amount, i64)| {
            excess.1 > *least && excess.1 as f64 > limits.drift_ratio * ds.requests.admitted.get(excess.0) as f64
        };
        let excess = all_of(excesses.filter(large).map(|(excess, _)| excess));
        if !excess.is_empty() {
            let text =
                format!("Pods request {excess} more than the template yields, so new nodes may be sized too small.");
            self.raise(about(ds, AlertName::RequestDrift, text, now), hold);
        }
    }

    fn pool(&mut self, types: &[Pool]) {
        let lacks =
            |pool: &Pool| format!("{} lacks {}", pool.instance_type, all_of(pool.room.shortfalls(&pool.overhead)));
        let small: Vec<_> = types.iter().filter(|pool| !pool.fits).map(lacks).collect();
        if let Some(pool) = types.first().filter(|_| !small.is_empty()) {
            let text = format!("A new node cannot hold its DaemonSets: {}.", some_of(small, 3));
            let command = format!("daemonset-exporter explain nodepool {}", shell_word(&pool.nodepool));
            let alert = Alert::new(AlertName::NodePoolTooSmall, text, command, self.survey.now);
            self.raise(
                Alert { nodepool: Some(pool.nodepool.clone()), ..alert },
                self.survey.settings.thresholds.warning_hold,
            );
        }
    }
}

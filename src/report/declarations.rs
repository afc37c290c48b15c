//! Declares each alert's severity, condition, hold time and kind of remedy. `alerts/rules.yaml` has the same alerts in
//! PromQL, and an end-to-end test checks that the two agree.

use std::{collections::BTreeMap, time::Duration};

use super::{
    affected::{Affected, NAMED_NODES},
    alert::{Alert, AlertName},
    daemonset::DaemonSetReport,
    pools::Pool,
    rollout::RolloutState,
};
use crate::{model::*, predict::Thresholds};

pub struct Declaration {
    pub severity: Severity,
    pub summary: &'static str,
    /// How long the condition must last.
    pub(super) hold: fn(&Thresholds) -> Duration,
    pub(super) condition: Condition,
    remedy_search: RemedySearch,
}

pub(super) enum Condition {
    PerDaemonSet(fn(&DaemonSetReport, &Thresholds) -> Vec<Alert>, Timing),
    /// The function receives all instance types of one pool.
    PerPool(fn(&[Pool]) -> Option<Alert>),
    /// The alert is raised by direct alerting and not by an analysis, since there may be no Report.
    AboutExporter,
}

/// How an alert's hold time is measured.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Timing {
    /// The condition must hold for the whole time, on whichever nodes.
    Whole,
    /// One node must be affected for the whole time.
    ByNode,
    /// Like `ByNode`, but the reason must also stay the same for the last fifth of that time. Otherwise a long-blocked
    /// pod that finally starts would briefly raise an alert for `starting`.
    ByNodeAndReason,
}

/// Which search for remedies an alert gets.
#[derive(Clone, Copy, PartialEq)]
pub enum RemedySearch {
    /// The search for pods that are blocked or refused.
    Fit,
    /// The search for pods that fail, or are kept off their nodes.
    Health,
    Nothing,
}

impl AlertName {
    pub fn declaration(self) -> Declaration {
        use AlertName::*;
        use Condition::*;
        match self {
            HeadroomExhausted => Declaration {
                severity: Severity::Critical,
                summary: "Nodes have no room for a DaemonSet's pod.",
                hold: |thresholds| thresholds.critical_hold,
                condition: PerDaemonSet(
                    |ds, _| uncovered(ds, HeadroomExhausted, ReasonCategory::LackOfRoom),
                    Timing::ByNodeAndReason,
                ),
                remedy_search: RemedySearch::Fit,
            },
            BlocksNode => Declaration {
                severity: Severity::Critical,
                summary: "Nodes stay NotReady because their network agent does not work.",
                hold: |thresholds| thresholds.critical_hold,
                condition: PerDaemonSet(|ds, _| Vec::from_iter(blocks_node(ds)), Timing::ByNode),
                remedy_search: RemedySearch::Health,
            },
            RevisionFailing => Declaration {
                severity: Severity::Critical,
                summary: "A rollout replaces working pods with pods that fail.",
                hold: Thresholds::revision_hold,
                condition: PerDaemonSet(|ds, _| Vec::from_iter(revision_failing(ds)), Timing::Whole),
                remedy_search: RemedySearch::Health,
            },
            RolloutStalled => Declaration {
                severity: Severity::Warning,
                summary: "A DaemonSet's rollout is stuck.",
                hold: |thresholds| thresholds.warning_hold,
                condition: PerDaemonSet(|ds, _| Vec::from_iter(rollout_stalled(ds)), Timing::Whole),
                remedy_search: RemedySearch::Fit,
            },
            PodsPending => Declaration {
                severity: Severity::Warning,
                summary: "A DaemonSet's pods do not start.",
                hold: |thresholds| thresholds.warning_hold,
                condition: PerDaemonSet(
                    |ds, _| uncovered(ds, PodsPending, ReasonCategory::Pending),
                    Timing::ByNodeAndReason,
                ),
                remedy_search: RemedySearch::Health,
            },
            PodsMissing => Declaration {
                severity: Severity::Warning,
                summary: "A DaemonSet's pods are missing.",
                hold: |thresholds| thresholds.warning_hold,
                condition: PerDaemonSet(
                    |ds, _| uncovered(ds, PodsMissing, ReasonCategory::Missing),
                    Timing::ByNodeAndReason,
                ),
                remedy_search: RemedySearch::Nothing,
            },
            PodsUnhealthy => Declaration {
                severity: Severity::Warning,
                summary: "A DaemonSet's pods have started but do not work.",
                hold: |thresholds| thresholds.warning_hold,
                condition: PerDaemonSet(|ds, _| by_reason(ds, PodsUnhealthy, &ds.unhealthy), Timing::ByNode),
                remedy_search: RemedySearch::Health,
            },
            PreemptedPods => Declaration {
                severity: Severity::Warning,
                summary: "The scheduler evicts pods to make room for a DaemonSet.",
                hold: |_| Duration::ZERO,
                condition: PerDaemonSet(|ds, thresholds| Vec::from_iter(preempted_pods(ds, thresholds)), Timing::Whole),
                remedy_search: RemedySearch::Nothing,
            },
            NextPodWontFit => Declaration {
                severity: Severity::Warning,
                summary: "A DaemonSet's next pod would not start on some nodes.",
                hold: |thresholds| thresholds.warning_hold,
                condition: PerDaemonSet(|ds, _| by_reason(ds, NextPodWontFit, &ds.next_pod_blocked), Timing::Whole),
                remedy_search: RemedySearch::Fit,
            },
            ThunderingHerd => Declaration {
                severity: Severity::Warning,
                summary: "Many of a DaemonSet's pods started at once.",
                hold: |_| Duration::ZERO,
                condition: PerDaemonSet(
                    |ds, thresholds| Vec::from_iter(thundering_herd(ds, thresholds)),
                    Timing::Whole,
                ),
                remedy_search: RemedySearch::Nothing,
            },
            HerdRisk => Declaration {
                severity: Severity::Warning,
                summary: "The next edit of a DaemonSet would restart many pods at once.",
                hold: |thresholds| thresholds.warning_hold,
                condition: PerDaemonSet(|ds, thresholds| Vec::from_iter(herd_risk(ds, thresholds)), Timing::Whole),
                remedy_search: RemedySearch::Nothing,
            },
            NodePoolTooSmall => Declaration {
                severity: Severity::Warning,
                summary: "A pool's new node cannot hold its DaemonSets.",
                hold: |thresholds| thresholds.warning_hold,
                condition: PerPool(pool_too_small),
                remedy_search: RemedySearch::Nothing,
            },
            RequestDrift => Declaration {
                severity: Severity::Warning,
                summary: "A DaemonSet's pods request more than its template.",
                hold: |thresholds| thresholds.warning_hold,
                condition: PerDaemonSet(|ds, thresholds| Vec::from_iter(request_drift(ds, thresholds)), Timing::Whole),
                remedy_search: RemedySearch::Nothing,
            },
            ExporterStale => Declaration {
                severity: Severity::Warning,
                summary: "The exporter cannot see the cluster.",
                hold: |thresholds| thresholds.warning_hold,
                condition: AboutExporter,
                remedy_search: RemedySearch::Nothing,
            },
            ExporterIncomplete => Declaration {
                severity: Severity::Warning,
                summary: "The exporter cannot decode some objects.",
                hold: |thresholds| thresholds.warning_hold,
                condition: AboutExporter,
                remedy_search: RemedySearch::Nothing,
            },
        }
    }
}

impl Alert {
    pub fn new(name: AlertName, description: String, since: Time) -> Alert {
        Alert {
            name,
            severity: name.declaration().severity,
            daemonset: None,
            reason: None,
            nodepool: None,
            labels: Labels::default(),
            description,
            nodes: vec![],
            node_count: 0,
            in_common: vec![],
            victims: vec![],
            since,
            firing: false,
            is_transient: false,
            component: None,
        }
    }

    pub fn remedy_search(&self) -> RemedySearch {
        match self.reason {
            _ if self.component.is_some() => RemedySearch::Nothing,
            // The pod that is about to be created may be blocked.
            Some(reason) if reason.blocks() || reason == Reason::NotCreated => RemedySearch::Fit,
            _ => self.name.declaration().remedy_search,
        }
    }
}

/// Without a start time this returns the far future, which the evaluator clamps to the present.
fn since(affected: &Affected) -> Time {
    affected.since.unwrap_or(Time(i64::MAX))
}

fn by_reason(ds: &DaemonSetReport, name: AlertName, all: &BTreeMap<Reason, Affected>) -> Vec<Alert> {
    all.iter().map(|(reason, affected)| about_nodes(ds, name, *reason, affected)).collect()
}

fn uncovered(ds: &DaemonSetReport, name: AlertName, category: ReasonCategory) -> Vec<Alert> {
    let own = ds.uncovered.iter().filter(|(reason, _)| reason.category() == category);
    own.map(|(reason, affected)| about_nodes(ds, name, *reason, affected)).collect()
}

fn about(ds: &DaemonSetReport, name: AlertName, description: String) -> Alert {
    let alert = Alert::new(name, description, Time::default());
    let severity = ds.severity_override.map_or(alert.severity, |cap| cap.min(alert.severity));
    Alert { daemonset: Some(ds.key()), labels: ds.labels.clone(), severity, ..alert }
}

fn about_nodes(ds: &DaemonSetReport, name: AlertName, reason: Reason, affected: &Affected) -> Alert {
    let what = match name {
        AlertName::PodsUnhealthy => format!("The pod of {} has started but does not work", ds.key()),
        AlertName::NextPodWontFit => format!("After a restart or rollout, the pod of {} would not start", ds.key()),
        _ => format!("{} has no running pod", ds.key()),
    };
    let short =
        if affected.shortfall.is_zero() { String::new() } else { format!(", short by up to {}", affected.shortfall) };
    let alert = about(ds, name, format!("{what} on {} ({reason}){short}.", count(affected.count, "node")));
    Alert {
        reason: Some(reason),
        since: since(affected),
        nodes: affected.nodes.clone(),
        node_count: affected.count,
        in_common: affected.in_common.clone(),
        victims: affected.victims.clone(),
        is_transient: reason.is_transient() && !affected.has_crashing_pod,
        ..alert
    }
}

fn blocks_node(ds: &DaemonSetReport) -> Option<Alert> {
    let affected = &ds.nodes_not_ready;
    if affected.count == 0 {
        return None;
    }
    let (key, nodes) = (ds.key(), count(affected.count, "node"));
    let description =
        format!("The network agent {key} does not work on {nodes}, which cannot become Ready without it.");
    let alert = about(ds, AlertName::BlocksNode, description);
    Some(Alert {
        nodes: affected.nodes.clone(),
        node_count: affected.count,
        in_common: affected.in_common.clone(),
        since: since(affected),
        is_transient: ds.is_starting_where_not_ready,
        ..alert
    })
}

fn revision_failing(ds: &DaemonSetReport) -> Option<Alert> {
    let affected = &ds.revision_failing;
    if affected.count == 0 {
        return None;
    }
    let (key, nodes) = (ds.key(), count(affected.count, "node"));
    let description = format!("The rollout of {key} has replaced a working pod with one that fails on {nodes}.");
    Some(Alert {
        nodes: affected.nodes.clone(),
        node_count: affected.count,
        ..about(ds, AlertName::RevisionFailing, description)
    })
}

fn preempted_pods(ds: &DaemonSetReport, thresholds: &Thresholds) -> Option<Alert> {
    let (victims, of_daemonsets) = (&ds.preemptions.recent, ds.preemptions.recent_of_daemonsets);
    if victims.len() < thresholds.preempted_pods && of_daemonsets == 0 {
        return None;
    }
    let mut description =
        format!("The scheduler has evicted {} to make room for {}", count(victims.len(), "pod"), ds.key());
    if of_daemonsets > 0 {
        description += &format!(", including {} of other DaemonSets", count(of_daemonsets, "pod"));
    }
    description += ".";
    let victims = victims.iter().take(NAMED_NODES).cloned().collect();
    Some(Alert { victims, ..about(ds, AlertName::PreemptedPods, description) })
}

fn rollout_stalled(ds: &DaemonSetReport) -> Option<Alert> {
    let rollout = &ds.rollout;
    if rollout.state != RolloutState::Stalled {
        return None;
    }
    let mut causes: Vec<_> = rollout.holders.iter().map(|holder| holder.why).collect();
    causes.sort_unstable();
    causes.dedup();
    let description = format!(
        "The rollout of {} is stuck: the pod stays unavailable on {} ({}), and {} allows {}. The old pod is still on {}.",
        ds.key(),
        count(rollout.holders.len(), "node"),
        all_of(causes),
        rollout.limiting_field,
        rollout.budget,
        count(rollout.outdated, "node"),
    );
    let nodes = rollout.holders.iter().map(|holder| holder.node.clone()).collect();
    Some(Alert { nodes, node_count: rollout.holders.len(), ..about(ds, AlertName::RolloutStalled, description) })
}

fn thundering_herd(ds: &DaemonSetReport, thresholds: &Thresholds) -> Option<Alert> {
    if !thresholds.is_herd(ds.starts.herd, ds.eligible) {
        return None;
    }
    let description = format!("Pods of {} started on {} within a minute.", ds.key(), count(ds.starts.herd, "node"));
    Some(about(ds, AlertName::ThunderingHerd, description))
}

fn herd_risk(ds: &DaemonSetReport, thresholds: &Thresholds) -> Option<Alert> {
    let (burst, budget) = (ds.rollout.next_burst, ds.rollout.budget);
    if !thresholds.is_herd_risk(burst, budget, ds.eligible) {
        return None;
    }
    let mut description = format!("The next edit of {} would start {burst} pods at once", ds.key());
    if budget > 0 {
        description += &format!(", although {} allows {budget}", ds.rollout.limiting_field);
    }
    description += ". The controller does not limit nodes whose pod is unavailable already.";
    Some(about(ds, AlertName::HerdRisk, description))
}

fn request_drift(ds: &DaemonSetReport, thresholds: &Thresholds) -> Option<Alert> {
    let drift = ds.drift.as_ref()?;
    let mut large = Vec::new();
    for (resource, least) in [(CPU, thresholds.drift_cpu), (MEMORY, thresholds.drift_memory)] {
        let excess = drift.excess.get(resource);
        if excess > least && excess as f64 > thresholds.drift_ratio * ds.requests.admitted.get(resource) as f64 {
            large.push(Amount(resource, excess));
        }
    }
    if large.is_empty() {
        return None;
    }
    let (key, excess) = (ds.key(), all_of(large));
    let description =
        format!("Pods of {key} request {excess} more than its template says, so new nodes may come out too small.");
    Some(about(ds, AlertName::RequestDrift, description))
}

/// Raises the alert if any instance type is too small. `types` are the instance types of one pool.
fn pool_too_small(types: &[Pool]) -> Option<Alert> {
    let too_small: Vec<_> = types.iter().filter(|pool| pool.is_too_small()).collect();
    let nodepool = too_small.first()?.nodepool.clone();
    let lacks = |pool: &Pool| format!("{} lacks {}", pool.instance_type, pool.lacking());
    let lacking = some_of(too_small.into_iter().map(lacks), 3);
    let description = format!("A new node of the pool {nodepool} cannot hold its DaemonSets: {lacking}.");
    Some(Alert { nodepool: Some(nodepool), ..Alert::new(AlertName::NodePoolTooSmall, description, Time::default()) })
}

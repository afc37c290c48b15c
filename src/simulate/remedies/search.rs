//! Tries each kind of remedy, and sorts the results from least to most harmful.

use std::{collections::BTreeSet, sync::Arc};

use serde_json::json;

use super::{
    ceilings::{Ceiling, ceilings},
    edits::template_edits,
    lower_requests::lower_requests,
    make_room::for_full_nodes,
    priority::{quota_for_class, raise_priority},
    remedy::{Remedy, RemedyKind, fit_sentence},
    roll_back::roll_back,
    selector::add_selector,
    stuck_nodes::get_past_stuck_nodes,
};
use crate::{
    kubernetes::scheduler::{Framework, Obstacle},
    model::*,
    predict::{Assumptions, DaemonSetInfo, DaemonSetNode, Inputs, Judge},
    report::{Alert, RemedySearch},
};

/// The remedies for a DaemonSet of the cluster, without the rest of an explanation.
pub fn for_daemonset(inputs: &Inputs, key: &Key) -> Remedies {
    let Some(ds) = inputs.cluster.daemonsets.get(key) else { return Remedies::default() };
    let index = inputs.index();
    let daemonset = inputs.daemonset(&index, ds);
    let next = inputs.next_pod(&daemonset);
    let judge = Judge::new(inputs, &index, &daemonset, &next);
    Remedies::of(&judge, &ceilings(&judge))
}

#[derive(Default)]
pub struct Remedies {
    /// Remedies for pods that the scheduler cannot place, or that admission refuses.
    pub for_fit: Vec<Remedy>,
    /// Remedies for pods that fail, or that a taint keeps off their nodes.
    pub for_health: Vec<Remedy>,
}

impl Remedies {
    pub fn of(judge: &Judge, ceilings: &[Ceiling]) -> Remedies {
        Remedies { for_fit: remedies_for_fit(judge, ceilings), for_health: remedies_for_health(judge) }
    }

    /// The remedies that address the alert's problem, least harmful first.
    pub fn for_alert(&self, alert: &Alert) -> Vec<Remedy> {
        match alert.remedy_search() {
            RemedySearch::Fit => self.for_fit.clone(),
            RemedySearch::Health => self.for_health.iter().filter(|remedy| remedy.addresses(alert)).cloned().collect(),
            RemedySearch::Nothing => Vec::new(),
        }
    }

    /// Both lists together, least harmful first. A remedy that is in both, such as a rollback, appears twice.
    pub(super) fn all(&self) -> Vec<Remedy> {
        let mut remedies = [&self.for_fit[..], &self.for_health].concat();
        remedies.sort_by_key(|remedy| remedy.rank);
        remedies
    }
}

pub fn remedies_for_fit(judge: &Judge, ceilings: &[Ceiling]) -> Vec<Remedy> {
    let mut remedies = Vec::from_iter(add_quota(judge));
    remedies.extend(add_selector(judge));
    remedies.extend(roll_back(judge));
    remedies.extend(get_past_stuck_nodes(judge));
    if judge.tally().obstructed > 0 {
        remedies.extend(ceilings.first().and_then(|today| lower_requests(judge, &today.request)));
        remedies.extend(stop_surging(judge));
    }

    let nodes = judge.daemonset.eligible_nodes();
    let blocked: Vec<_> = nodes.filter(|node| judge.ask(node, Assumptions::default()).lacks_only_room()).collect();
    if !blocked.is_empty() {
        match port_of_another_daemonset(judge, &blocked) {
            Some(advice) => remedies.push(advice),
            None => remedies.extend(raise_priority(judge, &blocked)),
        }
        remedies.extend(for_full_nodes(judge, &blocked));
        remedies.push(Remedy::advice(
            "Adding nodes does not help, and no autoscaler will react: each pod is pinned to its own node.",
        ));
    }
    in_order(judge, remedies)
}

fn remedies_for_health(judge: &Judge) -> Vec<Remedy> {
    let mut remedies = template_edits(judge);
    remedies.extend(add_selector(judge));
    remedies.extend(roll_back(judge));
    in_order(judge, remedies)
}

fn in_order(judge: &Judge, mut remedies: Vec<Remedy>) -> Vec<Remedy> {
    remedies.sort_by_key(|remedy| remedy.rank);
    for remedy in remedies.iter_mut().filter(|remedy| remedy.kind.rolls_pods_on_same_nodes()) {
        remedy.summary += &side_effects_of_any_edit(judge);
    }
    remedies.into_iter().map(|remedy| remedy.with_manager_instructions(judge)).collect()
}

/// Warns of what any edit of the template would set off: a herd, or pods that are removed and not replaced. Each
/// sentence starts with a space. The text is empty for a proposed template, since `plan` reports these itself.
fn side_effects_of_any_edit(judge: &Judge) -> String {
    let mut text = String::new();
    if judge.next.is_of_new_template {
        return text;
    }
    let (burst, removed) = after_any_edit(judge, |edited| (edited.burst(), edited.pods_removed_for_good().len()));
    if judge.inputs.settings.thresholds.is_herd_risk(burst, judge.daemonset.budget(), judge.daemonset.eligible) {
        text += &format!(" Like any edit now, it starts {burst} pods at once, which \"pace replace -f\" avoids.");
    }
    if removed > 0 {
        let pods = count(removed, "pod");
        text += &format!(" Like any edit now, it removes {pods} for good, where the node is no longer eligible.");
    }
    text
}

/// Answers `question` for a template that differs only in its digest, so that every pod is outdated.
fn after_any_edit<T>(judge: &Judge, question: impl FnOnce(&DaemonSetInfo) -> T) -> T {
    let template = Template { digest: "edited".into(), ..Template::clone(&judge.daemonset.template) };
    judge.with_template(Arc::new(template), |edited| question(edited.daemonset))
}

/// How many pods any edit of the template starts at once.
pub fn next_burst(judge: &Judge) -> usize {
    after_any_edit(judge, |edited| edited.burst())
}

/// How many pods any edit of the template removes for good, since their nodes are no longer eligible.
pub fn removed_by_any_edit(judge: &Judge) -> usize {
    after_any_edit(judge, |edited| edited.pods_removed_for_good().len())
}

/// Advice for when another DaemonSet's pod holds a host port that this pod needs. It is given in place of a higher
/// priority, which would only take the port away from the other DaemonSet.
fn port_of_another_daemonset(judge: &Judge, blocked: &[&DaemonSetNode]) -> Option<Remedy> {
    let mut framework = Framework::for_resources_and_ports(&judge.next.pod, judge.daemonset.release);
    let mut held = BTreeSet::new();
    for node in blocked {
        framework.set_node(&node.indexed.info, &[]);
        for obstacle in framework.obstacles() {
            if let Obstacle::PortHeld(port, holder) = obstacle
                && let Some(owner) = holder.owner().filter(|owner| *owner != judge.daemonset.uid)
            {
                held.insert((port.port, owner));
            }
        }
    }
    let (port, owner) = held.first()?;
    let holder = judge.inputs.cluster.daemonsets.values().find(|ds| ds.uid == *owner);
    let holder = holder.map_or("another DaemonSet".into(), |ds| format!("DaemonSet {}", ds.key));
    Some(Remedy::advice(format!(
        "Host port {port} is held by {holder}. Give one of the two another port, keep them to different nodes, or \
             delete one. A higher priority would only move the outage to the other."
    )))
}

/// Offers a ResourceQuota, if the API server refuses the pod because no quota covers its priority class.
fn add_quota(judge: &Judge) -> Option<Remedy> {
    let of_dry_run = judge.next.dry_run_refusal.as_deref().map(RefusalCause::of_message);
    let of_events = match judge.daemonset.refusal {
        Some(refusal) if !judge.next.is_of_new_template => Some(refusal.cause),
        _ => None,
    };
    if ![of_dry_run, of_events].contains(&Some(RefusalCause::NoCoveringQuota)) {
        return None;
    }
    let class = &judge.next.spec.priority_class;
    let summary = format!("This cluster admits {class} only under a quota for it. Create one.");
    Some(Remedy {
        manifest: Some(quota_for_class(judge.daemonset, class)),
        ..Remedy::new(RemedyKind::AddQuota, summary)
    })
}

/// Offers `maxUnavailable` in place of `maxSurge`, if the new pod fits everywhere once the old one has gone.
fn stop_surging(judge: &Judge) -> Option<Remedy> {
    let Strategy::Surge(budget) = judge.daemonset.strategy else { return None };
    let replacing = DaemonSet { strategy: Strategy::Replace(budget), ..DaemonSet::clone(judge.daemonset) };
    let replacing = judge.daemonset.with_same_template(&replacing);
    let tally = Judge::new(judge.inputs, judge.index, &replacing, judge.next).tally();
    if tally.obstructed > 0 {
        return None;
    }
    // A large `maxSurge` takes no agent down, but an equally large `maxUnavailable` would, so the value is capped.
    let (asked, gentle) =
        (judge.daemonset.budget(), judge.inputs.settings.thresholds.herd_free_limit(judge.daemonset.eligible));
    let max_unavailable = match budget {
        _ if asked > gentle => json!(gentle),
        IntOrPercent::Int(pods) => json!(pods),
        IntOrPercent::Percent(percent) => json!(format!("{percent}%")),
    };
    let summary = format!(
        "Delete each old pod before the new one starts, which leaves a short gap on {} at a time. {}",
        count(asked.min(gentle), "node"),
        fit_sentence(tally)
    );
    let patch = json!({"updateStrategy": {"rollingUpdate": {"maxSurge": 0, "maxUnavailable": max_unavailable}}});
    Some(Remedy::new(RemedyKind::StopSurging, summary).patching_spec(patch))
}

#[cfg(test)]
mod tests;

//! Words the webhook's warnings and denials.
//!
//! The user who applies the change may not be allowed to list pods, so the messages name no node, and no object of
//! another namespace.

use crate::{
    model::*,
    present::commands::PROGRAM,
    simulate::plan::{Harm, Impact, Outlook},
};

/// Kubernetes asks for warnings no longer than this.
const LONGEST_LINE: usize = 120;
const LONGEST_NAME: usize = 44;

fn truncate(text: &str, most: usize) -> String {
    if text.chars().count() <= most { text.into() } else { text.chars().take(most - 3).chain("...".chars()).collect() }
}

/// Returns the warning lines for `impact`. An `unknown` verdict does no harm by itself, so it is mentioned only if
/// `with_unknown` is set.
pub fn warnings(daemonset: &Key, impact: &Impact, with_unknown: bool) -> Vec<String> {
    let mut lines = if impact.blocked > 0 { blocked(impact) } else { Vec::new() };
    if impact.evictions_for_room > 0 {
        let (pods, nodes) = (count(impact.evictions_for_room, "pod"), count(impact.cleared_nodes, "node"));
        lines.push(format!("make-room will evict about {pods} from {nodes} for it"));
    }
    if impact.replacements_without_room > 0 {
        lines.push(format!("{} of those need a new node, or the rollout gets stuck", impact.replacements_without_room));
    }
    let at_least = if impact.unexamined_nodes > 0 { "at least " } else { "" };
    if impact.victims > 0 {
        lines.push(format!("the scheduler would evict {at_least}{} for it", count(impact.victims, "pod")));
    }
    if impact.disruptive_victims > 0 {
        let evictions = count(impact.disruptive_victims, "eviction");
        lines.push(format!("{at_least}{evictions} would break a PodDisruptionBudget or hit another DaemonSet"));
    } else if impact.unexamined_nodes > 0 {
        lines.push(format!("not all were checked against PodDisruptionBudgets; see {PROGRAM} plan"));
    }
    match impact.rollout {
        Outlook::Stalls => lines.push("the rollout would stall".into()),
        Outlook::MayStall => lines.push("the rollout may stall".into()),
        _ => {}
    }
    if let Some(pods) = impact.herd {
        lines.push(format!("{pods} pods would start at once; see {PROGRAM} pace"));
    }
    if impact.removed_pods > 0 {
        lines.push(format!("{} would be removed, and not replaced", count(impact.removed_pods, "pod")));
    }
    if impact.unknown > 0 && with_unknown {
        lines.push(format!("whether the new pod runs is not known for {}", count(impact.unknown, "node")));
    }
    let name = truncate(&daemonset.to_string(), LONGEST_NAME);
    lines.iter().map(|line| truncate(&printable(&format!("{name}: {line}")), LONGEST_LINE)).collect()
}

fn blocked(impact: &Impact) -> Vec<String> {
    let nodes = format!("{} of {}", impact.blocked, count(impact.nodes, "node"));
    if let Some(refusal) = impact.refusals.first() {
        return vec![format!("the API server would refuse the new pod for {nodes}"), refusal.clone()];
    }
    if impact.shortfall.is_zero() {
        return vec![format!("the new pod would not start on {nodes} ({})", all_of(impact.reasons.iter()))];
    }
    let mut lines = vec![format!("the new pod would stay Pending on {nodes} (short by up to {})", impact.shortfall)];
    let has_ceiling = |short: Amount| short.1 == 0 || impact.ceiling.get(short.0) > 0;
    if impact.shortfall.iter().all(has_ceiling) && impact.reasons.iter().all(Reason::is_shortage) {
        lines.push(format!("at most {} fits everywhere; see {PROGRAM} plan", impact.ceiling));
    }
    lines
}

/// Words the message of a denial. It repeats the warnings, since some clients show only the denial.
pub fn refusal(warnings: &[String], harms: &[Harm]) -> String {
    format!(
        "{}. This cluster denies that ({}). To apply it anyway, annotate the DaemonSet with {ALLOW_HARM}: \"true\"",
        warnings.join("; "),
        all_of(harms)
    )
}

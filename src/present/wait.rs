//! How the rollouts that `wait` watched have ended.

use std::collections::BTreeMap;

use super::{
    daemonset,
    document::{Document, Page, Tone},
    remedies,
};
use crate::{
    model::*,
    simulate::{
        explain::DaemonSetExplanation,
        remedies::RemedyKind,
        wait::{Progress, WaitOutcome},
    },
};

pub struct Waited {
    pub progress: Progress,
    /// Set only if the rollout has failed.
    pub explanation: Option<DaemonSetExplanation>,
}

impl From<Progress> for Waited {
    fn from(progress: Progress) -> Waited {
        Waited { progress, explanation: None }
    }
}

impl Waited {
    /// Puts the rollback first for a bad revision, since every other remedy leaves it running.
    pub fn explain(&mut self, mut explanation: Option<DaemonSetExplanation>) {
        if let (Some(explanation), Some(WaitOutcome::BadRevision)) = (&mut explanation, self.progress.outcome) {
            explanation.remedies.sort_by_key(|remedy| remedy.kind != RemedyKind::RollBack);
        }
        self.explanation = explanation;
    }
}

pub fn write(doc: &mut Document, all: &[Waited], now: Time) {
    let mut all = Vec::from_iter(all);
    all.sort_by_key(|waited| !waited.progress.has_failed());
    let failed = all.iter().filter(|waited| waited.progress.has_failed()).map(|waited| waited.progress.key());
    let has_reservation =
        |waited: &&Waited| !waited.progress.not_counted.is_empty() || !waited.progress.lost_nodes.is_empty();
    match some_of(failed, 5) {
        failed if !failed.is_empty() => doc.lead(Tone::Bad, format!("FAIL: not complete for {failed}.")),
        _ if all.iter().any(has_reservation) => doc.lead(Tone::Warning, "PASS, but some nodes did not count."),
        _ if all.iter().any(|waited| waited.progress.dropped_nodes > 0) => {
            doc.lead(Tone::Warning, "PASS, but a DaemonSet now runs on fewer nodes.")
        }
        _ if all.iter().any(|waited| waited.progress.eligible == 0) => {
            doc.lead(Tone::Warning, "PASS, but a DaemonSet runs on no node.")
        }
        _ => doc.lead(Tone::Good, format!("PASS: complete for {}.", count(all.len(), "DaemonSet"))),
    }
    for Waited { progress, explanation } in all {
        doc.heading(format!("{}: {}", progress.key(), progress.outcome.unwrap_or(WaitOutcome::Timeout)));
        outcome(doc, progress);
        if let Some(explanation) = explanation {
            daemonset::write_troubled_pods(doc, explanation, now);
            remedies::write(doc, &progress.key(), &explanation.remedies, false);
        }
    }
}

fn outcome(doc: &mut Document, progress: &Progress) {
    doc.item(if progress.has_failed() { Tone::Bad } else { Tone::Good }, &progress.why);
    doc.links("Nodes:", Page::Node, &progress.nodes);
    if progress.has_failed() && progress.eligible > 0 {
        let eligible = count(progress.eligible, "eligible node");
        doc.item(Tone::Plain, format!("The new pod was last seen available on {} of {eligible}.", progress.updated));
    }
    if progress.dropped_nodes > 0 && progress.eligible > 0 {
        let dropped = count(progress.dropped_nodes, "node");
        doc.item(Tone::Warning, format!("The template no longer matches {dropped} that the previous one did."));
    }
    let mut by_state = BTreeMap::<NodeState, Vec<&Text>>::new();
    for uncounted in &progress.not_counted {
        by_state.entry(uncounted.state).or_default().push(&uncounted.node);
    }
    for (state, nodes) in by_state {
        let number = count(nodes.len(), &format!("{state} node"));
        doc.item(Tone::Warning, format!("{number} did not count: {}.", doc.names(nodes)));
    }
    if !progress.lost_nodes.is_empty() {
        let (number, names) = (count(progress.lost_nodes.len(), "node"), doc.names(&progress.lost_nodes));
        doc.item(
            Tone::Warning,
            format!("{number} went down after getting the new pod, and then left the cluster: {names}."),
        );
    }
}

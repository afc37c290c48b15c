//! The remedy of a node selector, for nodes on which the pod can never run.

use serde_json::json;

use super::remedy::{Remedy, RemedyKind};
use crate::{
    kubernetes::kubelet::OS_LABEL,
    model::*,
    predict::{DaemonSetNode, Judge},
};

pub(super) fn add_selector(judge: &Judge) -> Vec<Remedy> {
    let written = &judge.daemonset.template.spec.placement.node_selector;
    let of_admission = judge.next.spec.placement.node_selector.filtered(|key| written.get(key).is_none());
    let linux = Labels::from_iter([(OS_LABEL.into(), "linux".into())]);
    let is_failing_on_windows = |node: &DaemonSetNode| {
        node.node.labels.has(OS_LABEL, "windows") && node.live_pods().any(|pod| !pod.is_running())
    };

    let mut remedies = Vec::new();
    remedies.extend(narrowed(judge, &of_admission, "Admission adds it to every pod, so the pod can never go there."));
    if judge.daemonset.eligible_nodes().any(is_failing_on_windows) {
        remedies.extend(narrowed(judge, &linux, "They run Windows, where a Linux image cannot start."));
    }
    remedies
}

/// Offers to add `selector` to the template. `None` if it would exclude no eligible node, all of them, or one on which
/// the pod is running.
fn narrowed(judge: &Judge, selector: &Labels, why: &str) -> Option<Remedy> {
    let is_lost = |node: &&DaemonSetNode| selector.iter().any(|(key, value)| !node.node.labels.has(key, value));
    let lost: Vec<_> = judge.daemonset.eligible_nodes().filter(is_lost).collect();
    if lost.is_empty() || lost.len() == judge.daemonset.eligible || lost.iter().any(|node| node.is_covered()) {
        return None;
    }
    let kept = |node: &DaemonSetNode| !is_lost(&node);
    let is_obstructed = judge.tally_where(kept).obstructed > 0;
    let pairs = all_of(selector.iter().map(|(key, value)| format!("{key}={value}")));
    let summary = format!("Add the node selector {pairs}, to leave out {}. {why}", count(lost.len(), "node"));
    if is_obstructed {
        return Some(Remedy::advice(format!(
            "{summary} Make room first: on some nodes the new pod would be blocked or evict pods."
        )));
    }
    let nodes = lost.iter().map(|node| node.name().clone()).collect();
    let remedy = Remedy { nodes, ..Remedy::new(RemedyKind::AddSelector, summary) };
    Some(remedy.patching_spec(json!({"template": {"spec": {"nodeSelector": selector}}})))
}

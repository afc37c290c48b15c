//! The remedy of going back to the previous revision.

use std::time::Duration;

use super::remedy::{Command, Remedy, RemedyKind, fit_sentence};
use crate::{
    kubernetes::{controller::rolling_update::UpdateState, kubelet::reason_for_waiting},
    model::*,
    predict::{Answer, Assumptions, DaemonSetInfo, DaemonSetNode, Judge, NodeOutcome},
    report::{health::why_unhealthy, outages::Outages},
};

/// A revision older than this is not blamed for failures, provided that it is fully rolled out and has a Ready pod.
const RECENT: Duration = Duration::from_secs(24 * 3600);

/// For this long after its creation, a pod that is starting without an error does not count as failing.
const TIME_TO_START: Duration = Duration::from_secs(120);

/// The revision to roll back to: of those with another template, the one with the most Ready pods. The latest wins a
/// tie.
pub(super) fn previous_revision<'a>(daemonset: &DaemonSetInfo<'a>) -> Option<&'a Revision> {
    let working_pods = |revision: &Revision| {
        daemonset.pods.iter().filter(|pod| pod.daemon.ready && pod.daemon.meta.revision_hash == revision.hash).count()
    };
    let others = daemonset.revisions.all().filter(|revision| revision.template.digest != daemonset.template.digest);
    others.max_by_key(|revision| (working_pods(revision), revision.number))
}

pub(super) fn roll_back(judge: &Judge) -> Option<Remedy> {
    if judge.next.is_of_new_template || !is_current_revision_at_fault(judge) {
        return None;
    }
    let previous = previous_revision(judge.daemonset)?;
    judge.with_template(previous.template.clone(), |earlier| offer(judge, earlier, previous.number))
}

/// Offers a rollback to revision `number`, or says that other pods have taken its room. `earlier` is the Judge for that
/// revision's template. `None` if that revision's pods fail too, or would be blocked by something other than a shortage
/// of resources.
fn offer(judge: &Judge, earlier: &Judge, number: i64) -> Option<Remedy> {
    let daemonset = earlier.daemonset;
    let its_pods = || daemonset.pods.iter().filter(|pod| daemonset.is_current(**pod));
    if its_pods().any(|pod| pod.is_failing_on_its_node()) && !its_pods().any(|pod| pod.daemon.ready) {
        return None;
    }
    // A node that still has a pod of that revision keeps it.
    let rolls =
        |node: &DaemonSetNode| !matches!(daemonset.update_state(node), UpdateState::New(_) | UpdateState::Both { .. });
    let mut nodes = Vec::new();
    for node in daemonset.nodes.iter().filter(|node| node.needs_pod() && rolls(node)) {
        match earlier.ask(node, Assumptions::default()) {
            Answer::DoesNotRun(reasons) if !reasons.iter().all(Reason::is_shortage) => return None,
            answer if answer.meets_an_obstacle() => nodes.push(node.name().clone()),
            _ => {}
        }
    }
    if !nodes.is_empty() {
        let summary = format!(
            "Rolling back to revision {number} is not enough: on {}, other pods have since taken the room that its pod \
             had.",
            count(nodes.len(), "node")
        );
        return Some(Remedy { nodes, ..Remedy::advice(summary) });
    }
    let mut summary = format!("Roll back to revision {number}. {}", fit_sentence(earlier.tally_where(rolls)));
    let removed = daemonset.pods_removed_for_good().len();
    if removed > 0 {
        summary += &format!(" It does not cover every node of today's, so it removes {}.", count(removed, "pod"));
    }
    let burst = daemonset.burst();
    if judge.inputs.settings.thresholds.is_herd(burst, daemonset.eligible) {
        summary += &format!(" It starts {burst} pods at once.");
    }
    if judge.daemonset.strategy == Strategy::OnDelete {
        summary += " Under OnDelete, the failing pods must then be deleted.";
    }
    let since = judge.daemonset.revisions.current.map_or(judge.daemonset.created, |current| current.created);
    Some(Remedy {
        run: Some(Command::RollBack { revision: number, since }),
        ..Remedy::new(RemedyKind::RollBack, summary)
    })
}

fn is_current_revision_at_fault(judge: &Judge) -> bool {
    let &Judge { inputs, daemonset, .. } = judge;
    let (current, outdated): (Vec<&DaemonPod>, Vec<_>) =
        daemonset.pods.iter().filter(|pod| pod.is_live()).partition(|pod| daemonset.is_current(**pod));
    let is_just_starting = |pod: &DaemonPod| {
        let has_no_error = |trouble: &ContainerTrouble| {
            trouble.last_exit.is_none() && reason_for_waiting(&trouble.waiting_reason) == Reason::Starting
        };
        pod.daemon.container_trouble().is_some_and(has_no_error)
            && inputs.clock.now < pod.daemon.created + TIME_TO_START
    };
    let has_trouble = |pod: &&DaemonPod| !pod.daemon.ready && pod.daemon.trouble.is_some() && !is_just_starting(pod);
    let is_between_crashes = |pod: &&DaemonPod| pod.daemon.restarts > 1 && why_unhealthy(**pod, inputs).is_some();
    let is_blocked = |outcome: &NodeOutcome| outcome.verdict == Verdict::Blocked && !outcome.node.is_covered();
    let is_recent =
        daemonset.revisions.current.is_some_and(|current| judge.inputs.clock.now < current.created + RECENT);
    let is_unproven = is_recent || !outdated.is_empty() || current.iter().all(|pod| !pod.daemon.ready);
    let pods_fail = current.iter().any(|pod| has_trouble(pod) || is_between_crashes(pod));
    is_unproven
        && (pods_fail
            || Outages::of(inputs, daemonset).affect_half_of_updated_nodes()
            || judge.outcomes().iter().any(is_blocked))
}

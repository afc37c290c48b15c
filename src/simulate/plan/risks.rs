//! Finds what could stall a rollout even though the scheduler has room for the pod.

use crate::{
    kubernetes::kubelet::OS_LABEL,
    model::*,
    predict::{Assumptions, DaemonSetInfo, DaemonSetNode, Inputs, Judge, NextPod, NodeOutcome},
    report::health::why_unhealthy,
};

/// One warning for each risk of a stall. With `makes_room`, the risk that a Pending pod takes the old pod's room is
/// left out, since `make-room` would win that room back.
pub(super) fn of_stall(judge: &Judge, makes_room: bool) -> Vec<String> {
    let &Judge { inputs, daemonset, next, .. } = judge;
    let rolling = judge.outcomes().iter().filter(|outcome| !daemonset.update_state(outcome.node).is_updated());
    let risks = [
        if makes_room { None } else { warn_of_pending_rivals(judge, rolling) },
        unready_nodes(daemonset),
        crash_loops(inputs, daemonset),
        windows_nodes(daemonset),
        single_node_claim(inputs.cluster, daemonset, next),
    ];
    risks.into_iter().flatten().collect()
}

/// Warns of nodes on which the new pod fits, but a Pending pod could take the room between the old pod's deletion and
/// the new pod's binding.
pub fn warn_of_pending_rivals<'a: 'o, 'o>(
    judge: &Judge<'a>,
    outcomes: impl IntoIterator<Item = &'o NodeOutcome<'a>>,
) -> Option<String> {
    let fitting = outcomes.into_iter().filter(|outcome| outcome.verdict == Verdict::Fits).map(|outcome| outcome.node);
    let at_risk: Vec<_> = fitting.filter_map(|node| Some((node, judge.rival(node, Assumptions::default())?))).collect();
    let (_, first_rival) = at_risk.first()?;
    Some(format!(
        "On {}, the new pod stays Pending if a queued pod such as {} takes the gap that the old pod leaves. A higher \
         priority would prevent that.",
        named(at_risk.iter().map(|(node, _)| *node))?,
        first_rival.key
    ))
}

/// "2 nodes (a, b)", or `None` if there is none.
fn named<'a, 'n: 'a>(nodes: impl Iterator<Item = &'a DaemonSetNode<'n>>) -> Option<String> {
    let names: Vec<_> = nodes.map(DaemonSetNode::name).collect();
    if names.is_empty() { None } else { Some(format!("{} ({})", count(names.len(), "node"), some_of(names, 3))) }
}

fn unready_nodes(daemonset: &DaemonSetInfo) -> Option<String> {
    let has_old_pod =
        |node: &DaemonSetNode| node.own_pods.iter().any(|pod| pod.occupies_node() && !daemonset.is_current(*pod));
    // `outlook` already counts these nodes against the budget, so they need no warning.
    let is_in_outlook =
        |node: &DaemonSetNode| daemonset.holds_budget_while_ineligible(node) || (node.eligible && !node.needs_pod());
    let unready = daemonset.nodes.iter().filter(|node| node.node.readiness != Readiness::Ready);
    let nodes = named(unready.filter(|node| has_old_pod(node) && !is_in_outlook(node)))?;
    Some(format!("The old pod may never end on {nodes}, since a NotReady node may be unable to stop it."))
}

fn crash_loops(inputs: &Inputs, daemonset: &DaemonSetInfo) -> Option<String> {
    let crashes = |pod: DaemonPod| matches!(why_unhealthy(pod, inputs), Some(Reason::CrashLoop | Reason::OomKilled));
    // A Ready pod of the proposed template shows that it works, as in a rollback that finds pods which were never
    // replaced. Crashes of other revisions then say nothing about it.
    let is_proven = daemonset.pods.iter().any(|pod| daemonset.is_current(*pod) && pod.daemon.ready);
    let may_crash_again =
        |pod: DaemonPod| !pod.daemon.ready && crashes(pod) && (daemonset.is_current(pod) || !is_proven);
    let nodes = named(daemonset.eligible_nodes().filter(|node| node.live_pods().any(may_crash_again)))?;
    Some(format!("The pod is crashing now on {nodes}. Unless this change mends that, the new one will too."))
}

fn windows_nodes(daemonset: &DaemonSetInfo) -> Option<String> {
    let (windows, others): (Vec<&DaemonSetNode>, Vec<_>) =
        daemonset.eligible_nodes().partition(|node| node.node.labels.has(OS_LABEL, "windows"));
    let works_there = windows.iter().any(|node| node.own_pods.iter().any(|pod| pod.daemon.ready));
    if others.is_empty() || works_there || !daemonset.template.spec.os.is_empty() {
        return None;
    }
    let nodes = named(windows.into_iter())?;
    Some(format!("A Linux image cannot start on Windows, which runs on {nodes}. Add the selector {OS_LABEL}: linux."))
}

fn single_node_claim(cluster: &Cluster, daemonset: &DaemonSetInfo, next: &NextPod) -> Option<String> {
    // If several Ready pods already share the claim, its access mode is not enforced. That is so for volumes that need
    // no attaching, such as NFS.
    let working = daemonset.pods.iter().filter(|pod| pod.daemon.ready);
    let is_shared_now = |name: &Text| {
        working.clone().filter(|pod| pod.daemon.spec.constraints.volume_claims.contains(name)).count() > 1
    };
    let names = next.spec.constraints.volume_claims.iter().filter(|name| !is_shared_now(name));
    let mut claims = names.filter_map(|name| cluster.volume_claims.get(&Key::new(&daemonset.key.namespace, name)));
    let claim = claims.find(|claim| claim.access != ClaimAccess::ManyNodes).filter(|_| daemonset.eligible > 1)?;
    let mode = if claim.access == ClaimAccess::OnePod { "ReadWriteOncePod" } else { "ReadWriteOnce" };
    Some(format!(
        "The claim {} is {mode}, so only one of the {} nodes can mount it.",
        claim.key.name, daemonset.eligible
    ))
}

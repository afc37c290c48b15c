//! Cross-checks our model against what the real scheduler did.

use std::time::Duration;

use super::absence::{Absence, PodFilters};
use crate::{
    history::{AnalysisMemory, Clock, History},
    kubernetes::scheduler::preemption,
    model::*,
    predict::{DaemonSetInfo, Judge},
};

/// A disagreement counts only after this long, since the scheduler needs time to retry a pod.
const SETTLING: Duration = Duration::from_secs(30);

/// A pod on which our model and the scheduler disagree, and since when according to the pod's own status.
pub(super) type Disagreement = (Uid, Time);

/// Returns the pods that the scheduler has marked Unschedulable, although our model would place them.
pub(super) fn refused_by_scheduler<'a>(
    absences: &[Absence<'a>],
    judge: &Judge<'a>,
    filters: &mut PodFilters<'a>,
) -> Vec<Disagreement> {
    let mut found = Vec::new();
    if !judge.next.doubts.is_empty() {
        return found;
    }
    for Absence { node, pod, reason, .. } in absences {
        let Some(pod) = pod.filter(|pod| !pod.bound) else { continue };
        let Some(Trouble::Unschedulable { since, .. }) = pod.daemon.trouble.as_deref() else { continue };
        let we_would_place = if reason.is_resolvable_by_eviction() {
            !pod.daemon.spec.never_preempts()
                && preemption::can_preempt(filters.on_node(pod.pod, node), &node.indexed.info, &[pod.pod])
        } else {
            *reason == Reason::Unknown
        };
        if we_would_place && judge.outcome(node).verdict != Verdict::Unknown {
            found.push((pod.daemon.uid, *since));
        }
    }
    found
}

/// Pods that the scheduler has bound, and for which we still see no room.
pub(super) fn bound_without_room<'a>(
    history: &History,
    daemonset: &'a DaemonSetInfo<'a>,
    filters: &mut PodFilters<'a>,
    now: Time,
) -> Vec<Disagreement> {
    let mut found = Vec::new();
    if history.bound_without_room.is_empty() {
        return found;
    }
    for node in &daemonset.nodes {
        for pod in node.live_pods().filter(|pod| history.bound_without_room.contains(&pod.daemon.uid)) {
            // Only resources and ports count, since affinity and spread are not enforced once a pod is bound.
            let reasons = filters.on_node(pod.pod, node).run().reasons;
            if reasons.iter().any(|reason| reason.is_shortage() || reason == Reason::HostPort) {
                found.push((pod.daemon.uid, now));
            }
        }
    }
    found
}

/// Counts the disagreements that have lasted for `SETTLING`, and stores their timers in `memory`.
pub(super) fn count_lasting(
    disagreements: &[Disagreement],
    previous: Option<&AnalysisMemory>,
    clock: &Clock,
    memory: &mut AnalysisMemory,
) -> usize {
    let mut lasting = 0;
    for &(pod, by_its_status) in disagreements {
        let since = match previous {
            Some(previous) => previous.contradicted.get(&pod).copied().unwrap_or(clock.now),
            None => by_its_status,
        };
        memory.contradicted.insert(pod, since);
        if clock.has_passed(since + SETTLING) {
            lasting += 1;
        }
    }
    lasting
}

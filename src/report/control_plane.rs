//! Infers from the cluster's objects that the scheduler or the DaemonSet controller has stopped working.

use std::time::Duration;

use super::absence::Absence;
use crate::{
    model::*,
    predict::{DaemonSetInfo, Inputs},
};

/// How long a component must be silent to count as down. Both normally react within seconds, and a new leader takes
/// over within about 20 seconds.
const SILENCE: Duration = Duration::from_secs(120);

named_enum!(Component { Scheduler = "kube-scheduler", Controller = "kube-controller-manager" });

impl Component {
    /// The reason under which pods are absent while this component is down.
    pub fn reason(self) -> Reason {
        match self {
            Component::Scheduler => Reason::Unknown,
            Component::Controller => Reason::NotCreated,
        }
    }
}

/// A control plane component has had work to do for a DaemonSet since `since`, and has not done it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ControlPlaneOutage {
    pub component: Component,
    pub since: Time,
}

pub(super) fn control_plane_outage(
    inputs: &Inputs,
    daemonset: &DaemonSetInfo,
    absences: &[Absence],
) -> Option<ControlPlaneOutage> {
    let lasting = |component, since: Option<Time>| {
        since
            .filter(|since| inputs.clock.has_passed(*since + SILENCE))
            .map(|since| ControlPlaneOutage { component, since })
    };
    lasting(Component::Controller, waits_for_controller(inputs.cluster, daemonset, absences))
        .or_else(|| lasting(Component::Scheduler, waits_for_scheduler(inputs, daemonset, absences)))
}

/// Returns since when the DaemonSet has waited for the controller, unless the controller has shown activity later.
fn waits_for_controller(cluster: &Cluster, daemonset: &DaemonSetInfo, absences: &[Absence]) -> Option<Time> {
    let status = daemonset.status.as_ref()?;
    let since = match status.unobserved_change.filter(|_| status.has_been_observed) {
        // Without managedFields the change has no timestamp, so we assume that it came after the controller's last
        // activity.
        Some(changed) if changed == daemonset.created => return Some(changed.max(last_controller_activity(cluster))),
        Some(changed) => changed,
        // A controller whose pods are refused still updates the status, so an accurate status means that it works.
        None if status.scheduled <= daemonset.pods.len() && status.desired >= daemonset.eligible => return None,
        None => {
            let without_pod = absences
                .iter()
                .filter(|absence| absence.reason == Reason::NotCreated && absence.node.own_pods.is_empty());
            without_pod.filter_map(|absence| absence.uncovered_since).min()?
        }
    };
    (last_controller_activity(cluster) <= since + SILENCE).then_some(since)
}

/// When the controller last created a pod or a revision for any DaemonSet, or was refused a pod.
fn last_controller_activity(cluster: &Cluster) -> Time {
    let pods = cluster.pods().filter_map(Pod::as_daemon_pod).map(|pod| pod.daemon.created);
    let revisions = cluster.revisions.values().map(|revision| revision.created);
    let refusals = cluster.refusals.values().map(|refusal| refusal.last);
    pods.chain(revisions).chain(refusals).max().unwrap_or_default()
}

/// Returns since when a pod that fits has had no answer from the scheduler, unless the scheduler has handled a later
/// pod.
fn waits_for_scheduler(inputs: &Inputs, daemonset: &DaemonSetInfo, absences: &[Absence]) -> Option<Time> {
    if daemonset.template.unmodelled.contains(&OTHER_SCHEDULER) {
        return None;
    }
    let pods = absences.iter().filter(|absence| absence.reason == Reason::Unknown).filter_map(|absence| absence.pod);
    let unseen = pods.filter(|pod| !pod.bound && !pod.nominated && pod.daemon.trouble.is_none());
    let since = unseen.map(|pod| pod.daemon.created).min()?;
    let others = inputs.cluster.pods().filter_map(Pod::as_daemon_pod);
    let mut scheduled = others.filter(|pod| pod.bound || pod.is_unschedulable());
    let has_worked_since = scheduled.any(|pod| pod.daemon.created > since + SILENCE);
    let mut workloads = inputs.cluster.pods().filter(|pod| pod.is_workload());
    let has_placed_a_workload = workloads.any(|pod| pod.started > Some(since + SILENCE));
    (!has_worked_since && !has_placed_a_workload).then_some(since)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::testing::*;

    fn components(objects: impl IntoIterator<Item = Value>) -> Vec<Option<Component>> {
        analyze(objects.into_iter().chain([node("a")])).findings().map(|finding| finding.component).collect()
    }

    #[test]
    fn pods_that_no_scheduler_has_looked_at_are_one_finding_unless_it_has_bound_a_later_one() {
        let [one, two, three] = ["one", "two", "three"].map(|name| daemonset(name, ""));
        let unseen =
            |ds: &Value, age| [ds.clone(), pending(ds, "a").with("/status/conditions", json!([])).created(age)];
        let both = |age| [unseen(&one, age), unseen(&two, age)].concat();
        assert_eq!(components(both(3000)), [Some(Component::Scheduler)]);
        assert_eq!(components(both(30)), []);
        let later = [running(&three, "a").created(600), three];
        assert_eq!(components(both(3000).into_iter().chain(later)), [None, None]);
        let workload = pod("web", "a", "").with("/status/startTime", ago(60));
        assert_eq!(components(both(3000).into_iter().chain([workload])), [None, None]);
    }

    #[test]
    fn a_status_that_is_out_of_date_shows_that_the_controller_is_down() {
        let agent = |name, observed, scheduled| {
            let status = json!({"observedGeneration": observed, "desiredNumberScheduled": 1, "currentNumberScheduled": scheduled});
            daemonset(name, "").with("/metadata/generation", 2).with("/status", status)
        };
        assert_eq!(components([agent("one", 2, 1), agent("two", 2, 1)]), [Some(Component::Controller)]);
        assert_eq!(components([agent("one", 2, 0), agent("two", 2, 0)]), [None, None]);
        let unseen = agent("one", 1, 1);
        assert_eq!(components([running(&unseen, "a"), unseen.clone()]), [Some(Component::Controller)]);
        let other = daemonset("other", "");
        let report = analyze([node("a"), running(&unseen, "a"), unseen, running(&other, "a").created(60), other]);
        assert!(report.findings().next().is_none() && report.daemonsets[0].awaits_controller);
    }
}

//! Lists the remedies and advice for a DaemonSet, in the order of the findings that they address.

use super::{
    diagnosis::{Case, advice},
    remedy::{Command, Remedy},
    search::Remedies,
};
use crate::{
    model::*,
    predict::Judge,
    report::{Alert, AlertName, DaemonSetReport, RolloutState},
};

/// Every remedy and piece of advice for the DaemonSet, without duplicates. `findings` must be sorted worst first.
pub fn all_remedies(
    judge: &Judge,
    report: &DaemonSetReport,
    findings: &[Alert],
    remedies: &Remedies,
    cases: &[Case],
) -> Vec<Remedy> {
    // A stalled rollout is usually a consequence of another finding, so its remedies come last.
    let (stalled, others): (Vec<_>, Vec<_>) =
        findings.iter().partition(|finding| finding.name == AlertName::RolloutStalled);
    let mut all = Vec::new();
    for finding in others.into_iter().chain(stalled) {
        all.extend(remedies.for_alert(finding));
        all.extend(next_steps(judge, report, finding, cases));
    }
    all.extend(remedies.all());
    let of_loops = Vec::from_iter(cases.iter().filter(|case| case.is_past));
    all.extend(advice(judge, &of_loops, None));
    // Advice on drift and on preemptions is given even if they are too small to raise an alert.
    if let Some(drift) = &report.drift {
        all.extend(for_drift(&drift.excess, &drift.injected).into_iter().map(Remedy::advice));
    }
    if !report.preemptions.recent.is_empty() {
        all.push(Remedy::advice(
            "To end the evictions, roll back, or go on with \"pace replace --make-room\", which respects \
             PodDisruptionBudgets.",
        ));
    }
    let mut said = HashSet::default();
    all.retain(|remedy| said.insert(remedy.summary.clone()));
    all
}

/// Advice for one finding that cannot be simulated, such as to read a log or to check a Lease.
fn next_steps(judge: &Judge, report: &DaemonSetReport, finding: &Alert, cases: &[Case]) -> Vec<Remedy> {
    if let Some(component) = finding.component {
        let summary = format!(
            "Check the Lease of {component}. If it is no longer renewed, get {component} running again, or ask your \
             provider to. If it is, that component's log says why it leaves this DaemonSet alone."
        );
        return vec![Remedy { run: Some(Command::lease_of(component)), ..Remedy::advice(summary) }];
    }
    let diagnosed = |is_about: &dyn Fn(&Case) -> bool| {
        let cases = Vec::from_iter(cases.iter().filter(|case| !case.is_past && is_about(case)));
        advice(judge, &cases, finding.reason)
    };
    let rollout = &report.rollout;
    let step = match finding.name {
        AlertName::HeadroomExhausted
        | AlertName::PodsPending
        | AlertName::PodsMissing
        | AlertName::PodsUnhealthy
        | AlertName::NextPodWontFit => return diagnosed(&|case| Some(case.reason) == finding.reason),
        AlertName::BlocksNode => {
            let outlook = "The node becomes Ready once the pod works. A replacement node may fail in the same way.";
            return [diagnosed(&|case| finding.nodes.contains(case.node)), vec![Remedy::advice(outlook)]].concat();
        }
        AlertName::RevisionFailing if rollout.outdated > 0 && rollout.state != RolloutState::OnDelete => format!(
            "If you cannot roll back at once, set the update strategy to OnDelete. That restarts no pod, and keeps the \
             old one on the remaining {}.",
            count(rollout.outdated, "node")
        ),
        // This is for nodes on which the pod itself fails. For dead and virtual nodes and pods that are stuck
        // terminating, `get_past_stuck_nodes` has the remedy.
        AlertName::RolloutStalled if rollout.holders.iter().any(|holder| holder.blames_the_pod()) => format!(
            "The rollout goes on once the pods on {} work. If the new pod is at fault, a larger {} only takes the pod \
             from more nodes.",
            some_of(rollout.holders.iter().map(|holder| &holder.node), 3),
            rollout.limiting_field
        ),
        AlertName::ThunderingHerd => {
            let is_failing = |case: &&Case| !matches!(case.reason, Reason::Starting | Reason::NotReady);
            let first_step = if 2 * cases.iter().filter(is_failing).count() > cases.len() {
                "Most of the new pods fail, so find out why before you edit anything."
            } else {
                "Let the pods that are starting finish."
            };
            format!(
                "{first_step} Any edit now, a rollback too, replaces every pod that is not Ready yet at once, and so \
                 starts a second herd."
            )
        }
        AlertName::HerdRisk => format!(
            "Make the next change with \"pace replace -f\". Applied directly, it starts {} pods at once.",
            rollout.next_burst
        ),
        AlertName::RevisionFailing
        | AlertName::RolloutStalled
        | AlertName::PreemptedPods
        | AlertName::RequestDrift
        | AlertName::NodePoolTooSmall
        | AlertName::ExporterStale
        | AlertName::ExporterIncomplete => return Vec::new(),
    };
    vec![Remedy::advice(step)]
}

/// Advice for pods that request `excess` more than their template, of which `injected` is due to injected containers.
/// Those come on top of whatever the template requests, so raising the template helps only with the rest.
fn for_drift(excess: &Resources, injected: &Resources) -> Vec<String> {
    let positive = |amounts: &Resources| all_of(amounts.iter().filter(|amount| amount.1 > 0));
    let (by_injection, by_other_causes) = (positive(injected), positive(&(excess - injected)));
    let mut steps = Vec::new();
    if !by_injection.is_empty() && !positive(excess).is_empty() {
        steps.push(format!(
            "An injected container adds up to {by_injection} to a pod. Turn the injection off for this DaemonSet, or put \
             that container into the template. Raising the other containers' requests would only make the pods larger \
             still."
        ));
    }
    if !by_other_causes.is_empty() {
        steps.push(format!(
            "Raise the template's requests by {by_other_causes}, to what its pods really ask for, so that autoscalers \
             leave enough room on new nodes. Check it with \"plan --server-dry-run\" first, since a webhook may add to \
             the new value too."
        ));
    }
    steps
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_larger_template_is_not_advised_against_an_injected_container() {
        let advice = |excess, injected| for_drift(&Resources::new(excess, 0, 0), &Resources::new(injected, 0, 0));
        assert!(matches!(&advice(100, 0)[..], [only] if only.starts_with("Raise the template's requests by 100m CPU")));
        assert!(matches!(&advice(100, 100)[..], [only] if only.contains("Turn the injection off")));
        assert!(
            matches!(&advice(150, 100)[..], [first, second] if first.contains("100m") && second.contains("by 50m"))
        );
        assert_eq!(advice(0, 0), [""; 0]);
    }
}

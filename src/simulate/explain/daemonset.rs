//! The arithmetic behind a DaemonSet's figures.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{
    causes::{self, UnhealthyPodExplanation},
    headroom::{self, HeadroomSum, LimitingNode},
    sizes::{self, Recommendation, TypeRequest},
};
use crate::{
    history::AnalysisMemory,
    model::*,
    predict::{DaemonSetInfo, Inputs, Judge, NextPod, NodeVerdict},
    report::{
        Alert, DaemonSetReport,
        absence::{PodFilters, absences},
        findings_of,
        health::unhealthy_pods,
        notices,
    },
    simulate::{
        plan::warn_of_pending_rivals,
        remedies::{Ceiling, Remedies, Remedy, all_remedies, cases, ceilings},
    },
};

#[derive(Debug, Serialize)]
pub struct DaemonSetExplanation {
    #[serde(flatten)]
    pub report: DaemonSetReport,
    pub managed_by: Option<Manager>,
    pub containers: Vec<ContainerRequests>,
    pub requests_by_instance_type: Vec<TypeRequest>,
    pub recommendations: Vec<Recommendation>,
    /// Worst first.
    #[serde(skip)]
    pub findings: Vec<Alert>,
    /// Some object of the cluster cannot be read.
    #[serde(skip)]
    pub is_incomplete: bool,
    #[serde(skip)]
    pub is_ignored: bool,
    /// The pod headroom on the node that is tightest overall, term by term. `None` where headroom is withheld.
    pub tightest: Option<HeadroomSum>,
    /// The node that sets the DaemonSet's headroom, for each resource. Empty where headroom is withheld.
    pub limiting_nodes: Vec<LimitingNode>,
    pub refusals: Vec<String>,
    pub absent: Vec<AbsentPod>,
    pub not_working: Vec<UnhealthyPodExplanation>,
    /// The nodes that are not eligible, by the taint or selector that keeps the pod off them.
    pub not_covered: BTreeMap<String, Vec<Text>>,
    pub largest_requests: Vec<Ceiling>,
    /// In JSON, the presenter adds their commands.
    #[serde(skip)]
    pub remedies: Vec<Remedy>,
    pub warnings: Vec<String>,
    pub nodes: Vec<NodeVerdict>,
}

/// One container's requests. A figure is `None` where that pod has no such container.
#[derive(Debug, Serialize)]
pub struct ContainerRequests {
    pub name: Text,
    pub role: Role,
    pub template: Option<Resources>,
    pub admitted: Option<Resources>,
    pub observed: Option<Resources>,
    pub next: Option<Resources>,
    /// The smallest and the largest request among the running pods.
    pub smallest: Option<Resources>,
    pub largest: Option<Resources>,
}

#[derive(Debug, Serialize)]
pub struct AbsentPod {
    pub node: Text,
    pub node_state: NodeState,
    pub pod: Option<Key>,
    pub reason: Reason,
    pub uncovered_since: Option<Time>,
    pub details: Vec<String>,
}

pub fn daemonset(inputs: &Inputs, key: &Key) -> Option<DaemonSetExplanation> {
    let cluster = inputs.cluster;
    let ds = cluster.daemonsets.get(key)?;
    let index = inputs.index();
    let daemonset = inputs.daemonset(&index, ds);
    let next = inputs.next_pod(&daemonset);
    let judge = Judge::new(inputs, &index, &daemonset, &next);
    let outcomes = judge.outcomes();
    // The timers that this writes are thrown away, since no later analysis reads them.
    let memory = &mut AnalysisMemory::default();
    let report = DaemonSetReport::new(&judge, memory);

    let mut filters = PodFilters::new(&index.scheduler);
    let mut absent = Vec::new();
    let absences = absences(&judge, &mut filters, memory);
    for absence in &absences {
        let details = causes::of_absence(&judge, absence, &mut filters);
        absent.push(AbsentPod {
            node: absence.node.name().clone(),
            node_state: absence.node.state,
            pod: absence.pod.map(|pod| pod.key.clone()),
            reason: absence.lasting_reason(),
            uncovered_since: absence.uncovered_since,
            details,
        });
    }
    absent.sort_by_key(|absent| (absent.uncovered_since.is_none(), absent.uncovered_since));

    let unhealthy = unhealthy_pods(inputs, &daemonset, memory);
    let mut not_working: Vec<_> = unhealthy.iter().map(|pod| causes::of_unhealthy_pod(inputs, pod)).collect();
    not_working.sort_by_key(|pod| (pod.unhealthy_since.is_none(), pod.reason, pod.unhealthy_since));

    let nodes = judge.describe_all();
    let measured: Vec<_> =
        outcomes.iter().filter(|outcome| outcome.node.needs_pod() && report.headroom.is_some()).collect();
    let largest_requests = ceilings(&judge);
    let mut warnings: Vec<_> =
        notices::of_daemonset(inputs, &daemonset, &report).into_iter().map(|notice| notice.text).collect();
    warnings.extend(notices::of_next_pod(&report));
    warnings.extend(warn_of_pending_rivals(&judge, outcomes));
    let findings = findings_of(inputs, &report);
    let (found, cases) = (Remedies::of(&judge, &largest_requests), cases(&judge, &absences, &unhealthy));
    let remedies = all_remedies(&judge, &report, &findings, &found, &cases);
    Some(DaemonSetExplanation {
        managed_by: Manager::of(ds),
        containers: container_requests(&daemonset, &next),
        requests_by_instance_type: sizes::by_instance_type(&next),
        recommendations: sizes::recommendations(&judge),
        findings,
        is_incomplete: cluster.all_unreadable().next().is_some(),
        is_ignored: ds.ignored,
        tightest: headroom::on_tightest_node(&daemonset, &next, &measured),
        limiting_nodes: headroom::limiting_nodes(&daemonset, &next, &measured),
        refusals: judge.objections(),
        absent,
        not_working,
        not_covered: not_covered(&nodes),
        remedies,
        largest_requests,
        warnings,
        nodes,
        report,
    })
}

fn not_covered(nodes: &[NodeVerdict]) -> BTreeMap<String, Vec<Text>> {
    let mut by_cause = BTreeMap::<_, Vec<_>>::new();
    for node in nodes.iter().filter(|node| node.verdict == Verdict::NotEligible) {
        by_cause.entry(all_of(&node.details)).or_default().push(node.node.clone());
    }
    for names in by_cause.values_mut() {
        names.sort();
    }
    by_cause
}

/// The next pod's containers, then those that only the running pod has.
fn container_requests(daemonset: &DaemonSetInfo, next: &NextPod) -> Vec<ContainerRequests> {
    let observed = daemonset.newest_pod(|pod| pod.is_running()).map(|pod| &pod.daemon.spec.resources);
    let running: HashSet<&PodResources> =
        daemonset.pods.iter().filter(|pod| pod.is_running()).map(|pod| &pod.daemon.spec.resources).collect();
    let row = |container: &Container| {
        let request_in =
            |pod: &PodResources| Some(Resources::rounded(&pod.container(&container.name)?.resources.requests));
        let extreme = |pick: fn(i64, i64) -> i64| {
            running.iter().filter_map(|pod| request_in(pod)).reduce(|mut kept, other| {
                kept.merge(&other, pick);
                kept
            })
        };
        ContainerRequests {
            name: container.name.clone(),
            role: container.role,
            template: request_in(&daemonset.template.spec.resources),
            admitted: request_in(&next.admitted),
            observed: observed.and_then(request_in),
            next: request_in(&next.spec.resources),
            smallest: extreme(i64::min),
            largest: extreme(i64::max),
        }
    };
    let next_pod = &next.spec.resources;
    let dropped = observed.iter().flat_map(|pod| &pod.containers).filter(|old| next_pod.container(&old.name).is_none());
    next_pod.containers.iter().chain(dropped).map(row).collect()
}

//! Works out why running pods request something other than what their template says.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::{
    history::History,
    kubernetes::admission::defaults::copy_limits_to_requests,
    model::*,
    predict::{DaemonSetInfo, NextPod, mutations},
};

named_enum!(
    /// The causes of drift, in the order in which they are applied to a pod.
    DriftCause {
        Outdated = "outdated",
        LimitsDefault = "limits_default",
        LimitRange = "limit_range",
        RuntimeOverhead = "runtime_overhead",
        InjectedContainer = "injected_container",
        Mutated = "mutated",
        Resized = "resized",
    }
);

impl DriftCause {
    /// Whether this cause makes pods larger than the template's owner has reason to expect.
    fn is_excess(self, is_autoscaled: bool) -> bool {
        match self {
            Self::Outdated | Self::LimitsDefault | Self::LimitRange | Self::RuntimeOverhead => false,
            Self::InjectedContainer => true,
            Self::Mutated | Self::Resized => !is_autoscaled,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Drift {
    /// The newest running pod, which `parts` are about.
    pub pod: Key,
    /// The drift by cause. The parts add up to the `observed` request minus the `template` request.
    pub parts: BTreeMap<DriftCause, Resources>,
    /// The smallest and largest request for each resource, over all running pods.
    pub smallest: Resources,
    pub largest: Resources,
    pub drifted_pods: usize,
    /// The most that webhooks and resizes add to a pod, not counting an autoscaler's changes. Three pods are examined:
    /// the newest, the one with the most CPU, and the one with the most memory.
    pub excess: Resources,
    /// The most that injected containers add to any of the same three pods.
    #[serde(skip)]
    pub injected: Resources,
}

impl Drift {
    /// `observed` is the newest running pod. The reported amounts name exactly the resources that `listed` names.
    pub(super) fn of(
        ranges: &Table<LimitRange>,
        history: &History,
        daemonset: &DaemonSetInfo,
        next: &NextPod,
        observed: DaemonPod,
        listed: &Resources,
    ) -> Drift {
        let template = daemonset.template.spec.resources.request();
        let (mut smallest, mut largest) = (observed.info.request.clone(), observed.info.request.clone());
        let (mut with_most_cpu, mut with_most_memory, mut drifted_pods) = (observed, observed, 0);
        for &pod in daemonset.pods.iter().filter(|pod| pod.is_running()) {
            let request = &pod.info.request;
            if request.cpu > largest.cpu {
                with_most_cpu = pod;
            }
            if request.memory > largest.memory {
                with_most_memory = pod;
            }
            if *request != template {
                drifted_pods += 1;
            }
            smallest.merge(request, i64::min);
            largest.merge(request, i64::max);
        }

        let parts_of = |pod| split_by_cause(ranges, history, daemonset, pod);
        let (mut excess, mut injected) = (Resources::default(), Resources::default());
        for pod in [observed, with_most_cpu, with_most_memory] {
            let is_autoscaled = next.sizer.is_some() || pod.daemon.meta.set_by_vpa;
            let parts = parts_of(pod);
            let of_pod = parts.iter().filter(|(cause, _)| cause.is_excess(is_autoscaled)).map(|(_, part)| part).sum();
            excess.merge(&of_pod, i64::max);
            injected.merge(&parts[&DriftCause::InjectedContainer], i64::max);
        }
        Drift {
            pod: observed.key.clone(),
            parts: parts_of(observed).into_iter().map(|(cause, part)| (cause, part.only(listed))).collect(),
            smallest: smallest.only(listed),
            largest: largest.only(listed),
            drifted_pods,
            excess: excess.only(listed),
            injected,
        }
    }
}

/// Replays admission step by step, and gives each cause the change in the effective request that its step makes.
fn split_by_cause(
    ranges: &Table<LimitRange>,
    history: &History,
    daemonset: &DaemonSetInfo,
    pod: DaemonPod,
) -> BTreeMap<DriftCause, Resources> {
    let mut parts: BTreeMap<_, _> = DriftCause::ALL.iter().map(|cause| (*cause, Resources::default())).collect();
    let mut before = daemonset.template.spec.resources.request();
    let mut step = |cause, after: Resources| {
        parts.insert(cause, &after - &before);
        before = after;
    };
    let Some(template) = daemonset.revisions.template_of(pod.daemon) else {
        // The pod's ControllerRevision is gone, so the whole difference is put down to an earlier template.
        step(DriftCause::Outdated, pod.info.request.clone());
        return parts;
    };
    let template = &template.spec.resources;
    let as_admitted = spec_as_admitted(history, daemonset, pod);
    let real = &as_admitted.unwrap_or(&pod.daemon.spec).resources;

    let mut replayed = template.clone();
    step(DriftCause::Outdated, replayed.request());
    copy_limits_to_requests(&mut replayed);
    step(DriftCause::LimitsDefault, replayed.request());
    for container in &real.containers {
        let Some(own) = replayed.container_mut(&container.name) else { continue };
        for resource in container.resources.requests.keys() {
            if let Some(default) = mutations::request_from_limit_range(ranges, pod, container, resource) {
                own.resources.requests.entry(resource.clone()).or_insert(default);
            }
        }
    }
    step(DriftCause::LimitRange, replayed.request());
    replayed.overhead = real.overhead.clone();
    step(DriftCause::RuntimeOverhead, replayed.request());
    mutations::add_injected_containers(&mut replayed, real, template);
    step(DriftCause::InjectedContainer, replayed.request());
    if let Some(spec) = as_admitted {
        step(DriftCause::Mutated, spec.resources.request());
    }
    step(DriftCause::Resized, pod.info.request.clone());
    parts
}

/// Returns the pod's spec as it left admission. If the pod was resized before we saw it, another pod of the same
/// revision stands in.
fn spec_as_admitted<'a>(
    history: &'a History,
    daemonset: &DaemonSetInfo<'a>,
    pod: DaemonPod<'a>,
) -> Option<&'a PodSpec> {
    history.spec_as_admitted(pod.daemon).or_else(|| {
        let twin = daemonset.newest_pod(|other| {
            other.daemon.meta.revision_hash == pod.daemon.meta.revision_hash
                && history.spec_as_admitted(other.daemon).is_some()
        })?;
        history.spec_as_admitted(twin.daemon)
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::testing::*;

    #[test]
    fn each_step_of_admission_gets_its_part_and_only_webhooks_are_excess() {
        let containers =
            json!([container("main", "").with("/resources/limits", pairs("cpu=100m")), container("log", "")]);
        let agent = daemonset("agent", "").with_pod_spec("/containers", containers);
        let real = json!([container("main", "cpu=108m"), container("log", "cpu=10m"), container("proxy", "cpu=40m")]);
        let pod = running(&agent, "a").with_pod_spec("/containers", real).with_pod_spec("/overhead", pairs("cpu=2m"));
        let report = analyze([node("a"), agent, pod, limit_range("default", "defaultRequest", "cpu=10m")]);
        let drift = report.daemonsets[0].drift.as_ref().unwrap();
        assert_eq!(Vec::from_iter(drift.parts.values().map(|part| part.cpu)), [0, 100, 10, 2, 40, 8, 0]);
        assert_eq!(drift.excess.cpu, 48);
    }
}

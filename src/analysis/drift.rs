//! Why running pods request something else than their template says.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{
    next::{NextPod, as_admitted, inject, limit_ranged},
    subject::Subject,
};
use crate::{model::*, scheduling::admission::copy_limits_to_requests};

named_enum!(
    /// In the order in which they are applied.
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

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Drift {
    /// The newest running pod, which `parts` are about.
    pub pod: Key,
    /// They add up to `observed` minus `template`.
    pub parts: BTreeMap<DriftCause, Resources>,
    /// Over all running pods.
    pub smallest: Resources,
    pub largest: Resources,
    pub drifted_pods: usize,
    /// The most that webhooks and resizes other than VPA's add to one of the newest or the largest pods.
    pub excess: Resources,
}

pub fn is_running(member: Member) -> bool {
    member.pod.phase == Phase::Running
}

impl Drift {
    pub fn of(subject: &Subject, next: &NextPod, observed: Member, listed: &Resources) -> Drift {
        let template = subject.ds.template.spec.request();
        let request = &observed.pod.shape.request;
        let (mut smallest, mut largest, mut drifted_pods) = (request.clone(), request.clone(), 0);
        let (mut most_cpu, mut most_memory) = (observed, observed);
        for &member in subject.members.iter().filter(|member| is_running(**member)) {
            let request = &member.pod.shape.request;
            most_cpu = if request.cpu > largest.cpu { member } else { most_cpu };
            most_memory = if request.memory > largest.memory { member } else { most_memory };
            smallest.merge(request, i64::min);
            largest.merge(request, i64::max);
            drifted_pods += usize::from(*request != template);
        }
        let mut excess = Resources::default();
        for member in [observed, most_cpu, most_memory] {
            let parts = split(subject, member);
            let by_vpa = next.vpa.is_some() || member.daemon.origin.set_by_vpa;
            let last = if by_vpa { DriftCause::InjectedContainer } else { DriftCause::Resized };
            excess.merge(&parts.range(DriftCause::InjectedContainer..=last).map(|(_, part)| part).sum(), i64::max);
        }
        Drift {
            pod: observed.pod.key.clone(),
            parts: split(subject, observed).into_iter().map(|(cause, part)| (cause, part.only(listed))).collect(),
            smallest: smallest.only(listed),
            largest: largest.only(listed),
            drifted_pods,
            excess: excess.only(listed),
        }
    }
}

/// Replays admission step by step, and takes the change in the effective request at each.
fn split(subject: &Subject, member: Member) -> BTreeMap<DriftCause, Resources> {
    let actual = member.pod.shape.request.clone();
    let steps = match subject.revisions.template_of(member.daemon) {
        Some(template) => replay(subject, member, &template.spec),
        // Its template is gone, so all that we know is that it was another.
        None => vec![actual.clone(); DriftCause::ALL.len() - 1],
    };
    let mut before = subject.ds.template.spec.request();
    let steps = DriftCause::ALL.iter().zip(steps.into_iter().chain([actual]));
    steps.map(|(cause, after)| (*cause, &after - &std::mem::replace(&mut before, after.clone()))).collect()
}

/// The request after each cause up to `mutated`.
fn replay(subject: &Subject, member: Member, template: &Spec) -> Vec<Resources> {
    // For a pod that was resized before we saw it, an untouched pod of the same revision stands in.
    let twin = |other: Member| {
        other.daemon.origin.revision_hash == member.daemon.origin.revision_hash && as_admitted(subject, other).is_some()
    };
    let known = as_admitted(subject, member).or_else(|| as_admitted(subject, subject.newest(twin)?));
    let pod = &known.unwrap_or(&member.daemon.origin).spec;

    let mut spec = template.clone();
    let mut steps = vec![spec.request()];
    copy_limits_to_requests(&mut spec);
    steps.push(spec.request());
    for real in &pod.containers {
        let Some(own) = spec.container_mut(&real.name) else { continue };
        for resource in real.needs.requests.keys() {
            if let Some(default) = limit_ranged(subject, member, real, resource) {
                own.needs.requests.entry(resource.clone()).or_insert(default);
            }
        }
    }
    steps.push(spec.request());
    spec.overhead = pod.overhead.clone();
    steps.push(spec.request());
    inject(&mut spec, pod, template);
    steps.push(spec.request());
    steps.push(known.map_or(&spec, |origin| &origin.spec).request());
    steps
}

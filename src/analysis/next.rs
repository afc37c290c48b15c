//! Predicts a DaemonSet's next pod from its template, from what admission did to its latest pods, and from VPA.

use serde::Serialize;

use super::subject::Subject;
use crate::{
    model::*,
    scheduling::{
        admission::{self, Admitted},
        fit::Incoming,
        limit_range,
    },
};

#[derive(Clone)]
pub struct NextPod {
    pub pod: Admitted,
    pub request: Resources,
    /// The spec after built-in admission alone.
    pub admitted: Spec,
    pub vpa: Option<Key>,
    /// A refusal by the API server that holds for every node.
    pub refused: Option<Text>,
    /// The template is not the one that earlier refusals were about.
    pub untried: bool,
}

/// The API server's answer to creating a pod without storing it.
#[derive(Clone, Debug)]
pub enum DryRun {
    Admitted(Pod),
    Refused(Text),
    /// It could not be asked the right question, for the reason given.
    Inconclusive(String),
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Requests {
    pub template: Resources,
    pub admitted: Resources,
    pub observed: Option<Resources>,
    pub next: Resources,
    pub planning: Resources,
}

impl Requests {
    pub fn new(subject: &Subject, next: &NextPod, observed: Option<&Resources>) -> Self {
        let (template, admitted) = (subject.ds.template.spec.request(), next.admitted.request());
        let mut planning = next.request.clone();
        planning.merge(&admitted, i64::max);
        observed.into_iter().for_each(|observed| planning.merge(observed, i64::max));
        planning.merge(&template, |planning, _| planning);
        Requests {
            template: template.only(&planning),
            admitted: admitted.only(&planning),
            observed: observed.map(|observed| observed.only(&planning)),
            next: next.request.only(&planning),
            planning,
        }
    }

    pub fn by_basis(&self) -> impl Iterator<Item = (&'static str, &Resources)> {
        let observed = self.observed.as_ref().map(|observed| ("observed", observed));
        let (before, after) = (
            [("template", &self.template), ("admitted", &self.admitted)],
            [("next", &self.next), ("planning", &self.planning)],
        );
        before.into_iter().chain(observed).chain(after)
    }
}

impl NextPod {
    pub fn of(subject: &Subject) -> NextPod {
        let (survey, ds) = (subject.survey, subject.ds);
        let mut pod = admission::admit(survey.cluster, survey.minor, &ds.key.namespace, &ds.template);
        let admitted = pod.spec.clone();
        if let Some(newest) = subject.newest(|_| true) {
            let origin = as_admitted(subject, newest).unwrap_or(&newest.daemon.origin);
            if let Some(template) = subject.revisions.template_of(newest.daemon) {
                inject(&mut pod.spec, &origin.spec, &template.spec);
                add_limits(&mut pod.spec, &origin.spec, &template.spec);
                let added = |port: &&HostPort| !template.ports.contains(port) && !ds.template.ports.contains(port);
                pod.ports.extend(newest.pod.shape.ports.iter().filter(added).cloned());
            }
        }
        let witness = subject.newest(|member| subject.is_current(member) && as_admitted(subject, member).is_some());
        if let Some((witness, origin)) = witness.and_then(|member| Some((member, as_admitted(subject, member)?))) {
            apply_overrides(subject, &mut pod, witness, origin);
        }
        let vpa = in_namespace(&survey.cluster.vpas, &ds.key.namespace).find(|vpa| vpa.target == ds.key.name);
        vpa.iter().flat_map(|vpa| &vpa.recommendations).for_each(|advice| recommend(subject, &mut pod.spec, advice));
        pod.doubts.extend(ds.template.unmodelled.iter().map(|feature| feature.to_string()));
        let vpa = vpa.map(|vpa| vpa.key.clone());
        NextPod { request: pod.spec.request(), pod, admitted, vpa, refused: None, untried: false }
    }

    /// Replaces the prediction with what the API server said.
    pub fn adopt(&mut self, dry_run: &DryRun) {
        match dry_run {
            DryRun::Admitted(real) => {
                let Some(daemon) = &real.daemon else { return };
                self.set_spec(daemon.origin.spec.clone());
                self.pod.ports = real.shape.ports.clone();
                self.pod.refusals.clear();
                adopt_class(&mut self.pod, real, &daemon.origin);
                adopt_placement(&mut self.pod, real);
            }
            DryRun::Refused(message) => self.refused = Some(message.clone()),
            DryRun::Inconclusive(why) => {
                self.pod.doubts.push(format!("webhooks, since the dry run told nothing: {why}"))
            }
        }
    }

    pub fn set_spec(&mut self, spec: Spec) {
        self.request = spec.request();
        self.pod.spec = spec;
    }

    pub fn incoming(&self, minor: u32) -> Incoming<'_> {
        Incoming { request: &self.request, ports: &self.pod.ports, priority: self.pod.priority, minor }
    }
}

/// How the pod left admission. Unknown if it was resized before we saw it.
pub fn as_admitted<'a>(subject: &Subject<'a>, member: Member<'a>) -> Option<&'a Origin> {
    let remembered = subject.survey.history.before_resize.get(&member.daemon.uid);
    remembered.or((!member.daemon.resized).then_some(&member.daemon.origin)).map(|origin| &**origin)
}

/// Adds the containers that `pod` has beyond the `template` that it was made from.
pub fn inject(spec: &mut Spec, pod: &Spec, template: &Spec) {
    for (position, container) in pod.containers.iter().enumerate() {
        if template.container(&container.name).is_none() && spec.container(&container.name).is_none() {
            spec.containers.insert(position.min(spec.containers.len()), container.clone());
        }
    }
}

/// Webhooks add limits to satisfy quotas and LimitRanges. Without them we would predict a refusal.
fn add_limits(spec: &mut Spec, pod: &Spec, template: &Spec) {
    for real in &pod.containers {
        let (Some(own), Some(written)) = (spec.container_mut(&real.name), template.container(&real.name)) else {
            continue;
        };
        for (resource, &limit) in real.needs.limits.iter().filter(|(name, _)| !written.needs.limits.contains_key(*name))
        {
            let request = own.needs.requests.get(resource).copied().unwrap_or_default();
            own.needs.limits.entry(resource.clone()).or_insert(limit.max(request));
        }
    }
}

/// The request that LimitRanger gave a container of this pod, if it gave one.
pub fn limit_ranged(subject: &Subject, pod: Member, container: &Container, resource: &Text) -> Option<Quantity> {
    let (cluster, namespace) = (subject.survey.cluster, &subject.ds.key.namespace);
    let actual = *container.needs.requests.get(resource)?;
    let defaults = limit_range::default_requests(cluster, namespace, resource);
    if defaults.contains(&actual) {
        return Some(actual);
    }
    pod.daemon.origin.limit_ranged.contains(&(container.name.clone(), resource.clone())).then(|| {
        // Either the default has changed since, or a webhook wrote over it.
        let changed = in_namespace(&cluster.limit_ranges, namespace).any(|range| range.changed > pod.daemon.created);
        defaults.into_iter().max().filter(|_| !changed).unwrap_or(actual)
    })
}

/// Takes over what webhooks did to a pod of the current revision.
fn apply_overrides(subject: &Subject, next: &mut Admitted, witness: Member, origin: &Origin) {
    let template = &subject.ds.template;
    for real in &origin.spec.containers {
        let (Some(own), Some(written)) = (next.spec.container_mut(&real.name), template.spec.container(&real.name))
        else {
            continue;
        };
        for (resource, &request) in &real.needs.requests {
            let stated = written.needs.requests.contains_key(resource) || written.needs.limits.contains_key(resource);
            let defaulted = !stated && limit_ranged(subject, witness, real, resource) == Some(request);
            if !defaulted && own.needs.requests.insert(resource.clone(), request) != Some(request) {
                match real.needs.limits.get(resource) {
                    Some(limit) => own.needs.limits.insert(resource.clone(), *limit),
                    None => own.needs.limits.remove(resource),
                };
            }
        }
        let stated = real.needs.limits.iter().filter(|(resource, _)| written.needs.limits.contains_key(*resource));
        own.needs.limits.extend(stated.map(|(resource, limit)| (resource.clone(), *limit)));
    }
    if origin.spec.pod_level != Needs::default() {
        next.spec.pod_level = origin.spec.pod_level.clone();
    }
    if template.runtime_class.is_empty() {
        next.spec.overhead = origin.spec.overhead.clone();
        adopt_placement(next, witness.pod);
    }
    // A class that the pod has but the template does not name is a webhook's, unless it was once the default.
    let cluster = subject.survey.cluster;
    let by_default = template.priority_class.is_empty() && cluster.priority_classes.values().any(|c| c.global_default);
    if !by_default
        && origin.priority_class != next.priority_class
        && let Some(class) = admission::priority_class(cluster, &origin.priority_class)
    {
        next.set_class(&class);
    }
}

fn adopt_class(next: &mut Admitted, pod: &Pod, origin: &Origin) {
    next.priority_class = origin.priority_class.clone();
    next.priority = pod.shape.priority;
    next.never_preempts = origin.never_preempts;
}

fn adopt_placement(next: &mut Admitted, pod: &Pod) {
    if let Some(placement) = &pod.shape.placement {
        next.placement.node_selector = next.placement.node_selector.with(&placement.node_selector);
    }
}

fn recommend(subject: &Subject, spec: &mut Spec, advice: &Recommendation) {
    let ranges = || in_namespace(&subject.survey.cluster.limit_ranges, &subject.ds.key.namespace);
    let bounds = || ranges().flat_map(|range| &range.items).filter(|item| !item.whole_pod);
    let Some(Container { needs, .. }) = spec.container_mut(&advice.container) else { return };
    for (resource, &target) in &advice.requests {
        let before = needs.requests.get(resource).filter(|request| request.0 > 0).copied();
        // VPA keeps the request, and the limit that it scales along, within the LimitRanges.
        let ratio = before.zip(needs.limits.get(resource).copied()).filter(|(_, limit)| limit.0 > 0);
        let scaled = |max: &Quantity| ratio.map_or(*max, |(request, limit)| max.scaled(request, limit));
        let target = bounds().filter_map(|item| item.max.get(resource)).map(scaled).fold(target, Ord::min);
        let target = bounds().filter_map(|item| item.min.get(resource)).copied().fold(target, Ord::max);
        let request = match needs.limits.get_mut(resource) {
            Some(limit) if advice.scales_limits => {
                *limit = before.map_or(target, |before| limit.scaled(target, before)).max(target);
                target
            }
            Some(limit) => target.min(*limit),
            None => target,
        };
        needs.requests.insert(resource.clone(), request);
    }
}

//! Predicts what mutating webhooks will do to the next pod, from what they did to the newest pods.

use super::DaemonSetInfo;
use crate::{
    history::History,
    kubernetes::admission::{limit_range, priority},
    model::*,
};

/// Adds the containers, limits, host ports and node selector that the newest pod has beyond its own template. Webhooks
/// are assumed to inject these into every revision.
pub(super) fn repeat_injections(next: &mut PodSpec, cluster: &Cluster, history: &History, daemonset: &DaemonSetInfo) {
    let Some(newest) = daemonset.newest_pod(|_| true) else { return };
    let Some(template) = daemonset.revisions.template_of(newest.daemon) else { return };
    let real = history.spec_as_admitted(newest.daemon).unwrap_or(&newest.daemon.spec);
    add_injected_containers(&mut next.resources, &real.resources, &template.spec.resources);
    add_injected_limits(&mut next.resources, &real.resources, &template.spec.resources);
    for port in &real.ports {
        if !template.spec.ports.contains(port) && !daemonset.template.spec.ports.contains(port) {
            next.ports.push(port.clone());
        }
    }
    // Admission may add to the node selector, for example from the namespace. A RuntimeClass's selector is not copied,
    // since the next pod gets it only if it names the same class.
    let class = cluster.runtime_classes.named(&template.spec.runtime_class);
    let is_added = |key: &str| {
        template.spec.placement.node_selector.get(key).is_none()
            && class.is_none_or(|class| class.node_selector.get(key).is_none())
    };
    next.placement.node_selector = real.placement.node_selector.filtered(is_added).with(&next.placement.node_selector);
}

/// Adds the containers that `real` has beyond the `template` that it was made from.
pub fn add_injected_containers(next: &mut PodResources, real: &PodResources, template: &PodResources) {
    for (position, container) in real.containers.iter().enumerate() {
        if template.container(&container.name).is_none() && next.container(&container.name).is_none() {
            next.containers.insert(position.min(next.containers.len()), container.clone());
        }
    }
}

/// Copies the limits that webhooks added. Webhooks do that to satisfy quotas and LimitRanges, so without these limits
/// we would wrongly predict a refusal.
fn add_injected_limits(next: &mut PodResources, real: &PodResources, template: &PodResources) {
    for real in &real.containers {
        let (Some(next), Some(written)) = (next.container_mut(&real.name), template.container(&real.name)) else {
            continue;
        };
        for (resource, &limit) in &real.resources.limits {
            if !written.resources.limits.contains_key(resource) {
                let request = next.resources.requests.get(resource).copied().unwrap_or_default();
                next.resources.limits.entry(resource.clone()).or_insert(limit.max(request));
            }
        }
    }
}

/// Returns the default request that the LimitRanger admission plugin gave to this container, if any.
pub fn request_from_limit_range(
    ranges: &Table<LimitRange>,
    pod: DaemonPod,
    container: &Container,
    resource: &Text,
) -> Option<Quantity> {
    let actual = *container.resources.requests.get(resource)?;
    let defaults = limit_range::default_requests(ranges, &pod.key.namespace, resource);
    if defaults.contains(&actual) {
        return Some(actual);
    }
    if !pod.daemon.meta.limit_ranged.contains(&(container.name.clone(), resource.clone())) {
        return None;
    }
    // LimitRanger set this request, but the value is not today's default. Either the default has changed since the pod
    // was created, or a webhook overwrote the value.
    let has_changed = ranges.in_namespace(&pod.key.namespace).any(|range| range.changed > pod.daemon.created);
    if has_changed { Some(actual) } else { Some(defaults.into_iter().max().unwrap_or(actual)) }
}

/// Copies the values that webhooks changed in the newest pod of the current revision. Older revisions are not used,
/// since their values may depend on their template.
pub(super) fn repeat_overrides(next: &mut PodSpec, cluster: &Cluster, history: &History, daemonset: &DaemonSetInfo) {
    let is_evidence = |pod: DaemonPod| daemonset.is_current(pod) && history.spec_as_admitted(pod.daemon).is_some();
    let Some(pod) = daemonset.newest_pod(is_evidence) else { return };
    let Some(real) = history.spec_as_admitted(pod.daemon) else { return };
    let template = &daemonset.template.spec;

    for container in &real.resources.containers {
        if let Some(own) = next.resources.container_mut(&container.name)
            && let Some(written) = template.resources.container(&container.name)
        {
            override_container(&mut own.resources, &written.resources, &cluster.limit_ranges, pod, container);
        }
    }
    if real.resources.pod_level != ResourceRequirements::default() {
        next.resources.pod_level = real.resources.pod_level.clone();
    }
    if template.runtime_class.is_empty() {
        next.resources.overhead = real.resources.overhead.clone();
        next.placement.node_selector = next.placement.node_selector.with(&real.placement.node_selector);
    }
    // If the template names no PriorityClass and a global default exists, the pod's class may be an earlier default. In
    // any other case, a different class was set by a webhook.
    let has_default_class = cluster.priority_classes.values().any(|class| class.global_default);
    let is_defaulted = template.priority_class.is_empty() && has_default_class;
    if !is_defaulted
        && real.priority_class != next.priority_class
        && let Some(class) = priority::class_named(&cluster.priority_classes, &real.priority_class)
    {
        priority::set_class(next, &class);
    }
}

/// Copies the requests and limits that a webhook changed in one container. `real` is that container in `pod`, and
/// `written` is its resources in the template.
fn override_container(
    next: &mut ResourceRequirements,
    written: &ResourceRequirements,
    ranges: &Table<LimitRange>,
    pod: DaemonPod,
    real: &Container,
) {
    for (resource, &request) in &real.resources.requests {
        let is_stated = written.requests.contains_key(resource) || written.limits.contains_key(resource);
        let is_defaulted = !is_stated && request_from_limit_range(ranges, pod, real, resource) == Some(request);
        if is_defaulted || next.requests.get(resource) == Some(&request) {
            continue;
        }
        next.requests.insert(resource.clone(), request);
        match real.resources.limits.get(resource) {
            Some(limit) => next.limits.insert(resource.clone(), *limit),
            None => next.limits.remove(resource),
        };
    }
    for (resource, limit) in &real.resources.limits {
        if written.limits.contains_key(resource) {
            next.limits.insert(resource.clone(), *limit);
        }
    }
}

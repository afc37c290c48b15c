//! Finds the container requests that bring a pod's effective request down to a target.

use serde_json::{Map, Value, json};

use crate::model::*;

/// Caps the containers' requests so that the pod's request is at most `target`. The largest are lowered first: for a
/// target of 300m, containers of 400m and 100m become 200m and 100m. `None` if the target cannot be reached.
///
/// A request that differs from the one in `admitted` is left alone. VPA or a webhook sets it, so editing the template
/// would have no effect.
pub(super) fn shrink(pod: &PodResources, admitted: &PodResources, target: Amount) -> Option<PodResources> {
    let resource = target.0;
    // Quantities count thousandths, so a step is 1Mi of memory or storage, or 1m of CPU.
    let step = if target.is_bytes() { i128::from(MI) * 1000 } else { 1 };
    let is_from_template = |container: &Container| {
        let admitted = admitted.container(&container.name);
        admitted.is_some_and(|own| own.resources.requests.get(resource) == container.resources.requests.get(resource))
    };
    let capped_at = |steps: i128| {
        let mut capped = PodResources { pod_level: ResourceRequirements::default(), ..pod.clone() };
        for container in capped.containers.iter_mut().filter(|container| is_from_template(container)) {
            if let Some(request) = container.resources.requests.get_mut(resource) {
                request.0 = request.0.min(steps * step);
            }
        }
        capped
    };

    // A binary search for the highest cap that meets the target.
    let meets_target = |steps| capped_at(steps).request().get(resource) <= target.1;
    let (mut low, mut high) = (1, target.quantity().0 / step + 1);
    if target.1 <= 0 || !meets_target(low) {
        return None;
    }
    while high - low > 1 {
        let middle = (low + high) / 2;
        if meets_target(middle) {
            low = middle;
        } else {
            high = middle;
        }
    }

    let mut shrunk = PodResources { pod_level: pod.pod_level.clone(), ..capped_at(low) };
    if let Some(request) = shrunk.pod_level.requests.get_mut(resource) {
        request.0 = target.quantity().0 - pod.overhead.get(resource).map_or(0, |overhead| overhead.0);
    }
    Some(shrunk)
}

/// A strategic merge patch of the pod spec with the requests in which `after` differs from `before`.
pub(super) fn requests_patch(before: &PodResources, after: &PodResources) -> Value {
    let mut patch = json!({});
    for (old, new) in before.containers.iter().zip(&after.containers) {
        let Some(resources) = changed_requests(&old.resources, &new.resources) else { continue };
        let list = &mut patch[if old.role == Role::App { "containers" } else { "initContainers" }];
        let entry = json!({"name": old.name, "resources": resources});
        match list.as_array_mut() {
            Some(entries) => entries.push(entry),
            None => *list = json!([entry]),
        }
    }
    if let Some(resources) = changed_requests(&before.pod_level, &after.pod_level) {
        patch["resources"] = resources;
    }
    patch
}

fn changed_requests(before: &ResourceRequirements, after: &ResourceRequirements) -> Option<Value> {
    let changed = after.requests.iter().filter(|(name, request)| before.requests.get(*name) != Some(request));
    let requests: Map<_, _> = changed.map(|(name, request)| (name.to_string(), request.to_string().into())).collect();
    if requests.is_empty() { None } else { Some(json!({"requests": requests})) }
}

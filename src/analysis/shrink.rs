//! Finds the container requests that bring a pod's effective request down to a target.

use serde_json::{Value, json};

use super::next::NextPod;
use crate::model::*;

/// Lowers the largest requests first, and leaves alone those that VPA or a webhook sets, since the template
/// has no say in them. `None` if that cannot reach the target.
pub fn shrink(next: &NextPod, spec: &Spec, target: Amount) -> Option<Spec> {
    let resource = target.0;
    let step = if target.is_bytes() { i128::from(MI) * 1000 } else { 1 };
    let ours = |container: &Container| {
        let admitted = next.admitted.container(&container.name);
        admitted.is_some_and(|own| own.needs.requests.get(resource) == container.needs.requests.get(resource))
    };
    let capped = |steps: i128| {
        let mut capped = Spec { pod_level: Needs::default(), ..spec.clone() };
        for container in capped.containers.iter_mut().filter(|container| ours(container)) {
            container
                .needs
                .requests
                .get_mut(resource)
                .into_iter()
                .for_each(|request| request.0 = request.0.min(steps * step));
        }
        capped
    };
    let fits = |steps| capped(steps).request().get(resource) <= target.1;
    let (mut low, mut high) = (1, target.quantity().0 / step + 1);
    if target.1 <= 0 || !fits(low) {
        return None;
    }
    while high - low > 1 {
        let middle = (low + high) / 2;
        *if fits(middle) { &mut low } else { &mut high } = middle;
    }
    let mut shrunk = Spec { pod_level: spec.pod_level.clone(), ..capped(low) };
    let overhead = spec.overhead.get(resource).map_or(0, |overhead| overhead.0);
    shrunk
        .pod_level
        .requests
        .get_mut(resource)
        .into_iter()
        .for_each(|request| request.0 = target.quantity().0 - overhead);
    Some(shrunk)
}

/// A strategic merge patch of the pod spec with the requests in which `after` differs from `before`.
pub fn requests_patch(before: &Spec, after: &Spec) -> Value {
    let changed = |before: &Needs, after: &Needs| {
        let differing = after.requests.iter().filter(|(name, request)| before.requests.get(*name) != Some(request));
        let requests: serde_json::Map<_, _> =
            differing.map(|(name, request)| (name.to_string(), request.to_string().into())).collect();
        (!requests.is_empty()).then(|| json!({"requests": requests}))
    };
    let mut patch = json!({});
    for (field, is_app) in [("initContainers", false), ("containers", true)] {
        let pairs =
            before.containers.iter().zip(&after.containers).filter(|(old, _)| (old.role == Role::App) == is_app);
        let entries: Vec<_> = pairs
            .filter_map(|(old, new)| Some(json!({"name": old.name, "resources": changed(&old.needs, &new.needs)?})))
            .collect();
        if !entries.is_empty() {
            patch[field] = entries.into();
        }
    }
    if let Some(resources) = changed(&before.pod_level, &after.pod_level) {
        patch["resources"] = resources;
    }
    patch
}

//! What the VerticalPodAutoscaler's admission controller does to a new pod.

use crate::model::*;

pub(super) fn apply(vpa: &Vpa, ranges: &Table<LimitRange>, pod: &mut PodResources) {
    let items = ranges.in_namespace(&vpa.key.namespace).flat_map(|range| &range.items);
    let bounds: Vec<&LimitItem> = items.filter(|item| !item.whole_pod).collect();
    for recommendation in &vpa.recommendations {
        let Some(container) = pod.container_mut(&recommendation.container) else { continue };
        for (resource, &target) in &recommendation.requests {
            let target = within_bounds(target, resource, &container.resources, &bounds);
            set_request(&mut container.resources, resource, target, recommendation.scales_limits);
        }
    }
}

fn positive(quantities: &Quantities, resource: &str) -> Option<Quantity> {
    quantities.get(resource).copied().filter(|quantity| quantity.0 > 0)
}

/// VPA keeps the request, and the limit that it scales along, within the LimitRanges.
fn within_bounds(target: Quantity, resource: &str, before: &ResourceRequirements, bounds: &[&LimitItem]) -> Quantity {
    let largest_request =
        |max: &Quantity| match (positive(&before.requests, resource), positive(&before.limits, resource)) {
            (Some(request), Some(limit)) => max.scaled(request, limit),
            _ => *max,
        };
    let capped = bounds.iter().filter_map(|item| item.max.get(resource)).map(largest_request).fold(target, Ord::min);
    bounds.iter().filter_map(|item| item.min.get(resource)).copied().fold(capped, Ord::max)
}

fn set_request(resources: &mut ResourceRequirements, resource: &Text, target: Quantity, scales_limits: bool) {
    let before = positive(&resources.requests, resource);
    let request = match resources.limits.get_mut(resource) {
        Some(limit) if scales_limits => {
            *limit = before.map_or(target, |before| limit.scaled(target, before)).max(target);
            target
        }
        Some(limit) => target.min(*limit),
        None => target,
    };
    resources.requests.insert(resource.clone(), request);
}

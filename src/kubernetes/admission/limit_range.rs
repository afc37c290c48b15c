//! The defaults and bounds of LimitRanges.
//!
//! Mirrors `plugin/pkg/admission/limitranger/admission.go`.

use super::defaults::fill_absent;
use crate::model::*;

/// The container defaults of one LimitRange. If several of its items name a resource, the last item wins.
fn defaults_of(range: &LimitRange) -> ResourceRequirements {
    let mut defaults = ResourceRequirements::default();
    for item in range.items.iter().filter(|item| !item.whole_pod) {
        defaults.requests.extend(item.default_requests.clone());
        defaults.limits.extend(item.default_limits.clone());
    }
    defaults
}

/// The default request for `resource` of each LimitRange in the namespace. The API server may apply any one of them.
pub fn default_requests(ranges: &Table<LimitRange>, namespace: &Text, resource: &str) -> Vec<Quantity> {
    ranges.in_namespace(namespace).filter_map(|range| defaults_of(range).requests.remove(resource)).collect()
}

/// Fills in the requests and limits that containers leave out. If LimitRanges disagree on a default request that the
/// pod needs, this takes the largest and returns the name of that resource.
pub(super) fn apply_defaults(ranges: &Table<LimitRange>, namespace: &Text, pod: &mut PodResources) -> Option<Text> {
    let mut defaults = ResourceRequirements::default();
    for own in ranges.in_namespace(namespace).map(defaults_of) {
        raise(&mut defaults.requests, &own.requests);
        raise(&mut defaults.limits, &own.limits);
    }
    let disputed = defaults.requests.iter().find(|(name, largest)| {
        pod.containers.iter().any(|container| !container.resources.requests.contains_key(*name))
            && default_requests(ranges, namespace, name).iter().any(|other| other != *largest)
    });
    for container in &mut pod.containers {
        fill_absent(&mut container.resources.requests, &defaults.requests);
        fill_absent(&mut container.resources.limits, &defaults.limits);
    }
    disputed.map(|(name, _)| name.clone())
}

pub(super) fn violations(ranges: &Table<LimitRange>, namespace: &Text, pod: &PodResources) -> Vec<String> {
    let mut found = Vec::new();
    for range in ranges.in_namespace(namespace) {
        let name = &range.key.name;
        for item in &range.items {
            if item.whole_pod {
                let total = ResourceRequirements {
                    requests: pod.total(|resources| &resources.requests),
                    limits: pod.total(|resources| &resources.limits),
                };
                for bound in broken_bounds(item, &total) {
                    found.push(format!("LimitRange {name}: the pod {bound}"));
                }
                continue;
            }
            for container in &pod.containers {
                for bound in broken_bounds(item, &container.resources) {
                    found.push(format!("LimitRange {name}: container {} {bound}", container.name));
                }
            }
        }
    }
    found
}

fn broken_bounds(item: &LimitItem, ResourceRequirements { requests, limits }: &ResourceRequirements) -> Vec<String> {
    let mut broken = Vec::new();
    for (name, min) in &item.min {
        if requests.get(name).is_none_or(|request| request < min) || limits.get(name).is_some_and(|limit| limit < min) {
            broken.push(format!("must request at least {min} {name}"));
        }
    }
    for (name, max) in &item.max {
        if limits.get(name).is_none_or(|limit| limit > max) || requests.get(name).is_some_and(|request| request > max) {
            broken.push(format!("must be limited to at most {max} {name}"));
        }
    }
    for (name, ratio) in &item.max_ratio {
        let amount = |of: &Quantities| of.get(name).map_or(0, |quantity| quantity.0);
        let (request, limit) = (amount(requests), amount(limits));
        if request == 0 || limit == 0 || limit * 1000 > request.saturating_mul(ratio.0) {
            broken.push(format!("must have a {name} limit of at most {} times its request", ratio.0 as f64 / 1000.0));
        }
    }
    broken
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::*;

    #[test]
    fn limit_ranges_that_disagree_leave_a_doubt_only_where_a_default_is_used() {
        let other = limit_range("default", "defaultRequest", "cpu=200m").with("/metadata/name", "other");
        let ranges = [limit_range("default", "defaultRequest", "cpu=100m"), other];
        for (requests, cpu, doubts) in [("", 200, 1), ("cpu=50m", 50, 0)] {
            let admitted = admit(ranges.clone(), daemonset("agent", requests));
            assert_eq!((admitted.spec.resources.request().cpu, admitted.doubts.len()), (cpu, doubts));
        }
    }

    #[test]
    fn bounds_include_their_ends() {
        for (bound, requests, limits, is_broken) in [
            ("min", "cpu=2", "", false),
            ("min", "cpu=1999m", "", true),
            ("min", "", "", true),
            ("max", "cpu=2", "cpu=2", false),
            ("max", "cpu=1", "cpu=2001m", true),
            ("max", "cpu=1", "", true),
            ("maxLimitRequestRatio", "cpu=1", "cpu=2", false),
            ("maxLimitRequestRatio", "cpu=1", "cpu=2001m", true),
            ("maxLimitRequestRatio", "cpu=1", "", true),
        ] {
            for scope in ["Container", "Pod"] {
                let cluster = cluster([limit_range("default", bound, "cpu=2").with("/spec/limits/0/type", scope)]);
                let agent = decoded_daemonset(daemonset("agent", requests).limits(limits));
                let found = violations(&cluster.limit_ranges, &"default".into(), &agent.template.spec.resources);
                assert_eq!(!found.is_empty(), is_broken, "{scope} {bound} with {requests} and {limits}");
            }
        }
    }
}

//! The LimitRanger admission plugin: its defaults and its bounds.

use super::admission::fill;
use crate::model::*;

/// One LimitRange's defaults, in which the last item wins.
fn defaults_of(range: &LimitRange) -> Needs {
    let mut defaults = Needs::default();
    for item in range.items.iter().filter(|item| !item.whole_pod) {
        defaults.requests.extend(item.default_requests.clone());
        defaults.limits.extend(item.default_limits.clone());
    }
    defaults
}

/// Every default request for `resource` in the namespace. The API server takes any one of them.
pub fn default_requests(cluster: &Cluster, namespace: &Text, resource: &str) -> Vec<Quantity> {
    in_namespace(&cluster.limit_ranges, namespace).filter_map(|r| defaults_of(r).requests.remove(resource)).collect()
}

/// Fills absent requests and limits. Where LimitRanges disagree on a request, takes the largest and says so.
pub fn apply_defaults(cluster: &Cluster, namespace: &Text, spec: &mut Spec) -> Option<String> {
    let mut defaults = Needs::default();
    for own in in_namespace(&cluster.limit_ranges, namespace).map(defaults_of) {
        raise(&mut defaults.requests, &own.requests);
        raise(&mut defaults.limits, &own.limits);
    }
    let disputed = defaults.requests.iter().find(|(name, largest)| {
        spec.containers.iter().any(|container| !container.needs.requests.contains_key(*name))
            && default_requests(cluster, namespace, name).iter().any(|other| other != *largest)
    });
    for container in &mut spec.containers {
        fill(&mut container.needs.requests, &defaults.requests);
        fill(&mut container.needs.limits, &defaults.limits);
    }
    disputed.map(|(name, _)| format!("LimitRanges that disagree on the default {name} request"))
}

pub fn violations(cluster: &Cluster, namespace: &Text, spec: &Spec) -> Vec<String> {
    let mut found = Vec::new();
    for range in in_namespace(&cluster.limit_ranges, namespace) {
        for item in &range.items {
            let mut check = |who: &str, needs: &Needs| {
                let name = &range.key.name;
                found.extend(broken_bounds(item, needs).map(|bound| format!("LimitRange {name}: {who} {bound}")));
            };
            if item.whole_pod {
                check("the pod", &Needs { requests: spec.total(|n| &n.requests), limits: spec.total(|n| &n.limits) });
            } else {
                spec.containers.iter().for_each(|c| check(&format!("container {}", c.name), &c.needs));
            }
        }
    }
    found
}

fn broken_bounds(item: &LimitItem, needs: &Needs) -> impl Iterator<Item = String> {
    let minimums = item.min.iter().filter_map(|(name, min)| {
        let broken =
            needs.requests.get(name).is_none_or(|r| r < min) || needs.limits.get(name).is_some_and(|l| l < min);
        broken.then(|| format!("must request at least {min} {name}"))
    });
    let maximums = item.max.iter().filter_map(|(name, max)| {
        let broken =
            needs.limits.get(name).is_none_or(|l| l > max) || needs.requests.get(name).is_some_and(|r| r > max);
        broken.then(|| format!("must be limited to at most {max} {name}"))
    });
    let ratios = item.max_ratio.iter().filter_map(|(name, ratio)| {
        let amount = |of: &Quantities| of.get(name).map_or(0, |quantity| quantity.0);
        let (request, limit) = (amount(&needs.requests), amount(&needs.limits));
        let broken = request == 0 || limit == 0 || limit * 1000 > request.saturating_mul(ratio.0);
        broken.then(|| format!("must have a {name} limit of at most {} times its request", ratio.0 as f64 / 1000.0))
    });
    minimums.chain(maximums).chain(ratios)
}

//! Predicts how the VerticalPodAutoscaler's admission controller sizes a new pod.
//!
//! Mirrors `admission-controller/resource/pod` and `utils/vpa/capping.go` of VPA 1.7.

use crate::model::*;

/// Returns the VPAs that target the DaemonSet or its owner. The owner counts because the admission controller matches a
/// pod by its topmost scalable controller.
pub(super) fn of_daemonset<'a>(vpas: &'a Table<Vpa>, daemonset: &'a DaemonSet) -> impl Iterator<Item = &'a Vpa> {
    vpas.in_namespace(&daemonset.key.namespace).filter(|vpa| {
        let (kind, name) = &vpa.target;
        (kind == "DaemonSet" && *name == daemonset.key.name) || daemonset.owner.as_ref() == Some(&vpa.target)
    })
}

/// Returns the VPA that the admission controller uses: the oldest that changes pods at all.
pub(super) fn controlling<'a>(vpas: &'a Table<Vpa>, daemonset: &'a DaemonSet) -> Option<&'a Vpa> {
    let candidates = of_daemonset(vpas, daemonset);
    candidates.filter(|vpa| !vpa.is_off || vpa.has_boost()).min_by_key(|vpa| vpa.created)
}

/// Applies the VPA's target and its startup boost to `pod`. `admitted` is the pod after built-in admission alone.
pub(super) fn apply(vpa: &Vpa, ranges: &Table<LimitRange>, admitted: &PodResources, pod: &mut PodResources) {
    if vpa.has_boost() {
        restore_cpu(admitted, pod);
    }
    let before = pod.clone();
    if !vpa.is_off {
        recommend(vpa, ranges, pod);
    }
    for (container, before) in pod.containers.iter_mut().zip(&before.containers) {
        let policy = vpa.policy(&container.name).cloned().unwrap_or_default();
        if container.role == Role::App
            && !policy.is_off
            && let Some(boost) = policy.boost.or(vpa.boost)
        {
            add_boost(boost, &policy, &before.resources, &mut container.resources);
        }
    }
}

/// Resets CPU to its admitted value. The value copied from the newest pod is boosted already, and must not be boosted
/// twice.
fn restore_cpu(admitted: &PodResources, pod: &mut PodResources) {
    for container in &mut pod.containers {
        let Some(original) = admitted.container(&container.name).map(|original| &original.resources) else { continue };
        let ResourceRequirements { requests, limits } = &mut container.resources;
        for (amounts, original) in [(requests, &original.requests), (limits, &original.limits)] {
            match original.get(CPU) {
                Some(amount) => amounts.insert(CPU.into(), *amount),
                None => amounts.remove(CPU),
            };
        }
    }
}

/// Sets the recommended requests, whatever the VPA's mode.
fn recommend(vpa: &Vpa, ranges: &Table<LimitRange>, pod: &mut PodResources) {
    if vpa.targets.is_empty() {
        return;
    }
    let items = || ranges.in_namespace(&vpa.key.namespace).flat_map(|range| &range.items);
    for resource in [CPU, MEMORY] {
        let mut containers: Vec<&mut Container> =
            pod.containers.iter_mut().filter(|container| container.role == Role::App).collect();
        let target_of = |container: &Container| match vpa.targets.iter().find(|(name, _)| *name == container.name) {
            Some((_, target)) => target.get(resource).copied(),
            None => container.resources.requests.get(resource).copied(),
        };
        let mut targets: Vec<_> = containers.iter().map(|container| target_of(container)).collect();
        let present: Vec<_> =
            containers.iter().map(|container| RequestAndLimit::of(&container.resources, resource)).collect();
        fit_pod(&mut targets, &present, Bounds::of(items().filter(|item| item.whole_pod), resource));

        let bounds = Bounds::of(items().filter(|item| !item.whole_pod), resource);
        for ((container, target), present) in containers.iter_mut().zip(targets).zip(present) {
            let policy = vpa.policy(&container.name).cloned().unwrap_or_default();
            if policy.is_off {
                continue;
            }
            let Some(target) = target else { continue };
            let target = fit_container(target, present, bounds, &policy);
            container.resources.requests.insert(resource.into(), target);
            if !policy.requests_only
                && let Some(limit) = present.limit_for(target)
            {
                container.resources.limits.insert(resource.into(), limit);
            }
        }
    }
}

fn positive(quantities: &Quantities, resource: &str) -> Option<Quantity> {
    quantities.get(resource).copied().filter(|quantity| quantity.0 > 0)
}

/// A container's request and limit for one resource, before the VPA changes them.
#[derive(Clone, Copy)]
struct RequestAndLimit {
    resource: &'static str,
    request: Option<Quantity>,
    limit: Option<Quantity>,
}

impl RequestAndLimit {
    fn of(resources: &ResourceRequirements, resource: &'static str) -> RequestAndLimit {
        RequestAndLimit {
            resource,
            request: positive(&resources.requests, resource),
            limit: positive(&resources.limits, resource),
        }
    }

    /// The limit for a new request, keeping their ratio. From 100m and a limit of 200m, a request of 700m gives 1400m.
    fn limit_for(self, request: Quantity) -> Option<Quantity> {
        let limit = self.limit?;
        Some(self.request.map_or(request, |before| limit.scaled(request, before).rounded_down(self.resource)))
    }

    /// The request for a new limit, keeping their ratio. This is the inverse of `limit_for`.
    fn request_for(self, limit: Quantity) -> Option<Quantity> {
        let before = self.limit?;
        Some(self.request.map_or(limit, |request| request.scaled(limit, before).rounded_down(self.resource)))
    }
}

/// The tightest minimum and maximum of all LimitRange items of one type, Pod or Container.
#[derive(Clone, Copy)]
struct Bounds {
    min: Quantity,
    max: Option<Quantity>,
}

impl Bounds {
    fn of<'a>(items: impl Iterator<Item = &'a LimitItem>, resource: &str) -> Bounds {
        let items: Vec<_> = items.collect();
        Bounds {
            min: items.iter().filter_map(|item| positive(&item.min, resource)).max().unwrap_or_default(),
            max: items.iter().filter_map(|item| positive(&item.max, resource)).min(),
        }
    }
}

/// Scales all containers' targets by one factor, so that the pod's total request reaches `min` or its total limit stays
/// within `max`.
fn fit_pod(targets: &mut [Option<Quantity>], present: &[RequestAndLimit], Bounds { min, max }: Bounds) {
    let requests = Quantity(targets.iter().flatten().map(|target| target.0).sum());
    let limits = targets.iter().zip(present).filter_map(|(target, present)| present.limit_for((*target)?));
    let limits = Quantity(limits.map(|limit| limit.0).sum());
    if limits.0 == 0 || requests.0 == 0 {
        return;
    }
    for (target, present) in targets.iter_mut().zip(present) {
        let Some(target) = target else { continue };
        let scaled = if requests < min && present.resource == CPU {
            Quantity((target.0.saturating_mul(min.0) as u128).div_ceil(requests.0 as u128) as i128)
        } else if requests < min {
            target.scaled(min, requests)
        } else if let Some(max) = max.filter(|max| limits > *max) {
            target.scaled(max, limits)
        } else {
            continue;
        };
        *target = scaled.rounded_down(present.resource);
    }
}

/// Clamps a container's target to the LimitRange, then to the VPA's policy, then to a limit that must stay unchanged.
/// Each later bound overrules the earlier ones.
fn fit_container(target: Quantity, present: RequestAndLimit, bounds: Bounds, policy: &ContainerPolicy) -> Quantity {
    let at_most = |target: Quantity, most: Option<Quantity>| most.map_or(target, |most| target.min(most));
    let target = at_most(target.max(bounds.min), bounds.max.and_then(|max| present.request_for(max)));
    let target = target.max(positive(&policy.min_allowed, present.resource).unwrap_or_default());
    let target = at_most(target, positive(&policy.max_allowed, present.resource));
    if policy.requests_only { at_most(target, present.limit) } else { target }
}

fn add_boost(boost: Boost, policy: &ContainerPolicy, before: &ResourceRequirements, next: &mut ResourceRequirements) {
    let (present, base) = (RequestAndLimit::of(before, CPU), positive(&next.requests, CPU).unwrap_or_default());
    let mut boosted = match boost {
        Boost::Factor(factor) => base.scaled(Quantity(factor.into()), Quantity(1)),
        Boost::Add(more) => Quantity(base.0 + more.0),
    };
    if !policy.requests_only {
        next.limits.extend(present.limit_for(boosted).map(|limit| (CPU.into(), limit)));
    } else if let Some(limit) = present.limit.filter(|limit| boosted > *limit) {
        // The request stays just below the limit, so that the pod's QoS class does not change.
        boosted = Quantity((limit.0 - 1).max(1));
    }
    next.requests.insert(CPU.into(), boosted);
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use crate::testing::*;

    fn agent() -> Value {
        daemonset("agent", "cpu=100m").limits("cpu=200m")
    }

    fn next_cpu(objects: impl IntoIterator<Item = Value>) -> i64 {
        analyze([node("a"), agent()].into_iter().chain(objects)).daemonsets[0].requests.next.cpu
    }

    fn with_policy(vpa: Value, policy: Value) -> Value {
        vpa.with("/spec/resourcePolicy/containerPolicies", json!([policy.with("/containerName", "*")]))
    }

    #[test]
    fn the_target_is_capped_by_limit_ranges_and_then_by_the_policy() {
        let of_pod = |bound, amount| limit_range("default", bound, amount).with("/spec/limits/0/type", "Pod");
        for (range, policy, expected) in [
            (None, json!({}), 700),
            // The limit stays twice the request.
            (Some(limit_range("default", "max", "cpu=1")), json!({}), 500),
            (Some(of_pod("max", "cpu=800m")), json!({}), 400),
            (Some(of_pod("min", "cpu=900m")), json!({}), 900),
            (None, json!({"maxAllowed": {"cpu": "300m"}}), 300),
            (None, json!({"minAllowed": {"cpu": "2"}}), 2000),
            (Some(of_pod("max", "cpu=800m")), json!({"minAllowed": {"cpu": "450m"}}), 450),
            (None, json!({"controlledValues": "RequestsOnly"}), 200),
            (None, json!({"mode": "Off"}), 100),
        ] {
            let vpa = with_policy(vpa("agent", "cpu=700m"), policy.clone());
            assert_eq!(next_cpu(range.clone().into_iter().chain([vpa])), expected, "{policy} {range:?}");
        }
    }

    #[test]
    fn the_oldest_that_changes_pods_wins() {
        let named = |name: &str, age, target| vpa("agent", target).with("/metadata/name", name).created(age);
        let off = named("a", 300, "cpu=900m").with("/spec/updatePolicy/updateMode", "Off");
        assert_eq!(next_cpu([off, named("b", 100, "cpu=300m"), named("c", 200, "cpu=500m")]), 500);
    }

    #[test]
    fn a_boost_applies_once_and_also_in_mode_off() {
        let boosting = |boost: Value| vpa("agent", "cpu=300m").with("/spec/startupBoost/cpu", boost);
        let tripling = || boosting(json!({"type": "Factor", "factor": 3}));
        let off = || tripling().with("/spec/updatePolicy/updateMode", "Off");
        assert_eq!(next_cpu([tripling()]), 900);
        assert_eq!(next_cpu([boosting(json!({"type": "Quantity", "quantity": "1"}))]), 1300);
        assert_eq!(next_cpu([off()]), 300);
        assert_eq!(next_cpu([off(), running(&daemonset("agent", "cpu=300m").limits("cpu=600m"), "a")]), 300);
        assert_eq!(next_cpu([with_policy(off(), json!({"controlledValues": "RequestsOnly"}))]), 199);
    }

    #[test]
    fn a_vpa_may_target_the_daemonsets_owner() {
        let target = serde_json::json!({"apiVersion": "example.com/v1", "kind": "Collector", "name": "owner"});
        let vpa = vpa("agent", "cpu=900m").with("/spec/targetRef", target);
        for (owner, millicores) in [("Collector", 900), ("Other", 100)] {
            let agent = daemonset("agent", "cpu=100m").controlled_by(owner);
            assert_eq!(analyze([node("a"), agent, vpa.clone()]).daemonsets[0].requests.next.cpu, millicores);
        }
    }
}

//! Applies the manifests' objects other than DaemonSets to a copy of the cluster.

use crate::{kubernetes::admission::quota, model::*};

/// Returns a message if applying `policy` would change an immutable field of an existing object.
pub(super) fn refusal(cluster: &Cluster, policy: &Object) -> Option<String> {
    if let Object::ClaimTemplate(new) = policy
        && cluster.claim_templates.get(&new.key).is_some_and(|old| old != new)
    {
        return Some(format!(
            "ResourceClaimTemplate {} exists, and cannot change; give the new one another name",
            new.key
        ));
    }
    let Object::PriorityClass(new) = policy else { return None };
    let old = cluster.priority_classes.get(&new.key)?;
    let what = if old.value != new.value {
        format!("value cannot change from {} to {}", old.value, new.value)
    } else if old.preemption_policy != new.preemption_policy {
        "preemptionPolicy cannot change".into()
    } else {
        return None;
    };
    Some(format!("PriorityClass {} exists, and its {what}; give the new class another name", new.key))
}

/// Stores the object as applying it would, and keeps or fills in the state that a manifest does not have.
pub(super) fn put_policy(cluster: &mut Cluster, mut policy: Object) {
    match &mut policy {
        Object::LimitRange(range) => {
            range.changed = match cluster.limit_ranges.get(&range.key) {
                Some(existing) if existing.items == range.items => existing.changed,
                // Date the change after every pod, so that no existing pod is taken to show this version's defaults.
                _ => Time(i64::MAX),
            };
        }
        Object::Quota(quota) => {
            let existing = cluster.quotas.get(&quota.key);
            let used = |entry: &Text| match existing.and_then(|existing| existing.used.get(entry)) {
                Some(used) => *used,
                None => usage_of_namespace(cluster, quota, entry),
            };
            quota.used = quota.hard.keys().map(|entry| (entry.clone(), used(entry))).collect();
        }
        // An apply keeps the labels that others have set, such as a Pod Security level.
        Object::Namespace(namespace) => {
            if let Some(existing) = cluster.namespaces.get(&namespace.key) {
                namespace.labels = existing.labels.with(&namespace.labels);
                if namespace.labels == existing.labels {
                    return;
                }
                namespace.has_sccs |= existing.has_sccs;
            } else {
                cluster.put(Object::ServiceAccount(ServiceAccount { key: Key::new(&namespace.key.name, "default") }));
            }
        }
        Object::VolumeClaim(claim) if cluster.volume_claims.contains_key(&claim.key) => return,
        Object::VolumeClaim(claim) => claim.state = ClaimState::Planned,
        Object::KarpenterPool(pool) => pool.replaces = cluster.karpenter_pools.get(&pool.key).cloned().map(Box::new),
        Object::PoolTemplate(template) => {
            template.samples =
                cluster.pool_templates.get(&template.key).map(|existing| existing.samples.clone()).unwrap_or_default();
        }
        _ => {}
    }
    cluster.put(policy);
}

/// What the quota controller would count for a new quota.
fn usage_of_namespace(cluster: &Cluster, quota: &Quota, entry: &str) -> Quantity {
    let pods = cluster.pods().filter(|pod| pod.key.namespace == quota.key.namespace && !pod.is_terminal());
    let usage = |pod: &Pod| match &pod.daemon {
        Some(daemon) => quota::usage(quota, entry, &daemon.spec).0,
        None => quota::usage(quota, entry, &approximate_spec(&cluster.priority_classes, pod)).0,
    };
    Quantity(pods.map(usage).sum())
}

/// Builds a spec for a workload pod, such as for a quota to count. We keep only such a pod's total request and its
/// priority, so the limits are assumed to equal the requests, and the class is guessed from the priority.
pub(super) fn approximate_spec(classes: &Table<PriorityClass>, pod: &Pod) -> PodSpec {
    let requests: Quantities = pod.info.request.iter().map(|amount| (amount.0.into(), amount.quantity())).collect();
    let pod_level = ResourceRequirements { limits: requests.clone(), requests };
    let class = classes.values().find(|class| class.value == pod.info.priority);
    PodSpec {
        resources: PodResources { pod_level, ..PodResources::default() },
        priority_class: class.map(|class| class.key.name.clone()).unwrap_or_default(),
        ..PodSpec::default()
    }
}

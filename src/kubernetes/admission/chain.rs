//! The admission plugins, in the order in which the API server runs them.
//!
//! Mirrors `AllOrderedPlugins` in `pkg/kubeapiserver/options/plugins.go`.

use super::{defaults, limit_range, priority, runtime_class, validation};
use crate::{
    kubernetes::releases::{Feature, Release},
    model::*,
};

/// The outcome of the mutating plugins.
#[derive(Clone, Debug, Default)]
pub struct Admitted {
    pub spec: PodSpec,
    /// What keeps us from being sure of the spec.
    pub doubts: Vec<String>,
    /// Why the API server would refuse the pod. Webhooks change resources, so those are judged afterwards, by
    /// [`refusals_of_resources`].
    pub refusals: Vec<String>,
}

pub fn admit(cluster: &Cluster, release: Release, namespace: &Text, spec: PodSpec) -> Admitted {
    let mut pod = Admitted { spec, ..Admitted::default() };
    if !release.has(Feature::PodLevelResources) {
        pod.spec.resources.pod_level = ResourceRequirements::default();
    }
    defaults::copy_limits_to_requests(&mut pod.spec.resources);
    if let Some(resource) = limit_range::apply_defaults(&cluster.limit_ranges, namespace, &mut pod.spec.resources) {
        pod.doubts.push(format!("LimitRanges that disagree on the default {resource} request"));
    }

    match priority::class_for(&cluster.priority_classes, &pod.spec.priority_class) {
        Some(class) => pod.refusals.extend(priority::admit(&mut pod.spec, &class)),
        None => {
            pod.note_missing(cluster, Kind::PriorityClass, &pod.spec.priority_class.clone());
            priority::set_class(&mut pod.spec, &PriorityClass::default());
        }
    }

    let class = cluster.runtime_classes.named(&pod.spec.runtime_class);
    if class.is_none() && !pod.spec.runtime_class.is_empty() {
        pod.note_missing(cluster, Kind::RuntimeClass, &pod.spec.runtime_class.clone());
    } else {
        pod.refusals.extend(runtime_class::admit(&mut pod.spec, class));
    }

    for kind in [Kind::LimitRange, Kind::Quota, Kind::Vpa] {
        for object in cluster.unreadable_of(kind).filter(|object| object.key.namespace == *namespace) {
            pod.doubts.push(format!("unreadable {kind} {}", object.key));
        }
    }
    pod
}

impl Admitted {
    fn note_missing(&mut self, cluster: &Cluster, kind: Kind, name: &str) {
        if cluster.unreadable(kind, &Key::new("", name)).is_some() {
            self.doubts.push(format!("unreadable {kind} {name}"));
        } else {
            self.refusals.push(format!("{kind} {name} does not exist"));
        }
    }
}

/// Why the API server would refuse a pod with these resources.
pub fn refusals_of_resources(ranges: &Table<LimitRange>, namespace: &Text, resources: &PodResources) -> Vec<String> {
    let mut refusals = validation::invalid_resources(resources);
    refusals.extend(limit_range::violations(ranges, namespace, resources));
    refusals
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::testing::*;

    #[test]
    fn a_limit_becomes_the_request_before_a_limit_range_is_asked() {
        let range = limit_range("default", "defaultRequest", "cpu=100m,memory=128Mi");
        let request = admit([range], daemonset("agent", "").limits("memory=1Gi")).spec.resources.request();
        assert_eq!(request.to_string(), "100m cpu, 1024Mi memory, 1 pod slot");
    }

    #[test]
    fn pod_level_requests_count_from_1_34() {
        let agent = daemonset("agent", "cpu=100m").with_pod_spec("/resources/requests", json!({"cpu": "1"}));
        for (version, cpu) in [("v1.33.0", 100), ("v1.34.0", 1000)] {
            let node = node("a").with("/status/nodeInfo/kubeletVersion", version);
            assert_eq!(admit([node], agent.clone()).spec.resources.request().cpu, cpu);
        }
    }

    #[test]
    fn a_class_that_is_absent_refuses_and_one_that_is_unreadable_leaves_a_doubt() {
        let agent = daemonset("agent", "").priority_class("high").with_pod_spec("/runtimeClassName", "kata");
        let absent = admit([], agent.clone());
        assert_eq!(absent.refusals, ["PriorityClass high does not exist", "RuntimeClass kata does not exist"]);
        let unreadable =
            admit([priority_class("high", 1).with("/value", "many"), runtime_class("kata", "cpu=x")], agent);
        assert_eq!(unreadable.doubts, ["unreadable PriorityClass high", "unreadable RuntimeClass kata"]);
        assert!(unreadable.refusals.is_empty() && absent.doubts.is_empty());
    }

    #[test]
    fn only_an_unreadable_policy_of_the_pods_own_namespace_leaves_a_doubt() {
        let doubts = admit([quota("default", "pods=x"), quota("other", "pods=x")], daemonset("agent", "")).doubts;
        assert_eq!(doubts, ["unreadable ResourceQuota default/budget"]);
    }
}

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
    /// The reasons why we cannot be sure of `spec`, such as a LimitRange that could not be decoded.
    pub doubts: Vec<String>,
    /// The pod's PriorityClass could not be read, so we cannot tell which pods it may preempt.
    pub has_unknown_priority: bool,
    /// Why the API server would refuse the pod. Requests and limits are not checked here, because webhooks may still
    /// change them. [`refusals_of_resources`] checks them afterwards.
    pub refusals: Vec<String>,
}

/// Applies the API server's defaults and its built-in mutating plugins to a pod that is created in `namespace`.
pub fn admit(cluster: &Cluster, release: Release, namespace: &Text, spec: PodSpec) -> Admitted {
    let mut pod = Admitted { spec, ..Admitted::default() };
    if !release.has(Feature::PodLevelResources) {
        pod.spec.resources.pod_level = ResourceRequirements::default();
    }
    defaults::fill_containers(&mut pod.spec.resources);
    if !release.has(Feature::PodLevelResourcesFixDefaulting) {
        defaults::fill_pod_level(&mut pod.spec.resources);
    }
    if let Some(resource) = limit_range::apply_defaults(&cluster.limit_ranges, namespace, &mut pod.spec.resources) {
        pod.doubts.push(format!("LimitRanges that disagree on the default {resource} request"));
    }
    if release.has(Feature::PodLevelResourcesFixDefaulting) {
        defaults::fill_pod_level(&mut pod.spec.resources);
    }

    let class = priority::class_for(&cluster.priority_classes, &pod.spec.priority_class);
    match class.or_else(|| priority_class_in_use(cluster, &pod.spec.priority_class)) {
        Some(class) => pod.refusals.extend(priority::admit(&mut pod.spec, &class)),
        None => {
            let name = pod.spec.priority_class.clone();
            pod.has_unknown_priority = !cluster.would_have_if_it_existed(Kind::PriorityClass, &Key::new("", &name));
            pod.note_missing(cluster, Kind::PriorityClass, &name);
            priority::set_class(&mut pod.spec, &PriorityClass::default());
        }
    }

    let class = cluster.runtime_classes.named(&pod.spec.runtime_class);
    if class.is_none() && !pod.spec.runtime_class.is_empty() {
        let name = pod.spec.runtime_class.clone();
        match spec_in_use(cluster, Kind::RuntimeClass, |spec| spec.runtime_class == name) {
            Some(spec) => pod.spec.resources.overhead = spec.resources.overhead.clone(),
            None => pod.note_missing(cluster, Kind::RuntimeClass, &name),
        }
    } else {
        pod.refusals.extend(runtime_class::admit(&mut pod.spec, class));
    }

    for kind in [Kind::LimitRange, Kind::Quota, Kind::Vpa, Kind::CastRecommendation] {
        for object in cluster.unreadable_of(kind).filter(|object| object.key.namespace == *namespace) {
            pod.doubts.push(format!("unreadable {kind} {}", object.key));
        }
    }
    pod
}

/// If the PriorityClasses or RuntimeClasses (`kind`) could not be read, finds an existing DaemonSet pod that uses the
/// class. Its spec shows the priority or the overhead that the class gives.
fn spec_in_use(cluster: &Cluster, kind: Kind, has_class: impl Fn(&PodSpec) -> bool) -> Option<&PodSpec> {
    if !cluster.unread_kinds.contains(&kind) {
        return None;
    }
    cluster.pods().filter_map(|pod| Some(&*pod.daemon.as_ref()?.spec)).find(|spec| has_class(spec))
}

fn priority_class_in_use(cluster: &Cluster, name: &Text) -> Option<PriorityClass> {
    let spec = spec_in_use(cluster, Kind::PriorityClass, |spec| spec.priority_class == *name)?;
    let preemption_policy = spec.preemption_policy.unwrap_or_default();
    Some(PriorityClass { key: Key::new("", name), value: spec.priority?, global_default: false, preemption_policy })
}

impl Admitted {
    /// Records a class that we do not have: as a refusal if it certainly does not exist, and otherwise as a doubt.
    fn note_missing(&mut self, cluster: &Cluster, kind: Kind, name: &str) {
        if cluster.unreadable(kind, &Key::new("", name)).is_some() {
            self.doubts.push(format!("unreadable {kind} {name}"));
        } else if cluster.unread_kinds.contains(&kind) {
            self.doubts.push(format!("{kind} {name}, since that kind was not read"));
        } else {
            self.refusals.push(format!("{kind} {name} does not exist"));
        }
    }
}

/// Whether our list of the namespace's ServiceAccounts can be trusted. Every existing namespace has the account
/// `default`, so a support bundle that lacks it has not gathered the other accounts either.
fn knows_service_accounts_of(cluster: &Cluster, namespace: &Text) -> bool {
    let exists =
        || cluster.namespaces.named(namespace).is_some() || cluster.pods().any(|pod| pod.key.namespace == *namespace);
    cluster.service_accounts.contains_key(&Key::new(namespace, "default")) || !exists()
}

/// Why the API server would refuse a pod of this template: its ServiceAccount is missing, or a toleration needs a
/// feature gate that is off. Resources and Pod Security are checked elsewhere.
pub fn refusals_of_template(cluster: &Cluster, release: Release, namespace: &Text, template: &Template) -> Vec<String> {
    let mut refusals = Vec::new();
    // An empty name stands for `default`, which is created with the namespace and so needs no check.
    let account = Key { namespace: namespace.clone(), name: template.needs.service_account.clone() };
    if !account.name.is_empty()
        && !cluster.service_accounts.contains_key(&account)
        && cluster.would_have_if_it_existed(Kind::ServiceAccount, &account)
        && knows_service_accounts_of(cluster, namespace)
    {
        refusals.push(format!("ServiceAccount {account} does not exist"));
    }

    let uses_gt_or_lt = |template: &Template| {
        template
            .spec
            .placement
            .tolerations
            .iter()
            .any(|toleration| matches!(toleration.value, Tolerated::Above(_) | Tolerated::Below(_)))
    };
    // A stored DaemonSet that has such a toleration shows that the gate was turned on.
    if uses_gt_or_lt(template)
        && !release.has(Feature::TaintTolerationComparisonOperators)
        && !cluster.daemonsets.values().any(|stored| uses_gt_or_lt(&stored.template))
    {
        refusals.push("tolerations with Gt or Lt need the feature gate TaintTolerationComparisonOperators".into());
    }
    refusals
}

/// Why the API server would not store a DaemonSet with this template.
pub fn invalid_template(template: &Template, release: Release) -> Vec<String> {
    let mut resources = template.spec.resources.clone();
    if !release.has(Feature::PodLevelResources) {
        resources.pod_level = ResourceRequirements::default();
    }
    validation::invalid_resources(&resources)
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
        assert_eq!(request.to_string(), "100m CPU, 1024Mi memory, 1 pod slot");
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

    #[test]
    fn from_1_37_pod_level_requests_are_defaulted_after_a_limit_range() {
        let agent = decoded_daemonset(daemonset("agent", "").with_pod_spec("/resources/limits/cpu", "2"));
        let cluster = cluster([limit_range("default", "defaultRequest", "cpu=100m")]);
        for (minor, millicores) in [(36, 2000), (37, 100)] {
            let admitted =
                super::admit(&cluster, super::Release(minor), &agent.key.namespace, agent.template.spec.clone());
            assert_eq!(admitted.spec.resources.request().cpu, millicores, "1.{minor}");
        }
    }
}

//! From template to pod: what the API server adds, and the built-in checks by which it refuses.

use super::{eligibility::controller_placement, limit_range};
use crate::model::*;

/// A pod as the scheduler will get it.
#[derive(Clone, Debug, Default)]
pub struct Admitted {
    pub spec: Spec,
    pub ports: Vec<HostPort>,
    pub placement: Placement,
    pub priority_class: Text,
    pub priority: i32,
    pub never_preempts: bool,
    /// What keeps us from being sure of the pod.
    pub doubts: Vec<String>,
    /// Why the API server would refuse it. Resources are judged apart, by [`refusals`], since webhooks change them.
    pub refusals: Vec<String>,
}

/// The API server's defaulting, which applies to pods and not to templates.
pub fn copy_limits_to_requests(spec: &mut Spec) {
    for Needs { requests, limits } in spec.containers.iter_mut().map(|container| &mut container.needs) {
        fill(requests, limits);
    }
    if spec.pod_level != Needs::default() {
        let mut huge_pages = spec.of_containers(|needs| &needs.limits);
        huge_pages.retain(|name, _| name.starts_with("hugepages-") && !spec.pod_level.requests.contains_key(name));
        fill(&mut spec.pod_level.limits, &huge_pages);
    }
    if !spec.pod_level.limits.is_empty() {
        let mut of_containers = spec.of_containers(|needs| &needs.requests);
        of_containers.retain(|name, _| matches!(&**name, CPU | MEMORY));
        fill(&mut spec.pod_level.requests, &of_containers);
        fill(&mut spec.pod_level.requests, &spec.pod_level.limits);
    }
}

pub(super) fn fill(absent: &mut Quantities, defaults: &Quantities) {
    for (name, quantity) in defaults {
        absent.entry(name.clone()).or_insert(*quantity);
    }
}

pub fn admit(cluster: &Cluster, minor: u32, namespace: &Text, template: &Template) -> Admitted {
    let mut pod = Admitted {
        spec: template.spec.clone(),
        ports: template.ports.clone(),
        placement: controller_placement(template),
        ..Admitted::default()
    };
    if minor < 34 {
        // The feature is off, so the API server drops the field.
        pod.spec.pod_level = Needs::default();
    }
    copy_limits_to_requests(&mut pod.spec);
    pod.doubts.extend(limit_range::apply_defaults(cluster, namespace, &mut pod.spec));
    resolve_priority(cluster, template, &mut pod);
    apply_runtime_class(cluster, template, &mut pod);
    let in_namespace = cluster.unreadable.values().filter(|object| object.key.namespace == *namespace);
    for object in in_namespace.filter(|object| matches!(object.kind, Kind::LimitRange | Kind::Quota | Kind::Vpa)) {
        pod.doubts.push(format!("unreadable {} {}", object.kind, object.key));
    }
    pod
}

/// The class of this name. The two built-in ones exist even where a snapshot leaves them out.
pub fn priority_class(cluster: &Cluster, name: &str) -> Option<PriorityClass> {
    let key = Key::new("", name);
    cluster.priority_classes.get(&key).cloned().or_else(|| {
        let value = match name {
            CLUSTER_CRITICAL => CRITICAL_PRIORITY,
            NODE_CRITICAL => CRITICAL_PRIORITY + 1000,
            _ => return None,
        };
        Some(PriorityClass { key, value, ..PriorityClass::default() })
    })
}

impl Admitted {
    pub fn set_class(&mut self, class: &PriorityClass) {
        self.priority_class = class.key.name.clone();
        self.priority = class.value;
        self.never_preempts = class.never_preempts;
    }

    fn lacks(&mut self, cluster: &Cluster, kind: Kind, name: &str) {
        if cluster.unreadable.contains_key(&(kind, Key::new("", name))) {
            self.doubts.push(format!("unreadable {kind} {name}"));
        } else {
            self.refusals.push(format!("{kind} {name} does not exist"));
        }
    }
}

fn resolve_priority(cluster: &Cluster, template: &Template, pod: &mut Admitted) {
    let class = match &*template.priority_class {
        "" => cluster.priority_classes.values().filter(|c| c.global_default).min_by_key(|c| c.value).cloned(),
        name => match priority_class(cluster, name) {
            None => return pod.lacks(cluster, Kind::PriorityClass, name),
            found => found,
        },
    };
    pod.set_class(&class.unwrap_or_default());
    if template.priority.is_some_and(|priority| priority != pod.priority) {
        pod.refusals.push(format!("spec.priority differs from that of the priority class, {}", pod.priority));
    }
    if template.never_preempts.is_some_and(|never| never != pod.never_preempts) {
        pod.refusals.push("spec.preemptionPolicy differs from that of the priority class".into());
    }
}

fn apply_runtime_class(cluster: &Cluster, template: &Template, pod: &mut Admitted) {
    let name = &template.runtime_class;
    let class = cluster.runtime_classes.get(&Key::new("", name));
    if class.is_none() && !name.is_empty() {
        return pod.lacks(cluster, Kind::RuntimeClass, name);
    }
    if !pod.spec.overhead.is_empty() && class.is_none_or(|class| class.overhead != pod.spec.overhead) {
        pod.refusals.push("spec.overhead differs from that of the RuntimeClass".into());
    }
    let Some(class) = class else { return };
    pod.spec.overhead = class.overhead.clone();
    for (key, value) in class.node_selector.iter() {
        if pod.placement.node_selector.get(key).is_some_and(|own| own != value) {
            pod.refusals.push(format!("the node selector conflicts with {key}={value} of RuntimeClass {name}"));
        }
    }
    pod.placement.node_selector = pod.placement.node_selector.with(&class.node_selector);
    pod.placement.tolerations.extend(class.tolerations.iter().cloned());
}

/// Why the API server would refuse a pod with these resources.
pub fn refusals(cluster: &Cluster, namespace: &Text, spec: &Spec) -> Vec<String> {
    let mut refusals = invalid_resources(spec);
    refusals.extend(limit_range::violations(cluster, namespace, spec));
    refusals
}

pub fn invalid_resources(spec: &Spec) -> Vec<String> {
    let mut faults = Vec::new();
    let containers = spec.containers.iter().map(|c| (format!("container {}", c.name), &c.needs));
    for (who, needs) in containers.chain([("the pod".into(), &spec.pod_level)]) {
        for (name, request) in &needs.requests {
            let limit = needs.limits.get(name);
            let overcommits = !name.starts_with("hugepages-") && !is_extended(name);
            match limit {
                Some(limit) if request > limit => {
                    faults.push(format!("{who} requests {request} {name}, above its limit of {limit}"));
                }
                _ if !overcommits && limit != Some(request) => {
                    faults.push(format!("{who} must have a limit of {name} equal to its request"));
                }
                _ => {}
            }
        }
    }
    for (name, total) in spec.of_containers(|needs| &needs.requests) {
        if let Some(own) = spec.pod_level.requests.get(&name).filter(|own| **own < total) {
            faults.push(format!("the pod requests {own} {name}, less than the {total} of its containers"));
        }
    }
    faults
}

pub fn is_extended(resource: &str) -> bool {
    resource.contains('/') && !resource.contains("kubernetes.io/")
}

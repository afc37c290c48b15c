//! The API server's defaulting of resources, which applies to pods and not to templates.
//!
//! Mirrors `SetDefaults_Pod` in `pkg/apis/core/v1/defaults.go`.

use crate::model::*;

pub fn copy_limits_to_requests(pod: &mut PodResources) {
    fill_containers(pod);
    fill_pod_level(pod);
}

pub(super) fn fill_containers(pod: &mut PodResources) {
    for container in &mut pod.containers {
        fill_absent(&mut container.resources.requests, &container.resources.limits);
    }
}

pub(super) fn fill_pod_level(pod: &mut PodResources) {
    if pod.pod_level != ResourceRequirements::default() {
        let mut huge_pages = pod.of_containers(|resources| &resources.limits);
        huge_pages.retain(|name, _| name.starts_with("hugepages-") && !pod.pod_level.requests.contains_key(name));
        fill_absent(&mut pod.pod_level.limits, &huge_pages);
    }
    if !pod.pod_level.limits.is_empty() {
        let mut of_containers = pod.of_containers(|resources| &resources.requests);
        of_containers.retain(|name, _| matches!(&**name, CPU | MEMORY));
        fill_absent(&mut pod.pod_level.requests, &of_containers);
        fill_absent(&mut pod.pod_level.requests, &pod.pod_level.limits);
    }
}

/// Copies the defaults of the resources that `quantities` does not list. An explicit zero is not overwritten.
pub(super) fn fill_absent(quantities: &mut Quantities, defaults: &Quantities) {
    for (name, quantity) in defaults {
        quantities.entry(name.clone()).or_insert(*quantity);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::testing::*;

    #[test]
    fn an_absent_request_takes_its_limit() {
        for (requests, limits, pod_limits, expected) in [
            ("", "cpu=1", "", "1000m CPU, 1 pod slot"),
            ("cpu=0", "cpu=1", "", "1 pod slot"),
            ("cpu=100m", "", "cpu=2,memory=1Gi", "100m CPU, 1024Mi memory, 1 pod slot"),
            ("", "hugepages-2Mi=4Mi", "cpu=2", "2000m CPU, 1 pod slot, 4Mi hugepages-2Mi"),
        ] {
            let agent = daemonset("agent", requests).limits(limits);
            let agent = agent.with_pod_spec("/resources", json!({"limits": pairs(pod_limits)}));
            assert_eq!(admit([], agent).spec.resources.request().to_string(), expected);
        }
    }
}

//! Adds a RuntimeClass's overhead and scheduling constraints to a pod.
//!
//! Mirrors `plugin/pkg/admission/runtimeclass/admission.go`.

use crate::model::*;

/// Applies the class to the spec, and returns why the API server would refuse the pod. `class` is `None` if the pod
/// names no RuntimeClass.
pub(super) fn admit(spec: &mut PodSpec, class: Option<&RuntimeClass>) -> Vec<String> {
    let mut refusals = Vec::new();
    let stated_overhead = &spec.resources.overhead;
    if !stated_overhead.is_empty() && class.is_none_or(|class| class.overhead != *stated_overhead) {
        refusals.push("spec.overhead differs from that of the RuntimeClass".into());
    }
    let Some(class) = class else { return refusals };
    for (key, value) in class.node_selector.iter() {
        if spec.placement.node_selector.get(key).is_some_and(|own| own != value) {
            refusals.push(format!("the node selector conflicts with {key}={value} of RuntimeClass {}", class.key));
        }
    }
    spec.resources.overhead = class.overhead.clone();
    spec.placement.node_selector = spec.placement.node_selector.with(&class.node_selector);
    spec.placement.tolerations.extend(class.tolerations.iter().cloned());
    refusals
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::testing::*;

    #[test]
    fn the_class_adds_overhead_and_a_selector_that_the_template_must_not_contradict() {
        let class = runtime_class("kata", "cpu=250m").with("/scheduling/nodeSelector", json!({"runtime": "kata"}));
        let agent = || daemonset("agent", "cpu=100m").with_pod_spec("/runtimeClassName", "kata");
        let spec = admit([class.clone()], agent()).spec;
        assert_eq!((spec.resources.request().cpu, spec.placement.node_selector), (350, labels("runtime=kata")));
        for (agent, refusals) in [
            (agent().on("runtime=kata").with_pod_spec("/overhead", pairs("cpu=250m")), 0),
            (agent().on("runtime=runc"), 1),
            (agent().with_pod_spec("/overhead", pairs("cpu=1")), 1),
            (daemonset("agent", "").with_pod_spec("/overhead", pairs("cpu=250m")), 1),
        ] {
            assert_eq!(admit([class.clone()], agent.clone()).refusals.len(), refusals, "{agent}");
        }
    }
}

//! Resolves a pod's priority class.
//!
//! Mirrors `plugin/pkg/admission/priority/admission.go`.

use crate::model::*;

/// Looks up a PriorityClass. The two built-in classes are found even if a snapshot leaves them out.
pub fn class_named(classes: &Table<PriorityClass>, name: &str) -> Option<PriorityClass> {
    if let Some(class) = classes.named(name) {
        return Some(class.clone());
    }
    let value = match name {
        CLUSTER_CRITICAL => CRITICAL_PRIORITY,
        NODE_CRITICAL => CRITICAL_PRIORITY + 1000,
        _ => return None,
    };
    Some(PriorityClass { key: Key::new("", name), value, ..PriorityClass::default() })
}

/// The class that admission gives to a pod. If the pod names no class, that is the `globalDefault` class with the
/// lowest value, or else priority 0. `None` if the named class is not found.
pub(super) fn class_for(classes: &Table<PriorityClass>, name: &str) -> Option<PriorityClass> {
    if !name.is_empty() {
        return class_named(classes, name);
    }
    let defaults = classes.values().filter(|class| class.global_default);
    Some(defaults.min_by_key(|class| class.value).cloned().unwrap_or_default())
}

pub fn set_class(spec: &mut PodSpec, class: &PriorityClass) {
    spec.priority_class = class.key.name.clone();
    spec.priority = Some(class.value);
    spec.preemption_policy = Some(class.preemption_policy);
}

/// Applies the class to the spec. Returns why the API server would refuse a spec that contradicts its class.
pub(super) fn admit(spec: &mut PodSpec, class: &PriorityClass) -> Vec<String> {
    let mut refusals = Vec::new();
    if spec.priority.is_some_and(|stated| stated != class.value) {
        refusals.push(format!("spec.priority differs from that of the priority class, {}", class.value));
    }
    if spec.preemption_policy.is_some_and(|stated| stated != class.preemption_policy) {
        refusals.push("spec.preemptionPolicy differs from that of the priority class".into());
    }
    set_class(spec, class);
    refusals
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn the_named_class_or_the_lowest_default_gives_the_priority() {
        let default = |name, value| priority_class(name, value).with("/globalDefault", true);
        let classes = [default("low", 10), default("middle", 20), priority_class("high", 30)];
        for (name, priority) in [
            ("", 10),
            ("high", 30),
            ("system-cluster-critical", 2_000_000_000),
            ("system-node-critical", 2_000_001_000),
        ] {
            let admitted = admit(classes.clone(), daemonset("agent", "").priority_class(name));
            assert_eq!(admitted.spec.priority, Some(priority), "{name}");
        }
        assert_eq!(admit([priority_class("high", 30)], daemonset("agent", "")).spec.priority, Some(0));
    }

    #[test]
    fn a_template_may_repeat_its_class_and_not_contradict_it() {
        let class = priority_class("polite", 30).with("/preemptionPolicy", "Never");
        for (priority, policy, refusals) in [(30, "Never", 0), (31, "Never", 1), (30, "PreemptLowerPriority", 1)] {
            let agent = daemonset("agent", "").priority_class("polite").priority(priority);
            let admitted = admit([class.clone()], agent.with_pod_spec("/preemptionPolicy", policy));
            assert_eq!((admitted.refusals.len(), admitted.spec.never_preempts()), (refusals, true));
        }
    }
}

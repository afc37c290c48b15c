//! Which nodes the DaemonSet controller wants a pod on. Resources and node conditions play no part.
//!
//! Mirrors `NodeShouldRunDaemonPod` in `pkg/controller/daemon/daemon_controller.go`, and `util/daemonset_util.go`.

use crate::{kubernetes::node_matching::Mismatch, model::*};

/// The template's placement with the tolerations that the controller adds. A node is eligible if it matches this.
pub fn controller_placement(template: &Template) -> Placement {
    let mut placement = template.spec.placement.clone();
    for (key, effect) in automatic_tolerations(template.spec.host_network) {
        placement.tolerations.push(Toleration { key: key.into(), value: Tolerated::Any, effect: Some(effect) });
    }
    placement
}

pub fn automatic_tolerations(host_network: bool) -> Vec<(&'static str, Effect)> {
    let mut tolerations = vec![
        ("node.kubernetes.io/not-ready", Effect::NoExecute),
        ("node.kubernetes.io/unreachable", Effect::NoExecute),
        ("node.kubernetes.io/disk-pressure", Effect::NoSchedule),
        ("node.kubernetes.io/memory-pressure", Effect::NoSchedule),
        ("node.kubernetes.io/pid-pressure", Effect::NoSchedule),
        ("node.kubernetes.io/unschedulable", Effect::NoSchedule),
    ];
    if host_network {
        tolerations.push(("node.kubernetes.io/network-unavailable", Effect::NoSchedule));
    }
    tolerations
}

/// Whether a pod may keep running on a node that has become ineligible. A `NoSchedule` taint stops only new pods. For
/// any other mismatch the controller deletes the running pod.
pub fn should_continue_running(mismatch: Mismatch) -> bool {
    matches!(mismatch, Mismatch::Taint(taint) if taint.effect == Effect::NoSchedule)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{kubernetes::node_matching::mismatch, testing::*};

    #[derive(Debug, PartialEq)]
    enum Expected {
        Runs,
        OnlyContinues,
        IsDeleted,
    }

    #[test]
    fn taints_decide_whether_a_pod_is_created_kept_or_deleted() {
        for (name, effect, host_network, expected) in [
            ("unschedulable", "NoSchedule", false, Expected::Runs),
            ("disk-pressure", "NoSchedule", false, Expected::Runs),
            ("not-ready", "NoExecute", false, Expected::Runs),
            ("not-ready", "NoSchedule", false, Expected::OnlyContinues),
            ("network-unavailable", "NoSchedule", true, Expected::Runs),
            ("network-unavailable", "NoSchedule", false, Expected::OnlyContinues),
            ("out-of-service", "NoExecute", true, Expected::IsDeleted),
        ] {
            let agent = decoded_daemonset(daemonset("agent", "").with_pod_spec("/hostNetwork", host_network));
            let node = decoded_node(node("a").taint(&format!("node.kubernetes.io/{name}"), "", effect));
            let actual = match mismatch(&controller_placement(&agent.template), &node) {
                None => Expected::Runs,
                Some(why) if should_continue_running(why) => Expected::OnlyContinues,
                Some(_) => Expected::IsDeleted,
            };
            assert_eq!(actual, expected, "{name}:{effect}, hostNetwork {host_network}");
        }
        assert!(!should_continue_running(Mismatch::Affinity(None)));
    }
}

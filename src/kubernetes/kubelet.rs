//! What the kubelet does with a pod that has been bound to its node.
//!
//! Mirrors `pkg/kubelet/lifecycle/predicate.go` and `pkg/kubelet/eviction/eviction_manager.go`.

use std::time::Duration;

use crate::model::*;

/// A container that runs this long is out of its crash loop: its next restart comes without a back-off.
pub const BACKOFF_RESET: Duration = Duration::from_secs(600);
pub const OS_LABEL: &str = "kubernetes.io/os";

/// The kubelet admits a critical pod under pressure, and evicts others for it.
pub fn is_critical(pod: &Pod) -> bool {
    pod.info.priority >= CRITICAL_PRIORITY
}

/// Tolerating the pressure's taint gets a pod past the scheduler, and not past the kubelet.
pub fn rejects_under_pressure(node: &Node, pod: &Pod) -> bool {
    node.under_pressure && !is_critical(pod)
}

pub fn rejects_os(node: &Node, spec: &PodSpec) -> bool {
    !spec.os.is_empty() && node.labels.get(OS_LABEL).is_some_and(|actual| *actual != spec.os)
}

/// Why the kubelet refused or evicted the pod, if it did.
pub fn rejection(daemon: &DaemonInfo) -> Option<&Text> {
    match daemon.trouble.as_deref()? {
        // A node that shuts down fails its pods too, which is no fault.
        Trouble::Ended { reason, .. } if !matches!(&**reason, "" | "Terminated" | "NodeShutdown") => Some(reason),
        _ => None,
    }
}

/// Sorts the codes in a container's `state.waiting.reason`, such as `ErrImagePull` and `CreateContainerError`.
pub fn reason_for_waiting(code: &str) -> Reason {
    if code.contains("Image") {
        Reason::ImagePull
    } else if code.ends_with("Error") {
        Reason::ConfigError
    } else {
        Reason::Starting
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::*;

    #[test]
    fn pressure_keeps_out_all_but_critical_pods() {
        let (calm, pressed) = (Node::default(), Node { under_pressure: true, ..Node::default() });
        let at = |priority| decoded_pod(pod("a", "a", "").priority(priority));
        assert!(rejects_under_pressure(&pressed, &at(CRITICAL_PRIORITY - 1)));
        assert!(!rejects_under_pressure(&pressed, &at(CRITICAL_PRIORITY)));
        assert!(!rejects_under_pressure(&calm, &at(0)));
    }

    #[test]
    fn only_a_stated_and_different_operating_system_is_rejected() {
        for (wanted, label, rejected) in [
            ("linux", "kubernetes.io/os=windows", true),
            ("linux", "kubernetes.io/os=linux", false),
            ("", "kubernetes.io/os=windows", false),
            ("linux", "", false),
        ] {
            let node = Node { labels: labels(label), ..Node::default() };
            let spec = PodSpec { os: wanted.into(), ..PodSpec::default() };
            assert_eq!(rejects_os(&node, &spec), rejected, "{wanted} on {label}");
        }
    }

    #[test]
    fn a_shutdown_is_no_rejection() {
        for (reason, is_rejection) in [("OutOfcpu", true), ("Evicted", true), ("NodeShutdown", false), ("", false)] {
            let status = json!({"phase": "Failed", "reason": reason});
            let failed = decoded_pod(running(&daemonset("agent", ""), "a").with("/status", status));
            assert_eq!(rejection(&failed.daemon.unwrap()).is_some(), is_rejection, "{reason}");
        }
    }

    #[test]
    fn waiting_codes_are_sorted_by_cause() {
        let codes = ["ErrImagePull", "InvalidImageName", "CreateContainerConfigError", "ContainerCreating"];
        let expected = [Reason::ImagePull, Reason::ImagePull, Reason::ConfigError, Reason::Starting];
        assert_eq!(codes.map(reason_for_waiting), expected);
    }
}

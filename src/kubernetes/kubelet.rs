//! What the kubelet does with a pod that has been bound to its node.
//!
//! Mirrors `pkg/kubelet/lifecycle/predicate.go` and `pkg/kubelet/eviction/eviction_manager.go`.

use std::time::Duration;

use super::releases::Release;
use crate::model::*;

/// A container that runs this long is out of its crash loop: its next restart comes without a back-off.
pub const BACKOFF_RESET: Duration = Duration::from_secs(600);

/// From this many restarts on, a pod counts as crash-looping even in its moments of readiness.
pub const MANY_RESTARTS: u32 = 3;

pub const OS_LABEL: &str = "kubernetes.io/os";

pub fn has_restarted_often(daemon: &DaemonInfo) -> bool {
    daemon.container_trouble().is_some_and(|container| container.restarts >= MANY_RESTARTS)
}

/// Whether a container has restarted often and its last run was short. The restart count alone is not enough, since it
/// adds up over the pod's whole life.
pub fn has_crashed_repeatedly(daemon: &DaemonInfo) -> bool {
    let was_short =
        |exit: &Termination| exit.started_at == Time::default() || exit.finished_at < exit.started_at + BACKOFF_RESET;
    has_restarted_often(daemon) && daemon.last_crash().is_some_and(was_short)
}

/// The kubelet admits a critical pod under pressure, and evicts others for it.
pub fn is_critical(spec: &PodSpec) -> bool {
    spec.priority >= Some(CRITICAL_PRIORITY)
}

/// Why the kubelet is certain to refuse a pod with this spec.
pub fn refusal(node: &Node, spec: &PodSpec) -> Option<&'static str> {
    // The pod tolerates the pressure taints, so the scheduler binds it, but the kubelet still rejects it.
    if node.under_pressure && !is_critical(spec) {
        return Some("under disk or PID pressure the kubelet admits only critical pods");
    }
    if !spec.os.is_empty() && node.labels.get(OS_LABEL).is_some_and(|actual| *actual != spec.os) {
        return Some("the kubelet refuses a pod whose spec.os is not the node's");
    }
    None
}

/// Whether every kubelet allows this sysctl. Any other needs `allowedUnsafeSysctls`, which the API does not show.
///
/// Mirrors `pkg/kubelet/sysctl/safe_sysctls.go`. Pod Security has the same list.
pub fn is_safe_sysctl(name: &str, Release(minor): Release) -> bool {
    match &*name.replace('/', ".") {
        "kernel.shm_rmid_forced"
        | "net.ipv4.ip_local_port_range"
        | "net.ipv4.tcp_syncookies"
        | "net.ipv4.ping_group_range"
        | "net.ipv4.ip_unprivileged_port_start" => true,
        "net.ipv4.ip_local_reserved_ports" => minor >= 27,
        "net.ipv4.tcp_keepalive_time"
        | "net.ipv4.tcp_fin_timeout"
        | "net.ipv4.tcp_keepalive_intvl"
        | "net.ipv4.tcp_keepalive_probes" => minor >= 29,
        "net.ipv4.tcp_rmem" | "net.ipv4.tcp_wmem" => minor >= 32,
        _ => false,
    }
}

/// Why the kubelet refused or evicted the pod, if it did.
pub fn rejection(daemon: &DaemonInfo) -> Option<&Text> {
    match daemon.trouble.as_deref()? {
        // A graceful node shutdown also marks pods as Failed, but that is not a rejection.
        Trouble::Ended { reason, .. } if !matches!(&**reason, "" | "Terminated" | "NodeShutdown") => Some(reason),
        _ => None,
    }
}

/// Maps a container's `state.waiting.reason`, such as `ErrImagePull` or `CreateContainerError`, to our [`Reason`].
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
        let at = |priority| PodSpec { priority: Some(priority), ..PodSpec::default() };
        assert!(refusal(&pressed, &at(CRITICAL_PRIORITY - 1)).is_some());
        assert_eq!(refusal(&pressed, &at(CRITICAL_PRIORITY)), None);
        assert_eq!(refusal(&calm, &at(0)), None);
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
            assert_eq!(refusal(&node, &spec).is_some(), rejected, "{wanted} on {label}");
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

//! Why a node has no working pod, in the words of the pod's status and its events.

use serde::Serialize;

use crate::{
    model::*,
    predict::{DaemonSetNode, Inputs, Judge},
    report::{
        absence::{Absence, PodFilters},
        health::{UnhealthyPod, killed_container},
    },
};

#[derive(Debug, Serialize)]
pub struct UnhealthyPodExplanation {
    pub node: Text,
    pub node_state: NodeState,
    pub pod: Key,
    pub reason: Reason,
    pub ready: bool,
    pub unhealthy_since: Option<Time>,
    pub details: Vec<String>,
}

pub(super) fn of_unhealthy_pod(inputs: &Inputs, unhealthy: &UnhealthyPod) -> UnhealthyPodExplanation {
    UnhealthyPodExplanation {
        node: unhealthy.node.name().clone(),
        node_state: unhealthy.node.state,
        pod: unhealthy.pod.key.clone(),
        reason: unhealthy.reason,
        ready: unhealthy.pod.daemon.ready,
        unhealthy_since: unhealthy.since,
        details: of_failing_pod(inputs, unhealthy.pod, unhealthy.reason, unhealthy.node.node),
    }
}

/// Why a pod that has started does not work.
pub(super) fn of_failing_pod(inputs: &Inputs, pod: DaemonPod, reason: Reason, node: &Node) -> Vec<String> {
    let mut details = Vec::new();
    match pod.daemon.container_trouble() {
        Some(container) if reason != Reason::NotReady || container.is_down => details.push(container.to_string()),
        _ if node.readiness == Readiness::Unknown => details.push("its node has stopped reporting".into()),
        _ => details.push("its containers run, and a readiness probe or gate does not pass".into()),
    }
    details.extend(memory_limit(inputs, pod));
    details.extend(image(pod).into_iter().chain(latest_warning(inputs.cluster, pod)));
    details
}

/// Why a node has no running pod: what we predict, and then what the cluster says.
pub(super) fn of_absence<'a>(judge: &Judge, absence: &Absence<'a>, filters: &mut PodFilters<'a>) -> Vec<String> {
    let mut details = absence.details(judge.daemonset, judge, filters);
    details.extend(of_status_and_events(judge.inputs, absence));
    details
}

fn of_status_and_events(inputs: &Inputs, absence: &Absence) -> Vec<String> {
    let cluster = inputs.cluster;
    let Some(pod) = absence.pod else { return of_previous_pods(cluster, absence.node, inputs.clock.now) };
    let mut details = Vec::from_iter(memory_limit(inputs, pod));
    if absence.reason == Reason::ImagePull {
        details.extend(image(pod));
    }
    let class = &pod.daemon.spec.runtime_class;
    if pod.bound && absence.reason == Reason::Starting && !class.is_empty() {
        let handler =
            cluster.runtime_classes.named(class).map(|runtime| format!(" {}", runtime.handler)).unwrap_or_default();
        details.push(format!("the node's runtime needs the handler{handler} of RuntimeClass {class}"));
    }
    details.extend(latest_warning(cluster, pod));
    details
}

fn of_previous_pods(cluster: &Cluster, node: &DaemonSetNode, now: Time) -> Vec<String> {
    let describe = |pod: &DaemonPod| match (pod.deletion, pod.daemon.trouble.as_deref()) {
        (Some(deadline), _) if deadline < now => {
            let overdue = age(now - deadline);
            format!("the previous pod, {}, is still terminating, {overdue} past its grace period", pod.key.name)
        }
        (_, Some(Trouble::Ended { reason, message })) if !reason.is_empty() || !message.is_empty() => {
            format!("pod {} was left behind with {}", pod.key.name, reason_and_message(reason, message))
        }
        (_, Some(Trouble::Ended { .. })) => format!("pod {} has ended and was left behind", pod.key.name),
        _ => format!("the previous pod, {}, is still terminating", pod.key.name),
    };
    let warnings = node.own_pods.iter().filter_map(|pod| latest_warning(cluster, *pod));
    node.own_pods.iter().map(describe).chain(warnings).collect()
}

fn memory_limit(inputs: &Inputs, pod: DaemonPod) -> Option<String> {
    match killed_container(pod, inputs)? {
        (_, Some(limit)) => Some(format!("its memory limit is {limit}")),
        (_, None) => Some("it has no memory limit of its own".into()),
    }
}

fn image(pod: DaemonPod) -> Option<String> {
    let container = pod.daemon.container_trouble()?;
    if container.image.is_empty() || container.waiting_message.contains(&*container.image) {
        return None;
    }
    Some(format!("image {}", container.image))
}

fn latest_warning(cluster: &Cluster, pod: DaemonPod) -> Option<String> {
    let warning = cluster.pod_warnings.get(&pod.key)?;
    Some(format!("latest warning, at {}: {}", warning.last, reason_and_message(&warning.reason, &warning.message)))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use crate::testing::*;

    fn waiting(agent: &Value, reason: &str, message: &str) -> Value {
        let name = &agent["spec"]["template"]["spec"]["containers"][0]["name"];
        let status = json!({"name": name, "state": {"waiting": {"reason": reason, "message": message}}});
        pending(agent, "a").with("/spec/nodeName", "a").with("/status/containerStatuses", json!([status]))
    }

    fn warning(name: &str, seconds_ago: i64, message: &str) -> Value {
        json!({
            "apiVersion": "v1", "kind": "Event", "metadata": {"namespace": "default", "name": name}, "type": "Warning",
            "involvedObject": {"kind": "Pod", "name": "agent-a"}, "reason": "FailedMount", "message": message,
            "lastTimestamp": ago(seconds_ago),
        })
    }

    #[test]
    fn the_cause_is_quoted_from_wherever_the_input_has_it() {
        let agent = daemonset("agent", "").with_pod_spec("/containers/0/image", "registry.example/agent:9");
        let ended = |reason, message| {
            running(&agent, "a").with("/status", json!({"phase": "Failed", "reason": reason, "message": message}))
        };
        let creating = || waiting(&agent, "ContainerCreating", "");
        let class = json!({"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": "gvisor"}, "handler": "runsc"});
        for (objects, expected) in [
            (
                vec![waiting(&agent, "CreateContainerConfigError", r#"secret "key" not found"#)],
                r#"secret "key" not found"#,
            ),
            (vec![waiting(&agent, "ErrImagePull", "")], "image registry.example/agent:9"),
            (
                vec![creating(), warning("a", 9, r#"configmap "new" not found"#), warning("b", 99, "timed out")],
                r#""new""#,
            ),
            (
                vec![creating().with_pod_spec("/runtimeClassName", "gvisor"), class],
                "handler runsc of RuntimeClass gvisor",
            ),
            (vec![ended("Evicted", "The node had condition: [DiskPressure].")], "Evicted: The node had condition"),
            (
                vec![ended("Terminated", "Pod was terminated in response to imminent node shutdown.")],
                "agent-a was left behind",
            ),
        ] {
            let explained = explain(objects.into_iter().chain([node("a"), agent.clone()]), "agent");
            let details = explained.absent[0].details.join("; ");
            assert!(details.contains(expected), "{details}");
        }
    }
}

//! Tests the advice that real messages from Kubernetes and container runtimes lead to.

use serde_json::{Value, json};

use crate::{
    simulate::remedies::{Command, RemedyKind},
    testing::*,
};

fn agent() -> Value {
    daemonset("agent", "")
}

fn event(about: (&str, &str), reason: &str, message: &str) -> Value {
    json!({
        "apiVersion": "v1", "kind": "Event", "metadata": {"namespace": "default", "name": format!("{}.{message}", about.1)},
        "involvedObject": {"apiVersion": "apps/v1", "kind": about.0, "name": about.1},
        "type": "Warning", "reason": reason, "message": message, "lastTimestamp": ago(60), "firstTimestamp": ago(3000),
    })
}

fn warning(pod: &Value, reason: &str, message: &str) -> Value {
    event(("Pod", pod["metadata"]["name"].as_str().unwrap()), reason, message)
}

fn waiting(reason: &str, message: &str) -> Value {
    let statuses = json!([{"name": "main", "state": {"waiting": {"reason": reason, "message": message}}}]);
    running(&agent(), "a").not_ready().with("/status/phase", "Pending").with("/status/containerStatuses", statuses)
}

fn crashing() -> Value {
    let pod = running(&agent(), "a").not_ready().crashed("Error", 5);
    pod.with("/status/containerStatuses/0/state/waiting/reason", "CrashLoopBackOff")
}

/// The summaries of the remedies, one on a line.
fn advice(objects: impl IntoIterator<Item = Value>) -> String {
    let explanation = explain([node("a"), agent()].into_iter().chain(objects), "agent");
    Vec::from_iter(explanation.remedies.iter().map(|remedy| &*remedy.summary)).join("\n")
}

#[test]
fn the_advice_for_a_container_that_cannot_start_follows_the_redacted_message() {
    let (create, config, pull) = ("CreateContainerError", "CreateContainerConfigError", "ErrImagePull");
    for (reason, message, expected) in [
        (create, r#"failed to mkdir "/logs": mkdir /logs: read-only file system"#, "cannot create a hostPath"),
        (create, "path / is mounted on / but it is not a shared mount", "mountPropagation"),
        (create, "container init was OOM-killed (memory limit too low?)", "raise the limits"),
        (create, "running lstat on namespace path: lstat /proc/6353/ns/ipc: no such file", "raise the limits"),
        (create, r#"exec: "/agent": stat /agent: no such file or directory"#, "command is not in the image"),
        (create, "something new", "Read its whole message"),
        (config, r#"secret "key" not found"#, "Create the Secret"),
        (config, "couldn't find key API_KEY in Secret default/key", "Create the Secret"),
        (config, "container has runAsNonRoot and image will run as root", "numeric runAsUser"),
        (config, "services have not yet been read at least once, cannot construct envvars", "no newer"),
        (pull, r#"failed to resolve reference "a.example/b:1": a.example/b:1: not found"#, "no such image"),
        (pull, "no match for platform in manifest: not found", "architecture"),
        (pull, "failed to authorize: failed to fetch anonymous token: 401 Unauthorized", "imagePullSecrets"),
        (pull, "429 Too Many Requests - Server message: toomanyrequests", "rate-limited"),
        (pull, "dial tcp: lookup a.example: no such host", "cannot reach the registry"),
        (pull, "tls: failed to verify certificate: x509: certificate signed by unknown authority", "does not trust"),
        (pull, "write /var/lib/containerd/x: no space left on device", "larger disks"),
        (pull, "x509: certificate has expired or is not yet valid", "Renew"),
        (pull, "failed to authorize: dial tcp: lookup a.example: i/o timeout", "cannot reach the registry"),
        ("InvalidImageName", "", "not valid"),
    ] {
        let advice = advice([waiting(reason, message)]);
        assert!(advice.contains(expected) && advice.lines().count() == 1, "{message}: {advice}");
    }
}

#[test]
fn a_pods_latest_warning_decides_where_its_status_says_little() {
    let (creating, mount) = (waiting("ContainerCreating", ""), r#"MountVolume.SetUp failed for volume "v" : "#);
    for (pod, reason, message, expected) in [
        (
            &creating,
            "FailedMount",
            &*format!("{mount}hostPath type check failed: /srv/a is not a directory"),
            "hostPath",
        ),
        (&creating, "FailedMount", &format!(r#"{mount}configmap "a" not found"#), "Create the Secret, ConfigMap"),
        (
            &creating,
            "FailedMount",
            "driver name a.example not found in the list of registered CSI drivers",
            "CSI driver",
        ),
        (&creating, "FailedCreatePodSandBox", "failed to allocate for range 0: no IP addresses available", "leaked"),
        (&creating, "FailedCreatePodSandBox", "failed to setup network for sandbox", "network agent"),
        (&crashing(), "FailedPostStartHook", "PostStartHook failed", "postStart hook"),
        (&crashing(), "Unhealthy", "Liveness probe failed: connection refused", "liveness or startup probe"),
    ] {
        let advice = advice([pod.clone(), warning(pod, reason, message)]);
        assert!(advice.contains(expected), "{message}: {advice}");
    }
}

#[test]
fn a_refusal_gets_the_advice_for_whoever_refuses() {
    for (message, expected) in [
        ("Error creating: Timeout: request did not complete within requested timeout", "webhook does not answer"),
        (r#"Error creating: Internal error occurred: failed calling webhook "a.example""#, "webhook does not answer"),
        (r#"Error creating: admission webhook "a.example" denied the request: deadline exceeded"#, "A policy refuses"),
        (r#"Error creating: pods "a" is forbidden: violates PodSecurity "baseline:latest""#, "Pod Security level"),
        ("unable to validate against any security context constraint: []", "the ServiceAccount default may use"),
    ] {
        let advice = advice([event(("DaemonSet", "agent"), "FailedCreate", message)]);
        assert!(advice.contains(expected), "{message}: {advice}");
    }
}

#[test]
fn a_crash_comes_with_the_whole_command_for_its_log() {
    let remedies = explain([node("a"), agent(), crashing()], "agent").remedies;
    let Some(Command::Other("kubectl", words)) = &remedies[0].run else { panic!("{remedies:?}") };
    let pod = crashing()["metadata"]["name"].as_str().unwrap().to_owned();
    assert_eq!(words.join(" "), format!("-n default logs {pod} -c main --previous"));
}

#[test]
fn a_pod_that_does_not_end_is_held_by_its_finalizer_or_by_the_runtime() {
    let stuck = running(&agent(), "a").not_ready().with("/metadata/deletionTimestamp", ago(3000));
    let held = stuck.clone().with("/metadata/finalizers", json!(["example.com/clean-up"]));
    assert!(advice([held.clone()]).contains("the kubelet has not stopped it"));
    assert!(advice([held.clone().with("/status/phase", "Failed")]).contains("by the finalizer example.com/clean-up"));
    assert!(advice([held, warning(&stuck, "FailedKillPod", "error killing pod")]).contains("runtime cannot stop it"));
    let explanation = explain([node("a"), agent(), stuck], "agent");
    assert!(explanation.absent[0].details[0].ends_with("50 min past its grace period"));
}

#[test]
fn an_eviction_loop_shows_in_the_events_although_the_present_pod_works() {
    let limit = "Pod ephemeral local storage usage exceeds the total limit of containers 100Mi.";
    let turn = |number| {
        let found = format!("Found failed daemon pod default/old-{number} on node a, will try to kill it");
        [
            event(("DaemonSet", "agent"), "FailedDaemonPod", &found),
            event(("Pod", &format!("old-{number}")), "Evicted", limit),
        ]
    };
    for (turns, is_loop) in [(2, false), (3, true)] {
        let advice = advice((0..turns).flat_map(turn).chain([running(&agent(), "a")]));
        assert_eq!(advice.contains("its own storage limit"), is_loop, "{advice}");
    }
}

#[test]
fn a_larger_max_unavailable_is_offered_past_a_dead_node_and_not_past_a_failing_pod() {
    let agent = agent().template_generation("2");
    let old = |node| running(&agent, node).labels("pod-template-generation=1");
    let dead = [node("a").readiness("Unknown"), old("a").not_ready().terminating()];
    let failing = [node("a"), waiting("ErrImagePull", "").labels("pod-template-generation=2")];
    for (holder, is_offered) in [(dead, true), (failing, false)] {
        let remedies = explain(holder.into_iter().chain([agent.clone(), node("b"), old("b")]), "agent").remedies;
        let raise = remedies.iter().find(|remedy| remedy.kind == RemedyKind::SetRolloutLimit);
        let patch = json!({"spec": {"updateStrategy": {"rollingUpdate": {"maxUnavailable": 2}}}});
        assert_eq!(raise.and_then(|remedy| remedy.patch.clone()), is_offered.then_some(patch));
        assert_eq!(remedies.iter().any(|remedy| remedy.summary.contains("only takes the pod")), !is_offered);
    }
}

#[test]
fn an_agent_that_holds_a_startup_taint_says_so_and_one_that_merely_fails_beside_it_does_not() {
    let tainted = node("a").taint("ebs.csi.aws.com/agent-not-ready", "", "NoSchedule");
    for (name, holds_it) in [("ebs-csi-node", true), ("log-agent", false), ("ready-checker", false)] {
        let agent = daemonset(name, "").with_pod_spec("/tolerations", json!([{"operator": "Exists"}]));
        let warnings = explain([tainted.clone(), running(&agent, "a").not_ready(), agent], name).warnings;
        assert_eq!(warnings.iter().any(|warning| warning.contains("keeps all workloads off 1 node")), holds_it);
    }
}

#[test]
fn an_agents_own_words_are_not_taken_for_the_runtimes() {
    for (reason, message, expected) in [
        ("Error", "mkdir /var/cache/agent: read-only file system", "Read what the container did"),
        ("Error", "failed to execute: open /etc/agent.yaml: no such file or directory", "Read what the container did"),
        ("Error", "couldn't find key for signing", "Read what the container did"),
        ("Error", "listen tcp :9100: bind: address already in use", "another port"),
        ("Error", "exec /agent: no such file or directory", "command is not in the image"),
        ("StartError", "mkdir /var/cache/agent: read-only file system", "cannot create a hostPath"),
    ] {
        let exit = json!({"reason": reason, "exitCode": 1, "message": message, "finishedAt": ago(5)});
        let advice = advice([crashing().with("/status/containerStatuses/0/lastState/terminated", exit)]);
        assert!(advice.contains(expected), "{message}: {advice}");
    }
}

#[test]
fn an_old_warning_says_nothing_of_a_crash_and_a_crashing_init_container_has_a_log() {
    let probe = warning(&crashing(), "Unhealthy", "Liveness probe failed").with("/lastTimestamp", ago(2900));
    assert!(advice([crashing(), probe]).contains("Read what the container did"));
    let statuses = crashing()["status"]["containerStatuses"].take();
    let initializing = waiting("PodInitializing", "").with("/status/initContainerStatuses", statuses);
    assert!(advice([initializing]).contains("Read what the container did"));
}

#[test]
fn only_the_narrowest_scc_is_granted_and_never_to_the_default_account() {
    let refusal = event(("DaemonSet", "agent"), "FailedCreate", "any security context constraint: []");
    for (account, context, expected) in [
        ("agent", json!({"fsGroup": 65534, "runAsUser": 65534}), Some("nonroot-v2")),
        ("agent", json!({"runAsUser": 0}), Some("anyuid")),
        ("agent", json!({"seLinuxOptions": {"type": "spc_t"}}), Some("privileged")),
        ("agent", json!({}), None),
        ("default", json!({"runAsUser": 0}), None),
    ] {
        let agent = agent().with_pod_spec("/serviceAccountName", account).with_pod_spec("/securityContext", context);
        let remedies = explain([node("a"), agent, refusal.clone()], "agent").remedies;
        let granted = remedies.iter().find_map(|remedy| match &remedy.run {
            Some(Command::Other("oc", words)) => Some(&*words[5]),
            _ => None,
        });
        assert_eq!(granted, expected, "{remedies:?}");
    }
}

#[test]
fn a_loop_shows_in_one_combined_event_that_has_gone_on_for_long() {
    let found = "(combined from similar events): Found failed daemon pod default/old on node a, will try to kill it";
    for (began_ago, loops) in [(3000, 1), (120, 0)] {
        let event = event(("DaemonSet", "agent"), "FailedDaemonPod", found).with("/count", 400);
        let report =
            analyze([node("a"), agent(), running(&agent(), "a"), event.with("/firstTimestamp", ago(began_ago))]);
        assert_eq!(report.daemonsets[0].eviction_loops, loops);
    }
}

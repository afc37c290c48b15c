//! Every reason for which a node lacks its pod, as a real control plane produces it.

use serde_json::{Value, json};

use crate::support::api::{DAEMONSET, NODE, POD};
use crate::support::cluster::Cluster;
use crate::support::control_plane::Options;
use crate::support::exporter::Exporter;
use crate::support::objects::{
    Build, daemonset, limit_range, namespace, node, pairs, pod, priority_class, quota, ready_condition, runtime_class,
};
use crate::support::pod_status::Behaviour;
use crate::support::rollout::{pods_of, wait_for_rollout, wait_for_stranded_pod};
use crate::support::wait::{wait_for, wait_for_eq};

const PENDING: &str = "daemonset_pods_pending";
const MISSING: &str = "daemonset_pods_missing";
const SINCE: &str = "daemonset_uncovered_since_timestamp_seconds";
const MISMATCHES: &str = "daemonset_prediction_mismatches";

/// A scheduler that shuns nodes with the label `shunned`, and does not count `example.com/ignored`.
fn unusual_scheduler() -> Options {
    let terms = json!([{"matchExpressions": [{"key": "shunned", "operator": "DoesNotExist"}]}]);
    let affinity = json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}});
    let plugins = json!([
        {"name": "NodeAffinity", "args": {"addedAffinity": affinity}},
        {"name": "NodeResourcesFit", "args": {"ignoredResources": ["example.com/ignored"]}},
    ]);
    Options { scheduler_profile: Some(json!({"pluginConfig": plugins})), ..Options::default() }
}

/// A DaemonSet that has the node of its own name to itself.
fn alone(key: &str, requests: &str) -> Value {
    daemonset(key, requests).on(&format!("kubernetes.io/hostname={}", key.rsplit('/').next().unwrap()))
}

fn app(pod: &Value) -> &str {
    pod["metadata"]["labels"]["app"].as_str().unwrap_or_default()
}

fn details(cluster: &Cluster, daemonset: &str) -> String {
    cluster.explain(daemonset)["absent"][0]["details"].to_string()
}

/// The DaemonSet, its metric, its reason, whether its node counts as uncovered, and what `explain` must name.
const SITUATIONS: &[(&str, &str, &str, bool, &str)] = &[
    ("default/virtual", PENDING, "virtual_node", false, ""),
    ("default/dead", PENDING, "node_not_ready", false, ""),
    ("default/gated", PENDING, "gated", true, "scheduling gates"),
    ("default/preempting", PENDING, "preempting", true, "waits for default/victim, whose grace period ends at 2"),
    ("default/misled", PENDING, "node_mismatch", true, "sandboxes"),
    ("default/port", PENDING, "host_port", true, "9100/TCP is held by default/holder"),
    ("default/slots", PENDING, "insufficient_pods", true, "short 1 pod"),
    ("default/cpu", PENDING, "insufficient_cpu", true, "short 1m"),
    ("default/memory", PENDING, "insufficient_memory", true, "short 1024Mi"),
    ("default/gpu", PENDING, "insufficient_other", true, "does not advertise nvidia.com/gpu"),
    ("default/image", PENDING, "image_pull", true, "ImagePullBackOff"),
    ("default/config", PENDING, "config_error", true, "CreateContainerConfigError"),
    ("default/slow", PENDING, "starting", true, "ContainerCreating"),
    ("default/volume", PENDING, "volume", true, "the claim a does not exist"),
    ("poor/quota", MISSING, "quota", true, "exceeded quota: budget"),
    ("strict/bounded", MISSING, "admission", true, "maximum cpu usage per Container is 1"),
    ("default/classless", MISSING, "admission", true, "no PriorityClass with name absent"),
    ("default/rejected", MISSING, "kubelet_rejected", true, "OutOfcpu"),
    ("default/lingering", MISSING, "not_created", true, "previous pod"),
];

fn arrange_situations(cluster: &Cluster) {
    cluster.add(SITUATIONS.iter().map(|(key, ..)| match key.rsplit('/').next().unwrap() {
        "virtual" => node("virtual", "").labels("eks.amazonaws.com/compute-type=fargate"),
        "dead" => node("dead", "").with("/status/conditions", json!([ready_condition("Unknown")])),
        "slots" => node("slots", "pods=1"),
        name => node(name, ""),
    }));
    cluster.add([namespace("poor"), namespace("strict"), priority_class("high", 1000)]);
    cluster.add([quota("poor", "requests.cpu=100m"), limit_range("strict", "max", "cpu=1")]);
    cluster.add([runtime_class("sandbox", "").with("/scheduling/nodeSelector", pairs("sandboxes=yes"))]);
    cluster.add([
        pod("victim", "preempting", "cpu=4"),
        pod("holder", "port", "").host_port(9100),
        pod("one", "slots", ""),
    ]);
    wait_for("the quota", || cluster.api.get(("v1", "ResourceQuota"), "poor/budget")["status"]["used"].is_object());

    cluster.kubelet.hold_deletions(true);
    cluster.kubelet.set(|pod| match app(pod) {
        "virtual" | "dead" | "lingering" => Behaviour::Ignore,
        "image" => Behaviour::Waiting("ImagePullBackOff"),
        "config" => Behaviour::Waiting("CreateContainerConfigError"),
        "slow" => Behaviour::Waiting("ContainerCreating"),
        "rejected" => Behaviour::Reject("OutOfcpu"),
        _ => Behaviour::Ready,
    });
    cluster.add(["virtual", "dead", "image", "config", "slow", "rejected", "lingering"].map(|name| alone(name, "")));
    cluster.add([
        alone("gated", "").with_pod_spec("/schedulingGates", json!([{"name": "example.com/wait"}])),
        alone("preempting", "cpu=1").priority_class("high"),
        alone("misled", "").with_pod_spec("/runtimeClassName", "sandbox"),
        alone("port", "").host_port(9100),
        alone("slots", ""),
        alone("cpu", "cpu=4001m"),
        alone("memory", "memory=9Gi"),
        alone("gpu", "").limits("nvidia.com/gpu=1"),
        alone("volume", "")
            .with_pod_spec("/volumes", json!([{"name": "a", "persistentVolumeClaim": {"claimName": "a"}}])),
        alone("poor/quota", "cpu=200m"),
        alone("strict/bounded", "").limits("cpu=2"),
        alone("classless", "").priority_class("absent"),
    ]);
    let bound = || pods_of(&cluster.api, "lingering").into_iter().find(|pod| pod["spec"]["nodeName"].is_string());
    cluster.api.delete(POD, wait_for("a bound pod", bound)["metadata"]["name"].as_str().unwrap());
}

#[test]
fn each_reason_is_named_and_only_an_unusual_scheduler_contradicts_us() {
    let cluster = Cluster::start_with(unusual_scheduler());
    let exporter = cluster.exporter(&[]);
    arrange_situations(&cluster);
    for &(key, metric, reason, uncovered, detail) in SITUATIONS {
        let (own, one) = ([("daemonset", key.rsplit('/').next().unwrap())], format!("{reason}=1"));
        exporter.wait_for_breakdown("reason", metric, &own, &one);
        exporter.wait_for_breakdown("reason", "daemonset_uncovered_nodes", &own, if uncovered { &one } else { "" });
        assert_eq!(exporter.scrape().sum(if metric == PENDING { MISSING } else { PENDING }, &own), 0.0, "{key}");
        wait_for(&format!("explain {key} to say {detail}"), || {
            let said = details(&cluster, key);
            if said.contains(detail) { Ok(()) } else { Err(said) }
        });
    }

    // These two come last, so by the time that they count, every other pod has been judged too.
    cluster.add([node("shunned", "").labels("shunned=yes"), node("overfull", "")]);
    cluster.add([alone("shunned", ""), alone("overfull", "").limits("example.com/ignored=1")]);
    wait_for_eq("the mismatches", 2, || {
        let contradicted = exporter.scrape().sum_by("daemonset", MISMATCHES, &[]);
        assert!(contradicted.keys().all(|name| name == "shunned" || name == "overfull"), "{contradicted:?}");
        contradicted.len()
    });
}

fn since(exporter: &Exporter, daemonset: &str, reason: &str) -> f64 {
    let matchers = [("daemonset", daemonset), ("reason", reason)];
    wait_for(&format!("{daemonset} to be uncovered for {reason}"), || exporter.scrape().value(SINCE, &matchers))
}

#[test]
fn a_timer_outlives_the_pod_and_the_exporter() {
    let cluster = Cluster::start();
    cluster.add([node("stuck", ""), node("looping", "")]);
    cluster.kubelet.set(|_| Behaviour::Reject("Evicted"));
    let exporter = cluster.exporter(&[]);
    cluster.add([alone("stuck", "cpu=5"), alone("looping", "")]);
    let (stuck, looping) =
        (since(&exporter, "stuck", "insufficient_cpu"), since(&exporter, "looping", "kubelet_rejected"));

    exporter.wait_for_breakdown(
        "cause",
        "daemonset_pod_starts_total",
        &[("daemonset", "looping")],
        "create=1,replace=3",
    );
    assert_eq!(since(&exporter, "looping", "kubelet_rejected"), looping);
    assert_eq!(exporter.scrape().value("daemonset_herd_pods", &[("daemonset", "looping")]), Some(1.0));

    let first = wait_for_stranded_pod(&cluster.api, "stuck");
    let created: jiff::Timestamp = first["metadata"]["creationTimestamp"].as_str().unwrap().parse().unwrap();
    assert_eq!(since(&cluster.exporter(&[]), "stuck", "insufficient_cpu"), created.as_second() as f64);

    cluster.api.delete(POD, first["metadata"]["name"].as_str().unwrap());
    exporter.wait_for_breakdown("cause", "daemonset_pod_starts_total", &[("daemonset", "stuck")], "create=1,replace=1");
    assert_eq!(since(&exporter, "stuck", "insufficient_cpu"), stuck);
}

#[test]
fn a_refusal_outlasts_its_event_and_ends_with_the_pod() {
    let cluster = Cluster::start();
    cluster.add([node("agent", ""), namespace("tame").labels("pod-security.kubernetes.io/enforce=baseline")]);
    let exporter = cluster.exporter(&[]);
    cluster.add([alone("tame/agent", "").with_pod_spec("/hostPID", true)]);
    exporter.wait_for_breakdown("reason", MISSING, &[], "admission=1");

    cluster.kubectl(&["-n", "tame", "delete", "events", "--all", "--wait=false"]).success();
    cluster.add([node("marker", "")]);
    wait_for("a later analysis", || {
        !exporter.scrape().series("daemonset_node_headroom", &[("node", "marker")]).is_empty()
    });
    assert_eq!(exporter.scrape().breakdown("reason", MISSING, &[]), "admission=1");

    cluster.api.patch(DAEMONSET, "tame/agent", &json!({"spec": {"template": {"spec": {"hostPID": false}}}}));
    wait_for_rollout(&cluster.api, "tame/agent", 1);
    exporter.wait_for_breakdown("reason", MISSING, &[], "");
    exporter.wait_for_breakdown("verdict", "daemonset_nodes", &[], "fits=1,not_eligible=1");
}

#[test]
fn new_draining_and_rebooting_nodes_are_not_uncovered() {
    let cluster = Cluster::start();
    cluster.kubelet.set(|_| Behaviour::Ignore);
    cluster.add(["healthy", "draining", "rebooting"].map(|name| node(name, "")));
    cluster.add([daemonset("agent", "").with_pod_spec("/tolerations", json!([{"operator": "Exists"}]))]);
    let (patient, exporter) = (Exporter::start(&cluster.kubeconfig, &[]), cluster.exporter(&[]));
    exporter.wait_for_breakdown("reason", "daemonset_uncovered_nodes", &[], "starting=3");
    patient.wait_for_breakdown("reason", PENDING, &[], "starting=3");
    assert_eq!(patient.scrape().sum("daemonset_uncovered_nodes", &[]), 0.0);

    cluster.api.merge(NODE, "draining", &json!({}).taint("ToBeDeletedByClusterAutoscaler", "1", "NoSchedule"));
    cluster.api.patch_status(NODE, "rebooting", &json!({"conditions": [ready_condition("False")]}));
    exporter.wait_for_breakdown("reason", "daemonset_uncovered_nodes", &[], "starting=1");
}

#[test]
fn nodes_that_take_turns_without_a_pod_do_not_add_up_their_time() {
    let cluster = Cluster::start();
    cluster.add_nodes("a", 0..3);
    cluster.deploy(&daemonset("agent", ""), 3);
    let exporter = cluster.exporter(&[]);
    let mut began = 0.0;
    for pod in pods_of(&cluster.api, "agent") {
        let node = pod["spec"]["nodeName"].clone();
        cluster
            .kubelet
            .set(move |pod| if pod["spec"]["nodeName"] == node { Behaviour::Ignore } else { Behaviour::Ready });
        cluster.api.delete_now(POD, pod["metadata"]["name"].as_str().unwrap());
        began = wait_for("a timer of this node's own", || {
            Some(since(&exporter, "agent", "starting")).filter(|started| *started > began)
        });
        exporter.wait_for_breakdown("reason", "daemonset_uncovered_nodes", &[], "starting=1");
    }
}

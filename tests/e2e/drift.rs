//! Drift from real admission plugins, a real webhook and a real resize, part by part.

use serde_json::{Value, json};

use crate::support::api::{DAEMONSET, POD, Patch, key};
use crate::support::cluster::Cluster;
use crate::support::control_plane::Options;
use crate::support::exporter::Exporter;
use crate::support::objects::{
    Build, container, daemonset, limit_range, loose_crd, namespace, node, object, pairs, pod, requests_patch,
    runtime_class,
};
use crate::support::rollout::{pods_of, wait_for_rollout};
use crate::support::webhook::Webhook;

const CPU: &[(&str, &str)] = &[("resource", "cpu")];

#[track_caller]
fn wait_for_cpu(exporter: &Exporter, drift: &str, requests: &str) {
    exporter.wait_for_breakdown("cause", "daemonset_request_drift", CPU, drift);
    exporter.wait_for_breakdown("basis", "daemonset_request", CPU, requests);
}

/// Injects a sidecar of 40m, and sets the container `main` to 70m.
fn meddle(pod: &Value) -> Result<Value, String> {
    Ok(match pod["metadata"]["labels"]["app"].as_str() {
        Some("agent") => json!([
            {"op": "add", "path": "/spec/containers/-", "value": container("proxy", "cpu=40m")},
            {"op": "replace", "path": "/spec/containers/0/resources/requests/cpu", "value": "70m"},
        ]),
        _ => json!([]),
    })
}

fn resize(cluster: &Cluster, pod: &Value, requests: &str) {
    let patch = json!({"spec": {"containers": [{"name": "main", "resources": {"requests": pairs(requests)}}]}});
    let subresource = if cluster.minor >= 32 { "resize" } else { "" };
    cluster.api.try_patch(Patch::Strategic, POD, &key(pod), subresource, &patch).unwrap();
}

#[test]
fn each_cause_has_its_own_part() {
    let api_server_flags = vec!["--feature-gates=InPlacePodVerticalScaling=true".into()];
    let cluster = Cluster::start_with(Options { api_server_flags, ..Options::default() });
    cluster.add([node("a", ""), namespace("ns"), limit_range("ns", "defaultRequest", "cpu=300m")]);
    cluster.add([runtime_class("sandbox", "cpu=250m")]);
    let _webhook = Webhook::start(&cluster.api, meddle);
    let exporter = cluster.exporter(&[]);

    let limited = container("limited", "").with("/resources/limits/cpu", "20m");
    let agent = daemonset("ns/agent", "")
        .with_pod_spec("/containers", json!([container("main", "cpu=100m"), limited, container("bare", "")]))
        .with_pod_spec("/runtimeClassName", "sandbox");
    cluster.deploy(&agent.on_delete(), 1);
    let admission = "injected_container=0.04,limit_range=0.3,limits_default=0.02,mutated=-0.03";
    let requests = "admitted=0.67,next=0.68,observed=0.68,planning=0.68,template=0.1";
    wait_for_cpu(&exporter, &format!("{admission},runtime_overhead=0.25"), requests);

    resize(&cluster, &pods_of(&cluster.api, "ns/agent")[0], "cpu=570m");
    let requests = "admitted=0.67,next=0.68,observed=1.18,planning=1.18,template=0.1";
    wait_for_cpu(&exporter, &format!("{admission},resized=0.5,runtime_overhead=0.25"), requests);

    cluster.api.patch(DAEMONSET, "ns/agent", &requests_patch("cpu=160m"));
    let requests = "admitted=0.73,next=0.77,observed=1.18,planning=1.18,template=0.16";
    wait_for_cpu(&exporter, &format!("{admission},outdated=-0.06,resized=0.5,runtime_overhead=0.25"), requests);
    assert_eq!(exporter.scrape().sum("daemonset_prediction_mismatches", &[]), 0.0);

    cluster.add([node("b", "")]);
    exporter.wait_for_value("daemonset_request_smallest", CPU, 0.68);
    exporter.wait_for_value("daemonset_request_largest", CPU, 1.18);
    exporter.wait_for_value("daemonset_pods_drifted", &[], 2.0);
    let main = &cluster.explain("ns/agent")["containers"][0];
    let cpu = ["template", "next", "smallest", "largest"].map(|basis| main[basis]["cpu"].as_f64().unwrap());
    assert_eq!(cpu, [0.16, 0.07, 0.07, 0.57]);
}

#[test]
fn a_recommendation_that_will_not_fit_shows_before_any_eviction() {
    const VPA: (&str, &str) = ("autoscaling.k8s.io/v1", "VerticalPodAutoscaler");
    let cluster = Cluster::start();
    cluster.add([node("a", ""), pod("filler", "a", "cpu=3500m")]);
    cluster.deploy(&daemonset("agent", "cpu=100m"), 1);
    let exporter = cluster.exporter(&["--kube.timeout=3s"]);
    exporter.wait_for_breakdown("verdict", "daemonset_nodes", &[], "fits=1");
    let log = exporter.process.log();
    assert!(!log.contains("WARN") && !log.contains("ERROR"), "{log}");

    let target = json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "agent"});
    let advice = json!({"containerRecommendations": [{"containerName": "main", "target": {"cpu": "600m"}}]});
    let vpa =
        object(VPA, "default/agent", json!({"spec": {"targetRef": target}, "status": {"recommendation": advice}}));
    cluster.add([loose_crd("autoscaling.k8s.io", VPA.1, "Namespaced"), vpa]);
    wait_for_cpu(&exporter, "", "admitted=0.1,next=0.6,observed=0.1,planning=0.6,template=0.1");
    assert_eq!(exporter.scrape().value("daemonset_pod_headroom", CPU), Some(-0.1));
    assert_eq!(exporter.alerts_of("default/agent"), ["DaemonSetNextPodWontFit"]);

    cluster.api.merge(VPA, "agent", &json!({"spec": {"updatePolicy": {"updateMode": "Off"}}}));
    wait_for_cpu(&exporter, "", "admitted=0.1,next=0.1,observed=0.1,planning=0.1,template=0.1");
}

#[test]
fn a_dry_run_sees_webhooks_before_any_pod_exists() {
    let cluster = Cluster::start();
    cluster.add([node("a", "cpu=100m")]);
    let _webhook = Webhook::start(&cluster.api, |pod| match pod["metadata"]["labels"]["app"].as_str() {
        Some("unwelcome") => Err("not here".into()),
        _ => meddle(pod),
    });
    let (agent, unwelcome) = (daemonset("agent", "cpu=100m"), daemonset("unwelcome", ""));
    assert_eq!(cluster.plan(&agent, &[])["nodes"][0]["verdict"], "fits");
    let plan = cluster.plan(&agent, &["--server-dry-run"]);
    assert_eq!((&plan["nodes"][0]["verdict"], &plan["request"]["cpu"]), (&json!("blocked"), &json!(0.11)));
    let plan = cluster.plan(&unwelcome, &["--server-dry-run"]);
    assert_eq!(plan["nodes"][0]["reasons"], json!(["admission"]));
    assert!(plan["refusals"].to_string().contains("not here"), "{plan}");
    assert_eq!((cluster.api.list(POD, "").len(), cluster.api.list(DAEMONSET, "").len()), (0, 0));

    cluster.add([node("b", "").labels("size=large")]);
    cluster.api.create(&agent.on("size=large"));
    wait_for_rollout(&cluster.api, "agent", 1);
    let args = ["plan", "default/agent", "--requests", "cpu=5", "--server-dry-run", "-o", "json"];
    assert_eq!(cluster.run(&args).success().json()["daemonsets"][0]["request"]["cpu"], 0.11);
}

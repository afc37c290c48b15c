//! DRA claims are judged as the scheduler judges them. Before 1.34 the API is not served, and a claim is unknown.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::support::api::{DAEMONSET, POD, key};
use crate::support::cluster::Cluster;
use crate::support::control_plane::Options;
use crate::support::exporter::BINARY;
use crate::support::objects::{
    Build, DRIVER, claim_template, daemonset, device_class, device_request, device_slice, namespace, node, object, pod,
};
use crate::support::pod_watch::node_of;
use crate::support::process::{Output, command};
use crate::support::rollout::{is_unschedulable, pods_of, wait_for_scheduling};
use crate::support::wait::wait_for;

const MODELS: [&str; 2] = ["small", "large"];
const CLAIM: (&str, &str) = ("resource.k8s.io/v1", "ResourceClaim");

/// `None` on a release without DRA, after checking that nothing is promised there.
fn cluster_with_dra() -> Option<Cluster> {
    let cluster = Cluster::start_with(Options { dra: true, ..Options::default() });
    if cluster.minor < 34 {
        cluster.add([node("a", "")]);
        assert_eq!(cluster.plan(&daemonset("agent", "").claiming("gpu"), &[])["verdicts"]["fits"], 0);
        return None;
    }
    cluster.api.apply(&namespace("default").labels("resource.kubernetes.io/admin-access=true"));
    cluster.add([device_class("gpu").with("/spec/extendedResourceName", "example.com/gpu")]);
    Some(cluster)
}

/// Starts a pod with one device on the node, if the scheduler finds one.
fn takes_a_device(cluster: &Cluster, name: &str, node: &str) -> bool {
    cluster.add([pod(name, "", "").claiming("one").on(&format!("kubernetes.io/hostname={node}"))]);
    wait_for_answer(cluster, || vec![cluster.api.get(POD, name)], 1).contains_key(node)
}

/// The scheduler also refuses a pod whose claim is yet to be made, which is no answer. Gives the pods by their nodes.
fn wait_for_answer(cluster: &Cluster, pods: impl Fn() -> Vec<Value>, expected: usize) -> BTreeMap<String, Value> {
    wait_for("the scheduler's answers", || {
        let pods = pods();
        let is_refused =
            |pod: &Value| is_unschedulable(pod) && pod["status"].to_string().contains("cannot allocate all");
        let bound = || pods.iter().filter(|pod| pod["spec"]["nodeName"].is_string());
        if bound().count() + pods.iter().filter(|pod| is_refused(pod)).count() != expected {
            return Err((pods, cluster.api.list(CLAIM, "").len()));
        }
        Ok(bound().map(|pod| (node_of(pod).unwrap().to_owned(), pod.clone())).collect())
    })
}

fn random_request(rng: &mut fastrand::Rng) -> Value {
    let request = device_request("gpu", [None, Some(MODELS[0]), Some(MODELS[1])][rng.usize(..3)]);
    let request = if rng.usize(..4) == 0 {
        request.with("/allocationMode", "All")
    } else {
        request.with("/count", rng.usize(1..3))
    };
    if rng.usize(..4) == 0 { request.with("/adminAccess", true) } else { request }
}

#[test]
fn seeded_claims_get_the_schedulers_verdicts() {
    let Some(cluster) = cluster_with_dra() else { return };
    let mut rng = fastrand::Rng::with_seed(1);
    let nodes: Vec<String> = (0..10).map(|number| format!("node-{number}")).collect();
    cluster.add([claim_template("one", &[device_request("gpu", None)])]);
    for (number, name) in nodes.iter().enumerate() {
        let models: Vec<&str> = (0..number % 5).map(|_| MODELS[rng.usize(..2)]).collect();
        cluster.add([node(name, ""), device_slice(name, &models)]);
    }
    for name in nodes.iter().skip(6) {
        assert!(takes_a_device(&cluster, &format!("trainer-{name}"), name));
    }
    let held = cluster.api.list(CLAIM, "").len();

    let mut seen = BTreeMap::<String, usize>::new();
    for trial in 0..14 {
        let name = format!("agent-{trial}");
        let requests: Vec<Value> = (0..rng.usize(1..3)).map(|_| random_request(&mut rng)).collect();
        cluster.add([claim_template(&name, &requests)]);
        let agent = match trial {
            0 => daemonset(&name, "").limits("example.com/gpu=2"),
            _ => daemonset(&name, "").claiming(&name),
        };
        let planned = cluster.plan(&agent, &[]);
        cluster.api.create(&agent);
        let bound = wait_for_answer(&cluster, || pods_of(&cluster.api, &key(&agent)), nodes.len());
        // With its pods in place, each of them would hand its devices to its successor.
        for verdicts in [planned, cluster.explain(&key(&agent))] {
            for entry in verdicts["nodes"].as_array().unwrap() {
                let real = if bound.contains_key(entry["node"].as_str().unwrap()) { "fits" } else { "blocked" };
                assert_eq!(entry["verdict"], real, "trial {trial}: {entry} for {requests:?}");
                *seen.entry(real.into()).or_default() += 1;
            }
        }
        let pending = &cluster.explain(&key(&agent))["pending"]["devices"];
        assert_eq!(pending.as_u64().unwrap_or(0) as usize, nodes.len() - bound.len());
        cluster.api.delete(DAEMONSET, &name);
        wait_for("its claims to go", || cluster.api.list(CLAIM, "").len() == held);
    }
    assert!(seen["fits"] > 40 && seen["blocked"] > 40, "{seen:?}");
}

#[test]
fn a_node_made_from_the_template_has_the_predicted_devices_left() {
    let Some(cluster) = cluster_with_dra() else { return };
    let crd = Output::of(command(BINARY).arg("crd")).success().stdout;
    cluster.kubectl(&["create", "-f", &cluster.write_file("crd.yaml", &crd)]).success();
    let template = ("daemonset-exporter.io/v1alpha1", "NodePoolTemplate");
    cluster.add([
        object(template, "gpu", json!({"spec": {}})),
        node("a", "").labels("karpenter.sh/nodepool=gpu"),
        device_slice("a", &["large", "small", "small", "small"]),
        claim_template("one", &[device_request("gpu", None)]),
        claim_template("small", &[device_request("gpu", Some("small")).with("/count", 2)]),
        claim_template("all", &[device_request("gpu", None).with("/allocationMode", "All").with("/adminAccess", true)]),
    ]);
    cluster.deploy(&daemonset("cache", "").claiming("small"), 1);
    cluster.deploy(&daemonset("monitor", "").claiming("all"), 1);
    let _exporter = cluster.exporter(&["--write-nodepool-status"]);
    let predicted = wait_for("the status", || {
        Some(cluster.api.get(template, "gpu")["status"]["templates"][0].clone()).filter(Value::is_object)
    });

    let details = predicted["node"]["deviceDetails"].as_array().unwrap().iter();
    let devices: Vec<Value> =
        details.map(|device| json!({"name": device["name"], "attributes": device["attributes"]})).collect();
    cluster.add([device_slice("b", &[]).with("/spec/devices", devices)]);
    cluster.add([node("b", "").with("/metadata/labels", predicted["node"]["labels"].clone())]);
    for name in ["default/cache", "default/monitor"] {
        assert_eq!(wait_for_answer(&cluster, || pods_of(&cluster.api, name), 2).len(), 2, "{name}");
    }
    let left = (0..).take_while(|number| takes_a_device(&cluster, &format!("trainer-{number}"), "b")).count();
    assert_eq!((left, &predicted["devicesLeft"][DRIVER]), (2, &json!(2)));
    assert_eq!(wait_for_scheduling(&cluster.api, "trainer-2"), None);
}

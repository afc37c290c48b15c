//! Webhooks and recommendations that set a pod's size.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::{Value, json};

use crate::support::api::{POD, key};
use crate::support::cluster::Cluster;
use crate::support::objects::{Build, daemonset, loose_crd, node, object, pod};
use crate::support::pod_watch::node_of;
use crate::support::rollout::{pods_of, wait_for_rollout, wait_for_stranded_pod};
use crate::support::wait::wait_for;
use crate::support::webhook::Webhook;

/// A node of 2 cores that has 200m left beside its workload, and an empty one of 64.
fn mixed_fleet() -> Cluster {
    let cluster = Cluster::start();
    let typed = |name: &str, cpu| node(name, cpu).labels(&format!("node.kubernetes.io/instance-type={name}"));
    cluster.add([typed("small", "cpu=2"), typed("large", "cpu=64"), pod("web", "small", "cpu=1800m")]);
    cluster
}

fn request_cpu(cpu: &str) -> Value {
    json!([{"op": "replace", "path": "/spec/containers/0/resources/requests/cpu", "value": cpu}])
}

/// Deletes the pod on the node, in a later second than any pod was created in.
fn replace_pod_on(cluster: &Cluster, node: &str) {
    let pods = pods_of(&cluster.api, "default/agent");
    let created =
        |pod: &Value| pod["metadata"]["creationTimestamp"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
    let latest = pods.iter().map(created).max().unwrap();
    wait_for("the next second", || jiff::Timestamp::now().as_second() > latest.as_second());
    let old = key(pods.iter().find(|pod| node_of(pod) == Some(node)).unwrap());
    cluster.api.delete_now(POD, &old);
    wait_for("its successor", || {
        pods_of(&cluster.api, "default/agent").iter().filter(|pod| key(pod) != old).count() == 2
    });
}

fn alerts(cluster: &Cluster) -> Vec<String> {
    let report = cluster.run(&["report", "-o", "json"]).json();
    report["alerts"].as_array().unwrap().iter().map(|alert| alert["name"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn a_webhook_that_sizes_pods_by_their_node_raises_nothing() {
    let cluster = mixed_fleet();
    let _webhook = Webhook::start(&cluster.api, |pod| {
        Ok(request_cpu(if node_of(pod) == Some("large") { "3200m" } else { "100m" }))
    });
    cluster.deploy(&daemonset("agent", "cpu=50m"), 2);
    for node in ["large", "small"] {
        replace_pod_on(&cluster, node);
        wait_for_rollout(&cluster.api, "default/agent", 2);
        assert_eq!(alerts(&cluster), [""; 0]);
    }
    let sizes = cluster.explain("default/agent")["requests_by_instance_type"].take();
    assert_eq!((&sizes[0]["request"]["cpu"], &sizes[1]["request"]["cpu"]), (&json!(0.1), &json!(3.2)));
}

#[test]
fn a_recommendation_that_has_grown_warns_of_the_node_that_it_strands() {
    let cluster = mixed_fleet();
    let has_grown = Arc::new(AtomicBool::new(false));
    let seen = has_grown.clone();
    let _webhook = Webhook::start(&cluster.api, move |_| {
        Ok(request_cpu(if seen.load(Ordering::SeqCst) { "300m" } else { "100m" }))
    });
    cluster.deploy(&daemonset("agent", "cpu=100m"), 2);
    let warns = || alerts(&cluster).iter().any(|name| name == "DaemonSetNextPodWontFit");

    // CAST AI's object tells before any pod does.
    let kind = ("autoscaling.cast.ai/v1", "Recommendation");
    let spec = json!({
        "targetRef": {"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "agent"},
        "recommendation": [{"containerName": "main", "requests": {"cpu": "300m"}}],
    });
    cluster.add([
        loose_crd("autoscaling.cast.ai", kind.1, "Namespaced"),
        object(kind, "default/agent", json!({"spec": spec})),
    ]);
    assert!(warns());
    cluster.api.delete(kind, "default/agent");
    assert!(!warns());

    has_grown.store(true, Ordering::SeqCst);
    replace_pod_on(&cluster, "large");
    assert!(warns());
    replace_pod_on(&cluster, "small");
    assert_eq!(node_of(&wait_for_stranded_pod(&cluster.api, "default/agent")), Some("small"));
}

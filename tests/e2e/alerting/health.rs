//! Agents that have their room and still do harm, each raised and resolved through both paths.

use serde_json::{Value, json};

use super::situations::{add_packed_node, app};
use super::{Paths, set_network, told};
use crate::support::api::{DAEMONSET, NODE, POD, key};
use crate::support::cluster::Cluster;
use crate::support::objects::{Build, daemonset, node, pod};
use crate::support::pod_status::Behaviour;
use crate::support::process::{Output, command};
use crate::support::rollout::wait_for_rollout;
use crate::support::wait::wait_for;

fn apply_remedy(cluster: &Cluster, annotations: &Value) {
    let (remedy, home) = (annotations["remedy_command"].as_str().unwrap(), tempfile::tempdir().unwrap());
    Output::of(command("sh").args(["-c", remedy]).env("KUBECONFIG", &cluster.kubeconfig).env("HOME", home.path()))
        .success();
}

#[test]
fn an_agent_that_is_killed_for_its_memory_warns_until_the_printed_limit_is_applied() {
    const KILLED: &str =
        "DaemonSetPodsUnhealthy cluster=test daemonset=agent namespace=default reason=oom_killed severity=warning";
    let cluster = Cluster::start();
    cluster.kubelet.set(|pod| {
        let is_small = pod["spec"]["containers"][0]["resources"]["limits"]["memory"] == "64Mi";
        if is_small && pod["spec"]["nodeName"] == "big" { Behaviour::Crashing("OOMKilled") } else { Behaviour::Ready }
    });
    for name in ["small", "big"] {
        add_packed_node(&cluster.api, name, name, "cpu=1");
    }
    cluster.api.create(&daemonset("agent", "memory=64Mi").limits("memory=64Mi"));
    let paths = Paths::start(&cluster.kubeconfig);
    paths.wait_until_told("firing", &[KILLED]);
    let annotations = paths.wait_for_remedy(KILLED);
    assert_eq!([&annotations["nodes"], &annotations["in_common"]], ["big", "pool big"]);
    assert_eq!(annotations["description"], told(&paths.by_rules, "firing")[KILLED]["description"]);

    apply_remedy(&cluster, &annotations);
    paths.wait_until_told("resolved", &[KILLED]);
}

#[test]
fn a_network_agent_that_the_not_ready_taint_keeps_off_pages_until_the_printed_toleration_is_applied() {
    const BLOCKS: &str = "DaemonSetBlocksNode cluster=test daemonset=cni namespace=default severity=critical";
    let cluster = Cluster::start();
    let api = &cluster.api;
    cluster.kubelet.set(|pod| if app(pod) == "proxy" { Behaviour::Crashing("Error") } else { Behaviour::Ready });
    api.create(&node("a", ""));
    set_network(api, "a", false);
    api.merge(
        NODE,
        "a",
        &json!({"spec": {"taints": [{"key": "node.kubernetes.io/not-ready", "effect": "NoSchedule"}]}}),
    );
    let own = json!({"key": "dedicated", "operator": "Exists"});
    api.create(&daemonset("cni", "").network_agent().with_pod_spec("/tolerations", json!([own])));
    let suffering = daemonset("proxy", "").with_pod_spec("/hostNetwork", true);
    api.create(&suffering.with_pod_spec("/tolerations", json!([{"operator": "Exists"}])));
    let paths = Paths::start(&cluster.kubeconfig);
    paths.wait_until_told("firing", &[BLOCKS]);
    let annotations = paths.wait_for_remedy(BLOCKS);
    assert_eq!(annotations["description"], told(&paths.by_rules, "firing")[BLOCKS]["description"]);

    apply_remedy(&cluster, &annotations);
    paths.wait_until_told("resolved", &[BLOCKS]);
    paths.wait_until_told("firing", &[BLOCKS]);
    assert_eq!(api.get(DAEMONSET, "cni")["spec"]["template"]["spec"]["tolerations"][0], own);
}

#[test]
fn a_revision_that_crashes_after_it_has_swept_the_cluster_pages_until_the_printed_rollback_is_run() {
    const FAILING: &str = "DaemonSetRevisionFailing cluster=test daemonset=agent namespace=default severity=critical";
    let cluster = Cluster::start();
    cluster.add_nodes("all", 0..6);
    cluster.deploy(&daemonset("agent", "").version("good"), 6);
    let paths = Paths::start(&cluster.kubeconfig);
    cluster.api.patch(DAEMONSET, "agent", &json!({}).version("bad"));
    wait_for_rollout(&cluster.api, "agent", 6);
    cluster.kubelet.set_for_all(|pod| {
        if pod["metadata"]["labels"]["version"] == "bad" { Behaviour::Crashing("Error") } else { Behaviour::Ready }
    });
    paths.wait_until_told("firing", &[FAILING]);
    let annotations = paths.wait_for_remedy(FAILING);
    assert_eq!(annotations["description"], told(&paths.by_rules, "firing")[FAILING]["description"]);

    apply_remedy(&cluster, &annotations);
    paths.wait_until_told("resolved", &[FAILING]);
}

#[test]
fn evictions_for_a_daemonset_are_counted_and_those_for_a_workload_are_not() {
    const EVICTS: &str = "DaemonSetPreemptedPods cluster=test daemonset=agent namespace=default severity=warning";
    let cluster = Cluster::start();
    let api = &cluster.api;
    for index in 0..11 {
        add_packed_node(api, &format!("n{index}"), "main", "cpu=4");
    }
    let paths = Paths::start(&cluster.kubeconfig);
    api.create(&pod("urgent", "", "cpu=3").priority_class("system-cluster-critical"));
    wait_for("the workload's preemption", || api.get(POD, "urgent")["spec"]["nodeName"].is_string());

    cluster.deploy(&daemonset("agent", "cpu=1").priority_class("system-cluster-critical"), 11);
    paths.wait_for_value("daemonset_preempted_pods_total", 10.0);
    for path in [&paths.by_rules, &paths.direct] {
        wait_for("the alert to fire and resolve", || told(path, "resolved").contains_key(EVICTS));
        let description = told(path, "firing")[EVICTS]["description"].to_string();
        assert!(description.contains("evicted 10 pods to make room for default/agent."), "{description}");
    }
}

#[test]
fn explain_and_a_snapshot_quote_the_latest_warning_of_a_pod_without_its_secrets() {
    let cluster = Cluster::start();
    let api = &cluster.api;
    cluster.kubelet.set(|_| Behaviour::Waiting("ContainerCreating"));
    api.create(&node("a", ""));
    api.create(&daemonset("agent", ""));
    let stuck = wait_for("a waiting pod", || {
        api.list(POD, "").into_iter().find(|pod| pod["status"]["containerStatuses"].is_array())
    });
    api.create(&json!({
        "apiVersion": "v1", "kind": "Event", "metadata": {"namespace": "default", "name": "mount"},
        "involvedObject": {"kind": "Pod", "namespace": "default", "name": stuck["metadata"]["name"]},
        "type": "Warning", "reason": "FailedMount", "message": r#"configmap "rules" not found TOKEN=hunter2"#,
    }));
    let file = tempfile::NamedTempFile::new().unwrap();
    let path = file.path().to_str().unwrap();
    cluster.run(&["snapshot", "--file", path]).success();
    assert!(!std::fs::read_to_string(path).unwrap().contains("hunter2"));
    for source in [&[][..], &["--snapshot", path]] {
        let explained =
            cluster.run(&[source, &["explain", "daemonset", "default/agent", "-o", "json"]].concat()).json();
        let details = explained["absent"][0]["details"].as_array().unwrap().last().unwrap().as_str().unwrap();
        assert!(details.ends_with(r#"FailedMount: configmap "rules" not found …"#), "{}: {details}", key(&stuck));
    }
}

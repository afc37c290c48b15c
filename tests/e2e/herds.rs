//! Pods that start together: when they do, and how many would.

use serde_json::{Value, json};

use crate::support::api::{DAEMONSET, NODE, POD, key};
use crate::support::cluster::Cluster;
use crate::support::exporter::Exporter;
use crate::support::objects::{Build, daemonset, ready_condition};
use crate::support::pod_status::Behaviour;
use crate::support::pod_watch::node_of;
use crate::support::rollout::{pods_of, wait_for_rollout};
use crate::support::wait::{wait_for, wait_for_eq};

const HERD: &str = "DaemonSetThunderingHerd";

/// A pod with the label `unready=N` never becomes ready on the first N nodes.
fn hundred_nodes() -> Cluster {
    let cluster = Cluster::start();
    cluster.add_nodes("a", 0..100);
    cluster.kubelet.set(|pod| {
        let unready = pod["metadata"]["labels"]["unready"].as_str().unwrap_or("000");
        if node_of(pod).unwrap()[2..] < *unready { Behaviour::NotReady } else { Behaviour::Ready }
    });
    cluster
}

fn agent(name: &str, version: &str, unready: usize) -> Value {
    let agent = daemonset(name, "").on("group=a").version(version);
    agent.with("/spec/template/metadata/labels/unready", format!("{unready:03}"))
}

fn wait_for_ready_pods(cluster: &Cluster, name: &str, ready: usize) {
    wait_for_eq(&format!("the ready pods of {name}"), (json!(100), json!(ready)), || {
        let mut status = cluster.api.get(DAEMONSET, name)["status"].take();
        (status["currentNumberScheduled"].take(), status["numberReady"].take())
    });
}

#[track_caller]
fn wait_for_starts(exporter: &Exporter, name: &str, starts: &str, herd: bool) {
    exporter.wait_for_breakdown("cause", "daemonset_pod_starts_total", &[("daemonset", name)], starts);
    assert_eq!(exporter.alerts_of(&format!("default/{name}")).contains(&HERD.to_owned()), herd);
}

#[test]
fn each_herd_has_its_cause_and_an_orderly_rollout_is_none() {
    let cluster = hundred_nodes();
    cluster.deploy(&agent("orderly", "old", 0).rolling_update("20%", 0), 100);
    cluster.add([agent("ailing", "old", 80), daemonset("scaled", "").on("group=b")]);
    wait_for_ready_pods(&cluster, "ailing", 20);
    let exporter = cluster.exporter(&[]);
    assert_eq!(exporter.scrape().sum("daemonset_cluster_pod_starts_total", &[]), 0.0);
    assert_eq!(exporter.alerts_of("default/ailing"), ["DaemonSetPodsUnhealthy", "DaemonSetHerdRisk"]);

    cluster.api.apply(&agent("orderly", "new", 0).rolling_update("20%", 0));
    wait_for_rollout(&cluster.api, "orderly", 100);
    wait_for_starts(&exporter, "orderly", "update=100", false);
    assert_eq!(exporter.scrape().value("daemonset_herd_pods", &[("daemonset", "orderly")]), Some(0.0));

    cluster.api.apply(&agent("ailing", "new", 100));
    // 1.30 spends the budget on top of the unavailable pods.
    let burst = if cluster.minor > 30 { 80 } else { 81 };
    wait_for_starts(&exporter, "ailing", &format!("update={burst}"), true);
    exporter.wait_for_value("daemonset_rollout_in_flight", &[("daemonset", "ailing")], f64::from(burst));
    exporter.wait_for_value("daemonset_cluster_rollouts", &[], 1.0);

    cluster.deploy(&agent("created", "new", 0), 100);
    wait_for_starts(&exporter, "created", "create=100", true);
    assert_eq!(
        exporter.scrape().breakdown("cause", "daemonset_pod_starts_recent", &[("daemonset", "created")]),
        "create=100"
    );

    cluster.add_nodes("b", 0..50);
    wait_for_starts(&exporter, "scaled", "scale_out=50", true);
    let all = exporter.scrape().breakdown("cause", "daemonset_cluster_pod_starts_total", &[]);
    assert_eq!(all, format!("create=100,scale_out=50,update={}", 100 + burst));
    assert_eq!(exporter.scrape().sum("daemonset_prediction_mismatches", &[]), 0.0);
}

/// Has the controller take one more look, and waits until it has.
fn resync(cluster: &Cluster, name: &str) {
    let limit = cluster.api.get(DAEMONSET, name)["spec"]["revisionHistoryLimit"].as_u64().unwrap();
    let edited = cluster.api.merge(DAEMONSET, name, &json!({"spec": {"revisionHistoryLimit": limit + 1}}));
    let observed = || cluster.api.get(DAEMONSET, name)["status"]["observedGeneration"].take();
    wait_for_eq("the observed generation", edited["metadata"]["generation"].clone(), observed);
}

#[test]
fn the_predicted_burst_is_what_the_controller_replaces() {
    let cluster = hundred_nodes();
    let exporter = cluster.exporter(&[]);
    let mut rng = fastrand::Rng::with_seed(5);
    for mix in 0..10 {
        let budget = if rng.bool() { json!(rng.u32(1..30)) } else { json!(format!("{}%", rng.u32(1..40))) };
        let unready = [0, rng.usize(1..10), rng.usize(10..90)][mix / 2 % 3];
        let name = format!("mix-{mix}");
        let version = |version, unready| match agent(&name, version, unready) {
            agent if mix == 8 => agent.on_delete(),
            agent if mix == 9 => agent.with("/spec/minReadySeconds", 3600),
            agent if mix % 2 == 0 => agent.rolling_update(budget.clone(), 0),
            agent => agent.rolling_update(0, budget.clone()),
        };
        cluster.api.apply(&version("old", unready));
        wait_for_ready_pods(&cluster, &name, 100 - unready);
        let burst = cluster.plan(&version("new", 100), &[])["burst"].as_u64().unwrap() as usize;
        exporter.wait_for_value("daemonset_rollout_next_burst", &[("daemonset", &name)], burst as f64);

        cluster.api.apply(&version("new", 100));
        let started = || {
            let is_new = |pod: &Value| pod["metadata"]["labels"]["version"] == "new";
            pods_of(&cluster.api, &name).into_iter().filter(is_new).count()
        };
        let what = format!("mix {mix}: a budget of {budget} and {unready} unready pods");
        wait_for(&format!("{burst} starts in {what}"), || if started() >= burst { Ok(()) } else { Err(started()) });
        for _ in 0..2 {
            let is_leaving = |pod: &Value| pod["metadata"]["deletionTimestamp"].is_string();
            wait_for("deleted pods to go", || !pods_of(&cluster.api, &name).iter().any(is_leaving));
            resync(&cluster, &name);
        }
        assert_eq!(started(), burst, "{what}");
    }
}

#[test]
fn a_dead_node_stalls_a_rollout_and_joining_nodes_neither_hide_nor_fake_that() {
    let cluster = Cluster::start();
    cluster.add_nodes("a", 0..4);
    cluster.deploy(&agent("agent", "old", 0), 4);
    let exporter = cluster.exporter(&[]);
    let wait_for_state = |state| exporter.wait_for_breakdown("state", "daemonset_rollout_state", &[], state);
    let stuck = |pod: &Value| node_of(pod) == Some("a-004");
    cluster.kubelet.set(move |pod| if stuck(pod) { Behaviour::Waiting("Starting") } else { Behaviour::Ready });
    cluster.add_nodes("a", 4..5);
    exporter.wait_for_breakdown("reason", "daemonset_pods_pending", &[], "starting=1");
    wait_for_state("complete=1");

    let pod_on = |node| key(pods_of(&cluster.api, "agent").iter().find(|pod| node_of(pod) == Some(node)).unwrap());
    let dead_pod = pod_on("a-000");
    cluster.api.patch_status(NODE, "a-000", &json!({"conditions": [ready_condition("Unknown")]}));
    cluster.api.merge(NODE, "a-000", &json!({}).taint("node.kubernetes.io/unreachable", "", "NoSchedule"));
    cluster.api.merge(POD, &dead_pod, &json!({"metadata": {"finalizers": ["example.com/no-kubelet"]}}));
    cluster.api.delete(POD, &dead_pod);
    cluster.api.delete(NODE, "a-004");
    cluster.api.delete_now(POD, &pod_on("a-004"));
    let plan = cluster.plan(&agent("agent", "new", 0), &[]);
    assert_eq!((&plan["rollout"], &plan["burst"]), (&json!("stalls"), &json!(0)));
    cluster.api.apply(&agent("agent", "new", 0));
    wait_for_state("stalled=1");
    cluster.add_nodes("a", 5..8);
    exporter.wait_for_value("daemonset_rollout_updated_nodes", &[], 3.0);
    wait_for_state("stalled=1");
    assert_eq!(
        cluster.explain("default/agent")["rollout"]["holders"],
        json!([{"node": "a-000", "why": "node_not_ready"}])
    );

    resync(&cluster, "agent");
    assert_eq!(exporter.scrape().value("daemonset_rollout_outdated_nodes", &[]), Some(3.0));

    cluster.api.merge(POD, &dead_pod, &json!({"metadata": {"finalizers": null}}));
    wait_for_state("complete=1");
}

#[test]
fn containers_that_restart_together_are_a_herd_even_in_a_small_cluster() {
    let cluster = Cluster::start();
    cluster.add_nodes("a", 0..30);
    cluster.deploy(&agent("agent", "old", 0), 30);
    let exporter = cluster.exporter(&[]);
    for mut pod in pods_of(&cluster.api, "agent") {
        pod["status"]["containerStatuses"][0]["restartCount"] = 1.into();
        cluster.api.patch_status(POD, &key(&pod), &pod["status"]);
    }
    exporter.wait_for_value("daemonset_container_restarts_total", &[], 30.0);
    wait_for_starts(&exporter, "agent", "", true);
}

#[test]
fn deleting_every_outdated_pod_by_hand_is_a_herd() {
    let cluster = hundred_nodes();
    cluster.deploy(&agent("agent", "old", 0).on_delete(), 100);
    let exporter = cluster.exporter(&[]);
    cluster.api.apply(&agent("agent", "new", 100).on_delete());
    resync(&cluster, "agent");
    cluster.kubectl(&["delete", "pods", "-l", "version=old", "--wait=false"]).success();
    wait_for_starts(&exporter, "agent", "update=100", true);
}

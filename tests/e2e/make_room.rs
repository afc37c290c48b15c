//! `make-room` and `pace replace --make-room`, among Deployments whose pods come back.

mod autoscaler;
mod cordons;
mod follower;
mod following;
mod mix;
mod observer;
mod refusals;
mod seeded;
mod unattended;

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::pace::{BRISK, assert_says};
use crate::support::api::{DAEMONSET, NODE, POD, key};
use crate::support::applier::Applier;
use crate::support::cluster::Cluster;
use crate::support::objects::{Build, daemonset, deployment, namespace, node, object, pod, requests_patch};
use crate::support::pod_status::is_ready;
use crate::support::pod_watch::Change;
use crate::support::process::Output;
use crate::support::rollout::{is_unschedulable, wait_for_rollout, wait_for_stranded_pod};
use crate::support::wait::{wait_for, wait_for_eq};

const BUDGET: (&str, &str) = ("policy/v1", "PodDisruptionBudget");

fn agent(requests: &str) -> Value {
    daemonset("agents/agent", requests).on("group=packed")
}

fn count(cluster: &Cluster, app: &str, wanted: fn(&Value) -> bool) -> usize {
    cluster.api.list(POD, &format!("labelSelector=app={app}")).iter().filter(|pod| wanted(pod)).count()
}

/// Each node has the agent with 100m, three `web` pods with 1200m, and 300m left. Two more pods wait in the queue, and
/// would fit into the gap that a `web` pod leaves. `web` has room on one more node, and the queue has not.
fn packed(nodes: usize) -> Cluster {
    let cluster = Cluster::lifelike();
    cluster.add([namespace("agents")]);
    cluster.add_nodes("packed", 0..nodes);
    Applier::HelmServerSide.apply(&cluster, "agents", &[agent("cpu=100m")]).success();
    wait_for_rollout(&cluster.api, "agents/agent", nodes);
    cluster.add([deployment("web", 3 * nodes, "cpu=1200m")]);
    wait_for_eq("web", 3 * nodes, || count(&cluster, "web", is_ready));
    cluster.add([deployment("queued", 2, "cpu=1400m").on("group=packed"), node("spare", "cpu=64")]);
    wait_for_eq("the queue", 2, || count(&cluster, "queued", is_unschedulable));
    cluster
}

fn protect_web(cluster: &Cluster, max_unavailable: u64) {
    let spec = json!({"selector": {}, "maxUnavailable": max_unavailable});
    cluster.api.apply(&object(BUDGET, "default/all", json!({"spec": spec.with("/selector/matchLabels/app", "web")})));
    wait_for("the budget", || {
        let budget = cluster.api.get(BUDGET, "all");
        budget["status"]["observedGeneration"] == budget["metadata"]["generation"]
            && budget["status"]["disruptionsAllowed"] == max_unavailable
    });
}

/// The DaemonSet `agents/NAME`, whose pod lacks room on the node `NAME`. The three pods of `NAME-web` fill that node,
/// and have room on `NAME-spare`. One control plane can hold several of these, which do not meet.
fn stranded_agent(cluster: &Cluster, name: &str) -> String {
    let (web, pool) = (format!("{name}-web"), format!("pool={name}"));
    cluster.api.apply(&namespace("agents"));
    cluster.add([
        node(name, "").labels(&pool).labels(&format!("group={name}")),
        deployment(&web, 3, "cpu=1200m").on(&pool),
    ]);
    wait_for_eq(&web, 3, || count(cluster, &web, is_ready));
    let agent = daemonset(&format!("agents/{name}"), "cpu=500m").on(&format!("group={name}"));
    cluster.add([node(&format!("{name}-spare"), "").labels(&pool), agent.clone()]);
    wait_for_stranded_pod(&cluster.api, &key(&agent));
    key(&agent)
}

fn cordoned(cluster: &Cluster) -> Vec<String> {
    cluster.api.list(NODE, "").iter().filter(|node| node["spec"]["unschedulable"] == true).map(key).collect()
}

/// The nodes that have a cordon, or an annotation of a run.
fn marked(cluster: &Cluster) -> Vec<String> {
    let is_marked = |node: &&Value| {
        node["spec"]["unschedulable"] == true
            || node["metadata"]["annotations"].to_string().contains("daemonset-exporter.io/")
    };
    cluster.api.list(NODE, "").iter().filter(is_marked).map(key).collect()
}

fn evicted(cluster: &Cluster) -> usize {
    let events = cluster.kubelet.watch.events(0);
    let gone = events
        .iter()
        .filter(|event| event.change == Change::Deleted && event.pod["metadata"]["namespace"] == "default");
    gone.count()
}

/// The fewest `web` pods that were Ready at once, after all had been.
fn fewest_ready(cluster: &Cluster, replicas: usize) -> usize {
    let (mut ready, mut fewest) = (BTreeSet::new(), None);
    for event in cluster.kubelet.watch.events(0).iter().filter(|event| event.pod["metadata"]["labels"]["app"] == "web")
    {
        if is_ready(&event.pod) && event.pod["metadata"]["deletionTimestamp"].is_null() {
            ready.insert(key(&event.pod));
        } else {
            ready.remove(&key(&event.pod));
        }
        if fewest.is_some() || ready.len() == replicas {
            fewest = Some(ready.len().min(fewest.unwrap_or(replicas)));
        }
    }
    fewest.unwrap()
}

fn make_room(cluster: &Cluster, flags: &[&str]) -> Output {
    cluster.run(&[&["make-room", "agents/agent"], &BRISK[..], flags].concat())
}

#[test]
fn the_printed_command_ends_the_alert_within_the_budget() {
    let cluster = packed(4);
    protect_web(&cluster, 1);
    let exporter = cluster.exporter(&["--alert.critical-hold=1s"]);
    let upgraded = agent("cpu=500m").rolling_update(2, 0);
    Applier::HelmServerSide.apply_gently(&cluster, "agents", std::slice::from_ref(&upgraded)).success();
    let is_firing =
        || exporter.alerts_of("agents/agent").iter().any(|alert| alert.contains("DaemonSetHeadroomExhausted"));
    wait_for("the alert", is_firing);

    let remedies = cluster.explain("agents/agent")["remedies"].take();
    let remedy = remedies.as_array().unwrap().iter().find(|remedy| remedy["kind"] == "make_room").unwrap();
    let preview = cluster.shell(remedy["command"].as_str().unwrap());
    assert_says(&preview, 0, "11 of 12  has room on spare");
    assert_eq!((evicted(&cluster), marked(&cluster)), (0, vec![]));

    let with_yes = preview.stdout.trim_end().lines().last().unwrap();
    assert_says(&cluster.shell(&format!("{with_yes} --interval=0s")), 0, "Done");
    wait_for_rollout(&cluster.api, "agents/agent", 4);
    wait_for("the alert to end", || !is_firing());
    assert_eq!((evicted(&cluster), fewest_ready(&cluster, 12), marked(&cluster)), (4, 11, vec![]));
    Applier::HelmServerSide.apply_gently(&cluster, "agents", &[upgraded.version("next")]).success();
}

#[test]
fn it_leaves_what_it_must_not_evict_and_the_cordons_of_others() {
    let cluster = packed(1);
    protect_web(&cluster, 0);
    cluster.add([pod("bare", "packed-000", "cpu=300m")]);
    cluster.api.patch(DAEMONSET, "agents/agent", &requests_patch("cpu=400m"));
    wait_for_stranded_pod(&cluster.api, "agents/agent");
    let refused = make_room(&cluster, &[]);
    assert_says(&refused, 1, "evicting default/bare needs --force\n");
    assert_says(&make_room(&cluster, &["--node=packed-00"]), 2, "did you mean packed-000?");
    assert_eq!((evicted(&cluster), cordoned(&cluster)), (0, vec![]));

    cluster.kubectl(&["cordon", "packed-000"]).success();
    assert_says(&make_room(&cluster, &["--force"]), 0, "Evicted default/bare from packed-000.");
    wait_for_rollout(&cluster.api, "agents/agent", 1);
    assert_eq!((evicted(&cluster), cordoned(&cluster)), (1, vec!["packed-000".into()]));
}

#[test]
fn pace_makes_room_after_a_kill_and_no_queued_pod_takes_it() {
    let cluster = packed(4);
    protect_web(&cluster, 1);
    let file = cluster.manifest(&agent("cpu=500m"));
    let args = [&["pace", "replace", "-f", &file, "--make-room", "--batch=2"], &BRISK[..]].concat();
    assert_says(&cluster.run(&args[..5]), 0, "would evict 4 pods from 4 nodes");

    cluster.kubelet.hold_deletions(true);
    let killed = cluster.spawn(&args);
    wait_for("the first eviction", || killed.log().contains("Waiting for the evicted pods to end"));
    killed.signal("KILL");
    killed.wait_for_exit();
    assert_eq!((cordoned(&cluster).len(), count(&cluster, "agent", is_ready)), (1, 4));
    assert!(cluster.run(&["report"]).stdout.contains(&format!("{}: Cordoned by make-room", cordoned(&cluster)[0])));
    cluster.kubelet.hold_deletions(false);

    assert_says(&cluster.run(&args), 0, "Done");
    wait_for_rollout(&cluster.api, "agents/agent", 4);
    assert_eq!((evicted(&cluster), fewest_ready(&cluster, 12), marked(&cluster)), (4, 11, vec![]));
    let was_stranded = |pod: &Value| pod["metadata"]["labels"]["app"] == "agent" && is_unschedulable(pod);
    assert!(!cluster.kubelet.watch.events(0).iter().any(|event| was_stranded(&event.pod)));
    Applier::HelmServerSide.apply_gently(&cluster, "agents", &[agent("cpu=400m")]).success();
}

//! What `pace` refuses to do, and when it stops.

use std::time::Duration;

use serde_json::{Value, json};

use super::{agent, assert_says, is_new, pace, pods, spawn, strategy};
use crate::support::api::{DAEMONSET, NODE, POD};
use crate::support::cluster::Cluster;
use crate::support::exporter;
use crate::support::objects::{Build, pod, pod_term, priority_class, requests_patch};
use crate::support::pod_status::{Behaviour, is_ready};
use crate::support::pod_watch::node_of;
use crate::support::process::{Output, Process};
use crate::support::proxy::Proxy;
use crate::support::rollout::wait_for_rollout;
use crate::support::wait::wait_for;

/// Runs the old version on four nodes of its own.
fn deploy(cluster: &Cluster, old: Value) {
    cluster.add_nodes(old["metadata"]["name"].as_str().unwrap(), 0..4);
    cluster.deploy(&old, 4);
}

fn replace(cluster: &Cluster, new: &Value, flags: &[&str]) -> Output {
    pace(cluster, &[&["replace", "-f", &cluster.manifest(new)], flags].concat())
}

/// The numbers of the nodes that still have the old version.
fn outdated(cluster: &Cluster, name: &str) -> String {
    let old = cluster.api.list(POD, &format!("labelSelector=app={name},version=old"));
    let mut numbers: Vec<_> = old.iter().filter_map(|pod| node_of(pod)?.chars().last()).collect();
    numbers.sort();
    numbers.into_iter().collect()
}

fn larger(name: &str) -> Value {
    agent(name, "new").with_pod_spec("/containers/0/resources/requests/cpu", "500m")
}

#[test]
fn a_running_pod_is_kept_unless_its_successor_is_sure_to_run() {
    let cluster = Cluster::start();
    cluster.add([priority_class("high", 100)]);
    for name in ["blocked", "preempts", "unknown"] {
        deploy(&cluster, agent(name, "old"));
        cluster.add([pod(&format!("{name}-filler"), &format!("{name}-001"), "cpu=3800m")]);
    }
    let refused = replace(&cluster, &larger("blocked"), &["--allow-preemption", "--allow-unknown"]);
    assert_says(&refused, 1, "would be blocked: short 300m");
    assert_says(&refused, 1, "stays on OnDelete");
    assert_eq!(
        (outdated(&cluster, "blocked"), &strategy(&cluster, "blocked")["type"]),
        ("1".into(), &json!("OnDelete"))
    );
    cluster.api.delete_now(POD, "blocked-filler");
    assert_says(&pace(&cluster, &["replace", "default/blocked"]), 0, "RollingUpdate again");

    let preempting = larger("preempts").priority_class("high");
    assert_says(&replace(&cluster, &preempting, &[]), 1, "--allow-preemption");
    assert_eq!((outdated(&cluster, "preempts"), cluster.kubelet.watch.victims().len()), ("1".into(), 0));
    assert_says(&replace(&cluster, &preempting, &["--allow-preemption"]), 0, "Done");

    let rule = json!({"maxSkew": 9, "whenUnsatisfiable": "DoNotSchedule", "nodeAffinityPolicy": "Ignore"});
    let spread = json!([pod_term("app=unknown", "group").with("", rule)]);
    let doubtful = agent("unknown", "new").with_pod_spec("/topologySpreadConstraints", spread);
    assert_says(&replace(&cluster, &doubtful, &[]), 1, "--allow-unknown");
    assert_eq!(outdated(&cluster, "unknown"), "0123");
    assert_says(&replace(&cluster, &doubtful, &["--allow-unknown"]), 0, "Done");

    deploy(&cluster, agent("surges", "old").rolling_update(0, 1));
    assert_says(&replace(&cluster, &agent("surges", "new"), &[]), 1, "--allow-surge-gap");
    assert_eq!(outdated(&cluster, "surges"), "0123");
    assert_says(&replace(&cluster, &agent("surges", "new").rolling_update(0, 2), &["--allow-surge-gap"]), 0, "Done");
    assert_eq!(strategy(&cluster, "surges")["rollingUpdate"]["maxSurge"], 2);
}

#[test]
fn what_would_start_a_herd_or_cannot_work_is_refused_before_any_write() {
    let cluster = Cluster::start();
    deploy(&cluster, agent("agent", "old").priority_class("system-node-critical"));
    cluster.add_nodes("other", 0..3);
    let mut everywhere = agent("agent", "new");
    everywhere["spec"]["template"]["spec"]["nodeSelector"].take();
    assert_says(&replace(&cluster, &everywhere, &["--batch=2"]), 2, "--allow-burst");
    assert_says(&pace(&cluster, &["replace", "default/agent"]), 2, "not on OnDelete");
    assert_says(&pace(&cluster, &["replace", "default/absent"]), 2, "no DaemonSet default/absent");
    assert_says(&pace(&cluster, &["scale-out", "default/agent"]), 2, "--allow-critical");
    assert_says(&pace(&cluster, &["create", "-f", &cluster.manifest(&everywhere)]), 2, "exists already");
    let invalid = agent("other", "new").with_pod_spec("/restartPolicy", "Never");
    assert_says(&pace(&cluster, &["create", "-f", &cluster.manifest(&invalid)]), 2, "restartPolicy");
    assert_eq!(cluster.api.get(DAEMONSET, "agent")["metadata"]["generation"], 1);
    assert!(!json!(cluster.api.list(NODE, "")).to_string().contains("daemonset-exporter.io"));
}

/// A run that has replaced the pod on the first node, and waits for it.
fn held_run(cluster: &Cluster, name: &str) -> (Process, String) {
    cluster.kubelet.set(|pod| if is_new(pod) { Behaviour::NotReady } else { Behaviour::Ready });
    deploy(cluster, agent(name, "old"));
    let file = cluster.manifest(&larger(name));
    let run = spawn(cluster, &["replace", "-f", &file, "--batch=1"]);
    wait_for("the first batch", || run.log().contains("Waiting for 1 pod") && pods(cluster, name, is_new).len() == 1);
    (run, file)
}

#[track_caller]
fn assert_ends(run: &Process, code: i32, text: &str) {
    assert!(run.wait_for_exit().code() == Some(code) && run.log().contains(text), "{}", run.log());
}

#[test]
fn it_stops_for_failures_for_other_peoples_edits_and_for_a_node_that_fills_up() {
    let cluster = Cluster::start();
    let (run, file) = held_run(&cluster, "edited");
    assert_says(&pace(&cluster, &["replace", "-f", &file]), 2, "another run");
    cluster.api.patch(DAEMONSET, "edited", &requests_patch("cpu=1"));
    assert_ends(&run, 1, "somebody else");
    assert_says(&pace(&cluster, &["replace", "-f", &file]), 1, "The updateStrategy to restore");
    assert_eq!(outdated(&cluster, "edited"), "123");

    let (run, _) = held_run(&cluster, "restored");
    cluster.api.patch(DAEMONSET, "restored", &json!({}).rolling_update(1, 0));
    assert_ends(&run, 1, "somebody else");

    let (run, _) = held_run(&cluster, "disowned");
    cluster.kubectl(&["annotate", "daemonset", "disowned", "daemonset-exporter.io/pace-"]).success();
    assert_ends(&run, 1, "removed the run's annotation");
    assert_eq!(strategy(&cluster, "disowned")["type"], "OnDelete");

    let (run, file) = held_run(&cluster, "failing");
    run.signal("INT");
    assert_ends(&run, 1, "The same command resumes");
    let failing = ["replace", "-f", &file, "--batch=1", "--batch-timeout=1s", "--max-failures=1"];
    assert_says(&pace(&cluster, &failing), 1, "--max-failures");
    assert_eq!(
        (outdated(&cluster, "failing"), &strategy(&cluster, "failing")["type"]),
        ("23".into(), &json!("OnDelete"))
    );

    let (run, _) = held_run(&cluster, "filling");
    cluster.add([pod("filler", "filling-002", "cpu=3800m")]);
    cluster.kubelet.set(|_| Behaviour::Ready);
    assert_ends(&run, 1, "would be blocked");
    assert_eq!(outdated(&cluster, "filling"), "2");
}

#[test]
fn it_keeps_the_interval_and_the_gate_and_deletes_by_uid() {
    let cluster = Cluster::start();
    cluster.add_nodes("agent", 0..4);
    let file = cluster.manifest(&agent("agent", "old"));
    cluster.run(&["pace", "create", "-f", &file, "--yes", "--batch=2", "--interval=2s"]).success();
    let starts = cluster.kubelet.watch.creations();
    // A lower bound, which a slow machine can miss only by delaying the first batch for a second.
    assert!(starts[2] - starts[0] >= Duration::from_secs(1));

    let gate = |ds: Value| ds["spec"]["template"]["spec"]["affinity"].to_string();
    let before = gate(cluster.api.get(DAEMONSET, "agent"));
    let proxy = Proxy::start(&cluster);
    let file = cluster.manifest(&agent("agent", "new"));
    exporter::run(&proxy.kubeconfig, &["pace", "replace", "-f", &file, "--yes", "--interval=0s"]).success();
    wait_for_rollout(&cluster.api, "agent", 4);
    assert!(before.contains("pace-hold") && gate(cluster.api.get(DAEMONSET, "agent")) == before);
    let deletes = |by_uid| {
        proxy.count(|request| {
            request.method == "DELETE" && request.target.contains("/pods/") && request.body.contains("uid") == by_uid
        })
    };
    assert_eq!((deletes(true), deletes(false)), (4, 0));
}

#[test]
fn a_resumed_run_does_not_wait_for_a_pod_that_has_no_room() {
    let cluster = Cluster::start();
    cluster.add_nodes("agent", 0..4);
    cluster.add([pod("filler", "agent-003", "cpu=4"), agent("agent", "old")]);
    wait_for("three running pods", || pods(&cluster, "agent", is_ready).len() == 3);
    cluster.kubelet.set(|_| Behaviour::NotReady);
    let args = ["replace", "-f", &cluster.manifest(&larger("agent")), "--batch=2"];
    let run = spawn(&cluster, &args);
    wait_for("the first batch", || {
        run.log().contains("Waiting for 1 pod") && pods(&cluster, "agent", is_new).len() == 2
    });
    run.signal("INT");
    assert_ends(&run, 1, "Interrupted");
    cluster.kubelet.set(|_| Behaviour::Ready);
    assert_says(&pace(&cluster, &args), 1, "its pod is blocked");
    assert_eq!(
        (outdated(&cluster, "agent"), &strategy(&cluster, "agent")["type"]),
        ("".into(), &json!("RollingUpdate"))
    );
}

//! Each mode on 20 nodes, killed halfway and started again.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{agent, assert_says, is_new, pace, pods, spawn, strategy};
use crate::support::api::{DAEMONSET, NODE, key};
use crate::support::cluster::Cluster;
use crate::support::objects::Build;
use crate::support::pod_status::{Behaviour, is_ready};
use crate::support::pod_watch::{Change, node_of};
use crate::support::process::Process;
use crate::support::rollout::wait_for_rollout;
use crate::support::wait::{wait_for, wait_for_eq};

const NODES: usize = 20;
const BATCH: usize = 5;

fn starting(cluster: &Cluster) -> BTreeSet<String> {
    pods(cluster, "agent", |pod| is_new(pod) && !is_ready(pod))
}

/// Lets a batch become ready only once `pace` has said that it waits for it.
fn finish_batch(cluster: &Cluster, run: &Process) {
    let batch = wait_for("a whole batch", || {
        assert_eq!(run.exit_status(), None, "{}", run.log());
        let waits = run.log().ends_with(&format!("Waiting for {BATCH} pods to become available.\n"));
        Some(starting(cluster)).filter(|batch| waits && batch.len() >= BATCH)
    });
    let released = batch.clone();
    cluster.kubelet.set(move |pod| if released.contains(&key(pod)) { Behaviour::Ready } else { Behaviour::NotReady });
    wait_for("the batch to be ready", || starting(cluster).is_disjoint(&batch));
}

/// Plays four batches with a `kill -9` in the middle, and gives the second run.
fn crash_and_resume(cluster: &Cluster, args: &[&str], meanwhile: impl FnOnce()) -> Process {
    cluster.kubelet.set(|_| Behaviour::NotReady);
    let args = &[args, &["--batch=5"]].concat();
    let first = spawn(cluster, args);
    finish_batch(cluster, &first);
    wait_for_eq("the second batch", BATCH, || starting(cluster).len());
    first.signal("KILL");
    first.wait_for_exit();
    meanwhile();
    let second = spawn(cluster, args);
    (1..4).for_each(|_| finish_batch(cluster, &second));
    wait_for_rollout(&cluster.api, "agent", NODES);

    let (mut unready, mut most, mut starts) = (BTreeSet::new(), 0, 0);
    for event in cluster.kubelet.watch.events(0).iter().filter(|event| is_new(&event.pod)) {
        starts += usize::from(event.change == Change::Added);
        if is_ready(&event.pod) {
            unready.remove(&key(&event.pod))
        } else {
            unready.insert(key(&event.pod))
        };
        most = most.max(unready.len());
    }
    assert_eq!((most, starts), (BATCH, NODES));
    second
}

#[track_caller]
fn assert_finishes_tidily(cluster: &Cluster, run: &Process) {
    assert!(run.wait_for_exit().success(), "{}", run.log());
    assert!(cluster.api.get(DAEMONSET, "agent")["metadata"]["annotations"]["daemonset-exporter.io/pace"].is_null());
    assert!(
        cluster.api.list(("coordination.k8s.io/v1", "Lease"), "fieldSelector=metadata.namespace=default").is_empty()
    );
}

fn node_labels(cluster: &Cluster) -> Vec<Value> {
    cluster.api.list(NODE, "").iter_mut().map(|node| node["metadata"]["labels"].take()).collect()
}

#[test]
fn create() {
    let cluster = Cluster::start();
    cluster.add_nodes("agent", 0..NODES);
    let term = |os| json!({"matchExpressions": [{"key": "kubernetes.io/os", "operator": "In", "values": [os]}]});
    let terms = "/affinity/nodeAffinity/requiredDuringSchedulingIgnoredDuringExecution/nodeSelectorTerms";
    let file = cluster.manifest(&agent("agent", "new").with_pod_spec(terms, json!([term("windows"), term("linux")])));
    let (labels, exporter) = (node_labels(&cluster), cluster.exporter(&[]));
    assert_says(&cluster.run(&["pace", "create", "-f", &file, "--batch=5"]), 0, "4 or more batches");
    assert!(cluster.api.list(DAEMONSET, "").is_empty() && node_labels(&cluster) == labels);

    let run = crash_and_resume(&cluster, &["create", "-f", &file], || {
        exporter.wait_for_breakdown("reason", "daemonset_pods_missing", &[], "paced=10");
    });
    assert_finishes_tidily(&cluster, &run);
    assert_eq!(node_labels(&cluster), labels);
    exporter.wait_for_breakdown("cause", "daemonset_pod_starts_total", &[], "create=20");

    let for_git = cluster.run(&["pace", "create", "-f", &file, "--print-manifest"]).success().stdout;
    let plan = cluster.run(&["plan", "-f", &cluster.write_file("git.yaml", &for_git), "-o", "json"]).json();
    assert_eq!(plan["daemonsets"][0]["change"], "unchanged");
    assert_says(&pace(&cluster, &["create", "-f", &file]), 0, "Done");
}

#[test]
fn replace() {
    let cluster = Cluster::start();
    cluster.add_nodes("agent", 0..NODES);
    cluster.deploy(&agent("agent", "old").rolling_update(3, 0), NODES);
    let broken = |pod: &Value| node_of(pod) >= Some("agent-015");
    cluster.kubelet.set_for_all(move |pod| if broken(pod) { Behaviour::NotReady } else { Behaviour::Ready });
    wait_for_eq("the ready pods", 15, || pods(&cluster, "agent", is_ready).len());
    let (before, file) = (strategy(&cluster, "agent"), cluster.manifest(&agent("agent", "new")));
    assert_says(&cluster.run(&["pace", "replace", "-f", &file, "--batch=5"]), 0, "4 or more batches");
    assert_eq!(cluster.api.get(DAEMONSET, "agent")["metadata"]["generation"], 1);

    let run = crash_and_resume(&cluster, &["replace", "-f", &file], || {
        assert_eq!(strategy(&cluster, "agent")["type"], "OnDelete");
        assert_eq!(pods(&cluster, "agent", |pod| is_new(pod) && broken(pod)).len(), 5);
    });
    assert_finishes_tidily(&cluster, &run);
    assert_eq!(strategy(&cluster, "agent"), before);
}

#[test]
fn scale_out() {
    let cluster = Cluster::start();
    cluster.add([agent("agent", "new")]);
    let advice = pace(&cluster, &["scale-out", "default/agent"]);
    for cost in ["roll", "Karpenter", "Workloads"] {
        assert_says(&advice, 1, cost);
    }
    assert_eq!(cluster.api.get(DAEMONSET, "agent")["metadata"]["generation"], 1);
    let for_git = cluster.run(&["pace", "scale-out", "default/agent", "--print-manifest"]).success().stdout;
    assert!(for_git.lines().nth(1).unwrap().contains(" label nodes --all "), "{for_git}");
    let patch = advice.stdout.lines().find(|line| line.trim().starts_with("kubectl") && line.contains("patch"));
    cluster.shell(patch.expect("a patch")).success();

    let exporter = cluster.exporter(&[]);
    cluster.add_nodes("agent", 0..NODES);
    exporter.wait_for_breakdown("reason", "daemonset_pods_missing", &[], "paced=20");
    let run = crash_and_resume(&cluster, &["scale-out", "default/agent", "--follow"], || {});
    cluster.kubelet.set(|_| Behaviour::Ready);
    cluster.add_nodes("agent", NODES..NODES + 3);
    wait_for_rollout(&cluster.api, "agent", NODES + 3);
    exporter.wait_for_breakdown("cause", "daemonset_pod_starts_total", &[], "scale_out=23");
    run.signal("INT");
    assert_finishes_tidily(&cluster, &run);
}

//! Which cordons a run lifts, and which it leaves to others.

use serde_json::{Value, json};

use super::{cordoned, count, marked, stranded_agent};
use crate::pace::{BRISK, assert_says};
use crate::support::api::{NODE, key};
use crate::support::cluster::Cluster;
use crate::support::exporter::BINARY;
use crate::support::objects::object;
use crate::support::pod_watch::node_of;
use crate::support::process::{Process, command};
use crate::support::rollout::wait_for_rollout;
use crate::support::wait::wait_for;

const LEASE: (&str, &str) = ("coordination.k8s.io/v1", "Lease");

const VICTIM_IS_ENDING: &str = "Waiting for the evicted pods to end";

fn make_room(agent: &str) -> Vec<&str> {
    [&["make-room", agent], &BRISK[..]].concat()
}

/// A run that has cordoned the node and evicted a pod, which ends once the kubelet is let go on.
fn held_run(cluster: &Cluster, name: &str) -> Process {
    let agent = stranded_agent(cluster, name);
    cluster.kubelet.hold_deletions(true);
    let run = cluster.spawn(&make_room(&agent));
    wait_for("the eviction", || run.log().contains(VICTIM_IS_ENDING));
    assert!(cordoned(cluster).contains(&name.into()), "{}", run.log());
    run
}

#[test]
fn its_own_cordons_are_lifted() {
    let cluster = Cluster::lifelike();
    after_ctrl_c(&cluster);
    when_the_terminal_of_a_pipeline_closes(&cluster);
    after_a_run_of_the_previous_release(&cluster);
}

fn after_ctrl_c(cluster: &Cluster) {
    let run = held_run(cluster, "interrupted");
    assert_says(&cluster.run(&make_room("agents/interrupted")), 2, "another run");
    assert_eq!(cordoned(cluster), ["interrupted"]);
    let lease = key(&cluster.api.list(LEASE, "fieldSelector=metadata.namespace=agents")[0]);
    run.signal("INT");
    assert_eq!((run.wait_for_exit().code(), marked(cluster)), (Some(1), vec![]));
    a_lease_that_is_given_up_during_the_wait_is_taken(cluster, &lease);
}

/// A run that ends with an eviction still open leaves its Lease behind, without a holder.
fn a_lease_that_is_given_up_during_the_wait_is_taken(cluster: &Cluster, lease: &str) {
    cluster.api.apply(&object(LEASE, lease, json!({"spec": {"holderIdentity": "other", "leaseDurationSeconds": 20}})));
    let run = cluster.spawn(&[&make_room("agents/interrupted")[..], &["--lease-duration=7s"]].concat());
    wait_for("the run to wait", || run.log().contains("An earlier run holds the Lease"));
    cluster.api.merge(LEASE, lease, &json!({"spec": null}));
    wait_for("the run's own Lease", || cluster.api.get(LEASE, lease)["spec"]["leaseDurationSeconds"] == 7);
    run.signal("INT");
    assert_eq!((run.wait_for_exit().code(), marked(cluster)), (Some(1), vec![]));
}

/// `tee` dies with the terminal, so that every later line of the run meets a broken pipe.
fn when_the_terminal_of_a_pipeline_closes(cluster: &Cluster) {
    let (agent, log) = (stranded_agent(cluster, "piped"), cluster.write_file("make-room.log", ""));
    cluster.kubelet.hold_deletions(true);
    let line = format!(
        "{BINARY} --kubeconfig {} --node-grace=0s make-room {agent} --yes 2>&1 | tee {log}",
        cluster.kubeconfig
    );
    // `script` holds a terminal, which closes when it dies. Under nohup it would pass on an ignored SIGHUP.
    let script = ["--default-signal=HUP", "script", "--quiet", "--flush", "--command", &line, "/dev/null"];
    let terminal = Process::spawn(command("env").args(script));
    wait_for("the eviction", || std::fs::read_to_string(&log).unwrap().contains(VICTIM_IS_ENDING));
    assert_eq!(cordoned(cluster), ["piped"]);
    terminal.signal("KILL");
    let leases = || cluster.api.list(LEASE, "fieldSelector=metadata.namespace=agents");
    // The Lease itself stays, with the eviction whose replacement is not Ready yet.
    let is_held = |lease: &Value| {
        lease["metadata"]["name"].to_string().contains("piped") && lease["spec"]["holderIdentity"].is_string()
    };
    wait_for("the cleanup", || marked(cluster).is_empty() && !leases().iter().any(is_held));
    cluster.kubelet.hold_deletions(false);
}

/// That release wrote no claim. Its run is found killed before its eviction, and then after the pod was bound.
fn after_a_run_of_the_previous_release(cluster: &Cluster) {
    let agent = stranded_agent(cluster, "inherited");
    let annotations = json!({"daemonset-exporter.io/cordoned-for": agent});
    let patch = json!({"metadata": {"annotations": annotations}, "spec": {"unschedulable": true}}).to_string();
    for evictions in [1, 0] {
        let manager = "--field-manager=daemonset-exporter-make-room";
        cluster.kubectl(&["patch", "node", "inherited", manager, "-p", &patch]).success();
        let run = cluster.run(&make_room(&agent));
        assert_says(&run, 0, "Done");
        assert_eq!((run.stdout.matches("Evicted ").count(), marked(cluster)), (evictions, vec![]), "{run:#?}");
        wait_for_rollout(&cluster.api, &agent, 1);
    }
}

#[test]
fn a_node_that_is_drained_or_taken_by_an_autoscaler_meanwhile_stays_cordoned() {
    let cluster = Cluster::lifelike();
    let assert_stays_cordoned = |run: Process, node: &str, why: &str| {
        run.wait_for_exit();
        let log = run.log();
        let (_, table) = log.split_once("These stay cordoned").unwrap_or_else(|| panic!("{log}"));
        assert!(table.lines().any(|row| row.contains(node) && row.contains(why)), "{log}");
        let node = cluster.api.get(NODE, node);
        assert_eq!(node["spec"]["unschedulable"], true);
        // With an annotation left, a later run would take the cordon for its own.
        assert!(!node["metadata"]["annotations"].to_string().contains("daemonset-exporter.io"), "{node}");
    };

    let run = held_run(&cluster, "drained");
    std::thread::scope(|scope| {
        scope.spawn(|| cluster.kubectl(&["drain", "drained", "--ignore-daemonsets", "--timeout=60s"]).success());
        wait_for("the drain's evictions", || {
            let is_staying =
                |pod: &Value| node_of(pod) == Some("drained") && pod["metadata"]["deletionTimestamp"].is_null();
            count(&cluster, "drained-web", is_staying) == 0
        });
        cluster.kubelet.hold_deletions(false);
    });
    assert_stays_cordoned(run, "drained", "drain");

    let run = held_run(&cluster, "taken");
    cluster.kubectl(&["taint", "node", "taken", "ToBeDeletedByClusterAutoscaler=1:NoSchedule"]).success();
    cluster.kubelet.hold_deletions(false);
    assert_stays_cordoned(run, "taken", "being removed");
}

//! The headroom that Prometheus holds is the scheduler's, to the last unit.

use std::time::Duration;

use serde_json::json;

use crate::support::api::{DAEMONSET, NODE};
use crate::support::cluster::Cluster;
use crate::support::exporter::BINARY;
use crate::support::objects::{Build, daemonset, node, pod, requests_patch};
use crate::support::pod_watch::node_of;
use crate::support::process::{Output, command};
use crate::support::prometheus::{Config, Prometheus};
use crate::support::rollout::{wait_for_rollout, wait_for_stranded_pod};
use crate::support::wait::{wait_for, wait_for_eq, wait_within};

fn packed() -> Cluster {
    let cluster = Cluster::start();
    // What kubectl prints tells the release only through the nodes.
    let version = format!("v1.{}.0", cluster.minor);
    cluster.add(
        ["loose", "tight", "middling"].map(|name| node(name, "").with("/status/nodeInfo/kubeletVersion", &*version)),
    );
    cluster.deploy(&daemonset("agent", "cpu=100m"), 3);
    cluster.add([pod("large", "tight", "cpu=3563m"), pod("small", "middling", "cpu=3")]);
    cluster
}

#[test]
fn a_request_can_grow_by_the_headroom_and_not_by_one_millicore_more() {
    let cluster = packed();
    let exporter = cluster.exporter(&[]);
    let prometheus = Prometheus::start(Config { targets: &[(&exporter.address, "")], ..Config::default() });
    let query = r#"min(daemonset_headroom{daemonset="agent", resource="cpu"})"#;
    let headroom = wait_for("the first scrape", || prometheus.value(query));
    assert_eq!(headroom, 0.337);

    let most = 100 + (headroom * 1000.0).round() as u32;
    cluster.api.patch(DAEMONSET, "agent", &requests_patch(&format!("cpu={most}m")));
    wait_for_rollout(&cluster.api, "agent", 3);
    wait_for_eq("the headroom", Some(0.0), || prometheus.value(query));

    cluster.api.patch(DAEMONSET, "agent", &requests_patch(&format!("cpu={}m", most + 1)));
    assert_eq!(node_of(&wait_for_stranded_pod(&cluster.api, "agent")), Some("tight"));
    wait_within(Duration::from_secs(5), "the stranded pod to show", || {
        let scrape = exporter.scrape();
        scrape.breakdown("reason", "daemonset_pods_pending", &[]) == "insufficient_cpu=1"
            && scrape.breakdown("node", "daemonset_pod_headroom", &[("resource", "cpu")]) == "tight=-0.001"
    });
    let query = r#"daemonset_pod_headroom{node="tight", resource="cpu"}"#;
    wait_for_eq("the shortfall", Some(-0.001), || prometheus.value(query));
    assert_lints_clean(&cluster, &exporter.get("/metrics").1);
}

#[track_caller]
fn assert_lints_clean(cluster: &Cluster, scrape: &str) {
    let file = std::fs::File::open(cluster.write_file("scrape.txt", scrape)).unwrap();
    let linted = Output::of(command("promtool").args(["check", "metrics"]).stdin(file)).success();
    assert_eq!(linted.stdout + &linted.stderr, "");
}

#[test]
fn series_go_with_their_node_and_their_daemonset() {
    let cluster = packed();
    let exporter = cluster.exporter(&["--metrics.pod-headroom=all"]);
    let series = |label, value| exporter.scrape().all.iter().filter(|series| series.label(label) == value).count();
    assert_eq!(series("node", "tight"), 6);
    cluster.api.delete(NODE, "tight");
    wait_for_eq("the node's series", 0, || series("node", "tight"));
    exporter.wait_for_value("daemonset_headroom", &[("resource", "cpu")], 0.9);

    cluster.api.delete(DAEMONSET, "agent");
    wait_for_eq("the DaemonSet's series", 0, || series("daemonset", "agent"));
    assert_eq!(series("node", "loose"), 3);
    assert_lints_clean(&cluster, &Output::of(command(BINARY).args(["--demo", "metrics"])).success().stdout);
}

#[test]
fn snapshots_give_the_answers_of_the_live_cluster_and_ours_holds_no_secret() {
    let cluster = packed();
    let secretive = daemonset("secretive", "cpu=500m")
        .with("/metadata/annotations/note", "hunter2")
        .with("/spec/template/metadata/annotations/note", "hunter2")
        .with_pod_spec("/containers/0", json!({"command": ["hunter2"], "args": ["hunter2"]}))
        .with_pod_spec("/containers/0/env", json!([{"name": "PASSWORD", "value": "hunter2"}]));
    cluster.kubectl(&["apply", "-f", &cluster.manifest(&secretive)]).success();
    let exporter = cluster.exporter(&[]);
    let own = [("daemonset", "secretive")];
    exporter.wait_for_breakdown("reason", "daemonset_pods_pending", &own, "insufficient_cpu=1");
    exporter.wait_for_value("daemonset_rollout_updated_nodes", &own, 2.0);

    let ours = cluster.run(&["snapshot"]).success().stdout;
    assert!(!ours.contains("hunter2"));
    let kinds = "nodes,pods,daemonsets,controllerrevisions,priorityclasses";
    let dump = |format| cluster.kubectl(&["get", kinds, "-A", "-o", format]).success().stdout;
    let changed = cluster.manifest(&secretive.clone().with_pod_spec("/containers/0/args", json!(["other"])));
    let unchanged = cluster.manifest(&secretive);
    let answers = |ask: &dyn Fn(&[&str]) -> Output| {
        let plan = |file| {
            let json = ask(&["plan", "-f", file, "-o", "json"]).stdout;
            let json = json.replace(&format!(" --kubeconfig {}", cluster.kubeconfig), "");
            serde_json::from_str::<serde_json::Value>(&json).unwrap()["daemonsets"].take()
        };
        let scrape = ask(&["metrics"]).success().stdout;
        let lasting =
            |line: &&str| !["timestamp", "daemonset_exporter_", "process_"].iter().any(|part| line.contains(part));
        (plan(&changed), plan(&unchanged), scrape.lines().filter(lasting).collect::<Vec<_>>().join("\n"))
    };
    let live = answers(&|args| cluster.run(args));
    assert_eq!((&live.0[0]["change"], &live.1[0]["change"]), (&json!("update"), &json!("unchanged")));
    for snapshot in [ours, dump("json"), dump("yaml")] {
        let file = cluster.write_file("snapshot", &snapshot);
        let offline =
            |args: &[&str]| Output::of(command(BINARY).args(args).args(["--node-grace=0s", "--snapshot", &file]));
        assert_eq!(answers(&offline), live);
    }
}

//! The limits of `make-room --follow`, and how it shares a cluster with replicas, people and outages.

use std::time::Instant;

use serde_json::json;

use super::follower::{self, NAME, NAMESPACE};
use super::{agent, evicted, fewest_ready, make_room, marked, packed, stranded_agent};
use crate::dashboards::queries_of_panels;
use crate::pace::assert_says;
use crate::support::api::DAEMONSET;
use crate::support::applier::Applier;
use crate::support::cluster::Cluster;
use crate::support::exporter::Exporter;
use crate::support::objects::{Build, daemonset, requests_patch};
use crate::support::prometheus::{Config, Prometheus};
use crate::support::proxy::{Mode, Proxy};
use crate::support::rollout::{wait_for_rollout, wait_for_stranded_pod};
use crate::support::rules;
use crate::support::wait::{wait_for, wait_for_eq};

const HALTED: &str = "daemonset_make_room_halted";
const UNHELPED: &str = "daemonset_make_room_unhelped_nodes";
const LEADER: &str = "daemonset_make_room_leader";

fn raise_the_request(cluster: &Cluster) {
    Applier::HelmServerSide.apply(cluster, "agents", &[agent("cpu=500m").rolling_update(4, 0)]).success();
}

fn wait_for_line(follower: &Exporter, line: &str) {
    wait_for(line, || follower.process.log().contains(line));
}

#[test]
fn the_chart_starts_as_a_dry_run_and_the_hourly_limit_outlasts_a_restart() {
    let cluster = packed(4);
    follower::install(&cluster, true, &[]);
    let dry_run = follower::start(&cluster);
    raise_the_request(&cluster);
    dry_run.wait_for_value("daemonset_make_room_planned_evictions", &[], 4.0);
    assert_eq!(dry_run.process.log().matches("agents/agent: Would evict default/web-").count(), 4);
    let account = format!("--as=system:serviceaccount:{NAMESPACE}:{NAME}");
    let rights = cluster.kubectl(&["auth", "can-i", "--list", "-n", NAMESPACE, &account]).success().stdout;
    let writes = rights.lines().filter(|line| ["create", "patch", "update"].iter().any(|verb| line.contains(verb)));
    assert!(writes.clone().all(|line| line.starts_with("selfsubject")), "{:?}", Vec::from_iter(writes));
    assert_eq!((evicted(&cluster), marked(&cluster)), (0, vec![]));

    follower::install(&cluster, false, &["--max-evictions-per-hour=3"]);
    let first = follower::start(&cluster);
    first.wait_for_breakdown("cause", UNHELPED, &[], "eviction_limit=1");
    first.wait_for_value("daemonset_make_room_cleared_nodes_total", &[], 3.0);
    wait_for_eq("the Events", 6, || follower::events(&cluster, "EvictedForRoom").len());
    let events = follower::events(&cluster, "EvictedForRoom");
    assert_eq!(events.iter().filter(|event| event.starts_with("Pod: ") && event.contains("agents/agent")).count(), 3);
    first.process.signal("TERM");
    assert!(first.process.wait_for_exit().success());

    let (second, rules) = (follower::start(&cluster), rules::with_least_holds());
    let prometheus = Prometheus::start(Config {
        targets: &[(&second.address, "cluster=test"), (&dry_run.address, "cluster=test")],
        rule_files: &[rules.path().to_str().unwrap()],
        ..Config::default()
    });
    let alert = r#"ALERTS{alertname="DaemonSetMakeRoomHalted", alertstate="firing", cause="hourly_limit"}"#;
    wait_for("the alert", || prometheus.value(alert));
    for query in queries_of_panels("daemonset_make_room_") {
        for selector in query.selectors {
            wait_for(&selector, || !prometheus.query(&selector).is_empty());
        }
        prometheus.query(&query.interpolated);
    }
    assert_eq!((evicted(&cluster), fewest_ready(&cluster, 12), marked(&cluster)), (3, 11, vec![]));
}

#[test]
fn one_of_two_replicas_acts_and_neither_does_while_it_is_blind() {
    let cluster = packed(4);
    follower::install(&cluster, false, &[]);
    let proxy = Proxy::start(&cluster);
    let first = follower::start_at(&cluster, &proxy.url);
    first.wait_for_value(LEADER, &[], 1.0);
    let second = follower::start_at(&cluster, &proxy.url);
    wait_for_line(&second, "Standing by");

    // Its writes would still go through, so only its own caution holds it back.
    proxy.set(Mode::SilentWatches);
    raise_the_request(&cluster);
    for replica in [&first, &second] {
        replica.wait_for_breakdown("cause", HALTED, &[], "blind=1");
    }
    proxy.set(Mode::Refuse);
    wait_for_line(&first, "Connection refused");
    assert_eq!((evicted(&cluster), marked(&cluster)), (0, vec![]));

    proxy.set(Mode::Pass);
    wait_for_rollout(&cluster.api, "agents/agent", 4);
    wait_for("the nodes to be released", || marked(&cluster).is_empty());
    let mut evictions =
        [&first, &second].map(|follower| follower.scrape().sum("daemonset_make_room_evictions_total", &[]));
    evictions.sort_by(f64::total_cmp);
    assert_eq!((evictions, evicted(&cluster), fewest_ready(&cluster, 12)), ([0.0, 4.0], 4, 11));
}

#[test]
fn it_gives_way_to_a_persons_run() {
    let cluster = packed(4);
    follower::install(&cluster, false, &["--revision-delay=5s"]);
    let follower = follower::start(&cluster);
    raise_the_request(&cluster);
    wait_for_stranded_pod(&cluster.api, "agents/agent");
    cluster.kubelet.hold_deletions(true);
    let run = std::thread::scope(|threads| {
        let run = threads.spawn(|| make_room(&cluster, &[]));
        wait_for_line(&follower, "Giving way");
        cluster.kubelet.hold_deletions(false);
        run.join().unwrap()
    });
    assert_says(&run, 0, "Done");
    assert_eq!((evicted(&cluster), fewest_ready(&cluster, 12)), (4, 11));
}

#[test]
fn it_acts_only_for_the_chosen_daemonsets_and_tells_of_a_missing_permission() {
    let cluster = Cluster::lifelike();
    follower::install(&cluster, false, &[]);
    let follower = follower::start(&cluster);
    follower.wait_for_value(LEADER, &[], 1.0);
    let chosen = stranded_agent(&cluster, "one");
    let since = Instant::now();
    wait_for_eq("the evictions", 1, || evicted(&cluster));
    eprintln!("the evicted pod was gone after {:?}", since.elapsed());
    wait_for_rollout(&cluster.api, &chosen, 1);

    cluster.add([daemonset("other", "cpu=1500m").on("group=one")]);
    wait_for_stranded_pod(&cluster.api, "default/other");
    let role = ("rbac.authorization.k8s.io/v1", "ClusterRole");
    let mut rules = cluster.api.get(role, NAME)["rules"].as_array().unwrap().clone();
    rules.retain(|rule| rule["verbs"] != json!(["create"]));
    cluster.api.merge(role, NAME, &json!({"rules": rules}));
    follower.wait_for_breakdown("cause", HALTED, &[], "permission=1");
    wait_for_line(&follower, "It lacks the permission to create pods/eviction");
    assert_eq!(evicted(&cluster), 1);

    cluster.api.delete(DAEMONSET, "default/other");
    cluster.api.patch(DAEMONSET, &chosen, &requests_patch("cpu=1700m"));
    wait_for_stranded_pod(&cluster.api, &chosen);
    cluster.helm(&["rollback", NAMESPACE, "1", "--namespace", NAMESPACE, "--force-conflicts"]).success();
    wait_for_rollout(&cluster.api, &chosen, 1);
    follower.wait_for_breakdown("cause", HALTED, &[], "");
}

//! One object that cannot be understood.

use serde_json::json;

use super::{BEFORE, Cluster, STALE, headroom};
use crate::support::api::POD;
use crate::support::exporter::Exporter;
use crate::support::objects::{Build, pod};
use crate::support::pod_status::Behaviour;

const SKIPPED: &str = "daemonset_exporter_skipped_objects";
const SECRET: &str = "a-value-that-must-not-be-logged";

/// Puts a pod on node `b`, and has the proxy spoil it by replacing `from`, which no other object contains.
fn spoils_only_its_own_node(cluster: Cluster, from: &str, to: &str) {
    let api = &cluster.plane.api;
    cluster.kubelet.set(|pod| if pod["metadata"]["name"] == "odd" { Behaviour::Ignore } else { Behaviour::Ready });
    let saw_it_in_a_watch = cluster.watching_exporter(&[]);
    cluster.proxy.rewrite(from, to);
    api.create(&pod("odd", "b", "cpu=1500m").with("/spec/containers/0/env", json!([{"name": "KEY", "value": SECRET}])));
    let exporters = [saw_it_in_a_watch, Exporter::start(&cluster.proxy.kubeconfig, &[])];

    for exporter in &exporters {
        exporter.wait_for_value(SKIPPED, &[("kind", "Pod")], 1.0);
        exporter.wait_for_value("daemonset_nodes", &[("verdict", "unknown")], 1.0);
        let scrape = exporter.scrape();
        assert_eq!(scrape.value("daemonset_nodes", &[("verdict", "fits")]), Some(1.0));
        assert_eq!((headroom(&scrape, "a"), headroom(&scrape, "b")), (BEFORE, None));
        assert_eq!(scrape.value(STALE, &[]), Some(0.0));
    }

    // It ends in one of two ways: deleted while still spoilt, or readable again.
    api.delete_now(POD, "odd");
    for exporter in &exporters {
        exporter.wait_for_value(SKIPPED, &[("kind", "Pod")], 0.0);
    }
    api.create(&pod("odd", "b", "cpu=1500m"));
    for exporter in &exporters {
        exporter.wait_for_value(SKIPPED, &[("kind", "Pod")], 1.0);
    }
    cluster.proxy.stop_rewriting();
    api.patch(POD, "odd", &json!({}).labels("touched=yes"));
    cluster.change();

    for exporter in &exporters {
        cluster.assert_recovers(exporter);
        exporter.wait_for_value(SKIPPED, &[("kind", "Pod")], 0.0);
        assert!(!exporter.process.log().contains(SECRET));
    }
}

#[test]
fn a_field_of_the_wrong_type() {
    spoils_only_its_own_node(Cluster::start().json_only(), r#""requests":{"cpu":"1500m"}"#, r#""requests":["cpu"]"#);
}

#[test]
fn an_absurd_quantity() {
    spoils_only_its_own_node(Cluster::start().json_only(), r#""cpu":"1500m""#, r#""cpu":"1e400""#);
}

#[test]
fn an_unknown_enum_value() {
    spoils_only_its_own_node(Cluster::start().json_only(), r#""phase":"Pending""#, r#""phase":"Hibernating""#);
}

#[test]
fn protobuf_with_a_length_past_the_end() {
    spoils_only_its_own_node(Cluster::start(), "\x051500m", "\x7f1500m");
}

#[test]
fn protobuf_with_an_absurd_quantity() {
    spoils_only_its_own_node(Cluster::start(), "1500m", "1e400");
}

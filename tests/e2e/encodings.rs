//! Pods and nodes read the same as protobuf and as JSON.

use serde_json::Value;

use crate::support::api::{POD, key};
use crate::support::control_plane::{ControlPlane, Options};
use crate::support::exporter::{self, Exporter};
use crate::support::objects::{daemonset, node, pod};
use crate::support::proxy::Proxy;
use crate::support::server::Request;
use crate::support::wait::wait_for;

struct Cluster {
    protobuf: Proxy,
    json: Proxy,
    plane: ControlPlane,
}

impl Cluster {
    /// No controller runs, so nothing changes between two readings.
    fn start() -> Self {
        let plane = ControlPlane::start_with(Options { api_only: true, ..Options::default() });
        let (protobuf, json) = (Proxy::start(&plane), Proxy::start(&plane));
        json.speak_only_json();
        Self { protobuf, json, plane }
    }

    fn add_objects_with_every_field(&self) {
        let api = &self.plane.api;
        for object in serde_saphyr::from_multiple::<Value>(include_str!("fixtures/every_field.yaml")).unwrap() {
            let kind = (object["apiVersion"].as_str().unwrap(), object["kind"].as_str().unwrap());
            let collection = api.path(kind, "");
            // Not strict, so that a release drops what it does not know. Admission takes a moment to see a new class.
            wait_for("admission", || match api.try_request("POST", collection.trim_end_matches('/'), &object) {
                Err(error) if error.code != 403 => panic!("{error:?}"),
                answer => answer,
            });
            if object["kind"] == "Pod" && object["status"].is_object() {
                api.patch_status(POD, &key(&object), &object["status"]);
            }
        }
        api.delete(POD, "bound");
    }

    fn both(&self, args: &[&str]) -> [Value; 2] {
        [&self.protobuf, &self.json].map(|proxy| exporter::run(&proxy.kubeconfig, args).json())
    }
}

/// A snapshot is written from the structs that both encodings are read into, so it shows field by field what was read.
#[test]
fn every_field_reads_the_same() {
    let cluster = Cluster::start();
    cluster.add_objects_with_every_field();
    let [protobuf, json] = cluster.both(&["snapshot"]).map(|mut snapshot| snapshot["items"].take());
    for (ours, theirs) in protobuf.as_array().unwrap().iter().zip(json.as_array().unwrap()) {
        assert_eq!(ours, theirs);
    }
    let pods = |items: &Value| items.as_array().unwrap().iter().filter(|item| item["kind"] == "Pod").count();
    assert_eq!((pods(&protobuf), pods(&json)), (3, 3));

    // Only protobuf has a length in front of the text, so this shows that the two really differed on the wire.
    for proxy in [&cluster.protobuf, &cluster.json] {
        proxy.rewrite("\x08Evicted!", "\x08Rewrote!");
    }
    let rewritten = cluster.both(&["snapshot"]).map(|snapshot| snapshot.to_string().contains("Rewrote!"));
    assert_eq!(rewritten, [true, false]);
}

#[test]
fn a_list_from_the_watch_cache_and_its_watch_give_the_same_figures_as_pages_of_json() {
    let cluster = Cluster::start();
    let api = &cluster.plane.api;
    api.create(&daemonset("agent", "cpu=250m"));
    api.create(&node("a", "pods=1000"));
    for index in 0..520 {
        api.create(&pod(&format!("filler-{index}"), "a", "cpu=1m"));
    }
    let exporters = [&cluster.protobuf, &cluster.json].map(|proxy| Exporter::start(&proxy.kubeconfig, &[]));
    let count = |parameter| {
        let wanted = |request: &Request| request.resource() == "pods" && request.parameter(parameter).is_some();
        [cluster.protobuf.count(wanted), cluster.json.count(wanted)]
    };
    assert_eq!((count("resourceVersionMatch"), count("continue")), ([1, 0], [0, 1]));

    cluster.add_objects_with_every_field();
    api.delete_now(POD, "filler-0");
    for exporter in &exporters {
        exporter.wait_for_value("daemonset_node_headroom", &[("node", "a"), ("resource", "cpu")], 3.231);
    }
    exporters[0].wait_for_agreement_with(&exporters[1]);

    let [protobuf, json] = cluster.both(&["explain", "node", "a", "-o", "json"]);
    assert_eq!(protobuf["free"], json["free"]);
    assert_eq!(protobuf["free"]["cpu"], 3.481);
}

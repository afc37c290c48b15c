//! Builders of Kubernetes objects for tests. Nodes, DaemonSets and their pods are an hour old at [`NOW`] by default.

use serde_json::{Value, json};

use super::shared::{self, Build, pairs};
use crate::{
    model::{Change, Cluster, DaemonSet, Key, Labels, Node, Object, Pod, Store, Time},
    source::{Endpoint, decode::Decoder},
};

pub const NOW: Time = Time(1_800_000_000_000);
pub const REQUIRED_TERMS: &str =
    "/affinity/nodeAffinity/requiredDuringSchedulingIgnoredDuringExecution/nodeSelectorTerms";
const HOUR: i64 = 3600;

pub fn ago(seconds: i64) -> String {
    Time(NOW.0 - seconds * 1000).to_string()
}

pub fn key(name: &str) -> Key {
    Key::new("default", name)
}

pub fn labels(text: &str) -> Labels {
    text.split(',').filter_map(|pair| pair.split_once('=')).map(|(key, value)| (key.into(), value.into())).collect()
}

/// A Ready node with 4 cores, 8Gi and 110 pod slots.
pub fn node(name: &str) -> Value {
    shared::node(name, "").readiness("True").created(HOUR)
}

/// A workload's pod, running on `node` unless that is empty.
pub fn pod(key: &str, node: &str, requests: &str) -> Value {
    shared::pod(key, node, requests).with("/status/phase", if node.is_empty() { "Pending" } else { "Running" })
}

pub fn daemonset(key: &str, requests: &str) -> Value {
    shared::daemonset(key, requests).template_generation("1").created(HOUR)
}

fn owned_by(daemonset: &Value, suffix: &str) -> Value {
    let (namespace, name) = (&daemonset["metadata"]["namespace"], daemonset["metadata"]["name"].as_str().unwrap());
    let owner = json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "name": name, "controller": true});
    json!({"metadata": {"namespace": namespace, "name": format!("{name}-{suffix}"), "ownerReferences": [owner]}})
        .created(HOUR)
}

/// The Pending pod that the controller creates for a node from the current template. It is not bound yet.
pub fn pending(daemonset: &Value, node: &str) -> Value {
    let pin = json!([{"matchFields": [requirement("metadata.name", "In", &[node])]}]);
    json!({"apiVersion": "v1", "kind": "Pod", "status": {"phase": "Pending"}})
        .with("", daemonset["spec"]["template"].clone())
        .with("", owned_by(daemonset, node))
        .labels("pod-template-generation=1")
        .with_pod_spec(REQUIRED_TERMS, pin)
}

/// The pod of [`pending`], once it is bound, Running and Ready.
pub fn running(daemonset: &Value, node: &str) -> Value {
    pending(daemonset, node).with("/spec/nodeName", node).with("/status/phase", "Running").readiness("True")
}

pub fn revision(daemonset: &Value, hash: &str, number: i64) -> Value {
    let data = json!({"spec": {"template": daemonset["spec"]["template"]}});
    json!({"apiVersion": "apps/v1", "kind": "ControllerRevision", "revision": number, "data": data})
        .with("", owned_by(daemonset, hash))
        .labels(&format!("controller-revision-hash={hash}"))
}

pub fn disruption_budget(key: &str, selector: &str, allowed: i64) -> Value {
    let key = if key.contains('/') { key.to_owned() } else { format!("default/{key}") };
    let fields =
        json!({"spec": {"selector": {"matchLabels": pairs(selector)}}, "status": {"disruptionsAllowed": allowed}});
    shared::object(("policy/v1", "PodDisruptionBudget"), &key, fields)
}

pub fn requirement(key: &str, operator: &str, values: &[&str]) -> Value {
    json!({"key": key, "operator": operator, "values": values})
}

/// A VerticalPodAutoscaler that recommends `requests` for the DaemonSet's container `main`.
pub fn vpa(daemonset: &str, requests: &str) -> Value {
    let recommendations = json!([{"containerName": "main", "target": pairs(requests)}]);
    shared::object(("autoscaling.k8s.io/v1", "VerticalPodAutoscaler"), &format!("default/{daemonset}"), json!({}))
        .with("/spec/targetRef", json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "name": daemonset}))
        .with("/status/recommendation/containerRecommendations", recommendations)
}

pub fn volume_claim(name: &str, access_mode: &str) -> Value {
    shared::object(
        ("v1", "PersistentVolumeClaim"),
        &format!("default/{name}"),
        json!({"spec": {"accessModes": [access_mode]}}),
    )
}

/// Ways to vary an object, beyond those that the end-to-end tests need.
pub trait Vary: Build {
    fn created(self, seconds_ago: i64) -> Self {
        self.with("/metadata/creationTimestamp", ago(seconds_ago))
    }

    fn started(self, seconds_ago: i64) -> Self {
        self.with("/status/startTime", ago(seconds_ago))
    }

    fn terminating(self) -> Self {
        self.with("/metadata/deletionTimestamp", ago(-30))
    }

    /// Sets the Ready condition of a node or a pod.
    fn readiness(self, status: &str) -> Self {
        self.with("/status/conditions", json!([{"type": "Ready", "status": status, "lastTransitionTime": ago(HOUR)}]))
    }

    fn not_ready(self) -> Self {
        self.readiness("False")
    }

    fn allocatable(self, amounts: &str) -> Self {
        self.with("/status/allocatable", pairs(amounts))
    }

    fn priority(self, priority: i32) -> Self {
        self.with_pod_spec("/priority", priority)
    }

    fn nominated_to(self, node: &str) -> Self {
        self.with("/status/nominatedNodeName", node)
    }

    /// Gives the container `main` three restarts, the last after an exit `seconds_ago`.
    fn crashed(self, reason: &str, seconds_ago: i64) -> Self {
        let exit = json!({"reason": reason, "exitCode": 1, "finishedAt": ago(seconds_ago)});
        self.with(
            "/status/containerStatuses",
            json!([{"name": "main", "restartCount": 3, "lastState": {"terminated": exit}}]),
        )
    }

    fn preempted(self) -> Self {
        let mark = json!({"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler"});
        self.with("/status/conditions", json!([mark]))
    }

    fn without_network(self) -> Self {
        let node = self.not_ready().taint("node.kubernetes.io/not-ready", "", "NoSchedule");
        node.with("/status/conditions/0/message", "container runtime network not ready: reason:NetworkPluginNotReady")
    }

    fn controlled_by(self, kind: &str) -> Self {
        self.member_of(kind, "owner")
    }

    fn member_of(self, kind: &str, name: &str) -> Self {
        self.with(
            "/metadata/ownerReferences",
            json!([{"apiVersion": "example.com/v1", "kind": kind, "name": name, "controller": true}]),
        )
    }

    fn mounting(self, claim: &str) -> Self {
        self.with_pod_spec("/volumes", json!([{"name": claim, "persistentVolumeClaim": {"claimName": claim}}]))
    }

    fn template_generation(self, generation: &str) -> Self {
        self.with("/metadata/annotations/deprecated.daemonset.template.generation", generation)
    }
}

impl Vary for Value {}

pub fn decoded(object: Value) -> Object {
    let kind = Endpoint::recognise(object["apiVersion"].as_str().unwrap(), object["kind"].as_str().unwrap()).unwrap();
    match Decoder::default().decode(kind, object.to_string().as_bytes()) {
        Change::Put(object) => object,
        Change::Remove(..) => panic!("the decoder passes over {object}"),
    }
}

pub fn decoded_node(node: Value) -> Node {
    let Object::Node(node) = decoded(node) else { panic!("not a readable node") };
    node
}

pub fn decoded_pod(pod: Value) -> Pod {
    let Object::Pod(pod) = decoded(pod) else { panic!("not a readable pod") };
    pod
}

pub fn decoded_daemonset(daemonset: Value) -> DaemonSet {
    let Object::DaemonSet(daemonset) = decoded(daemonset) else { panic!("not a readable DaemonSet") };
    daemonset
}

/// Decodes the objects into a cluster. If two have the same kind and name, the later replaces the earlier.
pub fn cluster(objects: impl IntoIterator<Item = Value>) -> Cluster {
    let mut store = Store::default();
    for object in objects {
        store.apply(Change::Put(decoded(object)));
    }
    store.into_cluster()
}

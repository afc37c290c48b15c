//! Puts the workload into a real API server, once: etcd's data is kept between runs.
//!
//! Each owner's first pod goes through the API server. The others are copies of the bytes that it stored, with another
//! name, UID and node, written straight to etcd. That is the same data in a small fraction of the time.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::support::api::{DAEMONSET, key};
use crate::support::client;
use crate::support::control_plane::{ControlPlane, Options};
use crate::workload::{Owner, PODS_PER_NODE, PodId, Workload, controller_revision, node_name};

/// Raise this when the workload changes, so that kept data is not mistaken for the new one.
const WORKLOAD_VERSION: u32 = 1;

/// A freshly started etcd and API server that hold the workload.
pub fn filled_control_plane(cache: &Path, nodes: usize) -> ControlPlane {
    let dir = cache.join(format!("v{WORKLOAD_VERSION}-{nodes}-nodes"));
    let (data, done) = (dir.join("etcd"), dir.join("filled"));
    if !done.exists() {
        if dir.exists() {
            fs::remove_dir_all(&dir).unwrap();
        }
        eprintln!("Filling {} with {nodes} nodes. Later runs reuse it.", dir.display());
        // A cache would decode every pod as it is written.
        let plane = start(data.clone(), &["--watch-cache=false"]);
        fill(&plane, Workload::new(nodes));
        drop(plane);
        fs::write(done, "").unwrap();
    }
    start(data, &[])
}

fn start(data: PathBuf, flags: &[&str]) -> ControlPlane {
    ControlPlane::start_with(Options {
        api_only: true,
        api_server_flags: flags.iter().map(|&flag| flag.to_owned()).collect(),
        api_server_env: vec![("GOMEMLIMIT", "12GiB")],
        etcd_data: Some(data),
        ..Options::default()
    })
}

fn fill(plane: &ControlPlane, mut workload: Workload) {
    let api = &plane.api;
    for object in workload.policies() {
        api.create(&object);
    }
    let daemonsets: Vec<_> = workload.daemonsets().collect();
    for (owner, daemonset) in workload.owners.iter_mut().zip(daemonsets) {
        let stored = api.create(&daemonset);
        owner.uid = stored["metadata"]["uid"].as_str().unwrap().to_owned();
        api.patch_status(DAEMONSET, &key(&daemonset), &daemonset["status"]);
        api.create(&controller_revision(owner, &stored));
    }
    let mut originals = HashMap::new();
    for node in 0..workload.nodes {
        api.create(&workload.node(node));
        let copies = (0..PODS_PER_NODE).filter_map(|slot| {
            let id = PodId { node, slot, generation: 0 };
            let owner = workload.owner_index(id);
            let copy = originals.get(&owner).map(|original: &StoredPod| original.copy(id));
            originals.entry(owner).or_insert_with(|| StoredPod::create(plane, &workload.owners[owner], id));
            copy
        });
        etcd(plane, "txn", &json!({"success": copies.collect::<Vec<_>>()}));
        if (node + 1).is_multiple_of(500) {
            eprintln!("  {} nodes", node + 1);
        }
    }
}

fn etcd(plane: &ControlPlane, call: &str, request: &Value) -> Value {
    let url = format!("{}/v3/kv/{call}", plane.etcd_url);
    let mut response = client::agent(None).post(url).send(request.to_string()).unwrap();
    let answer = response.body_mut().read_json().unwrap();
    assert!(response.status().is_success(), "etcd refused a {call}: {answer}");
    answer
}

/// A pod as etcd holds it.
struct StoredPod {
    id: PodId,
    uid: String,
    key: String,
    protobuf: Vec<u8>,
}

impl StoredPod {
    fn create(plane: &ControlPlane, owner: &Owner, id: PodId) -> Self {
        let mut pod = owner.pod(&id.suffix(), &id.uid(), &node_name(id.node));
        pod["metadata"]["uid"].take();
        let pods = format!("/api/v1/namespaces/{}/pods", owner.namespace);
        // The API server drops the status of a new pod.
        let status = json!({"metadata": pod["metadata"], "status": pod["status"].take()});
        plane.api.try_request("POST", &format!("{pods}?fieldManager=kube-controller-manager"), &pod).unwrap();
        let path = format!("{pods}/{}/status?fieldManager=kubelet", pod["metadata"]["name"].as_str().unwrap());
        let stored = plane.api.try_request("PUT", &path, &status).unwrap();
        let key = format!("/registry/pods/{}", key(&pod));
        let found = etcd(plane, "range", &json!({"key": BASE64_STANDARD.encode(&key)}));
        let protobuf = BASE64_STANDARD.decode(found["kvs"][0]["value"].as_str().unwrap()).unwrap();
        Self { id, uid: stored["metadata"]["uid"].as_str().unwrap().to_owned(), key, protobuf }
    }

    /// The etcd operation that stores a sibling.
    fn copy(&self, id: PodId) -> Value {
        let changes = [
            (self.id.suffix(), id.suffix()),
            (node_name(self.id.node), node_name(id.node)),
            (self.uid.clone(), id.uid()),
        ];
        let rewrite = |mut bytes: Vec<u8>| {
            for (old, new) in &changes {
                // Equal lengths keep protobuf's length prefixes right.
                while let Some(at) = bytes.windows(old.len()).position(|window| window == old.as_bytes()) {
                    bytes[at..at + old.len()].copy_from_slice(new.as_bytes());
                }
            }
            BASE64_STANDARD.encode(bytes)
        };
        json!({"requestPut": {"key": rewrite(self.key.clone().into()), "value": rewrite(self.protobuf.clone())}})
    }
}

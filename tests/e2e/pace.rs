//! `pace`. This file holds what its tests share.

mod gitops;
mod modes;
mod safeguards;

use std::collections::BTreeSet;

use serde_json::Value;

use crate::support::api::{DAEMONSET, key};
use crate::support::cluster::Cluster;
use crate::support::objects::{Build, daemonset};
use crate::support::process::{Output, Process};

/// The Lease of a killed run lasts for half of the timeout.
pub const BRISK: [&str; 3] = ["--yes", "--interval=0s", "--kube.timeout=6s"];

fn agent(name: &str, version: &str) -> Value {
    daemonset(name, "cpu=100m").version(version).on(&format!("group={name}"))
}

fn pace(cluster: &Cluster, args: &[&str]) -> Output {
    cluster.run(&[&["pace"], args, &BRISK].concat())
}

fn spawn(cluster: &Cluster, args: &[&str]) -> Process {
    cluster.spawn(&[&["pace"], args, &BRISK].concat())
}

fn strategy(cluster: &Cluster, name: &str) -> Value {
    cluster.api.get(DAEMONSET, name)["spec"]["updateStrategy"].take()
}

/// The keys of the DaemonSet's pods that `wanted` accepts.
fn pods(cluster: &Cluster, name: &str, wanted: impl Fn(&Value) -> bool) -> BTreeSet<String> {
    let all = cluster.api.list(("v1", "Pod"), &format!("labelSelector=app={name}"));
    all.iter().filter(|pod| wanted(pod)).map(key).collect()
}

fn is_new(pod: &Value) -> bool {
    pod["metadata"]["labels"]["version"] == "new"
}

#[track_caller]
pub fn assert_says(output: &Output, code: i32, text: &str) {
    let said = format!("{}{}", output.stdout, output.stderr);
    assert!(output.code == Some(code) && said.contains(text), "expected {code} and {text:?}, got {output:#?}");
}

//! What the exporter does when the API server misbehaves. This file holds the cluster that those tests share.

mod access;
mod bad_objects;
mod credentials;
mod outages;
mod questions;
mod restore;

use std::time::Duration;

use crate::support::api::POD;
use crate::support::control_plane::ControlPlane;
use crate::support::exporter::{BINARY, Exporter};
use crate::support::kubelet::Kubelet;
use crate::support::objects::{daemonset, node, pod};
use crate::support::proxy::Proxy;
use crate::support::rollout::wait_for_rollout;
use crate::support::scrape::Scrape;
use crate::support::wait::wait_for;

/// `--kube.timeout`, from which the exporter derives every deadline.
const TIMEOUT: Duration = Duration::from_secs(3);
const ARGS: &[&str] = &["--kube.timeout", "3s"];
const STALE: &str = "daemonset_exporter_stale";

/// Node `a`'s CPU headroom before and after [`Cluster::change`].
const BEFORE: Option<f64> = Some(2.75);
const AFTER: Option<f64> = Some(1.75);

/// Nodes `a` and `b`, a DaemonSet on both and a pod on `a`.
struct Cluster {
    proxy: Proxy,
    kubelet: Kubelet,
    plane: ControlPlane,
}

impl Cluster {
    fn start() -> Self {
        let plane = ControlPlane::start();
        let kubelet = Kubelet::start(&plane.api);
        for object in [node("a", ""), node("b", "pods=1000"), daemonset("agent", "cpu=250m"), pod("old", "a", "cpu=1")]
        {
            plane.api.create(&object);
        }
        wait_for_rollout(&plane.api, "agent", 2);
        Self { proxy: Proxy::start(&plane), kubelet, plane }
    }

    /// Without this, pods and nodes come as protobuf.
    fn json_only(self) -> Self {
        self.proxy.speak_only_json();
        self
    }

    /// A ready exporter whose pod watch is open, behind the proxy.
    fn watching_exporter(&self, args: &[&str]) -> Exporter {
        let exporter = Exporter::start(&self.proxy.kubeconfig, args);
        wait_for("the pod watch", || self.pod_watches() > 0);
        exporter.wait_for_value(STALE, &[], 0.0);
        exporter
    }

    fn unready_exporter(&self) -> Exporter {
        Exporter::start_unready(BINARY, &self.proxy.kubeconfig, ARGS)
    }

    /// Includes a deletion, which a client that missed it can only learn from the pod's absence.
    fn change(&self) {
        self.plane.api.delete_now(POD, "old");
        self.plane.api.create(&pod("a-new", "a", "cpu=2"));
    }

    fn pod_watches(&self) -> usize {
        self.proxy.count(|request| request.resource() == "pods" && request.is_watch())
    }

    /// How many lists of pods have begun. Each begins with a first page.
    fn pod_lists(&self) -> usize {
        self.proxy.count(|request| {
            request.resource() == "pods"
                && request.parameter("limit") == Some("500")
                && request.parameter("continue").is_none()
        })
    }

    /// Waits until `exporter` shows the change, is not stale, and agrees with one that saw no fault.
    #[track_caller]
    fn assert_recovers(&self, exporter: &Exporter) {
        let fresh = Exporter::start(&self.plane.kubeconfig, &[]);
        wait_for("the change to show", || headroom(&exporter.scrape(), "a") == AFTER);
        exporter.wait_for_value(STALE, &[], 0.0);
        exporter.wait_for_agreement_with(&fresh);
    }
}

fn headroom(scrape: &Scrape, node: &str) -> Option<f64> {
    scrape.value("daemonset_node_headroom", &[("node", node), ("resource", "cpu")])
}

#[track_caller]
fn assert_alive_but_unready(exporter: &Exporter) {
    assert_eq!(exporter.get("/livez").0, 200);
    assert_eq!(exporter.get("/readyz").0, 503);
    let scrape = exporter.scrape();
    assert_eq!(scrape.value(STALE, &[]), Some(1.0));
    assert_eq!(scrape.figures(), []);
}

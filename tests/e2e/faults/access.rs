//! Kinds that are forbidden or absent, and credentials that change.

use std::time::Duration;

use serde_json::json;

use super::{ARGS, BEFORE, Cluster, STALE, assert_alive_but_unready, headroom};
use crate::support::exporter::{self, BINARY, Exporter};
use crate::support::objects::{Build, daemonset};
use crate::support::wait::{wait_for, wait_within};

const DEGRADED: &str = "daemonset_exporter_degraded";
const SYNCED: &str = "daemonset_exporter_synced";
const REQUIRED: [&str; 7] =
    ["limitranges", "nodes", "pods", "daemonsets", "controllerrevisions", "priorityclasses", "runtimeclasses"];

impl Cluster {
    /// Lets the service account list and watch these resources and no others. Gives a token for it.
    fn grant(&self, account: &str, resources: &[&str]) -> String {
        let (api, rbac) = (&self.plane.api, "rbac.authorization.k8s.io/v1");
        let metadata = json!({"name": account});
        let rule = json!({"apiGroups": ["*"], "resources": resources, "verbs": ["list", "watch"]});
        api.apply(&json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata}));
        api.apply(&json!({"apiVersion": rbac, "kind": "ClusterRole", "metadata": metadata, "rules": [rule]}));
        api.apply(&json!({
            "apiVersion": rbac, "kind": "ClusterRoleBinding", "metadata": metadata,
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": account},
            "subjects": [{"kind": "ServiceAccount", "namespace": "default", "name": account}],
        }));
        self.plane.service_account_token(account)
    }

    fn exporter_that_may_read(&self, resources: &[&str]) -> Exporter {
        let user = json!({"token": self.grant("exporter", resources)});
        Exporter::start_unready(BINARY, &self.plane.kubeconfig_for(&self.plane.url, &user), ARGS)
    }
}

#[test]
fn a_forbidden_required_kind_keeps_it_unready_and_names_the_rule() {
    let cluster = Cluster::start();
    let exporter = cluster.exporter_that_may_read(&REQUIRED[1..]);
    wait_for("the missing rule in the log", || {
        exporter.process.log().contains("resources: [limitranges], verbs: [list, watch]")
    });
    exporter.wait_for_value(SYNCED, &[("kind", "Node")], 1.0);
    assert_eq!(exporter.scrape().value(SYNCED, &[("kind", "LimitRange")]), Some(0.0));
    assert_alive_but_unready(&exporter);

    cluster.grant("exporter", &REQUIRED);
    exporter.wait_until_ready();
    assert_eq!(headroom(&exporter.scrape(), "a"), BEFORE);
}

#[test]
fn a_forbidden_optional_kind_is_degraded_until_it_is_granted() {
    let cluster = Cluster::start();
    let exporter = cluster.exporter_that_may_read(&REQUIRED);
    let forbidden = [("kind", "PodDisruptionBudget"), ("reason", "forbidden")];
    exporter.wait_until_ready();
    exporter.wait_for_value(DEGRADED, &forbidden, 1.0);
    exporter.wait_for_value(STALE, &[], 0.0);
    assert_eq!(headroom(&exporter.scrape(), "a"), BEFORE);

    cluster.grant("exporter", &[&REQUIRED[..], &["poddisruptionbudgets"]].concat());
    exporter.wait_for_value(DEGRADED, &forbidden, 0.0);
    exporter.wait_for_value(SYNCED, &forbidden[..1], 1.0);
}

#[test]
fn an_absent_optional_kind_is_picked_up_when_it_appears() {
    let cluster = Cluster::start();
    let exporter = cluster.watching_exporter(ARGS);
    let absent = [("kind", "VerticalPodAutoscaler"), ("reason", "absent")];
    exporter.wait_for_value(DEGRADED, &absent, 1.0);
    assert!(!exporter.process.log().contains("ERROR"));

    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    cluster.plane.api.create(&json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {
            "name": "verticalpodautoscalers.autoscaling.k8s.io",
            "annotations": {"api-approved.kubernetes.io": "unapproved, for a test"},
        },
        "spec": {
            "group": "autoscaling.k8s.io",
            "scope": "Namespaced",
            "names": {"kind": "VerticalPodAutoscaler", "plural": "verticalpodautoscalers"},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
        },
    }));
    exporter.wait_for_value(DEGRADED, &absent, 0.0);
    exporter.wait_for_value(SYNCED, &absent[..1], 1.0);
}

#[test]
fn picks_up_a_rotated_token() {
    let cluster = Cluster::start();
    let (old, new) = (cluster.grant("old", &REQUIRED), cluster.grant("new", &REQUIRED));
    let user = json!({"tokenFile": cluster.plane.write_file("token", &old)});
    let exporter = Exporter::start(&cluster.plane.kubeconfig_for(&cluster.proxy.url, &user), ARGS);

    cluster.plane.write_file("token", &new);
    cluster.plane.api.delete(("v1", "ServiceAccount"), "old");
    wait_within(Duration::from_secs(75), "a request with the new token", || {
        cluster.proxy.count(|request| request.headers.get("authorization").is_some_and(|header| header.ends_with(&new)))
            > 0
    });
    cluster.proxy.expire_pod_watches();
    cluster.change();
    cluster.assert_recovers(&exporter);
    assert!(!exporter.process.log().contains(&old));
}

#[test]
fn a_dry_run_tells_a_missing_permission_from_a_refusal_by_admission() {
    let cluster = Cluster::start();
    let plane = &cluster.plane;
    let manifest = plane.write_file("new.json", &daemonset("new", "cpu=100m").priority_class("missing").to_string());
    let plan =
        |kubeconfig: &str| exporter::run(kubeconfig, &["plan", "-f", &manifest, "--server-dry-run", "-o", "json"]);
    assert_eq!(plan(&plane.kubeconfig).json()["daemonsets"][0]["nodes"][0]["reasons"], json!(["admission"]));

    let reader = plane.kubeconfig_for(&plane.url, &json!({"token": cluster.grant("reader", &REQUIRED)}));
    let rule = json!({"apiGroups": ["*"], "resources": REQUIRED, "verbs": ["get", "list"]});
    plane.api.merge(("rbac.authorization.k8s.io/v1", "ClusterRole"), "reader", &json!({"rules": [rule]}));
    wait_for("the message", || plan(&reader).stderr.contains("needs the permission to create pods in default"));
}

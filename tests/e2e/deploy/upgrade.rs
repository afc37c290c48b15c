//! `helm upgrade --reuse-values` from the released charts, which `released/` holds as `helm package` wrote them.

use serde_json::{Value, json};

use super::cluster::Cluster;
use super::{CHART, IMAGE, NAME};
use crate::support::api::key;
use crate::support::objects::{Build, object};

const FIRST: &str = "tests/e2e/deploy/released/chart-676cd31.tgz";
const SECOND: &str = "tests/e2e/deploy/released/chart-0e34d3b.tgz";
const CONFIGURATION: (&str, &str) = ("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration");
const SECRET: (&str, &str) = ("v1", "Secret");

fn cluster() -> Cluster {
    let cluster = Cluster::start();
    for kind in ["Issuer", "Certificate"] {
        cluster.serve_kind("cert-manager.io", kind, "Namespaced");
    }
    for kind in ["ServiceMonitor", "PrometheusRule"] {
        cluster.serve_kind("monitoring.coreos.com", kind, "Namespaced");
    }
    cluster.serve_kind("monitoring.googleapis.com", "PodMonitoring", "Namespaced");
    cluster.serve_kind("monitoring.googleapis.com", "ClusterRules", "Cluster");
    cluster
}

fn helm(cluster: &Cluster, args: &[&str]) -> String {
    cluster.plane.helm(&[args, &["--namespace", NAME]].concat()).success().stdout
}

fn install(cluster: &Cluster, chart: &str, values: &str) {
    let values = format!("image.repository={IMAGE},replicas=0,{values}");
    helm(cluster, &["install", NAME, chart, "--create-namespace", "--set", &values]);
}

fn upgrade(cluster: &Cluster, values: &str) {
    helm(cluster, &["upgrade", NAME, CHART, "--reuse-values", "--history-max=0", "--set", values]);
}

fn configuration(cluster: &Cluster) -> Value {
    let [only] = &cluster.plane.api.list(CONFIGURATION, "")[..] else { panic!("there is not exactly one webhook") };
    only.clone()
}

fn webhook(cluster: &Cluster) -> Value {
    configuration(cluster)["webhooks"][0].take()
}

/// Edits our webhook as another controller would, which then owns those fields. AKS sends an update, and cert-manager
/// an update or, in newer releases, a server-side apply.
fn edit_webhook(cluster: &Cluster, edit: Value, is_applied: bool) {
    let name = key(&configuration(cluster));
    let edit = json!({"webhooks": [edit.with("/name", webhook(cluster)["name"].take())]});
    if is_applied {
        cluster.plane.api.apply(&object(CONFIGURATION, &name, edit));
    } else {
        cluster.plane.api.patch(CONFIGURATION, &name, &edit);
    }
}

fn mounted_secret(cluster: &Cluster) -> String {
    let deployment = cluster.plane.api.get(("apps/v1", "Deployment"), &format!("{NAME}/{NAME}"));
    deployment["spec"]["template"]["spec"]["volumes"][0]["secret"]["secretName"].as_str().unwrap().into()
}

#[test]
fn each_new_feature_comes_out_as_it_would_with_the_current_defaults() {
    let features = [
        "web.enablePlan=true",
        "webhook.enabled=true,networkPolicy.enabled=true",
        "webhook.enabled=true,webhook.certManager.enabled=true",
        "webhook.enabled=true,webhook.denyOn={blocked},webhook.annotations.team=a",
        "makeRoom.enabled=true,makeRoom.daemonSets={logging/agent},serviceMonitor.enabled=true",
        "makeRoom.enabled=true,makeRoom.daemonSets={logging/agent},makeRoom.dryRun=false,webhook.enabled=true",
        "googleManagedPrometheus.podMonitoring.enabled=true",
        "googleManagedPrometheus.clusterRules.enabled=true",
        "openshift.enabled=true,prometheusRule.enabled=true",
        "alertmanager.urls={http://alertmanager.example},alertmanager.headers.X-Scope-OrgID=a",
    ];
    let cluster = cluster();
    for released in [FIRST, SECOND] {
        install(&cluster, released, "log.level=warn");
        for values in features {
            upgrade(&cluster, values);
            let with_old_defaults = helm(&cluster, &["get", "manifest", NAME]);
            helm(&cluster, &["upgrade", NAME, CHART, "--reset-then-reuse-values", "--history-max=0"]);
            assert_eq!(with_old_defaults, helm(&cluster, &["get", "manifest", NAME]), "{released}: {values}");
            helm(&cluster, &["rollback", NAME, "1", "--history-max=0"]);
        }
        helm(&cluster, &["uninstall", NAME]);
    }
}

#[test]
fn an_upgrade_keeps_the_certificate_and_passes_after_aks_has_edited_the_webhook() {
    let cluster = cluster();
    install(&cluster, SECOND, "webhook.enabled=true");
    let authority = webhook(&cluster)["clientConfig"]["caBundle"].take();
    let of_aks = json!({"key": "kubernetes.azure.com/managedby", "operator": "NotIn", "values": ["aks"]});
    edit_webhook(&cluster, json!({"namespaceSelector": {"matchExpressions": [of_aks]}}), false);

    upgrade(&cluster, "webhook.annotations.team=platform");
    let annotations = &configuration(&cluster)["metadata"]["annotations"];
    assert_eq!([&annotations["admissions.enforcer/disabled"], &annotations["team"]], ["true", "platform"]);
    let secret = cluster.plane.api.get(SECRET, &format!("{NAME}/{}", mounted_secret(&cluster)));
    assert_eq!([&secret["data"]["ca.crt"], &webhook(&cluster)["clientConfig"]["caBundle"]], [&authority; 2]);
}

#[test]
fn cert_manager_can_be_turned_off_and_on_again() {
    let cluster = cluster();
    let (api, issued) = (&cluster.plane.api, "aXNzdWVk");
    let act_as_cert_manager = |is_applied| {
        api.apply(&json!({
            "apiVersion": "v1", "kind": "Secret", "metadata": {"namespace": NAME, "name": mounted_secret(&cluster)},
            "type": "kubernetes.io/tls", "data": {"ca.crt": issued, "tls.crt": issued, "tls.key": issued},
        }));
        edit_webhook(&cluster, json!({"clientConfig": {"caBundle": issued}}), is_applied);
    };
    install(&cluster, SECOND, "webhook.enabled=true,webhook.certManager.enabled=true");
    for is_applied in [true, false, true] {
        act_as_cert_manager(is_applied);
        upgrade(&cluster, "webhook.certManager.enabled=false");
        let authority = &api.get(SECRET, &format!("{NAME}/{}", mounted_secret(&cluster)))["data"]["ca.crt"];
        assert_ne!(authority, issued, "nothing would renew that certificate");
        assert_eq!(webhook(&cluster)["clientConfig"]["caBundle"], *authority);
        upgrade(&cluster, "webhook.certManager.enabled=true");
    }
    act_as_cert_manager(true);
    upgrade(&cluster, "log.level=warn");
    assert_eq!(webhook(&cluster)["clientConfig"]["caBundle"], issued);
}

//! What the chart renders, without a cluster.

use std::collections::BTreeMap;
use std::fs;

use serde_json::{Value, json};
use tempfile::TempDir;

use super::{CHART, IMAGE, NAME, everything};
use crate::support::objects::Build;
use crate::support::process::{Output, command};
use crate::support::rules;

/// Runs Helm with no cluster to reach, and these values if it takes any.
fn helm(args: &[&str], values: Option<&Value>) -> Output {
    let home = TempDir::new().unwrap();
    let mut helm = command("helm");
    helm.env("HOME", home.path()).arg("--kubeconfig").arg(home.path().join("none")).args(args);
    if let Some(values) = values {
        fs::write(home.path().join("values.json"), values.to_string()).unwrap();
        helm.arg("--values").arg(home.path().join("values.json"));
    }
    Output::of(&mut helm)
}

struct Objects(Vec<Value>);

impl Objects {
    fn parse(output: Output) -> Objects {
        Objects(serde_saphyr::from_multiple(&output.success().stdout).unwrap())
    }

    fn render(chart: &str, values: &Value) -> Objects {
        Objects::parse(helm(&["template", NAME, chart, "--namespace", NAME], Some(values)))
    }

    fn all(&self, kind: &str) -> Vec<&Value> {
        self.0.iter().filter(|object| object["kind"] == kind).collect()
    }

    #[track_caller]
    fn the(&self, kind: &str) -> &Value {
        let [only] = self.all(kind)[..] else { panic!("there is not exactly one {kind}") };
        only
    }
}

fn yaml(path: &str) -> Value {
    serde_saphyr::from_str(&fs::read_to_string(path).unwrap()).unwrap()
}

#[test]
fn rendered_and_packaged_copies_equal_their_one_source() {
    let folder = TempDir::new().unwrap();
    helm(&["package", CHART, "--destination", folder.path().to_str().unwrap()], None).success();
    let archive = folder.path().read_dir().unwrap().next().unwrap().unwrap().path();
    let files = fs::read_dir("dashboards").unwrap().map(|entry| entry.unwrap().path());
    let dashboards: BTreeMap<_, _> = files
        .filter(|path| path.extension().is_some_and(|extension| extension == "json"))
        .map(|path| (format!("{NAME}-{}", path.file_name().unwrap().display()), fs::read_to_string(path).unwrap()))
        .collect();

    for chart in [CHART, archive.to_str().unwrap()] {
        let objects = Objects::render(chart, &everything());
        assert_eq!(objects.the("PrometheusRule")["spec"], yaml("alerts/rules.yaml"), "{chart}");
        assert_eq!(objects.the("CustomResourceDefinition")["spec"], yaml("deploy/crd/nodepooltemplates.yaml")["spec"]);
        let mut rendered = BTreeMap::new();
        for map in objects.all("ConfigMap") {
            assert_eq!(map["metadata"]["labels"]["grafana_dashboard"], "1");
            rendered.append(&mut serde_json::from_value(map["data"].clone()).unwrap());
        }
        assert!(rendered == dashboards, "the dashboards of {chart} differ from dashboards/");
    }
}

#[test]
fn the_monitor_finds_the_service_and_keeps_our_labels() {
    helm(&["lint", "--strict", CHART], Some(&everything())).success();
    let objects = Objects::render(CHART, &everything().with("/serviceMonitor/endpoint/scheme", "https"));
    let (monitor, service) = (objects.the("ServiceMonitor"), objects.the("Service"));
    let port = &service["spec"]["ports"][0]["name"];
    let endpoint = json!({"port": port, "honorLabels": true, "interval": "30s", "scheme": "https"});
    assert_eq!(monitor["spec"]["endpoints"], json!([endpoint]));
    for (label, value) in monitor["spec"]["selector"]["matchLabels"].as_object().unwrap() {
        assert_eq!(service["metadata"]["labels"][label], *value);
    }
    for kind in ["ServiceMonitor", "PrometheusRule"] {
        assert_eq!(objects.the(kind)["metadata"]["labels"]["release"], "stack");
    }
}

#[test]
fn alerts_can_be_left_out_and_link_to_your_runbooks() {
    let (left_out, runbooks) = ("DaemonSetHerdRisk", "https://wiki.example/runbooks");
    let values = everything().with("/runbookUrl", runbooks).with("/prometheusRule/disabledAlerts", json!([left_out]));
    let objects = Objects::render(CHART, &values);
    let source = yaml("alerts/rules.yaml").to_string().replace("docs/runbooks.md", runbooks);
    let mut expected: Value = serde_json::from_str(&source).unwrap();
    for group in expected["groups"].as_array_mut().unwrap() {
        group["rules"].as_array_mut().unwrap().retain(|rule| rule["alert"] != left_out);
    }
    assert!(source.contains(runbooks) && source.contains(left_out));
    assert_eq!(objects.the("PrometheusRule")["spec"], expected);
}

#[test]
fn google_managed_prometheus_gets_the_rules_in_a_form_that_it_accepts() {
    let of_exporter = ["DaemonSetExporterStale", "DaemonSetExporterIncomplete", "DaemonSetExporterAbsent"];
    let google = json!({
        "podMonitoring": {"enabled": true, "endpoint": {"scheme": "https", "interval": null}},
        "clusterRules": {"enabled": true, "disabledAlerts": of_exporter},
    });
    let objects = Objects::render(CHART, &everything().with("/googleManagedPrometheus", google));

    let (monitoring, pod) = (&objects.the("PodMonitoring")["spec"], &objects.the("Deployment")["spec"]["template"]);
    let port = &pod["spec"]["containers"][0]["ports"][0]["name"];
    assert_eq!(monitoring["endpoints"], json!([{"port": port, "interval": "30s", "scheme": "https"}]));
    assert_eq!(monitoring["selector"], objects.the("Deployment")["spec"]["selector"]);

    // It refuses a group without rules, and keep_firing_for.
    let mut expected = rules::groups();
    expected.retain(|group| group["name"] != "daemonset-exporter-self");
    for rule in expected.iter_mut().flat_map(|group| group["rules"].as_array_mut().unwrap()) {
        rule.as_object_mut().unwrap().remove("keep_firing_for");
    }
    assert_eq!(objects.the("ClusterRules")["spec"], json!({"groups": expected}));
}

#[test]
fn openshift_chooses_the_user_and_evaluates_the_rules_in_prometheus() {
    let objects = Objects::render(CHART, &everything().with("/openshift/enabled", true));
    let context = &objects.the("Deployment")["spec"]["template"]["spec"]["securityContext"];
    assert_eq!(*context, json!({"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}}));
    let labels = &objects.the("PrometheusRule")["metadata"]["labels"];
    assert_eq!(
        [&labels["openshift.io/prometheus-rule-evaluation-scope"], &labels["release"]],
        ["leaf-prometheus", "stack"]
    );
}

#[test]
fn a_network_policy_without_sources_admits_only_probes() {
    let objects = Objects::render(CHART, &everything().with("/networkPolicy/from", json!([])));
    assert_eq!(objects.the("NetworkPolicy")["spec"]["ingress"], json!([{"ports": [{"port": "probes"}]}]));
}

#[test]
fn make_room_has_an_account_of_its_own_is_scraped_and_is_known_to_the_webhook() {
    let make_room = json!({"enabled": true, "daemonSets": ["logging/*"], "extraArgs": ["--evict-jobs"]});
    let dry_run = everything().with("/makeRoom", make_room).with("/webhook/enabled", true);
    let evicting = dry_run.clone().with("/makeRoom/dryRun", false);
    helm(&["lint", "--strict", CHART], Some(&evicting)).success();
    for (values, evicts) in [(dry_run, false), (evicting, true)] {
        let (own, others) = (Objects::render(CHART, &values).0.into_iter())
            .partition(|object| object["metadata"]["name"] == format!("{NAME}-make-room"));
        let (own, others) = (Objects(own), Objects(others));
        let args = |objects: &Objects| {
            objects.the("Deployment")["spec"]["template"]["spec"]["containers"][0]["args"].to_string()
        };
        assert_eq!(args(&own).contains("--yes"), evicts);
        let told = r#""--webhook.make-room=logging/*","--webhook.make-room=--evict-jobs""#;
        assert_eq!(args(&others).contains(told), evicts);
        assert_eq!(others.the("ClusterRole"), Objects::render(CHART, &everything()).the("ClusterRole"));

        let pod = &own.the("Deployment")["spec"]["template"]["metadata"];
        let selects = |selector: &Value, of: &Value| {
            selector.as_object().unwrap().iter().all(|(label, value)| of["labels"][label] == *value)
        };
        assert!(selects(
            &own.the("ServiceMonitor")["spec"]["selector"]["matchLabels"],
            &own.the("Service")["metadata"]
        ));
        assert!(selects(&own.the("Service")["spec"]["selector"], pod));
        assert!(others.all("Service").iter().all(|service| !selects(&service["spec"]["selector"], pod)));
    }
}

#[test]
fn mistaken_values_are_refused() {
    for (path, value, complaint) in [
        ("/image/repository", json!(""), "set image.repository"),
        ("/serviceMonitor/enable", json!(true), "enable"),
        ("/log/level", json!("loud"), "level"),
        ("/alertmanager/urls", json!(["alertmanager:9093"]), "urls"),
        ("/alertmanager/headers", json!({"Authorization": "Bearer a"}), "bearer-token-file"),
        ("/makeRoom/enabled", json!(true), "set makeRoom.daemonSets"),
        ("/serviceAccount/create", json!(false), "set serviceAccount.name"),
        ("/prometheusRule/disabledAlerts", json!(["HerdRisk"]), "there is no alert HerdRisk"),
    ] {
        let output = helm(&["template", CHART], Some(&everything().with(path, value)));
        assert!(output.code != Some(0) && output.stderr.contains(complaint), "{path}: {}", output.stderr);
    }
}

#[test]
fn the_plain_manifests_are_the_defaults_of_the_chart() {
    let plain = Objects::parse(Output::of(command("kustomize").args(["build", "deploy"])));
    let chart = Objects::render(CHART, &json!({"image": {"repository": IMAGE}}));
    let pod = |objects: &Objects| {
        let image = json!({"image": IMAGE, "imagePullPolicy": "IfNotPresent"});
        objects.the("Deployment")["spec"]["template"]["spec"].clone().with("/containers/0", image)
    };
    assert_eq!(pod(&plain), pod(&chart));
    for (kind, field) in [("ClusterRole", "rules"), ("ClusterRoleBinding", "subjects"), ("Service", "spec")] {
        assert_eq!(plain.the(kind)[field], chart.the(kind)[field], "{kind}");
    }
    assert_eq!(chart.0.len(), 5, "an optional object is on by default");
}

#[test]
fn the_webhook_fails_open_gains_no_permission_and_can_use_cert_manager() {
    let values = everything().with("/webhook", json!({"enabled": true, "certManager": {"enabled": true}}));
    let objects = Objects::render(CHART, &values);
    let configuration = objects.the("ValidatingWebhookConfiguration");
    let webhook = &configuration["webhooks"][0];
    assert_eq!([&webhook["failurePolicy"], &webhook["sideEffects"]], ["Ignore", "None"]);
    assert_eq!(webhook["namespaceSelector"]["matchExpressions"][0]["values"], json!([NAME]));
    assert_eq!(objects.the("ClusterRole"), Objects::render(CHART, &everything()).the("ClusterRole"));
    assert_eq!(objects.the("NetworkPolicy")["spec"]["ingress"][2], json!({"ports": [{"port": "webhook"}]}));

    let certificate = objects.the("Certificate");
    let name = certificate["metadata"]["name"].as_str().unwrap();
    assert_eq!(configuration["metadata"]["annotations"]["cert-manager.io/inject-ca-from"], format!("{NAME}/{name}"));
    assert_eq!(certificate["spec"]["issuerRef"]["name"], objects.the("Issuer")["metadata"]["name"]);
    let volume = &objects.the("Deployment")["spec"]["template"]["spec"]["volumes"][0];
    assert_eq!(volume["secret"]["secretName"], certificate["spec"]["secretName"]);
    assert!(objects.all("Secret").is_empty() && webhook["clientConfig"]["caBundle"].is_null());
}

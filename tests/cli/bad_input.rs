//! Bad input gets one line that names the cause and the way out.

use std::net::TcpListener;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use crate::input_forms::{CLEAN, gzip, plan};
use crate::objects::{Build, daemonset, node, pod};
use crate::run::{file, path, run, run_with_input};
use crate::world::REQUIRED_TERMS;

#[test]
fn a_cluster_that_cannot_be_reached() {
    run(&["report"]).assert_refuses(&["kubeconfig", "--demo"]);
    run(&["report", "--kubeconfig", "/nonexistent"]).assert_refuses(&["/nonexistent"]);
    let closed = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let config = json!({
        "current-context": "ours",
        "contexts": [{"name": "ours", "context": {"cluster": "c", "user": "u"}}],
        "clusters": [{"name": "c", "cluster": {"server": format!("http://{closed}")}}],
        "users": [{"name": "u", "user": {}}],
    });
    let config = file(config.to_string());
    run(&["report", "--kubeconfig", path(&config), "--context", "theirs"]).assert_refuses(&["theirs", "ours"]);
    run(&["report", "--kubeconfig", path(&config)]).assert_refuses(&[&closed.to_string(), "refused"]);
}

#[test]
fn a_snapshot_that_is_not_whole() {
    let report = |bytes: &[u8]| run_with_input(&["report", "--snapshot", "-"], bytes);
    run(&["report", "--snapshot", "/nonexistent"]).assert_refuses(&["/nonexistent", "check the path"]);
    let whole = run(&["--demo", "snapshot"]).stdout;
    for cut in [whole.len() / 2, whole.len() - 3] {
        report(&whole.as_bytes()[..cut]).assert_refuses(&["cut short"]);
    }
    report(&gzip(whole.as_bytes())[..2000]).assert_refuses(&["cut short"]);
    report(b"").assert_refuses(&["no nodes or pods", "kubectl get nodes,pods"]);
    report(node("a", "").to_string().as_bytes()).assert_refuses(&["no pods", "kubectl get nodes,pods"]);
    report(pod("a", "a", "").to_string().as_bytes()).assert_refuses(&["no nodes", "kubectl get nodes,pods"]);
    report(whole.replace(r#""format":2"#, r#""format":3"#).as_bytes()).assert_refuses(&["format 3", "upgrade"]);
}

#[test]
fn a_manifest_with_a_mistake() {
    plan(CLEAN.replace("128Mi", "1GB")).assert_refuses(&["standard input", "resources.requests.memory", "1G"]);
    plan(CLEAN.replace("requests:", "request:")).assert_refuses(&["containers[0].resources.request", "requests"]);
    plan(CLEAN.replace("  name: agent", "  name: [agent")).assert_refuses(&["not valid YAML", "line "]);
    plan(CLEAN.replace("500m", "{{ .Values.cpu }}")).assert_refuses(&["helm template"]);
    plan(CLEAN.replace("500m", "-1")).assert_refuses(&["resources.requests.cpu"]);
    plan(CLEAN.replacen("app: agent", "app: other", 1)).assert_refuses(&["spec.selector.matchLabels"]);
    plan(format!("{CLEAN}        - name: main")).assert_refuses(&["same name"]);
    plan(format!("{CLEAN}      priorityClass: high")).assert_refuses(&["priorityClass"]);
    let term = json!([{"matchExpressions": [{"key": "a", "operator": "NotIn"}]}]);
    plan(daemonset("a", "").with_pod_spec(REQUIRED_TERMS, term).to_string()).assert_refuses(&["affinity", "values"]);
    run_with_input(&["--demo", "plan", "-f", "-", "--allow-empty"], "").assert_refuses(&["standard input", "empty"]);
    plan("kind: Secret\napiVersion: v1").assert_refuses(&["no DaemonSet", "--allow-empty"]);
}

#[test]
fn input_past_the_limits() {
    let level = |n: usize| format!("l{}: &l{0} [{}]\n", n + 1, vec![format!("*l{n}"); 10].join(","));
    plan(format!("l0: &l0 x\n{}", (0..12).map(level).collect::<String>()))
        .assert_refuses(&["limits", "aliases (*name) are too many, or expand to too much"]);
    for depth in [150, 5000] {
        plan(format!("a: {}{}", "[".repeat(depth), "]".repeat(depth)))
            .assert_refuses(&["past our limits at line 1: it is nested more than 100 levels deep"]);
    }
    let bomb = [gzip(b"{\"items\":["), gzip(&vec![b' '; 1 << 20]).repeat(64)].concat();
    run_with_input(&["report", "--snapshot", "-"], bomb).assert_refuses(&["expands more than"]);
}

#[test]
fn a_name_that_does_not_exist() {
    run(&["--demo", "explain", "daemonset", "logging/fluentbit"]).assert_refuses(&["logging/fluent-bit"]);
    run(&["--demo", "report", "-n", "loging"]).assert_refuses(&["did you mean logging?"]);
    run(&["--demo", "explain", "nodepool", "gpus"]).assert_refuses(&["gpus", "gpu"]);
    run(&["--demo", "plan", "logging/fluent-bit", "--requests=cpu=1", "-c", "nope"])
        .assert_refuses(&["nope", "fluent-bit"]);
}

#[test]
fn a_node_pool_template_with_a_mistake() {
    let report = |body: &str| {
        let head = "apiVersion: daemonset-exporter.io/v1alpha1\nkind: NodePoolTemplate\nmetadata: {name: gpu}\n";
        run_with_input(&["--demo", "report", "-o", "json", "--nodepool-templates", "-"], format!("{head}{body}"))
    };
    report("specs: {}").assert_refuses(&["specs: unknown field"]);
    let output = report("spec: {overrides: {allocatable: {Memory: 1Gi}}}");
    assert!(output.json()["notices"].to_string().contains("spec.overrides.allocatable.Memory: no such resource"));
}

#[test]
fn a_long_value_is_cut_from_the_message() {
    let long = "9x".repeat(100_000);
    let refusals = [
        (CLEAN.replace("128Mi", &long), "is not a quantity"),
        (CLEAN.replace("apps/v1", &long).replace("DaemonSet", "Daemonset"), "write kind: DaemonSet"),
        (format!("{CLEAN}      hostNetwork: {}", "no way ".repeat(30_000)), "hostNetwork"),
    ];
    for (manifest, advice) in refusals {
        let output = plan(manifest);
        output.assert_refuses(&[advice, "…"]);
        assert!(output.stderr.len() < 700, "{output:?}");
    }
}

#[test]
fn only_the_kinds_that_we_read_count_towards_the_limit_on_values() {
    let bulky = |kind: &str| {
        let values = vec!["0"; 1_000_000].join(",");
        format!(
            r#"{} {{"apiVersion":"v1","kind":"{kind}","metadata":{{"name":"a"}},"x":[{values}]}}"#,
            daemonset("a", "")
        )
    };
    assert_eq!(plan(bulky("ConfigMap")), plan(daemonset("a", "").to_string()));
    plan(bulky("LimitRange")).assert_refuses(&["more than 1000000 fields"]);
}

#[test]
fn a_client_certificate_of_version_1() {
    let made = rcgen::generate_simple_self_signed([]).unwrap();
    let mut der = made.cert.der().to_vec();
    // The version is the first field, and counts from 0.
    let version = der.windows(5).position(|bytes| bytes == [0xa0, 3, 2, 1, 2]).unwrap();
    der[version + 4] = 0;
    let pem = format!("-----BEGIN CERTIFICATE-----\n{}\n-----END CERTIFICATE-----\n", BASE64_STANDARD.encode(der));
    let (authority, certificate, key) = (file(made.cert.pem()), file(pem), file(made.signing_key.serialize_pem()));
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("https://{}", server.local_addr().unwrap());
    let config = json!({
        "current-context": "ours",
        "contexts": [{"name": "ours", "context": {"cluster": "c", "user": "u"}}],
        "clusters": [{"name": "c", "cluster": {"server": url, "certificate-authority": path(&authority)}}],
        "users": [{"name": "u", "user": {"client-certificate": path(&certificate), "client-key": path(&key)}}],
    });
    let config = file(config.to_string());
    let advice = ["X.509 version 1", "-extfile"];
    run(&["report", "--kubeconfig", path(&config)]).assert_refuses(&advice);
    let proof = ["--alertmanager.cert-file", path(&certificate), "--alertmanager.key-file", path(&key)];
    let serve = ["--demo", "serve", "--web.listen-address=127.0.0.1:0", "--alertmanager.url", &url];
    run(&[&serve[..], &proof].concat()).assert_refuses(&advice);
}

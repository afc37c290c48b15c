//! Bad input gets one line that names the cause and the way out.

use std::net::TcpListener;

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
    report(whole.replace(r#""format":1"#, r#""format":2"#).as_bytes()).assert_refuses(&["format 2", "upgrade"]);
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
    plan(format!("l0: &l0 x\n{}", (0..12).map(level).collect::<String>())).assert_refuses(&["limits"]);
    plan(format!("a: {}{}", "[".repeat(5000), "]".repeat(5000))).assert_refuses(&["limits"]);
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

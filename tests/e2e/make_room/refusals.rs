//! Runs that meet a struggling API server, a webhook, and RBAC.

use serde_json::{Value, json};

use super::{cordoned, evicted, marked, stranded_agent};
use crate::pace::{BRISK, assert_says};
use crate::support::api::Api;
use crate::support::applier::Applier;
use crate::support::cluster::Cluster;
use crate::support::exporter;
use crate::support::objects::{Build, daemonset, object};
use crate::support::proxy::{Mode, Proxy};
use crate::support::rollout::wait_for_rollout;
use crate::support::server::Request;
use crate::support::wait::wait_for;
use crate::support::webhook::Webhook;

fn args<'a>(command: &[&'a str]) -> Vec<&'a str> {
    [command, &BRISK, &["--node-grace=0s"]].concat()
}

#[test]
fn a_run_outlasts_spells_of_429_and_503_and_tells_a_webhook_from_a_budget() {
    let cluster = Cluster::lifelike();
    spells_at_the_eviction_and_at_the_uncordon(&cluster);
    a_webhook_that_postpones_evictions(&cluster);
}

fn spells_at_the_eviction_and_at_the_uncordon(cluster: &Cluster) {
    let (agent, proxy) = (stranded_agent(cluster, "throttled"), Proxy::start(cluster));
    let is_eviction = |request: &Request| request.resource() == "eviction" && request.parameter("dryRun").is_none();
    let is_uncordon = |request: &Request| request.method == "PATCH" && request.body.contains(r#""unschedulable":null"#);
    proxy.set_from(Mode::Throttle, is_eviction);
    let run = exporter::spawn(&proxy.kubeconfig, &args(&["make-room", &agent]));
    // The Lease is renewed four times within its duration, so it runs out in each spell.
    let outlast_the_lease = |mode| {
        let renewals = || proxy.count(|request| request.path().contains("/leases/"));
        let wait_while_it_runs = |description, condition: &dyn Fn() -> bool| {
            wait_for(description, || {
                assert_eq!(run.exit_status(), None, "{}", run.log());
                condition()
            })
        };
        wait_while_it_runs("the spell", &|| proxy.mode() == mode);
        let before = renewals();
        wait_while_it_runs("failed renewals", &|| renewals() > before + 4);
        assert_eq!(cordoned(cluster), ["throttled"]);
    };
    outlast_the_lease(Mode::Throttle);
    proxy.set_from(Mode::Unavailable, is_uncordon);
    proxy.set(Mode::Pass);
    outlast_the_lease(Mode::Unavailable);
    proxy.set(Mode::Pass);

    let (status, log) = (run.wait_for_exit(), run.log());
    assert!(status.success() && log.contains("Done") && !log.contains("PodDisruptionBudget"), "{log}");
    assert_eq!((evicted(cluster), marked(cluster)), (1, vec![]), "{log}");
}

fn a_webhook_that_postpones_evictions(cluster: &Cluster) {
    let (agent, before) = (stranded_agent(cluster, "postponed"), evicted(cluster));
    let webhook = Webhook::postponing_evictions(&cluster.api);
    let blame = r#".webhook.example" denied the request"#;
    let refused = exporter::run(&cluster.kubeconfig, &args(&["make-room", &agent, "--batch-timeout=1s"]));
    assert_says(&refused, 1, blame);
    assert!(!format!("{refused:?}").contains("PodDisruptionBudget"), "{refused:#?}");
    assert_eq!((evicted(cluster), marked(cluster)), (before, vec![]));

    let patient = exporter::spawn(&cluster.kubeconfig, &args(&["make-room", &agent]));
    wait_for("the webhook's message", || patient.log().contains(blame));
    drop(webhook);
    assert!(patient.wait_for_exit().success() && !patient.log().contains("PodDisruptionBudget"), "{}", patient.log());
    assert_eq!((evicted(cluster), marked(cluster)), (before + 1, vec![]));
}

/// The second cell of the row that begins so, in the tables under "RBAC" in the page on installing.
fn documented(row: &str) -> &'static str {
    let (_, section) = include_str!("../../../docs/install.md").split_once("## RBAC").unwrap();
    let line = section.lines().find(|line| line.starts_with(&format!("| {row}")));
    line.unwrap_or_else(|| panic!("no row for {row}")).split('|').nth(2).unwrap()
}

/// Words that name no resource, such as "and", grant nothing.
fn rule(verbs: &[&str], resources: &str) -> Value {
    let resources: Vec<_> = resources.split([',', ' ']).filter(|word| !word.is_empty()).collect();
    json!({"apiGroups": ["*"], "verbs": verbs, "resources": resources})
}

/// Reads clauses such as "`get` and `patch` on nodes" and "leases as for `pace`".
fn documented_rules(row: &str) -> Vec<Value> {
    let mut rules = Vec::new();
    for clause in documented(row).split(';').map(str::trim) {
        if let Some((resource, other)) = clause.split_once(" as for ") {
            let others = documented_rules(&format!("{other} |"));
            rules.extend(others.into_iter().filter(|rule| rule["resources"] == json!([resource])));
        } else {
            let (verbs, resources) = clause.split_once(" on ").unwrap_or_else(|| panic!("not a rule: {clause}"));
            rules.push(rule(&Vec::from_iter(verbs.split('`').skip(1).step_by(2)), resources));
        }
    }
    rules
}

/// For an account that has the exporter's permissions, and those of these rows.
fn kubeconfig_with(cluster: &Cluster, account: &str, rows: &[&str]) -> String {
    let mut rules = Vec::from(["Required", "Optional"].map(|row| rule(&["list", "watch"], documented(row))));
    rules.extend(rows.iter().flat_map(|row| documented_rules(row)));
    let binding = json!({
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": account},
        "subjects": [{"kind": "ServiceAccount", "namespace": "default", "name": account}],
    });
    cluster.add([
        object(("v1", "ServiceAccount"), account, json!({})),
        object(("rbac.authorization.k8s.io/v1", "ClusterRole"), account, json!({"rules": rules})),
        object(("rbac.authorization.k8s.io/v1", "ClusterRoleBinding"), account, binding),
    ]);
    let token = cluster.service_account_token(account);
    let api = Api::new(&cluster.url, &cluster.identity.certificate, &token);
    wait_for("the role to take effect", || api.try_text("/api/v1/nodes"));
    cluster.kubeconfig_for(&cluster.url, &json!({"token": token}))
}

#[test]
fn the_documented_permissions_are_enough() {
    let cluster = Cluster::lifelike();
    let (make_room, pace) = ("`make-room`", "`pace` |");
    let assert_done = |kubeconfig: &str, command: &[&str]| {
        assert_says(&exporter::run(kubeconfig, &args(command)), 0, "Done");
        assert_eq!(marked(&cluster), [""; 0]);
    };
    let name = stranded_agent(&cluster, "limited");
    assert_done(&kubeconfig_with(&cluster, "make-room", &[make_room]), &["make-room", &name]);

    let pacer = kubeconfig_with(&cluster, "pace", &[pace]);
    let agent = |name, requests| daemonset(name, requests).on("group=limited");
    assert_done(&pacer, &["pace", "create", "-f", &cluster.manifest(&agent("agents/created", "cpu=10m"))]);
    assert_done(&pacer, &["pace", "replace", "-f", &cluster.manifest(&agent("agents/created", "cpu=20m"))]);

    Applier::KubectlServerSide.apply(&cluster, "agents", &[agent("agents/applied", "cpu=10m")]).success();
    wait_for_rollout(&cluster.api, "agents/applied", 1);
    let larger = cluster.manifest(&agent("agents/applied", "cpu=1500m"));
    assert_done(
        &kubeconfig_with(&cluster, "both", &[make_room, pace]),
        &["pace", "replace", "-f", &larger, "--make-room"],
    );
    assert_eq!(evicted(&cluster), 2);
}

//! Our admission webhook, called by the real API server.

use base64::prelude::*;
use serde_json::{Value, json};

use crate::deploy::CHART;
use crate::plan::trial::{Trial, classes};
use crate::support::applier::Applier;
use crate::support::client::{self, Identity};
use crate::support::cluster::Cluster;
use crate::support::exporter::Exporter;
use crate::support::objects::{Build, daemonset, namespace, object, pod};
use crate::support::process::{Output, free_port};
use crate::support::proxy::{Mode, Proxy};
use crate::support::rollout::wait_for_rollout;
use crate::support::wait::wait_for;

const CONFIGURATION: (&str, &str) = ("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration");
const REVIEWS: &str = "daemonset_exporter_webhook_reviews_total";

/// The chart's registration and certificate, with the binary on loopback in place of the pod.
struct Installed {
    exporter: Exporter,
    port: u16,
}

fn upgrade_chart(cluster: &Cluster, port: u16) -> Value {
    let values = format!("image.repository=images.example/ours,replicas=0,webhook.enabled=true,webhook.port={port}");
    let release = ["upgrade", "--install", "daemonset-exporter", CHART, "-n", "ours", "--create-namespace"];
    cluster.helm(&[&release[..], &["--set", &values, "--server-side=false"]].concat()).success();
    cluster.api.get(("v1", "Secret"), "ours/daemonset-exporter-webhook-tls")["data"].take()
}

fn install(cluster: &Cluster, kubeconfig: &str, flags: &[&str]) -> Installed {
    let port = free_port();
    let secret = upgrade_chart(cluster, port);
    let on_loopback = json!({"type": "ExternalName", "externalName": "localhost", "clusterIP": null, "clusterIPs": null, "ipFamilies": null, "ipFamilyPolicy": null});
    cluster.api.merge(("v1", "Service"), "ours/daemonset-exporter", &json!({"spec": on_loopback}));
    let [cert, key] = ["tls.crt", "tls.key"].map(|name| {
        let pem = BASE64_STANDARD.decode(secret[name].as_str().unwrap()).unwrap();
        cluster.write_file(name, &String::from_utf8(pem).unwrap())
    });
    let address = format!("127.0.0.1:{port}");
    let own = [
        "--webhook.listen-address",
        &address,
        "--webhook.cert-file",
        &cert,
        "--webhook.key-file",
        &key,
        "--node-grace=0s",
    ];
    let exporter = Exporter::start(kubeconfig, &[&own, flags].concat());
    wait_for("the API server to call the webhook", || {
        dry_run(cluster, &daemonset("probe", "").on("nowhere=true"));
        exporter.scrape().value(REVIEWS, &[("result", "harmless")]) > Some(0.0)
    });
    Installed { exporter, port }
}

fn dry_run(cluster: &Cluster, daemonset: &Value) -> Output {
    cluster.kubectl(&["apply", "--dry-run=server", "--validate=false", "-f", &cluster.manifest(daemonset)])
}

/// Two nodes, of which one has 300m for the agent.
fn packed() -> Cluster {
    let cluster = Cluster::lifelike();
    cluster.add_nodes("node", 0..2);
    cluster.add([namespace("agents"), namespace("shop"), pod("shop/web", "node-000", "cpu=3700m")]);
    cluster
}

#[test]
fn helm_and_kubectl_print_its_warnings_and_the_certificate_lasts() {
    let cluster = packed();
    let Installed { exporter, port } = install(&cluster, &cluster.kubeconfig, &[]);
    let account = object(("v1", "ServiceAccount"), "agents/agent", json!({}));
    let agent = |requests| {
        let secret = json!([{"name": "KEY", "value": "hunter2"}]);
        daemonset("agents/agent", requests)
            .with_pod_spec("/serviceAccountName", "agent")
            .with_pod_spec("/containers/0/env", secret)
    };
    let helm = |requests| {
        Applier::HelmServerSide.apply(&cluster, "agents", &[account.clone(), agent(requests)]).success().stderr
    };
    assert_eq!(helm("cpu=100m"), "");
    wait_for_rollout(&cluster.api, "agents/agent", 2);
    exporter.wait_for_breakdown("state", "daemonset_rollout_state", &[], "complete=1");

    let warning = "Warning: agents/agent: the new pod would stay Pending on 1 of 2 nodes (short by up to 200m CPU)";
    assert!(dry_run(&cluster, &agent("cpu=500m")).success().stderr.contains(warning));
    assert!(helm("cpu=500m").contains(warning));
    let log = exporter.process.log();
    assert!(log.contains("user=admin dry_run=false") && !log.contains("hunter2"), "{log}");
    assert_eq!(exporter.scrape().value(REVIEWS, &[("result", "warned")]), Some(2.0));
    assert!(exporter.get("/metrics").1.contains("daemonset_exporter_webhook_review_duration_seconds_bucket"));

    let secret = cluster.api.get(("v1", "Secret"), "ours/daemonset-exporter-webhook-tls")["data"].take();
    assert_eq!(upgrade_chart(&cluster, port), secret);
    assert_eq!(
        cluster.api.get(CONFIGURATION, "daemonset-exporter-webhook-tls")["webhooks"][0]["clientConfig"]["caBundle"],
        secret["ca.crt"]
    );

    let renewed = Identity::generate();
    cluster.write_file("tls.crt", &renewed.certificate);
    cluster.write_file("tls.key", &renewed.key);
    let post = |body: Vec<u8>| {
        client::agent(Some(&renewed.certificate)).post(format!("https://127.0.0.1:{port}/validate")).send(&body[..])
    };
    assert_eq!(wait_for("the renewed certificate", || post(b"not a review".to_vec()).ok()).status(), 400);
    assert!(!post(vec![b' '; 9 << 20]).is_ok_and(|answer| answer.status() == 200));
    exporter.wait_for_value(REVIEWS, &[("result", "undecodable")], 2.0);
}

#[test]
fn it_denies_on_request_and_never_when_it_is_stale_hung_or_dead() {
    let cluster = packed();
    let proxy = Proxy::start(&cluster);
    let Installed { exporter, .. } =
        install(&cluster, &proxy.kubeconfig, &["--webhook.deny-on=any", "--kube.timeout=3s"]);
    let too_large = daemonset("agents/agent", "cpu=500m");
    let denied = dry_run(&cluster, &too_large);
    assert!(denied.code != Some(0) && denied.stderr.contains("daemonset-exporter.io/allow-harm"), "{denied:?}");
    let overridden =
        too_large.clone().with("/metadata/annotations", json!({"daemonset-exporter.io/allow-harm": "true"}));
    assert!(dry_run(&cluster, &overridden).success().stderr.contains("Warning"));
    dry_run(&cluster, &daemonset("ours/agent", "cpu=500m")).success();
    assert_eq!(cluster.plan(&too_large, &["--server-dry-run"])["verdicts"]["fits"], 1);

    cluster.deploy(&daemonset("agents/agent", "cpu=100m"), 2);
    exporter.wait_for_breakdown("state", "daemonset_rollout_state", &[], "complete=1");
    let paced = cluster.run(&["pace", "replace", "-f", &cluster.manifest(&too_large), "--yes", "--interval=0s"]);
    assert!(paced.stdout.contains("Left 1 node"), "{paced:?}");

    let harmful = daemonset("agents/other", "cpu=9");
    proxy.set(Mode::Refuse);
    exporter.wait_for_value("daemonset_exporter_stale", &[], 1.0);
    dry_run(&cluster, &harmful).success();
    assert_eq!(exporter.scrape().value(REVIEWS, &[("result", "stale")]), Some(1.0));
    proxy.set(Mode::Pass);
    wait_for("the webhook to judge again", || dry_run(&cluster, &harmful).code != Some(0));

    for signal in ["STOP", "KILL"] {
        exporter.process.signal(signal);
        dry_run(&cluster, &harmful).success();
    }
}

#[test]
fn it_agrees_with_plan_on_seeded_changes() {
    let cluster = Cluster::lifelike();
    cluster.add(classes());
    let Installed { exporter, .. } = install(&cluster, &cluster.kubeconfig, &[]);
    let mut warned = 0;
    for seed in 1000..1008 {
        let (group, rng) = (format!("seed-{seed}"), fastrand::Rng::with_seed(seed));
        let changed = Trial { cluster: &cluster, group, rng, applier: Applier::KubectlClientSide, nodes: 8 }.arrange();
        let plan = cluster.plan(&changed, &[]);
        if plan["rollout"] == "refused" {
            continue;
        }
        let is_change = plan["change"] != "unchanged";
        let number = |of: &Value| of.as_array().map_or(of.as_u64().unwrap_or(0), |list| list.len() as u64);
        let expected = [
            (number(&plan["verdicts"]["blocked"]), " of "),
            (number(&plan["victims"]), " pod"),
            (number(&plan["removed_pods"]), " pod"),
        ];
        wait_for(&format!("the webhook to agree with {plan}"), || {
            let said = dry_run(&cluster, &changed).success().stderr;
            let agrees =
                |(marker, (count, noun)): (&str, (u64, &str))| match said.lines().find(|line| line.contains(marker)) {
                    Some(line) => line.contains(&format!(" {count}{noun}")),
                    None => count == 0 || !is_change,
                };
            let stalls = ["stalls", "may_stall"].contains(&plan["rollout"].as_str().unwrap()) && is_change;
            let all_agree = ["the new pod", "would evict", "be removed"].into_iter().zip(expected).all(agrees);
            if all_agree && said.contains(" stall") == stalls { Ok(()) } else { Err(said) }
        });
        warned += usize::from(is_change && expected[0].0 > 0);
    }
    assert!(warned >= 4 && exporter.scrape().value(REVIEWS, &[("result", "warned")]) >= Some(4.0));
}

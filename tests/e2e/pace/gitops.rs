//! `pace` beside Helm, kubectl and a GitOps controller, for which kubectl's server-side apply stands in.

use serde_json::{Value, json};

use super::{assert_says, is_new, pace, pods, spawn, strategy};
use crate::support::api::{DAEMONSET, key};
use crate::support::applier::Applier;
use crate::support::cluster::Cluster;
use crate::support::objects::{Build, daemonset, namespace, object};
use crate::support::pod_status::Behaviour;
use crate::support::rollout::{pods_of, wait_for_rollout};
use crate::support::wait::wait_for;

fn with_nodes(nodes: usize) -> Cluster {
    let cluster = Cluster::lifelike();
    cluster.add_nodes("all", 0..nodes);
    cluster
}

fn agent(group: &str, cpu: u32, variables: &[&str]) -> Value {
    let env: Vec<_> = variables.iter().map(|name| json!({"name": name, "value": "1"})).collect();
    daemonset(&format!("{group}/agent"), &format!("cpu={cpu}m")).with_pod_spec("/containers/0/env", env)
}

fn variables(stored: &Value) -> Vec<&str> {
    let env = stored["spec"]["template"]["spec"]["containers"][0]["env"].as_array();
    env.into_iter().flatten().map(|variable| variable["name"].as_str().unwrap()).collect()
}

fn is_helm(applier: Applier) -> bool {
    matches!(applier, Applier::HelmThreeWay | Applier::HelmServerSide)
}

/// What Helm adds to a chart's objects. It refuses to upgrade one that lacks any of it.
fn helm_release(stored: &Value) -> Value {
    let (annotations, labels) = (&stored["metadata"]["annotations"], &stored["metadata"]["labels"]);
    let name = &annotations["meta.helm.sh/release-name"];
    json!([name, annotations["meta.helm.sh/release-namespace"], labels["app.kubernetes.io/managed-by"]])
}

fn gated(cluster: &Cluster, manifest: &Value) -> Value {
    let printed = cluster.run(&["pace", "hold", "-f", &cluster.manifest(manifest), "--print-manifest"]).success();
    serde_saphyr::from_str(&printed.stdout).unwrap()
}

#[test]
fn the_next_apply_succeeds_and_prunes_after_a_replacement_that_ended_or_stopped() {
    let cluster = with_nodes(2);
    for (number, applier) in Applier::ALL.into_iter().enumerate() {
        let group = &format!("team-{number}");
        let name = &format!("{group}/agent");
        cluster.add([namespace(group)]);
        applier.apply_gently(&cluster, group, &[agent(group, 10, &["OLD"])]).success();
        cluster.api.patch(
            DAEMONSET,
            name,
            &json!({"spec": {"updateStrategy": {"rollingUpdate": {"maxUnavailable": 2}}}}),
        );
        cluster.kubectl(&["-n", group, "set", "env", "daemonset/agent", "FOREIGN=1"]).success();
        wait_for_rollout(&cluster.api, name, 2);

        let paced = agent(group, 20, &["PACED"]);
        let release = helm_release(&cluster.api.get(DAEMONSET, name));
        assert_eq!(release == json!([group, group, "Helm"]), is_helm(applier), "{release}");
        assert_says(&pace(&cluster, &["replace", "-f", &cluster.manifest(&paced)]), 0, "Done");
        assert_eq!(helm_release(&cluster.api.get(DAEMONSET, name)), release, "{applier:?}");
        if applier == Applier::HelmThreeWay {
            // A three-way merge prunes by the release's own manifest, which only Helm writes.
            let before = cluster.api.get(DAEMONSET, name)["metadata"]["generation"].take();
            applier.apply_gently(&cluster, group, &[paced]).success();
            assert_eq!(cluster.api.get(DAEMONSET, name)["metadata"]["generation"], before);
        }
        applier.apply_gently(&cluster, group, &[agent(group, 30, &[])]).success();
        let stored = cluster.api.get(DAEMONSET, name);
        assert_eq!(variables(&stored), ["FOREIGN"], "{applier:?}");
        assert_eq!(stored["spec"]["updateStrategy"]["rollingUpdate"]["maxUnavailable"], 2, "{applier:?}");
        wait_for_rollout(&cluster.api, name, 2);

        assert_says(
            &pace(&cluster, &["replace", "-f", &cluster.manifest(&agent(group, 9000, &[]))]),
            1,
            "stays on OnDelete",
        );
        applier
            .apply_gently(&cluster, group, &[agent(group, 40, &[]).with("/spec/updateStrategy/type", "RollingUpdate")])
            .success();
        assert_eq!(strategy(&cluster, name)["type"], "RollingUpdate", "{applier:?}");
    }
}

#[test]
fn the_next_apply_succeeds_and_prunes_after_a_creation() {
    let cluster = with_nodes(2);
    for (number, applier) in Applier::ALL.into_iter().enumerate() {
        let group = &format!("team-{number}");
        let labels = if is_helm(applier) {
            format!("app.kubernetes.io/managed-by=Helm,app.kubernetes.io/instance={group}")
        } else {
            String::new()
        };
        cluster.add([namespace(group)]);
        let first = agent(group, 10, &["FIRST"]).labels(&labels);
        assert_says(&pace(&cluster, &["create", "-f", &cluster.manifest(&first)]), 0, "Done");
        if applier == Applier::HelmThreeWay {
            applier.apply_gently(&cluster, group, &[gated(&cluster, &first)]).success();
        }
        let apply =
            || applier.apply_gently(&cluster, group, &[agent(group, 20, &["SECOND"]).labels(&labels)]).success();
        let mut applied = apply();
        // kubectl's takeover from a client-side apply can lose its race with the controller's status updates.
        if applied.stderr.contains("will be retried next time you apply") {
            applied = apply();
        }
        assert_eq!(variables(&cluster.api.get(DAEMONSET, &key(&first))), ["SECOND"], "{applier:?}: {}", applied.stderr);
    }
}

#[test]
fn the_recipes_for_helm_and_for_a_sync_start_one_batch_at_a_time() {
    let cluster = with_nodes(8);
    for (group, applier) in [("helm", Applier::HelmServerSide), ("sync", Applier::KubectlServerSide)] {
        let name = &format!("{group}/agent");
        let one_batch_and_then_all = |args: &[&str], version: &str| {
            let of_version = || {
                pods_of(&cluster.api, name).iter().filter(|pod| pod["metadata"]["labels"]["version"] == version).count()
            };
            wait_for("the controller", || {
                let stored = cluster.api.get(DAEMONSET, name);
                stored["status"]["observedGeneration"] == stored["metadata"]["generation"]
            });
            assert_eq!(of_version(), 0);
            cluster.kubelet.set(|_| Behaviour::NotReady);
            let run = spawn(&cluster, &[args, &["--batch=2"]].concat());
            wait_for("the first batch", || run.log().contains("Waiting for 2 pods") && of_version() == 2);
            cluster.kubelet.set(|_| Behaviour::Ready);
            assert!(run.wait_for_exit().success(), "{}", run.log());
            wait_for_rollout(&cluster.api, name, 8);
        };
        cluster.add([namespace(group)]);
        let ungated = agent(group, 10, &[]).version("1");
        assert_says(&pace(&cluster, &["hold", "-f", &cluster.manifest(&ungated)]), 2, "has no gate");
        let manifest = gated(&cluster, &ungated);
        let file = cluster.manifest(&manifest);
        assert_says(&pace(&cluster, &["hold", "-f", &file]), 0, &format!("pace create {name} --yes"));
        assert!(cluster.api.try_get(DAEMONSET, name).is_err());
        applier.apply_gently(&cluster, group, std::slice::from_ref(&manifest)).success();
        one_batch_and_then_all(&if group == "helm" { vec!["create", name] } else { vec!["create", "-f", &file] }, "1");
        assert_says(&pace(&cluster, &["hold", "-f", &file]), 2, "would delete its pods");

        applier.apply_gently(&cluster, group, &[manifest.clone().version("2").on_delete()]).success();
        one_batch_and_then_all(&["replace", name], "2");
        applier.apply_gently(&cluster, group, &[manifest.version("2")]).success();
        assert_eq!(strategy(&cluster, name)["type"], "RollingUpdate");
    }
}

#[test]
fn no_pod_is_deleted_for_one_that_would_be_refused_and_other_objects_are_named() {
    let cluster = with_nodes(2);
    let present = daemonset("agent", "");
    cluster.deploy(&present, 2);
    let account = object(("v1", "ServiceAccount"), "default/agent", json!({}));
    let needing = present.clone().version("new").with_pod_spec("/serviceAccountName", "agent");
    let chart = cluster
        .manifest(&json!({"apiVersion": "v1", "kind": "List", "items": [account, needing, daemonset("other", "")]}));
    assert_says(&pace(&cluster, &["replace", "-f", &chart]), 2, "choose with --daemonset");
    let refused = pace(&cluster, &["replace", "-f", &chart, "--daemonset=agent"]);
    assert_says(&refused, 2, "does not apply DaemonSet other, ServiceAccount agent");
    assert_says(&refused, 2, "no pod was deleted");

    cluster.kubectl(&["label", "namespace", "default", "pod-security.kubernetes.io/enforce=baseline"]).success();
    let privileged = present.version("new").with_pod_spec("/hostPID", true);
    wait_for("Pod Security", || cluster.plan(&privileged, &["--server-dry-run"])["verdicts"]["blocked"] == 2);
    assert_says(&pace(&cluster, &["replace", "-f", &cluster.manifest(&privileged)]), 2, "PodSecurity");
    assert_eq!(
        (pods(&cluster, "agent", is_new).len(), &strategy(&cluster, "agent")["type"]),
        (0, &json!("RollingUpdate"))
    );
}

#[test]
fn its_own_starts_are_no_herd() {
    let cluster = with_nodes(30);
    let exporter = cluster.exporter(&[]);
    assert_says(
        &pace(&cluster, &["create", "-f", &cluster.manifest(&daemonset("paced", "")), "--batch=15"]),
        0,
        "Done",
    );
    cluster.deploy(&daemonset("hasty", ""), 30);
    wait_for("the herd", || exporter.alerts_of("default/hasty").iter().any(|alert| alert.contains("ThunderingHerd")));
    assert_eq!(exporter.alerts_of("default/paced"), [""; 0]);
    assert!(!cluster.api.get(DAEMONSET, "paced")["metadata"]["annotations"].to_string().contains("paced-rate"));
}

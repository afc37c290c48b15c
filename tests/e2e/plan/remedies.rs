//! Every remedy is applied as it is printed, and must do what it promises.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::support::api::{DAEMONSET, NODE, POD, key};
use crate::support::applier::Applier;
use crate::support::cluster::Cluster;
use crate::support::control_plane::Options;
use crate::support::objects::{Build, container, daemonset, namespace, node, pod, priority_class, requests_patch};
use crate::support::pod_status::Behaviour;
use crate::support::pod_watch::node_of;

use crate::support::rollout::{pods_of, wait_for_rollout, wait_for_stranded_pod};
use crate::support::wait::wait_for;

/// Like GKE, it admits the critical classes only in a namespace that has a quota for them.
fn guarded_cluster() -> (Cluster, tempfile::NamedTempFile) {
    let scope = json!({"scopeName": "PriorityClass", "operator": "In", "values": ["system-cluster-critical"]});
    let limited = json!({
        "apiVersion": "apiserver.config.k8s.io/v1",
        "kind": "ResourceQuotaConfiguration",
        "limitedResources": [{"resource": "pods", "matchScopes": [scope]}],
    });
    let plugins = json!([{"name": "ResourceQuota", "configuration": limited}]);
    let config =
        json!({"apiVersion": "apiserver.config.k8s.io/v1", "kind": "AdmissionConfiguration", "plugins": plugins});
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, config.to_string()).unwrap();
    let api_server_flags = vec![format!("--admission-control-config-file={}", file.path().display())];
    (Cluster::start_with(Options { api_server_flags, ..Options::default() }), file)
}

/// `GROUP/agent` on three nodes that have 300m, 500m and 3 cores for it.
fn packed(cluster: &Cluster, group: &str, agent: impl Fn(Value) -> Value) -> String {
    cluster.add([namespace(group)]);
    cluster.add_nodes(group, 0..3);
    let agent = agent(daemonset(&format!("{group}/agent"), "cpu=100m").on(&format!("group={group}")));
    cluster.deploy(&agent, 3);
    let fillers = [(0, "cpu=3", "high"), (0, "cpu=700m", "low"), (1, "cpu=3500m", "middle"), (2, "cpu=1", "low")];
    cluster.add(fillers.map(|(number, requests, class)| {
        pod(&format!("{group}/{class}-{number}"), &format!("{group}-{number:03}"), requests).priority_class(class)
    }));
    key(&agent)
}

fn strand(cluster: &Cluster, agent: &str, requests: &str) {
    cluster.api.patch(DAEMONSET, agent, &requests_patch(requests));
    wait_for_stranded_pod(&cluster.api, agent);
}

#[track_caller]
fn remedy(cluster: &Cluster, agent: &str, kind: &str, mentions: &str) -> Value {
    wait_for(&format!("the remedy {kind}"), || {
        let remedies = cluster.explain(agent)["remedies"].take();
        let is_wanted =
            |remedy: &&Value| remedy["kind"] == kind && remedy["summary"].as_str().unwrap().contains(mentions);
        remedies.as_array().unwrap().iter().find(is_wanted).cloned().ok_or(remedies)
    })
}

/// Does what a reader would: copies the YAML and the command out of the text.
fn follow(cluster: &Cluster, agent: &str, remedy: &Value) {
    let text = cluster.run(&["explain", "daemonset", agent, "--all"]).stdout;
    if remedy["manifest"].is_object() {
        let yaml = text.split("\n\n").find(|block| block.starts_with("apiVersion")).expect("a manifest");
        let file = cluster.write_file("quota.yaml", yaml);
        cluster.kubectl(&["create", "-f", &file]).success();
    }
    if let Some(line) = remedy["command"].as_str() {
        assert!(text.contains(line), "{text}");
        cluster.shell(line).success();
    }
}

fn victims(cluster: &Cluster, group: &str) -> Value {
    let own = cluster.kubelet.watch.victims().into_keys().filter(|key| key.starts_with(&format!("{group}/")));
    json!(own.collect::<BTreeSet<_>>())
}

fn classes() -> [Value; 4] {
    [("low", 1), ("middle", 100), ("high", 1000), ("higher", 2000)].map(|(name, value)| priority_class(name, value))
}

#[test]
fn lower_requests_and_an_end_to_surging_place_every_pod_and_evict_none() {
    let cluster = Cluster::start();
    cluster.add(classes());
    let sidecar = container("sidecar", "cpu=50m").with("/restartPolicy", "Always");
    let agent = packed(&cluster, "lower", |ds| ds.with_pod_spec("/initContainers", json!([sidecar])));
    strand(&cluster, &agent, "cpu=600m");
    follow(&cluster, &agent, &remedy(&cluster, &agent, "lower_requests", "300m"));
    wait_for_rollout(&cluster.api, &agent, 3);
    assert_eq!(cluster.explain(&agent)["headroom"]["cpu"], 0.0);

    let agent = packed(&cluster, "surge", |ds| ds.rolling_update(0, 1));
    strand(&cluster, &agent, "cpu=250m");
    follow(&cluster, &agent, &remedy(&cluster, &agent, "stop_surging", ""));
    wait_for_rollout(&cluster.api, &agent, 3);
    assert!(cluster.kubelet.watch.victims().is_empty());
}

#[test]
fn a_higher_priority_evicts_the_promised_victims() {
    let (cluster, _config) = guarded_cluster();
    cluster.add(classes());
    for (group, class) in [("lowest", "class high,"), ("critical", "class system-cluster-critical,")] {
        let agent = packed(&cluster, group, |ds| ds);
        strand(&cluster, &agent, "cpu=600m");
        let remedy = remedy(&cluster, &agent, "raise_priority", class);
        assert_eq!(remedy["victims"], json!([format!("{group}/low-0"), format!("{group}/middle-1")]));
        follow(&cluster, &agent, &remedy);
        wait_for_rollout(&cluster.api, &agent, 3);
        assert_eq!(victims(&cluster, group), remedy["victims"]);
    }

    cluster.add([namespace("refused"), node("refused", "").labels("group=refused")]);
    cluster.add([daemonset("refused/agent", "").on("group=refused").priority_class("system-cluster-critical")]);
    follow(&cluster, "refused/agent", &remedy(&cluster, "refused/agent", "add_quota", ""));
    wait_for_rollout(&cluster.api, "refused/agent", 1);
}

/// As an autoscaler would, with no workload waiting for the new node.
fn replace_node(cluster: &Cluster, group: &str, name: &str) {
    cluster.api.delete(NODE, name);
    for pod in cluster.api.list(POD, "").iter().filter(|pod| node_of(pod) == Some(name)) {
        cluster.api.try_delete(POD, &key(pod), &json!({"gracePeriodSeconds": 0})).ok();
    }
    cluster.add([node(&format!("{name}-new"), "").labels(&format!("group={group}"))]);
}

#[test]
fn replacing_the_named_nodes_makes_room_and_adding_nodes_does_not() {
    let cluster = Cluster::start();
    cluster.add(classes());
    let agent = packed(&cluster, "replace", |ds| ds.rolling_update("100%", 0));
    let ceiling = cluster.explain(&agent)["largest_requests"][1].take();
    assert_eq!((&ceiling["nodes_replaced"], &ceiling["request"]["cpu"]), (&json!(1), &json!(0.5)));
    strand(&cluster, &agent, "cpu=500m");
    remedy(&cluster, &agent, "advice", "Adding nodes does not help");
    cluster.add_nodes("replace", 3..4);
    wait_for("the added node's pod", || pods_of(&cluster.api, &agent).len() == 4);
    assert_eq!(node_of(&wait_for_stranded_pod(&cluster.api, &agent)), Some("replace-000"));

    assert_eq!(remedy(&cluster, &agent, "replace_nodes", "")["nodes"], json!(["replace-000"]));
    replace_node(&cluster, "replace", "replace-000");
    wait_for_rollout(&cluster.api, &agent, 4);

    strand(&cluster, &agent, "cpu=4001m");
    remedy(&cluster, &agent, "advice", "No priority class helps");
    remedy(&cluster, &agent, "advice", "Replacing 4 nodes with the same type does not help");
}

#[test]
fn a_rollback_and_a_selector_bring_every_pod_back() {
    let cluster = Cluster::start();
    cluster.add(classes());
    let agent = packed(&cluster, "undo", |ds| ds);
    strand(&cluster, &agent, "cpu=600m");
    follow(&cluster, &agent, &remedy(&cluster, &agent, "roll_back", "revision 1"));
    wait_for_rollout(&cluster.api, &agent, 3);

    cluster
        .kubelet
        .set(|pod| if node_of(pod) == Some("windows") { Behaviour::Waiting("ErrImagePull") } else { Behaviour::Ready });
    cluster.add([node("windows", "").labels("group=undo,kubernetes.io/os=windows")]);
    follow(&cluster, &agent, &remedy(&cluster, &agent, "add_selector", "kubernetes.io/os=linux"));
    wait_for_rollout(&cluster.api, &agent, 3);
}

#[test]
fn under_helm_the_change_goes_into_the_chart_and_the_next_upgrade_succeeds() {
    let cluster = Cluster::start();
    cluster.add(classes());
    for (group, kind, helm) in [
        ("lower", "lower_requests", Applier::HelmServerSide),
        ("higher", "raise_priority", Applier::HelmThreeWay),
        ("surge", "stop_surging", Applier::HelmServerSide),
        ("back", "roll_back", Applier::HelmServerSide),
    ] {
        let name = packed(&cluster, group, |ds| ds);
        cluster.api.delete(DAEMONSET, &name);
        let chart = |requests| {
            let agent = daemonset(&name, requests).on(&format!("group={group}"));
            if kind == "stop_surging" { agent.rolling_update(0, 1) } else { agent }
        };
        helm.apply_gently(&cluster, group, &[chart("cpu=100m")]).success();
        wait_for_rollout(&cluster.api, &name, 3);
        let mut values = chart(if kind == "stop_surging" { "cpu=250m" } else { "cpu=500m" });
        helm.apply_gently(&cluster, group, &[values.clone()]).success();
        wait_for_stranded_pod(&cluster.api, &name);

        let remedy = remedy(&cluster, &name, kind, &format!("the Helm release {group}/{group}"));
        assert!(!cluster.run(&["explain", "daemonset", &name]).stdout.contains("kubectl"));
        if kind == "roll_back" {
            assert!(cluster.shell(remedy["command"].as_str().unwrap()).success().stdout.contains("superseded"));
            cluster.helm(&["-n", group, "rollback", group, "1"]).success();
            values = chart("cpu=100m");
        } else {
            let mut change = remedy["patch"].clone();
            if let Some(containers) =
                change["spec"]["template"]["spec"].as_object_mut().and_then(|spec| spec.remove("containers"))
            {
                values = values.with_pod_spec("/containers/0", containers[0].clone());
            } else {
                values = values.with("", remedy["patch"].clone());
            }
            helm.apply_gently(&cluster, group, &[values.clone()]).success();
        }
        wait_for_rollout(&cluster.api, &name, 3);
        helm.apply_gently(&cluster, group, &[values.version("next")]).success();
        wait_for_rollout(&cluster.api, &name, 3);
    }
}

#[test]
fn under_helm_a_selector_a_toleration_and_a_limit_each_mend_their_fault() {
    let (cluster, helm, name) = (Cluster::start(), Applier::HelmServerSide, "mend/agent");
    cluster.add([namespace("mend")]);
    cluster.add_nodes("mend", 0..3);
    let mut values = daemonset(name, "memory=64Mi").limits("memory=64Mi");
    let upgrade = |values: &Value| {
        helm.apply_gently(&cluster, "mend", std::slice::from_ref(values)).success();
        wait_for_rollout(&cluster.api, name, 3);
    };
    let change = |kind| remedy(&cluster, name, kind, "the Helm release mend/mend")["patch"].take();
    upgrade(&values);

    let on_windows = |pod: &Value| node_of(pod) == Some("windows");
    cluster.kubelet.set(move |pod| if on_windows(pod) { Behaviour::Waiting("ErrImagePull") } else { Behaviour::Ready });
    cluster.add([node("windows", "").labels("kubernetes.io/os=windows")]);
    values = values.with("", change("add_selector"));
    upgrade(&values);

    cluster.kubectl(&["taint", "node", "mend-000", "dedicated=batch:NoSchedule"]).success();
    values = values.with("", change("add_toleration"));
    upgrade(&values);

    let is_starved = |pod: &Value| pod["spec"]["containers"][0]["resources"]["limits"]["memory"] == "64Mi";
    cluster.kubelet.set(move |pod| if is_starved(pod) { Behaviour::Crashing("OOMKilled") } else { Behaviour::Ready });
    cluster.api.delete_now(POD, &key(&pods_of(&cluster.api, name)[0]));
    let container = change("raise_limit")["spec"]["template"]["spec"]["containers"][0].take();
    upgrade(&values.with_pod_spec("/containers/0", container));
}

use serde_json::{Value, json};

use crate::{model::*, simulate::explain::nodepool, testing::*};

const ARCH: &str = "kubernetes.io/arch";

fn karpenter_pool(spec: Value) -> Value {
    object(("karpenter.sh/v1", "NodePool"), "main", json!({})).with("/spec/template/spec", spec)
}

fn live_node(labels: &str) -> Value {
    node("a").labels(&format!("karpenter.sh/nodepool=main,{INSTANCE_TYPE}=m5,kubernetes.io/os=linux")).labels(labels)
}

fn names(pool: &super::Pool) -> String {
    all_of(pool.daemonsets.iter().map(|share| &share.daemonset.name))
}

#[test]
fn a_node_pool_without_nodes_has_its_daemonsets_and_no_room() {
    let requirements = [requirement(ARCH, "In", &["amd64", "arm64"]), requirement("size", "Gte", &["4"])];
    let pool = karpenter_pool(json!({"requirements": requirements}));
    let report = analyze([
        pool,
        daemonset("linux", "cpu=300m").on("kubernetes.io/os=linux"),
        daemonset("arm", "cpu=200m").on(&format!("{ARCH}=arm64")),
        daemonset("four", "cpu=100m").on("size=4"),
        daemonset("three", "cpu=1").on("size=3"),
        daemonset("windows", "cpu=1").on("kubernetes.io/os=windows"),
        daemonset("undeclared", "cpu=1").on("team=a"),
    ]);
    let pool = &report.nodepools[0];
    assert_eq!((&*names(pool), pool.overhead.cpu), ("linux, arm, four", 600));
    assert_eq!((&pool.room, pool.fits), (&None, None));
    assert_eq!(pool.daemonsets[1].depends_on_labels, [ARCH]);
}

#[test]
fn a_tried_size_has_the_pools_labels_and_taints_and_may_have_those_of_another_type() {
    let tolerant = |ds: Value| ds.with_pod_spec("/tolerations", json!([{"operator": "Exists"}]));
    let cluster = cluster([
        live_node("team=a,karpenter.k8s.aws/instance-gpu-count=1").allocatable("ephemeral-storage=9Gi").taint(
            "team",
            "a",
            "NoSchedule",
        ),
        tolerant(daemonset("team", "cpu=2,ephemeral-storage=1Gi").on("team=a")),
        tolerant(daemonset("gpu", "cpu=1").on("karpenter.k8s.aws/instance-gpu-count=1")),
        daemonset("intolerant", "cpu=1"),
    ]);
    for (cpu, fits) in [(1000, Some(false)), (2000, None), (3000, Some(true))] {
        let size = Resources::new(cpu, 1 << 30, 10);
        let tried = with_inputs(&cluster, |inputs| nodepool(inputs, "main", Some(&size), None)).remove(0).pool;
        assert_eq!((&*names(&tried), tried.fits), ("team, gpu", fits));
    }
}

#[test]
fn karpenter_before_1_14_charges_every_compatible_daemonset() {
    let cluster = cluster([
        karpenter_pool(json!({})),
        live_node("kubernetes.azure.com/mode=user"),
        daemonset("aks", "cpu=100m").on("kubernetes.azure.com/mode=user"),
        daemonset("gpu", "cpu=1").on("karpenter.azure.com/sku-gpu-count=1"),
    ]);
    let estimates = with_inputs(&cluster, |inputs| nodepool(inputs, "main", None, None)).remove(0).estimates;
    let overhead =
        |autoscaler| estimates.iter().find(|estimate| estimate.autoscaler == autoscaler).unwrap().overhead.cpu;
    assert_eq!((overhead("Karpenter"), overhead("Karpenter before 1.14")), (100, 1100));
}

#[test]
fn cluster_autoscaler_adds_a_missing_critical_pod_from_1_33() {
    let critical = daemonset("cni", "cpu=100m").with_pod_spec("/priorityClassName", NODE_CRITICAL);
    let mut cluster = cluster([node("a").labels("agentpool=main"), critical]);
    for (minor, expected) in [(32, 0), (33, 100)] {
        cluster.server_minor = Some(minor);
        let estimates = with_inputs(&cluster, |inputs| nodepool(inputs, "main", None, None)).remove(0).estimates;
        assert_eq!(
            estimates.iter().find(|estimate| estimate.autoscaler.ends_with("(live node)")).unwrap().overhead.cpu,
            expected
        );
    }
}

#[test]
fn passing_taints_keep_no_daemonset_from_a_new_node() {
    for key in [
        "readiness.k8s.io/network",
        "NodeWithImpairedVolumes",
        "node.cluster.x-k8s.io/uninitialized",
        "aws-node-termination-handler/spot-itn",
    ] {
        let report = analyze([live_node("").taint(key, "", "NoSchedule"), daemonset("agent", "cpu=1")]);
        assert_eq!(report.nodepools[0].overhead.cpu, 1000, "{key}");
    }
}

#[test]
fn daemonsets_compete_for_ports_and_devices() {
    let claiming = |name| daemonset(name, "").claiming("large").host_port(80);
    let report = analyze([
        live_node(""),
        device_class("gpu"),
        device_slice("a", &["large", "small"]),
        claim_template("large", &[device_request("gpu", Some("large"))]),
        claiming("first"),
        claiming("second"),
    ]);
    let pool = &report.nodepools[0];
    assert_eq!(pool.port_conflicts[0].daemonsets, [key("first"), key("second")]);
    assert_eq!(
        (pool.devices_left[DRIVER], &*pool.lacking(), pool.fits),
        (1, "devices for default/second", Some(false))
    );
}

#[test]
fn only_the_autoscaler_that_may_manage_the_pool_is_estimated() {
    let of_cluster_autoscaler = "Cluster Autoscaler (live node), Cluster Autoscaler (from zero)";
    for (objects, expected) in [
        (vec![live_node("")], "Karpenter"),
        (vec![live_node(""), karpenter_pool(json!({})).with("/spec/replicas", 3)], ""),
        (vec![node("a").labels("agentpool=main")], of_cluster_autoscaler),
        (vec![node("a").labels("scheduling.cast.ai/node-template=main")], ""),
    ] {
        let estimates =
            with_inputs(&cluster(objects), |inputs| nodepool(inputs, "main", None, None)).remove(0).estimates;
        assert_eq!(all_of(estimates.iter().map(|estimate| estimate.autoscaler)), expected);
    }
}

#[test]
fn from_zero_cluster_autoscaler_adds_kube_proxy_and_takes_the_whole_machine_on_aws_and_azure() {
    for (pool, cpu, memory) in [
        ("eks.amazonaws.com/nodegroup=main", 3900, 16 << 30),
        ("agentpool=main", 3900, 16 << 30),
        ("cloud.google.com/gke-nodepool=main", 3820, 14 << 30),
        ("kops.k8s.io/instancegroup=main", 3920, 14 << 30),
    ] {
        let node = node("a").labels(pool).allocatable("cpu=3920m,memory=14Gi");
        let cluster = cluster([node.with("/status/capacity", json!({"cpu": "4", "memory": "15700Mi"}))]);
        let mut estimates = with_inputs(&cluster, |inputs| nodepool(inputs, "main", None, None)).remove(0).estimates;
        let room = estimates.pop().unwrap().room.unwrap();
        assert_eq!((room.cpu, room.memory), (cpu, memory), "{pool}");
    }
}

#[test]
fn karpenter_leaves_out_a_daemonset_with_a_claim() {
    let cluster = cluster([live_node(""), daemonset("plain", "cpu=100m"), daemonset("dra", "cpu=1").claiming("large")]);
    let estimates = with_inputs(&cluster, |inputs| nodepool(inputs, "main", None, None)).remove(0).estimates;
    assert_eq!(estimates[0].overhead.cpu, 100);
}

#[test]
fn without_a_live_node_the_whole_machine_is_estimated_from_what_is_allocatable() {
    let (cluster, size) = (cluster([node("a").labels("agentpool=main")]), Resources::new(7820, 27 << 30, 30));
    let mut estimates = with_inputs(&cluster, |inputs| nodepool(inputs, "main", Some(&size), None)).remove(0).estimates;
    let room = estimates.pop().unwrap().room.unwrap();
    assert_eq!((room.cpu, room.memory), (7900, 32 << 30));
}

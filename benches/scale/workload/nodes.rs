//! Nodes as a cloud provider's kubelet reports them.

use serde_json::{Value, json};

use super::{ALLOCATABLE_MILLICORES, LONG_AGO, hash, uid};

pub fn node_name(node: usize) -> String {
    format!("node-{node:06}")
}

pub fn node(node: usize, pool: usize) -> Value {
    let name = node_name(node);
    let instance_type = ["m6i.4xlarge", "m7i.4xlarge"][hash(&[node]) % 2];
    let zone = format!("region-1{}", ["a", "b", "c"][node % 3]);
    let condition = |kind: &str, status: &str, reason: &str| {
        json!({
            "type": kind, "status": status, "reason": reason, "message": format!("kubelet reports {reason}"),
            "lastHeartbeatTime": LONG_AGO, "lastTransitionTime": LONG_AGO,
        })
    };
    let image = |index: usize| {
        let (repository, digest) = (format!("images.example/service-{index}"), hash(&[index]));
        let names = [format!("{repository}@sha256:{digest:064x}"), format!("{repository}:v1")];
        json!({"names": names, "sizeBytes": 1 << 26})
    };
    json!({
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {
            "name": name,
            "uid": uid(&[node]),
            "creationTimestamp": LONG_AGO,
            "labels": {
                "kubernetes.io/hostname": name,
                "kubernetes.io/os": "linux",
                "kubernetes.io/arch": "amd64",
                "karpenter.sh/nodepool": format!("pool-{pool}"),
                "karpenter.sh/capacity-type": if node.is_multiple_of(7) { "spot" } else { "on-demand" },
                "karpenter.sh/initialized": "true",
                "karpenter.sh/registered": "true",
                "node.kubernetes.io/instance-type": instance_type,
                "topology.kubernetes.io/region": "region-1",
                "topology.kubernetes.io/zone": zone,
            },
            "annotations": {
                "node.alpha.kubernetes.io/ttl": "0",
                "volumes.kubernetes.io/controller-managed-attach-detach": "true",
            },
        },
        "spec": {"providerID": format!("cloud:///{zone}/i-{:016x}", hash(&[node]))},
        "status": {
            "capacity": {"cpu": "16", "memory": "64Gi", "pods": "110", "ephemeral-storage": "100Gi"},
            "allocatable": {
                "cpu": format!("{ALLOCATABLE_MILLICORES}m"), "memory": "61Gi", "pods": "110",
                "ephemeral-storage": "90Gi",
            },
            "conditions": [
                condition("MemoryPressure", "False", "KubeletHasSufficientMemory"),
                condition("DiskPressure", "False", "KubeletHasNoDiskPressure"),
                condition("PIDPressure", "False", "KubeletHasSufficientPID"),
                condition("Ready", "True", "KubeletReady"),
            ],
            "nodeInfo": {
                "architecture": "amd64", "operatingSystem": "linux", "osImage": "Linux", "kernelVersion": "6.1.0",
                "kubeletVersion": "v1.34.3", "containerRuntimeVersion": "containerd://2.1.4",
                "bootID": uid(&[node, 1]), "machineID": uid(&[node, 2]), "systemUUID": uid(&[node, 3]),
            },
            "images": (0..20).map(image).collect::<Vec<_>>(),
        },
    })
}

//! The demo's nodes, and the workloads that fill them.

use serde_json::{Value, json};

use super::parts::{container, minutes_ago};
use crate::model::{NOT_READY_TAINT, Uid};

pub struct DemoPool {
    name: &'static str,
    instance_type: &'static str,
    pub nodes: usize,
    millicores: i64,
    mebibytes: i64,
}

pub const POOLS: [DemoPool; 3] = [
    DemoPool { name: "general", instance_type: "m6i.xlarge", nodes: 24, millicores: 3920, mebibytes: 14_560 },
    DemoPool { name: "memory", instance_type: "r6i.2xlarge", nodes: 12, millicores: 7910, mebibytes: 61_440 },
    DemoPool { name: "gpu", instance_type: "g5.2xlarge", nodes: 4, millicores: 7910, mebibytes: 30_720 },
];

pub struct Host {
    /// The node's position among the nodes of all pools, from 0 to 39.
    pub index: usize,
    pub name: String,
    pub pool: &'static DemoPool,
}

impl Host {
    pub fn has_gpu(&self) -> bool {
        self.pool.name == "gpu"
    }

    pub fn lacks_network(&self) -> bool {
        self.index == 22
    }

    pub fn saw_preemption(&self) -> bool {
        self.index == 13
    }

    /// The millicores and mebibytes that are to stay unrequested on the node, once all its pods are placed.
    fn free(&self) -> (i64, i64) {
        let spread = |step: usize, span: usize| (self.index * step % span) as i64;
        match self.index {
            4 => (130, 900),
            11 => (185, 2100),
            17 => (215, 1500),
            _ if self.saw_preemption() => (400, 50),
            8 | 29 => (340, 40 + spread(1, 21)),
            _ if self.has_gpu() => (1800 + spread(130, 900), 6000 + spread(700, 4000)),
            _ => (60 + spread(170, 1100), 400 + spread(910, 5200)),
        }
    }

    pub fn node(&self) -> Value {
        let pool = self.pool;
        let mut node = json!({
            "metadata": {"name": self.name, "creationTimestamp": minutes_ago(2000 + 97 * self.index), "labels": {
                "kubernetes.io/hostname": self.name,
                "kubernetes.io/os": "linux",
                "karpenter.sh/nodepool": pool.name,
                "node.kubernetes.io/instance-type": pool.instance_type,
            }},
            "status": {
                "allocatable": {
                    "cpu": format!("{}m", pool.millicores), "memory": format!("{}Mi", pool.mebibytes), "pods": 58,
                },
                "conditions": [{"type": "Ready", "status": "True", "lastTransitionTime": minutes_ago(1990)}],
            },
        });
        if self.has_gpu() {
            node["metadata"]["labels"]["nvidia.com/gpu.present"] = "true".into();
            node["spec"]["taints"] = json!([{"key": "nvidia.com/gpu", "effect": "NoSchedule"}]);
            node["status"]["allocatable"]["nvidia.com/gpu"] = 1.into();
        }
        if self.lacks_network() {
            node["spec"]["taints"] = json!([{"key": NOT_READY_TAINT, "effect": "NoSchedule"}]);
            node["status"]["conditions"] = json!([{
                "type": "Ready", "status": "False", "lastTransitionTime": minutes_ago(25),
                "message": "container runtime network not ready: NetworkReady=false reason:NetworkPluginNotReady",
            }]);
        }
        node
    }

    /// Returns workload pods that request all of the node except [`Host::free`] and the `taken` of the DaemonSets'
    /// pods.
    pub fn workloads(&self, taken: (i64, i64)) -> Vec<Value> {
        let apps: &[(&str, &str, i64)] = match self.pool.name {
            "general" => &[
                ("shop", "checkout", 35),
                ("shop", "catalog", 25),
                ("shop", "storefront", 25),
                ("batch", "reports", 15),
            ],
            "memory" => &[("search", "indexer", 55), ("search", "cache", 35), ("batch", "reports", 10)],
            _ => &[("ml", "ranker", 100)],
        };
        let mut left = (self.pool.millicores - taken.0 - self.free().0, self.pool.mebibytes - taken.1 - self.free().1);
        let mut percent_left = 100;
        let pod = |(rank, &(namespace, app, percent)): (usize, &(&str, &str, i64))| {
            let share = (left.0 * percent / percent_left, left.1 * percent / percent_left);
            (left, percent_left) = ((left.0 - share.0, left.1 - share.1), percent_left - percent);
            json!({
                "metadata": {
                    "namespace": namespace, "name": format!("{app}-{}", self.suffix(app)), "labels": {"app": app},
                    "ownerReferences": [{"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": app, "controller": true}],
                },
                "spec": {"nodeName": self.name, "containers": [container(app, share)]},
                "status": {"phase": "Running", "startTime": minutes_ago(900 - 60 * rank)},
            })
        };
        apps.iter().enumerate().map(pod).collect()
    }

    /// Returns five characters like the suffix of a generated name. They are always the same for one owner and node.
    pub fn suffix(&self, owner: &str) -> String {
        Uid::of(owner, &self.name, "").0.to_be_bytes()[..5]
            .iter()
            .map(|byte| char::from(b"bcdfghjklmnpqrstvwxz2456789"[*byte as usize % 27]))
            .collect()
    }
}

//! A made-up cluster of 40 nodes in which each of our jobs has something to show.
//!
//! - `fluent-bit` raised its CPU request, which stranded its pods on three packed nodes.
//! - `datadog-agent` is inflated by a VPA, whose latest recommendation does not fit everywhere.
//! - `falco` is stalled on an image that cannot be pulled.
//! - `otel-collector` is mostly unready, so its next edit restarts most pods at once. A webhook adds a proxy to it.

mod agents;

use serde_json::{Value, json};

use self::agents::{AGENTS, Agent};
use super::{Loaded, decode::Decoder};
use crate::model::*;

/// 2026-03-02T09:30:00Z.
pub const NOW: Time = Time(1_772_443_800_000);
pub const MINOR: u32 = 34;

fn minutes_ago(minutes: usize) -> String {
    Time(NOW.0 - minutes as i64 * 60_000).to_string()
}

struct Pool {
    name: &'static str,
    instance_type: &'static str,
    nodes: usize,
    millicores: i64,
    mebibytes: i64,
}

const POOLS: [Pool; 3] = [
    Pool { name: "general", instance_type: "m6i.xlarge", nodes: 24, millicores: 3920, mebibytes: 14_560 },
    Pool { name: "memory", instance_type: "r6i.2xlarge", nodes: 12, millicores: 7910, mebibytes: 61_440 },
    Pool { name: "gpu", instance_type: "g5.2xlarge", nodes: 4, millicores: 7910, mebibytes: 30_720 },
];

struct Host {
    /// Over all pools.
    index: usize,
    name: String,
    pool: &'static Pool,
}

impl Host {
    fn has_gpu(&self) -> bool {
        self.pool.name == "gpu"
    }

    /// What its workloads leave free, in millicores and mebibytes.
    fn free(&self) -> (i64, i64) {
        let spread = |step: usize, span: usize| (self.index * step % span) as i64;
        match self.index {
            4 => (130, 900),
            11 => (185, 2100),
            17 => (215, 1500),
            8 | 29 => (340, 40 + spread(1, 21)),
            _ if self.has_gpu() => (1800 + spread(130, 900), 6000 + spread(700, 4000)),
            _ => (60 + spread(170, 1100), 400 + spread(910, 5200)),
        }
    }

    fn node(&self) -> Value {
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
        node
    }

    /// Fills the node up to [`Host::free`], around the agents' `taken`.
    fn workloads(&self, taken: (i64, i64)) -> Vec<Value> {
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
                },
                "spec": {"nodeName": self.name, "containers": [container(app, share)]},
                "status": {"phase": "Running", "startTime": minutes_ago(900 - 60 * rank)},
            })
        };
        apps.iter().enumerate().map(pod).collect()
    }

    /// Five letters like those of a generated name.
    fn suffix(&self, owner: &str) -> String {
        Uid::of(owner, &self.name, "").0.to_be_bytes()[..5]
            .iter()
            .map(|byte| char::from(b"bcdfghjklmnpqrstvwxz2456789"[*byte as usize % 27]))
            .collect()
    }
}

fn container(name: &str, (millicores, mebibytes): (i64, i64)) -> Value {
    let requests = json!({"cpu": format!("{millicores}m"), "memory": format!("{mebibytes}Mi")});
    json!({"name": name, "resources": {"requests": requests}})
}

pub fn objects() -> Vec<(Kind, Value)> {
    let mut objects = Vec::new();
    let pools = POOLS.iter().flat_map(|pool| std::iter::repeat_n(pool, pool.nodes));
    for (index, pool) in pools.enumerate() {
        let host = Host { index, name: format!("ip-10-0-{}-{}", 16 + index % 3 * 16, 20 + index * 53 % 227), pool };
        let (pods, taken): (Vec<_>, Vec<_>) = AGENTS.iter().filter_map(|agent| agent.pod(&host)).unzip();
        let taken = taken.into_iter().fold((0, 0), |sum, pod| (sum.0 + pod.0, sum.1 + pod.1));
        objects.push((Kind::Node, host.node()));
        objects.extend(pods.into_iter().chain(host.workloads(taken)).map(|pod| (Kind::Pod, pod)));
    }
    objects.extend(AGENTS.iter().flat_map(Agent::objects));
    objects.push((Kind::PriorityClass, json!({"metadata": {"name": "platform"}, "value": 100_000})));
    objects
}

pub fn load() -> Loaded {
    let (mut store, mut decoder) = (Store::default(), Decoder::default());
    objects().into_iter().for_each(|(kind, object)| store.apply(decoder.decode(kind, object.to_string().as_bytes())));
    let mut cluster = store.into_cluster();
    cluster.server_minor = Some(MINOR);
    Loaded { cluster, now: NOW, demo: true, notes: vec![] }
}

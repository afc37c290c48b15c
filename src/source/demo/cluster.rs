//! Builds the demo cluster from its nodes, workloads and DaemonSets.

use serde_json::{Value, json};

use super::{
    agents::{AGENTS, Agent},
    hosts::{Host, POOLS},
    parts::NOW,
};
use crate::{
    model::*,
    source::{decode::Decoder, loaded::Loaded},
};

pub const MINOR: u32 = 34;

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
    for (kind, object) in objects() {
        store.apply(decoder.decode(kind, object.to_string().as_bytes()));
    }
    let mut cluster = store.into_cluster();
    cluster.server_minor = Some(MINOR);
    Loaded { cluster, now: NOW, demo: true, notes: vec![] }
}

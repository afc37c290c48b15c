//! A stand-in for a node autoscaler. Like the real ones, it adds no node for a DaemonSet's pod.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use crate::support::cluster::Cluster;
use crate::support::objects::node;
use crate::support::pod_watch::daemonset_of;
use crate::support::rollout::is_unschedulable;

const TIME_TO_JOIN: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Autoscaler {
    /// By the UID of an unschedulable pod, when its node is due. `None` once that has been added.
    orders: BTreeMap<String, Option<Instant>>,
    added: usize,
}

impl Autoscaler {
    /// Adds a node for each workload pod that has been unschedulable for a while. It has to be called often.
    pub fn step(&mut self, cluster: &Cluster) {
        for pod in cluster.kubelet.watch.pods() {
            if !is_unschedulable(&pod) || daemonset_of(&pod).is_some() {
                continue;
            }
            let order = self.orders.entry(pod["metadata"]["uid"].to_string());
            let due = order.or_insert_with(|| Some(Instant::now() + TIME_TO_JOIN));
            if due.take_if(|due| *due <= Instant::now()).is_some() {
                self.added += 1;
                cluster.api.create(&node(&format!("added-{}", self.added), "cpu=1150m"));
            }
        }
    }
}

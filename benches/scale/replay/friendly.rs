//! The benchmark's usual workload, as the replay server plays it.

use serde_json::Value;

use super::pod_text::PodText;
use super::{Cluster, Phase, versioned};
use crate::workload::{PODS_PER_NODE, PodId, Workload, controller_revision, with_managed_fields};

pub struct Friendly {
    workload: Workload,
    pod_text: PodText,
}

impl Friendly {
    pub fn new(nodes: usize) -> Self {
        let workload = Workload::new(nodes);
        Self { pod_text: PodText::new(&workload), workload }
    }
}

impl Cluster for Friendly {
    fn nodes(&self) -> usize {
        self.workload.nodes
    }

    fn slots(&self) -> usize {
        PODS_PER_NODE
    }

    fn others(&self) -> Vec<Value> {
        let mut others = self.workload.policies();
        for (owner, daemonset) in self.workload.owners.iter().zip(self.workload.daemonsets()) {
            others.extend([controller_revision(owner, &daemonset), daemonset]);
        }
        others
    }

    fn write_node(&self, out: &mut String, node: usize, version: u64) {
        out.push_str(&versioned(with_managed_fields(self.workload.node(node)), version));
    }

    fn write_pod(&self, out: &mut String, pod: PodId, host: usize, phase: Phase, version: u64) {
        self.pod_text.write(out, &self.workload, pod, host, phase, version);
    }
}

//! Pods as JSON text. Filling in a cached template is cheap enough to leave the CPU to the exporter.

use std::sync::OnceLock;

use serde_json::json;

use super::Phase;
use crate::workload::{Owner, PodId, Workload, node_name, with_managed_fields};

pub struct PodText {
    /// By owner and phase. Between the pieces of a template go the values that `write` numbers.
    templates: Vec<[OnceLock<Vec<String>>; 3]>,
}

impl PodText {
    pub fn new(workload: &Workload) -> Self {
        Self { templates: workload.owners.iter().map(|_| Default::default()).collect() }
    }

    /// `host` numbers the node that now stands in the place of `pod.node`.
    pub fn write(&self, out: &mut String, workload: &Workload, pod: PodId, host: usize, phase: Phase, version: u64) {
        let owner = workload.owner_index(pod);
        let pieces = self.templates[owner][phase as usize].get_or_init(|| template(&workload.owners[owner], phase));
        let values = [pod.suffix(), pod.uid(), node_name(host), version.to_string()];
        for pair in pieces.chunks(2) {
            out.push_str(&pair[0]);
            if let Some(number) = pair.get(1) {
                out.push_str(&values[number.parse::<usize>().unwrap()]);
            }
        }
    }
}

fn template(owner: &Owner, phase: Phase) -> Vec<String> {
    let mut pod = owner.pod("~0~", "~1~", "~2~");
    pod["metadata"]["resourceVersion"] = "~3~".into();
    match phase {
        Phase::Pending => pod["status"] = json!({"phase": "Pending", "qosClass": "Burstable"}),
        Phase::Running => {}
        Phase::Terminating => pod["metadata"]["deletionTimestamp"] = format!("{:.0}", jiff::Timestamp::now()).into(),
    }
    with_managed_fields(pod).to_string().split('~').map(str::to_owned).collect()
}

//! The node must match the pod's node selector and required node affinity.
//!
//! Mirrors `pkg/scheduler/framework/plugins/nodeaffinity/node_affinity.go`. The controller has already checked the
//! template's selector and affinity, so a DaemonSet's pod fails here only if admission added a selector, or a node
//! label has changed.

use crate::{
    kubernetes::{
        node_matching::{Mismatch, affinity_mismatch},
        scheduler::{
            filter::{Filter, Obstacle, Status},
            node_info::NodeInfo,
        },
    },
    model::*,
};

pub struct NodeAffinity<'a> {
    placement: &'a Placement,
    mismatch: Option<Mismatch<'a>>,
}

impl<'a> NodeAffinity<'a> {
    pub fn pre_filter(pod: &'a Pod) -> Option<Self> {
        let placement = &*pod.info.placement;
        if placement.node_selector.is_empty() && placement.affinity.is_none() {
            return None;
        }
        Some(NodeAffinity { placement, mismatch: None })
    }
}

impl<'a> Filter<'a> for NodeAffinity<'a> {
    fn set_node(&mut self, node: &'a NodeInfo<'a>) {
        self.mismatch = affinity_mismatch(self.placement, node.node);
    }

    fn status(&self) -> Status {
        if self.mismatch.is_none() { Status::Pass } else { Status::Fail(Reason::NodeMismatch.into()) }
    }

    fn obstacles(&self) -> Vec<Obstacle<'a>> {
        self.mismatch.into_iter().map(Obstacle::Mismatch).collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::testing::*;

    #[test]
    fn a_selector_or_an_affinity_alone_is_enough_to_fail() {
        let new = || pod("new", "", "");
        let terms = json!([{"matchExpressions": [requirement("disk", "In", &["hdd"])]}]);
        for (new, reasons, obstacles) in [
            (new(), "", ""),
            (new().on("disk=ssd"), "", ""),
            (new().on("disk=hdd"), "node_mismatch", "node selector disk=hdd"),
            (new().with_pod_spec(REQUIRED_TERMS, terms), "node_mismatch", "required node affinity disk In [hdd]"),
        ] {
            let filtered = filter([node("a").labels("disk=ssd")], new);
            assert_eq!((&*filtered.reasons, &*filtered.obstacles), (reasons, obstacles));
        }
    }
}

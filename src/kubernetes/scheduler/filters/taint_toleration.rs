//! The pod must tolerate the node's `NoSchedule` and `NoExecute` taints.
//!
//! Mirrors `pkg/scheduler/framework/plugins/tainttoleration/taint_toleration.go`. A DaemonSet's pod fails here when
//! the node was tainted after the controller had created the pod.

use crate::{
    kubernetes::{
        node_matching::{Mismatch, untolerated_taint},
        scheduler::{
            filter::{Filter, Obstacle, Status},
            node_info::NodeInfo,
        },
    },
    model::*,
};

pub struct TaintToleration<'a> {
    placement: &'a Placement,
    untolerated: Option<&'a Taint>,
}

impl<'a> TaintToleration<'a> {
    pub fn pre_filter(pod: &'a Pod) -> Option<Self> {
        Some(TaintToleration { placement: &pod.info.placement, untolerated: None })
    }
}

impl<'a> Filter<'a> for TaintToleration<'a> {
    fn set_node(&mut self, node: &'a NodeInfo<'a>) {
        self.untolerated = untolerated_taint(self.placement, node.node);
    }

    fn status(&self) -> Status {
        if self.untolerated.is_none() { Status::Pass } else { Status::Fail(Reason::NodeMismatch.into()) }
    }

    fn obstacles(&self) -> Vec<Obstacle<'a>> {
        self.untolerated.into_iter().map(|taint| Obstacle::Mismatch(Mismatch::Taint(taint))).collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::testing::*;

    #[test]
    fn only_an_untolerated_taint_fails() {
        let tainted = || [node("a").taint("gpu", "", "NoSchedule")];
        let tolerant = pod("new", "", "").with_pod_spec("/tolerations", json!([{"key": "gpu", "operator": "Exists"}]));
        assert_eq!(filter(tainted(), tolerant).reasons, "");
        let filtered = filter(tainted(), pod("new", "", ""));
        assert_eq!((&*filtered.reasons, &*filtered.obstacles), ("node_mismatch", "taint gpu:NoSchedule"));
    }
}

//! The other requests that a pod may get: on each instance type, and under a recommendation.

use serde::Serialize;

use crate::{
    model::*,
    predict::{Judge, NextPod, Sizer},
};

#[derive(Debug, Serialize)]
pub struct TypeRequest {
    pub instance_type: Text,
    pub request: Resources,
}

/// A recommendation of a VPA or a similar tool that is not being applied, and whether the pod would fit with it.
#[derive(Debug, Serialize)]
pub struct Recommendation {
    pub source: String,
    /// The recommended request, or the largest one if it depends on the node.
    pub request: Resources,
    pub fits_everywhere: bool,
    /// On how many nodes it would be blocked, would evict pods, or cannot be judged.
    pub troubled_nodes: usize,
}

/// The smallest first. Empty if the pod is the same everywhere.
pub(super) fn by_instance_type(next: &NextPod) -> Vec<TypeRequest> {
    let mut sizes = Vec::new();
    for (node, pod) in next.sizes() {
        let instance_type = node.labels.get(INSTANCE_TYPE).cloned().unwrap_or("unknown".into());
        sizes.push(TypeRequest { instance_type, request: pod.info.request.clone() });
    }
    sizes.sort_by_key(|size| (size.request.cpu, size.request.memory, size.instance_type.clone()));
    sizes.dedup_by(|a, b| (&a.instance_type, &a.request) == (&b.instance_type, &b.request));
    sizes
}

pub(super) fn recommendations(judge: &Judge) -> Vec<Recommendation> {
    let &Judge { inputs, index, daemonset, next, .. } = judge;
    let cluster = inputs.cluster;
    let evaluate = |sizer: Sizer| {
        let source = sizer.to_string();
        let mut sized = next.sized_by(sizer, cluster, daemonset);
        // A pod that is Pending now has the old request, so it says nothing about the recommended one.
        sized.is_of_new_template = true;
        let tally = Judge::new(inputs, index, daemonset, &sized).tally();
        Recommendation {
            source,
            request: sized.request().clone(),
            fits_everywhere: tally.fits_everywhere(),
            troubled_nodes: tally.obstructed + tally.not_known,
        }
    };
    Sizer::not_applied(cluster, daemonset).into_iter().map(evaluate).collect()
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn a_recommendation_in_mode_off_is_judged_and_changes_nothing() {
        let off = vpa("agent", "cpu=3").with("/spec/updatePolicy/updateMode", "Off");
        let agent =
            explain([node("a"), node("b"), pod("web", "b", "cpu=2"), daemonset("agent", "cpu=1"), off], "agent");
        let advised = &agent.recommendations[0];
        assert_eq!((agent.report.requests.next.cpu, advised.request.cpu, advised.troubled_nodes), (1000, 3000, 1));
    }
}

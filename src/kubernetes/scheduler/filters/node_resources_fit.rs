//! The node must have enough left of every resource that the pod requests, and a free pod slot.
//!
//! Mirrors `pkg/scheduler/framework/plugins/noderesources/fit.go`.

use crate::{
    kubernetes::scheduler::{
        filter::{Filter, Obstacle, Status},
        node_info::NodeInfo,
    },
    model::*,
};

pub struct NodeResourcesFit<'a> {
    pub request: &'a Resources,
    /// Extended resources that a DeviceClass supplies. On a node that does not advertise them, the DRA filter checks
    /// them in place of this one.
    pub supplied_by_devices: Vec<&'a str>,
    node: Option<&'a Node>,
    /// What the current node would have left after placing the pod, for each resource that `request` lists.
    headroom: Resources,
}

impl<'a> NodeResourcesFit<'a> {
    pub fn new(pod: &'a Pod) -> Self {
        NodeResourcesFit {
            request: &pod.info.request,
            supplied_by_devices: Vec::new(),
            node: None,
            headroom: Resources::default(),
        }
    }

    pub fn headroom(&self) -> &Resources {
        &self.headroom
    }

    fn ignore_resources_supplied_by_dra(&mut self) {
        for resource in &self.supplied_by_devices {
            if self.node.is_some_and(|node| node.allocatable.get(resource) == 0) {
                self.headroom.set(resource, 0);
            }
        }
    }
}

impl<'a> Filter<'a> for NodeResourcesFit<'a> {
    fn set_node(&mut self, node: &'a NodeInfo<'a>) {
        self.node = Some(node.node);
        self.headroom = node.free.only(self.request);
        self.headroom.merge_listed(self.request, i64::saturating_sub);
        self.ignore_resources_supplied_by_dra();
    }

    fn remove_pod(&mut self, pod: &'a Pod) {
        self.headroom.merge_listed(&pod.info.request, i64::saturating_add);
        self.ignore_resources_supplied_by_dra();
    }

    fn add_pod(&mut self, pod: &'a Pod) {
        self.headroom.merge_listed(&pod.info.request, i64::saturating_sub);
        self.ignore_resources_supplied_by_dra();
    }

    fn status(&self) -> Status {
        let mut reasons = Reasons::default();
        for Amount(resource, _) in self.headroom.shortfalls(self.request) {
            reasons.add(match resource {
                PODS => Reason::InsufficientPods,
                CPU => Reason::InsufficientCpu,
                MEMORY => Reason::InsufficientMemory,
                _ => Reason::InsufficientOther,
            });
        }
        if reasons.is_empty() { Status::Pass } else { Status::Fail(reasons) }
    }

    fn obstacles(&self) -> Vec<Obstacle<'a>> {
        let mut obstacles = Vec::new();
        for Amount(resource, requested) in self.request.iter() {
            let left = self.headroom.get(resource);
            if requested == 0 || left >= 0 {
                continue;
            }
            if self.node.is_some_and(|node| node.allocatable.get(resource) == 0) {
                obstacles.push(Obstacle::NotAdvertised(resource));
            } else {
                obstacles.push(Obstacle::Short(Amount(resource, left.saturating_neg())));
            }
        }
        obstacles
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn each_requested_resource_is_counted_on_its_own() {
        for (allocatable, taken, requested, reasons, obstacles) in [
            ("", "cpu=3", "cpu=1", "", ""),
            ("", "cpu=3", "cpu=1001m", "insufficient_cpu", "short 1m CPU"),
            ("", "memory=8Gi", "memory=1Mi", "insufficient_memory", "short 1Mi memory"),
            ("", "cpu=4500m", "memory=1Gi", "", ""),
            ("", "cpu=4500m", "cpu=1m", "insufficient_cpu", "short 501m CPU"),
            ("pods=2", "", "", "", ""),
            ("pods=1", "", "", "insufficient_pods", "short 1 pod slot"),
            ("a.io/gpu=2", "a.io/gpu=1", "a.io/gpu=1", "", ""),
            ("a.io/gpu=2", "a.io/gpu=1", "a.io/gpu=2", "insufficient_other", "short 1 a.io/gpu"),
            ("", "", "a.io/gpu=1", "insufficient_other", "the node does not advertise a.io/gpu"),
            (
                "",
                "",
                "cpu=5,memory=9Gi",
                "insufficient_cpu, insufficient_memory",
                "short 1000m CPU, short 1024Mi memory",
            ),
        ] {
            let objects = [node("a").allocatable(allocatable), pod("other", "a", taken)];
            let filtered = filter(objects, pod("new", "", requested));
            assert_eq!((&*filtered.reasons, &*filtered.obstacles), (reasons, obstacles), "{requested} after {taken}");
        }
    }

    #[test]
    fn headroom_lists_no_resource_that_the_pod_does_not_request() {
        let objects = [node("a").allocatable("a.io/gpu=2"), pod("gone", "a", "a.io/gpu=1")];
        assert_eq!(
            filter(objects, pod("new", "", "cpu=1")).headroom.to_string(),
            "3000m CPU, 8192Mi memory, 109 pod slots"
        );
    }
}

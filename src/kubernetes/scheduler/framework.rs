//! Runs all filters for one pod.
//!
//! Mirrors `RunFilterPluginsWithNominatedPods` in `pkg/scheduler/framework/runtime/framework.go`. Upstream stops at the
//! first filter that fails. We run them all, so that the user sees every obstacle at once.

use super::{
    cache::SchedulerCache,
    filter::{Filter, Obstacle, Status},
    filters::{
        DynamicResources, InterPodAffinity, NodeAffinity, NodeDeclaredFeatures, NodePorts, NodeResourcesFit,
        PodTopologySpread, TaintToleration, VolumeBinding,
    },
    node_info::NodeInfo,
};
use crate::{kubernetes::releases::Release, model::*};

/// All the filters that apply to one pod. Call `set_node` and then `run` for each node.
pub struct Framework<'a> {
    pub(super) pod: &'a Pod,
    /// This filter is kept apart from the others because every pod needs it, and it also computes the headroom.
    resources: NodeResourcesFit<'a>,
    others: Vec<Box<dyn Filter<'a> + 'a>>,
}

/// The statuses of all filters together.
#[derive(Clone, Copy, Debug, Default)]
pub struct FilterResult {
    /// Empty if no filter failed.
    pub reasons: Reasons,
    pub has_unknown: bool,
}

impl<'a> Framework<'a> {
    pub fn new(pod: &'a Pod, cache: &SchedulerCache<'a>) -> Self {
        Framework::replacing(pod, cache, None)
    }

    /// Like `new`, but pod affinity and anti-affinity ignore the pods of the DaemonSet `replaced`, as if they had left
    /// all nodes at once.
    pub fn replacing(pod: &'a Pod, cache: &SchedulerCache<'a>, replaced: Option<Uid>) -> Self {
        let mut framework = Framework::for_resources_and_ports(pod, cache.release);
        framework.register(NodeAffinity::pre_filter(pod));
        framework.register(TaintToleration::pre_filter(pod));
        framework.register(NodeDeclaredFeatures::pre_filter(pod));
        framework.register(VolumeBinding::pre_filter(pod, cache.cluster));
        framework.register(PodTopologySpread::pre_filter(pod, cache));
        framework.register(InterPodAffinity::pre_filter(pod, cache, replaced));
        if let Some(devices) = DynamicResources::pre_filter(pod, cache) {
            framework.resources.supplied_by_devices = devices.extended_resources();
            framework.register(Some(devices));
        }
        framework
    }

    /// Builds a framework that checks only resources and host ports, and so needs no [`SchedulerCache`].
    pub fn for_resources_and_ports(pod: &'a Pod, release: Release) -> Self {
        let mut framework = Framework { pod, resources: NodeResourcesFit::new(pod), others: Vec::new() };
        framework.register(NodePorts::pre_filter(pod, release));
        framework
    }

    fn register(&mut self, filter: Option<impl Filter<'a> + 'a>) {
        if let Some(filter) = filter {
            self.others.push(Box::new(filter));
        }
    }

    /// Overrides the request of a pod whose size depends on its node. This takes effect at the next `set_node`.
    pub fn set_request(&mut self, request: &'a Resources) {
        self.resources.request = request;
    }

    /// Switches to a node as it will be once the pods in `gone` have left it. Pods of equal or higher priority that are
    /// nominated to the node count as being there.
    pub fn set_node(&mut self, node: &'a NodeInfo<'a>, gone: &[&'a Pod]) {
        self.set_node_as_it_is(node);
        for pod in gone.iter().filter(|pod| pod.occupies_node()) {
            self.remove_pod(pod);
        }
        for pod in node.nominated_ahead_of(self.pod.info.priority).filter(|pod| !pod.is_among(gone)) {
            self.add_pod(pod);
        }
    }

    /// Switches to a node as if it had no pods at all.
    pub fn set_bare_node(&mut self, node: &'a NodeInfo<'a>) {
        self.set_node_as_it_is(node);
        for pod in node.pods.iter().filter(|pod| pod.occupies_node()) {
            self.remove_pod(pod);
        }
    }

    fn set_node_as_it_is(&mut self, node: &'a NodeInfo<'a>) {
        self.resources.set_node(node);
        for filter in &mut self.others {
            filter.set_node(node);
        }
    }

    pub fn remove_pod(&mut self, pod: &'a Pod) {
        self.resources.remove_pod(pod);
        for filter in &mut self.others {
            filter.remove_pod(pod);
        }
    }

    pub fn add_pod(&mut self, pod: &'a Pod) {
        self.resources.add_pod(pod);
        for filter in &mut self.others {
            filter.add_pod(pod);
        }
    }

    /// See [`Filter::stop_counting_on`].
    pub fn stop_counting_on(&mut self, pod: &'a Pod, node: &'a Node) {
        for filter in &mut self.others {
            filter.stop_counting_on(pod, node);
        }
    }

    /// See [`Filter::assume`].
    pub fn assume(&mut self, pod: &'a Pod, node: &'a Node, by: i64) {
        for filter in &mut self.others {
            filter.assume(pod, node, by);
        }
    }

    pub fn run(&self) -> FilterResult {
        let mut result = FilterResult::default();
        for status in self.others.iter().map(|filter| filter.status()).chain([self.resources.status()]) {
            match status {
                Status::Pass => {}
                Status::Fail(reasons) => result.reasons.add_all(reasons),
                Status::Unknown => result.has_unknown = true,
            }
        }
        result
    }

    /// Whether no filter fails.
    pub fn passes(&self) -> bool {
        self.run().reasons.is_empty()
    }

    /// What would be left of each resource that the pod requests, and of CPU, memory and pod slots.
    pub fn headroom(&self) -> &Resources {
        self.resources.headroom()
    }

    /// The obstacles of every filter that fails on the current node.
    pub fn obstacles(&self) -> Vec<Obstacle<'a>> {
        let failing = self.others.iter().filter(|filter| matches!(filter.status(), Status::Fail(_)));
        self.resources.obstacles().into_iter().chain(failing.flat_map(|filter| filter.obstacles())).collect()
    }

    /// The obstacles of every filter whose status on the current node is `Unknown`.
    pub fn unknowns(&self) -> Vec<Obstacle<'a>> {
        let unknown = self.others.iter().filter(|filter| filter.status() == Status::Unknown);
        unknown.flat_map(|filter| filter.obstacles()).collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::*;

    #[test]
    fn every_failing_filter_is_reported() {
        let objects = [node("a").taint("gpu", "", "NoSchedule"), pod("other", "a", "cpu=4").host_port(80)];
        let filtered = filter(objects, pod("new", "", "cpu=1").host_port(80).on("disk=ssd"));
        assert_eq!(filtered.reasons, "node_mismatch, host_port, insufficient_cpu");
        assert_eq!(
            filtered.obstacles,
            "short 1000m CPU, port 80/TCP is held by default/other, node selector disk=ssd, taint gpu:NoSchedule"
        );
    }

    #[test]
    fn a_bare_node_has_neither_its_pods_nor_those_nominated_to_it() {
        let cluster = cluster([node("a"), pod("bound", "a", "cpu=3"), pod("nominated", "", "cpu=1").nominated_to("a")]);
        let (new, cache) = (decoded_pod(pod("new", "", "cpu=1")), SchedulerCache::new(&cluster));
        let node = NodeInfo::new(cluster.node("a").unwrap(), cluster.pods_on("a"));
        let mut framework = Framework::new(&new, &cache);
        framework.set_bare_node(&node);
        assert_eq!(framework.headroom().cpu, 3000);
    }

    #[test]
    fn which_pods_take_room() {
        let other = || pod("other", "a", "cpu=1");
        let nominated = |priority| pod("other", "", "cpu=1").priority(priority).nominated_to("a");
        let failed = running(&daemonset("agent", "cpu=1"), "a").with("/status/phase", "Failed");
        for (case, other, takes_room) in [
            ("running", other(), true),
            ("bound and Pending", other().with("/status", json!({"phase": "Pending"})), true),
            ("terminating", other().terminating(), true),
            ("failed", failed, false),
            ("pinned and not bound", pending(&daemonset("agent", "cpu=1"), "a").priority(5), false),
            ("nominated at the same priority", nominated(5), true),
            ("nominated at a lower priority", nominated(4), false),
            ("nominated and being deleted", nominated(5).terminating(), false),
        ] {
            let filtered = filter([node("a"), other], pod("new", "", "cpu=1").priority(5));
            assert_eq!(filtered.headroom.cpu, if takes_room { 2000 } else { 3000 }, "{case}");
        }
    }

    #[test]
    fn pods_that_will_be_gone_give_back_only_what_they_hold() {
        let objects = [
            node("a"),
            pod("gone-bound", "a", "cpu=1"),
            pod("gone-nominated", "", "cpu=500m").nominated_to("a"),
            pod("stays", "a", "cpu=250m"),
        ];
        assert_eq!(filter(objects, pod("new", "", "cpu=2")).headroom.cpu, 1750);
    }
}

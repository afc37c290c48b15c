//! The node must have free devices for each of the pod's DRA claims.
//!
//! Mirrors `pkg/scheduler/framework/plugins/dynamicresources`. Its failure never leads to preemption.

use crate::{
    kubernetes::{
        dra::{Candidates, Claims, Inventory, Objection},
        scheduler::{
            cache::SchedulerCache,
            filter::{Filter, Obstacle, Status},
            node_info::NodeInfo,
        },
    },
    model::*,
};

pub struct DynamicResources<'a> {
    pod: &'a Pod,
    claims: Claims<'a>,
    inventory: Inventory<'a>,
    /// Why no node can be predicted: a request may match devices that several nodes share.
    doubt_everywhere: Option<Objection<'a>>,
    /// Why the current node cannot be predicted.
    doubt_here: Option<Objection<'a>>,
    candidates: Candidates<'a>,
    /// For each device of the current node: the claim that holds it, and whether that claim's pod is taken to have
    /// left.
    holders: Vec<(Option<&'a DeviceClaim>, bool)>,
}

impl<'a> DynamicResources<'a> {
    pub fn pre_filter(pod: &'a Pod, cache: &SchedulerCache<'a>) -> Option<Self> {
        let claims = Claims::of(pod, cache.cluster, cache.release)?;
        let inventory = Inventory::of(cache.cluster);
        Some(DynamicResources {
            pod,
            doubt_everywhere: claims.doubt_about_shared(&inventory.shared_devices()),
            claims,
            inventory,
            doubt_here: None,
            candidates: Candidates::default(),
            holders: Vec::new(),
        })
    }

    pub fn extended_resources(&self) -> Vec<&'a str> {
        self.claims.extended_resources()
    }

    /// Marks the devices that are claimed for `pod` as free, or as held again. A claim that was generated for a pod is
    /// deleted with that pod.
    fn set_gone(&mut self, pod: &Pod, gone: bool) {
        for (claim, is_gone) in &mut self.holders {
            let Some(claim) = claim else { continue };
            if !claim.pod.is_empty() && claim.pod == pod.key.name && claim.key.namespace == pod.key.namespace {
                *is_gone = gone;
            }
        }
    }

    fn objection(&self) -> Option<Objection<'a>> {
        let is_free = |device: usize| matches!(self.holders[device], (None, _) | (_, true));
        self.doubt_here.or_else(|| self.candidates.allocate(is_free).err())
    }
}

impl<'a> Filter<'a> for DynamicResources<'a> {
    fn set_node(&mut self, node: &'a NodeInfo<'a>) {
        let name = &node.node.name;
        let of_change = self.claims.doubt_about_changing_devices().filter(|_| self.inventory.is_changing(name));
        self.doubt_here = self.doubt_everywhere.or(of_change);
        self.candidates = self.claims.candidates(node.node, &self.inventory.devices(name));
        self.holders = self.inventory.holders(name).into_iter().map(|claim| (claim, false)).collect();
        self.set_gone(self.pod, true);
    }

    fn remove_pod(&mut self, pod: &'a Pod) {
        self.set_gone(pod, true);
    }

    fn add_pod(&mut self, pod: &'a Pod) {
        self.set_gone(pod, false);
    }

    fn status(&self) -> Status {
        match self.objection() {
            None => Status::Pass,
            Some(objection) if objection.is_certain => Status::Fail(Reason::Devices.into()),
            Some(_) => Status::Unknown,
        }
    }

    fn obstacles(&self) -> Vec<Obstacle<'a>> {
        self.objection().into_iter().map(Obstacle::Devices).collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use crate::{
        model::Verdict::{self, *},
        testing::*,
    };

    fn held_for(pod: &str, device: &str) -> Value {
        let results = json!([{"driver": DRIVER, "pool": "a", "device": device}]);
        object(("resource.k8s.io/v1", "ResourceClaim"), &format!("default/{pod}-gpu"), json!({}))
            .with("/metadata/ownerReferences", json!([{"kind": "Pod", "name": pod, "controller": true}]))
            .with("/status/allocation/devices/results", results)
    }

    fn verdict(agent: Value, objects: impl IntoIterator<Item = Value>) -> (Verdict, String) {
        let always = [node("a"), device_class("gpu"), device_slice("a", &["large", "small"]), agent];
        let node = explain(always.into_iter().chain(objects), "agent").nodes.remove(0);
        (node.verdict, node.details.concat())
    }

    #[test]
    fn each_request_needs_free_devices_of_its_own() {
        let (any, large) = (|| device_request("gpu", None), || device_request("gpu", Some("large")));
        let all = || any().with("/allocationMode", "All");
        let agent = daemonset("agent", "").claiming("gpu");
        let own_pod = running(&agent, "a");
        let own_claim = held_for(own_pod["metadata"]["name"].as_str().unwrap(), "device-0");
        let taken = || vec![held_for("trainer", "device-0")];
        for (case, requests, objects, expected) in [
            ("the first choice would leave none", vec![any(), large()], vec![], Fits),
            ("too many", vec![any().with("/count", 3)], vec![], Blocked),
            ("no match", vec![device_request("gpu", Some("huge"))], vec![], Blocked),
            ("in use", vec![large()], taken(), Blocked),
            ("in use by its predecessor", vec![large()], vec![own_pod, own_claim], Fits),
            ("all", vec![all()], vec![], Fits),
            ("all, and one is in use", vec![all()], taken(), Blocked),
            ("all, by admin access", vec![all().with("/adminAccess", true)], taken(), Fits),
            ("no such class", vec![device_request("fpga", None)], vec![], Blocked),
            ("a shared device", vec![large()], vec![device_slice("b", &["large"]).with("/spec/nodeName", "")], Unknown),
            (
                "half a pool",
                vec![any()],
                vec![device_slice("a", &[]).with("/spec/pool/resourceSliceCount", 2)],
                Unknown,
            ),
        ] {
            let objects = objects.into_iter().chain([claim_template("gpu", &requests)]);
            assert_eq!(verdict(agent.clone(), objects).0, expected, "{case}");
        }
    }

    #[test]
    fn what_is_not_predicted_is_named() {
        let constrained = claim_template("gpu", &[]).with("/spec/spec/devices/constraints", json!([{}]));
        assert_eq!(
            verdict(daemonset("agent", "").claiming("gpu"), [constrained]),
            (Unknown, "not modelled: the ResourceClaimTemplate gpu has constraints".into())
        );
    }

    #[test]
    fn a_class_supplies_an_extended_resource_where_the_node_advertises_none() {
        let class = || device_class("gpu").with("/spec/extendedResourceName", "a.io/gpu");
        assert_eq!(verdict(daemonset("agent", "").limits("a.io/gpu=2"), [class()]).0, Fits);
        assert_eq!(verdict(daemonset("agent", "").limits("a.io/gpu=3"), [class()]).0, Blocked);
        assert_eq!(
            verdict(daemonset("agent", "").limits("a.io/gpu=2"), [class(), node("a").allocatable("a.io/gpu=1")]).0,
            Blocked
        );
        let report =
            analyze([node("a"), class(), device_slice("a", &["large"]), daemonset("agent", "").limits("a.io/gpu=1")]);
        assert_eq!((report.nodepools[0].fits, report.nodepools[0].devices_left[DRIVER]), (Some(true), 0));
    }
}

//! The rules that differ between Kubernetes releases, with default feature gates.
//!
//! Mirrors `pkg/features/kube_features.go`, and changes that had no gate.

use crate::model::Cluster;

/// The minor release whose rules apply when we cannot tell.
const ASSUMED: Release = Release(34);

/// A minor release: 34 is Kubernetes 1.34.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Release(pub u32);

#[derive(Clone, Copy, Debug)]
pub enum Feature {
    /// Unavailable old pods count against `maxUnavailable`. Earlier releases replace them in addition to it.
    UnavailableOldPodsUseBudget,
    /// A pod's own `spec.resources` counts. In earlier releases the API server drops that field.
    PodLevelResources,
    /// The scheduler sees the host ports of sidecars.
    SidecarHostPorts,
    /// `nominatedNodeName` is also set without preemption, while a pod waits to be bound, for example for a volume.
    NominatedNodeNameForExpectation,
    /// A pod goes only to nodes that declare the kubelet features that it uses.
    NodeDeclaredFeatures,
    /// Every DeviceClass supplies an extended resource that is named after it.
    DraExtendedResource,
    /// Pod-level requests are defaulted after LimitRanger has filled in the containers'.
    PodLevelResourcesFixDefaulting,
    /// Tolerations may use `Gt` and `Lt`.
    TaintTolerationComparisonOperators,
}

impl Release {
    pub fn of(cluster: &Cluster) -> Release {
        // A kubelet is never newer than its API server, so the newest kubelet gives a lower bound.
        let newest_kubelet = || cluster.nodes().filter_map(|node| node.kubelet_minor()).max();
        cluster.server_minor.or_else(newest_kubelet).map_or(ASSUMED, Release)
    }

    pub fn has(self, feature: Feature) -> bool {
        let first = match feature {
            Feature::UnavailableOldPodsUseBudget => 31,
            Feature::PodLevelResources | Feature::SidecarHostPorts => 34,
            Feature::NominatedNodeNameForExpectation => 35,
            Feature::NodeDeclaredFeatures | Feature::DraExtendedResource => 36,
            Feature::PodLevelResourcesFixDefaulting => 37,
            // This feature gate is off by default in every release up to 1.37.
            Feature::TaintTolerationComparisonOperators => return false,
        };
        self.0 >= first
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::*;

    #[test]
    fn the_api_server_tells_the_release_or_else_the_newest_kubelet() {
        let on = |name, version| node(name).with("/status/nodeInfo", json!({"kubeletVersion": version}));
        let mut mixed = cluster([on("a", "v1.30.2"), on("b", "v1.32.0-eks")]);
        assert_eq!(Release::of(&mixed), Release(32));
        mixed.server_minor = Some(33);
        assert_eq!(Release::of(&mixed), Release(33));
        assert_eq!(Release::of(&cluster([node("a")])), ASSUMED);
    }
}

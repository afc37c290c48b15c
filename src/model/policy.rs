//! The objects by which a cluster's administrators shape admission and preemption.

use super::{Key, Labels, PreemptionPolicy, Quantities, Requirement, Selector, Text, Time, Toleration};

pub const CLUSTER_CRITICAL: &str = "system-cluster-critical";
pub const NODE_CRITICAL: &str = "system-node-critical";
/// From this priority on, the kubelet treats a pod as critical.
pub const CRITICAL_PRIORITY: i32 = 2_000_000_000;
/// Kubernetes keeps higher values for the system classes.
pub const HIGHEST_USER_PRIORITY: i32 = 1_000_000_000;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct PriorityClass {
    pub key: Key,
    pub value: i32,
    pub global_default: bool,
    pub preemption_policy: PreemptionPolicy,
}

#[derive(Clone, Debug, PartialEq)]
pub struct RuntimeClass {
    pub key: Key,
    pub handler: Text,
    pub overhead: Quantities,
    pub node_selector: Labels,
    pub tolerations: Vec<Toleration>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct LimitRange {
    pub key: Key,
    /// The latest time at which the LimitRange may have been changed. Without managed fields that is not known, and
    /// this is the far future.
    pub changed: Time,
    pub items: Vec<LimitItem>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct LimitItem {
    /// The item has `type: Pod`, so it bounds the pod's total and not each container.
    pub whole_pod: bool,
    pub min: Quantities,
    pub max: Quantities,
    pub default_limits: Quantities,
    pub default_requests: Quantities,
    pub max_ratio: Quantities,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Quota {
    pub key: Key,
    pub hard: Quantities,
    pub used: Quantities,
    /// The quota's scopes, as requirements whose key is the name of the scope.
    pub scopes: Vec<Requirement>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct DisruptionBudget {
    pub key: Key,
    /// A budget without a selector covers no pod.
    pub selector: Option<Selector>,
    /// `status.disruptionsAllowed`.
    pub allowed: i64,
    /// The names in `status.disruptedPods`, which have already been subtracted from `allowed`.
    pub disrupted: Vec<Text>,
    /// The Eviction API evicts a pod that is not Ready without using up the budget. That holds under the policy
    /// `AlwaysAllow`, and while the budget has as many healthy pods as it wants.
    pub frees_unhealthy_pods: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Namespace {
    pub key: Key,
    pub labels: Labels,
    /// OpenShift checks the namespace's pods against security context constraints (SCCs).
    pub has_sccs: bool,
    /// The latest time at which the Namespace may have been changed, as for [`LimitRange::changed`].
    pub changed: Time,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ServiceAccount {
    pub key: Key,
}

//! The fields that we read from Kubernetes objects, and no others.
//!
//! Snapshots are written from these same structs. So they hold all that the answers depend on, and cannot hold a
//! pod's environment, command or arguments.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, Serialize, de::Error};
use serde_json::Value;

use crate::model::{
    Time,
    pool_template::{QuantityText, QuantityTexts},
};

pub type Strings = BTreeMap<String, String>;

fn nullable<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(deserializer: D) -> Result<T, D::Error> {
    Ok(Option::deserialize(deserializer)?.unwrap_or_default())
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Every field may be absent or null, and is left out when it is empty.
macro_rules! wire {
    ($($name:ident { $($field:ident $(as $key:literal)?: $type:ty),* $(,)? })*) => {$(
        #[derive(Debug, Default, PartialEq, Deserialize, Serialize)]
        #[serde(default, rename_all = "camelCase")]
        pub struct $name {$(
            #[serde(deserialize_with = "nullable", skip_serializing_if = "is_default" $(, rename = $key)?)]
            pub $field: $type,
        )*}
    )*};
}

wire! {
    // Stands for a field of which only the presence matters.
    Present {}
    Meta {
        name: String, namespace: String, uid: String, resource_version: String, generation: i64,
        creation_timestamp: Time, deletion_timestamp: Option<Time>,
        labels: Strings, annotations: Annotations, owner_references: Vec<Owner>, managed_fields: Vec<Writer>,
    }
    Annotations {
        template_generation as "deprecated.daemonset.template.generation": String,
        limit_ranger as "kubernetes.io/limit-ranger": String,
        mirror as "kubernetes.io/config.mirror": Option<String>,
        daemon as "cluster-autoscaler.kubernetes.io/daemonset-pod": String,
        vpa_updates as "vpaUpdates": String,
        ignore as "daemonset-exporter.io/ignore": String,
        severity as "daemonset-exporter.io/severity": String,
        expect_all_nodes as "daemonset-exporter.io/expect-all-nodes": String,
    }
    Owner { api_version: String, kind: String, name: String, namespace: String, uid: String, controller: bool }
    Writer { subresource: String, time: Time }
    Condition {
        kind as "type": String, status: String, reason: String, message: String,
        last_transition_time: Time, last_heartbeat_time: Time,
    }
    // Enough to say which object could not be read.
    Stub { metadata: StubMeta, spec: StubSpec }
    StubMeta { name: String, namespace: String, resource_version: String }
    StubSpec { node_name: String }

    Node { metadata: Meta, spec: NodeSpec, status: NodeStatus }
    NodeSpec { taints: Vec<Taint>, unschedulable: bool }
    Taint { key: String, value: String, effect: String }
    NodeStatus { allocatable: QuantityTexts, capacity: QuantityTexts, conditions: Vec<Condition>, node_info: NodeInfo }
    NodeInfo { kubelet_version: String }

    Pod { metadata: Meta, spec: PodSpec, status: PodStatus }
    PodSpec {
        containers: Vec<Container>, init_containers: Vec<Container>, resources: Needs, overhead: QuantityTexts,
        node_name: String, node_selector: Strings, affinity: Affinity, tolerations: Vec<Toleration>,
        host_network: bool, os: Named, runtime_class_name: String, scheduler_name: String,
        priority: Option<i32>, priority_class_name: String, preemption_policy: String,
        scheduling_gates: Vec<Present>, resource_claims: Vec<Present>,
        topology_spread_constraints: Vec<Spread>, volumes: Vec<Volume>,
    }
    Named { name: String }
    Container { name: String, resources: Needs, ports: Vec<Port>, restart_policy: String }
    Needs { requests: QuantityTexts, limits: QuantityTexts }
    Port { container_port: u16, host_port: u16, host_ip as "hostIP": String, protocol: String }
    Toleration { key: String, operator: String, value: String, effect: String }
    Affinity { node_affinity: NodeAffinity, pod_affinity: PodAffinity, pod_anti_affinity: PodAffinity }
    NodeAffinity { required as "requiredDuringSchedulingIgnoredDuringExecution": Option<NodeSelector> }
    NodeSelector { node_selector_terms: Vec<NodeTerm> }
    NodeTerm { match_expressions: Vec<Requirement>, match_fields: Vec<Requirement> }
    Requirement { key: String, scope_name: String, operator: String, values: Vec<String> }
    Selector { match_labels: Strings, match_expressions: Vec<Requirement> }
    PodAffinity {
        required as "requiredDuringSchedulingIgnoredDuringExecution": Vec<PodTerm>,
        preferred as "preferredDuringSchedulingIgnoredDuringExecution": Vec<WeightedTerm>,
    }
    WeightedTerm { pod_affinity_term: PodTerm }
    PodTerm {
        label_selector: Option<Selector>, namespaces: Vec<String>, namespace_selector: Option<Selector>,
        topology_key: String,
    }
    Spread { when_unsatisfiable: String }
    Volume {
        persistent_volume_claim: Option<Present>, ephemeral: Option<Present>, gce_persistent_disk: Option<Present>,
        aws_elastic_block_store: Option<Present>, azure_disk: Option<Present>, cinder: Option<Present>,
        vsphere_volume: Option<Present>, portworx_volume: Option<Present>, rbd: Option<Present>, iscsi: Option<Present>,
    }
    PodStatus {
        phase: String, reason: String, start_time: Option<Time>, nominated_node_name: String,
        conditions: Vec<Condition>, resources: Option<Needs>, allocated_resources: QuantityTexts,
        container_statuses: Vec<ContainerStatus>, init_container_statuses: Vec<ContainerStatus>,
    }
    ContainerStatus {
        name: String, restart_count: u32, state: ContainerState, resources: Option<Needs>,
        allocated_resources: QuantityTexts,
    }
    ContainerState { waiting: Waiting }
    Waiting { reason: String }

    DaemonSet { metadata: Meta, spec: DaemonSetSpec }
    DaemonSetSpec { template: Digested, update_strategy: UpdateStrategy, min_ready_seconds: u32 }
    Template { metadata: TemplateMeta, spec: PodSpec, digest: String }
    TemplateMeta { labels: Strings }
    UpdateStrategy { kind as "type": String, rolling_update: RollingUpdate }
    RollingUpdate { max_unavailable: Option<QuantityText>, max_surge: Option<QuantityText> }
    Revision { metadata: Meta, revision: i64, data: RevisionData }
    RevisionData { spec: RevisionSpec }
    RevisionSpec { template: Digested }
    Event {
        metadata: Meta, involved_object: Owner, reason: String, message: String,
        first_timestamp: Time, last_timestamp: Time,
    }

    PriorityClass { metadata: Meta, value: i32, global_default: bool, preemption_policy: String }
    RuntimeClass { metadata: Meta, overhead: Overhead, scheduling: Scheduling }
    Overhead { pod_fixed: QuantityTexts }
    Scheduling { node_selector: Strings, tolerations: Vec<Toleration> }
    LimitRange { metadata: Meta, spec: LimitRangeSpec }
    LimitRangeSpec { limits: Vec<LimitItem> }
    LimitItem {
        kind as "type": String, min: QuantityTexts, max: QuantityTexts, default: QuantityTexts,
        default_request: QuantityTexts, max_limit_request_ratio: QuantityTexts,
    }
    Quota { metadata: Meta, spec: QuotaSpec, status: QuotaStatus }
    QuotaSpec { hard: QuantityTexts, scopes: Vec<String>, scope_selector: Selector }
    QuotaStatus { used: QuantityTexts }
    Budget { metadata: Meta, spec: BudgetSpec, status: BudgetStatus }
    BudgetSpec { selector: Selector }
    BudgetStatus { disruptions_allowed: i64, disrupted_pods: Strings }
    Namespace { metadata: Meta }

    Vpa { metadata: Meta, spec: VpaSpec, status: VpaStatus }
    VpaSpec { target_ref: Owner, update_policy: VpaUpdates, resource_policy: VpaPolicies }
    VpaUpdates { update_mode: String }
    VpaPolicies { container_policies: Vec<VpaPolicy> }
    VpaPolicy {
        container_name: String, mode: String, controlled_resources: Option<Vec<String>>, controlled_values: String,
    }
    VpaStatus { recommendation: VpaRecommendations }
    VpaRecommendations { container_recommendations: Vec<VpaRecommendation> }
    VpaRecommendation { container_name: String, target: QuantityTexts }
    KarpenterPool { metadata: Meta, spec: KarpenterSpec }
    KarpenterSpec { template: NodeClaim }
    NodeClaim { metadata: TemplateMeta, spec: NodeClaimSpec }
    NodeClaimSpec { requirements: Vec<Requirement>, taints: Vec<Taint>, startup_taints: Vec<Taint> }
    DeviceSlice { metadata: Meta, spec: DeviceSliceSpec }
    DeviceSliceSpec { node_name: String, driver: String, pool: DevicePool, devices: Vec<Present> }
    DevicePool { name: String, generation: i64 }
    // Decoded later, so that a fault in the spec can be reported in the status.
    PoolTemplate { metadata: Meta, spec: Value, status: Value }
}

/// A pod template with the digest of all of it. One from our own snapshots brings its digest along.
#[derive(Debug, Default, PartialEq, Serialize)]
pub struct Digested(pub Template);

impl<'de> Deserialize<'de> for Digested {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let whole = Value::deserialize(deserializer)?;
        let mut template: Template = serde_path_to_error::deserialize(&whole).map_err(D::Error::custom)?;
        if template.digest.is_empty() {
            template.digest = super::digest::of_template(whole);
        }
        Ok(Digested(template))
    }
}

impl Meta {
    /// The controlling DaemonSet of Kubernetes itself, as opposed to look-alikes such as OpenKruise's.
    pub fn daemonset(&self) -> Option<&Owner> {
        self.owner_references.iter().find(|owner| owner.controller && owner.is_daemonset())
    }
}

impl Owner {
    pub fn is_daemonset(&self) -> bool {
        self.kind == "DaemonSet" && matches!(self.api_version.split('/').next(), Some("apps" | "extensions" | ""))
    }
}

pub fn condition<'a>(conditions: &'a [Condition], kind: &str) -> Option<&'a Condition> {
    conditions.iter().find(|condition| condition.kind == kind)
}

//! The fields that we read from Kubernetes objects, and no others.
//!
//! Snapshots are written from these same structs. So a snapshot holds everything that our answers depend on, and cannot
//! hold a pod's environment, command or arguments. For a DaemonSet's template, it holds checksums of those values.

use std::{collections::BTreeMap, sync::LazyLock};

use memchr::memmem::Finder;
use serde::{Deserialize, Deserializer, Serialize, de::Error};
use serde_json::Value;

use super::{
    macros::{annotations, json, json_and_protobuf},
    protobuf,
    record::{Field, FromTree, Slot},
};
use crate::model::{
    Needs, Ownership, Time,
    pool_template::{AttributeValue, QuantityText, QuantityTexts},
};

pub type Strings = BTreeMap<String, String>;

annotations! {
    template_generation as "deprecated.daemonset.template.generation": String,
    limit_ranger as "kubernetes.io/limit-ranger": String,
    mirror as "kubernetes.io/config.mirror": Option<String>,
    daemon as "cluster-autoscaler.kubernetes.io/daemonset-pod": String,
    vpa_updates as "vpaUpdates": String,
    do_not_disrupt as "karpenter.sh/do-not-disrupt": String,
    do_not_evict as "karpenter.sh/do-not-evict": String,
    safe_to_evict as "cluster-autoscaler.kubernetes.io/safe-to-evict": String,
    safe_to_evict_volumes as "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes": String,
    removal_disabled as "autoscaling.cast.ai/removal-disabled": String,
    bind_completed as "pv.kubernetes.io/bind-completed": Option<String>,
    helm_release as "meta.helm.sh/release-name": String,
    helm_namespace as "meta.helm.sh/release-namespace": String,
    helm_policy as "helm.sh/resource-policy": String,
    argo_tracking as "argocd.argoproj.io/tracking-id": String,
    scc_range as "openshift.io/sa.scc.uid-range": Option<String>,
    cordoned_for as "daemonset-exporter.io/cordoned-for": String,
    claim as "daemonset-exporter.io/claim": String,
    pace_state as "daemonset-exporter.io/pace": Option<String>,
    paced_rate as "daemonset-exporter.io/paced-rate": String,
    allow_harm as "daemonset-exporter.io/allow-harm": String,
    ignore as "daemonset-exporter.io/ignore": String,
    severity as "daemonset-exporter.io/severity": String,
    expect_all_nodes as "daemonset-exporter.io/expect-all-nodes": String,
}

// The field numbers are those of generated.proto in k8s.io/api/core/v1 and k8s.io/apimachinery/pkg/apis/meta/v1. The
// number 0 marks a field that is never read from protobuf, because only a kind that we read as JSON has it.
json_and_protobuf! {
    // Stands for a field of which only the presence matters.
    Present {}
    Meta {
        name: String = 1, namespace: String = 3, uid: String = 5, resource_version: String = 6, generation: i64 = 7,
        creation_timestamp: Time = 8, deletion_timestamp: Option<Time> = 9, labels: Strings = 11,
        annotations: Annotations = 12, owner_references: Vec<Owner> = 13, finalizers: Vec<String> = 14,
        managed_fields: Vec<Writer> = 17,
    }
    Owner {
        api_version: String = 5, kind: String = 1, name: String = 3, namespace: String = 0, uid: String = 4,
        controller: bool = 6,
    }
    Writer { subresource: String = 8, time: Time = 4, fields_v1: OwnedFields = 7 }
    // Nodes and pods share this struct. In a pod's condition, field 3 is `lastProbeTime` instead.
    Condition {
        kind as "type": String = 1, status: String = 2, reason: String = 5, message: String = 6,
        last_transition_time: Time = 4, last_heartbeat_time: Time = 3,
    }
    // The fields that identify an object that could not be read, and the node of such a pod.
    Stub { metadata: StubMeta = 1, spec: StubSpec = 2 }
    StubMeta { name: String = 1, namespace: String = 3, resource_version: String = 6 }
    StubSpec { node_name: String = 10, affinity: Affinity = 18 }

    ListMeta { resource_version: String = 2, continue_token as "continue": String = 3 }
    Status { message: String = 3, details: StatusDetails = 5, code: u16 = 6 }
    StatusDetails { causes: Vec<StatusCause> = 4 }
    StatusCause { reason: String = 1 }

    Node { metadata: Meta = 1, spec: NodeSpec = 2, status: NodeStatus = 3 }
    NodeSpec { taints: Vec<Taint> = 5, unschedulable: bool = 4 }
    Taint { key: String = 1, value: String = 2, effect: String = 3 }
    NodeStatus {
        allocatable: QuantityTexts = 2, capacity: QuantityTexts = 1, conditions: Vec<Condition> = 4,
        node_info: NodeInfo = 7, declared_features: Vec<String> = 14,
    }
    NodeInfo { kubelet_version: String = 7 }

    Pod { metadata: Meta = 1, spec: PodSpec = 2, status: PodStatus = 3 }
    PodSpec {
        containers: Vec<Container> = 2, init_containers: Vec<Container> = 20, resources: ResourceRequirements = 40,
        overhead: QuantityTexts = 32, node_name: String = 10, node_selector: Strings = 7, affinity: Affinity = 18,
        tolerations: Vec<Toleration> = 22, host_network: bool = 11, os: Named = 36, runtime_class_name: String = 29,
        scheduler_name: String = 19, priority: Option<i32> = 25, priority_class_name: String = 24,
        preemption_policy: String = 31, scheduling_gates: Vec<Present> = 38, resource_claims: Vec<PodClaim> = 39,
        topology_spread_constraints: Vec<Spread> = 33, volumes: Vec<Volume> = 1, restart_policy: String = 3,
    }
    Named { name: String = 1 }
    PodClaim { resource_claim_template_name: String = 4 }
    Container {
        name: String = 1, image: String = 2, resources: ResourceRequirements = 8, ports: Vec<Port> = 6,
        restart_policy: String = 24,
    }
    ResourceRequirements { requests: QuantityTexts = 2, limits: QuantityTexts = 1 }
    Port { container_port: u16 = 3, host_port: u16 = 2, host_ip as "hostIP": String = 5, protocol: String = 4 }
    Toleration { key: String = 1, operator: String = 2, value: String = 3, effect: String = 4 }
    Affinity { node_affinity: NodeAffinity = 1, pod_affinity: PodAffinity = 2, pod_anti_affinity: PodAffinity = 3 }
    NodeAffinity { required as "requiredDuringSchedulingIgnoredDuringExecution": Option<NodeSelector> = 1 }
    NodeSelector { node_selector_terms: Vec<NodeTerm> = 1 }
    NodeTerm { match_expressions: Vec<Requirement> = 1, match_fields: Vec<Requirement> = 2 }
    Requirement { key: String = 1, scope_name: String = 0, operator: String = 2, values: Vec<String> = 3 }
    Selector { match_labels: Strings = 1, match_expressions: Vec<Requirement> = 2 }
    PodAffinity {
        required as "requiredDuringSchedulingIgnoredDuringExecution": Vec<PodTerm> = 1,
        preferred as "preferredDuringSchedulingIgnoredDuringExecution": Vec<WeightedTerm> = 2,
    }
    WeightedTerm { pod_affinity_term: PodTerm = 2 }
    PodTerm {
        label_selector: Option<Selector> = 1, namespaces: Vec<String> = 2, namespace_selector: Option<Selector> = 4,
        topology_key: String = 3, match_label_keys: Vec<String> = 5, mismatch_label_keys: Vec<String> = 6,
    }
    Spread {
        max_skew: i32 = 1, topology_key: String = 2, when_unsatisfiable: String = 3,
        label_selector: Option<Selector> = 4, min_domains: u32 = 5, node_affinity_policy: String = 6,
        node_taints_policy: String = 7, match_label_keys: Vec<String> = 8,
    }
    EmptyDir { medium: String = 1 }
    ClaimReference { claim_name: String = 1 }
    // JSON inlines the VolumeSource that protobuf has as field 2.
    Volume in 2 beside name = 1 {
        host_path: Option<Present> = 1, empty_dir: Option<EmptyDir> = 2,
        persistent_volume_claim: Option<ClaimReference> = 10,
        ephemeral: Option<Present> = 29,
        gce_persistent_disk: Option<Present> = 3, aws_elastic_block_store: Option<Present> = 4,
        azure_disk: Option<Present> = 22, cinder: Option<Present> = 13, vsphere_volume: Option<Present> = 20,
        portworx_volume: Option<Present> = 24, rbd: Option<Present> = 11, iscsi: Option<Present> = 8,
    }
    PodStatus {
        phase: String = 1, reason: String = 4, message: String = 3, start_time: Option<Time> = 7,
        nominated_node_name: String = 11,
        conditions: Vec<Condition> = 2, resources: Option<ResourceRequirements> = 20, allocated_resources: QuantityTexts = 19,
        container_statuses: Vec<ContainerStatus> = 8, init_container_statuses: Vec<ContainerStatus> = 10,
    }
    ContainerStatus {
        name: String = 1, restart_count: u32 = 5, state: ContainerState = 2, resources: Option<ResourceRequirements> = 11,
        allocated_resources: QuantityTexts = 10, last_state: ContainerState = 3,
    }
    ContainerState { waiting: Waiting = 1, terminated: Option<Terminated> = 3 }
    Waiting { reason: String = 1, message: String = 2 }
    Terminated {
        exit_code: i32 = 1, reason: String = 3, message: String = 4, started_at: Time = 5, finished_at: Time = 6,
    }
}

json! {
    // Of the fields that a field manager owns, we need only `spec.nodeName`.
    OwnedFields { spec as "f:spec": OwnedSpec }
    OwnedSpec { node_name as "f:nodeName": Option<Present> }

    DaemonSet {
        metadata: Meta, spec: DaemonSetSpec, status: Option<DaemonSetStatus>, rollout_fields: Value,
        ownership: Ownership,
    }
    DaemonSetStatus { observed_generation: i64, desired_number_scheduled: usize, current_number_scheduled: usize }
    DaemonSetSpec {
        selector: Option<Selector>, template: Digested, update_strategy: UpdateStrategy, min_ready_seconds: u32,
    }
    Template {
        metadata: TemplateMeta, spec: PodSpec, digest: String, network_agent: bool, fields: Value,
        fields_digest: String, needs: Needs,
    }
    TemplateMeta { labels: Strings }
    UpdateStrategy { kind as "type": String, rolling_update: RollingUpdate }
    RollingUpdate { max_unavailable: Option<QuantityText>, max_surge: Option<QuantityText> }
    Revision { metadata: Meta, revision: i64, data: RevisionData }
    RevisionData { spec: RevisionSpec }
    RevisionSpec { template: Digested }
    Event {
        metadata: Meta, involved_object: Owner, kind_of_event as "type": String, reason: String, message: String,
        first_timestamp: Time, last_timestamp: Time, count: usize,
    }

    PriorityClass { metadata: Meta, value: i32, global_default: bool, preemption_policy: String }
    RuntimeClass { metadata: Meta, handler: String, overhead: Overhead, scheduling: Scheduling }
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
    BudgetSpec { selector: Option<Selector>, unhealthy_pod_eviction_policy: String }
    BudgetStatus { disruptions_allowed: i64, disrupted_pods: Strings, current_healthy: i64, desired_healthy: i64 }
    Namespace { metadata: Meta }
    ServiceAccount { metadata: Meta }

    VolumeClaim { metadata: Meta, spec: VolumeClaimSpec, status: VolumeClaimStatus }
    VolumeClaimSpec { access_modes: Vec<String>, volume_name: String, storage_class_name: String }
    VolumeClaimStatus { phase: String }
    PersistentVolume { metadata: Meta, spec: PersistentVolumeSpec }
    PersistentVolumeSpec { node_affinity: VolumeAffinity }
    VolumeAffinity { required: Option<NodeSelector> }
    StorageClass { metadata: Meta, volume_binding_mode: String }

    Vpa { metadata: Meta, spec: VpaSpec, status: VpaStatus }
    VpaSpec { target_ref: Owner, update_policy: VpaUpdates, resource_policy: VpaPolicies, startup_boost: StartupBoost }
    VpaUpdates { update_mode: String }
    VpaPolicies { container_policies: Vec<VpaPolicy> }
    VpaPolicy {
        container_name: String, mode: String, controlled_resources: Option<Vec<String>>, controlled_values: String,
        min_allowed: QuantityTexts, max_allowed: QuantityTexts, startup_boost: StartupBoost,
    }
    StartupBoost { cpu: Option<CpuBoost> }
    CpuBoost { kind as "type": String, factor: u32, quantity: Option<QuantityText> }
    VpaStatus { recommendation: VpaRecommendations }
    VpaRecommendations { container_recommendations: Vec<VpaRecommendation> }
    VpaRecommendation { container_name: String, target: QuantityTexts }

    CastRecommendation { metadata: Meta, spec: CastSpec }
    CastSpec {
        target_ref: Owner, recommendation: Vec<CastContainer>, scope: CastScope, apply_policy: CastApplyPolicy,
        containers_grouping: Vec<CastGrouping>,
    }
    CastContainer {
        container_name: String, requests: QuantityTexts, limits: QuantityTexts, resource_strategy: CastStrategy,
    }
    CastStrategy { kind as "type": String, node_allocatable_percentage: CastPercentage, constraints: CastConstraints }
    CastPercentage { requests: CastPercents, limits: CastRatios }
    CastPercents { cpu_percent: Option<QuantityText>, memory_percent: Option<QuantityText> }
    CastRatios { cpu_ratio: Option<QuantityText>, memory_ratio: Option<QuantityText> }
    CastConstraints { cpu: CastBounds, memory: CastBounds }
    CastBounds { min: Option<QuantityText>, max: Option<QuantityText> }
    CastScope { key: String, groups: Vec<CastGroup> }
    CastGroup { value: String, recommendation: Vec<CastContainer> }
    CastApplyPolicy { readonly: bool }
    CastGrouping { values: Vec<String>, into: String }

    KarpenterPool { metadata: Meta, spec: KarpenterSpec }
    KarpenterSpec { template: NodeClaim, replicas: Option<i32> }
    NodeClaim { metadata: TemplateMeta, spec: NodeClaimSpec }
    NodeClaimSpec {
        requirements: Vec<Requirement>, taints: Vec<Taint>, startup_taints: Vec<Taint>, node_class_ref: NodeClassRef,
    }
    NodeClassRef { group: String }

    DeviceSlice { metadata: Meta, spec: DeviceSliceSpec }
    DeviceSliceSpec { node_name: String, driver: String, pool: DevicePool, devices: Vec<Device> }
    DevicePool { name: String, generation: i64, resource_slice_count: usize }
    Device {
        name: String, attributes: BTreeMap<String, AttributeValue>, capacity: BTreeMap<String, DeviceCapacity>,
        taints: Vec<Present>, consumes_counters: Vec<Present>, binding_conditions: Vec<String>,
        allow_multiple_allocations: bool,
    }
    DeviceCapacity { value: QuantityText }
    DeviceClass { metadata: Meta, spec: DeviceClassSpec }
    DeviceClassSpec { selectors: Vec<DeviceSelector>, extended_resource_name: String }
    DeviceSelector { cel: CelSelector }
    CelSelector { expression: String }
    ClaimTemplate { metadata: Meta, spec: ClaimTemplateSpec }
    ClaimTemplateSpec { spec: ClaimSpec }
    ClaimSpec { devices: ClaimedDevices }
    ClaimedDevices { requests: Vec<DeviceRequest>, constraints: Vec<Present> }
    DeviceRequest { exactly: Option<ExactRequest> }
    ExactRequest {
        device_class_name: String, selectors: Vec<DeviceSelector>, allocation_mode: String, count: usize,
        admin_access: bool, capacity: Option<Present>,
    }
    DeviceClaim { metadata: Meta, status: ClaimStatus }
    ClaimStatus { allocation: Allocation }
    Allocation { devices: AllocatedDevices }
    AllocatedDevices { results: Vec<AllocatedDevice> }
    AllocatedDevice { driver: String, pool: String, device: String, admin_access: bool }

    // The spec and the status are decoded later, so that a fault in the spec can be reported in the status.
    PoolTemplate { metadata: Meta, spec: Value, status: Value }
}

/// A pod template with the digests and other values that are derived from its whole JSON. A template from one of our
/// own snapshots already has these, and lacks the JSON to derive them again.
#[derive(Debug, Default, PartialEq, Serialize)]
pub struct Digested(pub Template);

impl Field for Digested {
    fn slot(&mut self) -> Slot<'_> {
        Slot::Tree(self)
    }
}

impl FromTree for Digested {
    fn fill(&mut self, whole: Value) -> Result<(), String> {
        let mut template: Template = serde_path_to_error::deserialize(&whole).map_err(|error| error.to_string())?;
        if template.digest.is_empty() {
            template.network_agent = super::cni::is_network_agent(&whole);
            template.fields = super::fields::of_template(whole.clone());
            template.fields_digest = super::digest::of_json(template.fields.clone());
            template.needs = super::needs::of_template(&template.fields);
            template.digest = super::digest::of_template(whole);
        } else if super::fields::hide_credentials_in_images(&mut template.fields) {
            // A snapshot from an earlier release may have credentials in an image. Hiding them changes `fields`, so
            // `fields_digest` is computed again. `digest` stays as it is.
            template.fields_digest = super::digest::of_json(template.fields.clone());
        }
        for container in template.spec.init_containers.iter_mut().chain(&mut template.spec.containers) {
            container.image.clear();
        }
        self.0 = template;
        Ok(())
    }
}

/// A DaemonSet with its `rollout_fields` and `ownership`, which are derived from JSON that we do not keep. A DaemonSet
/// from one of our own snapshots already has both.
#[derive(Debug, Serialize)]
pub struct WholeDaemonSet(pub DaemonSet);

impl<'de> Deserialize<'de> for WholeDaemonSet {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let whole = Value::deserialize(deserializer)?;
        let mut daemonset: DaemonSet = serde_path_to_error::deserialize(&whole).map_err(D::Error::custom)?;
        if whole["spec"]["template"]["digest"].is_null() {
            daemonset.rollout_fields = super::fields::of_rollout(&whole["spec"]);
            let mut spec = daemonset.rollout_fields.clone();
            spec["template"] = daemonset.spec.template.0.fields.clone();
            daemonset.ownership = super::ownership::of(&whole["metadata"], &spec);
        }
        Ok(WholeDaemonSet(daemonset))
    }
}

impl protobuf::Merge for OwnedFields {
    /// Even in protobuf, `fieldsV1` is JSON text of a few kilobytes. To save time, it is parsed only if it contains
    /// `f:nodeName`.
    fn merge_from(&mut self, value: protobuf::Value) -> Result<(), protobuf::Malformed> {
        static NODE_NAME: LazyLock<Finder> = LazyLock::new(|| Finder::new("f:nodeName"));
        let json = value.field(1)?.bytes()?;
        if NODE_NAME.find(json).is_some() {
            *self = serde_json::from_slice(json).map_err(|_| protobuf::Malformed::default())?;
        }
        Ok(())
    }
}

impl Volume {
    /// Whether the volume is an ephemeral volume or an in-tree disk. The scheduler checks those against state that we
    /// do not read.
    pub fn is_unmodelled(&self) -> bool {
        let only_name = Volume { name: self.name.clone(), ..Volume::default() };
        !self.is_local() && self.persistent_volume_claim.is_none() && *self != only_name
    }

    pub fn is_local(&self) -> bool {
        self.empty_dir.is_some() || self.host_path.is_some()
    }
}

impl Meta {
    pub fn controller(&self) -> Option<&Owner> {
        self.owner_references.iter().find(|owner| owner.controller)
    }

    /// An upper bound on the time of the last write to the object. Without managed fields, which kubectl strips, an
    /// edit leaves no timestamp, so the bound is the greatest possible time.
    pub fn changed(&self) -> Time {
        if self.managed_fields.is_empty() { Time(i64::MAX) } else { self.last_write() }
    }

    pub fn last_write(&self) -> Time {
        self.managed_fields.iter().map(|writer| writer.time).fold(self.creation_timestamp, Time::max)
    }

    /// Returns the controlling owner if it is Kubernetes' own DaemonSet, and not a look-alike such as OpenKruise's.
    pub fn daemonset(&self) -> Option<&Owner> {
        self.owner_references.iter().find(|owner| owner.controller && owner.is_daemonset())
    }
}

impl Affinity {
    /// Returns the node to which the DaemonSet controller has pinned the pod, by a node affinity on `metadata.name`.
    pub fn pin(&self) -> Option<&String> {
        let terms = &self.node_affinity.required.as_ref()?.node_selector_terms;
        let mut fields = terms.iter().flat_map(|term| &term.match_fields);
        fields.find(|field| field.key == "metadata.name" && field.operator == "In")?.values.first()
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

//! Decodes a Node.

use super::{
    intern::Interner,
    parts,
    slim::{DecodeResult, Wire},
    wire,
};
use crate::model::*;

/// With any container runtime, the message of the Ready condition contains this while the node has no working CNI
/// plugin.
const NETWORK_PLUGIN_NOT_READY: &str = "NetworkPluginNotReady";

fn lacks_network(ready: &wire::Condition) -> bool {
    ready.status == "False" && ready.message.contains(NETWORK_PLUGIN_NOT_READY)
}

impl Wire for wire::Node {
    fn meta(&self) -> &wire::Meta {
        &self.metadata
    }

    fn slim(&self, key: Key, interner: &mut Interner) -> DecodeResult<Option<Object>> {
        let status = &self.status;
        let ready = wire::condition(&status.conditions, "Ready");
        let is_true =
            |kind| wire::condition(&status.conditions, kind).is_some_and(|condition| condition.status == "True");
        let allocatable = if status.allocatable.is_empty() { &status.capacity } else { &status.allocatable };
        // The capacity is used only for an estimate, so a faulty value must not make the node unreadable.
        let capacity = Resources::rounded(&parts::quantities("", &status.capacity, interner).unwrap_or_default());
        Ok(Some(Object::Node(Node {
            name: key.name,
            labels: interner.labels(&self.metadata.labels),
            taints: parts::taints(&self.spec.taints, interner)?,
            allocatable: Resources::rounded(&parts::quantities("status.allocatable", allocatable, interner)?),
            cpu_capacity: capacity.cpu,
            memory_capacity: capacity.memory,
            created: self.metadata.creation_timestamp,
            readiness: match ready.map(|ready| &*ready.status) {
                Some("True") => Readiness::Ready,
                Some("False") | None => Readiness::NotReady,
                Some("Unknown") => Readiness::Unknown,
                Some(other) => return parts::unknown("status.conditions[Ready]", other),
            },
            readiness_since: ready.map(|ready| ready.last_transition_time).unwrap_or_default(),
            lacks_network: ready.is_some_and(lacks_network),
            deleting: self.metadata.deletion_timestamp.is_some(),
            cordoned: self.spec.unschedulable,
            cordoned_for: self
                .metadata
                .annotations
                .cordoned_for
                .split_once('/')
                .map(|(namespace, name)| interner.key(namespace, name)),
            // A claim annotation that cannot be parsed counts as no claim.
            claim: serde_json::from_str(&self.metadata.annotations.claim).ok(),
            under_pressure: is_true("DiskPressure") || is_true("PIDPressure"),
            kubelet_version: interner.text(&status.node_info.kubelet_version),
            declared_features: interner.texts(&status.declared_features),
        })))
    }

    fn latest(&self) -> Time {
        let conditions = self
            .status
            .conditions
            .iter()
            .map(|condition| condition.last_heartbeat_time.max(condition.last_transition_time));
        conditions.fold(self.metadata.creation_timestamp, Time::max)
    }

    fn redact(&mut self) {
        for condition in &mut self.status.conditions {
            condition.message = if lacks_network(condition) { NETWORK_PLUGIN_NOT_READY.into() } else { String::new() };
        }
    }
}

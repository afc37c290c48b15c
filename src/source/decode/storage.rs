//! Decodes PersistentVolumeClaims, PersistentVolumes and StorageClasses.

use super::{
    intern::Interner,
    parts,
    slim::{DecodeResult, Wire},
    wire,
};
use crate::model::*;

impl Wire for wire::VolumeClaim {
    fn meta(&self) -> &wire::Meta {
        &self.metadata
    }

    fn slim(&self, key: Key, interner: &mut Interner) -> DecodeResult<Option<Object>> {
        let spec = &self.spec;
        let is_bound = self.metadata.annotations.bind_completed.is_some() || self.status.phase == "Bound";
        let state = match &*self.status.phase {
            _ if self.metadata.deletion_timestamp.is_some() => ClaimState::Unusable,
            "Lost" => ClaimState::Unusable,
            _ if is_bound && !spec.volume_name.is_empty() => ClaimState::Bound(interner.text(&spec.volume_name)),
            _ => ClaimState::Unbound,
        };
        let has = |mode: &str| spec.access_modes.iter().any(|listed| listed == mode);
        let access = if has("ReadWriteOncePod") {
            ClaimAccess::OnePod
        } else if has("ReadWriteMany") || has("ReadOnlyMany") {
            ClaimAccess::ManyNodes
        } else {
            ClaimAccess::OneNode
        };
        let storage_class = interner.text(&spec.storage_class_name);
        Ok(Some(Object::VolumeClaim(VolumeClaim { key, state, access, storage_class })))
    }
}

impl Wire for wire::PersistentVolume {
    fn meta(&self) -> &wire::Meta {
        &self.metadata
    }

    fn slim(&self, key: Key, interner: &mut Interner) -> DecodeResult<Option<Object>> {
        let required = self.spec.node_affinity.required.as_ref();
        let is_topology = |label: &str| TOPOLOGY_LABELS.iter().any(|(name, _)| *name == label);
        Ok(Some(Object::PersistentVolume(PersistentVolume {
            key,
            node_affinity: required.map(|required| parts::node_terms(required, interner)).transpose()?,
            topology_labels: interner.labels(&self.metadata.labels).filtered(is_topology),
        })))
    }
}

impl Wire for wire::StorageClass {
    fn meta(&self) -> &wire::Meta {
        &self.metadata
    }

    fn slim(&self, key: Key, _: &mut Interner) -> DecodeResult<Option<Object>> {
        let waits_for_first_consumer = self.volume_binding_mode == "WaitForFirstConsumer";
        Ok(Some(Object::StorageClass(StorageClass { key, waits_for_first_consumer })))
    }
}

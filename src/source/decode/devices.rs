//! Decodes the objects of Dynamic Resource Allocation: ResourceSlices, DeviceClasses, and claims and their templates.

use std::collections::BTreeMap;

use super::{
    intern::Interner,
    parts,
    slim::{DecodeResult, Wire},
    wire,
};
use crate::model::{pool_template::AttributeValue, *};

impl Wire for wire::DeviceSlice {
    fn meta(&self) -> &wire::Meta {
        &self.metadata
    }

    fn slim(&self, key: Key, interner: &mut Interner) -> DecodeResult<Option<Object>> {
        let spec = &self.spec;
        let driver = interner.text(&spec.driver);
        let mut devices = Vec::new();
        for wire in &spec.devices {
            let capacity =
                wire.capacity.iter().map(|(name, capacity)| (name.clone(), capacity.value.clone())).collect();
            devices.push(Device {
                driver: driver.clone(),
                name: interner.text(&wire.name),
                attributes: attributes(&wire.attributes, interner),
                capacity: parts::quantities("devices.capacity", &capacity, interner)?,
                is_plain: wire.taints.is_empty()
                    && wire.consumes_counters.is_empty()
                    && wire.binding_conditions.is_empty()
                    && !wire.allow_multiple_allocations,
            });
        }
        Ok(Some(Object::DeviceSlice(DeviceSlice {
            key,
            node: interner.text(&spec.node_name),
            driver,
            pool: interner.text(&spec.pool.name),
            generation: spec.pool.generation,
            slices_in_pool: spec.pool.resource_slice_count,
            devices,
        })))
    }
}

/// Decodes a device's attributes, and leaves out any of an unknown type. A selector that reads such an attribute then
/// fails, which makes the verdict unknown.
pub fn attributes(wire: &BTreeMap<String, AttributeValue>, interner: &mut Interner) -> BTreeMap<Text, Attribute> {
    let mut attributes = BTreeMap::new();
    for (name, value) in wire {
        let attribute = match value {
            AttributeValue { int: Some(int), .. } => Attribute::Int(*int),
            AttributeValue { bool: Some(bool), .. } => Attribute::Bool(*bool),
            AttributeValue { string: Some(text), .. } => Attribute::String(interner.text(text)),
            AttributeValue { version: Some(text), .. } => Attribute::Version(interner.text(text)),
            _ => continue,
        };
        attributes.insert(interner.text(name), attribute);
    }
    attributes
}

/// Copies the CEL expressions without the interner, which would escape their line breaks. That is safe, since they are
/// never printed.
fn expressions(selectors: &[wire::DeviceSelector]) -> Vec<DeviceSelector> {
    let selector = |text| DeviceSelector { expression: Text::from(text), memory: Default::default() };
    selectors.iter().map(|written| selector(&written.cel.expression)).collect()
}

impl Wire for wire::DeviceClass {
    fn meta(&self) -> &wire::Meta {
        &self.metadata
    }

    fn slim(&self, key: Key, interner: &mut Interner) -> DecodeResult<Option<Object>> {
        Ok(Some(Object::DeviceClass(DeviceClass {
            key,
            selectors: expressions(&self.spec.selectors),
            extended_resource: interner.text(&self.spec.extended_resource_name),
            created: self.metadata.creation_timestamp,
        })))
    }
}

impl Wire for wire::ClaimTemplate {
    fn meta(&self) -> &wire::Meta {
        &self.metadata
    }

    fn slim(&self, key: Key, interner: &mut Interner) -> DecodeResult<Option<Object>> {
        let claim = &self.spec.spec.devices;
        let mut unmodelled = if claim.constraints.is_empty() { None } else { Some("has constraints") };
        let mut requests = Vec::new();
        for request in &claim.requests {
            let Some(exactly) = &request.exactly else {
                unmodelled = Some("has a request without \"exactly\", such as firstAvailable");
                continue;
            };
            if exactly.capacity.is_some() {
                unmodelled = Some("asks for a part of a device's capacity");
            }
            let count = match &*exactly.allocation_mode {
                "ExactCount" | "" => Some(exactly.count.max(1)),
                "All" => None,
                other => return parts::unknown("allocationMode", other),
            };
            requests.push(DeviceRequest {
                class: interner.text(&exactly.device_class_name),
                selectors: expressions(&exactly.selectors),
                count,
                admin_access: exactly.admin_access,
            });
        }
        Ok(Some(Object::ClaimTemplate(ClaimTemplate { key, requests, unmodelled })))
    }
}

impl Wire for wire::DeviceClaim {
    fn meta(&self) -> &wire::Meta {
        &self.metadata
    }

    fn slim(&self, key: Key, interner: &mut Interner) -> DecodeResult<Option<Object>> {
        let exclusive = self.status.allocation.devices.results.iter().filter(|result| !result.admin_access);
        let id = |result: &wire::AllocatedDevice| DeviceId {
            driver: interner.text(&result.driver),
            pool: interner.text(&result.pool),
            name: interner.text(&result.device),
        };
        let devices: Vec<_> = exclusive.map(id).collect();
        if devices.is_empty() {
            return Ok(None);
        }
        let pod = self.metadata.controller().filter(|owner| owner.kind == "Pod").map_or("", |owner| &owner.name);
        Ok(Some(Object::DeviceClaim(DeviceClaim { key, pod: interner.text(pod), devices })))
    }
}

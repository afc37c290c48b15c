//! Decodes and validates a NodePoolTemplate, our own custom resource.

use serde::Deserialize;

use super::{
    devices,
    intern::Interner,
    parts,
    slim::{DecodeResult, Wire},
    wire,
};
use crate::model::{pool_template as stored, *};

impl Wire for wire::PoolTemplate {
    fn meta(&self) -> &wire::Meta {
        &self.metadata
    }

    fn slim(&self, key: Key, interner: &mut Interner) -> DecodeResult<Option<Object>> {
        let meta = &self.metadata;
        let status = stored::NodePoolTemplateStatus::deserialize(&self.status).unwrap_or_default();
        let samples = status.samples.iter().filter_map(|stored| sample(stored, interner)).collect();
        let stored = if meta.resource_version.is_empty() {
            None
        } else {
            Some(StoredStatus { resource_version: meta.resource_version.clone(), generation: meta.generation, status })
        };
        Ok(Some(Object::PoolTemplate(Box::new(PoolTemplate {
            key,
            pool: interner.text(self.spec["nodePool"].as_str().unwrap_or(&meta.name)),
            spec: spec(&self.spec, interner).map_err(|error| printable(&error).into()),
            samples,
            stored,
        }))))
    }
}

fn spec(json: &serde_json::Value, interner: &mut Interner) -> DecodeResult<PoolSpec> {
    let spec: Option<stored::NodePoolTemplateSpec> =
        serde_path_to_error::deserialize(json).map_err(|error| format!("spec.{error}"))?;
    let spec = spec.unwrap_or_default();
    let mut at = |field: &str, stored| template(stored, interner).map_err(|error| format!("spec.{field}.{error}"));
    let scale_from_zero = spec.scale_from_zero.as_ref().map(|stored| at("scaleFromZero", stored)).transpose()?;
    let overrides = spec.overrides.as_ref().map(|stored| at("overrides", stored)).transpose()?.unwrap_or_default();
    if let Some(Amount(name, _)) =
        scale_from_zero.iter().flat_map(|template| template.allocatable.iter()).find(|amount| amount.1 == 0)
    {
        return Err(format!("spec.scaleFromZero.allocatable.{name}: must be set and above zero"));
    }
    Ok(PoolSpec { instance_type: spec.instance_type.map(|name| interner.text(&name)), scale_from_zero, overrides })
}

fn template(stored: &stored::NodeDescription, interner: &mut Interner) -> DecodeResult<NodeTemplate> {
    if let Some((key, value)) = stored.labels.iter().find(|(_, value)| !is_label_value(value)) {
        return Err(format!("labels.{key}: {value:?} is not a valid label value"));
    }
    for (field, amounts) in [("allocatable", &stored.allocatable), ("staticPods", &stored.static_pods)] {
        let misspelt =
            |name: &String| Some((name.clone(), closest(name, [CPU, MEMORY, PODS]).filter(|meant| meant != name)?));
        if let Some((name, meant)) = amounts.keys().find_map(misspelt) {
            return Err(format!("{field}.{name}: no such resource; write {meant}"));
        }
    }
    let mut template = NodeTemplate {
        labels: interner.labels(&stored.labels),
        allocatable: Resources::rounded(&parts::quantities("allocatable", &stored.allocatable, interner)?),
        static_pods: Resources::rounded(&parts::quantities("staticPods", &stored.static_pods, interner)?),
        ..NodeTemplate::default()
    };
    for (index, taint) in stored.taints.iter().enumerate() {
        if taint.key.is_empty() {
            return Err(format!("taints[{index}].key: missing"));
        }
        let effect = parts::effect(&format!("taints[{index}].effect"), &taint.effect)?;
        template.taints.push(Taint { key: interner.text(&taint.key), value: interner.text(&taint.value), effect });
    }
    for (index, device) in stored.device_details.iter().enumerate() {
        let attributes = devices::attributes(&device.attributes, interner);
        if device.driver.is_empty() {
            return Err(format!("deviceDetails[{index}].driver: missing"));
        } else if attributes.len() < device.attributes.len() {
            return Err(format!("deviceDetails[{index}].attributes: each needs one of int, bool, string or version"));
        }
        template.device_details.push(Device {
            driver: interner.text(&device.driver),
            name: interner.text(&device.name),
            attributes,
            capacity: parts::quantities(&format!("deviceDetails[{index}].capacity"), &device.capacity, interner)?,
            is_plain: !device.unpredictable,
        });
    }
    template.devices = count_by_driver(&template.device_details);
    for (driver, devices) in &stored.devices {
        let devices = u64::try_from(*devices).map_err(|_| format!("devices.{driver}: {devices} is negative"))?;
        template.devices.insert(interner.text(driver), devices);
    }
    Ok(template)
}

fn sample(stored: &stored::SampleStatus, interner: &mut Interner) -> Option<NodeSample> {
    Some(NodeSample {
        instance_type: interner.text(&stored.instance_type),
        node: interner.text(&stored.node_name),
        node_created: Time(stored.node_created.parse::<jiff::Timestamp>().ok()?.as_millisecond()),
        settled: stored.settled,
        template: template(&stored.node, interner).ok()?,
    })
}

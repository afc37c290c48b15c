//! Computes the status of a NodePoolTemplate. The status depends on the cluster alone, so the exporter's replicas agree
//! on it.

use std::collections::BTreeMap;

use crate::{
    model::{
        pool_template::{self as stored, Condition, NodePoolTemplateStatus, QuantityText, QuantityTexts},
        *,
    },
    report::pools::Pool,
};

fn texts<'a>(amounts: impl Iterator<Item = Amount<'a>>) -> QuantityTexts {
    amounts.map(|amount| (amount.0.into(), QuantityText(amount.quantity().to_string()))).collect()
}

fn stated(resources: &Resources) -> QuantityTexts {
    texts(resources.iter().filter(|amount| amount.1 != 0))
}

fn counts(devices: &BTreeMap<Text, u64>) -> BTreeMap<String, i64> {
    devices.iter().map(|(driver, devices)| (driver.to_string(), *devices as i64)).collect()
}

fn device(device: &Device) -> stored::DeviceDescription {
    let none = stored::AttributeValue::default;
    let value = |attribute: &Attribute| match attribute {
        Attribute::Int(int) => stored::AttributeValue { int: Some(*int), ..none() },
        Attribute::Bool(bool) => stored::AttributeValue { bool: Some(*bool), ..none() },
        Attribute::String(text) => stored::AttributeValue { string: Some(text.to_string()), ..none() },
        Attribute::Version(text) => stored::AttributeValue { version: Some(text.to_string()), ..none() },
    };
    stored::DeviceDescription {
        driver: device.driver.to_string(),
        name: device.name.to_string(),
        attributes: device.attributes.iter().map(|(name, attribute)| (name.to_string(), value(attribute))).collect(),
        capacity: device
            .capacity
            .iter()
            .map(|(name, amount)| (name.to_string(), QuantityText(amount.to_string())))
            .collect(),
        unpredictable: !device.is_plain,
    }
}

fn describe(
    NodeTemplate { labels, taints, allocatable, devices, device_details, static_pods }: &NodeTemplate,
) -> stored::NodeDescription {
    let taint = |taint: &Taint| stored::TaintDescription {
        key: taint.key.to_string(),
        value: taint.value.to_string(),
        effect: taint.effect.to_string(),
    };
    stored::NodeDescription {
        labels: labels.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect(),
        taints: taints.iter().map(taint).collect(),
        allocatable: stated(allocatable),
        devices: counts(devices),
        device_details: device_details.iter().map(device).collect(),
        static_pods: stated(static_pods),
    }
}

fn template(pool: &Pool) -> stored::TemplateStatus {
    let Pool { labels, taints, allocatable, devices, device_details, static_pods, .. } = pool.clone();
    let allocatable = allocatable.unwrap_or_default();
    let shares = pool.daemonsets.iter().map(|share| stored::DaemonSetRequests {
        namespace: share.daemonset.namespace.to_string(),
        name: share.daemonset.name.to_string(),
        requests: stated(&share.request),
    });
    stored::TemplateStatus {
        instance_type: pool.instance_type.to_string(),
        source: pool.source.to_string(),
        node: describe(&NodeTemplate { labels, taints, allocatable, devices, device_details, static_pods }),
        daemon_sets: shares.collect(),
        overhead: texts(pool.overhead.iter()),
        room: texts(pool.room.iter().flat_map(Resources::iter)),
        devices_left: counts(&pool.devices_left),
        fits: pool.fits == Some(true),
    }
}

fn sample(new: &NodeSample, before: &NodePoolTemplateStatus) -> stored::SampleStatus {
    let new = stored::SampleStatus {
        instance_type: new.instance_type.to_string(),
        node_name: new.node.to_string(),
        node_created: new.node_created.to_string(),
        settled: new.settled,
        node: describe(&new.template),
    };
    // Keep the stored sample if the new one is merely another node of the same shape, which avoids a needless write.
    let same = |old: &&stored::SampleStatus| {
        (&old.instance_type, old.settled, &old.node) == (&new.instance_type, new.settled, &new.node)
    };
    before.samples.iter().find(same).cloned().unwrap_or(new)
}

pub fn status(object: &PoolTemplate, stored: &StoredStatus, pools: &[Pool], now: Time) -> NodePoolTemplateStatus {
    let before = &stored.status;
    let pools = || pools.iter().filter(|pool| pool.nodepool == object.pool && pool.room.is_some());
    let applies = |pool: &&Pool| object.spec.as_ref().is_ok_and(|spec| spec.applies_to(&pool.instance_type));
    let mut in_use: Vec<_> = pools().filter(applies).collect();
    in_use.sort_by_key(|pool| pool.room.as_ref().map(|room| room.cpu));
    let samples: Vec<_> = pools().filter_map(|pool| Some(sample(pool.sample.as_ref()?, before))).collect();

    let condition = |kind: &str, (status, reason, message): (&str, &str, &str)| {
        let unchanged = before.conditions.iter().find(|old| old.r#type == kind && old.status == status);
        let last_transition_time =
            unchanged.map_or(Time(now.0 / 1000 * 1000).to_string(), |old| old.last_transition_time.clone());
        Condition {
            r#type: kind.into(),
            status: status.into(),
            reason: reason.into(),
            message: message.into(),
            last_transition_time,
        }
    };
    let valid = object.spec.as_ref().map_or_else(|error| ("False", "InvalidSpec", &**error), |_| ("True", "Valid", ""));
    let fit = if object.spec.is_err() {
        ("Unknown", "InvalidSpec", "")
    } else if in_use.is_empty() {
        ("Unknown", "NoShape", "No node of this pool is known. Check the name, or set spec.scaleFromZero.")
    } else if in_use.iter().all(|pool| pool.fits == Some(true)) {
        ("True", "Fits", "")
    } else if in_use.iter().all(|pool| !pool.is_too_small()) {
        ("Unknown", "OpenLabels", "It depends on labels that are not stated. List them in spec.scaleFromZero.")
    } else {
        ("False", "TooSmall", "A new node cannot hold its DaemonSets.")
    };
    NodePoolTemplateStatus {
        observed_generation: stored.generation,
        conditions: vec![condition("Valid", valid), condition("DaemonSetsFit", fit)],
        templates: in_use.into_iter().map(template).collect(),
        // Keep the stored samples while the spec is invalid, since they may be the only record of the pool's shape.
        samples: if samples.is_empty() && object.spec.is_err() { before.samples.clone() } else { samples },
    }
}

//! Dynamic resource allocation (DRA): the devices that nodes have, and the claims on them.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
};

use super::{HashMap, Key, Quantities, Text, Time};

/// Devices that a driver publishes.
#[derive(Clone, Debug, PartialEq)]
pub struct DeviceSlice {
    pub key: Key,
    /// Empty if the devices are not those of one node.
    pub node: Text,
    pub driver: Text,
    pub pool: Text,
    pub generation: i64,
    /// How many slices the pool has in this generation.
    pub slices_in_pool: usize,
    pub devices: Vec<Device>,
}

#[derive(Clone, Debug, Default, PartialEq, Hash)]
pub struct Device {
    pub driver: Text,
    pub name: Text,
    pub attributes: BTreeMap<Text, Attribute>,
    pub capacity: Quantities,
    /// It is not tainted, partitioned, shareable or bound on a condition.
    pub is_plain: bool,
}

#[derive(Clone, Debug, PartialEq, Hash)]
pub enum Attribute {
    Int(i64),
    Bool(bool),
    String(Text),
    Version(Text),
}

/// A CEL expression. What evaluating it has shown is shared by all copies of the cluster, and ends with the object.
#[derive(Clone, Debug, Default)]
pub struct DeviceSelector {
    pub expression: Text,
    pub memory: Arc<Mutex<SelectorMemory>>,
}

#[derive(Debug, Default)]
pub struct SelectorMemory {
    /// What one evaluation costs at most, once the expression has been parsed. The inner `None` is for one that cannot be.
    pub cost: Option<Option<u64>>,
    /// By the hash of the device. `None` where the expression fails.
    pub results: HashMap<u64, Option<bool>>,
}

impl PartialEq for DeviceSelector {
    fn eq(&self, other: &Self) -> bool {
        self.expression == other.expression
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct DeviceClass {
    pub key: Key,
    /// A device must satisfy all of them.
    pub selectors: Vec<DeviceSelector>,
    /// The extended resource that its devices supply on nodes that advertise none. May be empty.
    pub extended_resource: Text,
    pub created: Time,
}

/// A ResourceClaimTemplate.
#[derive(Clone, Debug, PartialEq)]
pub struct ClaimTemplate {
    pub key: Key,
    pub requests: Vec<DeviceRequest>,
    /// What makes it more than plain requests, as the rest of a sentence.
    pub unmodelled: Option<&'static str>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct DeviceRequest {
    pub class: Text,
    pub selectors: Vec<DeviceSelector>,
    /// `None` for all that match.
    pub count: Option<usize>,
    /// It may have devices that are in use, and keeps nobody from them.
    pub admin_access: bool,
}

/// A ResourceClaim that keeps others from some devices.
#[derive(Clone, Debug, PartialEq)]
pub struct DeviceClaim {
    pub key: Key,
    /// The name of the pod that it was made for, and ends with. Empty for a claim that stands alone.
    pub pod: Text,
    pub devices: Vec<DeviceId>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct DeviceId {
    pub driver: Text,
    pub pool: Text,
    pub name: Text,
}

pub fn count_by_driver<'a>(devices: impl IntoIterator<Item = &'a Device>) -> BTreeMap<Text, u64> {
    let mut counts = BTreeMap::new();
    for device in devices {
        *counts.entry(device.driver.clone()).or_default() += 1;
    }
    counts
}

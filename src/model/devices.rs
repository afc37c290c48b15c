//! Dynamic resource allocation (DRA): the devices that nodes have, and the claims on them.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
};

use super::{HashMap, Key, Quantities, Text, Time};

/// A ResourceSlice: some of the devices that a driver publishes.
#[derive(Clone, Debug, PartialEq)]
pub struct DeviceSlice {
    pub key: Key,
    /// The node that has the devices. Empty if they do not belong to a single node.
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
    /// The device is not tainted, partitioned or shareable, and has no binding conditions. We predict allocations only
    /// for such devices.
    pub is_plain: bool,
}

#[derive(Clone, Debug, PartialEq, Hash)]
pub enum Attribute {
    Int(i64),
    Bool(bool),
    String(Text),
    Version(Text),
}

/// A CEL expression that selects devices. All copies of the cluster share its cache of results, which is dropped with
/// the object that has the selector.
#[derive(Clone, Debug, Default)]
pub struct DeviceSelector {
    pub expression: Text,
    pub memory: Arc<Mutex<SelectorMemory>>,
}

#[derive(Debug, Default)]
pub struct SelectorMemory {
    /// The most that one evaluation costs. It is `None` before the expression is parsed, and `Some(None)` if parsing
    /// fails.
    pub cost: Option<Option<u64>>,
    /// Whether each device matches, by the hash of the device. `None` if the expression fails on that device.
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
    /// A device is in the class if it satisfies all of these selectors.
    pub selectors: Vec<DeviceSelector>,
    /// The extended resource that the class's devices supply on nodes that do not advertise it. Empty if there is none.
    pub extended_resource: Text,
    pub created: Time,
}

/// A ResourceClaimTemplate.
#[derive(Clone, Debug, PartialEq)]
pub struct ClaimTemplate {
    pub key: Key,
    pub requests: Vec<DeviceRequest>,
    /// Set if the template uses a feature that we do not model. The text ends a sentence, as "has constraints" does.
    pub unmodelled: Option<&'static str>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct DeviceRequest {
    pub class: Text,
    pub selectors: Vec<DeviceSelector>,
    /// How many devices are wanted. `None` means all that match.
    pub count: Option<usize>,
    /// With admin access, the request may get devices that are in use, and leaves them free for other claims.
    pub admin_access: bool,
}

/// An allocated ResourceClaim, with the devices that it keeps from other claims.
#[derive(Clone, Debug, PartialEq)]
pub struct DeviceClaim {
    pub key: Key,
    /// The name of the pod that the claim was generated for, and is deleted with. Empty for a standalone claim.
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

//! Finds the conflicts between DaemonSets on a new node over host ports and DRA devices.

use std::{cmp::Reverse, collections::BTreeMap};

use serde::Serialize;

use super::size::DaemonSetSize;
use crate::{kubernetes::dra::Claims, model::*};

/// A cap on one driver's devices. No real node has more, and a mistyped count must not exhaust our memory.
const MAX_DEVICES: u64 = 4096;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct PortConflict {
    pub port: String,
    pub daemonsets: [Key; 2],
}

pub(super) fn port_conflicts(sizes: &[&DaemonSetSize]) -> Vec<PortConflict> {
    let with_ports: Vec<_> = sizes.iter().filter(|size| !size.next.spec.ports.is_empty()).collect();
    let mut conflicts = Vec::new();
    for (position, later) in with_ports.iter().enumerate() {
        for earlier in &with_ports[..position] {
            let is_wanted = |port: &&HostPort| earlier.next.spec.ports.iter().any(|other| other.conflicts(port));
            if let Some(port) = later.next.spec.ports.iter().find(is_wanted) {
                conflicts.push(PortConflict {
                    port: port.to_string(),
                    daemonsets: [earlier.key.clone(), later.key.clone()],
                });
            }
        }
    }
    conflicts
}

/// A DaemonSet whose DRA claims a new node cannot meet, or may not meet if `is_certain` is false.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct UnmetClaim {
    pub daemonset: Key,
    pub is_certain: bool,
    pub why: String,
}

/// Allocates the node's devices to the DaemonSets, highest priority first. Returns how many devices of each driver are
/// left, and the claims that were not met.
pub(super) fn allocate_devices(
    node: &Node,
    template: &NodeTemplate,
    mut claimants: Vec<(&DaemonSetSize, &Claims)>,
) -> (BTreeMap<Text, u64>, Vec<UnmetClaim>) {
    let (mut left, mut unmet) = (template.devices.clone(), Vec::new());
    if claimants.is_empty() {
        return (left, unmet);
    }
    let devices = devices(template);
    let (devices, mut is_taken): (Vec<&Device>, _) = (devices.iter().collect(), vec![false; devices.len()]);
    claimants.sort_by_key(|(size, _)| Reverse(size.next.priority()));
    for (size, claims) in claimants {
        match claims.candidates(node, &devices).allocate(|device| !is_taken[device]) {
            Ok(taken) => {
                for device in taken {
                    is_taken[device] = true;
                    left.entry(devices[device].driver.clone()).and_modify(|left| *left -= 1);
                }
            }
            Err(why) => {
                unmet.push(UnmetClaim { daemonset: size.key.clone(), is_certain: why.is_certain, why: why.to_string() })
            }
        }
    }
    (left, unmet)
}

/// Lists as many devices of each driver as the template counts. If it describes fewer, the last description is
/// repeated.
fn devices(template: &NodeTemplate) -> Vec<Device> {
    let mut devices = Vec::new();
    for (driver, count) in &template.devices {
        let described = || template.device_details.iter().filter(|device| device.driver == *driver).cloned();
        let bare = Device { driver: driver.clone(), is_plain: true, ..Device::default() };
        let further = std::iter::repeat(described().next_back().unwrap_or(bare));
        devices.extend(described().chain(further).take(MAX_DEVICES.min(*count) as usize));
    }
    devices
}

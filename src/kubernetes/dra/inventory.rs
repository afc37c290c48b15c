//! Indexes the DRA devices of each node, and the ResourceClaims that hold them.
//!
//! Mirrors `GatherPools` in k8s.io/dynamic-resource-allocation/structured.

use crate::model::*;

pub struct Inventory<'a> {
    /// The ResourceSlices of each pool's latest generation. Slices that belong to no single node are under the empty
    /// name.
    slices_by_node: HashMap<&'a str, Vec<&'a DeviceSlice>>,
    /// How many of those slices we have, by driver and pool.
    slices_in_pool: HashMap<(&'a Text, &'a Text), usize>,
    /// The claim that holds each allocated device, by driver, pool and device name.
    holders: HashMap<(&'a Text, &'a Text, &'a Text), &'a DeviceClaim>,
}

impl<'a> Inventory<'a> {
    pub fn of(cluster: &'a Cluster) -> Self {
        let mut latest = HashMap::default();
        for slice in cluster.device_slices.values() {
            let generation = latest.entry((&slice.driver, &slice.pool)).or_insert(slice.generation);
            *generation = slice.generation.max(*generation);
        }
        let (mut slices_by_node, mut slices_in_pool) = (HashMap::<_, Vec<_>>::default(), HashMap::default());
        for slice in cluster.device_slices.values() {
            if slice.generation != latest[&(&slice.driver, &slice.pool)] {
                continue;
            }
            slices_by_node.entry(&*slice.node).or_default().push(slice);
            *slices_in_pool.entry((&slice.driver, &slice.pool)).or_default() += 1;
        }
        let mut holders = HashMap::default();
        for claim in cluster.device_claims.values() {
            holders.extend(claim.devices.iter().map(|id| ((&id.driver, &id.pool, &id.name), claim)));
        }
        Inventory { slices_by_node, slices_in_pool, holders }
    }

    fn slices(&self, node: &str) -> &[&'a DeviceSlice] {
        self.slices_by_node.get(node).map_or(&[], |slices| slices)
    }

    pub fn devices(&self, node: &str) -> Vec<&'a Device> {
        self.slices(node).iter().flat_map(|slice| &slice.devices).collect()
    }

    /// Devices that several nodes can reach.
    pub fn shared_devices(&self) -> Vec<&'a Device> {
        self.devices("")
    }

    /// The claim that holds each of the node's devices, in the order of [`Inventory::devices`]. `None` is a free
    /// device.
    pub fn holders(&self, node: &str) -> Vec<Option<&'a DeviceClaim>> {
        let ids = self
            .slices(node)
            .iter()
            .flat_map(|slice| slice.devices.iter().map(|device| (&slice.driver, &slice.pool, &device.name)));
        ids.map(|id| self.holders.get(&id).copied()).collect()
    }

    /// Whether a driver is in the middle of publishing devices that the node can reach.
    pub fn is_changing(&self, node: &str) -> bool {
        let mut slices = self.slices(node).iter().chain(self.slices(""));
        slices.any(|slice| self.slices_in_pool[&(&slice.driver, &slice.pool)] != slice.slices_in_pool)
    }
}

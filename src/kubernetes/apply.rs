//! What a DaemonSet's spec becomes when a manifest is applied to it.
//!
//! Mirrors `CreateThreeWayMergePatch` in apimachinery's `strategicpatch`, which kubectl and Helm use for client-side
//! apply, and `Updater.Apply` in structured-merge-diff for server-side apply. The merge goes by paths and never
//! compares values, so it also works where secret values have been replaced by checksums.

use serde_json::{Map, Value};

use crate::model::*;

/// Merges a manifest into a live DaemonSet, by the apply method that `ownership` names.
pub struct Merge<'a> {
    pub ownership: &'a Ownership,
    /// The paths that the manifest gives as null.
    pub nulls: &'a HashSet<String>,
}

impl Merge<'_> {
    /// The spec that results from applying the spec in `manifest` to the `live` spec.
    pub fn specs(&self, manifest: &Value, live: &Value) -> Value {
        self.merged(&Child::root(manifest), &Child::root(live))
    }

    fn is_server_side(&self) -> bool {
        self.ownership.method == ApplyMethod::ServerSide
    }

    fn merged(&self, manifest: &Child, live: &Child) -> Value {
        let is_same_shape =
            manifest.value.is_object() == live.value.is_object() && manifest.value.is_array() == live.value.is_array();
        if live.is_leaf() || !is_same_shape || (self.is_server_side() && is_atomic(live.name)) {
            return manifest.value.clone();
        }
        let live_children = live.children();
        let by_path: HashMap<&str, &Child> = live_children.iter().map(|child| (&*child.path, child)).collect();
        let mut children: Vec<(Child, Value)> = Vec::new();
        for child in manifest.children() {
            let value = by_path.get(&*child.path).map_or_else(|| child.value.clone(), |old| self.merged(&child, old));
            children.push((child, value));
        }

        // A volume can have only one source, so a three-way merge drops the keys that the manifest's volume lacks. This
        // is the `retainKeys` patch strategy.
        let retains_keys = live.name == "volumes" && live.value.is_object() && !self.is_server_side();
        // An item that is only in the live list keeps its place after the item that precedes it there.
        let mut position = 0;
        for old in live.children() {
            if let Some(at) = children.iter().position(|(child, _)| child.path == old.path) {
                position = at + 1;
            } else if !retains_keys && let Some(value) = self.survivor(&old) {
                children.insert(position, (old, value));
                position += 1;
            }
        }
        rebuilt(live, children.into_iter().map(|(child, value)| (child.name, value)))
    }

    /// The part of a live field that survives when the manifest omits the field. `None` if all of it is removed.
    fn survivor(&self, live: &Child) -> Option<Value> {
        let is_three_way = self.ownership.method.is_three_way();
        if is_three_way && self.nulls.contains(&live.path) {
            return None;
        }
        if self.ownership.surviving.contains_key(&live.path) {
            return Some(live.value.clone());
        }
        // A three-way merge deletes a field that it applied earlier, together with all that others have added below it.
        if is_three_way || live.is_leaf() {
            return None;
        }
        let children = live.children();
        let left: Vec<_> = children.iter().filter_map(|child| Some((child.name, self.survivor(child)?))).collect();
        let item_key = merge_key(live.name).filter(|_| live.value.is_object());
        let has_lost_its_key = item_key.is_some_and(|key| left.iter().all(|(name, _)| *name != key));
        if left.is_empty() || has_lost_its_key { None } else { Some(rebuilt(live, left.into_iter())) }
    }
}

/// Collects `children` into a list if `like` is a list, and otherwise into a map.
fn rebuilt<'a>(like: &Child, children: impl Iterator<Item = (&'a str, Value)>) -> Value {
    if like.value.is_array() {
        children.map(|(_, item)| item).collect()
    } else {
        Map::from_iter(children.map(|(name, value)| (name.to_owned(), value))).into()
    }
}

/// Removes from `merged` the ports that a three-way merge loses, and returns them in the form `53/UDP`.
///
/// That merge identifies a port by its number alone. If a container has the same number twice, as for DNS over TCP and
/// UDP, then adding or removing one of them leaves at most the first.
pub fn drop_ports_of_one_number(merged: &mut Value, live: &Value) -> Vec<String> {
    let protocol = |port: &Value| port["protocol"].as_str().unwrap_or("TCP").to_owned();
    let mut dropped = Vec::new();
    for list in ["initContainers", "containers"] {
        let containers = merged.pointer_mut(&format!("/template/spec/{list}")).and_then(Value::as_array_mut);
        for container in containers.into_iter().flatten() {
            let stored = items(&live["template"]["spec"][list]).iter().find(|other| other["name"] == container["name"]);
            // If the live container has no ports, there is nothing to merge and the manifest's list is taken whole.
            let Some(stored) = stored.map(|stored| items(&stored["ports"])).filter(|ports| !ports.is_empty()) else {
                continue;
            };
            let Some(ports) = container.get_mut("ports").and_then(Value::as_array_mut) else { continue };
            let wanted = ports.clone();
            ports.retain(|port| {
                let has_number = |other: &&Value| other["containerPort"] == port["containerPort"];
                let protocols = |ports: &[Value]| Vec::from_iter(ports.iter().filter(has_number).map(protocol));
                let (before, after) = (protocols(stored), protocols(&wanted));
                let stays = if before.len() > 1 { after.len() >= before.len() } else { after[0] == protocol(port) };
                if !stays {
                    dropped.push(format!("{}/{}", port["containerPort"], protocol(port)));
                }
                stays
            });
        }
    }
    dropped
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// The expected lists are those that kubectl 1.34 and Helm 4.2 left on a real API server.
    #[test]
    fn a_three_way_merge_loses_ports_that_share_a_number() {
        let spec = |ports: &str| {
            let port = |text: &str| json!({"containerPort": text[..2].parse::<u16>().unwrap(), "protocol": text[3..]});
            let ports = Vec::from_iter(ports.split_whitespace().map(port));
            json!({"template": {"spec": {"containers": [{"name": "dns", "ports": ports}]}}})
        };
        for (live, manifest, expected) in [
            ("53/TCP", "53/TCP 53/UDP", "53/TCP"),
            ("53/TCP", "53/UDP 53/TCP", "53/UDP"),
            ("80/TCP", "80/TCP 53/TCP 53/UDP", "80/TCP 53/TCP"),
            ("", "53/TCP 53/UDP", "53/TCP 53/UDP"),
            ("53/TCP 53/UDP", "53/TCP", ""),
            ("53/TCP 53/UDP", "53/TCP 53/UDP 80/TCP", "53/TCP 53/UDP 80/TCP"),
            ("53/TCP", "53/UDP", "53/UDP"),
        ] {
            let mut merged = spec(manifest);
            drop_ports_of_one_number(&mut merged, &spec(live));
            assert_eq!(merged, spec(expected), "{live} to {manifest}");
        }
    }
}

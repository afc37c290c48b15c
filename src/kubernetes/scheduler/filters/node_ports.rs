//! No other pod on the node may hold one of the pod's host ports.
//!
//! Mirrors `pkg/scheduler/framework/plugins/nodeports/node_ports.go`.

use crate::{
    kubernetes::{
        releases::{Feature, Release},
        scheduler::{
            filter::{Filter, Obstacle, Status},
            node_info::NodeInfo,
        },
    },
    model::*,
};

pub struct NodePorts<'a> {
    wanted: Vec<&'a HostPort>,
    release: Release,
    /// Each conflicting pod on the current node, with the first of the `wanted` ports that it holds.
    conflicts: Vec<(&'a Pod, &'a HostPort)>,
}

fn ports_of(pod: &Pod, release: Release) -> impl Iterator<Item = &HostPort> {
    pod.info.ports.iter().filter(move |port| !port.of_sidecar || release.has(Feature::SidecarHostPorts))
}

impl<'a> NodePorts<'a> {
    pub fn pre_filter(pod: &'a Pod, release: Release) -> Option<Self> {
        let wanted: Vec<_> = ports_of(pod, release).collect();
        if wanted.is_empty() {
            return None;
        }
        Some(NodePorts { wanted, release, conflicts: Vec::new() })
    }
}

impl<'a> Filter<'a> for NodePorts<'a> {
    fn set_node(&mut self, node: &'a NodeInfo<'a>) {
        self.conflicts.clear();
        for pod in &node.pods_with_ports {
            self.add_pod(pod);
        }
    }

    fn remove_pod(&mut self, pod: &'a Pod) {
        self.conflicts.retain(|(holder, _)| !std::ptr::eq(*holder, pod));
    }

    fn add_pod(&mut self, pod: &'a Pod) {
        let is_held = |wanted: &HostPort| ports_of(pod, self.release).any(|held| held.conflicts(wanted));
        if let Some(port) = self.wanted.iter().copied().find(|wanted| is_held(wanted)) {
            self.conflicts.push((pod, port));
        }
    }

    fn status(&self) -> Status {
        if self.conflicts.is_empty() { Status::Pass } else { Status::Fail(Reason::HostPort.into()) }
    }

    fn obstacles(&self) -> Vec<Obstacle<'a>> {
        let mut conflicts = self.conflicts.clone();
        conflicts.sort_by_key(|(holder, _)| &holder.key);
        conflicts.into_iter().map(|(holder, port)| Obstacle::PortHeld(port, holder)).collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use crate::testing::*;

    fn with_port(pod: Value, port: &Value) -> Value {
        pod.with_pod_spec("/containers/0/ports", json!([port]))
    }

    #[test]
    fn ports_conflict_by_number_protocol_and_address() {
        let on = |ip| json!({"hostPort": 80, "hostIP": ip});
        for (held, wanted, reasons) in [
            (on(""), on(""), "host_port"),
            (on(""), json!({"hostPort": 81}), ""),
            (on(""), json!({"hostPort": 80, "protocol": "UDP"}), ""),
            (on("10.0.0.1"), on("10.0.0.1"), "host_port"),
            (on("10.0.0.1"), on("10.0.0.2"), ""),
            (on("10.0.0.1"), on("0.0.0.0"), "host_port"),
            (on(""), on("10.0.0.1"), "host_port"),
            (on(""), json!({"containerPort": 80}), ""),
        ] {
            let objects = [node("a"), with_port(pod("other", "a", ""), &held)];
            assert_eq!(filter(objects, with_port(pod("new", "", ""), &wanted)).reasons, reasons, "{held} {wanted}");
        }
    }

    #[test]
    fn a_sidecars_port_counts_from_1_34_on_either_side() {
        let sidecar = json!([{"name": "proxy", "restartPolicy": "Always", "ports": [{"hostPort": 80}]}]);
        let by_sidecar = |pod: Value| pod.with_pod_spec("/initContainers", sidecar.clone());
        let (other, new) = (pod("other", "a", ""), pod("new", "", ""));
        for (version, reasons) in [("v1.33.0", ""), ("v1.34.0", "host_port")] {
            let node = node("a").with("/status/nodeInfo/kubeletVersion", version);
            assert_eq!(filter([node.clone(), by_sidecar(other.clone())], new.clone().host_port(80)).reasons, reasons);
            assert_eq!(
                filter([node.clone(), other.clone().host_port(80)], new.clone().host_port(80)).reasons,
                "host_port"
            );
            assert_eq!(filter([node, other.clone().host_port(80)], by_sidecar(new.clone())).reasons, reasons);
        }
    }

    #[test]
    fn a_pod_that_leaves_frees_its_own_port_and_no_other() {
        let new = pod("new", "", "").with_pod_spec("/containers/0/ports", json!([{"hostPort": 80}, {"hostPort": 81}]));
        let objects = [node("a"), pod("gone", "a", "").host_port(80), pod("stays", "a", "").host_port(81)];
        assert_eq!(filter(objects, new).obstacles, "port 81/TCP is held by default/stays");
    }
}

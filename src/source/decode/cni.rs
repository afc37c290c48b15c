//! Recognises a network agent by its template: it uses the host's network, and can write to the node's CNI folders.

use serde_json::Value;

use crate::model::items;

/// These are matched as suffixes, since distributions such as k3s put the folders under a prefix of their own.
const FOLDERS: &[&str] = &["/cni/net.d", "/cni/bin", "/etc/cni", "/opt/cni", "/cni-network"];

pub fn is_network_agent(template: &Value) -> bool {
    let spec = &template["spec"];
    let is_cni_folder = |volume: &&Value| {
        let path = volume["hostPath"]["path"].as_str().unwrap_or_default().trim_end_matches('/');
        FOLDERS.iter().any(|folder| path.ends_with(folder))
    };
    // A security scanner mounts the same folders, but read-only.
    let is_writable = |volume: &Value| {
        let containers = items(&spec["initContainers"]).iter().chain(items(&spec["containers"]));
        let mut mounts = containers.flat_map(|container| items(&container["volumeMounts"]));
        mounts.any(|mount| mount["name"] == volume["name"] && mount["readOnly"] != true)
    };
    spec["hostNetwork"] == true && items(&spec["volumes"]).iter().filter(is_cni_folder).any(is_writable)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_what_can_install_a_plugin_without_one_is_a_network_agent() {
        for (path, host_network, read_only, expected) in [
            ("/etc/cni/net.d", true, false, true),
            ("/var/lib/rancher/k3s/agent/etc/cni/net.d/", true, false, true),
            ("/opt/cni/bin", true, false, true),
            ("/etc/cni/net.d", true, true, false),
            ("/etc/cni/net.d", false, false, false),
            ("/var/lib/cni", true, false, false),
            ("/", true, false, false),
        ] {
            let template = json!({"spec": {
                "hostNetwork": host_network,
                "volumes": [{"name": "v", "hostPath": {"path": path}}],
                "initContainers": [{"volumeMounts": [{"name": "v", "readOnly": read_only}]}],
            }});
            assert_eq!(is_network_agent(&template), expected, "{path} {host_network} {read_only}");
        }
    }
}

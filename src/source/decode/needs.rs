//! Extracts a template's [`Needs`] from its JSON. They are not in the wire structs, which would decode them for every
//! pod.

use serde_json::Value;

use crate::model::*;

pub fn of_template(template: &Value) -> Needs {
    let spec = &template["spec"];
    let text = |value: &Value| Text::from(printable(value.as_str().unwrap_or_default()));
    let containers = || items(&spec["initContainers"]).iter().chain(items(&spec["containers"]));

    let mut probe_ports = Vec::new();
    for container in containers() {
        for probe in ["startupProbe", "livenessProbe", "readinessProbe"] {
            let ports = ["httpGet", "tcpSocket", "grpc"].map(|handler| &container[probe][handler]["port"]);
            probe_ports.extend(ports.iter().filter_map(|port| u16::try_from(port.as_u64()?).ok()));
        }
    }
    probe_ports.sort_unstable();
    probe_ports.dedup();

    let mut restart_rules = containers().flat_map(|container| items(&container["restartPolicyRules"]));
    let account = &spec["serviceAccountName"];
    Needs {
        service_account: if account == "default" { Text::default() } else { text(account) },
        sysctls: items(&spec["securityContext"]["sysctls"]).iter().map(|sysctl| text(&sysctl["name"])).collect(),
        probe_ports,
        restarts_all_containers: restart_rules.any(|rule| rule["action"] == "RestartAllContainers"),
        user_namespace: spec["hostUsers"] == false,
        scheduling_group: !spec["schedulingGroup"].is_null(),
    }
}

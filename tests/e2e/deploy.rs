//! The Helm chart, the plain manifests and the image.

mod cluster;
mod install;
mod package;
mod publish;
mod render;
mod upgrade;

use serde_json::{Value, json};

pub const CHART: &str = "deploy/helm/daemonset-exporter";
const NAME: &str = "daemonset-exporter";
const IMAGE: &str = "images.example/daemonset-exporter";

/// Values that turn on every optional object.
fn everything() -> Value {
    let on = json!({"enabled": true});
    let selected = json!({"enabled": true, "additionalLabels": {"release": "stack"}});
    json!({
        "image": {"repository": IMAGE},
        "replicas": 2,
        "web": {"enablePlan": true},
        "priorityClassName": "system-cluster-critical",
        "nodePoolTemplates": {"installCRD": true, "writeStatus": true},
        "serviceMonitor": selected,
        "prometheusRule": selected,
        "dashboards": on,
        "networkPolicy": {"enabled": true, "egress": [{"ports": [{"port": 443}]}]},
        "podDisruptionBudget": on,
    })
}

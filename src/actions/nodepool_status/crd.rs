//! The NodePoolTemplate CRD, generated from the types that read and write its objects.

use schemars::{JsonSchema, Schema, generate::SchemaSettings, transform::RecursiveTransform};
use serde_json::{Value, json};

use crate::model::pool_template::{GROUP, NodePoolTemplateSpec, NodePoolTemplateStatus, VERSION};

/// The schema of `T`, in the structural form that the API server requires of a CRD.
fn schema<T: JsonSchema>() -> Value {
    let structural = RecursiveTransform(|schema: &mut Schema| {
        for keyword in ["default", "title", "$schema"] {
            schema.remove(keyword);
        }
        if schema.get("properties").is_some() {
            schema.remove("additionalProperties");
        }
    });
    let settings = SchemaSettings::openapi3().with(|settings| settings.inline_subschemas = true);
    settings.with_transform(structural).into_generator().into_root_schema_for::<T>().to_value()
}

pub fn definition() -> Value {
    let column = |name: &str, kind: &str, path: &str| json!({"name": name, "type": kind, "jsonPath": path});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("nodepooltemplates.{GROUP}")},
        "spec": {
            "group": GROUP,
            "scope": "Cluster",
            "names": {
                "kind": "NodePoolTemplate",
                "plural": "nodepooltemplates",
                "singular": "nodepooltemplate",
                "shortNames": ["npt"],
            },
            "versions": [{
                "name": VERSION,
                "served": true,
                "storage": true,
                "subresources": {"status": {}},
                "additionalPrinterColumns": [
                    column("Type", "string", ".status.templates[0].instanceType"),
                    column("Source", "string", ".status.templates[0].source"),
                    column("CPU-Room", "string", ".status.templates[0].room.cpu"),
                    column("Memory-Room", "string", ".status.templates[0].room.memory"),
                    column("Fits", "string", ".status.conditions[?(@.type==\"DaemonSetsFit\")].status"),
                    column("Valid", "string", ".status.conditions[?(@.type==\"Valid\")].status"),
                    column("Age", "date", ".metadata.creationTimestamp"),
                ],
                "schema": {"openAPIV3Schema": {
                    "type": "object",
                    "description": "What a new node of a pool looks like, and what DaemonSets leave of it.",
                    "properties": {"spec": schema::<NodePoolTemplateSpec>(), "status": schema::<NodePoolTemplateStatus>()},
                }},
            }],
        },
    })
}

//! `managedFields` of the size and shape that the real API server records, for objects that never pass through it.

use serde_json::{Map, Value, json};

use super::LONG_AGO;

pub fn with_managed_fields(mut object: Value) -> Value {
    let entry = |manager: &str, owned: Value| {
        json!({
            "manager": manager, "operation": "Update", "apiVersion": object["apiVersion"], "time": LONG_AGO,
            "fieldsType": "FieldsV1", "fieldsV1": fields(&owned),
        })
    };
    let metadata = &object["metadata"];
    let metadata = json!({"labels": metadata["labels"], "annotations": metadata["annotations"]});
    object["metadata"]["managedFields"] = json!([
        entry("kube-controller-manager", json!({"metadata": metadata, "spec": object["spec"]})),
        entry("kubelet", json!({"status": object["status"]})),
    ]);
    object
}

fn fields(value: &Value) -> Value {
    let keyed = |item: &Value| {
        let key = ["name", "type"].into_iter().find(|key| item[key].is_string())?;
        Some((format!("k:{}", json!({key: item[key]})), fields(item)))
    };
    Value::Object(match value {
        Value::Object(map) => map.iter().map(|(key, value)| (format!("f:{key}"), fields(value))).collect(),
        Value::Array(items) => items.iter().filter_map(keyed).collect(),
        _ => Map::new(),
    })
}

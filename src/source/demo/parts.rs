//! Pieces that the demo's nodes and pods have in common.

use serde_json::{Value, json};

use crate::model::Time;

/// 2026-03-02T09:30:00Z.
pub const NOW: Time = Time(1_772_443_800_000);

pub fn minutes_ago(minutes: usize) -> String {
    Time(NOW.0 - minutes as i64 * 60_000).to_string()
}

pub fn container(name: &str, (millicores, mebibytes): (i64, i64)) -> Value {
    let requests = json!({"cpu": format!("{millicores}m"), "memory": format!("{mebibytes}Mi")});
    json!({"name": name, "resources": {"requests": requests}})
}

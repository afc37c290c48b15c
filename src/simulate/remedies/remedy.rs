//! What a remedy is.

use serde::Serialize;
use serde_json::{Value, json};

use crate::model::*;

named_enum!(RemedyKind {
    LowerRequests = "lower_requests",
    StopSurging = "stop_surging",
    RaisePriority = "raise_priority",
    AddToleration = "add_toleration",
    RaiseLimit = "raise_limit",
    AddQuota = "add_quota",
    ReplaceNodes = "replace_nodes",
    /// Something that will not help, or that we cannot put into a patch.
    Advice = "advice",
});

#[derive(Clone, Debug, Serialize)]
pub struct Remedy {
    pub kind: RemedyKind,
    pub summary: String,
    /// A patch of the DaemonSet: a strategic merge patch if it is an object, and a JSON patch if it is a list.
    pub patch: Option<Value>,
    /// An object to create first.
    pub manifest: Option<Value>,
    pub nodes: Vec<Text>,
    pub victims: Vec<Key>,
}

impl Remedy {
    pub(super) fn new(kind: RemedyKind, summary: impl Into<String>) -> Remedy {
        Remedy { kind, summary: summary.into(), patch: None, manifest: None, nodes: vec![], victims: vec![] }
    }

    pub(super) fn advice(summary: impl Into<String>) -> Remedy {
        Remedy::new(RemedyKind::Advice, summary)
    }

    pub(super) fn patching_spec(self, spec: Value) -> Remedy {
        Remedy { patch: Some(json!({"spec": spec})), ..self }
    }
}

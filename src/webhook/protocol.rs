//! The request and the response of an `AdmissionReview` in `admission.k8s.io/v1`.

use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};

use super::reviews::ReviewResult;

#[derive(Deserialize)]
pub struct Review {
    pub request: Request,
}

/// An `AdmissionRequest`. Its objects stay raw JSON until the review's turn comes, so that an overloaded webhook spends
/// no time on decoding them.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Request {
    pub uid: String,
    #[serde(default)]
    pub user_info: User,
    #[serde(default)]
    pub dry_run: bool,
    pub object: Option<Box<RawValue>>,
    pub old_object: Option<Box<RawValue>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct User {
    pub username: String,
}

impl Request {
    /// Whether the request may change the DaemonSet's spec. It is false for a deletion, and for a write to only the
    /// metadata or the status. A spec that cannot be found counts as changed.
    pub fn changes_spec(&self) -> bool {
        #[derive(Deserialize)]
        struct Object<'a> {
            #[serde(borrow)]
            spec: &'a RawValue,
        }
        fn spec(object: &Option<Box<RawValue>>) -> Option<&str> {
            Some(serde_json::from_str::<Object>(object.as_ref()?.get()).ok()?.spec.get())
        }
        let new = spec(&self.object);
        self.object.is_some() && (new.is_none() || new != spec(&self.old_object))
    }
}

pub struct Decision {
    pub result: ReviewResult,
    pub warnings: Vec<String>,
    /// The message with which the change is denied, or `None` if it is admitted.
    pub refusal: Option<String>,
}

impl From<ReviewResult> for Decision {
    fn from(result: ReviewResult) -> Decision {
        Decision { result, warnings: Vec::new(), refusal: None }
    }
}

impl Decision {
    pub fn to_response(&self, uid: &str) -> Value {
        let mut response = json!({"uid": uid, "allowed": self.refusal.is_none(), "warnings": self.warnings});
        if let Some(message) = &self.refusal {
            response["status"] = json!({"code": 403, "reason": "Forbidden", "message": message});
        }
        json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response})
    }
}

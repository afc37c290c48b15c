//! `AdmissionReview` of `admission.k8s.io/v1`.

use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};

use super::reviews::ReviewResult;

#[derive(Deserialize)]
pub struct Review {
    pub request: Request,
}

/// The objects stay text until their turn comes, so an overloaded webhook does not decode them.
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
    /// False for a deletion, and for a write to the metadata or the status.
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
    /// Set for a denial.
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

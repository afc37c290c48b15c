//! A synchronous Kubernetes client over JSON values.
//!
//! Objects are addressed by a [`Kind`] and a key: `namespace/name`, or `name` for a cluster-scoped object or one in
//! the namespace `default`.

use std::collections::HashMap;
use std::io::BufReader;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use ureq::http::Request;
use ureq::{Agent, BodyReader};

use super::client;
use super::wait::wait_for;

/// `apiVersion` and `kind`.
pub type Kind<'a> = (&'a str, &'a str);

pub const NODE: Kind = ("v1", "Node");
pub const POD: Kind = ("v1", "Pod");
pub const DAEMONSET: Kind = ("apps/v1", "DaemonSet");

/// A refusal by the API server, or with code 0 a failure to reach it.
#[derive(Debug)]
pub struct ApiError {
    pub code: u16,
    pub message: String,
}

impl ApiError {
    fn transport(error: impl ToString) -> Self {
        Self { code: 0, message: error.to_string() }
    }
}

pub type ApiResult = Result<Value, ApiError>;

#[derive(Clone, Copy)]
pub enum Patch {
    Merge,
    Strategic,
}

/// The key of an object.
pub fn key(object: &Value) -> String {
    let name = object["metadata"]["name"].as_str().unwrap_or_default();
    object["metadata"]["namespace"].as_str().map_or(name.to_owned(), |namespace| format!("{namespace}/{name}"))
}

fn kind(object: &Value) -> Kind<'_> {
    (object["apiVersion"].as_str().expect("an apiVersion"), object["kind"].as_str().expect("a kind"))
}

#[derive(Clone)]
pub struct Api {
    agent: Agent,
    url: String,
    token: String,
    /// Discovery documents by `apiVersion`.
    discovered: Arc<Mutex<HashMap<String, Value>>>,
}

impl Api {
    pub fn new(url: &str, certificate: &str, token: &str) -> Self {
        let agent = client::agent(Some(certificate));
        Self { agent, url: url.to_owned(), token: token.to_owned(), discovered: Arc::default() }
    }

    /// Sends any request, and gives the body of a successful answer as it arrives.
    pub fn open(&self, method: &str, path: &str, media: &str, body: &str) -> Result<BodyReader<'static>, ApiError> {
        let request = Request::builder()
            .method(method)
            .uri(format!("{}{path}", self.url))
            .header("authorization", format!("Bearer {}", self.token))
            .header("content-type", media)
            .body(body)
            .map_err(ApiError::transport)?;
        let (head, mut body) = self.agent.run(request).map_err(ApiError::transport)?.into_parts();
        if head.status.is_success() {
            return Ok(body.into_reader());
        }
        Err(ApiError { code: head.status.as_u16(), message: body.read_to_string().unwrap_or_default() })
    }

    pub fn try_text(&self, path: &str) -> Result<String, ApiError> {
        std::io::read_to_string(self.open("GET", path, "application/json", "")?).map_err(ApiError::transport)
    }

    /// Sends any JSON request. `Value::Null` is no body.
    pub fn try_request(&self, method: &str, path: &str, body: &Value) -> ApiResult {
        self.send(method, path, "application/json", body)
    }

    fn send(&self, method: &str, path: &str, media: &str, body: &Value) -> ApiResult {
        let body = if body.is_null() { String::new() } else { body.to_string() };
        serde_json::from_reader(BufReader::new(self.open(method, path, media, &body)?)).map_err(ApiError::transport)
    }

    /// Waits for the kind to be served, since a new CRD takes a moment.
    fn collection(&self, (api_version, kind): Kind, namespace: Option<&str>) -> String {
        let root = format!("/{}/{api_version}", if api_version.contains('/') { "apis" } else { "api" });
        let find = |document: &Value| {
            let is_it = |r: &&Value| r["kind"] == kind && r["name"].as_str().is_some_and(|name| !name.contains('/'));
            let resource = document["resources"].as_array()?.iter().find(is_it)?;
            Some((resource["name"].as_str()?.to_owned(), resource["namespaced"] == true))
        };
        let known = self.discovered.lock().unwrap().get(api_version).and_then(find);
        let (plural, namespaced) = known.unwrap_or_else(|| {
            wait_for(&format!("{api_version} {kind} to be served"), || {
                let document = self.try_request("GET", &root, &Value::Null).ok()?;
                let found = find(&document);
                self.discovered.lock().unwrap().insert(api_version.to_owned(), document);
                found
            })
        });
        match namespace.filter(|_| namespaced) {
            Some(namespace) => format!("{root}/namespaces/{namespace}/{plural}"),
            None => format!("{root}/{plural}"),
        }
    }

    pub fn path(&self, kind: Kind, key: &str) -> String {
        let (namespace, name) = key.split_once('/').unwrap_or(("default", key));
        format!("{}/{name}", self.collection(kind, Some(namespace)))
    }

    pub fn try_create(&self, object: &Value) -> ApiResult {
        let namespace = object["metadata"]["namespace"].as_str().unwrap_or("default");
        let path = self.collection(kind(object), Some(namespace));
        self.try_request("POST", &format!("{path}?fieldValidation=Strict"), object)
    }

    #[track_caller]
    pub fn create(&self, object: &Value) -> Value {
        self.try_create(object).unwrap()
    }

    /// Server-side apply, taking over any field.
    pub fn try_apply(&self, object: &Value) -> ApiResult {
        let path = format!("{}?fieldManager=e2e&force=true", self.path(kind(object), &key(object)));
        self.send("PATCH", &path, "application/apply-patch+yaml", object)
    }

    #[track_caller]
    pub fn apply(&self, object: &Value) -> Value {
        self.try_apply(object).unwrap()
    }

    pub fn try_get(&self, kind: Kind, key: &str) -> ApiResult {
        self.try_request("GET", &self.path(kind, key), &Value::Null)
    }

    #[track_caller]
    pub fn get(&self, kind: Kind, key: &str) -> Value {
        self.try_get(kind, key).unwrap()
    }

    /// Lists across namespaces. `query` is empty, or such as `labelSelector=app=agent`.
    #[track_caller]
    pub fn list(&self, kind: Kind, query: &str) -> Vec<Value> {
        let path = format!("{}?{query}", self.collection(kind, None));
        serde_json::from_value(self.try_request("GET", &path, &Value::Null).unwrap()["items"].take()).unwrap()
    }

    /// `subresource` is empty, or such as `status` or `resize`.
    pub fn try_patch(&self, how: Patch, kind: Kind, key: &str, subresource: &str, patch: &Value) -> ApiResult {
        let media = match how {
            Patch::Merge => "application/merge-patch+json",
            Patch::Strategic => "application/strategic-merge-patch+json",
        };
        self.send("PATCH", format!("{}/{subresource}", self.path(kind, key)).trim_end_matches('/'), media, patch)
    }

    /// A strategic merge patch: containers and conditions merge by name and type. Not for custom resources.
    #[track_caller]
    pub fn patch(&self, kind: Kind, key: &str, patch: &Value) -> Value {
        self.try_patch(Patch::Strategic, kind, key, "", patch).unwrap()
    }

    /// A JSON merge patch: lists are replaced whole.
    #[track_caller]
    pub fn merge(&self, kind: Kind, key: &str, patch: &Value) -> Value {
        self.try_patch(Patch::Merge, kind, key, "", patch).unwrap()
    }

    #[track_caller]
    pub fn patch_status(&self, kind: Kind, key: &str, status: &Value) -> Value {
        self.try_patch(Patch::Merge, kind, key, "status", &json!({"status": status})).unwrap()
    }

    /// `options` are `DeleteOptions`.
    pub fn try_delete(&self, kind: Kind, key: &str, options: &Value) -> ApiResult {
        self.try_request("DELETE", &self.path(kind, key), options)
    }

    /// A bound pod stays until a kubelet finishes the deletion.
    #[track_caller]
    pub fn delete(&self, kind: Kind, key: &str) {
        self.try_delete(kind, key, &Value::Null).unwrap();
    }

    #[track_caller]
    pub fn delete_now(&self, kind: Kind, key: &str) {
        self.try_delete(kind, key, &json!({"gracePeriodSeconds": 0})).unwrap();
    }
}

//! A mutating admission webhook for new pods, or for evictions.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::api::Api;
use super::client::Identity;
use super::objects::{object, pod};
use super::process::free_port;
use super::server::{Server, respond};
use super::wait::wait_for;

const CONFIGURATION: (&str, &str) = ("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration");

/// Unregisters itself on drop.
pub struct Webhook {
    api: Api,
    name: String,
    _server: Server,
}

impl Webhook {
    /// `admit` gives a pod's JSON patch (a list, maybe empty) or the message to refuse it with. Returns once the API
    /// server calls the webhook.
    pub fn start(api: &Api, admit: impl Fn(&Value) -> Result<Value, String> + Send + Sync + 'static) -> Self {
        Self::register(api, "pods", 403, admit)
    }

    /// Answers every eviction with 429, as operators do that move a pod themselves.
    pub fn postponing_evictions(api: &Api) -> Self {
        Self::register(api, "pods/eviction", 429, |_| Err("the pod is being migrated".into()))
    }

    fn register(
        api: &Api,
        resource: &str,
        refusal_code: u16,
        admit: impl Fn(&Value) -> Result<Value, String> + Send + Sync + 'static,
    ) -> Self {
        let (identity, port) = (Identity::generate(), free_port());
        let name = format!("port-{port}.webhook.example");
        let probe = name.clone();
        let server = Server::start(port, Some(&identity), move |request, out| {
            let review: Value = serde_json::from_str(&request.body)?;
            let (uid, pod) = (&review["request"]["uid"], &review["request"]["object"]);
            let verdict = match pod["metadata"]["name"].as_str() {
                Some(name) if name == probe => Err("reached".to_owned()),
                Some(name) if name.ends_with(".webhook.example") => Ok(json!([])),
                _ => admit(pod),
            };
            let response = match verdict.map(|patch| BASE64_STANDARD.encode(patch.to_string())) {
                Ok(patch) => json!({"uid": uid, "allowed": true, "patchType": "JSONPatch", "patch": patch}),
                Err(message) => {
                    json!({"uid": uid, "allowed": false, "status": {"code": refusal_code, "message": message}})
                }
            };
            let review = json!({"apiVersion": review["apiVersion"], "kind": review["kind"], "response": response});
            respond(out, 200, &review.to_string())
        });
        api.create(&json!({
            "apiVersion": CONFIGURATION.0,
            "kind": CONFIGURATION.1,
            "metadata": {"name": name},
            "webhooks": [{
                "name": name,
                "admissionReviewVersions": ["v1"],
                "sideEffects": "None",
                "clientConfig": {
                    "url": format!("https://127.0.0.1:{port}/"),
                    "caBundle": BASE64_STANDARD.encode(&identity.certificate),
                },
                "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": [resource]}],
            }],
        }));
        let (path, body) = match resource {
            "pods" => ("pods".into(), pod(&name, "", "")),
            _ => (format!("pods/{name}/eviction"), object(("policy/v1", "Eviction"), &name, json!({}))),
        };
        wait_for("the API server to call the webhook", || {
            match api.try_request("POST", &format!("/api/v1/namespaces/default/{path}?dryRun=All"), &body) {
                Err(error) if error.message.contains("reached") => Ok(()),
                other => Err(other),
            }
        });
        Self { api: api.clone(), name, _server: server }
    }
}

impl Drop for Webhook {
    fn drop(&mut self) {
        let _ = self.api.try_delete(CONFIGURATION, &self.name, &Value::Null);
    }
}

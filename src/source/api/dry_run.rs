//! Asks the API server to admit a DaemonSet's pod without storing it, so that webhooks have their say.

use anyhow::{Result, bail};
use http::Method;
use serde_json::{Value, json};

use super::{client::Api, error::ApiError};
use crate::{
    model::*,
    source::{decode::Decoder, endpoint::Endpoint},
};

pub enum Admission {
    Admitted(Pod),
    Refused(String),
}

/// Builds the pod as the controller would: with its `tolerations`, pinned to `node`.
pub async fn dry_run(api: &Api, daemonset: &Value, node: &str, tolerations: Vec<Value>) -> Result<Admission> {
    let (meta, template) = (&daemonset["metadata"], &daemonset["spec"]["template"]);
    let (namespace, name) = (meta["namespace"].as_str().unwrap_or_default(), meta["name"].as_str().unwrap_or_default());
    let mut pod = json!({"apiVersion": "v1", "kind": "Pod", "spec": template["spec"], "metadata": {
        "generateName": format!("{name}-"),
        "namespace": namespace,
        "labels": template["metadata"]["labels"],
        "annotations": template["metadata"]["annotations"],
        // VPA finds its target through the owner.
        "ownerReferences": [{
            "apiVersion": "apps/v1", "kind": "DaemonSet", "name": name, "controller": true,
            "uid": meta["uid"].as_str().unwrap_or("00000000-0000-0000-0000-000000000000"),
        }],
    }});
    let spec = &mut pod["spec"];
    spec["tolerations"] = spec["tolerations"].as_array().into_iter().flatten().cloned().chain(tolerations).collect();
    spec["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"] =
        json!({"nodeSelectorTerms": [{"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}]});

    let path = Endpoint::of(Kind::Pod).path(&Key::new(namespace, "")) + "?dryRun=All";
    match api.call(Method::POST, &path, Some(&pod)).await {
        Ok(admitted) => match Decoder::default().decode(Kind::Pod, admitted.to_string().as_bytes()) {
            Change::Put(Object::Pod(pod)) => Ok(Admission::Admitted(pod)),
            _ => bail!("the dry run for {namespace}/{name} returned a pod that cannot be read"),
        },
        Err(ApiError::Status { code: 403, .. }) if !may_create_pods(api, namespace).await? => {
            bail!("--server-dry-run needs the permission to create pods in {namespace}; nothing would be stored")
        }
        Err(ApiError::Status { code: 400..429 | 500, message, .. }) => Ok(Admission::Refused(message)),
        Err(error) => bail!("the dry run for {namespace}/{name} failed: {error}"),
    }
}

/// Authorization and admission both refuse with a 403, and only admission says something about the pod.
async fn may_create_pods(api: &Api, namespace: &str) -> Result<bool, ApiError> {
    let review = json!({
        "apiVersion": "authorization.k8s.io/v1", "kind": "SelfSubjectAccessReview",
        "spec": {"resourceAttributes": {"namespace": namespace, "verb": "create", "resource": "pods"}},
    });
    let answer =
        api.call(Method::POST, "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews", Some(&review)).await?;
    Ok(answer["status"]["allowed"] == true)
}

//! Asks the API server to admit a DaemonSet or its pod without storing it, to learn what admission webhooks change or
//! deny.

use anyhow::{Result, anyhow, bail};
use http::Method;
use serde_json::{Value, json};

use super::{client::Api, error::ApiError};
use crate::{
    model::*,
    source::{
        decode::Decoder,
        endpoint::{Endpoint, escape},
    },
};

/// The outcome of creating a pod in a dry run.
pub enum PodDryRun {
    Admitted(Pod),
    Refused(String),
    /// RBAC does not allow us to create pods.
    NotAllowed,
}

/// The outcome of writing a DaemonSet in a dry run.
pub enum DaemonSetDryRun {
    /// The DaemonSet as the API server would store it.
    As(Value),
    Refused(String),
    /// RBAC does not allow us the write. Holds the verb that we lack, such as `patch`.
    NotAllowed(&'static str),
    NoNamespace,
}

/// Writes the DaemonSet in a dry run. With an `applier`, this is a server-side apply under that field manager.
/// Otherwise it is an update if the object has a resourceVersion, and a create if it has none.
pub async fn dry_run_write(api: &Api, daemonset: &Value, applier: Option<&str>) -> Result<DaemonSetDryRun> {
    let text = |field: &str| daemonset["metadata"][field].as_str().unwrap_or_default();
    let key = Key::new(text("namespace"), text("name"));
    let path = |key: &Key| Endpoint::of(Kind::DaemonSet).path(key) + "?dryRun=All";
    let mut object = daemonset.clone();
    // Our own webhook may be set to deny the change. Bypass it, since the plan explains the harm better than its
    // denial.
    object["metadata"]["annotations"][ALLOW_HARM] = "true".into();
    // Drop the resourceVersion. The controller updates the status all the time, which would cause needless conflicts.
    let is_stored =
        object["metadata"].as_object_mut().and_then(|metadata| metadata.remove("resourceVersion")).is_some();
    let (verb, answer) = match applier {
        // The apply is forced, as some appliers force theirs. Conflicts between field managers are reported separately.
        Some(name) => {
            ("patch", api.apply(&format!("{}&force=true&fieldManager={}", path(&key), escape(name)), &object).await)
        }
        None if is_stored => ("update", api.call(Method::PUT, &path(&key), Some(&object)).await),
        None => ("create", api.call(Method::POST, &path(&Key::new(&key.namespace, "")), Some(&object)).await),
    };
    match answer {
        Ok(stored) => Ok(DaemonSetDryRun::As(stored)),
        Err(ApiError::Status { code: 403, .. })
            if !is_authorized(api, verb, Kind::DaemonSet, "", &key.namespace).await? =>
        {
            Ok(DaemonSetDryRun::NotAllowed(verb))
        }
        Err(ApiError::Status { code: 404, .. }) => Ok(DaemonSetDryRun::NoNamespace),
        Err(ApiError::Status { code: 400..429 | 500, message, .. }) => Ok(DaemonSetDryRun::Refused(message)),
        Err(error) => bail!("the dry run for {key} failed: {error}"),
    }
}

/// Creates the DaemonSet's pod in a dry run. As the controller would, this adds `tolerations` to those of the template,
/// and pins the pod to `node` by node affinity.
pub async fn dry_run(api: &Api, daemonset: &Value, node: &str, tolerations: Vec<Value>) -> Result<PodDryRun> {
    let (meta, template) = (&daemonset["metadata"], &daemonset["spec"]["template"]);
    let (namespace, name) = (meta["namespace"].as_str().unwrap_or_default(), meta["name"].as_str().unwrap_or_default());
    let mut pod = json!({"apiVersion": "v1", "kind": "Pod", "spec": template["spec"], "metadata": {
        "generateName": format!("{name}-"),
        "namespace": namespace,
        "labels": template["metadata"]["labels"],
        "annotations": template["metadata"]["annotations"],
        // VPA's webhook finds the recommendation for a pod through the pod's owner.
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
            Change::Put(Object::Pod(pod)) => Ok(PodDryRun::Admitted(pod)),
            _ => bail!("the dry run for {namespace}/{name} returned a pod that cannot be read"),
        },
        Err(ApiError::Status { code: 403, .. }) if !is_authorized(api, "create", Kind::Pod, "", namespace).await? => {
            Ok(PodDryRun::NotAllowed)
        }
        Err(ApiError::Status { code: 400..429 | 500, message, .. }) => Ok(PodDryRun::Refused(message)),
        Err(error) => {
            Err(anyhow!(error.clone()).context(format!("the dry run for {namespace}/{name} failed: {error}")))
        }
    }
}

/// Asks whether we are authorised for the verb, with a SelfSubjectAccessReview. Authorisation and admission both deny
/// with a 403, and only a denial by admission says something about the object.
pub async fn is_authorized(
    api: &Api,
    verb: &str,
    kind: Kind,
    subresource: &str,
    namespace: &str,
) -> Result<bool, ApiError> {
    let Endpoint { group, plural, .. } = Endpoint::of(kind);
    let review = json!({
        "apiVersion": "authorization.k8s.io/v1", "kind": "SelfSubjectAccessReview",
        "spec": {"resourceAttributes": {"namespace": namespace, "verb": verb, "group": group, "resource": plural, "subresource": subresource}},
    });
    let answer =
        api.call(Method::POST, "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews", Some(&review)).await?;
    Ok(answer["status"]["allowed"] == true)
}

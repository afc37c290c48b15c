//! Reads objects from the API server itself, where a watch that may lag is not good enough.

use http::Method;
use serde_json::Value;

use super::failure::failure;
use crate::{
    model::*,
    reconcile::{Basis, Failure},
    source::{
        Endpoint,
        api::{Api, ApiError},
        decode::Decoder,
        escape,
    },
};

/// Collects the objects that have just been read into a small `Cluster`.
pub struct Fresh<'a> {
    api: &'a Api,
    store: Store,
    decoder: Decoder,
}

impl<'a> Fresh<'a> {
    pub fn new(api: &'a Api) -> Self {
        Fresh { api, store: Store::default(), decoder: Decoder::default() }
    }

    pub fn cluster(&self) -> &Cluster {
        self.store.cluster()
    }

    /// Lists objects into the cluster, and also returns their complete JSON.
    async fn list(&mut self, kind: Kind, namespace: &str, query: &str) -> Result<Vec<Value>, Failure> {
        let endpoint = Endpoint::of(kind);
        let path = format!("{}?{query}", endpoint.path(&Key::new(namespace, "")));
        let answer = self.api.call(Method::GET, &path, None).await;
        let mut list = answer.map_err(|error| failure(&format!("cannot list {}", endpoint.plural), &error))?;
        let objects = list["items"].as_array_mut().map(std::mem::take).unwrap_or_default();
        for object in &objects {
            self.store.apply(self.decoder.decode(kind, object.to_string().as_bytes()));
        }
        Ok(objects)
    }

    /// Reads one object, as a list filtered by name. That costs the server no more than a `get`, and needs only the
    /// `list` permission that the watches need anyway.
    pub async fn object(&mut self, kind: Kind, key: &Key) -> Result<Option<Value>, Failure> {
        let query = format!("fieldSelector={}", escape(&format!("metadata.name={}", key.name)));
        Ok(self.list(kind, &key.namespace, &query).await?.pop())
    }

    pub async fn pods_on(&mut self, node: &str) -> Result<(), Failure> {
        self.list(Kind::Pod, "", &format!("fieldSelector={}", escape(&format!("spec.nodeName={node}")))).await.map(drop)
    }

    /// Reads the objects of `basis` again. Returns the UID of the pod to evict or delete, or [`Failure::Stale`] if the
    /// basis does not hold any more.
    pub async fn confirm(&mut self, basis: &Basis) -> Result<Value, Failure> {
        let pod = self.object(Kind::Pod, &basis.pod).await?;
        self.object(Kind::DaemonSet, &basis.daemonset.key).await?;
        self.object(Kind::Node, &Key::new("", &basis.node)).await?;
        for pending in &basis.pending_pods {
            self.object(Kind::Pod, pending).await?;
        }
        self.pods_on(&basis.node).await?;
        if let Some((workload, labels)) = &basis.workload {
            let selector = Vec::from_iter(labels.iter().map(|(key, value)| format!("{key}={value}"))).join(",");
            self.list(Kind::Pod, &workload.namespace, &format!("labelSelector={}", escape(&selector))).await?;
        }
        let mut pod = pod.ok_or(Failure::Stale)?;
        if !basis.holds_in(self.cluster()) {
            return Err(Failure::Stale);
        }
        Ok(pod["metadata"]["uid"].take())
    }
}

/// The `spec.replicas` of the workload's controller. `None` if the controller is of an unknown kind, does not exist, or
/// may not be read.
pub async fn replicas(api: &Api, workload: &Workload) -> Result<Option<usize>, ApiError> {
    let plural = match &*workload.kind {
        "Deployment" => "deployments",
        "StatefulSet" => "statefulsets",
        "ReplicaSet" => "replicasets",
        _ => return Ok(None),
    };
    let path = Endpoint { group: "apps", version: "v1", plural }.path(&Key::new(&workload.namespace, &workload.name));
    match api.get(&path).await {
        Ok(controller) => {
            Ok(controller.and_then(|json| json["spec"]["replicas"].as_u64()).map(|replicas| replicas as usize))
        }
        Err(error) if error.code() == Some(403) => Ok(None),
        Err(error) => Err(error),
    }
}

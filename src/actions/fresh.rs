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

/// A small cluster of objects that have just been read.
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

    /// Returns the whole objects too.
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

    /// A list by name costs the server no more than a `get`, and needs no further permission.
    pub async fn object(&mut self, kind: Kind, key: &Key) -> Result<Option<Value>, Failure> {
        let query = format!("fieldSelector={}", escape(&format!("metadata.name={}", key.name)));
        Ok(self.list(kind, &key.namespace, &query).await?.pop())
    }

    pub async fn pods_on(&mut self, node: &str) -> Result<(), Failure> {
        self.list(Kind::Pod, "", &format!("fieldSelector={}", escape(&format!("spec.nodeName={node}")))).await.map(drop)
    }

    /// Returns the UID of the pod that is to go, or fails as stale.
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
        let mut pod = pod.filter(|_| basis.holds_in(self.cluster())).ok_or(Failure::Stale)?;
        Ok(pod["metadata"]["uid"].take())
    }
}

/// How many pods the workload's controller wants. `None` for a kind that we do not know, and without permission.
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
            Ok(controller.and_then(|it| it["spec"]["replicas"].as_u64()).map(|replicas| replicas as usize))
        }
        Err(error) if error.code() == Some(403) => Ok(None),
        Err(error) => Err(error),
    }
}

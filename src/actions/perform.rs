//! Sends one request of a run to the API server, once.

use http::Method;
use serde_json::{Value, json};

use super::{
    failure::{self, Permission, failure},
    fresh::{self, Fresh},
    lease::{self, Lease},
};
use crate::{
    model::*,
    reconcile::{Basis, Failure, NewEvent, NodeMarks, NodeWrite, Reply, Request},
    source::{Endpoint, api::Api, now},
};

const CLAIM: &str = "daemonset-exporter.io/claim";
const CORDONED_FOR: &str = "daemonset-exporter.io/cordoned-for";
const FIELD_MANAGER: &str = "daemonset-exporter-make-room";
const PATCH_NODES: Permission = Permission { verb: "patch", kind: Kind::Node, subresource: "", namespace: "" };

pub async fn perform(api: &Api, lease: &Lease<'_>, request: &Request) -> Result<Reply, Failure> {
    if request.needs_lease() {
        lease.ensure_held().await?;
    }
    match request {
        Request::WriteNode(node, write) => write_node(api, node, write).await,
        Request::Label { node, key, value } => label(api, node, key, *value).await,
        Request::Delete(basis) => delete(api, &basis.pod, confirmed_uid(api, lease, basis).await?).await,
        Request::Evict { basis, ledger } => {
            lease.renew(Some(ledger)).await?;
            evict(api, &basis.pod, Some(confirmed_uid(api, lease, basis).await?)).await
        }
        Request::TryEviction(pod) => evict(api, pod, None).await,
        Request::CheckEviction(eviction) => {
            let mut fresh = Fresh::new(api);
            fresh.object(Kind::Pod, &eviction.key()).await?;
            Ok(if eviction.victim_in(fresh.cluster()).is_some_and(Pod::is_live) {
                Reply::NotEvicted
            } else {
                Reply::Done
            })
        }
        Request::ReadReplicas(workload) => match fresh::replicas(api, workload).await {
            Ok(replicas) => Ok(Reply::Replicas(replicas)),
            Err(error) => Err(failure(&format!("cannot read {workload}"), &error)),
        },
        Request::ReadLease(claim) => match lease::of_claim(api, claim).await {
            Ok(lease) => Ok(Reply::Lease(lease)),
            Err(error) if error.code() == Some(403) => Err(Failure::Refused(error.to_string())),
            Err(error) => Err(failure("cannot read another run's Lease", &error)),
        },
        Request::RecordEvent(event) => {
            record_event(api, event).await.map_err(|error| Failure::Refused(error.to_string()))
        }
    }
}

/// Checks that `basis` still holds and that we still have the Lease. Returns the pod's UID, which the write uses as its
/// precondition.
async fn confirmed_uid(api: &Api, lease: &Lease<'_>, basis: &Basis) -> Result<Value, Failure> {
    let began = now();
    let uid = Fresh::new(api).confirm(basis).await?;
    lease.ensure_held().await?;
    // If the reads took long, perhaps because the process was suspended, their results may be out of date already.
    if now() > began + api.timeout / 2 {
        let why = format!("reading the node {} again took too long", basis.node);
        return Err(Failure::TryAgain { why, retry_after: None });
    }
    Ok(uid)
}

/// Evicts the pod that has this UID. Without a UID, the eviction is a dry run.
async fn evict(api: &Api, pod: &Key, uid: Option<Value>) -> Result<Reply, Failure> {
    let path =
        format!("{}/eviction{}", Endpoint::of(Kind::Pod).path(pod), if uid.is_none() { "?dryRun=All" } else { "" });
    let eviction = json!({
        "apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"namespace": pod.namespace, "name": pod.name},
        "deleteOptions": {"preconditions": {"uid": uid}},
    });
    match api.call(Method::POST, &path, Some(&eviction)).await {
        Ok(_) => Ok(Reply::Done),
        Err(error) => Err(failure::of_eviction(api, &error, &pod.namespace).await),
    }
}

async fn delete(api: &Api, pod: &Key, uid: Value) -> Result<Reply, Failure> {
    match api
        .call(Method::DELETE, &Endpoint::of(Kind::Pod).path(pod), Some(&json!({"preconditions": {"uid": uid}})))
        .await
    {
        Ok(_) => Ok(Reply::Done),
        Err(error) if matches!(error.code(), Some(404 | 409)) => Err(Failure::Stale),
        Err(error) => {
            let needs = Permission { verb: "delete", kind: Kind::Pod, subresource: "", namespace: &pod.namespace };
            Err(failure::of_write(api, &format!("cannot delete the pod {pod}"), &error, needs).await)
        }
    }
}

async fn record_event(api: &Api, event: &NewEvent) -> Result<Reply, Failure> {
    let NewEvent { about: (kind, key), reason, message } = event;
    // `kubectl describe` finds an object's Events by the object's UID.
    let uid = Fresh::new(api).object(*kind, key).await?.map(|mut object| object["metadata"]["uid"].take());
    let (time, name) = (jiff::Timestamp::now(), String::from_iter(key.name.chars().take(200)));
    let body = json!({
        "metadata": {"name": format!("{}.{:x}", name.trim_end_matches(['.', '-']), time.as_nanosecond())},
        "involvedObject": {
            "apiVersion": Endpoint::of(*kind).api_version(), "kind": kind.name(),
            "namespace": key.namespace, "name": key.name, "uid": uid,
        },
        "type": if *reason == EventReason::CannotHelp { "Warning" } else { "Normal" },
        "reason": reason, "message": message, "source": {"component": FIELD_MANAGER},
        "count": 1, "firstTimestamp": format!("{time:.0}"), "lastTimestamp": format!("{time:.0}"),
    });
    let events = Endpoint::of(Kind::Event).path(&Key::new(&key.namespace, ""));
    api.call(Method::POST, &events, Some(&body)).await.map_err(|error| failure("cannot record an Event", &error))?;
    Ok(Reply::Done)
}

/// Sets one label on the node, or removes it if `value` is `None`. A node that is gone counts as success.
pub async fn label(api: &Api, node: &str, key: &str, value: Option<&str>) -> Result<Reply, Failure> {
    let patch = json!({"metadata": {"labels": {key: value}}});
    match api.call(Method::PATCH, &Endpoint::of(Kind::Node).path(&Key::new("", node)), Some(&patch)).await {
        Err(error) if error.code() != Some(404) => {
            Err(failure::of_write(api, &format!("cannot label the node {node}"), &error, PATCH_NODES).await)
        }
        _ => Ok(Reply::Done),
    }
}

async fn write_node(api: &Api, name: &str, write: &NodeWrite) -> Result<Reply, Failure> {
    let (key, mut fresh) = (Key::new("", name), Fresh::new(api));
    let json = fresh.object(Kind::Node, &key).await?.unwrap_or_default();
    let Some(node) = fresh.cluster().node(name).cloned() else {
        return match write {
            _ if !json.is_null() => Err(Failure::Refused(format!("the node {name} cannot be read"))),
            NodeWrite::Claim { .. } => Err(Failure::Stale),
            NodeWrite::Release { .. } => Ok(Reply::Done),
        };
    };
    if write.needs_pods(&node) {
        fresh.pods_on(name).await?;
    }
    // The managed fields show who set `spec.unschedulable`. Another manager there means that the cordon is not ours.
    let owns_cordon = |writer: &&Value| !writer["fieldsV1"]["f:spec"]["f:unschedulable"].is_null();
    let mut owners = items(&json["metadata"]["managedFields"]).iter().filter(owns_cordon);
    let is_cordon_ours = owners.all(|writer| writer["manager"] == FIELD_MANAGER);
    let (marks, why_left) =
        write.applied_to(&node, fresh.cluster().pods_on(name), is_cordon_ours).ok_or(Failure::Stale)?;

    if marks != NodeMarks::of(&node) {
        let claim = marks.claim.map(|claim| json!(claim).to_string());
        let annotations = json!({CLAIM: claim, CORDONED_FOR: marks.cordoned_for});
        // The patch carries the resourceVersion, so that two runs cannot both claim the node. The kubelet updates the
        // node often, so conflicts are normal, and the run retries from a new read.
        let mut patch =
            json!({"metadata": {"resourceVersion": json["metadata"]["resourceVersion"], "annotations": annotations}});
        if marks.cordoned != node.cordoned {
            patch["spec"]["unschedulable"] = if marks.cordoned { true.into() } else { Value::Null };
        }
        let path = format!("{}?fieldManager={FIELD_MANAGER}", Endpoint::of(Kind::Node).path(&key));
        if let Err(error) = api.call(Method::PATCH, &path, Some(&patch)).await
            && error.code() != Some(404)
        {
            return Err(failure::of_write(api, &format!("cannot write to the node {name}"), &error, PATCH_NODES).await);
        }
    }
    Ok(why_left.map_or(Reply::Done, Reply::LeftCordoned))
}

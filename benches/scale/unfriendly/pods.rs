//! A shape's pods, written straight as JSON text, which is cheap enough for half a million of them.

use std::fmt::Write;

use super::cluster::{LONG_AGO, Unfriendly};
use super::shapes::Shape;
use crate::replay::Phase;
use crate::workload::{PodId, hash};

pub const AGENT_MILLICORES: usize = 50;
pub const GROWN_MILLICORES: usize = 600;
pub const AGENT_KIBIBYTES: usize = 64 << 10;
const APP_MILLICORES: usize = 100;
const APP_KIBIBYTES: usize = 128 << 10;
/// There are more where that is needed to give every namespace one.
const APPS: usize = 500;

/// Appends formatted text, which cannot fail for a `String`.
macro_rules! append {
    ($out:expr, $($format:tt)*) => {
        write!($out, $($format)*).unwrap()
    };
}

/// What differs between a DaemonSet's pod and an application's.
struct Pod<'a> {
    namespace: String,
    owner_kind: &'static str,
    owner: String,
    /// The members of a JSON object, without its braces.
    labels: String,
    /// Likewise, and without `nodeName`.
    spec: String,
    /// `None` for a pod that the scheduler cannot place.
    started: Option<&'a str>,
}

/// The CPU that the scheduled pods take of the node.
pub fn requested_millicores(shape: &Shape, node: usize) -> usize {
    let mut sum = 0;
    for slot in 0..shape.pods {
        sum += match shape.daemonset_in(node, slot) {
            Some(daemonset) if shape.is_blocked(daemonset) => 0,
            Some(_) => AGENT_MILLICORES,
            None => app_millicores(shape, serial(node, slot)),
        };
    }
    sum
}

pub fn containers(millicores: usize, kibibytes: usize) -> String {
    let requests = format!(r#"{{"cpu":"{millicores}m","memory":"{kibibytes}Ki"}}"#);
    format!(r#"[{{"name":"main","image":"images.example/app:v1","resources":{{"requests":{requests}}}}}]"#)
}

pub fn write(out: &mut String, cluster: &Unfriendly, id: PodId, node: &str, phase: Phase, version: u64) {
    let Pod { namespace, owner_kind, owner, labels, spec, started } = match cluster.shape.daemonset_in(id.node, id.slot)
    {
        Some(daemonset) => agent(cluster, daemonset, node),
        None => application(cluster, id),
    };
    let (suffix, recently) = (suffix(id), &cluster.an_hour_ago);
    let created = if started.is_some() { LONG_AGO } else { recently };

    append!(out, r#"{{"apiVersion":"v1","kind":"Pod","metadata":{{"name":"{owner}-{suffix}","uid":"Pod/{suffix}","#);
    append!(out, r#""namespace":"{namespace}","resourceVersion":"{version}","creationTimestamp":"{created}","#);
    if phase == Phase::Terminating {
        append!(out, r#""deletionTimestamp":"{:.0}","#, jiff::Timestamp::now());
    }
    append!(out, r#""labels":{{{labels}}},"ownerReferences":[{{"apiVersion":"apps/v1","kind":"{owner_kind}","#);
    append!(out, r#""name":"{owner}","uid":"{owner_kind}/{namespace}/{owner}","controller":true}}]}},"#);

    append!(out, r#""spec":{{{spec}"#);
    if started.is_some() {
        append!(out, r#","nodeName":"{node}""#);
    }
    out.push_str(r#"},"status":{"#);
    match (phase, started) {
        (Phase::Pending, _) => out.push_str(r#""phase":"Pending""#),
        (_, Some(started)) => {
            append!(out, r#""phase":"Running","startTime":"{started}","conditions":[{{"type":"Ready","#);
            append!(out, r#""status":"True","lastTransitionTime":"{started}"}}]"#);
        }
        (_, None) => {
            out.push_str(r#""phase":"Pending","conditions":[{"type":"PodScheduled","status":"False","#);
            append!(
                out,
                r#""reason":"Unschedulable","message":"Insufficient cpu","lastTransitionTime":"{recently}"}}]"#
            );
        }
    }
    out.push_str("}}");
}

fn agent<'a>(cluster: &'a Unfriendly, daemonset: usize, node: &str) -> Pod<'a> {
    let (revision, millicores, started) = if cluster.shape.is_blocked(daemonset) {
        (2, GROWN_MILLICORES, None)
    } else {
        (1, AGENT_MILLICORES, Some(LONG_AGO))
    };
    let mut spec = format!(r#""containers":{},"#, containers(millicores, AGENT_KIBIBYTES));
    match cluster.agent_rank() {
        Some(rank) => append!(spec, r#""priorityClassName":"class-{rank}","priority":{},"#, 1000 * rank),
        None => spec.push_str(r#""priority":0,"#),
    }
    if let Some(pool) = cluster.shape.pool_of(daemonset) {
        append!(spec, r#""nodeSelector":{{"karpenter.sh/nodepool":"pool-{pool}"}},"#);
    }
    spec.push_str(r#""affinity":{"nodeAffinity":{"requiredDuringSchedulingIgnoredDuringExecution":"#);
    spec.push_str(r#"{"nodeSelectorTerms":[{"matchFields":[{"key":"metadata.name","operator":"In","values":[""#);
    spec.extend([node, r#""]}]}]}}}"#]);
    Pod {
        namespace: "agents".to_owned(),
        owner_kind: "DaemonSet",
        owner: format!("agent-{daemonset}"),
        labels: format!(r#""app":"agent-{daemonset}","controller-revision-hash":"rev{revision}""#),
        spec,
        started,
    }
}

/// A replacement has the requests of the pod before it, so that churn leaves the nodes as full as they were.
fn application(cluster: &Unfriendly, id: PodId) -> Pod<'_> {
    let (shape, serial) = (&cluster.shape, serial(id.node, id.slot));
    let app = hash(&[serial, 1]) % APPS.max(shape.namespaces);
    let mut labels = format!(r#""app":"app-{app}","pod-template-hash":"h{app}""#);
    let (mut millicores, mut kibibytes) = (app_millicores(shape, serial), APP_KIBIBYTES);
    if shape.unique {
        append!(labels, r#","statefulset.kubernetes.io/pod-name":"app-{app}-{0}","job-id":"job-{0}""#, suffix(id));
        kibibytes += serial;
    }
    let mut started = None;
    if id.slot < shape.pods {
        started = Some(cluster.start_times[hash(&[serial, 2]) % cluster.start_times.len()].as_str());
    } else {
        // A queued pod asks for more than a node has free.
        millicores += 100;
    }

    // The highest class is left to the DaemonSets.
    let priority = 1000 * (app % (shape.priority_classes - 1));
    let mut spec = format!(r#""containers":{},"priority":{priority}"#, containers(millicores, kibibytes));
    if shape.anti_affinity {
        spec.push_str(r#","affinity":{"podAntiAffinity":{"requiredDuringSchedulingIgnoredDuringExecution":[{"#);
        spec.push_str(r#""topologyKey":"kubernetes.io/hostname","namespaceSelector":{},"#);
        append!(spec, r#""labelSelector":{{"matchLabels":{{"job-id":"job-{}"}}}}"#, suffix(id));
        spec.push_str("}]}}");
    }
    let namespace = format!("team-{}", app % shape.namespaces);
    Pod { namespace, owner_kind: "ReplicaSet", owner: format!("app-{app}"), labels, spec, started }
}

fn app_millicores(shape: &Shape, serial: usize) -> usize {
    if shape.unique { APP_MILLICORES + serial % 97 } else { APP_MILLICORES }
}

/// Numbers the slots of all nodes. No node has 200.
fn serial(node: usize, slot: usize) -> usize {
    node * 200 + slot
}

/// No two pods have the same, replacements included.
fn suffix(id: PodId) -> String {
    format!("{}-{}", serial(id.node, id.slot), id.generation)
}

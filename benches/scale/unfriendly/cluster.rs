//! A shape at a size, and its objects other than pods. They hold little but what the analysis reads.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::pods::{self, AGENT_KIBIBYTES, AGENT_MILLICORES, GROWN_MILLICORES};
use super::shapes::{Rollout, Shape};
use crate::replay::{Cluster, Phase, Replay};
use crate::workload::{PodId, node_name};

pub const POD_CAPACITY: usize = 115;
pub const LONG_AGO: &str = "2025-01-06T09:00:00Z";
const FREE_MILLICORES: usize = 100;
/// Over ten minutes of churn, so that an exporter that falls behind does not slow the churn down.
const BACKLOG: usize = 1 << 16;

pub struct Unfriendly {
    pub shape: Shape,
    nodes: usize,
    pub an_hour_ago: String,
    /// When application pods started. Preemption breaks ties by it.
    pub start_times: Vec<String>,
}

impl Unfriendly {
    pub fn replay(shape: Shape, nodes: usize) -> Replay {
        let ago = |seconds| format!("{:.0}", Timestamp::now() - Duration::from_secs(seconds));
        let start_times = (0..1000).map(|second| ago(86_400 + second)).collect();
        Replay::play(Self { shape, nodes, an_hour_ago: ago(3600), start_times }, BACKLOG)
    }

    /// The rank of the DaemonSets' PriorityClass, if they have one. Its value is 1,000 times that.
    pub fn agent_rank(&self) -> Option<usize> {
        if self.shape.rollout == Rollout::Preempts { Some(self.shape.priority_classes - 1) } else { None }
    }

    fn add_policies(&self, objects: &mut Vec<Value>) {
        let shape = &self.shape;
        for rank in 0..shape.priority_classes {
            let mut class = object("scheduling.k8s.io/v1", "PriorityClass", "", &format!("class-{rank}"));
            class["value"] = (1000 * rank).into();
            objects.push(class);
        }
        let teams = (0..shape.namespaces).map(|team| format!("team-{team}"));
        for name in teams.chain(["agents".to_owned()]) {
            let mut namespace = object("v1", "Namespace", "", &name);
            namespace["metadata"]["labels"] = json!({"team": name});
            objects.push(namespace);
            if shape.quotas {
                objects.extend([quota(&name), limit_range(&name)]);
            }
        }
        for app in 0..shape.budgets {
            let (namespace, name) = (format!("team-{}", app % shape.namespaces), format!("app-{app}"));
            let mut budget = object("policy/v1", "PodDisruptionBudget", &namespace, &name);
            budget["spec"] = json!({"selector": {"matchLabels": {"app": name}}, "maxUnavailable": 1});
            budget["status"] = json!({"disruptionsAllowed": app % 2});
            objects.push(budget);
        }
    }

    /// Adds its ControllerRevisions too.
    fn add_daemonset(&self, objects: &mut Vec<Value>, index: usize) {
        let name = format!("agent-{index}");
        let mut templates = vec![self.template(index, AGENT_MILLICORES)];
        if self.shape.has_grown(index) {
            templates.push(self.template(index, GROWN_MILLICORES));
        }
        let mut daemonset = object("apps/v1", "DaemonSet", "agents", &name);
        daemonset["spec"] = json!({
            "selector": {"matchLabels": {"app": name}},
            "template": templates.last(),
            "updateStrategy": {"type": "RollingUpdate", "rollingUpdate": {"maxUnavailable": "10%", "maxSurge": 0}},
        });
        let owner = json!({
            "apiVersion": "apps/v1", "kind": "DaemonSet", "name": name, "uid": daemonset["metadata"]["uid"],
            "controller": true,
        });
        objects.push(daemonset);
        for (number, template) in (1..).zip(templates) {
            let mut revision = object("apps/v1", "ControllerRevision", "agents", &format!("{name}-rev{number}"));
            revision["metadata"]["labels"] = json!({"app": name, "controller-revision-hash": format!("rev{number}")});
            revision["metadata"]["ownerReferences"] = json!([owner]);
            revision["revision"] = number.into();
            revision["data"] = json!({"spec": {"template": template}});
            objects.push(revision);
        }
    }

    fn template(&self, daemonset: usize, millicores: usize) -> Value {
        let containers: Value = serde_json::from_str(&pods::containers(millicores, AGENT_KIBIBYTES)).unwrap();
        let mut spec = json!({"containers": containers});
        if let Some(pool) = self.shape.pool_of(daemonset) {
            spec["nodeSelector"] = json!({"karpenter.sh/nodepool": format!("pool-{pool}")});
        }
        if let Some(rank) = self.agent_rank() {
            spec["priorityClassName"] = format!("class-{rank}").into();
        }
        json!({"metadata": {"labels": {"app": format!("agent-{daemonset}")}}, "spec": spec})
    }
}

impl Cluster for Unfriendly {
    fn nodes(&self) -> usize {
        self.nodes
    }

    fn slots(&self) -> usize {
        self.shape.pods + self.shape.queued
    }

    fn others(&self) -> Vec<Value> {
        let mut objects = Vec::new();
        self.add_policies(&mut objects);
        for index in 0..self.shape.daemonsets() {
            self.add_daemonset(&mut objects, index);
        }
        objects
    }

    fn write_node(&self, out: &mut String, index: usize, version: u64) {
        let (shape, name) = (&self.shape, node_name(index));
        let millicores = pods::requested_millicores(shape, index) + FREE_MILLICORES;
        let room = json!({"cpu": format!("{millicores}m"), "memory": "256Gi", "pods": POD_CAPACITY.to_string()});
        let mut node = object("v1", "Node", "", &name);
        node["metadata"]["resourceVersion"] = version.to_string().into();
        node["metadata"]["labels"] = json!({
            "kubernetes.io/hostname": name,
            "kubernetes.io/os": "linux",
            "karpenter.sh/nodepool": format!("pool-{}", index % shape.pools),
            "node.kubernetes.io/instance-type": format!("type-{}", index / shape.pools % shape.instance_types),
        });
        node["spec"] = json!({});
        node["status"] = json!({
            "capacity": room,
            "allocatable": room,
            "nodeInfo": {"kubeletVersion": "v1.34.3"},
            "conditions": [{"type": "Ready", "status": "True", "lastTransitionTime": LONG_AGO}],
        });
        out.push_str(&node.to_string());
    }

    fn write_pod(&self, out: &mut String, pod: PodId, host: usize, phase: Phase, version: u64) {
        pods::write(out, self, pod, &node_name(host), phase, version);
    }
}

/// The namespace is empty for a cluster-scoped kind.
fn object(api_version: &str, kind: &str, namespace: &str, name: &str) -> Value {
    let mut metadata =
        json!({"name": name, "uid": format!("{kind}/{namespace}/{name}"), "creationTimestamp": LONG_AGO});
    if !namespace.is_empty() {
        metadata["namespace"] = namespace.into();
    }
    json!({"apiVersion": api_version, "kind": kind, "metadata": metadata})
}

fn quota(namespace: &str) -> Value {
    let hard = json!({"pods": "1000000", "requests.cpu": "100000", "requests.memory": "1000Ti"});
    let mut quota = object("v1", "ResourceQuota", namespace, "quota");
    quota["spec"] = json!({"hard": hard});
    quota["status"] = json!({"hard": hard, "used": {"pods": "20", "requests.cpu": "2", "requests.memory": "2Gi"}});
    quota
}

fn limit_range(namespace: &str) -> Value {
    let mut range = object("v1", "LimitRange", namespace, "defaults");
    range["spec"] = json!({"limits": [{"type": "Container", "defaultRequest": {"cpu": "10m"}}]});
    range
}

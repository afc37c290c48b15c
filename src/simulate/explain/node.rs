//! What is wrong on one node, and the arithmetic behind its headroom.

use std::cmp::Reverse;

use serde::Serialize;

use super::causes;
use crate::{
    history::AnalysisMemory,
    model::*,
    predict::{Inputs, Judge, NodeVerdict},
    report::{
        absence::{PodFilters, absences},
        growth,
        health::why_unhealthy,
        network::nodes_without_network,
        node_headroom,
    },
};

#[derive(Debug, Serialize)]
pub struct NodeExplanation {
    pub node: Text,
    pub nodepool: Text,
    pub state: NodeState,
    pub ready: bool,
    /// The kubelet reports the node NotReady because its network plugin is not ready.
    pub lacks_network: bool,
    /// The network agents that do not work here, if the node lacks its network. Only a single one is a certain cause.
    pub network_suspects: Vec<Key>,
    /// DaemonSets' pods that have started here and are not Ready.
    pub not_working: Vec<FailingPod>,
    /// DaemonSets that should have a running pod here, and do not.
    pub not_running: Vec<AbsentDaemonSet>,
    pub taints: Vec<Taint>,
    pub allocatable: Resources,
    /// Largest first.
    pub pods: Vec<BoundPod>,
    /// `None` if the node holds a pod that could not be read.
    pub free: Option<Resources>,
    /// The DaemonSets that are eligible for this node, the worst verdict first.
    pub daemonsets: Vec<DaemonSetVerdict>,
    /// `None` if the node is dead or virtual, or holds a pod that could not be read.
    pub headroom: Option<Resources>,
}

#[derive(Debug, Serialize)]
pub struct FailingPod {
    pub pod: Key,
    /// `None` if the DaemonSet is gone or cannot be decoded.
    pub daemonset: Option<Key>,
    pub reason: Reason,
    pub details: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct AbsentDaemonSet {
    pub daemonset: Key,
    pub reason: Reason,
    pub details: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct BoundPod {
    pub pod: Key,
    pub priority: i32,
    pub terminating: bool,
    pub request: Resources,
}

#[derive(Debug, Serialize)]
pub struct DaemonSetVerdict {
    pub daemonset: Key,
    pub growth: Resources,
    #[serde(flatten)]
    pub next_pod: NodeVerdict,
}

pub fn node(inputs: &Inputs, name: &str) -> Option<NodeExplanation> {
    let index = inputs.index();
    let indexed = index.nodes.iter().find(|indexed| &*indexed.node.name == name)?;
    let (mut daemonsets, mut not_running) = (Vec::new(), Vec::new());
    for ds in inputs.cluster.active_daemonsets() {
        let daemonset = inputs.daemonset(&index, ds);
        let node = &daemonset.nodes[indexed.position];
        if !node.eligible {
            continue;
        }
        let next = inputs.next_pod(&daemonset);
        let judge = Judge::new(inputs, &index, &daemonset, &next);
        let outcome = judge.outcome(node);
        let next_pod = judge.describe(&outcome);
        if !node.is_covered() {
            let (filters, memory) = (&mut PodFilters::new(&index.scheduler), &mut AnalysisMemory::default());
            let all = absences(&judge, filters, memory);
            let here = all.iter().filter(|absence| absence.node.name() == node.name());
            if let Some(absence) = here.min_by_key(|absence| absence.lasting_reason()) {
                let details = causes::of_absence(&judge, absence, filters);
                not_running.push(AbsentDaemonSet {
                    daemonset: ds.key.clone(),
                    reason: absence.lasting_reason(),
                    details,
                });
            }
        }
        daemonsets.push(DaemonSetVerdict {
            daemonset: ds.key.clone(),
            growth: growth(node, next.request_on(node)),
            next_pod,
        });
    }
    daemonsets.sort_by_key(|ds| ds.next_pod.verdict);
    let growth: Resources = daemonsets.iter().map(|ds| &ds.growth).sum();

    let bound_pod = |pod: &Pod| BoundPod {
        pod: pod.key.clone(),
        priority: pod.info.priority,
        terminating: pod.deletion.is_some(),
        request: pod.info.request.clone(),
    };
    let mut pods: Vec<_> = indexed.info.pods.iter().filter(|pod| pod.occupies_node()).map(bound_pod).collect();
    pods.sort_by_key(|pod| Reverse((pod.request.cpu, pod.request.memory)));
    let unready = indexed.info.pods.iter().filter(|pod| pod.is_running() && pod.is_failing_on_its_node());
    let without_network = nodes_without_network(inputs, &index);
    let here = without_network.iter().find(|waiting| waiting.node.position == indexed.position);
    Some(NodeExplanation {
        node: indexed.node.name.clone(),
        nodepool: index.pool_of(indexed).clone(),
        state: indexed.state,
        ready: indexed.node.readiness == Readiness::Ready,
        lacks_network: indexed.node.lacks_network,
        network_suspects: here.iter().flat_map(|waiting| &waiting.suspects).map(|ds| ds.key.clone()).collect(),
        not_working: unready.filter_map(|pod| failing_pod(inputs, pod, indexed.node)).collect(),
        not_running,
        taints: indexed.node.taints.clone(),
        allocatable: indexed.node.allocatable.clone(),
        pods,
        free: if indexed.has_unreadable_pod { None } else { Some(indexed.info.free.clone()) },
        daemonsets,
        headroom: node_headroom(inputs.cluster, &index, indexed, &growth),
    })
}

fn failing_pod(inputs: &Inputs, pod: &Pod, node: &Node) -> Option<FailingPod> {
    let pod = pod.as_daemon_pod()?;
    let daemonset = inputs.cluster.daemonsets.values().find(|ds| pod.owner() == Some(ds.uid));
    let reason = why_unhealthy(pod, inputs)?;
    let details = causes::of_failing_pod(inputs, pod, reason, node);
    Some(FailingPod { pod: pod.key.clone(), daemonset: daemonset.map(|ds| ds.key.clone()), reason, details })
}

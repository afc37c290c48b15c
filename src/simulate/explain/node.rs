//! The arithmetic behind a node's headroom.

use std::cmp::Reverse;

use serde::Serialize;

use crate::{
    history::AnalysisMemory,
    model::*,
    predict::{Inputs, Judge, NodeVerdict},
    report::{
        absence::{Absence, PodFilters, absences},
        growth,
        health::why_unhealthy,
        node_headroom,
    },
};

#[derive(Debug, Serialize)]
pub struct NodeExplanation {
    pub node: Text,
    pub nodepool: Text,
    pub state: NodeState,
    /// It is NotReady for its network plugin.
    pub lacks_network: bool,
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
    /// The eligible ones, worst first.
    pub daemonsets: Vec<DaemonSetVerdict>,
    /// `None` if the node is dead or virtual, or holds a pod that could not be read.
    pub headroom: Option<Resources>,
}

#[derive(Debug, Serialize)]
pub struct FailingPod {
    pub pod: Key,
    pub reason: Reason,
}

#[derive(Debug, Serialize)]
pub struct AbsentDaemonSet {
    pub daemonset: Key,
    pub reason: Reason,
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
            let reason = here.map(Absence::lasting_reason).min();
            not_running.extend(reason.map(|reason| AbsentDaemonSet { daemonset: ds.key.clone(), reason }));
        }
        daemonsets.push(DaemonSetVerdict {
            daemonset: ds.key.clone(),
            growth: growth(node, next.request_on(node)),
            next_pod,
        });
    }
    daemonsets.sort_by_key(|it| it.next_pod.verdict);
    let growth: Resources = daemonsets.iter().map(|it| &it.growth).sum();

    let bound_pod = |pod: &Pod| BoundPod {
        pod: pod.key.clone(),
        priority: pod.info.priority,
        terminating: pod.deletion.is_some(),
        request: pod.info.request.clone(),
    };
    let mut pods: Vec<_> = indexed.info.pods.iter().filter(|pod| pod.occupies_node()).map(bound_pod).collect();
    pods.sort_by_key(|pod| Reverse((pod.request.cpu, pod.request.memory)));
    let unready = indexed.info.pods.iter().filter(|pod| pod.is_running() && pod.is_failing_on_its_node());
    let failing =
        |pod: &Pod| Some(FailingPod { pod: pod.key.clone(), reason: why_unhealthy(pod.as_daemon_pod()?, inputs)? });
    Some(NodeExplanation {
        node: indexed.node.name.clone(),
        nodepool: index.pool_of(indexed).clone(),
        state: indexed.state,
        lacks_network: indexed.node.lacks_network,
        not_working: unready.filter_map(failing).collect(),
        not_running,
        taints: indexed.node.taints.clone(),
        allocatable: indexed.node.allocatable.clone(),
        pods,
        free: if indexed.has_unreadable_pod { None } else { Some(indexed.info.free.clone()) },
        daemonsets,
        headroom: node_headroom(inputs.cluster, &index, indexed, &growth),
    })
}

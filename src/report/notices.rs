//! Finds the notices: things worth knowing that are no reason to alert.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use super::{
    daemonset::DaemonSetReport,
    lately::{count_failed_pods, eviction_loops},
    network::nodes_without_network,
    notice::Notice,
    placement::{held_startup_taints, misscheduled_notices, near_miss_notice},
    pools::{Pool, is_startup_taint},
};
use crate::{
    model::*,
    predict::{ClusterIndex, DaemonSetInfo, Inputs},
};

/// A startup taint counts as forgotten if it is still there this long after the node stopped being new.
const STARTUP_TAINT_TIMEOUT: Duration = Duration::from_secs(600);

pub const AVOID_VIRTUAL_NODES: &str = "Exclude those nodes by required node affinity: eks.amazonaws.com/compute-type \
                                       NotIn [fargate], type NotIn [virtual-kubelet].";

pub fn of_daemonset(inputs: &Inputs, daemonset: &DaemonSetInfo, report: &DaemonSetReport) -> Vec<Notice> {
    let key = &daemonset.key;
    let mut notices = misscheduled_notices(daemonset);
    if report.runs_nowhere.is_some()
        && let Some(text) = near_miss_notice(daemonset)
    {
        notices.push(Notice::new(key, text));
    }
    let mut add = |text: String, topic: &str, extent: String| {
        notices.push(Notice::of_daemonset(key, text, topic.into(), extent));
    };
    let loops = eviction_loops(inputs, daemonset);
    if let Some(most) = loops.values().map(|events| count_failed_pods(events)).max() {
        let nodes = format!("{} ({})", count(loops.len(), "node"), some_of(loops.keys(), 3));
        let text = format!(
            "The kubelet keeps evicting or rejecting its pod on {nodes}: up to {most} times, the last within the hour."
        );
        add(text, "The kubelet keeps evicting or rejecting the pods of these DaemonSets.", nodes);
    }
    for (taint, nodes) in held_startup_taints(daemonset) {
        let nodes = format!("{} ({})", count(nodes.len(), "node"), some_of(nodes, 3));
        let text = format!("Until its pod works there, the startup taint {taint} keeps all workloads off {nodes}.");
        add(text, "Until the pods of these DaemonSets work, startup taints keep all workloads off their nodes.", nodes);
    }
    if report.restarting_pods > 0 {
        let pods = count(report.restarting_pods, "pod");
        let text = format!(
            "It has {pods} that crashed in the last 10 minutes, not for the first time, and became Ready again."
        );
        add(text, "Pods of these DaemonSets crashed in the last 10 minutes, and became Ready again.", pods);
    }
    if let Some(pods) = report.pending.get(&Reason::VirtualNode) {
        let pods = count(*pods, "pod");
        let advice = AVOID_VIRTUAL_NODES;
        let topic = format!("These DaemonSets have pods for virtual nodes, where they can never run. {advice}");
        add(format!("It has {pods} for virtual nodes, where no DaemonSet pod can run. {advice}"), &topic, pods);
    }
    if daemonset.strategy.surges()
        && let Some(port) = daemonset.template.spec.ports.first()
    {
        let text = format!("It has maxSurge and host port {port}, so a new pod cannot start beside a Ready old one.");
        let topic = "These DaemonSets have maxSurge and a host port, so a new pod cannot start beside a Ready old one.";
        add(text, topic, format!("port {port}"));
    }
    if report.outranked_nodes > 0 {
        let (nodes, priority) = (count(report.outranked_nodes, "node"), report.priority);
        let text = format!("Workloads on {nodes} outrank its priority of {priority}, so they may evict its pod.");
        add(text, "Workloads have a higher priority than these DaemonSets, so they may evict their pods.", nodes);
    }
    notices
}

/// Returns the warnings about the next pod that `explain` shows. `report` lists the same under "Worth changing".
pub fn of_next_pod(report: &DaemonSetReport) -> Vec<String> {
    let on = |nodes: usize| (nodes > 0).then(|| count(nodes, "node"));
    let all = [
        on(report.nodes(Verdict::Preempts)).map(|nodes| format!("Its next pod would evict other pods on {nodes}.")),
        on(report.nodes(Verdict::Unknown))
            .map(|nodes| format!("Whether its next pod would start is not known for {nodes}.")),
    ];
    all.into_iter().flatten().collect()
}

pub(super) fn of_cluster(inputs: &Inputs, index: &ClusterIndex, pools: &[Pool]) -> Vec<Notice> {
    let mut notices = unreadable_objects(inputs.cluster);
    notices.extend(left_cordoned(inputs.cluster));
    for template in inputs.cluster.pool_templates.values() {
        if let Err(error) = &template.spec {
            let subject = format!("NodePoolTemplate {}", template.key);
            notices.push(Notice::new(subject, format!("Not in use: {error}")));
        }
    }
    notices.extend(unexplained_lack_of_network(inputs, index));
    notices.extend(forgotten_startup_taints(inputs, index));
    notices.extend(unknown_to_karpenter(pools));
    notices.extend(port_conflicts(pools));
    notices
}

fn unreadable_objects(cluster: &Cluster) -> Vec<Notice> {
    let of_kind = |kind: &Kind| {
        let first = cluster.unreadable_of(*kind).next()?;
        Some(Notice::new(
            format!("{kind} {}", some_of(cluster.unreadable_of(*kind).map(|object| &object.key), 3)),
            format!("Could not be read, so figures that depend on it are withheld: {}", first.error),
        ))
    };
    Kind::ALL.iter().filter_map(of_kind).collect()
}

fn left_cordoned(cluster: &Cluster) -> Vec<Notice> {
    let mut by_daemonset = BTreeMap::<&Key, Vec<&Text>>::new();
    for node in cluster.nodes().filter(|node| node.cordoned) {
        if let Some(daemonset) = &node.cordoned_for {
            by_daemonset.entry(daemonset).or_default().push(&node.name);
        }
    }
    let notice = |(daemonset, nodes)| {
        Notice::new(
            some_of(nodes, 10),
            format!(
                "Cordoned by make-room for {daemonset}. If that is no longer running, run the same command again, \
                 which lifts the cordon."
            ),
        )
    };
    by_daemonset.into_iter().map(notice).collect()
}

fn unexplained_lack_of_network(inputs: &Inputs, index: &ClusterIndex) -> Vec<Notice> {
    let mut nodes_by_suspects = BTreeMap::<Vec<&Key>, Vec<&Text>>::new();
    for waiting in nodes_without_network(inputs, index).into_iter().filter(|waiting| waiting.suspects.len() != 1) {
        let suspects = waiting.suspects.iter().map(|ds| &ds.key).collect();
        nodes_by_suspects.entry(suspects).or_default().push(&waiting.node.node.name);
    }
    let notice = |(suspects, nodes): (Vec<&Key>, Vec<&Text>)| {
        let cause = if suspects.is_empty() {
            "No DaemonSet that mounts the CNI folders is failing there".into()
        } else {
            format!("Any of {} may be the cause", all_of(suspects))
        };
        Notice::new(some_of(nodes, 3), format!("NotReady, because the network plugin is not ready. {cause}."))
    };
    nodes_by_suspects.into_iter().map(notice).collect()
}

fn forgotten_startup_taints(Inputs { cluster, settings, clock, .. }: &Inputs, index: &ClusterIndex) -> Vec<Notice> {
    let mut nodes_by_taint = BTreeMap::<_, Vec<_>>::new();
    for indexed in index.nodes.iter().filter(|node| node.state == NodeState::Healthy) {
        let node = indexed.node;
        for taint in &node.taints {
            if is_startup_taint(taint, cluster.karpenter_pools.named(index.pool_of(indexed)))
                && clock.has_passed(node.settles_at(clock.now, settings.node_grace) + STARTUP_TAINT_TIMEOUT)
            {
                nodes_by_taint.entry(taint).or_default().push(&node.name);
            }
        }
    }
    let notice = |(taint, nodes)| {
        Notice::new(
            some_of(nodes, 3),
            format!("The startup taint {taint} was never removed, and keeps other DaemonSets away."),
        )
    };
    nodes_by_taint.into_iter().map(notice).collect()
}

fn port_conflicts(pools: &[Pool]) -> Vec<Notice> {
    let mut pools_by_conflict = BTreeMap::<_, BTreeSet<&Text>>::new();
    for pool in pools {
        for conflict in &pool.port_conflicts {
            pools_by_conflict.entry((&conflict.daemonsets, &conflict.port)).or_default().insert(&pool.nodepool);
        }
    }
    let notice = |((daemonsets, port), pools)| {
        Notice::new(
            all_of(daemonsets),
            format!("Both want host port {port}, so a new node of {} runs only one of them.", some_of(pools, 3)),
        )
    };
    pools_by_conflict.into_iter().map(notice).collect()
}

fn unknown_to_karpenter(pools: &[Pool]) -> Vec<Notice> {
    let (mut notices, mut reported) = (Vec::new(), HashSet::default());
    for pool in pools {
        for share in pool.daemonsets.iter().filter(|share| !share.undeclared_labels.is_empty()) {
            if reported.insert((&pool.nodepool, &share.daemonset, &share.undeclared_labels)) {
                let (name, labels) = (&pool.nodepool, all_of(&share.undeclared_labels));
                let text = format!(
                    "Karpenter does not count it when it sizes nodes of NodePool {name}, which does not declare the label \
                     {labels}. New nodes may be too small."
                );
                let topic = format!(
                    "Karpenter does not count these DaemonSets when it sizes nodes, because the NodePool does not declare \
                     the label {labels}. New nodes may be too small."
                );
                notices.push(Notice::of_daemonset(&share.daemonset, text, topic, format!("NodePool {name}")));
            }
        }
    }
    notices
}

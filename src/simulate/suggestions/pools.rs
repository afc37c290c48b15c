//! Suggestions for node pools in which DaemonSets take too much of each node.

use super::suggestion::Suggestion;
use crate::{
    model::*,
    predict::{ClusterIndex, Inputs},
    report::{
        TOO_LARGE_SHARE, Topic,
        pools::{self, DaemonSetSize, Pool, accelerators},
    },
};

/// CPU or memory, whichever DaemonSets take the larger share of.
fn scarcer_resource(pool: &Pool) -> &'static str {
    if pool.share(CPU) >= pool.share(MEMORY) { CPU } else { MEMORY }
}

/// Such as "59% of the CPU".
fn share_in_words(pool: &Pool) -> String {
    let name = if scarcer_resource(pool) == CPU { "CPU" } else { "memory" };
    format!("{:.0}% of the {name}", 100.0 * pool.largest_share().unwrap_or_default())
}

fn name_of(pool: &Pool) -> String {
    match (&*pool.nodepool, &*pool.instance_type) {
        ("none", "unknown") => "the nodes without a pool label".into(),
        (name, "unknown") => format!("the nodes of the pool {name}"),
        (name, instance_type) => format!("the {instance_type} nodes of the pool {name}"),
    }
}

/// One suggestion for all the `pools` that would never scale down, since one flag of Cluster Autoscaler covers them
/// all. A second flag is needed if static pods alone exceed `threshold`.
pub(super) fn ignore_daemonsets(pools: &[&Pool], threshold: f64) -> Suggestion {
    let nodes = count(pools.iter().map(|pool| pool.nodes).sum(), "node");
    let idle: usize = pools.iter().map(|pool| pool.idle_nodes).sum();
    let share = |pool: &&Pool| format!("{} on {}", share_in_words(pool), name_of(pool));
    let has_large_static_pods = |pool: &&Pool| {
        [CPU, MEMORY].into_iter().any(|resource| {
            let (static_pods, room) =
                (pool.static_pods.get(resource), pool.room.as_ref().map_or(0, |room| room.get(resource)));
            static_pods as f64 > threshold * (static_pods + room) as f64
        })
    };
    let more = if pools.iter().any(has_large_static_pods) { " and --ignore-mirror-pods-utilization" } else { "" };
    let words = [
        format!("{nodes} would never scale down"),
        format!(
            "DaemonSets and static pods alone request {}. By default, Cluster Autoscaler keeps a node that is so full, \
             even an empty one. Nodes that run nothing else now: {idle}.",
            some_of(pools.iter().map(share), 3)
        ),
        format!(
            "Run Cluster Autoscaler with --ignore-daemonsets-utilization{more}. If your provider offers no such setting, \
             use larger nodes. We cannot see its flags, so once it is set, or if no Cluster Autoscaler runs, pass \
             --scale-down-threshold 1 to this program."
        ),
        "It can then remove a node that runs no workload, unless the pool's minimum size or an annotation keeps it."
            .into(),
    ];
    let nodepool = pools.first().filter(|_| pools.len() == 1).map(|pool| pool.nodepool.clone());
    Suggestion { nodepool, ..Suggestion::new(Topic::NeverScalesDown, words) }
}

/// Whether the instance type of `other` could replace that of `pool`. It must have the same platform and accelerators,
/// and 0.9 to 5 times the CPU and memory, of which the agents of `pool` would take less than [`TOO_LARGE_SHARE`].
fn would_suit(pool: &Pool, other: &Pool) -> bool {
    let (Some(own), Some(size)) = (&pool.allocatable, &other.allocatable) else { return false };
    let is_same_platform =
        ["kubernetes.io/arch", "kubernetes.io/os"].iter().all(|key| pool.labels.get(key) == other.labels.get(key));
    let is_larger = [CPU, MEMORY].into_iter().all(|resource| {
        let (own, size) = (own.get(resource) as f64, size.get(resource) as f64);
        (0.9 * own..=5.0 * own).contains(&size) && (pool.overhead.get(resource) as f64) < TOO_LARGE_SHARE * size
    });
    is_larger && is_same_platform && accelerators(own) == accelerators(size) && other.instance_type != "unknown"
}

/// Suggests the smallest suitable instance type among the `known` pools, or else a type of two or four times the size.
pub(super) fn larger_nodes(inputs: &Inputs, index: &ClusterIndex, pool: &Pool, known: &[Pool]) -> Suggestion {
    let (own, resource) = (pool.allocatable.clone().unwrap_or_default(), scarcer_resource(pool));
    let suitable = known.iter().filter(|other| would_suit(pool, other));
    let sizes = suitable.filter_map(|other| Some((other, other.allocatable.as_ref()?)));
    let (name, size) = match sizes.min_by_key(|(_, size)| (size.get(resource), size.cpu, size.memory)) {
        Some((other, size)) => (format!("{}, the next larger type in this cluster", other.instance_type), size.clone()),
        None => {
            let (factor, words) =
                if pool.largest_share() < Some(2.0 * TOO_LARGE_SHARE) { (2, "twice") } else { (4, "four times") };
            let size = Resources::new(own.cpu.saturating_mul(factor), own.memory.saturating_mul(factor), 0);
            (format!("a type of {words} the size"), size)
        }
    };
    let size = Resources::new(size.cpu, size.memory, 0);
    let tried = pools::with_size(inputs, index, &DaemonSetSize::of_all(inputs, index), &pool.nodepool, &size);
    let tried = tried.as_ref().unwrap_or(pool);
    let room = |pool: &Pool| pool.room.as_ref().map_or(0, |room| room.get(resource)).max(1) as u64;
    let needed = (room(pool).saturating_mul(pool.nodes as u64)).div_ceil(room(tried)) as usize;
    let words = [
        format!("Agents take much of {}", name_of(pool)),
        format!(
            "DaemonSets and static pods request {} on each of {}.",
            share_in_words(pool),
            count(pool.nodes, "node")
        ),
        format!("Use {name}."),
        format!(
            "They would take {} there, and {} would leave workloads at least as much room.",
            share_in_words(tried),
            count(needed.max(pool.nodes.min(2)), "node")
        ),
    ];
    Suggestion { nodepool: Some(pool.nodepool.clone()), ..Suggestion::new(Topic::SmallNodes, words) }
}

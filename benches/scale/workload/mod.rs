//! The benchmark's cluster. It is a function of the node count alone, so the real API server and the replay server
//! hold the same one.
//!
//! Every node has 30 pods: 10 of DaemonSets that run everywhere, one of its pool's DaemonSet, and 19 of applications.

mod managed_fields;
mod nodes;
mod owners;
mod pods;

use serde_json::{Value, json};

pub use managed_fields::with_managed_fields;
pub use nodes::node_name;
pub use owners::{Owner, controller_revision};
pub use pods::PodId;

pub const POOLS: usize = 20;
pub const PODS_PER_NODE: usize = 30;
const EVERYWHERE: usize = 10;
pub const DAEMONSETS: usize = EVERYWHERE + POOLS;
/// The first of a node's slots that holds an application's pod.
pub const FIRST_APP_SLOT: usize = EVERYWHERE + 1;
const APP_SLOTS: usize = PODS_PER_NODE - FIRST_APP_SLOT;
const REPLICAS: usize = 50;
const TEAMS: usize = 60;
const ALLOCATABLE_MILLICORES: u64 = 15_890;
/// When everything was created and became ready.
const LONG_AGO: &str = "2025-01-06T09:00:00Z";

pub struct Workload {
    pub nodes: usize,
    /// The DaemonSets, then the applications.
    pub owners: Vec<Owner>,
    /// For each node and slot, an index into `owners`.
    placement: Vec<[usize; PODS_PER_NODE]>,
}

impl Workload {
    pub fn new(nodes: usize) -> Self {
        let apps_per_slot = nodes.div_ceil(REPLICAS);
        let apps = (0..apps_per_slot * APP_SLOTS).map(Owner::application);
        let owners: Vec<_> = (0..DAEMONSETS).map(Owner::daemonset).chain(apps).collect();
        // Draws are repeated until they fit, which leaves many nodes nearly full, as bin-packing does.
        let place = |node: usize| {
            let draw = |attempt: usize| {
                std::array::from_fn(|slot| match slot {
                    ..EVERYWHERE => slot,
                    EVERYWHERE => EVERYWHERE + node % POOLS,
                    _ => {
                        let first = DAEMONSETS + (slot - FIRST_APP_SLOT) * apps_per_slot;
                        first + hash(&[node, slot, attempt]) % apps_per_slot
                    }
                })
            };
            let fits = |slots: &[usize; PODS_PER_NODE]| {
                slots.iter().map(|&owner| owners[owner].millicores).sum::<u64>() <= ALLOCATABLE_MILLICORES
            };
            (0..1000).map(draw).find(fits).expect("a draw that fits")
        };
        let placement = (0..nodes).map(place).collect();
        Self { nodes, owners, placement }
    }

    /// The index in `owners` of the pod's owner.
    pub fn owner_index(&self, pod: PodId) -> usize {
        self.placement[pod.node][pod.slot]
    }

    pub fn daemonsets(&self) -> impl Iterator<Item = Value> {
        self.owners[..DAEMONSETS].iter().map(|owner| owner.daemonset_object(self.nodes))
    }

    pub fn node(&self, node: usize) -> Value {
        nodes::node(node, node % POOLS)
    }

    /// Namespaces, PriorityClasses, LimitRanges and PodDisruptionBudgets, in an order in which they can be created.
    pub fn policies(&self) -> Vec<Value> {
        let teams = (0..TEAMS).map(|team| format!("team-{team}"));
        let namespaces = teams
            .clone()
            .chain(["agents".to_owned()])
            .map(|name| json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}));
        let classes = owners::PRIORITY_CLASSES.iter().map(|(name, value)| {
            json!({
                "apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": name},
                "value": value, "preemptionPolicy": "PreemptLowerPriority",
            })
        });
        let limit_ranges = teams.step_by(4).map(|namespace| {
            json!({
                "apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "defaults", "namespace": namespace},
                "spec": {"limits": [{"type": "Container", "defaultRequest": {"cpu": "100m", "memory": "128Mi"}}]},
            })
        });
        let budgets = self.owners[DAEMONSETS..].iter().step_by(5).map(|app| {
            json!({
                "apiVersion": "policy/v1", "kind": "PodDisruptionBudget",
                "metadata": {"name": app.name, "namespace": app.namespace},
                "spec": {"maxUnavailable": 1, "selector": app.selector()},
            })
        });
        namespaces.chain(classes).chain(limit_ranges).chain(budgets).collect()
    }
}

/// Our own mixer, because kept etcd data must still match after a dependency changes its generator.
pub fn hash(parts: &[usize]) -> usize {
    let mix = |state: u64, &part: &usize| {
        let state = (state ^ part as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        (state ^ (state >> 32)).wrapping_mul(0xd6e8_feb8_6659_fd93).rotate_left(29)
    };
    parts.iter().fold(0x1234_5678_9abc_def1, mix) as usize
}

fn uid(parts: &[usize]) -> String {
    let high = hash(parts);
    let hex = format!("{high:016x}{:016x}", hash(&[high]));
    format!("{}-{}-{}-{}-{}", &hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..])
}

//! The shapes of cluster that cost an analysis the most.

/// In every shape the nodes are packed: each has 100m CPU free, whatever it holds.
#[derive(Clone, Copy)]
pub struct Shape {
    pub name: &'static str,
    pub about: &'static str,
    /// On each node, DaemonSets' included.
    pub pods: usize,
    /// Unscheduled application pods for each node.
    pub queued: usize,
    /// DaemonSets on every node.
    pub everywhere: usize,
    /// Further DaemonSets, each on one pool.
    pub on_one_pool: usize,
    pub rollout: Rollout,
    /// PodDisruptionBudgets, spread over the namespaces.
    pub budgets: usize,
    pub namespaces: usize,
    /// Each namespace has a ResourceQuota and a LimitRange.
    pub quotas: bool,
    pub priority_classes: usize,
    pub pools: usize,
    /// In each pool.
    pub instance_types: usize,
    /// Each application pod has its own labels and requests.
    pub unique: bool,
    /// Each application pod has its own required anti-affinity.
    pub anti_affinity: bool,
    /// An analysis may take only a few times as long as one of `dense`.
    pub compared_with_dense: bool,
    /// Direct alerting is timed.
    pub alerting: bool,
}

/// What becomes of the first three DaemonSets, if their new template asks for more than any node has free.
#[derive(Clone, Copy, PartialEq)]
pub enum Rollout {
    /// There is no new template.
    None,
    /// They outrank nothing, and their new pods have been Pending for an hour.
    Blocked,
    /// They outrank every application, and their old pods still run.
    Preempts,
}

impl Shape {
    pub fn daemonsets(&self) -> usize {
        self.everywhere + self.on_one_pool
    }

    /// Whether the DaemonSet has the larger new template.
    pub fn has_grown(&self, daemonset: usize) -> bool {
        self.rollout != Rollout::None && daemonset < 3
    }

    pub fn is_blocked(&self, daemonset: usize) -> bool {
        self.rollout == Rollout::Blocked && self.has_grown(daemonset)
    }

    /// `None` if the DaemonSet runs everywhere.
    pub fn pool_of(&self, daemonset: usize) -> Option<usize> {
        Some(daemonset.checked_sub(self.everywhere)? % self.pools)
    }

    /// The DaemonSet whose pod is in a slot of the node. Applications have the slots after the DaemonSets'.
    pub fn daemonset_in(&self, node: usize, slot: usize) -> Option<usize> {
        if slot < self.everywhere {
            return Some(slot);
        }
        let daemonset = self.everywhere + (slot - self.everywhere) * self.pools + node % self.pools;
        (daemonset < self.daemonsets()).then_some(daemonset)
    }
}

const PLAIN: Shape = Shape {
    name: "",
    about: "",
    pods: 30,
    queued: 0,
    everywhere: 10,
    on_one_pool: 0,
    rollout: Rollout::None,
    budgets: 0,
    namespaces: 20,
    quotas: false,
    priority_classes: 3,
    pools: 20,
    instance_types: 1,
    unique: false,
    anti_affinity: false,
    compared_with_dense: false,
    alerting: false,
};
const INCIDENT: Shape = Shape { pods: 110, budgets: 500, priority_classes: 30, compared_with_dense: true, ..PLAIN };

pub const DENSE: Shape = Shape { name: "dense", about: "everything fits, with 110 pods a node", pods: 110, ..PLAIN };

pub const SHAPES: [Shape; 12] = [
    DENSE,
    Shape {
        name: "blocked",
        about: "3 DaemonSets are Pending on every node, with 110 pods a node",
        rollout: Rollout::Blocked,
        alerting: true,
        ..INCIDENT
    },
    Shape {
        name: "blocked-1ns",
        about: "as blocked, with 30 pods a node and all 500 PodDisruptionBudgets in one namespace",
        rollout: Rollout::Blocked,
        pods: 30,
        namespaces: 1,
        compared_with_dense: false,
        ..INCIDENT
    },
    Shape {
        name: "blocked-equal",
        about: "as blocked, with one priority for all pods, so that any of them may be evicted",
        rollout: Rollout::Blocked,
        priority_classes: 2,
        ..INCIDENT
    },
    Shape {
        name: "blocked-unique",
        about: "as blocked-equal, with 30 pods a node of which no two share labels or requests",
        rollout: Rollout::Blocked,
        priority_classes: 2,
        pods: 30,
        unique: true,
        compared_with_dense: false,
        ..INCIDENT
    },
    Shape {
        name: "preempt",
        about: "3 DaemonSets must preempt on every node, with 110 pods a node",
        rollout: Rollout::Preempts,
        ..INCIDENT
    },
    Shape {
        name: "preempt-1ns",
        about: "as preempt, with all 500 PodDisruptionBudgets in one namespace",
        rollout: Rollout::Preempts,
        namespaces: 1,
        ..INCIDENT
    },
    Shape {
        name: "anti-affinity",
        about: "every application pod has its own required anti-affinity",
        unique: true,
        anti_affinity: true,
        on_one_pool: 20,
        ..PLAIN
    },
    Shape { name: "unique", about: "no two application pods share labels or requests", unique: true, ..PLAIN },
    Shape {
        name: "quotas",
        about: "5,000 namespaces with quotas and LimitRanges",
        namespaces: 5000,
        quotas: true,
        ..PLAIN
    },
    Shape { name: "queue", about: "two distinct unscheduled pods for each node", unique: true, queued: 2, ..PLAIN },
    Shape {
        name: "many-daemonsets",
        about: "310 DaemonSets and 500 pairs of pool and instance type",
        pods: 45,
        everywhere: 30,
        on_one_pool: 280,
        pools: 50,
        instance_types: 10,
        ..PLAIN
    },
];

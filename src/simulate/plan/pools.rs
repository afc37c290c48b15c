//! Works out how a plan changes the new nodes of each node pool.

use serde::Serialize;

use crate::{
    model::*,
    report::pools::{Pool, PortConflict},
};

/// A new node of one pool and instance type, before and after the plan.
#[derive(Debug, Serialize)]
pub struct PoolEffect {
    pub nodepool: Text,
    pub instance_type: Text,
    pub source: TemplateSource,
    /// The manifests include this pool's NodePool or NodePoolTemplate.
    pub is_planned: bool,
    pub is_new: bool,
    pub overhead_before: Resources,
    pub overhead: Resources,
    /// These three are `None` where the nodes' size is not known.
    pub room_before: Option<Resources>,
    pub room: Option<Resources>,
    pub fits: Option<bool>,
    /// The resources that a new node would be short of. `None` if it is large enough, or was too small before as well.
    pub newly_lacks: Option<String>,
    /// The change takes the overhead past the utilization at which Cluster Autoscaler keeps a node.
    pub stops_scaling_down: bool,
    pub gains: Vec<Key>,
    /// The DaemonSets that are not deleted, but would stop getting a pod on the pool's new nodes.
    pub loses: Vec<Key>,
    pub new_port_conflicts: Vec<PortConflict>,
}

impl PoolEffect {
    /// Whether some DaemonSet's pod would newly stay Pending on a new node.
    pub fn strands_a_pod(&self) -> bool {
        self.newly_lacks.is_some() || !self.new_port_conflicts.is_empty()
    }
}

pub(super) fn effects(before: &[Pool], after: &[Pool], planned: &[Text], deleted: &[Key]) -> Vec<PoolEffect> {
    let only_in = |one: &Pool, other: Option<&Pool>| -> Vec<Key> {
        let is_in_other =
            |key: &Key| other.is_some_and(|pool| pool.daemonsets.iter().any(|share| share.daemonset == *key));
        let keys = one.daemonsets.iter().map(|share| &share.daemonset);
        keys.filter(|key| !is_in_other(key) && !deleted.contains(key)).cloned().collect()
    };
    let effect = |pool: &Pool| {
        let was = before.iter().find(|old| old.nodepool == pool.nodepool && old.instance_type == pool.instance_type);
        let is_new = |conflict: &&PortConflict| {
            let is_same = |old: &PortConflict| old.daemonsets.iter().all(|key| conflict.daemonsets.contains(key));
            was.is_none_or(|old| !old.port_conflicts.iter().any(is_same))
        };
        PoolEffect {
            nodepool: pool.nodepool.clone(),
            instance_type: pool.instance_type.clone(),
            source: pool.source,
            is_planned: planned.contains(&pool.nodepool),
            is_new: was.is_none(),
            overhead_before: was.unwrap_or(pool).overhead.clone(),
            overhead: pool.overhead.clone(),
            room_before: was.unwrap_or(pool).room.clone(),
            room: pool.room.clone(),
            fits: pool.fits,
            newly_lacks: Some(pool.lacking()).filter(|_| pool.is_too_small() && !was.is_some_and(Pool::is_too_small)),
            stops_scaling_down: pool.is_never_scaled_down && !was.is_some_and(|old| old.is_never_scaled_down),
            gains: only_in(pool, was),
            loses: was.map(|old| only_in(old, Some(pool))).unwrap_or_default(),
            new_port_conflicts: pool.port_conflicts.iter().filter(is_new).cloned().collect(),
        }
    };
    after.iter().map(effect).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use crate::{
        simulate::plan::{self, Changes, Harm},
        testing::*,
    };

    fn node_pool(labels: &str, taints: Value) -> Value {
        let template = json!({"metadata": {"labels": pairs(labels)}, "spec": {"taints": taints}});
        object(("karpenter.sh/v1", "NodePool"), "main", json!({"spec": {"template": template}}))
    }

    #[test]
    fn a_node_pools_labels_and_taints_gain_and_lose_daemonsets() {
        let cluster = cluster([
            node_pool("team=a", json!([])),
            node("a").labels("karpenter.sh/nodepool=main,team=a"),
            daemonset("all", "cpu=100m"),
            daemonset("team-a", "cpu=100m").on("team=a"),
            daemonset("gpu", "cpu=5").on("gpu=yes"),
        ]);
        let tainted = json!([{"key": "dedicated", "effect": "NoSchedule"}]);
        for (pool, gains, loses, harms) in [
            (node_pool("team=a", json!([])), vec![], vec![], vec![]),
            (node_pool("", json!([])), vec![], vec![key("team-a")], vec![Harm::Removes]),
            (node_pool("team=a,gpu=yes", json!([])), vec![key("gpu")], vec![], vec![Harm::Blocked]),
            (node_pool("team=a", tainted), vec![], vec![key("all"), key("team-a")], vec![Harm::Removes]),
        ] {
            let changes = Changes { policies: vec![decoded(pool.clone())], ..Changes::default() };
            let plan = with_inputs(&cluster, |inputs| plan::plan(inputs, changes));
            assert_eq!(
                (&plan.nodepools[0].gains, &plan.nodepools[0].loses, plan.harms()),
                (&gains, &loses, harms),
                "{pool}"
            );
        }
    }
}

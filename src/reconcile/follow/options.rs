//! The options of `make-room --follow`.

use crate::{
    model::*,
    reconcile::options::RunOptions,
    simulate::room::{EvictionPolicy, Unattended},
};

/// The values of `app.kubernetes.io/name` on the exporter's pods and on the follower's own.
const OWN_NAMES: [&str; 2] = ["daemonset-exporter", "daemonset-exporter-make-room"];

#[derive(Clone)]
pub struct FollowOptions {
    pub patterns: Vec<KeyPattern>,
    /// The most evictions from one node within an hour.
    pub per_node: usize,
    /// The most evictions from all nodes together within an hour.
    pub per_hour: usize,
    /// The follower writes nothing, and only logs what it would do.
    pub is_dry_run: bool,
    /// The options for the follower's runs, before [`FollowOptions::policy`] adds the limits.
    pub run: RunOptions,
}

impl FollowOptions {
    pub fn covers(&self, daemonset: &Key) -> bool {
        self.patterns.iter().any(|pattern| pattern.matches(daemonset))
    }

    /// The eviction policy for a run, which spares our own pods and allows only what is left of the hourly limits.
    /// `evicted_from` counts the evictions of the last hour by node.
    pub fn policy(&self, evicted_from: HashMap<Text, usize>) -> EvictionPolicy {
        let mut policy = self.run.make_room.clone().unwrap_or_default();
        let values = OWN_NAMES.map(Text::from).into();
        let is_own = Requirement { key: "app.kubernetes.io/name".into(), operator: Operator::In, values };
        policy.excluded_pods.push(Selector(vec![is_own]));
        policy.max_evictions = Some(self.per_hour.saturating_sub(evicted_from.values().sum()));
        policy.unattended = Some(Unattended { per_node: self.per_node, evicted_from });
        policy
    }
}

//! Adds up what DaemonSets' pods request on the present nodes, by pool and for the whole cluster.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::{
    model::*,
    predict::{ClusterIndex, DaemonSetInfo},
};

/// How many DaemonSets are listed in [`Total::largest`].
const LARGEST: usize = 3;

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Totals {
    pub cluster: Total,
    pub nodepools: BTreeMap<Text, Total>,
}

/// Sums of CPU, memory and pod slots over the nodes that are neither dead nor virtual.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Total {
    pub nodes: usize,
    pub allocatable: Resources,
    pub requested: Resources,
    /// The few DaemonSets that take the largest share of CPU or memory.
    pub largest: Vec<DaemonSetTotal>,
}

/// One DaemonSet, and what its pods request in total.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct DaemonSetTotal {
    pub daemonset: Key,
    pub requested: Resources,
}

/// Builds the [`Totals`], one DaemonSet at a time.
pub(super) struct Tally {
    cluster: Total,
    /// The totals of each pool, in the order of [`ClusterIndex::pools`].
    pools: Vec<Total>,
}

fn add(total: &mut Resources, more: &Resources) {
    total.merge_listed(more, i64::saturating_add);
}

impl Tally {
    pub fn new(index: &ClusterIndex) -> Tally {
        let mut tally = Tally { cluster: Total::default(), pools: vec![Total::default(); index.pools.len()] };
        for node in index.nodes.iter().filter(|node| node.state.can_run_pods()) {
            for total in [&mut tally.cluster, &mut tally.pools[node.pool]] {
                total.nodes += 1;
                add(&mut total.allocatable, &node.node.allocatable);
            }
        }
        tally
    }

    pub fn add(&mut self, daemonset: &DaemonSetInfo) {
        let mut by_pool = vec![Resources::default(); self.pools.len()];
        for node in daemonset.nodes.iter().filter(|node| node.state.can_run_pods()) {
            for pod in node.own_pods.iter().filter(|pod| pod.occupies_node()) {
                add(&mut by_pool[node.pool], &pod.info.request);
            }
        }
        self.cluster.add(&daemonset.key, by_pool.iter().sum());
        for (total, requested) in self.pools.iter_mut().zip(by_pool) {
            total.add(&daemonset.key, requested);
        }
    }

    pub fn finish(self, index: &ClusterIndex) -> Totals {
        let pools = index.pools.iter().cloned().zip(self.pools);
        Totals { cluster: self.cluster, nodepools: pools.filter(|(_, total)| total.nodes > 0).collect() }
    }
}

impl Total {
    pub fn share(&self, requested: &Resources, resource: &str) -> f64 {
        requested.get(resource) as f64 / self.allocatable.get(resource).max(1) as f64
    }

    pub fn largest_share(&self, requested: &Resources) -> f64 {
        self.share(requested, CPU).max(self.share(requested, MEMORY))
    }

    fn add(&mut self, daemonset: &Key, requested: Resources) {
        add(&mut self.requested, &requested);
        let share = self.largest_share(&requested);
        if share > 0.0 {
            let place = self.largest.partition_point(|other| self.largest_share(&other.requested) >= share);
            self.largest.insert(place, DaemonSetTotal { daemonset: daemonset.clone(), requested });
            self.largest.truncate(LARGEST);
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::*;

    #[test]
    fn bound_pods_are_added_up_by_pool_with_the_largest_share_first() {
        let (cpu, memory) = (daemonset("cpu", "cpu=1"), daemonset("memory", "memory=4Gi"));
        let pods = [running(&cpu, "a"), running(&cpu, "b"), running(&memory, "a"), pending(&memory, "b")];
        let nodes = [node("a").labels("agentpool=one"), node("b").labels("agentpool=two")];
        let totals = analyze(nodes.into_iter().chain(pods).chain([cpu, memory])).totals;
        assert_eq!(totals.cluster.requested.to_string(), "2000m CPU, 4096Mi memory, 3 pod slots");
        assert_eq!(
            Vec::from_iter(totals.nodepools["one"].largest.iter().map(|share| &share.daemonset.name)),
            ["memory", "cpu"]
        );
        assert_eq!(totals.nodepools["two"].largest_share(&totals.nodepools["two"].requested), 0.25);
    }
}

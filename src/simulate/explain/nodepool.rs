//! What a pool's new node holds, beside what autoscalers would expect.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::{
    history::AnalysisMemory,
    model::*,
    predict::{ClusterIndex, Inputs},
    report::pools::{self, AutoscalerEstimate, DaemonSetSize, Pool},
};

#[derive(Debug, Serialize)]
pub struct PoolExplanation {
    #[serde(flatten)]
    pub pool: Pool,
    /// Today's nodes of this type.
    #[serde(skip)]
    pub node_names: Vec<Text>,
    /// The smaller of the shares of CPU and memory that are left for workloads.
    pub share_left: Option<f64>,
    pub estimates: Vec<AutoscalerEstimate>,
    pub workload: Option<WorkloadFit>,
}

#[derive(Debug, Serialize)]
pub struct WorkloadFit {
    pub request: Resources,
    pub fits: bool,
    pub shortfall: Resources,
    /// The autoscalers that would come to the other answer.
    pub mistaken: Vec<&'static str>,
}

pub fn all_pools(inputs: &Inputs, index: &ClusterIndex) -> Vec<Pool> {
    pools::pools(inputs, index, &DaemonSetSize::of_all(inputs, index), &mut AnalysisMemory::default())
}

/// One explanation for each instance type of the pool, the one that leaves workloads the largest share first. With
/// `allocatable`, there is one for a node of that size instead. There is none if there is no such pool.
pub fn nodepool(
    inputs: &Inputs,
    name: &str,
    allocatable: Option<&Resources>,
    workload: Option<&Resources>,
) -> Vec<PoolExplanation> {
    let index = inputs.index();
    let mut types = match allocatable {
        Some(size) => {
            Vec::from_iter(pools::with_size(inputs, &index, &DaemonSetSize::of_all(inputs, &index), name, size))
        }
        None => all_pools(inputs, &index),
    };
    types.retain(|pool| &*pool.nodepool == name);
    types.sort_by(|a, b| a.largest_share().unwrap_or(0.0).total_cmp(&b.largest_share().unwrap_or(0.0)));
    let daemonsets: BTreeMap<_, _> =
        inputs.cluster.active_daemonsets().map(|ds| (&ds.key, inputs.daemonset(&index, ds))).collect();
    let explain = |pool: Pool| {
        let estimates = pools::estimates(inputs.cluster, &pool, &daemonsets);
        let workload = workload.zip(pool.room.as_ref()).map(|(request, room)| workload_fit(request, room, &estimates));
        let share_left = pool.largest_share().map(|taken| 1.0 - taken);
        let of_type = index.nodes.iter().filter(|node| {
            index.pool_of(node) == name
                && node.node.instance_type() == pool.instance_type
                && node.state != NodeState::Virtual
        });
        let node_names = of_type.map(|node| node.node.name.clone()).collect();
        PoolExplanation { pool, node_names, share_left, estimates, workload }
    };
    types.into_iter().map(explain).collect()
}

fn workload_fit(request: &Resources, room: &Resources, estimates: &[AutoscalerEstimate]) -> WorkloadFit {
    let mut shortfall = Resources::default();
    for Amount(resource, short) in (room - request).shortfalls(request) {
        shortfall.set(resource, short);
    }
    let fits = room.holds(request);
    let mistaken =
        estimates.iter().filter(|estimate| estimate.room.as_ref().is_some_and(|room| room.holds(request) != fits));
    WorkloadFit {
        request: request.clone(),
        fits,
        shortfall,
        mistaken: mistaken.map(|estimate| estimate.autoscaler).collect(),
    }
}

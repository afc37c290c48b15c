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

/// One explanation for each instance type of the pool, and none if there is no such pool.
pub fn nodepool(inputs: &Inputs, name: &str, workload: Option<&Resources>) -> Vec<PoolExplanation> {
    let index = inputs.index();
    let mut types = all_pools(inputs, &index);
    types.retain(|pool| &*pool.nodepool == name);
    let mut daemonsets = BTreeMap::new();
    for share in types.iter().flat_map(|pool| &pool.daemonsets) {
        if let Some(ds) = inputs.cluster.daemonsets.get(&share.daemonset) {
            daemonsets.entry(&ds.key).or_insert_with(|| inputs.daemonset(&index, ds));
        }
    }
    let explain = |pool: Pool| {
        let estimates = pools::estimates(&pool, &daemonsets);
        let workload = workload.map(|request| workload_fit(request, &pool, &estimates));
        PoolExplanation { pool, estimates, workload }
    };
    types.into_iter().map(explain).collect()
}

fn workload_fit(request: &Resources, pool: &Pool, estimates: &[AutoscalerEstimate]) -> WorkloadFit {
    let mut shortfall = Resources::default();
    for Amount(resource, short) in (&pool.room - request).shortfalls(request) {
        shortfall.set(resource, short);
    }
    let fits = pool.room.holds(request);
    let mistaken = estimates.iter().filter(|estimate| estimate.room.holds(request) != fits);
    WorkloadFit { request: request.clone(), fits, shortfall, mistaken: mistaken.map(|it| it.autoscaler).collect() }
}

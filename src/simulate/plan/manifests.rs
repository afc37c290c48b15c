//! Plans several DaemonSets together. Each is judged on the cluster as the earlier ones would leave it.

use std::{cmp::Reverse, collections::BTreeMap};

use serde::Serialize;

use super::{
    apply::{Edit, as_successor, put_policy, roll_out},
    daemonset::{DaemonSetPlan, proposed_pod},
};
use crate::{
    history::AnalysisMemory,
    model::*,
    predict::{DryRun, Inputs, Predictor},
    report::pools::{DaemonSetSize, Pool, pools},
    simulate::explain::all_pools,
};

pub struct Proposal {
    pub daemonset: DaemonSet,
    pub dry_run: Option<DryRun>,
}

#[derive(Debug)]
pub struct Plan {
    /// In the order of the proposals.
    pub daemonsets: Vec<DaemonSetPlan>,
    pub nodepools: Vec<PoolEffect>,
}

#[derive(Debug, Serialize)]
pub struct PoolEffect {
    pub nodepool: Text,
    pub instance_type: Text,
    pub source: TemplateSource,
    pub room_before: Resources,
    pub room: Resources,
    pub fits: bool,
}

/// A proposal with what decides when it is rolled out.
struct Turn {
    position: usize,
    proposal: Proposal,
    edit: Edit,
    request_before: Option<Resources>,
    grows: bool,
    priority: i32,
}

/// `policies` are the manifests' other objects.
pub fn plan(inputs: &Inputs, policies: Vec<Object>, proposals: Vec<Proposal>) -> Plan {
    let mut cluster = inputs.cluster.clone();
    let mut turns = Vec::new();
    for (position, mut proposal) in proposals.into_iter().enumerate() {
        let edit = as_successor(&mut cluster, &mut proposal.daemonset);
        turns.push(Turn { position, proposal, edit, request_before: None, grows: false, priority: 0 });
    }
    let pools_before = measure_present(&inputs.with_cluster(&cluster), &mut turns);
    for policy in policies {
        put_policy(&mut cluster, policy);
    }
    let pools_after = measure_proposed(&inputs.with_cluster(&cluster), &mut turns);

    // Pending pods get the room that others give up, and the scheduler serves higher priorities first.
    turns.sort_by_key(|turn| (turn.grows, Reverse(turn.priority)));
    let several_grow = turns.iter().filter(|turn| turn.grows).count() > 1;
    let mut plans = BTreeMap::new();
    for (number, turn) in turns.iter().enumerate() {
        let before = cluster.clone();
        let is_last = number + 1 == turns.len();
        let after = if is_last || turn.edit == Edit::Unchanged { None } else { Some(&mut cluster) };
        let mut plan = plan_one(&inputs.with_cluster(&before), turn, after);
        if several_grow && turn.grows && plan.verdicts[&Verdict::Blocked] > 0 {
            let text =
                "It competes with other DaemonSets of this plan. At equal priority, timing decides which one loses.";
            plan.warnings.push(text.into());
        }
        plans.insert(turn.position, plan);
    }
    Plan { daemonsets: plans.into_values().collect(), nodepools: pool_effects(&pools_before, pools_after) }
}

/// Fills in the requests of today's templates, and returns today's pools.
fn measure_present(inputs: &Inputs, turns: &mut [Turn]) -> Vec<Pool> {
    let index = inputs.index();
    for turn in turns {
        if let Some(existing) = inputs.cluster.daemonsets.get(&turn.proposal.daemonset.key) {
            turn.request_before = Some(inputs.next_pod(&inputs.daemonset(&index, existing)).request().clone());
        }
    }
    all_pools(inputs, &index)
}

/// Fills in what decides the turns, and returns the pools with every proposal in place.
fn measure_proposed(inputs: &Inputs, turns: &mut [Turn]) -> Vec<Pool> {
    let index = inputs.index();
    let mut sizes = DaemonSetSize::of_all(inputs, &index);
    for turn in turns {
        let daemonset = inputs.daemonset(&index, &turn.proposal.daemonset);
        let next = proposed_pod(inputs, &index, &daemonset, turn.proposal.dry_run.as_ref());
        sizes.retain(|size| size.key != daemonset.key);
        sizes.push(DaemonSetSize::of(&daemonset, &next));
        turn.grows = turn.request_before.as_ref().is_none_or(|before| !before.holds(next.request()));
        turn.priority = next.priority();
    }
    pools(inputs, &index, &sizes, &mut AnalysisMemory::default())
}

/// If `after` is given, the rollout is also played onto it.
fn plan_one(inputs: &Inputs, turn: &Turn, after: Option<&mut Cluster>) -> DaemonSetPlan {
    let index = inputs.index();
    let daemonset = inputs.daemonset(&index, &turn.proposal.daemonset);
    let next = proposed_pod(inputs, &index, &daemonset, turn.proposal.dry_run.as_ref());
    let mut predictor = Predictor::new(inputs.cluster, &index, &daemonset, &next);
    let outcomes = predictor.outcomes();
    if let Some(cluster) = after {
        roll_out(cluster, &daemonset, &next, &mut predictor, &outcomes);
    }
    let plan = DaemonSetPlan::new(inputs, &index, &daemonset, &next, &mut predictor, &outcomes, turn.edit);
    DaemonSetPlan { request_before: turn.request_before.clone(), ..plan }
}

fn pool_effects(before: &[Pool], after: Vec<Pool>) -> Vec<PoolEffect> {
    let effect = |Pool { nodepool, instance_type, source, room, fits, .. }| {
        let was = before.iter().find(|old| old.nodepool == nodepool && old.instance_type == instance_type);
        let room_before = was.map_or(&room, |old| &old.room).clone();
        PoolEffect { nodepool, instance_type, source, room_before, room, fits }
    };
    after.into_iter().map(effect).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::{model::Verdict::*, testing::*};

    #[test]
    fn a_later_daemonset_meets_the_whole_pod_of_an_earlier_one_and_the_cluster_stays_as_it_was() {
        let term =
            json!([{"labelSelector": {"matchLabels": {"app": "second"}}, "topologyKey": "kubernetes.io/hostname"}]);
        let avoiding = daemonset("first", "")
            .with_pod_spec("/affinity/podAntiAffinity/requiredDuringSchedulingIgnoredDuringExecution", term);
        let cluster = cluster([node("a")]);
        for (first, expected) in [
            (daemonset("first", "cpu=2"), Fits),
            (daemonset("first", "cpu=3"), Blocked),
            (daemonset("first", "").host_port(80), Blocked),
            (avoiding, Unknown),
        ] {
            let plans = plan(&cluster, [first.clone(), daemonset("second", "cpu=2").host_port(80)]);
            assert_eq!(plans[1].nodes[0].verdict, expected, "{first}");
        }
        assert_eq!(cluster.pods().count(), 0);
    }
}

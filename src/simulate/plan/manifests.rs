//! Plans several DaemonSets together. Each is judged on the cluster as the earlier ones would leave it.

use std::{cmp::Reverse, collections::BTreeMap};

use super::{
    daemonset::DaemonSetPlan,
    harm::Harm,
    policies::{self, put_policy},
    pools::{self as pool_effects, PoolEffect},
    proposal::{Proposal, proposed_pod},
    roll_out::{charge_budgets, delete, roll_out},
    successor::{Edit, as_successor, changes_selector},
    with_room,
};
use crate::{
    history::AnalysisMemory,
    kubernetes::{admission::invalid_template, dra::Claims, releases::Release, scheduler::selects},
    model::*,
    predict::{Inputs, Judge, NextPod},
    report::pools::{DaemonSetSize, Pool, pools},
    simulate::{explain::all_pools, room::EvictionPolicy},
};

/// The changes that a plan is asked about.
#[derive(Default)]
pub struct Changes {
    pub proposals: Vec<Proposal>,
    /// The manifests' objects other than DaemonSets, such as PriorityClasses, ResourceQuotas and NodePools.
    pub policies: Vec<Object>,
    /// The existing DaemonSets that are to be deleted.
    pub deletions: Vec<Key>,
    /// Set if `make-room` is going to run for each DaemonSet that changes.
    pub make_room: Option<EvictionPolicy>,
}

#[derive(Debug)]
pub struct Plan {
    /// In the order of the proposals, and then the deletions.
    pub daemonsets: Vec<DaemonSetPlan>,
    /// Why the API server would refuse some of the objects in [`Changes::policies`].
    pub refusals: Vec<String>,
    pub nodepools: Vec<PoolEffect>,
}

impl Plan {
    pub fn harms(&self) -> Vec<Harm> {
        let is_found = |harm: &Harm| {
            let mut planned_pools = self.nodepools.iter().filter(|pool| pool.is_planned);
            let of_other_objects = match harm {
                Harm::Blocked => !self.refusals.is_empty() || planned_pools.any(|pool| pool.strands_a_pod()),
                Harm::Removes => planned_pools.any(|pool| !pool.loses.is_empty()),
                _ => false,
            };
            of_other_objects || self.daemonsets.iter().any(|ds| ds.has(*harm))
        };
        Harm::ALL.iter().copied().filter(is_found).collect()
    }

    pub fn has_any(&self, harms: &[Harm]) -> bool {
        self.harms().iter().any(|harm| harms.contains(harm))
    }
}

/// A proposal, with the facts that decide its place in the order of rollouts.
struct Turn {
    /// The index in [`Changes::proposals`], which is the order of the output.
    position: usize,
    proposal: Proposal,
    edit: Edit,
    request_before: Option<Resources>,
    /// The DaemonSet is new, or its pod requests more of some resource than before.
    grows: bool,
    priority: i32,
    /// The pod has a required affinity to another proposal's pod, and so is rolled out later.
    follows_another: bool,
    /// The pod claims DRA devices, and so does the pod of another changed proposal.
    competes_for_devices: bool,
}

pub fn plan(inputs: &Inputs, Changes { proposals, policies, deletions, make_room }: Changes) -> Plan {
    let mut cluster = inputs.cluster.clone();
    let deleted: Vec<&DaemonSet> = deletions.iter().filter_map(|key| inputs.cluster.daemonsets.get(key)).collect();
    for ds in &deleted {
        delete(&mut cluster, ds);
    }
    let mut turns: Vec<Turn> = proposals
        .into_iter()
        .enumerate()
        .map(|(position, proposal)| Turn::new(&mut cluster, position, proposal))
        .collect();
    for turn in &mut turns {
        turn.proposal.makes_room = make_room.is_some();
    }
    let pools_before = measure_present(inputs, &mut turns);
    let planned_pools: Vec<Text> = policies.iter().filter_map(pool_of).collect();
    let refusals = apply_policies(&mut cluster, policies, &mut turns);
    let pools_after = measure_proposed(&inputs.with_cluster(&cluster), &mut turns);

    // DaemonSets that do not grow go first, since a Pending pod would get the room that they free anyway. After that,
    // higher priorities go first, as in the scheduler's queue.
    turns.sort_by_key(|turn| (turn.follows_another, turn.grows, Reverse(turn.priority)));
    let several_grow = turns.iter().filter(|turn| turn.grows).count() > 1;
    let mut plans = BTreeMap::new();
    for (number, turn) in turns.iter().enumerate() {
        let is_last = number + 1 == turns.len();
        let rolls = turn.edit != Edit::Unchanged && turn.proposal.refusals.is_empty();
        let mut room = None;
        if let Some(policy) = make_room.as_ref().filter(|_| rolls) {
            let (evictions, cleared) = with_room::make_room(&inputs.with_cluster(&cluster), &turn.proposal, policy);
            (room, cluster) = (Some(evictions), cleared);
        }
        let before = cluster.clone();
        let mut plan =
            plan_one(&inputs.with_cluster(&before), turn, if rolls && !is_last { Some(&mut cluster) } else { None });
        plan.make_room = room;
        charge_budgets(&mut cluster, &plan.victims);
        if several_grow && turn.grows && plan.verdicts[&Verdict::Blocked] > 0 {
            let text =
                "It competes with other DaemonSets of this plan. At equal priority, timing decides which one loses.";
            plan.warnings.push(text.into());
        }
        if rolls && !deleted.is_empty() {
            plan.warnings.extend(evicts_before_deletions(
                &inputs.with_cluster(&before),
                inputs.cluster,
                &deleted,
                turn,
                &plan,
            ));
        }
        plans.insert(turn.position, plan);
    }
    let nodepools = pool_effects::effects(&pools_before, &pools_after, &planned_pools, &deletions);
    let deletions = deleted.iter().map(|ds| DaemonSetPlan::of_deletion(inputs.cluster, ds));
    Plan { daemonsets: plans.into_values().chain(deletions).collect(), refusals, nodepools }
}

impl Turn {
    fn new(cluster: &mut Cluster, position: usize, mut proposal: Proposal) -> Turn {
        let edit = as_successor(cluster, &mut proposal.daemonset);
        let existing = cluster.daemonsets.get(&proposal.daemonset.key).filter(|_| edit != Edit::Create);
        if existing.is_some_and(|existing| changes_selector(existing, &proposal.daemonset)) {
            proposal.refusals = vec!["spec.selector cannot change; keep it, or delete the DaemonSet first".into()];
        }
        if edit != Edit::Unchanged && proposal.refusals.is_empty() {
            proposal.refusals = invalid_template(&proposal.daemonset.template, Release::of(cluster));
        }
        let edit = if edit == Edit::Unchanged && !proposal.refusals.is_empty() { Edit::Update } else { edit };
        Turn {
            position,
            proposal,
            edit,
            request_before: None,
            grows: false,
            priority: 0,
            follows_another: false,
            competes_for_devices: false,
        }
    }
}

/// Puts the objects into `cluster`, and returns why the API server would refuse any of them. If it refuses a
/// PriorityClass, each proposal that names the class gets that refusal too.
fn apply_policies(cluster: &mut Cluster, policies: Vec<Object>, turns: &mut [Turn]) -> Vec<String> {
    let mut refusals = Vec::new();
    for policy in policies {
        let Some(refusal) = policies::refusal(cluster, &policy) else {
            put_policy(cluster, policy);
            continue;
        };
        if let Object::PriorityClass(class) = &policy {
            let proposals = turns.iter_mut().map(|turn| &mut turn.proposal);
            for proposal in
                proposals.filter(|proposal| proposal.daemonset.template.spec.priority_class == class.key.name)
            {
                proposal.refusals.push(refusal.clone());
            }
        }
        refusals.push(refusal);
    }
    refusals
}

/// Warns if the DaemonSet would preempt more pods while the deleted DaemonSets still run. Helm and `kubectl apply
/// --prune` create objects before they delete any, and the scheduler does not wait for the deletions.
fn evicts_before_deletions(
    inputs: &Inputs,
    present: &Cluster,
    deleted: &[&DaemonSet],
    turn: &Turn,
    plan: &DaemonSetPlan,
) -> Option<String> {
    let is_deleted = |pod: &Pod| deleted.iter().any(|ds| pod.owner() == Some(ds.uid) && ds.key != plan.key());
    let mut cluster = inputs.cluster.clone();
    for pod in present.pods().filter(|pod| is_deleted(pod)) {
        cluster.put(Object::Pod(pod.clone()));
    }
    let early = plan_one(&inputs.with_cluster(&cluster), turn, None).victims;
    let bystanders = early.iter().filter(|victim| !cluster.pod(&victim.node, &victim.pod).is_some_and(is_deleted));
    let more = bystanders.count().checked_sub(plan.victims.len()).filter(|more| *more > 0)?;
    Some(format!(
        "If it is applied before the deleted DaemonSets are gone, as Helm does, it evicts {}.",
        count(more, "more pod")
    ))
}

/// Sets each turn's `request_before`, and returns the node pools as they are before the changes.
fn measure_present(inputs: &Inputs, turns: &mut [Turn]) -> Vec<Pool> {
    let index = inputs.index();
    for turn in turns {
        if let Some(existing) =
            inputs.cluster.daemonsets.get(&turn.proposal.daemonset.key).filter(|_| turn.edit != Edit::Create)
        {
            turn.request_before = Some(inputs.next_pod(&inputs.daemonset(&index, existing)).request().clone());
        }
    }
    all_pools(inputs, &index)
}

/// Sets the other fields that describe each turn's pod, and returns the node pools with every proposal in place.
fn measure_proposed(inputs: &Inputs, turns: &mut [Turn]) -> Vec<Pool> {
    let index = inputs.index();
    let mut sizes = DaemonSetSize::of_all(inputs, &index);
    let mut pods: Vec<NextPod> = Vec::new();
    for turn in turns.iter_mut() {
        let daemonset = inputs.daemonset(&index, &turn.proposal.daemonset);
        let next = proposed_pod(inputs, &index, &daemonset, turn.proposal.dry_run.as_ref());
        sizes.retain(|size| size.key != daemonset.key);
        sizes.push(DaemonSetSize::of(&daemonset, &next));
        turn.grows = turn.request_before.as_ref().is_none_or(|before| !before.holds(next.request()));
        turn.priority = next.priority();
        pods.push(next);
    }
    let claims = |(turn, next): (&Turn, &NextPod)| {
        turn.edit != Edit::Unchanged
            && Claims::of(&next.pod, inputs.cluster, index.release()).is_some_and(|claims| claims.may_take_devices())
    };
    let claimants: Vec<bool> = turns.iter().zip(&pods).map(claims).collect();
    for (position, (turn, next)) in turns.iter_mut().zip(&pods).enumerate() {
        turn.competes_for_devices = claimants[position] && claimants.iter().filter(|claims| **claims).count() > 1;
        let needs = |other: &NextPod| {
            let selects_other = |term| selects(term, &next.pod.key.namespace, &other.pod, &inputs.cluster.namespaces);
            other.pod.owner() != next.pod.owner() && next.spec.constraints.affinity.iter().any(selects_other)
        };
        turn.follows_another = pods.iter().any(needs);
    }
    pools(inputs, &index, &sizes, &mut AnalysisMemory::default())
}

/// Plans one DaemonSet. If `after` is given, the result of the rollout is also applied to that cluster.
fn plan_one(inputs: &Inputs, turn: &Turn, after: Option<&mut Cluster>) -> DaemonSetPlan {
    let index = inputs.index();
    let daemonset = inputs.daemonset(&index, &turn.proposal.daemonset);
    let mut next = proposed_pod(inputs, &index, &daemonset, turn.proposal.dry_run.as_ref());
    next.refusals.extend(turn.proposal.refusals.iter().cloned());
    if turn.competes_for_devices {
        next.doubts.push("DRA devices that another DaemonSet of this plan may take first".into());
    }
    let judge = Judge::new(inputs, &index, &daemonset, &next);
    if let Some(cluster) = after {
        roll_out(cluster, &judge);
    }
    let plan = DaemonSetPlan::new(&judge, &turn.proposal, turn.edit);
    DaemonSetPlan { request_before: turn.request_before.clone(), ..plan }
}

fn pool_of(object: &Object) -> Option<Text> {
    match object {
        Object::KarpenterPool(pool) => Some(pool.key.name.clone()),
        Object::PoolTemplate(template) => Some(template.pool.clone()),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use crate::{model::Verdict::*, testing::*};

    #[test]
    fn a_later_daemonset_meets_the_whole_pod_of_an_earlier_one_and_the_cluster_stays_as_it_was() {
        let avoiding = daemonset("first", "").avoiding(pod_term("app=second", "kubernetes.io/hostname"));
        let cluster = cluster([node("a")]);
        for (first, expected) in [
            (daemonset("first", "cpu=2"), Fits),
            (daemonset("first", "cpu=3"), Blocked),
            (daemonset("first", "").host_port(80), Blocked),
            (avoiding, Blocked),
        ] {
            let plans = plan(&cluster, [first.clone(), daemonset("second", "cpu=2").host_port(80)]);
            assert_eq!(plans[1].nodes[0].verdict, expected, "{first}");
        }
        assert_eq!(cluster.pods().count(), 0);
    }

    #[test]
    fn with_room_made_it_is_blocked_only_where_no_eviction_helps() {
        let old = daemonset("agent", "cpu=100m");
        let replica = |name, node| pod(name, node, "cpu=1900m").member_of("ReplicaSet", "web");
        let nodes = ["full", "spare", "stuck"].into_iter().flat_map(|name| [node(name), running(&old, name)]);
        let pods = [replica("web-1", "full"), replica("web-2", "full"), pod("bare", "stuck", "cpu=3900m")];
        let cluster = cluster(nodes.chain(pods).chain([old.clone()]));
        let proposals = vec![decoded_daemonset(daemonset("agent", "cpu=500m")).into()];
        let changes = super::Changes { proposals, make_room: Some(Default::default()), ..Default::default() };
        let planned = with_inputs(&cluster, |inputs| super::plan(inputs, changes)).daemonsets.remove(0);
        assert_eq!((planned.verdicts[&Fits], &*planned.nodes[0].node, planned.nodes[0].verdict), (2, "stuck", Blocked));
        let room = planned.make_room.unwrap();
        assert_eq!((room.victims().count(), &*room.unhelped[0].node), (1, "stuck"));
    }
}

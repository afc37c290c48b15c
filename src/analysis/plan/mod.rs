//! What applying a set of manifests would do.

mod playing;

use std::{cmp::Reverse, collections::BTreeMap};

pub use playing::succeed;
use serde::Serialize;

use self::playing::{aftermath, put_policy};
use super::{
    Settings,
    daemonset::count_verdicts,
    next::{DryRun, NextPod},
    pools::{self, Pool, Sizing},
    reason::Verdict,
    remedies::{self, Ceiling, Remedy},
    rollout::{self, Outlook},
    subject::{Post, Subject},
    survey::Survey,
    verdict::{Judge, NodeVerdict, Outcome},
};
use crate::{
    history::{Carried, History},
    model::*,
    scheduling::eligibility::Mismatch,
};

pub struct Proposal {
    pub daemonset: DaemonSet,
    pub dry_run: Option<DryRun>,
}

named_enum!(Edit { Create = "create", Update = "update", Unchanged = "unchanged" });

#[derive(Debug, Serialize)]
pub struct Plan {
    pub daemonsets: Vec<DaemonSetPlan>,
    pub nodepools: Vec<PoolEffect>,
}

#[derive(Debug, Serialize)]
pub struct DaemonSetPlan {
    pub namespace: Text,
    pub name: Text,
    pub change: Edit,
    /// That of the pod that the present template would give.
    pub request_before: Option<Resources>,
    pub request: Resources,
    pub verdicts: BTreeMap<Verdict, usize>,
    /// What the API server would hold against the pod.
    pub refusals: Vec<String>,
    pub burst: usize,
    pub budget: usize,
    pub herd: bool,
    pub rollout: Outlook,
    pub nodes_left_without_pod: usize,
    /// Pods that the controller would delete and not replace, because their nodes are no longer eligible.
    pub removed_pods: Vec<RemovedPod>,
    pub largest_requests: Vec<Ceiling>,
    pub remedies: Vec<Remedy>,
    pub warnings: Vec<String>,
    /// Worst first.
    pub nodes: Vec<NodeVerdict>,
}

#[derive(Debug, Serialize)]
pub struct RemovedPod {
    pub node: Text,
    pub pod: Key,
    pub why: String,
}

#[derive(Debug, Serialize)]
pub struct PoolEffect {
    pub nodepool: Text,
    pub instance_type: Text,
    pub source: ShapeSource,
    pub room_before: Resources,
    pub room: Resources,
    pub fits: bool,
}

fn next_pod(subject: &Subject, dry_run: Option<&DryRun>) -> NextPod {
    let existing = subject.survey.cluster.daemonsets.get(&subject.ds.key);
    let untried = existing.is_none_or(|existing| existing.template.digest != subject.ds.template.digest);
    let mut next = NextPod { untried, ..NextPod::of(subject) };
    dry_run.into_iter().for_each(|answer| next.adopt(answer));
    if let Some(existing) = existing.filter(|_| untried && !matches!(dry_run, Some(DryRun::Admitted(_)))) {
        next.pod.doubts.extend(unexplained_refusal(&Subject::new(subject.survey, existing)));
    }
    next
}

/// If we cannot tell why today's template is refused, we cannot tell whether another would be.
fn unexplained_refusal(present: &Subject) -> Option<String> {
    let refusal = present.standing_refusal()?;
    let explained = !Judge::new(present, &NextPod::of(present)).objections().is_empty();
    (!explained).then(|| format!("what refuses today's pods ({}); --server-dry-run asks", refusal.message))
}

/// The verdicts for a DaemonSet on the nodes that `wanted` names, without the rest of a plan.
pub fn verdicts(survey: &Survey, daemonset: &DaemonSet, wanted: impl Fn(&str) -> bool) -> Vec<NodeVerdict> {
    let subject = Subject::new(survey, daemonset);
    let next = next_pod(&subject, None);
    let judge = Judge::new(&subject, &next);
    subject
        .posts
        .iter()
        .filter(|post| wanted(post.name()))
        .map(|post| judge.describe(post, &judge.outcome(post)))
        .collect()
}

/// `policies` are the manifests' other objects. The cluster is consumed, since each DaemonSet is played onto it.
pub fn plan(
    mut cluster: Cluster,
    settings: &Settings,
    now: Time,
    policies: Vec<Object>,
    mut proposals: Vec<Proposal>,
) -> Plan {
    let history = History::default();
    let edits: Vec<Edit> =
        proposals.iter_mut().map(|proposal| succeed(&mut cluster, &mut proposal.daemonset)).collect();
    let survey = Survey::new(&cluster, &history, settings, now);
    let pools_before = pools::pools(&survey, &Sizing::all(&survey), &mut Carried::default());
    let present = |ds: &DaemonSet| Some(NextPod::of(&Subject::new(&survey, cluster.daemonsets.get(&ds.key)?)).request);
    let requests_before: Vec<_> = proposals.iter().map(|proposal| present(&proposal.daemonset)).collect();
    policies.into_iter().for_each(|policy| put_policy(&mut cluster, policy));

    let survey = Survey::new(&cluster, &history, settings, now);
    let mut sizings = Sizing::all(&survey);
    let mut order = Vec::new();
    for (index, Proposal { daemonset, dry_run }) in proposals.iter().enumerate() {
        let subject = Subject::new(&survey, daemonset);
        let next = next_pod(&subject, dry_run.as_ref());
        sizings.retain(|sizing| sizing.key != daemonset.key);
        sizings.push(Sizing::of(&subject, &next));
        let grows =
            requests_before[index].as_ref().is_none_or(|before| (&next.request - before).iter().any(|more| more.1 > 0));
        // Pending pods get the room that others give up, and the scheduler serves higher priorities first.
        order.push((grows, Reverse(next.pod.priority), index));
    }
    order.sort_unstable();
    let nodepools = pool_effects(pools_before, pools::pools(&survey, &sizings, &mut Carried::default()));
    let rivals = order.iter().filter(|(grows, ..)| *grows).count() > 1;

    let mut daemonsets = BTreeMap::new();
    for (turn, &(grows, _, index)) in order.iter().enumerate() {
        let survey = Survey::new(&cluster, &history, settings, now);
        let subject = Subject::new(&survey, &proposals[index].daemonset);
        let next = next_pod(&subject, proposals[index].dry_run.as_ref());
        let judge = Judge::new(&subject, &next);
        let outcomes = judge.outcomes();
        let mut plan = DaemonSetPlan::new(&judge, &outcomes, edits[index], requests_before[index].clone());
        if rivals && grows && plan.verdicts[&Verdict::Blocked] > 0 {
            plan.warnings.push(
                "It competes with other DaemonSets of this plan. At equal priority, timing decides which one loses."
                    .into(),
            );
        }
        let last = turn + 1 == order.len();
        let changes =
            if last || edits[index] == Edit::Unchanged { vec![] } else { aftermath(&judge, &outcomes, &plan) };
        daemonsets.insert(index, plan);
        drop(outcomes);
        drop(judge);
        changes.into_iter().for_each(|change| cluster.apply(change));
    }
    Plan { daemonsets: daemonsets.into_values().collect(), nodepools }
}

fn pool_effects(before: Vec<Pool>, after: Vec<Pool>) -> Vec<PoolEffect> {
    let effect = |Pool { nodepool, instance_type, source, room, fits, .. }| {
        let was = before.iter().find(|old| old.nodepool == nodepool && old.instance_type == instance_type);
        PoolEffect {
            room_before: was.map_or(&room, |old| &old.room).clone(),
            nodepool,
            instance_type,
            source,
            room,
            fits,
        }
    };
    after.into_iter().map(effect).collect()
}

impl DaemonSetPlan {
    fn new<'a>(
        judge: &Judge<'a>,
        outcomes: &[(&'a Post<'a>, Outcome<'a>)],
        change: Edit,
        request_before: Option<Resources>,
    ) -> Self {
        let (subject, next) = (judge.subject, judge.next);
        let (burst, budget) = (rollout::burst(subject), subject.budget());
        let (rollout, nodes_left_without_pod) = rollout::outlook(subject, outcomes);
        let largest_requests = remedies::ceilings(judge, outcomes);
        let mut warnings: Vec<_> = remedies::contested(judge, outcomes).into_iter().collect();
        if !judge.quota.refused.is_empty() && judge.quota.refused.len() < subject.eligible {
            warnings.push(
                "A quota is shared by all nodes, so other nodes than those named may be the ones refused.".into(),
            );
        }
        let existing = subject.survey.cluster.daemonsets.get(&subject.ds.key).filter(|_| next.untried);
        if existing.is_some_and(|ds| is_overridden(&Subject::new(subject.survey, ds)))
            && next
                .pod
                .spec
                .containers
                .iter()
                .all(|c| next.admitted.container(&c.name).is_none_or(|own| own.needs.requests == c.needs.requests))
        {
            let text =
                "A webhook changes the requests of today's pods. --server-dry-run shows its effect on the new one.";
            warnings.push(text.into());
        }
        DaemonSetPlan {
            namespace: subject.ds.key.namespace.clone(),
            name: subject.ds.key.name.clone(),
            change,
            request_before,
            request: next.request.clone(),
            verdicts: count_verdicts(judge, outcomes),
            refusals: judge.objections(),
            burst,
            budget,
            herd: (change == Edit::Create || burst > budget)
                && subject.survey.settings.thresholds.is_herd(burst, subject.eligible),
            rollout,
            nodes_left_without_pod,
            removed_pods: removed_pods(subject),
            remedies: remedies::remedies(judge, outcomes, &largest_requests),
            largest_requests,
            warnings,
            nodes: judge.verdicts(),
        }
    }
}

fn is_overridden(subject: &Subject) -> bool {
    let next = NextPod::of(subject);
    let differs = |own: &Container| {
        next.pod.spec.container(&own.name).is_some_and(|real| real.needs.requests != own.needs.requests)
    };
    next.vpa.is_none() && next.admitted.containers.iter().any(differs)
}

fn removed_pods(subject: &Subject) -> Vec<RemovedPod> {
    let removed = |(Member { pod, .. }, why): (Member, Mismatch)| RemovedPod {
        node: pod.node.clone(),
        pod: pod.key.clone(),
        why: why.to_string(),
    };
    subject.unwanted().map(removed).collect()
}

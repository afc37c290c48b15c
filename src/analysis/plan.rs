//! What applying a set of manifests would do.

use std::{cmp::Reverse, collections::BTreeMap, sync::Arc};

use serde::Serialize;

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
    scheduling::{eligibility::Mismatch, quota::Consumer, rolling::Revisions},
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

/// Makes `proposed` the next state of the DaemonSet of that name, so that today's pods count as its own.
pub fn succeed(cluster: &mut Cluster, proposed: &mut DaemonSet) -> Edit {
    let Some(existing) = cluster.daemonsets.get(&proposed.key).filter(|existing| !existing.deleting) else {
        proposed.uid = Uid::of(&proposed.key.namespace, &proposed.key.name, "planned");
        return Edit::Create;
    };
    let same = existing.template.digest == proposed.template.digest;
    (proposed.uid, proposed.created) = (existing.uid, existing.created);
    proposed.template_generation = if same { existing.template_generation.clone() } else { Text::default() };
    let unchanged = same && (existing.strategy, existing.min_ready) == (proposed.strategy, proposed.min_ready);

    // A snapshot may lack revisions. Today's template must stay known, to tell injected containers from dropped ones.
    let revisions = Revisions::of(cluster, existing);
    let pods = cluster.slots().flat_map(|(_, slot)| &slot.pods).filter_map(|pod| pod.daemon.as_deref());
    let current = pods.filter(|pod| pod.owner == existing.uid).find(|pod| revisions.is_current(pod));
    if let Some(pod) = current.filter(|_| revisions.current.is_none()) {
        let (key, template, hash) = (existing.key.clone(), existing.template.clone(), pod.origin.revision_hash.clone());
        cluster.put(Object::Revision(Revision {
            key,
            owner: existing.uid,
            hash,
            number: 0,
            created: existing.created,
            template,
        }));
    }
    if unchanged { Edit::Unchanged } else { Edit::Update }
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

fn put_policy(cluster: &mut Cluster, mut policy: Object) {
    match &mut policy {
        // Whatever the pods took from an earlier version of it no longer holds.
        Object::LimitRange(range) => {
            let same = cluster.limit_ranges.get(&range.key).filter(|existing| existing.items == range.items);
            range.changed = same.map_or(Time(i64::MAX), |existing| existing.changed);
        }
        Object::Quota(quota) => {
            let existing = cluster.quotas.get(&quota.key);
            let used = |entry: &Text| {
                existing.and_then(|old| old.used.get(entry).copied()).unwrap_or_else(|| usage(cluster, quota, entry))
            };
            quota.used = quota.hard.keys().map(|entry| (entry.clone(), used(entry))).collect();
        }
        _ => {}
    }
    cluster.put(policy);
}

/// What the quota controller would count for a new quota. Of other pods than DaemonSets' we know only the requests.
fn usage(cluster: &Cluster, quota: &Quota, entry: &str) -> Quantity {
    let pods = cluster
        .slots()
        .flat_map(|(_, slot)| &slot.pods)
        .filter(|pod| pod.key.namespace == quota.key.namespace && !pod.is_terminal());
    let used = |pod: &Pod| {
        let origin = pod
            .daemon
            .as_ref()
            .map_or_else(|| Arc::new(approximate_origin(cluster, pod)), |daemon| daemon.origin.clone());
        let consumer =
            Consumer { spec: &origin.spec, priority_class: &origin.priority_class, cross_namespace_affinity: false };
        if consumer.falls_under(quota) { consumer.usage(entry).0 } else { 0 }
    };
    Quantity(pods.map(used).sum())
}

fn approximate_origin(cluster: &Cluster, pod: &Pod) -> Origin {
    let requests: Quantities = pod.shape.request.iter().map(|amount| (amount.0.into(), amount.quantity())).collect();
    let class = cluster.priority_classes.values().find(|class| class.value == pod.shape.priority);
    Origin {
        spec: Spec { pod_level: Needs { limits: requests.clone(), requests }, ..Spec::default() },
        priority_class: class.map(|class| class.key.name.clone()).unwrap_or_default(),
        ..Origin::default()
    }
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
            warnings.push("A webhook changes the requests of today's pods. Use --server-dry-run to see what it does to the new one.".into());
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

/// The cluster after this DaemonSet's rollout, for the next one in the plan to find.
fn aftermath(judge: &Judge, outcomes: &[(&Post, Outcome)], plan: &DaemonSetPlan) -> Vec<Change> {
    let (ds, next) = (judge.subject.ds, judge.next);
    let shape = Arc::new(Shape {
        request: next.request.clone(),
        priority: next.pod.priority,
        ports: next.pod.ports.clone(),
        ..Shape::default()
    });
    let origin = Arc::new(Origin {
        spec: next.pod.spec.clone(),
        priority_class: next.pod.priority_class.clone(),
        ..Origin::default()
    });
    let labels = Arc::new(ds.template.labels.clone());
    let mut changes: Vec<_> =
        plan.removed_pods.iter().map(|removed| Change::Remove(Kind::Pod, removed.pod.clone())).collect();
    let mut quotas: Vec<Quota> =
        in_namespace(&judge.subject.survey.cluster.quotas, &ds.key.namespace).cloned().collect();
    let mut charge = |origin: &Origin, sign: i128| {
        let consumer =
            Consumer { spec: &origin.spec, priority_class: &origin.priority_class, cross_namespace_affinity: false };
        for quota in quotas.iter_mut().filter(|quota| consumer.falls_under(quota)) {
            quota.used.iter_mut().for_each(|(entry, used)| used.0 += sign * consumer.usage(entry).0);
        }
    };
    let replaced = |post: &Post| post.counts() && (ds.strategy != Strategy::OnDelete || post.live().next().is_none());
    for (post, outcome) in
        outcomes.iter().filter(|(post, outcome)| replaced(post) && outcome.verdict != Verdict::Blocked)
    {
        let gone = post.pods.iter().map(|member| member.pod).chain(outcome.victims.iter().copied());
        changes.extend(gone.map(|pod| Change::Remove(Kind::Pod, pod.key.clone())));
        post.pods
            .iter()
            .filter(|member| !member.pod.is_terminal())
            .for_each(|member| charge(&member.daemon.origin, -1));
        charge(&origin, 1);
        let named = || Key::new(&ds.key.namespace, &format!("{}-on-{}", ds.key.name, post.name()));
        changes.push(Change::Put(Object::Pod(Pod {
            key: post.pods.first().map_or_else(named, |member| member.pod.key.clone()),
            node: post.name().clone(),
            bound: true,
            phase: Phase::Running,
            labels: labels.clone(),
            shape: shape.clone(),
            daemon: Some(Box::new(DaemonPod { owner: ds.uid, origin: origin.clone(), ..DaemonPod::default() })),
            ..Pod::default()
        })));
    }
    changes.extend(quotas.into_iter().map(|quota| Change::Put(Object::Quota(quota))));
    changes
}

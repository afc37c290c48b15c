//! Plays manifests onto a cluster, as the API server and the controllers would.

use std::sync::Arc;

use super::{DaemonSetPlan, Edit};
use crate::{
    analysis::{
        reason::Verdict,
        subject::Post,
        verdict::{Judge, Outcome},
    },
    model::*,
    scheduling::{quota::Consumer, rolling::Revisions},
};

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

pub fn put_policy(cluster: &mut Cluster, mut policy: Object) {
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

/// The cluster after this DaemonSet's rollout, for the next one in the plan to find.
pub fn aftermath(judge: &Judge, outcomes: &[(&Post, Outcome)], plan: &DaemonSetPlan) -> Vec<Change> {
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

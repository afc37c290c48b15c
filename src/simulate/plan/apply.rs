//! Applies manifests to a copy of the cluster, as the API server and the controllers would.

use crate::{
    kubernetes::{admission::quota, controller::revisions::Revisions},
    model::*,
    predict::{DaemonSetInfo, DaemonSetNode, NextPod, NodeOutcome, Predictor},
};

named_enum!(Edit { Create = "create", Update = "update", Unchanged = "unchanged" });

/// Makes `proposed` the next state of the DaemonSet of that name, so that today's pods count as its own.
pub fn as_successor(cluster: &mut Cluster, proposed: &mut DaemonSet) -> Edit {
    let Some(existing) = cluster.daemonsets.get(&proposed.key).filter(|existing| !existing.deleting).cloned() else {
        proposed.uid = Uid::of(&proposed.key.namespace, &proposed.key.name, "planned");
        return Edit::Create;
    };
    if let Some(revision) = missing_revision(cluster, &existing) {
        cluster.put(Object::Revision(revision));
    }
    proposed.uid = existing.uid;
    proposed.created = existing.created;
    if existing.template.digest != proposed.template.digest {
        proposed.template_generation = Text::default();
        return Edit::Update;
    }
    proposed.template_generation = existing.template_generation;
    if (existing.strategy, existing.min_ready) == (proposed.strategy, proposed.min_ready) {
        Edit::Unchanged
    } else {
        Edit::Update
    }
}

/// A snapshot may lack revisions. Today's template must stay known, to tell injected containers from dropped ones.
fn missing_revision(cluster: &Cluster, ds: &DaemonSet) -> Option<Revision> {
    let revisions = Revisions::of(&cluster.revisions, ds);
    if revisions.current.is_some() {
        return None;
    }
    let mut pods = cluster.pods().filter_map(Pod::as_daemon_pod);
    let current = pods.find(|pod| pod.daemon.owner == ds.uid && revisions.is_current(pod.daemon))?;
    Some(Revision {
        key: ds.key.clone(),
        owner: ds.uid,
        hash: current.daemon.meta.revision_hash.clone(),
        number: 0,
        created: ds.created,
        template: ds.template.clone(),
    })
}

pub(super) fn put_policy(cluster: &mut Cluster, mut policy: Object) {
    match &mut policy {
        Object::LimitRange(range) => {
            range.changed = match cluster.limit_ranges.get(&range.key) {
                Some(existing) if existing.items == range.items => existing.changed,
                // Whatever the pods took from an earlier version of it no longer holds.
                _ => Time(i64::MAX),
            };
        }
        Object::Quota(quota) => {
            let existing = cluster.quotas.get(&quota.key);
            let used = |entry: &Text| match existing.and_then(|existing| existing.used.get(entry)) {
                Some(used) => *used,
                None => usage_of_namespace(cluster, quota, entry),
            };
            quota.used = quota.hard.keys().map(|entry| (entry.clone(), used(entry))).collect();
        }
        _ => {}
    }
    cluster.put(policy);
}

/// What the quota controller would count for a new quota.
fn usage_of_namespace(cluster: &Cluster, quota: &Quota, entry: &str) -> Quantity {
    let pods = cluster.pods().filter(|pod| pod.key.namespace == quota.key.namespace && !pod.is_terminal());
    let usage = |pod: &Pod| match &pod.daemon {
        Some(daemon) => quota::usage(quota, entry, &daemon.spec).0,
        None => quota::usage(quota, entry, &approximate_spec(&cluster.priority_classes, pod)).0,
    };
    Quantity(pods.map(usage).sum())
}

/// Of a workload's pod we keep only the total request and the priority.
fn approximate_spec(classes: &Table<PriorityClass>, pod: &Pod) -> PodSpec {
    let requests: Quantities = pod.info.request.iter().map(|amount| (amount.0.into(), amount.quantity())).collect();
    let pod_level = ResourceRequirements { limits: requests.clone(), requests };
    let class = classes.values().find(|class| class.value == pod.info.priority);
    PodSpec {
        resources: PodResources { pod_level, ..PodResources::default() },
        priority_class: class.map(|class| class.key.name.clone()).unwrap_or_default(),
        ..PodSpec::default()
    }
}

/// Brings `cluster` to where this DaemonSet's rollout would leave it, for the next one in the plan to find.
pub(super) fn roll_out<'a>(
    cluster: &mut Cluster,
    daemonset: &DaemonSetInfo,
    next: &NextPod,
    predictor: &mut Predictor<'a>,
    outcomes: &[NodeOutcome<'a>],
) {
    for (pod, _) in daemonset.unwanted_pods() {
        cluster.remove_pod(&pod.node, &pod.key);
    }
    let mut quotas: Vec<Quota> = cluster.quotas.in_namespace(&daemonset.key.namespace).cloned().collect();
    for outcome in outcomes {
        let node = outcome.node;
        let is_left_alone = daemonset.strategy == Strategy::OnDelete && node.has_live_pod();
        if !node.needs_pod() || is_left_alone || outcome.verdict == Verdict::Blocked {
            continue;
        }
        for victim in predictor.victims(outcome) {
            cluster.remove_pod(node.name(), &victim.key);
        }
        for old in node.own_pods {
            cluster.remove_pod(node.name(), &old.key);
            if !old.is_terminal() {
                charge(&mut quotas, &old.daemon.spec, -1);
            }
        }
        charge(&mut quotas, &next.spec, 1);
        cluster.put(Object::Pod(running_on(node, daemonset, next)));
    }
    for quota in quotas {
        cluster.put(Object::Quota(quota));
    }
}

fn charge(quotas: &mut [Quota], spec: &PodSpec, pods: i128) {
    for quota in quotas {
        let charged = |(entry, used): (&Text, &Quantity)| {
            (entry.clone(), Quantity(used.0 + pods * quota::usage(quota, entry, spec).0))
        };
        quota.used = quota.used.iter().map(charged).collect();
    }
}

/// The very pod that was judged. It takes its predecessor's name, by which people know it.
fn running_on(node: &DaemonSetNode, ds: &DaemonSet, next: &NextPod) -> Pod {
    let key = match node.own_pods.first() {
        Some(predecessor) => predecessor.key.clone(),
        None => Key::new(&ds.key.namespace, &format!("{}-on-{}", ds.key.name, node.name())),
    };
    Pod { key, node: node.name().clone(), bound: true, phase: Phase::Running, ..next.pod.clone() }
}

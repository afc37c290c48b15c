//! Puts a proposed DaemonSet in the place of the one of its name, as the API server and the controller would.

use std::sync::Arc;

use super::policies::approximate_spec;
use crate::{kubernetes::controller::revisions::Revisions, model::*};

named_enum!(Edit { Create = "create", Update = "update", Unchanged = "unchanged", Delete = "delete" });

/// Makes `proposed` the next state of the DaemonSet of that name, so that today's pods count as its own.
pub fn as_successor(cluster: &mut Cluster, proposed: &mut DaemonSet) -> Edit {
    let Some(existing) = cluster.daemonsets.get(&proposed.key).filter(|existing| !existing.deleting).cloned() else {
        proposed.uid = Uid::of(&proposed.key.namespace, &proposed.key.name, "planned");
        adopt_orphans(cluster, proposed);
        return Edit::Create;
    };
    if let Some(revision) = missing_revision(cluster, &existing) {
        cluster.put(Object::Revision(revision));
    }
    proposed.uid = existing.uid;
    proposed.created = existing.created;
    recognise_template(cluster, &existing, proposed);
    if existing.template.digest != proposed.template.digest {
        proposed.template_generation = Text::default();
        return Edit::Update;
    }
    proposed.template_generation = existing.template_generation.clone();
    let has_same_rollout = (existing.strategy, existing.min_ready) == (proposed.strategy, proposed.min_ready);
    if has_same_rollout && !changes_selector(&existing, proposed) { Edit::Unchanged } else { Edit::Update }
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

/// A template can be written in ways that its digest tells apart, and that the API server does not.
fn recognise_template(cluster: &Cluster, existing: &DaemonSet, proposed: &mut DaemonSet) {
    let revisions = cluster.revisions.in_namespace(&existing.key.namespace).filter(|it| it.owner == existing.uid);
    let mut stored = [&existing.template].into_iter().chain(revisions.map(|revision| &revision.template));
    let wanted = &proposed.template.fields_digest;
    if let Some(same) = stored.find(|template| !wanted.is_empty() && template.fields_digest == *wanted) {
        Arc::make_mut(&mut proposed.template).digest = same.digest.clone();
    }
}

/// The API server lets nobody change a selector.
pub(super) fn changes_selector(existing: &DaemonSet, proposed: &DaemonSet) -> bool {
    matches!((&existing.selector, &proposed.selector), (Some(old), Some(new)) if old != new)
}

/// The controller takes over the pods that its selector matches and that nothing else controls, as after
/// `kubectl delete --cascade=orphan`. It then replaces them like its own.
fn adopt_orphans(cluster: &mut Cluster, ds: &DaemonSet) {
    let Some(selector) = &ds.selector else { return };
    let is_orphan =
        |pod: &&Pod| pod.daemon.is_none() && pod.workload().is_none() && pod.key.namespace == ds.key.namespace;
    let orphans = cluster.pods().filter(is_orphan).filter(|pod| pod.is_live() && selector.matches(&pod.labels));
    for mut pod in orphans.cloned().collect::<Vec<_>>() {
        cluster.remove_pod(&pod.node, &pod.key);
        if !pod.bound {
            // It is replaced at once, by the pod that we judge.
            continue;
        }
        let label = |key| pod.labels.get(key).cloned().unwrap_or_default();
        let meta = DaemonMeta {
            revision_hash: label("controller-revision-hash"),
            template_generation: label("pod-template-generation"),
            ..DaemonMeta::default()
        };
        pod.daemon = Some(Box::new(DaemonInfo {
            owner: ds.uid,
            ready: pod.is_running(),
            // Only its total is known, so it is no evidence of what admission does.
            resized: true,
            spec: Arc::new(approximate_spec(&cluster.priority_classes, &pod)),
            meta: Arc::new(meta),
            ..DaemonInfo::default()
        }));
        cluster.put(Object::Pod(pod));
    }
}

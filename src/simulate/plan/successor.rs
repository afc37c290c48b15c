//! Makes a proposed DaemonSet take the place of the live one of the same name, as the API server and the controller
//! would.

use std::sync::Arc;

use super::policies::approximate_spec;
use crate::{kubernetes::controller::revisions::Revisions, model::*};

named_enum!(Edit { Create = "create", Update = "update", Unchanged = "unchanged", Delete = "delete" });

/// Gives `proposed` the identity of the live DaemonSet of that name, so that the existing pods count as its own.
/// Returns the kind of change that applying it would be.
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

/// Makes up a ControllerRevision for the live template if there is none, as in some snapshots. Without that template, a
/// container that the proposal drops would look as if a webhook had injected it into the existing pods.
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

/// If the proposed template has the same fields as the live one or one of its revisions, gives it that template's
/// digest. Two spellings of one template can have different digests, although the API server treats them as equal.
fn recognise_template(cluster: &Cluster, existing: &DaemonSet, proposed: &mut DaemonSet) {
    let revisions =
        cluster.revisions.in_namespace(&existing.key.namespace).filter(|revision| revision.owner == existing.uid);
    let mut stored = [&existing.template].into_iter().chain(revisions.map(|revision| &revision.template));
    let wanted = &proposed.template.fields_digest;
    if let Some(same) = stored.find(|template| !wanted.is_empty() && template.fields_digest == *wanted) {
        Arc::make_mut(&mut proposed.template).digest = same.digest.clone();
    }
}

/// Whether the proposal changes `spec.selector`, which is immutable.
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
            // The controller replaces a Pending orphan at once with the next pod, which is judged anyway.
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
            // Only the orphan's total request is known. Marking it as resized keeps its spec from being taken as
            // evidence of what admission does.
            resized: true,
            spec: Arc::new(approximate_spec(&cluster.priority_classes, &pod)),
            meta: Arc::new(meta),
            ..DaemonInfo::default()
        }));
        cluster.put(Object::Pod(pod));
    }
}

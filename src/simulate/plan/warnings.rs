//! Warnings for a plan about problems that its verdicts do not show.

use super::{
    differences::{self, Difference, manager_of},
    proposal::{Proposal, proposed_pod},
};
use crate::{
    kubernetes::{
        admission::{quota, scc},
        kubelet::is_critical,
    },
    model::*,
    predict::{ClusterIndex, DaemonSetInfo, Inputs, Judge, NextPod},
    report::notices::AVOID_VIRTUAL_NODES,
};

pub(super) fn of_pod(inputs: &Inputs, index: &ClusterIndex, daemonset: &DaemonSetInfo, next: &NextPod) -> Vec<String> {
    let warnings = [
        unseen_webhook(inputs, index, daemonset, next),
        uncovered_critical_class(inputs.cluster, daemonset, next),
        held_probe_port(inputs.cluster, daemonset, next),
        needs_scc(inputs.cluster, daemonset),
        virtual_nodes(daemonset),
    ];
    warnings.into_iter().flatten().collect()
}

/// Warns if OpenShift's default security context constraint (SCC) would refuse the pod. We cannot see which SCCs a
/// ServiceAccount may use, so this is a warning and not a verdict.
fn needs_scc(cluster: &Cluster, daemonset: &DaemonSetInfo) -> Option<String> {
    cluster.namespaces.named(&daemonset.key.namespace).filter(|namespace| namespace.has_sccs)?;
    let account = daemonset.template.needs.account();
    let mut wanted = scc::forbidden_by_default_scc(&daemonset.template);
    // If a DaemonSet with the same ServiceAccount has had its pods admitted, the account may use whatever they need.
    for other in cluster.daemonsets.in_namespace(&daemonset.key.namespace) {
        let is_admitted =
            other.status.as_ref().is_some_and(|status| status.scheduled > 0 && status.unobserved_change.is_none())
                && cluster.refusals.in_namespace(&other.key.namespace).all(|refusal| refusal.owner != other.uid);
        if is_admitted && other.template.needs.account() == account {
            wanted = &wanted - &scc::forbidden_by_default_scc(&other.template);
        }
    }
    (!wanted.is_empty()).then(|| {
        format!(
            "OpenShift refuses a pod with {}, unless the ServiceAccount {account} may use a security context constraint \
             (SCC) that allows it. We cannot see whether it may. Check with: oc adm policy scc-review -f FILE",
            all_of(wanted)
        )
    })
}

fn virtual_nodes(daemonset: &DaemonSetInfo) -> Option<String> {
    let nodes = daemonset.eligible_nodes().filter(|node| node.state == NodeState::Virtual).count();
    (nodes > 0).then(|| {
        format!("Its pod would stay Pending for good on {}. {AVOID_VIRTUAL_NODES}", count(nodes, "virtual node"))
    })
}

/// Warns if a webhook changes the existing pods' requests, and the prediction for the new template lacks that change.
fn unseen_webhook(inputs: &Inputs, index: &ClusterIndex, daemonset: &DaemonSetInfo, next: &NextPod) -> Option<String> {
    let existing = inputs.cluster.daemonsets.get(&daemonset.key)?;
    if !next.is_of_new_template || has_overridden_requests(next) {
        return None;
    }
    let present = inputs.next_pod(&inputs.daemonset(index, existing));
    if present.sizer.is_some() || !has_overridden_requests(&present) {
        return None;
    }
    Some("A webhook changes the requests of today's pods. --server-dry-run shows its effect on the new one.".into())
}

/// Whether a container's requests differ from what built-in admission gives it.
fn has_overridden_requests(next: &NextPod) -> bool {
    next.admitted.containers.iter().any(|admitted| {
        let real = next.spec.resources.container(&admitted.name);
        real.is_some_and(|real| real.resources.requests != admitted.resources.requests)
    })
}

/// Warns if the pod's system priority class may need a ResourceQuota that its namespace lacks. That requirement is in
/// the API server's configuration, which we cannot read, but a quota for the class in `kube-system` suggests it.
fn uncovered_critical_class(cluster: &Cluster, daemonset: &DaemonSetInfo, next: &NextPod) -> Option<String> {
    let covers = |candidate: &Quota| {
        candidate.scopes.iter().any(|scope| scope.key == "PriorityClass")
            && quota::matches_scopes(candidate, &next.spec)
    };
    let has_quota = |namespace: &Text| cluster.quotas.in_namespace(namespace).any(covers);
    let (class, namespace) = (&next.spec.priority_class, &daemonset.key.namespace);
    let was_admitted = daemonset.pods.iter().any(|pod| pod.daemon.spec.priority_class == *class);
    if !is_critical(&next.spec) || was_admitted || has_quota(namespace) || !has_quota(&"kube-system".into()) {
        return None;
    }
    Some(format!(
        "kube-system has a ResourceQuota for {class}, and {namespace} has none. Clusters such as GKE's then refuse \
         every pod. --server-dry-run tells."
    ))
}

/// Warns if a `hostNetwork` pod is probed on a port that another pod on the node uses. The scheduler checks only
/// declared ports, but the pod must listen on its probe's port whether or not that is declared.
fn held_probe_port(cluster: &Cluster, daemonset: &DaemonSetInfo, next: &NextPod) -> Option<String> {
    let is_undeclared = |port: &&u16| next.spec.ports.iter().all(|declared| declared.port != **port);
    let ports: Vec<&u16> = daemonset.template.needs.probe_ports.iter().filter(|_| next.spec.host_network).collect();
    if ports.is_empty() {
        return None;
    }
    let on_host = cluster.daemonsets.values().filter(|ds| ds.template.spec.host_network);
    let probed: HashMap<Uid, &[u16]> = on_host.map(|ds| (ds.uid, &*ds.template.needs.probe_ports)).collect();
    let holds = |pod: &Pod, port: &&u16| {
        let declares = pod.info.ports.iter().any(|held| held.port == **port && held.protocol == "TCP");
        (declares && is_undeclared(port))
            || (!declares && pod.owner().and_then(|owner| probed.get(&owner)).is_some_and(|ports| ports.contains(port)))
    };
    let mut held = Vec::new();
    for node in daemonset.eligible_nodes() {
        let mut others = node.info.pods.iter().filter(|pod| pod.occupies_node() && pod.owner() != Some(daemonset.uid));
        held.extend(others.find_map(|pod| Some((pod, ports.iter().find(|port| holds(pod, port))?))));
    }
    let (holder, port) = held.first()?;
    Some(format!(
        "It is on the host's network and is probed on port {port}, which another pod holds on {}, such as {}. The \
         scheduler does not see that, and the pod may fail to listen.",
        count(held.len(), "node"),
        holder.key
    ))
}

/// Warns if the apply would conflict with another field manager, or if it is uncertain which live fields it keeps.
pub(super) fn of_ownership(live: &DaemonSet, proposal: &Proposal, differences: &[Difference]) -> Option<String> {
    let (ownership, written) = (&live.ownership, proposal.as_written.as_ref()?);
    match ownership.method {
        ApplyMethod::ClientSide => None,
        ApplyMethod::ServerSide => {
            let set_again = differences.iter().filter(|difference| difference.after.is_some());
            let conflicts = set_again.filter_map(|difference| {
                Some(format!("{} ({})", difference.field, manager_of(ownership, &difference.field)?))
            });
            let conflicts = Some(some_of(conflicts, 3)).filter(|text| !text.is_empty())?;
            Some(format!("Another manager owns {conflicts}. A server-side apply fails unless it forces conflicts."))
        }
        ApplyMethod::HelmClientSide => {
            let mut surviving = differences::surviving(live, written, &proposal.daemonset);
            surviving.retain(|survivor| !survivor.set_by.is_empty() && !survivor.field.ends_with("restartedAt"));
            let fields =
                Some(some_of(surviving.iter().map(|survivor| &survivor.field), 3)).filter(|text| !text.is_empty())?;
            Some(format!(
                "Helm keeps {fields}, unless the release's previous manifest had it too, which we cannot see."
            ))
        }
        ApplyMethod::Unknown => {
            let left_out =
                differences.iter().filter(|difference| difference.after.is_none()).map(|difference| &difference.field);
            let fields = Some(some_of(left_out, 3)).filter(|text| !text.is_empty())?;
            let why = if ownership.applier.is_empty() {
                "the DaemonSet was read without managed fields".into()
            } else {
                format!("{} made the DaemonSet without applying it", ownership.applier)
            };
            Some(format!("The plan removes {fields}, which a merge may keep. Their owner cannot be told, since {why}."))
        }
    }
}

/// If we cannot tell which omitted fields survive the apply, warns when keeping them all would block the pod, or make
/// it preempt, on more nodes.
pub(super) fn worse_if_all_survives(judge: &Judge, proposal: &Proposal) -> Option<String> {
    let &Judge { inputs, index, .. } = judge;
    let other = DaemonSet { uid: proposal.daemonset.uid, ..proposal.if_all_survives.clone()? };
    let daemonset = inputs.daemonset(index, &other);
    let next = proposed_pod(inputs, index, &daemonset, None);
    let nodes = Judge::new(inputs, index, &daemonset, &next).tally().obstructed;
    if nodes <= judge.tally().obstructed {
        return None;
    }
    Some(format!(
        "If the fields that the manifest leaves out survive, each pod requests {}, and is blocked or evicts pods on {}.",
        next.request(),
        count(nodes, "node")
    ))
}

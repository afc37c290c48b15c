//! The remedy of a higher priority class, and the quota that some clusters demand for one.

use serde_json::{Value, json};

use super::remedy::{Remedy, RemedyKind};
use crate::{
    kubernetes::admission::priority::{class_named, set_class},
    model::*,
    predict::{Answer, Assumptions, DaemonSetInfo, DaemonSetNode, Judge},
};

/// Offers the lowest class that places the pod on the most blocked nodes. It also offers `system-cluster-critical` if
/// that places as many.
pub(super) fn raise_priority(judge: &Judge, blocked: &[&DaemonSetNode]) -> Vec<Remedy> {
    let &Judge { inputs, daemonset, next, .. } = judge;
    let cluster = inputs.cluster;
    let nodes_placed_by = |class: &PriorityClass| {
        judge.with_edit(
            |spec| set_class(spec, class),
            |edited| {
                let answer =
                    |node: &&DaemonSetNode| edited.ask(&edited.daemonset.nodes[node.position], Assumptions::default());
                blocked.iter().map(answer).filter(|answer| !matches!(answer, Answer::DoesNotRun(_))).count()
            },
        )
    };
    let classes = candidate_classes(&cluster.priority_classes, next.priority());

    let mut best: Option<(&PriorityClass, usize)> = None;
    for class in &classes {
        let placed = nodes_placed_by(class);
        if placed > best.map_or(0, |(_, most)| most) {
            best = Some((class, placed));
        }
        if placed == blocked.len() {
            break;
        }
    }
    let Some((lowest, most)) = best else {
        return vec![Remedy::advice(
            "No priority class helps: even with every pod of lower priority gone, the pod would not be placed.",
        )];
    };
    let mut offered = vec![lowest];
    if let Some(built_in) = classes.iter().find(|class| &*class.key.name == CLUSTER_CRITICAL)
        && built_in != lowest
        && nodes_placed_by(built_in) == most
    {
        offered.push(built_in);
    }

    let remedy = |class: &PriorityClass| {
        let name = &class.key.name;
        let (victims, warning, not_known) = judge.with_edit(
            |spec| set_class(spec, class),
            |edited| {
                let pods = all_victims(edited);
                let keys: Vec<Key> = pods.iter().map(|pod| pod.key.clone()).collect();
                (
                    keys,
                    warn_of_daemonset_victims(cluster, daemonset.uid, &pods),
                    edited.count_verdicts()[&Verdict::Unknown],
                )
            },
        );
        let (of, evicted) = (count(blocked.len(), "blocked node"), count(victims.len(), "pod"));
        let only = if most < blocked.len() { "only " } else { "" };
        let mut summary = format!(
            "Use the priority class {name}, which places the pod on {only}{most} of {of}, and evicts {evicted}."
        );
        if not_known > 0 {
            summary += &format!(" Whether it then runs is not known for {}.", count(not_known, "node"));
        }
        let rank = if warning.is_some() { RemedyKind::Advice } else { RemedyKind::RaisePriority };
        summary.extend(warning);
        let mut manifest = None;
        if class.value >= CRITICAL_PRIORITY {
            summary += " Some providers, such as GKE, admit that class only under a quota for it.";
            manifest = Some(quota_for_class(daemonset, name));
        }
        Remedy { victims, manifest, rank, ..Remedy::new(RemedyKind::RaisePriority, summary) }
            .patching_spec(json!({"template": {"spec": class_patch(&daemonset.template.spec, name)}}))
    };
    offered.into_iter().map(remedy).collect()
}

/// The remedy of setting the priority class `name`. It is not simulated here, so the caller must have done that.
pub fn use_class(judge: &Judge, name: &str) -> Remedy {
    let patch = json!({"template": {"spec": class_patch(&judge.daemonset.template.spec, name)}});
    Remedy::new(RemedyKind::RaisePriority, format!("Use the priority class {name}."))
        .patching_spec(patch)
        .with_manager_instructions(judge)
}

/// The classes that may preempt and whose value is at least `priority`, lowest first.
fn candidate_classes(classes: &Table<PriorityClass>, priority: i32) -> Vec<PriorityClass> {
    let built_in = [CLUSTER_CRITICAL, NODE_CRITICAL].into_iter().filter_map(|name| class_named(classes, name));
    let mut candidates: Vec<_> = classes.values().cloned().chain(built_in).collect();
    candidates.retain(|class| class.preemption_policy != PreemptionPolicy::Never && class.value >= priority);
    candidates.sort_by_key(|class| (class.value, class.key.clone()));
    candidates.dedup();
    candidates
}

fn all_victims<'a>(judge: &Judge<'a>) -> Vec<&'a Pod> {
    let mut victims: Vec<&Pod> = judge.outcomes().iter().flat_map(|outcome| judge.victims(outcome)).collect();
    victims.sort_by_key(|pod| &pod.key);
    victims
}

/// A warning, if some of the victims belong to other DaemonSets. Their replacements are pinned to the same full nodes,
/// and would stay Pending.
fn warn_of_daemonset_victims(cluster: &Cluster, own: Uid, victims: &[&Pod]) -> Option<String> {
    let of_daemonsets = || victims.iter().filter(|pod| pod.daemon.is_some() && pod.owner() != Some(own));
    let owners: HashSet<_> = of_daemonsets().filter_map(|pod| pod.owner()).collect();
    let nodes: HashSet<_> = of_daemonsets().map(|pod| &pod.node).collect();
    if nodes.is_empty() {
        return None;
    }
    let names = some_of(cluster.daemonsets.values().filter(|ds| owners.contains(&ds.uid)).map(|ds| &ds.key), 3);
    Some(format!(" That moves the outage: it leaves {} without the pod of {names}.", count(nodes.len(), "node")))
}

/// A template may spell out the `priority` and `preemptionPolicy` of its old class. Admission refuses a pod if those
/// contradict the new class, so the patch removes them.
fn class_patch(template: &PodSpec, class: &str) -> Value {
    let mut patch = json!({"priorityClassName": class});
    if template.priority.is_some() {
        patch["priority"] = Value::Null;
    }
    if template.preemption_policy.is_some() {
        patch["preemptionPolicy"] = Value::Null;
    }
    patch
}

/// A ResourceQuota that admits pods of `class` in the DaemonSet's namespace.
pub(super) fn quota_for_class(daemonset: &DaemonSetInfo, class: &str) -> Value {
    // Allow four pods for each node, rounded up to a thousand, so that a surge fits and the cluster can grow.
    let pods = (4 * daemonset.nodes.len()).next_multiple_of(1000).max(1000);
    let scope = json!({"scopeName": "PriorityClass", "operator": "In", "values": [class]});
    json!({
        "apiVersion": "v1",
        "kind": "ResourceQuota",
        "metadata": {"name": format!("allow-{class}"), "namespace": daemonset.key.namespace},
        "spec": {
            "hard": {"pods": pods.to_string()},
            "scopeSelector": {"matchExpressions": [scope]},
        },
    })
}

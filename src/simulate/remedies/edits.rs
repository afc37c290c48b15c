//! Template edits for problems other than room: a toleration for a taint that keeps the pod off nodes, and a larger
//! memory limit after an OOM kill.

use std::{collections::BTreeSet, sync::Arc};

use serde_json::{Value, json};

use super::remedy::{Remedy, RemedyKind, fit_sentence};
use crate::{
    kubernetes::node_matching::Mismatch,
    model::*,
    predict::Judge,
    report::{
        health::killed_container,
        network::{is_kept_off_by_not_ready_taint, nodes_without_network},
        placement::misscheduled,
        pools::is_startup_taint,
    },
};

pub fn template_edits(judge: &Judge) -> Vec<Remedy> {
    let mut remedies = Vec::from_iter(tolerate_not_ready(judge));
    remedies.extend(raise_limits(judge));
    remedies.extend(tolerate_new_taints(judge));
    if judge.daemonset.strategy == Strategy::OnDelete {
        for remedy in remedies.iter_mut().filter(|remedy| remedy.patch.is_some()) {
            remedy.summary += " Under OnDelete, a pod that exists gets the change only once it is deleted.";
        }
    }
    remedies
}

/// Offers a network agent the toleration that it needs to start on nodes that are NotReady until it runs.
fn tolerate_not_ready(judge: &Judge) -> Option<Remedy> {
    let daemonset = judge.daemonset;
    let mut nodes = nodes_without_network(judge.inputs, judge.index);
    nodes.retain(|unready| {
        unready.is_blocked_by(daemonset) && is_kept_off_by_not_ready_taint(&daemonset.placement, unready.node.node)
    });
    let names: Vec<&Text> = nodes.iter().map(|unready| &unready.node.node.name).collect();
    let taint = Taint { key: NOT_READY_TAINT.into(), value: Text::default(), effect: Effect::NoSchedule };
    tolerate(judge, &taint, &names, "so that it can start on a node that is NotReady without it.")
}

/// Offers a toleration for each taint that has made a node ineligible while the DaemonSet's pod is still there.
fn tolerate_new_taints(judge: &Judge) -> Vec<Remedy> {
    let mut kept_off = Vec::new();
    for (node, why) in misscheduled(judge.daemonset).filter(|(node, _)| node.state != NodeState::Draining) {
        if let Mismatch::Taint(taint) = why
            && !is_node_state_taint(taint)
        {
            kept_off.push((taint, node.name()));
        }
    }
    let mut remedies = Vec::new();
    for taint in kept_off.iter().map(|(taint, _)| *taint).collect::<BTreeSet<_>>() {
        let nodes: Vec<&Text> =
            kept_off.iter().filter(|(of_node, _)| *of_node == taint).map(|(_, name)| *name).collect();
        remedies.extend(tolerate(judge, taint, &nodes, "unless that taint is there to retire its nodes."));
    }
    remedies
}

/// Offers to tolerate `taint`. `purpose` ends the summary's first sentence. `None` if the toleration would make none of
/// `nodes` eligible.
fn tolerate(judge: &Judge, taint: &Taint, nodes: &[&Text], purpose: &str) -> Option<Remedy> {
    if nodes.is_empty() {
        return None;
    }
    let mut template = Template::clone(&judge.daemonset.template);
    let value = Tolerated::Equal(taint.value.clone());
    template.spec.placement.tolerations.push(Toleration { key: taint.key.clone(), value, effect: Some(taint.effect) });
    let (regained, eligible, tally) = judge.with_template(Arc::new(template), |edited| {
        let eligible: HashSet<&Text> = edited.daemonset.eligible_nodes().map(|node| node.name()).collect();
        let regained: Vec<Text> = nodes.iter().copied().filter(|name| eligible.contains(name)).cloned().collect();
        (regained, eligible.len(), edited.tally())
    });
    if regained.is_empty() {
        return None;
    }
    let gained = count(eligible - judge.daemonset.eligible, "more node");
    let summary = format!("Tolerate {taint}, {purpose} It is then wanted on {gained}.");
    if tally.obstructed > 0 {
        let nodes = count(tally.obstructed, "node");
        return Some(Remedy::advice(format!("{summary} Make room first: the new pod would lack room on {nodes}.")));
    }
    let summary = format!("{summary} {}", fit_sentence(tally));
    let patch = toleration_patch(taint, &judge.daemonset.template.spec.placement.tolerations);
    Some(Remedy { nodes: regained, patch: Some(patch), ..Remedy::new(RemedyKind::AddToleration, summary) })
}

fn raise_limits(judge: &Judge) -> Vec<Remedy> {
    let pods = judge.daemonset.pods.iter().filter(|pod| pod.is_live());
    let mut killed: Vec<_> = pods.filter_map(|pod| killed_container(*pod, judge.inputs)).collect();
    // Keep one entry for each container: the largest limit at which it was OOM-killed.
    killed.sort_by(|a, b| b.cmp(a));
    killed.dedup_by_key(|(name, _)| *name);
    killed.into_iter().map(|(name, limit)| raise_limit(judge, name, limit)).collect()
}

/// Offers to double the container's memory limit. `too_small` is the limit at which it was OOM-killed, if it had one.
fn raise_limit(judge: &Judge, name: &Text, too_small: Option<Quantity>) -> Remedy {
    let Some(too_small) = too_small else {
        return Remedy::advice(format!(
            "Container {name} has no memory limit of its own, so its node or its pod ran out of memory. Raise its \
                 request to what it uses."
        ));
    };
    let in_template = judge.daemonset.template.spec.resources.container(name);
    let (Some(in_template), Some(predicted)) = (in_template, judge.next.spec.resources.container(name)) else {
        return Remedy::advice(format!(
            "Container {name} is not in the template. Raise its limit where it is injected."
        ));
    };
    if let Some(sizer) = &judge.next.sizer {
        return Remedy::advice(format!("{sizer} sizes container {name}. Check its bounds there."));
    }
    if predicted.resources.limits.get(MEMORY).is_none_or(|limit| *limit > too_small) {
        return Remedy::advice(format!(
            "The next pod gives container {name} more than {too_small}. Let it be replaced."
        ));
    }

    let limit = too_small.scaled(Quantity(2), Quantity(1));
    let nodes = judge.daemonset.nodes.iter().filter(|node| node.needs_pod());
    if let Some(node) = nodes.min_by_key(|node| node.node.allocatable.memory)
        && limit > Amount(MEMORY, node.node.allocatable.memory / 2).quantity()
    {
        return Remedy::advice(format!(
            "Twice the limit of container {name} is over half of node {}, and would starve its other pods. Find out \
                 why it needs more than {too_small}.",
            node.name()
        ));
    }

    // Memory that a container uses beyond its request is not reserved for it. So try a larger request first, and keep
    // the present one if that does not fit.
    let present = predicted.resources.requests.get(MEMORY).copied().unwrap_or_default();
    let wanted = present.scaled(Quantity(2), Quantity(1)).max(too_small);
    let mut note = String::new();
    let mut without_room = 0;
    for request in [wanted, present] {
        let resize = |spec: &mut PodSpec| {
            if let Some(container) = spec.resources.container_mut(name) {
                container.resources.limits.insert(MEMORY.into(), limit);
                container.resources.requests.insert(MEMORY.into(), request);
            }
        };
        let tally = judge.with_edit(resize, |edited| edited.tally());
        without_room = tally.obstructed;
        if without_room == 0 {
            let summary = format!(
                "Raise the memory limit of container {name} from {too_small} to {limit}, with a request of \
                     {request}. {}{note}",
                fit_sentence(tally)
            );
            let resources = json!({"limits": {MEMORY: limit.to_string()}, "requests": {MEMORY: request.to_string()}});
            let list = if in_template.role == Role::App { "containers" } else { "initContainers" };
            let patch = json!({"template": {"spec": {list: [{"name": name, "resources": resources}]}}});
            return Remedy::new(RemedyKind::RaiseLimit, summary).patching_spec(patch);
        }
        note = format!(
            " A request of {wanted} would not fit on {}, so the extra memory is not reserved.",
            count(without_room, "node")
        );
    }
    let nodes = count(without_room, "node");
    Remedy::advice(format!(
        "With a memory limit of {limit} for container {name}, the pod would be refused or not fit on {nodes}."
    ))
}

/// Whether the taint marks a node that is starting, broken or about to be removed. Such a taint protects pods, so
/// tolerating it does harm.
fn is_node_state_taint(taint: &Taint) -> bool {
    let prefixes = ["node.kubernetes.io/", "node.cloudprovider.kubernetes.io/", "aws-node-termination-handler/"];
    is_startup_taint(taint, None) || prefixes.iter().any(|prefix| taint.key.starts_with(prefix))
}

/// A strategic merge patch replaces the whole list of tolerations. So if the template has any, this returns a JSON
/// patch that appends to the list.
fn toleration_patch(taint: &Taint, present: &[Toleration]) -> Value {
    let toleration = if taint.value.is_empty() {
        json!({"key": taint.key, "operator": "Exists", "effect": taint.effect})
    } else {
        json!({"key": taint.key, "operator": "Equal", "value": taint.value, "effect": taint.effect})
    };
    if present.is_empty() {
        json!({"spec": {"template": {"spec": {"tolerations": [toleration]}}}})
    } else {
        json!([{"op": "add", "path": "/spec/template/spec/tolerations/-", "value": toleration}])
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::*;

    fn first_remedy(objects: impl IntoIterator<Item = Value>) -> Remedy {
        explain(objects, "agent").remedies.remove(0)
    }

    #[test]
    fn a_larger_limit_is_offered_only_as_far_as_it_fits() {
        let agent = daemonset("agent", "memory=1Gi").limits("memory=1Gi");
        let killed = running(&agent, "a").not_ready().crashed("OOMKilled", 60);
        let beside = |other: Value| first_remedy([node("a"), agent.clone(), killed.clone(), other]);
        let resources = |remedy: &Remedy| {
            remedy.patch.as_ref().unwrap()["spec"]["template"]["spec"]["containers"][0]["resources"].clone()
        };

        let roomy = beside(pod("web", "a", "memory=6Gi"));
        assert_eq!(resources(&roomy), json!({"limits": {"memory": "2Gi"}, "requests": {"memory": "2Gi"}}));
        let packed = beside(pod("web", "a", "memory=7Gi"));
        assert_eq!(resources(&packed), json!({"limits": {"memory": "2Gi"}, "requests": {"memory": "1Gi"}}));
        assert!(packed.summary.contains("A request of 2Gi would not fit on 1 node"), "{}", packed.summary);
        assert_eq!(beside(node("a").allocatable("memory=3Gi")).kind, RemedyKind::Advice);
        assert_eq!(beside(limit_range("default", "max", "memory=1Gi")).kind, RemedyKind::Advice);
    }

    #[test]
    fn a_toleration_is_added_to_the_others_and_only_if_the_rollout_fits() {
        let other = json!([{"key": "other", "operator": "Exists", "tolerationSeconds": 5}]);
        let agent = daemonset("agent", "cpu=1").with_pod_spec("/tolerations", other);
        let held = |name| node(name).taint("hold", "yes", "NoSchedule");
        let objects = [held("a"), held("b"), running(&agent, "a"), agent];

        let remedy = first_remedy(objects.clone());
        let added = json!({"key": "hold", "operator": "Equal", "value": "yes", "effect": "NoSchedule"});
        assert_eq!(
            remedy.patch,
            Some(json!([{"op": "add", "path": "/spec/template/spec/tolerations/-", "value": added}]))
        );
        assert!(remedy.summary.contains("2 more nodes"), "{}", remedy.summary);
        assert_eq!(first_remedy(objects.into_iter().chain([pod("web", "b", "cpu=4")])).patch, None);
    }

    #[test]
    fn a_taint_that_tells_of_the_nodes_state_is_not_to_be_tolerated() {
        for key in [
            "node.kubernetes.io/out-of-service",
            "node.cilium.io/agent-not-ready",
            "aws-node-termination-handler/spot-itn",
        ] {
            let agent = daemonset("agent", "");
            let explained = explain([node("a").taint(key, "", "NoSchedule"), running(&agent, "a"), agent], "agent");
            assert_eq!(explained.remedies.len(), 0, "{key}");
        }
    }

    #[test]
    fn only_the_network_agent_is_told_to_tolerate_a_node_that_is_not_ready() {
        let remedies = |agent: Value| explain([node("a").without_network(), agent], "agent").remedies;
        assert_eq!(remedies(daemonset("agent", "").network_agent())[0].kind, RemedyKind::AddToleration);
        assert_eq!(remedies(daemonset("agent", "")).len(), 0);
    }
}

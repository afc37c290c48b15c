//! Finds where a DaemonSet's selector and tolerations do not match the nodes: misscheduled pods, near misses and
//! startup taints.

use std::collections::BTreeMap;

use super::{notice::Notice, pools::is_startup_taint};
use crate::{
    kubernetes::node_matching::{Mismatch, affinity_mismatch, mismatch},
    model::*,
    predict::{DaemonSetInfo, DaemonSetNode},
};

/// The suffixes of the labels that describe a node's platform. Charts ship a DaemonSet for each platform, and most of
/// those are meant to select no node.
const PLATFORM_LABELS: &[&str] =
    &["/os", "/arch", "/instance-type", "/instance-family", "/instance-category", "/machine-family", "/sku-name"];

/// Words that are too common to link a taint's key to a DaemonSet's name.
const GENERIC_WORDS: &str =
    "agent autoscaler aws cluster cni csi daemon daemonset gke io k8s kube kubernetes node not ready startup taint";

/// Agents whose name does not reveal which startup taint they remove, each with that taint, or "" for none.
const KNOWN_TAINT_OWNERS: &[(&str, &str)] = &[
    ("anetd", "node.cilium.io/agent-not-ready"),
    ("cilium-envoy", ""),
    ("cloud-node-manager", "node.cloudprovider.kubernetes.io/uninitialized"),
];

/// Returns the ineligible nodes that still have a pod, each with the rule that excludes it. The controller will not
/// replace those pods. A node that is not Ready is left out, since its taints go when it recovers.
pub fn misscheduled<'a>(
    daemonset: &'a DaemonSetInfo<'a>,
) -> impl Iterator<Item = (&'a DaemonSetNode<'a>, Mismatch<'a>)> {
    let has_stray_pod = |node: &&DaemonSetNode| {
        !node.eligible && !node.paced && node.node.readiness == Readiness::Ready && node.has_live_pod()
    };
    let nodes = daemonset.nodes.iter().filter(has_stray_pod);
    nodes.filter_map(|node| Some((node, mismatch(&daemonset.placement, node.indexed.node)?)))
}

/// Returns one notice for each taint or label. Draining nodes are left out, since they are about to go anyway.
pub(super) fn misscheduled_notices(daemonset: &DaemonSetInfo) -> Vec<Notice> {
    let mut by_cause = BTreeMap::<String, Vec<&Text>>::new();
    for (node, why) in misscheduled(daemonset).filter(|(node, _)| node.state != NodeState::Draining) {
        by_cause.entry(why.to_string()).or_default().push(node.name());
    }
    let describe = |(cause, nodes): (String, Vec<&Text>)| {
        let (number, names) = (count(nodes.len(), "node"), some_of(nodes, 3));
        let text = format!("Its pod on {number} ({names}) will not be replaced: the {cause} now keeps it off.");
        let topic =
            format!("The {cause} now keeps these DaemonSets off some nodes, so their pods there will not be replaced.");
        Notice::of_daemonset(&daemonset.key, text, topic, format!("{number}: {names}"))
    };
    by_cause.into_iter().map(describe).collect()
}

/// Explains why a DaemonSet has no eligible node and no pod. It names a taint on a node whose labels match, or else the
/// rule that excludes the most nodes.
pub(super) fn why_nowhere(daemonset: &DaemonSetInfo) -> Option<String> {
    if daemonset.nodes.iter().any(|node| node.eligible || node.paced || node.has_live_pod()) {
        return None;
    }
    let mut nodes_by_cause = Vec::<(Mismatch, usize)>::new();
    for why in daemonset.nodes.iter().filter_map(|node| mismatch(&daemonset.placement, node.indexed.node)) {
        match nodes_by_cause.iter_mut().take(10).find(|(known, _)| *known == why) {
            Some((_, nodes)) => *nodes += 1,
            None => nodes_by_cause.push((why, 1)),
        }
    }
    nodes_by_cause
        .iter()
        .max_by_key(|(why, nodes)| (matches!(why, Mismatch::Taint(_)), *nodes))
        .map(|(why, _)| why.to_string())
}

/// Returns the startup taints that wait for this DaemonSet's pod, each with the nodes that have the taint and no Ready
/// pod. New nodes are left out. A taint is linked to the DaemonSet only by its key.
pub(super) fn held_startup_taints<'a>(daemonset: &'a DaemonSetInfo) -> BTreeMap<&'a Taint, Vec<&'a Text>> {
    let name = &daemonset.key.name;
    let is_its_own = |taint: &Taint| {
        if let Some((_, key)) = KNOWN_TAINT_OWNERS.iter().find(|(holder, _)| name == holder) {
            return taint.key == *key;
        }
        let in_key = |word: &str| taint.key.split(['.', '/', '-']).any(|part| part == word);
        let is_named = taint.key.ends_with(&format!("/{}.{name}", daemonset.key.namespace))
            || name.split('-').any(|word| GENERIC_WORDS.split(' ').all(|generic| generic != word) && in_key(word));
        let looks_like_startup_taint =
            is_startup_taint(taint, None) || taint.key.ends_with("not-ready") || taint.key.contains("startup");
        is_named && looks_like_startup_taint && taint.effect != Effect::PreferNoSchedule
    };
    let mut by_taint = BTreeMap::<_, Vec<_>>::new();
    for node in daemonset.nodes.iter().filter(|node| node.eligible && !node.node.taints.is_empty()) {
        if matches!(node.state, NodeState::Healthy | NodeState::Unready)
            && !node.live_pods().any(|pod| pod.daemon.ready)
        {
            for taint in node.indexed.node.taints.iter().filter(|taint| is_its_own(taint)) {
                by_taint.entry(taint).or_default().push(node.name());
            }
        }
    }
    by_taint
}

/// For a DaemonSet that selects no node, describes a node that it misses by a single label or taint.
pub(super) fn near_miss_notice(daemonset: &DaemonSetInfo) -> Option<String> {
    let mut nodes = daemonset.nodes.iter().filter(|node| node.state == NodeState::Healthy);
    let near_miss = nodes.find_map(|node| near_miss(&daemonset.placement, node.node))?;
    Some(format!("It selects no node. {near_miss}"))
}

fn near_miss(placement: &Placement, node: &Node) -> Option<String> {
    if let Mismatch::Taint(taint) = mismatch(placement, node)? {
        // A startup taint that lingers has a notice of its own.
        if is_startup_taint(taint, None) {
            return None;
        }
        return Some(format!("Node {} has the right labels, and the taint {taint}.", node.name));
    }
    let listed =
        placement.requirements().filter(|requirement| matches!(requirement.operator, Operator::In | Operator::Exists));
    let by_affinity =
        listed.map(|requirement| (requirement.key.clone(), requirement.values.first().cloned().unwrap_or_default()));
    for (key, value) in placement.node_selector.iter().cloned().chain(by_affinity) {
        let Some((actual_key, actual_value)) = similar_label(&node.labels, &key, &value) else { continue };
        let corrected = Labels::from_iter([(key.clone(), value.clone())]);
        if affinity_mismatch(placement, &Node { labels: node.labels.with(&corrected), ..node.clone() }).is_none() {
            let name = &node.name;
            return Some(format!("It asks for {key}={value:?}, and node {name} has {actual_key}={actual_value:?}."));
        }
    }
    None
}

/// Finds a node label with the same key and another value, or with the same value and an easily confused key.
fn similar_label<'a>(labels: &'a Labels, key: &str, value: &str) -> Option<&'a (Text, Text)> {
    let is_misspelt = |wanted: &str, actual: &str| closest(wanted, [actual]).is_some();
    if let Some(label @ (_, actual)) = labels.iter().find(|(actual, _)| &**actual == key) {
        let is_platform = PLATFORM_LABELS.iter().any(|end| key.ends_with(end));
        let is_near = &**actual != value && (!is_platform || actual.eq_ignore_ascii_case(value));
        return if is_near { Some(label) } else { None };
    }
    let without_prefix = |key: &str| key.rsplit('/').next().unwrap_or_default().replace("master", "control-plane");
    labels.iter().find(|(actual_key, actual_value)| {
        &**actual_value == value && (is_misspelt(key, actual_key) || without_prefix(key) == without_prefix(actual_key))
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::testing::*;

    #[test]
    fn a_near_miss_is_named_and_a_daemonset_for_other_clusters_is_left_alone() {
        for (selector, labels, expected) in [
            ("role=", "role=true", Some(r#"It asks for role="", and node a has role="true"."#)),
            ("disktype=ssd", "disk-type=ssd", Some(r#"node a has disk-type="ssd"."#)),
            ("x.io/master=", "x.io/control-plane=", Some(r#"node a has x.io/control-plane=""."#)),
            ("kubernetes.io/os=Linux", "kubernetes.io/os=linux", Some(r#"has kubernetes.io/os="linux"."#)),
            ("kubernetes.io/os=windows", "kubernetes.io/os=linux", None),
            ("gpu=true", "role=true", None),
            ("role=a,gpu=true", "role=b", None),
        ] {
            let notices = analyze([node("a").labels(labels), daemonset("agent", "").on(selector)]).notices;
            assert_eq!(notices.len(), usize::from(expected.is_some()), "{selector}: {notices:?}");
            assert!(notices.iter().all(|notice| notice.text.ends_with(expected.unwrap())), "{notices:?}");
        }
    }

    #[test]
    fn an_affinity_and_a_taint_can_be_near_misses_too() {
        let terms = json!([{"matchExpressions": [requirement("tier", "In", &["edge"])]}]);
        let by_affinity = [node("a").labels("tier=Edge"), daemonset("agent", "").with_pod_spec(REQUIRED_TERMS, terms)];
        assert!(analyze(by_affinity).notices[0].text.ends_with(r#"has tier="Edge"."#));
        let by_taint = [node("a").taint("gpu", "", "NoSchedule"), daemonset("agent", "")];
        assert!(analyze(by_taint).notices[0].text.ends_with("the taint gpu:NoSchedule."));
    }

    #[test]
    fn a_pod_that_will_not_be_replaced_is_a_notice_unless_its_node_is_rebooting_or_leaving() {
        let tainted = |key| node("a").taint(key, "", "NoSchedule");
        for (node, pods, notices) in [
            (tainted("hold"), 1, 1),
            (tainted("karpenter.sh/disrupted"), 1, 0),
            (tainted("node.kubernetes.io/not-ready").not_ready(), 0, 0),
            (tainted("node.kubernetes.io/unschedulable"), 0, 0),
        ] {
            let agent = daemonset("agent", "");
            let report = analyze([node, running(&agent, "a"), agent]);
            assert_eq!((report.daemonsets[0].misscheduled_pods, report.notices.len()), (pods, notices));
            assert_eq!(report.alerts, []);
            assert!(report.notices.iter().all(|notice| notice.text.contains("the taint hold:NoSchedule")));
        }
    }
}

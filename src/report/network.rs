//! Finds the network agent whose failure keeps a node NotReady.

use super::health::why_unhealthy;
use crate::{
    kubernetes::node_matching::mismatch,
    model::*,
    predict::{ClusterIndex, DaemonSetInfo, DaemonSetNode, IndexedNode, Inputs},
};

/// CNI plugins that are chained to a main plugin. They write to the same folders and fail whenever it does, so they are
/// never blamed.
const CHAINED_PLUGINS: &[&str] = &["whereabouts", "istio-cni", "linkerd-cni", "kuma-cni", "cni-plugins"];
/// Multus also waits for another plugin, but the node needs it. So it is blamed only if no other agent fails.
const META_PLUGIN: &str = "multus";

/// A node that is past `--node-grace`, and is NotReady because its network plugin is not ready.
pub struct NodeWithoutNetwork<'a> {
    pub node: &'a IndexedNode<'a>,
    /// The network agents that do not work on the node. The cause is known only if there is exactly one.
    pub suspects: Vec<&'a DaemonSet>,
}

impl NodeWithoutNetwork<'_> {
    pub fn is_blocked_by(&self, daemonset: &DaemonSet) -> bool {
        matches!(self.suspects[..], [only] if only.uid == daemonset.uid)
    }
}

pub fn nodes_without_network<'a>(inputs: &'a Inputs<'a>, index: &'a ClusterIndex<'a>) -> Vec<NodeWithoutNetwork<'a>> {
    let waiting = index.nodes.iter().filter(|node| node.state == NodeState::Unready && node.node.lacks_network);
    let mut nodes: Vec<_> = waiting.map(|node| NodeWithoutNetwork { node, suspects: Vec::new() }).collect();
    if nodes.is_empty() {
        return nodes;
    }
    let is_chained = |ds: &DaemonSet| CHAINED_PLUGINS.iter().any(|plugin| ds.key.name.contains(plugin));
    for ds in inputs.cluster.active_daemonsets().filter(|ds| ds.template.is_network_agent && !is_chained(ds)) {
        let daemonset = inputs.daemonset(index, ds);
        for waiting in &mut nodes {
            if fails_on(inputs, &daemonset, &daemonset.nodes[waiting.node.position]) {
                waiting.suspects.push(ds);
            }
        }
    }
    for waiting in nodes.iter_mut().filter(|waiting| waiting.suspects.len() > 1) {
        waiting.suspects.retain(|ds| !ds.key.name.contains(META_PLUGIN));
    }
    nodes
}

fn fails_on(inputs: &Inputs, daemonset: &DaemonSetInfo, node: &DaemonSetNode) -> bool {
    if !node.has_live_pod() {
        return node.eligible || is_kept_off_by_not_ready_taint(&daemonset.placement, node.node);
    }
    !node.live_pods().any(|pod| pod.is_running() && why_unhealthy(pod, inputs).is_none())
}

/// Whether the `not-ready` taint alone keeps the pod off the node. For a network agent that is a deadlock: the agent
/// waits for the node to be Ready, and the node waits for the agent.
pub fn is_kept_off_by_not_ready_taint(placement: &Placement, node: &Node) -> bool {
    let mut when_ready = node.clone();
    when_ready.taints.retain(|taint| &*taint.key != NOT_READY_TAINT);
    mismatch(placement, node).is_some() && mismatch(placement, &when_ready).is_none()
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use serde_json::{Value, json};

    use crate::{
        report::{AlertName, Report},
        testing::*,
    };

    fn tolerant(name: &str) -> Value {
        daemonset(name, "").with_pod_spec("/tolerations", json!([{"operator": "Exists"}]))
    }

    fn crashing(daemonset: Value) -> Vec<Value> {
        vec![running(&daemonset, "a").not_ready().crashed("Error", 30), daemonset]
    }

    fn paged(report: &Report) -> Vec<String> {
        let pages = report.alerts.iter().filter(|alert| alert.name == AlertName::BlocksNode && alert.firing);
        pages.map(|alert| alert.daemonset.as_ref().unwrap().name.to_string()).collect()
    }

    #[test]
    fn only_the_network_agent_pages_and_what_cannot_be_told_is_a_notice() {
        let cni = || tolerant("cni").network_agent();
        let proxy = || tolerant("proxy").with_pod_spec("/hostNetwork", true);
        let intolerant = || daemonset("cni", "").network_agent();
        for (case, objects, expected) in [
            ("it crashes", crashing(cni()), Some("cni")),
            ("others suffer too", [crashing(cni()), crashing(proxy())].concat(), Some("cni")),
            (
                "a chained plugin too",
                [crashing(cni()), crashing(tolerant("multus").network_agent())].concat(),
                Some("cni"),
            ),
            ("it cannot start", vec![pending(&cni(), "a").with("/spec/nodeName", "a"), cni()], Some("cni")),
            ("only a chained plugin", crashing(tolerant("istio-cni-node").network_agent()), None),
            ("it has no pod", vec![cni()], Some("cni")),
            ("the taint keeps it off", vec![intolerant()], Some("cni")),
            ("it is for other nodes", vec![intolerant().on("pool=other")], None),
            ("it works", [vec![running(&cni(), "a"), cni()], crashing(proxy())].concat(), None),
            ("there are two", [crashing(cni()), crashing(tolerant("other").network_agent())].concat(), None),
        ] {
            let report = analyze(objects.into_iter().chain([node("a").without_network()]));
            assert_eq!(paged(&report), Vec::from_iter(expected), "{case}");
            let has_notice = report.notices.iter().any(|notice| notice.text.contains("network plugin"));
            assert_eq!(has_notice, expected.is_none(), "{case}");
        }
    }

    #[test]
    fn a_node_that_is_new_or_unready_for_another_reason_pages_nobody() {
        for node in [node("a").without_network().created(60), node("a").not_ready()] {
            assert_eq!(paged(&analyze(crashing(tolerant("cni").network_agent()).into_iter().chain([node]))), [""; 0]);
        }
    }

    #[test]
    fn a_reboot_is_no_finding_until_it_has_lasted_five_minutes() {
        let cni = tolerant("cni").network_agent();
        let mut watched = Watched::of([node("a"), running(&cni, "a"), cni.clone()]);
        watched.analyze();
        watched.put(node("a").without_network());
        watched.put(running(&cni, "a").not_ready());
        assert_eq!(watched.analyze().findings().count(), 0);
        watched.now = NOW + Duration::from_secs(300);
        assert_eq!(paged(&watched.analyze()), ["cni"]);
    }
}

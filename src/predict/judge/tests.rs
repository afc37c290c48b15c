use serde_json::{Value, json};

use crate::{predict::NodeVerdict, testing::*};

/// Each node's verdict and reasons, worst first, for the DaemonSet `agent`.
fn verdicts(objects: impl IntoIterator<Item = Value>) -> Vec<String> {
    let describe = |node: &NodeVerdict| {
        let mut words = vec![node.verdict.to_string()];
        words.extend(node.reasons.iter().map(|reason| reason.to_string()));
        words.extend(node.victims.iter().map(|victim| victim.name.to_string()));
        words.join(" ")
    };
    explain(objects, "agent").nodes.iter().map(describe).collect()
}

#[test]
fn the_verdict_follows_from_room_priority_and_the_node() {
    let agent = || daemonset("agent", "cpu=2");
    let urgent = || agent().priority_class("high");
    let with_sysctl = |name| daemonset("agent", "").with_pod_spec("/securityContext/sysctls", json!([{"name": name}]));
    let pressed = node("a").with("/status/conditions", json!([{"type": "DiskPressure", "status": "True"}]));
    for (node, agent, expected) in [
        (node("a"), daemonset("agent", "cpu=1"), "fits"),
        (node("a"), agent(), "blocked insufficient_cpu"),
        (node("a"), urgent(), "preempts insufficient_cpu web"),
        (node("a"), agent().priority_class("polite"), "blocked insufficient_cpu"),
        (node("a"), agent().priority_class("absent"), "blocked insufficient_cpu admission"),
        (node("a"), urgent().with_pod_spec("/nodeName", "a"), "blocked insufficient_cpu"),
        (node("a"), urgent().with_pod_spec("/schedulerName", "other"), "unknown insufficient_cpu web"),
        (pressed.clone(), daemonset("agent", "cpu=1"), "blocked kubelet_rejected"),
        (pressed, urgent(), "blocked insufficient_cpu kubelet_rejected web"),
        (node("a"), daemonset("agent", "").with_pod_spec("/os/name", "windows"), "blocked kubelet_rejected"),
        (node("a"), with_sysctl("net.ipv4.tcp_syncookies"), "fits"),
        (node("a"), with_sysctl("net.core.somaxconn"), "unknown"),
        (node("a").readiness("Unknown"), agent(), "excluded"),
        (node("a"), agent().on("disk=ssd"), "not_eligible"),
    ] {
        let classes = [priority_class("high", 1), priority_class("polite", 1).with("/preemptionPolicy", "Never")];
        let objects = [node, agent.clone(), pod("web", "a", "cpu=3")].into_iter().chain(classes);
        assert_eq!(verdicts(objects), [expected], "{agent}");
    }
}

#[test]
fn the_old_pod_gives_its_room_back_unless_a_surge_keeps_it() {
    let replacing = daemonset("agent", "cpu=3");
    let surging = replacing.clone().rolling_update(0, 1);
    let old = running(&replacing, "a").labels("pod-template-generation=0");
    assert_eq!(verdicts([node("a"), replacing, old.clone()]), ["fits"]);
    assert_eq!(verdicts([node("a"), surging.clone(), old.clone()]), ["blocked insufficient_cpu"]);
    assert_eq!(verdicts([node("a"), surging, old.not_ready()]), ["fits"]);
}

#[test]
fn a_disruption_budget_of_the_cluster_changes_the_victim() {
    let objects = vec![
        node("a"),
        daemonset("agent", "cpu=1").priority_class("system-node-critical"),
        pod("older", "a", "cpu=2").started(60),
        pod("younger", "a", "cpu=2").started(30),
    ];
    assert_eq!(verdicts(objects.clone()), ["preempts insufficient_cpu younger"]);
    let protected = [objects, vec![disruption_budget("pdb", "app=younger", 0)]].concat();
    assert_eq!(verdicts(protected), ["preempts insufficient_cpu older"]);
}

#[test]
fn a_quota_holds_as_many_pods_as_it_has_room_for() {
    let agent = daemonset("agent", "cpu=1");
    for (agent, hard, blocked) in
        [(agent.clone(), "cpu=3", 0), (agent.clone(), "cpu=2", 1), (agent.rolling_update(0, 1), "cpu=1", 3)]
    {
        let quota = quota("default", hard).with("/status/used", pairs("cpu=1"));
        let verdicts = verdicts([node("a"), node("b"), node("c"), running(&agent, "a"), agent, quota]);
        assert_eq!(verdicts.iter().filter(|verdict| *verdict == "blocked quota").count(), blocked, "{hard}");
    }
}

#[test]
fn anti_affinity_to_itself_lets_one_pod_into_each_domain() {
    let zones = || [("a", "zone=1"), ("b", "zone=1"), ("c", "zone=2")].map(|(name, zone)| node(name).labels(zone));
    let agent = daemonset("agent", "").avoiding(pod_term("app=agent", "zone"));
    assert_eq!(verdicts(zones().into_iter().chain([agent.clone()])), ["blocked pod_affinity", "fits", "fits"]);
    let settled = explain(zones().into_iter().chain([running(&agent, "b"), agent]), "agent");
    assert_eq!(settled.nodes[0].node, "a");

    let clinging = daemonset("agent", "").following(pod_term("app=agent", "zone"));
    assert_eq!(verdicts(zones().into_iter().chain([clinging])), ["unknown"; 3]);
}

#[test]
fn a_pod_that_was_let_in_under_the_level_shows_an_exemption() {
    let agent = daemonset("agent", "").network_agent();
    let labelled = |seconds_ago| {
        let written = json!([{"manager": "kubectl", "time": ago(seconds_ago)}]);
        namespace("default")
            .labels("pod-security.kubernetes.io/enforce=baseline")
            .with("/metadata/managedFields", written)
    };
    for (seconds_ago, expected) in [(60, "blocked admission"), (7200, "fits")] {
        assert_eq!(verdicts([node("a"), running(&agent, "a"), agent.clone(), labelled(seconds_ago)]), [expected]);
    }
}

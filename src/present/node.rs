//! One node: what is wrong there, and then the arithmetic behind its headroom.

use super::{
    commands::{self, shell_word},
    document::{Document, Page, Row, Tone},
    parts::{self, Columns},
};
use crate::{model::*, simulate::explain::NodeExplanation};

pub fn write(doc: &mut Document, node: &NodeExplanation) {
    doc.heading(format!("Node {}", node.node));
    // Ready is the least of the news if an agent is down, while any other state may be the reason that it is.
    if node.state == NodeState::Healthy {
        daemonsets_in_trouble(doc, node);
        state(doc, node);
    } else {
        state(doc, node);
        daemonsets_in_trouble(doc, node);
    }
    doc.heading("Headroom");
    headroom(doc, node);
    doc.section("The next pod of each DaemonSet, and what the node would have left", |doc| next_pods(doc, node));
}

fn state(doc: &mut Document, node: &NodeExplanation) {
    let network = "The node is NotReady, because its network plugin is not ready.";
    let (tone, text) = match (node.state, &node.network_suspects[..]) {
        (NodeState::Unready, [agent]) => {
            (Tone::Bad, format!("{network} {agent} is to blame: it is the network agent, and does not work here."))
        }
        (NodeState::Unready, [_, _, ..]) => (Tone::Bad, format!("{network} Several network agents do not work here.")),
        (NodeState::Unready, []) if node.lacks_network => {
            (Tone::Bad, format!("{network} No DaemonSet was found to be the cause."))
        }
        (NodeState::Unready, []) => (Tone::Bad, "The node is NotReady. Its conditions and events say why.".into()),
        (NodeState::Dead, _) => (Tone::Bad, "The node's kubelet has stopped reporting, so it has no headroom.".into()),
        (NodeState::Healthy, _) => (Tone::Plain, "The node is Ready.".into()),
        (NodeState::New, _) if !node.ready => {
            (Tone::Warning, "The node is NotReady. It has only just joined, so it raises no alert yet.".into())
        }
        (NodeState::Draining, _) if !node.ready => {
            (Tone::Warning, "The node is NotReady, and is being removed.".into())
        }
        (NodeState::New, _) => (
            Tone::Plain,
            "The node has only just joined or become Ready, so its missing pods raise no alert yet.".into(),
        ),
        (NodeState::Draining, _) => (Tone::Plain, "The node is being removed.".into()),
        (NodeState::Virtual, _) => {
            (Tone::Plain, "This is a virtual node, which runs no DaemonSet pods and has no headroom.".into())
        }
    };
    doc.item(tone, text);
    doc.links("Network agent:", Page::DaemonSet, &node.network_suspects);
    doc.links("Pool:", Page::Pool, [&node.nodepool]);
    if !node.taints.is_empty() {
        doc.detail(format!("Taints: {}", all_of(&node.taints)));
    }
    for agent in &node.network_suspects {
        doc.command(commands::to_explain(agent, &doc.target));
    }
    if tone != Tone::Plain && node.network_suspects.is_empty() {
        doc.command(format!("{} describe node {}", doc.target.kubectl(), shell_word(&node.node)));
    }
    if node.lacks_network && node.state != NodeState::Unready {
        doc.item(Tone::Warning, "Its network plugin is not ready.");
    }
}

/// What is wrong with one DaemonSet on the node.
struct Trouble<'a> {
    daemonset: Option<&'a Key>,
    text: String,
    details: &'a [String],
}

/// The network agent comes first, since other pods may fail only for the lack of a network.
fn daemonsets_in_trouble(doc: &mut Document, node: &NodeExplanation) {
    let mut troubles = Vec::new();
    for absent in &node.not_running {
        let text = format!("{} has no running pod here ({}).", absent.daemonset, absent.reason);
        troubles.push(Trouble { daemonset: Some(&absent.daemonset), text, details: &absent.details });
    }
    for failing in &node.not_working {
        let text = format!("Pod {} has started but does not work ({}).", failing.pod, failing.reason);
        troubles.push(Trouble { daemonset: failing.daemonset.as_ref(), text, details: &failing.details });
    }
    for ds in node.daemonsets.iter().filter(|ds| ds.next_pod.verdict == Verdict::Blocked) {
        if troubles.iter().all(|trouble| trouble.daemonset != Some(&ds.daemonset)) {
            let text = format!("The next pod of {} would not start here.", ds.daemonset);
            troubles.push(Trouble { daemonset: Some(&ds.daemonset), text, details: &ds.next_pod.details });
        }
    }
    let is_suspect = |daemonset: Option<&Key>| daemonset.is_some_and(|key| node.network_suspects.contains(key));
    troubles.sort_by_key(|trouble| !is_suspect(trouble.daemonset));

    // Where the node's own state has given the next step, a command for each DaemonSet would distract from it.
    let needs_commands = node.state == NodeState::Healthy;
    doc.list(troubles, |doc, Trouble { daemonset, text, details }| {
        doc.item(if is_suspect(daemonset) { Tone::Bad } else { Tone::Warning }, text);
        if !details.is_empty() {
            doc.detail(format!("Why: {}", details.join("; ")));
        }
        let Some(daemonset) = daemonset else { return };
        doc.links("DaemonSet:", Page::DaemonSet, [daemonset]);
        if needs_commands {
            doc.command(commands::to_explain(daemonset, &doc.target));
        }
    });
}

/// The resources that any pod on the node requests, or that a next pod would add.
fn columns(node: &NodeExplanation) -> Columns {
    Columns::of(node.pods.iter().map(|pod| &pod.request).chain(node.daemonsets.iter().map(|ds| &ds.growth)))
}

fn headroom(doc: &mut Document, node: &NodeExplanation) {
    let growths = node.daemonsets.iter().map(|ds| &ds.growth);
    let columns = columns(node);
    let resources =
        node.pods.iter().map(|pod| &pod.request).chain(growths).chain([&node.allocatable]).sum::<Resources>();
    let line = |what: String, priority: String, amount: &Resources| {
        Row::new([what, priority]).and(columns.cells(&amount.only(&resources)))
    };
    let minus = |amount: &Resources| &Resources::default() - amount;
    let mut rows = vec![line("allocatable".into(), String::new(), &node.allocatable)];
    // The pods that are cut from the list stay in the sum as one line, so that the columns still add up.
    let (shown, rest) = node.pods.split_at(doc.limit.min(node.pods.len()));
    for pod in shown {
        let name = format!("{}{}", pod.pod, if pod.terminating { " (terminating)" } else { "" });
        rows.push(line(name, pod.priority.to_string(), &minus(&pod.request)));
    }
    if !rest.is_empty() {
        let total = rest.iter().map(|pod| &pod.request).sum();
        rows.push(line(count(rest.len(), "smaller pod"), String::new(), &minus(&total)));
    }
    if let (Some(free), Some(headroom)) = (&node.free, &node.headroom) {
        if free != headroom {
            rows.push(line("= not requested".into(), String::new(), free));
        }
        for ds in node.daemonsets.iter().filter(|ds| !ds.growth.is_zero()) {
            rows.push(line(format!("more for the next pod of {}", ds.daemonset), String::new(), &minus(&ds.growth)));
        }
        rows.push(line("= node headroom".into(), String::new(), headroom));
    }
    doc.whole_table(columns.titles(&["", ">PRIORITY"], &[]), rows);
    if !rest.is_empty() {
        doc.cut(format!("One line stands for {}.", count(rest.len(), "smaller pod")));
    }
    if node.headroom.is_none() && node.state.can_run_pods() {
        doc.paragraph(Tone::Warning, "Its headroom is withheld, because a pod on this node cannot be read.");
    }
}

fn next_pods(doc: &mut Document, node: &NodeExplanation) {
    let columns = columns(node);
    let rows = node.daemonsets.iter().map(|ds| {
        let (key, next) = (&ds.daemonset, &ds.next_pod);
        let absent = node.not_running.iter().find(|absent| absent.daemonset == *key).map(|absent| absent.reason);
        let failing = node
            .not_working
            .iter()
            .find(|failing| failing.daemonset.as_ref() == Some(key))
            .map(|failing| failing.reason);
        // A next pod that fits says nothing of the pod that is down now, so the row shows both.
        let trouble = absent.or(failing);
        let tone = match parts::tone(next.verdict) {
            _ if node.network_suspects.contains(key) => Tone::Bad,
            Tone::Plain if trouble.is_some() => Tone::Warning,
            tone => tone,
        };
        Row::about(Page::DaemonSet, key)
            .and([trouble.map_or("", Reason::name), next.verdict.name()])
            .and(columns.cells(parts::headroom(next)))
            .and([parts::why(doc, next)])
            .tone(tone)
    });
    let rows: Vec<_> = rows.collect();
    doc.table(columns.titles(&["DAEMONSET", "DOWN NOW", "VERDICT"], &["WHY"]), rows);
}

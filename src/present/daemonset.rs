//! One DaemonSet: what is wrong, what to do, and then the figures behind both.

use std::collections::BTreeSet;

use super::{
    document::{Document, Page, Row, Tone},
    findings, parts, remedies, requests,
};
use crate::{
    model::*,
    predict::NodeVerdict,
    report::{DaemonSetReport, RolloutState},
    simulate::explain::{DaemonSetExplanation, LimitingNode, PodGroup},
};

pub fn write(doc: &mut Document, explanation: &DaemonSetExplanation, now: Time) {
    doc.heading(format!("DaemonSet {}", explanation.report.key()));
    what_is_wrong(doc, explanation, now);
    remedies::write(doc, &explanation.report.key(), &explanation.remedies, false);
    write_troubled_pods(doc, explanation, now);
    doc.section("The next pod", |doc| next_pod(doc, explanation));
    doc.section("Headroom", |doc| headroom(doc, explanation));
    requests::write(doc, explanation);
    doc.section("Rollout", |doc| rollout(doc, &explanation.report));
    doc.section("Nodes that it leaves out", |doc| parts::left_out(doc, &explanation.nodes));
}

pub(super) fn write_troubled_pods(doc: &mut Document, explanation: &DaemonSetExplanation, now: Time) {
    doc.section("Pending and missing pods", |doc| absent(doc, explanation, now));
    doc.section("Pods that have started but do not work", |doc| not_working(doc, explanation, now));
}

fn what_is_wrong(doc: &mut Document, explanation: &DaemonSetExplanation, now: Time) {
    if explanation.findings.is_empty() {
        let (tone, text) = without_findings(explanation);
        doc.item(tone, text);
    }
    for alert in &explanation.findings {
        findings::write(doc, alert, now);
    }
    if explanation.is_ignored {
        doc.item(Tone::Plain, "It has the annotation to be ignored, so it raises no alert, and report leaves it out.");
    }
    for refusal in &explanation.refusals {
        doc.item(Tone::Bad, format!("The API server refuses the pod: {refusal}"));
    }
    let victims = &explanation.report.preemptions.recent;
    if !victims.is_empty() {
        doc.item(Tone::Warning, format!("Lately evicted to make room for it: {}.", doc.names(victims)));
    }
    for warning in &explanation.warnings {
        doc.item(Tone::Warning, warning);
    }
}

/// The opening line for a DaemonSet without an alert. It may still be in trouble, so the line names the worst doubt.
fn without_findings(explanation: &DaemonSetExplanation) -> (Tone, String) {
    let ds = &explanation.report;
    let on = |verdict| count(ds.nodes(verdict), "node");
    let troubled = explanation.absent.len() + explanation.not_working.len();
    let reservation = if troubled > 0 {
        format!("it has {} Pending, missing or failing", count(troubled, "pod"))
    } else if ds.nodes(Verdict::Blocked) > 0 {
        format!("its next pod would not start on {}", on(Verdict::Blocked))
    } else if ds.eviction_loops > 0 {
        format!("its pod has kept failing on {}", count(ds.eviction_loops, "node"))
    } else if explanation.is_incomplete {
        "some objects cannot be read, so trouble may be hidden".into()
    } else if ds.nodes(Verdict::Preempts) > 0 {
        format!("a restart or rollout would evict other pods on {}", on(Verdict::Preempts))
    } else if ds.nodes(Verdict::Unknown) > 0 {
        format!("whether its next pod would start is not known for {}", on(Verdict::Unknown))
    } else if ds.nodes(Verdict::Excluded) > 0 {
        format!("that leaves aside {}, dead or virtual", on(Verdict::Excluded))
    } else if ds.eligible == 0 {
        "no node is eligible for its pod".into()
    } else {
        let tone = if explanation.warnings.is_empty() { Tone::Good } else { Tone::Plain };
        return (tone, "It raises no alert, and none of its pods is Pending, missing or unready.".into());
    };
    (Tone::Warning, format!("It raises no alert so far, but {reservation}."))
}

/// A pod that is absent or does not work.
struct TroubledPod<'a> {
    node: &'a str,
    pod: &'a str,
    reason: Reason,
    /// Since when the trouble has lasted. `None` if it does not count towards an alert, as on a draining node.
    since: Option<Time>,
    tone: Tone,
    why: String,
}

/// Writes the table of these pods. In a long table, only three rows are shown for each distinct trouble.
fn troubled_pods<'a>(doc: &mut Document, pods: impl ExactSizeIterator<Item = TroubledPod<'a>>, now: Time) {
    let (total, mut rows) = (pods.len(), Vec::new());
    let (mut seen, mut previous_why) = (HashMap::<_, usize>::default(), String::new());
    for troubled in pods {
        let alike = seen.entry((troubled.reason, troubled.tone, troubled.why.clone())).or_default();
        *alike += 1;
        if *alike > 3 && total > 5 && !doc.shows_all() {
            continue;
        }
        let why = parts::unless_repeated(&troubled.why, &previous_why);
        let lasted = troubled.since.map(|since| age(now - since)).unwrap_or_default();
        rows.push(
            Row::about(Page::Node, troubled.node)
                .and([troubled.pod, troubled.reason.name(), &lasted, why])
                .tone(troubled.tone),
        );
        previous_why = troubled.why;
    }
    doc.partial_table(["NODE", "POD", "REASON", "FOR", "WHY"], rows, total);
}

fn absent(doc: &mut Document, explanation: &DaemonSetExplanation, now: Time) {
    let pods = explanation.absent.iter().map(|absent| {
        let (tone, aside) = match absent.uncovered_since {
            Some(_) => (Tone::Bad, None),
            None if absent.node_state == NodeState::Healthy => (Tone::Plain, None),
            None => (Tone::Faint, Some(format!("the node is {}", absent.node_state))),
        };
        let pod = absent.pod.as_ref().map_or("none", |pod| &pod.name);
        let why = Vec::from_iter(aside.into_iter().chain(absent.details.clone())).join("; ");
        TroubledPod { node: &absent.node, pod, reason: absent.reason, since: absent.uncovered_since, tone, why }
    });
    troubled_pods(doc, pods, now);
}

fn not_working(doc: &mut Document, explanation: &DaemonSetExplanation, now: Time) {
    let pods = explanation.not_working.iter().map(|failing| {
        let (tone, aside) = match failing.unhealthy_since {
            Some(_) => (Tone::Bad, None),
            None if failing.ready => (Tone::Plain, Some("it is Ready again".into())),
            None if failing.node_state == NodeState::Healthy => (Tone::Plain, Some("another pod works there".into())),
            None => (Tone::Plain, Some(format!("the node is {}", failing.node_state))),
        };
        let why = Vec::from_iter(aside.into_iter().chain(failing.details.clone())).join("; ");
        TroubledPod {
            node: &failing.node,
            pod: &failing.pod.name,
            reason: failing.reason,
            since: failing.unhealthy_since,
            tone,
            why,
        }
    });
    troubled_pods(doc, pods, now);
}

fn next_pod(doc: &mut Document, explanation: &DaemonSetExplanation) {
    let ds = &explanation.report;
    let class = if ds.priority_class.is_empty() { String::new() } else { format!(" ({})", ds.priority_class) };
    let up_to = if explanation.requests_by_instance_type.len() > 1 { "up to " } else { "" };
    let (request, priority) = (parts::request(&ds.requests.next), ds.priority);
    let mut text = format!("It requests {up_to}{request} at priority {priority}{class}.");
    let mut outcomes = Vec::new();
    for (verdict, outcome) in [
        (Verdict::Fits, "fits on"),
        (Verdict::Preempts, "would evict other pods on"),
        (Verdict::Blocked, "would not start on"),
        (Verdict::Unknown, "may or may not start on"),
    ] {
        if ds.nodes(verdict) > 0 {
            outcomes.push(format!("{outcome} {}", ds.nodes(verdict)));
        }
    }
    if !outcomes.is_empty() {
        text += &format!(" Of {}, it {}.", count(ds.eligible, "eligible node"), outcomes.join(", and "));
    }
    if let Some(manager) = &explanation.managed_by {
        text += &format!(" The DaemonSet is managed by {manager}.");
    }
    let worst = Verdict::ALL.iter().find(|verdict| ds.nodes(**verdict) > 0);
    doc.paragraph(worst.map_or(Tone::Plain, |verdict| parts::tone(*verdict)), text);

    if ds.nodes(Verdict::Fits) < ds.eligible || doc.shows_all() {
        parts::verdicts_by_pool(doc, &explanation.nodes);
    }
    // A blocked node that the table of Pending pods has already explained is not listed again.
    let waiting =
        explanation.absent.iter().filter(|absent| absent.uncovered_since.is_some() && absent.reason.is_shortage());
    let explained: HashSet<&Text> = waiting.map(|absent| &absent.node).filter(|_| !doc.shows_all()).collect();
    let is_news = |node: &&NodeVerdict| node.verdict != Verdict::Blocked || !explained.contains(&node.node);
    parts::verdicts_by_node(doc, explanation.nodes.iter().filter(is_news));
}

fn headroom(doc: &mut Document, explanation: &DaemonSetExplanation) {
    let ds = &explanation.report;
    if explanation.limiting_nodes.is_empty() {
        if ds.eligible > ds.nodes(Verdict::Excluded) {
            doc.paragraph(Tone::Warning, "It is withheld, because a pod on one of its nodes cannot be read.");
        }
        return;
    }
    doc.say("How much the pod's request can grow, on the node that has the least left:");
    let groups: BTreeSet<PodGroup> =
        explanation.limiting_nodes.iter().flat_map(|limit| limit.taken.keys().copied()).collect();
    let row = |limit: &LimitingNode| {
        let taken = groups.iter().map(|group| limit.taken.get(group).copied().unwrap_or(0));
        let amounts = [limit.allocatable].into_iter().chain(taken).chain([limit.next_pod, limit.headroom]);
        let row = Row::new([parts::resource_name(&limit.resource)]).and_link(Page::Node, &limit.node);
        let tone = if limit.headroom < 0 && limit.next_pod > 0 { Tone::Bad } else { Tone::Plain };
        row.and(amounts.map(|amount| Amount(&limit.resource, amount).human())).tone(tone)
    };
    let taken = groups.iter().map(|group| match group {
        PodGroup::Workload => ">- WORKLOADS",
        PodGroup::OtherDaemonSet => ">- OTHER DAEMONSETS",
        PodGroup::Static => ">- STATIC PODS",
        PodGroup::Own => ">- ITS OLD POD",
        PodGroup::Nominated => ">- RESERVED FOR PENDING PODS",
    });
    let titles = ["RESOURCE", "NODE", ">ALLOCATABLE"].into_iter().chain(taken).chain([">- NEXT POD", ">= HEADROOM"]);
    doc.whole_table(titles, explanation.limiting_nodes.iter().map(row));

    if ds.nodes(Verdict::Blocked) + ds.nodes(Verdict::Preempts) > 0 || doc.shows_all() {
        parts::ceilings(doc, &explanation.largest_requests);
    }
}

fn rollout(doc: &mut Document, ds: &DaemonSetReport) {
    let rollout = &ds.rollout;
    let progress = format!(
        "The new pod works on {} of {}, and the old one is still on {}.",
        rollout.updated,
        count(ds.eligible, "node"),
        rollout.outdated
    );
    let (tone, state) = match rollout.state {
        RolloutState::Progressing | RolloutState::Stalled if ds.control_plane_outage.is_some() => {
            (Tone::Bad, format!("It waits for the control plane. {progress}"))
        }
        RolloutState::Complete => (Tone::Plain, "None is under way: no pod is of an earlier revision.".into()),
        RolloutState::Progressing => (Tone::Plain, format!("It is under way. {progress}")),
        RolloutState::Stalled => (Tone::Bad, format!("It is stuck. {progress}")),
        RolloutState::OnDelete => {
            (Tone::Plain, format!("A pod is replaced only when it is deleted (OnDelete). {progress}"))
        }
    };
    let mut limit = String::new();
    if rollout.state != RolloutState::OnDelete && rollout.next_burst > rollout.budget {
        limit = format!(", although {} allows {}", rollout.limiting_field, rollout.budget);
    }
    doc.paragraph(
        tone,
        format!("{state} The next edit would start {} at once{limit}.", count(rollout.next_burst, "pod")),
    );
    let rows = rollout.holders.iter().map(|holder| Row::about(Page::Node, &holder.node).and([holder.why]));
    doc.table(["STUCK ON", "WHY"], rows);
}

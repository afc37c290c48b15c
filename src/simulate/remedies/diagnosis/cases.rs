//! Gathers the evidence about each node, and finds the advice that follows from it.

use std::time::Duration;

use super::{
    by_reason::for_reason,
    causes::{CAUSES, Cause, Inspect, TERMINATION_MESSAGE_CAUSES},
};
use crate::{
    kubernetes::admission::scc,
    model::*,
    predict::{DaemonSetNode, Judge},
    report::{absence::Absence, health::UnhealthyPod, lately::eviction_loops},
    simulate::remedies::remedy::{Command, Remedy},
};

/// A terminating pod may outlast its grace period by this much before it counts as stuck.
const SLOW_TO_END: Duration = Duration::from_secs(60);

/// A Warning event that precedes the container's last exit by this much is about an earlier run, and is ignored. The
/// margin is wide because the kubelet repeats an event only every few minutes.
const OUTDATED: Duration = Duration::from_secs(900);

/// A node without a working pod, and the evidence of why.
pub struct Case<'a> {
    pub node: &'a Text,
    pub reason: Reason,
    /// The case comes from events which show that the kubelet keeps evicting the pod. The present pod may be working.
    pub is_past: bool,
    pod: Option<DaemonPod<'a>>,
    /// Redacted messages from Kubernetes and the runtime, one per line, in lower case.
    evidence: String,
}

pub fn cases<'a>(judge: &Judge<'a>, absences: &[Absence<'a>], unhealthy: &[UnhealthyPod<'a>]) -> Vec<Case<'a>> {
    let &Judge { inputs, daemonset, .. } = judge;
    let warning_of =
        |pod: &Key| inputs.cluster.pod_warnings.get(pod).map(|event| format!("{} {}", event.reason, event.message));
    let loops = eviction_loops(inputs, daemonset);
    let of_loop =
        |node: &Text| loops.get(node).and_then(|events| events.iter().rev().find_map(|event| warning_of(&event.pod)));
    let refusals = daemonset.refusal.map(|refusal| refusal.message.to_string()).into_iter().chain(judge.objections());
    let refusals = all_of(refusals);

    let case = |node: &DaemonSetNode<'a>, pod: Option<DaemonPod<'a>>, reason| {
        let pod = pod.or(node.own_pods.first().copied());
        let is_current = |pod: &DaemonPod| {
            let warning = inputs.cluster.pod_warnings.get(&pod.key);
            warning
                .zip(pod.daemon.last_crash())
                .is_none_or(|(warning, exit)| exit.finished_at < warning.last + OUTDATED)
        };
        let mut evidence = Vec::from_iter(pod.filter(is_current).and_then(|pod| warning_of(&pod.key)));
        match pod.and_then(|pod| pod.daemon.trouble.as_deref()) {
            Some(Trouble::Container(container)) => evidence.push(without_agent_message(container).to_string()),
            Some(Trouble::Ended { reason, message }) => evidence.push(reason_and_message(reason, message)),
            _ => {}
        }
        match reason {
            Reason::Admission => evidence.push(refusals.clone()),
            Reason::KubeletRejected => evidence.extend(of_loop(node.name())),
            _ => {}
        }
        Case { node: node.name(), reason, is_past: false, pod, evidence: evidence.join("\n").to_lowercase() }
    };
    let absences = absences.iter().filter(|absence| for_reason(absence.lasting_reason()).is_some());
    let mut cases = Vec::from_iter(absences.map(|absence| case(absence.node, absence.pod, absence.lasting_reason())));
    cases.extend(unhealthy.iter().map(|failing| case(failing.node, Some(failing.pod), failing.reason)));
    for node in loops.keys() {
        let evidence = of_loop(node).unwrap_or_default().to_lowercase();
        cases.push(Case { node, reason: Reason::KubeletRejected, is_past: true, pod: None, evidence });
    }
    cases
}

/// Blanks the termination message, unless the runtime wrote it. An agent's own errors may contain the same phrases,
/// such as "read-only file system", and would get the wrong advice.
fn without_agent_message(container: &ContainerTrouble) -> ContainerTrouble {
    let mut container = container.clone();
    // A runtime that cannot execute the command writes "exec ..." to the container's log, from where it can reach the
    // termination message.
    let is_of_runtime = |exit: &Termination| is_start_error(&exit.reason) || exit.message.starts_with("exec ");
    if let Some(exit) = container.last_exit.as_mut().filter(|exit| !is_of_runtime(exit)) {
        exit.message = Text::default();
    }
    container
}

/// One piece of advice for each distinct cause among `cases`, with its nodes. If there are no cases, the advice is
/// based on `reason` and on the API server's refusals.
pub fn advice(judge: &Judge, cases: &[&Case], reason: Option<Reason>) -> Vec<Remedy> {
    if cases.is_empty() {
        let refusals = all_of(judge.objections()).to_lowercase();
        let none = Text::default();
        let case = reason.map(|reason| Case { node: &none, reason, is_past: false, pod: None, evidence: refusals });
        return Vec::from_iter(case.and_then(|case| diagnose(judge, &case)));
    }
    let mut all = Vec::<Remedy>::new();
    for case in cases {
        let Some(remedy) = diagnose(judge, case) else { continue };
        match all.iter_mut().find(|known| known.summary == remedy.summary) {
            Some(known) => known.nodes.push(case.node.clone()),
            None => all.push(Remedy { nodes: vec![case.node.clone()], ..remedy }),
        }
    }
    all
}

fn diagnose(judge: &Judge, case: &Case) -> Option<Remedy> {
    if let Some(remedy) = stuck_terminating(judge, case).or_else(|| lacks_scc(judge, case)) {
        return Some(remedy);
    }
    let crash = case.pod.and_then(|pod| pod.daemon.last_crash());
    // A pod whose init container crashes has the reason `Starting`, but needs the advice for a crash loop.
    let reason = if case.reason == Reason::Starting && crash.is_some() { Reason::CrashLoop } else { case.reason };
    let termination_message = crash.map(|exit| exit.message.to_lowercase()).unwrap_or_default();
    let known = cause_in(&termination_message, TERMINATION_MESSAGE_CAUSES, reason)
        .or_else(|| cause_in(&case.evidence, CAUSES, reason));
    let (advice, inspect) = known.map(|cause| (cause.advice, cause.inspect)).or_else(|| for_reason(reason))?;
    Some(Remedy { run: command(judge.daemonset, case.pod, inspect), ..Remedy::advice(advice) })
}

fn cause_in(messages: &str, causes: &'static [Cause], reason: Reason) -> Option<&'static Cause> {
    let has_all =
        |message: &str, phrases: &[&str]| phrases.iter().all(|phrase| message.contains(&phrase.to_lowercase()));
    let is_shown = |phrases: &&[&str]| messages.lines().any(|message| has_all(message, phrases));
    causes.iter().find(|cause| cause.reason.is_none_or(|only| only == reason) && cause.phrases.iter().any(is_shown))
}

fn command(daemonset: &DaemonSet, pod: Option<DaemonPod>, inspect: Inspect) -> Option<Command> {
    let in_namespace = |words: &[&str]| Command::kubectl(&[&["-n", &daemonset.key.namespace], words].concat());
    let container = pod.and_then(|pod| pod.daemon.container_trouble());
    Some(match (inspect, pod, container) {
        (Inspect::Nothing, ..) => return None,
        (Inspect::Webhooks, ..) => {
            Command::kubectl(&["get", "mutatingwebhookconfigurations,validatingwebhookconfigurations"])
        }
        (_, None, _) => in_namespace(&["describe", "daemonset", &daemonset.key.name]),
        (Inspect::Logs, Some(pod), Some(container)) => {
            in_namespace(&["logs", &pod.key.name, "-c", &container.name, "--previous"])
        }
        (Inspect::Logs | Inspect::CurrentLogs, Some(pod), _) => {
            in_namespace(&["logs", &pod.key.name, "--all-containers"])
        }
        (Inspect::Describe, Some(pod), _) => in_namespace(&["describe", "pod", &pod.key.name]),
    })
}

/// Advice for a node whose previous pod is still terminating. The controller creates no new pod until that one has
/// gone.
fn stuck_terminating(judge: &Judge, case: &Case) -> Option<Remedy> {
    let pod = case.pod.filter(|_| case.reason == Reason::NotCreated)?;
    let deadline = pod.deletion?;
    if !judge.inputs.clock.has_passed(deadline + SLOW_TO_END) {
        return Some(Remedy::advice("The previous pod is still ending. The new one is created once it has gone."));
    }
    let finalizers = &pod.daemon.meta.finalizers;
    let runtime_fails = case.evidence.contains("failedkillpod");
    let advice = if !finalizers.is_empty() && !runtime_fails && !pod.is_running() {
        format!(
            "The previous pod is held past its grace period by the finalizer {}. Get the controller that owns that \
             finalizer to work, or remove the finalizer if that controller is gone.",
            all_of(finalizers)
        )
    } else {
        let who = if runtime_fails { "the container runtime cannot stop it" } else { "the kubelet has not stopped it" };
        let held = if finalizers.is_empty() {
            String::new()
        } else {
            format!(" Once it has stopped, the finalizer {} must go too.", all_of(finalizers))
        };
        format!(
            "The previous pod is past its grace period, and {who}. Restart the runtime and the kubelet on the node, or \
             replace the node. Deleting the pod with --force lets the new one be created, but the old process may keep \
             running and hold its ports.{held}"
        )
    };
    Some(Remedy { run: command(judge.daemonset, Some(pod), Inspect::Describe), ..Remedy::advice(advice) })
}

/// Advice for a pod that OpenShift refuses because no security context constraint allows it.
fn lacks_scc(judge: &Judge, case: &Case) -> Option<Remedy> {
    if case.reason != Reason::Admission || !case.evidence.contains("security context constraint") {
        return None;
    }
    let (namespace, account) = (&judge.daemonset.key.namespace, judge.daemonset.template.needs.account());
    let mut advice = format!(
        "No security context constraint (SCC) that the ServiceAccount {account} may use allows the fields that the \
         refusal names. Remove them if the agent can do without."
    );
    let Some(scc) = scc::suitable(&judge.daemonset.template) else { return Some(Remedy::advice(advice)) };
    if account == "default" {
        advice += &format!(
            " Otherwise give the DaemonSet a ServiceAccount of its own, and have an administrator grant that an SCC \
             such as {scc}. A grant to default would hold for every pod of the namespace."
        );
        return Some(Remedy::advice(advice));
    }
    advice += &format!(" Otherwise have an administrator grant it an SCC that allows them, such as {scc}.");
    let words = ["-n", namespace, "adm", "policy", "add-scc-to-user", scc, "-z", account];
    Some(Remedy { run: Some(Command::Other("oc", words.map(String::from).into())), ..Remedy::advice(advice) })
}

//! What would make a DaemonSet's pod run. Each remedy is tried on the model before it is offered.

use std::sync::Arc;

use serde::Serialize;
use serde_json::{Value, json};

use super::{
    next::NextPod,
    reason::Verdict,
    shrink::{requests_patch, shrink},
    subject::{Post, Subject},
    verdict::{Judge, Outcome},
};
use crate::{
    model::*,
    scheduling::{admission::priority_class, eligibility::mismatch, fit::Fit},
};

named_enum!(RemedyKind {
    LowerRequests = "lower_requests",
    StopSurging = "stop_surging",
    RaisePriority = "raise_priority",
    AddQuota = "add_quota",
    ReplaceNodes = "replace_nodes",
    /// Something that will not help, or that we cannot put into a patch.
    Advice = "advice",
});

#[derive(Clone, Debug, Serialize)]
pub struct Remedy {
    pub kind: RemedyKind,
    pub summary: String,
    /// A strategic merge patch of the DaemonSet, and the command that applies it.
    pub patch: Option<Value>,
    pub command: Option<String>,
    /// An object to create first.
    pub manifest: Option<Value>,
    pub nodes: Vec<Text>,
    pub victims: Vec<Key>,
}

/// The largest effective request of one resource that fits on every node without evictions.
#[derive(Clone, Debug, Serialize)]
pub struct Ceiling {
    /// How many of the tightest nodes are replaced by empty ones first.
    pub nodes_replaced: usize,
    pub request: Resources,
}

type Outcomes<'a> = [(&'a Post<'a>, Outcome<'a>)];

impl Remedy {
    fn new(kind: RemedyKind, summary: String) -> Remedy {
        Remedy { kind, summary, patch: None, command: None, manifest: None, nodes: vec![], victims: vec![] }
    }

    fn patching(self, ds: &DaemonSet, spec: Value) -> Remedy {
        let patch = json!({"spec": spec});
        let (namespace, name) = (shell_word(&ds.key.namespace), shell_word(&ds.key.name));
        let command = format!("kubectl -n {namespace} patch daemonset {name} -p {}", shell_word(&patch.to_string()));
        Remedy { patch: Some(patch), command: Some(command), ..self }
    }
}

fn lacks_room(outcome: &Outcome) -> bool {
    outcome.verdict == Verdict::Blocked && outcome.reasons.are_about_room()
}

fn all_fit(subject: &Subject, next: &NextPod) -> bool {
    Judge::new(subject, next).outcomes().iter().all(|(_, outcome)| outcome.reasons.is_empty())
}

/// How the pod would fit on a new node like this one: with the other DaemonSets and static pods, without workloads.
fn when_empty<'a>(judge: &Judge<'a>, post: &Post<'a>) -> Fit<'a> {
    let site = &post.view.site;
    let own = |pod: &Pod| post.pods.iter().any(|member| std::ptr::eq(member.pod, pod));
    let gone: Vec<&Pod> = site.pods.iter().filter(|pod| pod.is_workload() || own(pod) || !pod.bound).collect();
    let mut fit = site.fit(&judge.next.incoming(judge.subject.survey.minor), &gone);
    for waiting in site.pods.iter().filter(|pod| pod.daemon.is_some() && !pod.bound && pod.is_live() && !own(pod)) {
        fit.headroom -= &waiting.shape.request.only(&judge.next.request);
    }
    fit
}

pub(super) fn ceilings<'a>(judge: &Judge<'a>, outcomes: &Outcomes<'a>) -> Vec<Ceiling> {
    let mut nodes: Vec<_> = outcomes.iter().filter(|(post, _)| post.counts()).collect();
    if nodes.is_empty() || nodes.iter().any(|(post, _)| post.view.uncertain) {
        return vec![];
    }
    let steps = [0, 1, 5, 10].into_iter().filter(|replaced| *replaced <= nodes.len());
    let mut ceilings: Vec<_> =
        steps.map(|nodes_replaced| Ceiling { nodes_replaced, request: judge.next.request.clone() }).collect();
    for Amount(resource, request) in judge.next.request.iter().filter(|amount| amount.0 != PODS) {
        nodes.sort_by_key(|(_, outcome)| outcome.fit.headroom.get(resource));
        for ceiling in &mut ceilings {
            let (replaced, kept) = nodes.split_at(ceiling.nodes_replaced);
            let fresh = replaced.iter().map(|(post, _)| when_empty(judge, post).headroom.get(resource));
            let least = fresh.chain(kept.first().map(|(_, outcome)| outcome.fit.headroom.get(resource))).min();
            ceiling.request.set(resource, request.saturating_add(least.unwrap_or(0)).max(0));
        }
    }
    ceilings
}

pub(super) fn remedies<'a>(judge: &Judge<'a>, outcomes: &Outcomes<'a>, ceilings: &[Ceiling]) -> Vec<Remedy> {
    let mut remedies = Vec::new();
    let (subject, next) = (judge.subject, judge.next);
    let reported = subject.refusal().filter(|_| !next.untried).map(|refusal| &refusal.message);
    if next.refused.iter().chain(reported).any(|message| message.contains("insufficient quota to match these scopes")) {
        let summary = format!("This cluster admits {} only under a quota for it. Create one.", next.pod.priority_class);
        let manifest = Some(class_quota(subject, &next.pod.priority_class));
        remedies.push(Remedy { manifest, ..Remedy::new(RemedyKind::AddQuota, summary) });
    }
    if outcomes.iter().any(|(_, outcome)| !outcome.reasons.is_empty()) {
        remedies.extend(ceilings.first().and_then(|ceiling| lower_requests(judge, &ceiling.request)));
        remedies.extend(stop_surging(judge));
    }
    let blocked: Vec<&Post> =
        outcomes.iter().filter(|(_, outcome)| lacks_room(outcome)).map(|(post, _)| *post).collect();
    if !blocked.is_empty() {
        remedies.extend(raise_priority(judge, &blocked));
        remedies.extend(replace_nodes(judge, &blocked));
        let text = "Adding nodes does not help, and no autoscaler will react: each pod is pinned to its own node.";
        remedies.push(Remedy::new(RemedyKind::Advice, text.into()));
    }
    remedies
}

fn lower_requests(judge: &Judge, ceiling: &Resources) -> Option<Remedy> {
    let (subject, next) = (judge.subject, judge.next);
    let too_large =
        |most: &Amount| matches!(most.0, CPU | MEMORY | "ephemeral-storage") && most.1 < next.request.get(most.0);
    let targets: Vec<Amount> = ceiling.iter().filter(too_large).collect();
    if targets.is_empty() {
        return None;
    }
    let most = all_of(&targets);
    let Some(spec) = targets.iter().try_fold(next.pod.spec.clone(), |spec, target| shrink(next, &spec, *target)) else {
        let summary = match &next.vpa {
            _ if targets.iter().any(|target| target.1 == 0) => {
                "A smaller request does not help: some node has nothing left.".into()
            }
            Some(vpa) => {
                format!("VerticalPodAutoscaler {vpa} sets the requests. Use its maxAllowed to keep the pod at {most}.")
            }
            None => format!(
                "The pod would fit with {most}, which the template alone cannot bring about: admission adds more."
            ),
        };
        return Some(Remedy::new(RemedyKind::Advice, summary));
    };
    let patch = json!({"template": {"spec": requests_patch(&next.pod.spec, &spec)}});
    let mut smaller = NextPod { untried: true, ..next.clone() };
    smaller.set_spec(spec);
    let lowered = all_of(targets.iter().map(|target| Amount(target.0, smaller.request.get(target.0))));
    Some(if all_fit(subject, &smaller) {
        let summary = format!("Lower the pod's request to {lowered}. It then fits on every node and evicts nothing.");
        Remedy::new(RemedyKind::LowerRequests, summary).patching(subject.ds, patch)
    } else {
        Remedy::new(
            RemedyKind::Advice,
            format!("Lowering the request to {most} ends the shortfall, but something else still blocks the pod."),
        )
    })
}

fn stop_surging(judge: &Judge) -> Option<Remedy> {
    let Strategy::Surge(budget) = judge.subject.ds.strategy else { return None };
    let replacing = DaemonSet { strategy: Strategy::Replace(budget), ..judge.subject.ds.clone() };
    let max_unavailable = match budget {
        Budget::Pods(pods) => json!(pods),
        Budget::Percent(percent) => json!(format!("{percent}%")),
    };
    all_fit(&Subject::new(judge.subject.survey, &replacing), judge.next).then(|| {
        let summary = "Delete each old pod before its successor starts. It then fits on every node, after a short gap.";
        let patch = json!({"updateStrategy": {"rollingUpdate": {"maxSurge": 0, "maxUnavailable": max_unavailable}}});
        Remedy::new(RemedyKind::StopSurging, summary.into()).patching(&replacing, patch)
    })
}

fn class_quota(subject: &Subject, class: &str) -> Value {
    // Room for a surge, and for the cluster to grow.
    let pods = (4 * subject.posts.len()).next_multiple_of(1000).max(1000);
    let scope = json!({"scopeName": "PriorityClass", "operator": "In", "values": [class]});
    json!({
        "apiVersion": "v1",
        "kind": "ResourceQuota",
        "metadata": {"name": format!("allow-{class}"), "namespace": subject.ds.key.namespace},
        "spec": {
            "hard": {"pods": pods.to_string()},
            "scopeSelector": {"matchExpressions": [scope]},
        },
    })
}

/// The lowest class that places the most pods, and `system-cluster-critical` if that does as well.
fn raise_priority<'a>(judge: &Judge<'a>, blocked: &[&Post<'a>]) -> Vec<Remedy> {
    let (subject, cluster) = (judge.subject, judge.subject.survey.cluster);
    let built_in = [CLUSTER_CRITICAL, NODE_CRITICAL].into_iter().filter_map(|name| priority_class(cluster, name));
    let mut classes: Vec<_> = cluster.priority_classes.values().cloned().chain(built_in).collect();
    classes.retain(|class| !class.never_preempts && class.value >= judge.next.pod.priority);
    classes.sort_by_key(|class| (class.value, class.key.clone()));
    classes.dedup();
    let with_class = |class: &PriorityClass| {
        let mut next = NextPod { untried: true, ..judge.next.clone() };
        next.pod.set_class(class);
        next
    };
    let placed_by = |class: &PriorityClass| {
        let next = with_class(class);
        let judge = Judge::new(subject, &next);
        blocked.iter().filter(|post| judge.outcome(post).verdict != Verdict::Blocked).count()
    };
    let placed: Vec<usize> = classes.iter().map(placed_by).collect();
    let Some(&most) = placed.iter().max().filter(|most| **most > 0) else {
        let text = "No priority class helps: even with every pod of lower priority gone, the pod would not be placed.";
        return vec![Remedy::new(RemedyKind::Advice, text.into())];
    };
    let best = classes.iter().zip(placed).filter(|(_, placed)| *placed == most).map(|(class, _)| class).enumerate();
    let offered = best.filter(|(rank, class)| *rank == 0 || &*class.key.name == CLUSTER_CRITICAL);
    let remedy = |(_, class): (usize, &PriorityClass)| {
        let (name, next) = (&class.key.name, with_class(class));
        let outcomes = Judge::new(subject, &next).outcomes();
        let mut victims: Vec<Key> =
            outcomes.iter().flat_map(|(_, outcome)| &outcome.victims).map(|pod| pod.key.clone()).collect();
        victims.sort();
        let (of, evicted) = (count(blocked.len(), "blocked node"), count(victims.len(), "pod"));
        let mut summary =
            format!("Use the priority class {name}. That places the pod on {most} of {of}, and evicts {evicted}.");
        let manifest = (class.value >= CRITICAL_PRIORITY).then(|| class_quota(subject, name));
        summary.extend(
            manifest.as_ref().map(|_| " Some providers, such as GKE, admit that class only under a quota for it."),
        );
        let mut spec = json!({"priorityClassName": name});
        let template = &subject.ds.template;
        for (field, _) in
            [("priority", template.priority.is_some()), ("preemptionPolicy", template.never_preempts.is_some())]
                .into_iter()
                .filter(|(_, set)| *set)
        {
            spec[field] = Value::Null;
        }
        Remedy { victims, manifest, ..Remedy::new(RemedyKind::RaisePriority, summary) }
            .patching(subject.ds, json!({"template": {"spec": spec}}))
    };
    offered.map(remedy).collect()
}

fn replace_nodes<'a>(judge: &Judge<'a>, blocked: &[&Post<'a>]) -> Vec<Remedy> {
    let (roomy, cramped): (Vec<&Post>, Vec<&Post>) =
        blocked.iter().partition(|post| when_empty(judge, post).succeeds(&judge.next.request));
    let remedy = |kind, posts: Vec<&Post>, text: &dyn Fn(String) -> String| {
        let nodes: Vec<Text> = posts.iter().map(|post| post.name().clone()).collect();
        (!nodes.is_empty()).then(|| Remedy { nodes, ..Remedy::new(kind, text(count(posts.len(), "node"))) })
    };
    let replace = remedy(RemedyKind::ReplaceNodes, roomy, &|nodes| {
        format!("Drain or replace {nodes}. The pod fits on such a node if it gets there before the workloads.")
    });
    let futile = remedy(RemedyKind::Advice, cramped, &|nodes| {
        format!("Replacing {nodes} with the same type does not help: the pod would not fit even without workloads.")
    });
    replace.into_iter().chain(futile).collect()
}

/// Warns of nodes where the pod fits only as long as no queued pod takes the gap that its predecessor leaves.
pub(super) fn contested<'a>(judge: &Judge<'a>, outcomes: &Outcomes<'a>) -> Option<String> {
    let next = judge.next;
    let waiting = judge.subject.survey.cluster.pods_on("").iter().filter(|pod| pod.is_workload() && pod.is_live());
    let mut rivals: Vec<(&Pod, usize)> = Vec::new();
    let mut by_shape = HashMap::default();
    let is_safe_from_us = |pod: &&Pod| next.pod.never_preempts || pod.shape.priority >= next.pod.priority;
    for pod in waiting.filter(is_safe_from_us) {
        let group = *by_shape.entry(Arc::as_ptr(&pod.shape)).or_insert(rivals.len());
        rivals.extend((group == rivals.len()).then_some((pod, 0)));
        rivals[group].1 += 1;
    }
    let holds = |room: &Resources, request: &Resources| (room - request).shortfalls(request).next().is_none();
    let taker = |post: &Post<'a>| {
        let site = &post.view.site;
        let mut room = site.free.clone();
        judge.leaving(post).iter().filter(|pod| pod.occupies()).for_each(|pod| room += &pod.shape.request);
        // One that fits already is waiting for some other reason.
        let able = |pod: &Pod| {
            !holds(&site.free, &pod.shape.request)
                && pod.shape.placement.as_ref().is_none_or(|own| mismatch(own, site.node).is_none())
        };
        let foreign = |pod: &&Pod| pod.daemon.as_ref().is_some_and(|it| it.owner != judge.subject.ds.uid);
        let pinned = site.pods.iter().filter(|pod| !pod.bound && !pod.nominated && pod.is_live()).filter(foreign);
        let pinned = pinned.filter(is_safe_from_us).map(|pod| (pod, 1));
        for (pod, replicas) in pinned.chain(rivals.iter().copied()).filter(|(pod, _)| able(pod)) {
            for _ in 0..replicas {
                if !holds(&room, &pod.shape.request) {
                    break;
                }
                room -= &pod.shape.request;
                if !holds(&room, &next.request) {
                    return Some(pod);
                }
            }
        }
        None
    };
    let fitting = outcomes.iter().filter(|(_, outcome)| outcome.verdict == Verdict::Fits);
    let at_risk: Vec<_> = fitting.filter_map(|(post, _)| Some((post.name(), taker(post)?))).collect();
    at_risk.first().map(|(_, rival)| {
        format!(
            "On {} ({}) the pod fits only until a queued pod such as {} takes the gap that the old pod leaves. \
             A higher priority would protect it.",
            count(at_risk.len(), "node"),
            some_of(at_risk.iter().map(|(node, _)| node), 3),
            rival.key
        )
    })
}

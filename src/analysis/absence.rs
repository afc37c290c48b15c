//! Why a node lacks a working pod, and since when.
//!
//! Causes come from our own model, because the scheduler's wording changes between patch releases. Its answer is
//! used only as a cross-check.

use std::time::Duration;

use super::{
    reason::{Reason, Reasons, Verdict},
    subject::{Post, Subject},
    verdict::{Judge, obstacles},
};
use crate::{
    history::{Carried, rejection},
    model::*,
    scheduling::{
        eligibility::mismatch,
        fit::{Fit, Incoming},
        preemption,
    },
};

/// How long the scheduler may take to come round to our answer.
const SETTLING: Duration = Duration::from_secs(30);

/// A Pending pod, or a node without a live pod.
pub struct Absence<'a> {
    pub post: &'a Post<'a>,
    pub reason: Reason,
    pub pod: Option<Member<'a>>,
    /// For a pod that waits for the scheduler.
    pub fit: Option<Fit<'a>>,
    /// Set if the node counts as uncovered because of this.
    pub uncovered_since: Option<Time>,
}

/// In the order of the nodes.
pub fn absences<'a>(judge: &Judge<'a>, carried: &mut Carried) -> Vec<Absence<'a>> {
    let subject = judge.subject;
    let mut found = Vec::new();
    for post in &subject.posts {
        let first = found.len();
        found.extend(
            post.live().filter(|member| member.pod.phase == Phase::Pending).map(|pod| pending(subject, post, pod)),
        );
        let expected = post.eligible || post.paced || subject.ds.expects_all_nodes && post.view.state.is_real();
        // An unreadable pod might be this DaemonSet's own.
        if expected && !post.view.uncertain && post.live().next().is_none() {
            found.push(Absence { post, reason: missing(judge, post), pod: None, fit: None, uncovered_since: None });
        }
        if let Some(absence) = found[first..].iter_mut().min_by_key(|absence| absence.reason)
            && expected
            && !post.is_covered()
        {
            absence.uncovered_since = uncovered_since(subject, absence, carried);
        }
    }
    let refused = found.iter().any(|absence| matches!(absence.reason, Reason::Quota | Reason::Admission));
    if let Some(refusal) = subject.refusal().filter(|_| refused) {
        carried.refusals.insert(subject.ds.uid, refusal.clone());
    }
    found
}

fn pending<'a>(subject: &Subject<'a>, post: &'a Post<'a>, member: Member<'a>) -> Absence<'a> {
    let Member { pod, daemon } = member;
    let fit = (!pod.bound).then(|| post.view.site.fit(&Incoming::of(pod, subject.survey.minor), &[pod]));
    let reason = match (post.view.state, daemon.trouble.as_deref(), &fit) {
        (NodeState::Virtual, ..) => Reason::VirtualNode,
        (NodeState::Dead, ..) => Reason::NodeNotReady,
        (_, Some(Trouble::Gated), _) => Reason::Gated,
        (_, _, Some(_)) if pod.nominated => Reason::Preempting,
        (_, _, Some(_)) if misplaced(pod, post).is_some() => Reason::NodeMismatch,
        (_, _, Some(fit)) => Reasons::of_fit(fit, &pod.shape.request).first().unwrap_or(Reason::Unknown),
        (_, Some(Trouble::Waiting { reason }), None) if reason.contains("Image") => Reason::ImagePull,
        (_, Some(Trouble::Waiting { reason }), None) if reason.ends_with("Error") => Reason::ConfigError,
        _ => Reason::Starting,
    };
    Absence { post, reason, pod: Some(member), fit, uncovered_since: None }
}

fn misplaced(pod: &Pod, post: &Post) -> Option<String> {
    mismatch(pod.shape.placement.as_ref()?, post.view.node).map(|why| why.to_string())
}

fn missing<'a>(judge: &Judge<'a>, post: &Post<'a>) -> Reason {
    if !post.eligible {
        return if post.paced { Reason::Paced } else { Reason::NotEligible };
    }
    if last_rejection(judge.subject, post).is_some() {
        return Reason::KubeletRejected;
    }
    if !post.pods.is_empty() {
        // The controller waits for the last pod to go, and has not asked for a new one.
        return Reason::NotCreated;
    }
    let predicted = || judge.outcome(post).reasons.iter().filter(|reason| !reason.is_pending()).max();
    let reported = judge.subject.refusal().map(|refusal| Reason::of_refusal(&refusal.message));
    reported.or_else(predicted).unwrap_or(Reason::NotCreated)
}

fn last_rejection<'a>(subject: &Subject<'a>, post: &Post<'a>) -> Option<&'a Text> {
    let remembered = || subject.survey.history.rejections.get(&(subject.ds.uid, post.name().clone()));
    post.pods.iter().find_map(|member| rejection(member.pod)).or_else(remembered)
}

fn uncovered_since(subject: &Subject, absence: &Absence, carried: &mut Carried) -> Option<Time> {
    let (survey, view) = (subject.survey, absence.post.view);
    let seat = (subject.ds.uid, view.node.name.clone());
    let running = survey.carried().and_then(|last| last.uncovered.get(&seat)).copied();
    // On an unready node, the pod that does not fit may be the network agent that would make it ready.
    let alerts =
        view.state == NodeState::Healthy || view.state == NodeState::Unready && absence.reason.is_lack_of_room();
    if !alerts {
        carried.uncovered.extend(running.filter(|_| view.state == NodeState::Unready).map(|since| (seat, since)));
        return None;
    }
    let since = running.unwrap_or_else(|| match survey.carried() {
        Some(_) => survey.now,
        None => {
            let pods = absence.post.pods.iter().filter(|member| member.pod.deletion.is_none());
            let refused = || subject.refusal().filter(|_| absence.reason.blocks()).map(|refusal| refusal.first);
            let began = pods.map(|member| member.daemon.created).min().or_else(refused).unwrap_or(survey.now);
            began.max(view.node.settles(survey.settings.node_grace)).min(survey.now)
        }
    });
    carried.uncovered.insert(seat, since);
    Some(since)
}

impl Absence<'_> {
    /// The reason under which the node is uncovered. Each attempt of a rejection loop passes through other states.
    pub fn lasting_reason(&self, subject: &Subject) -> Reason {
        let looping = self.reason.is_transient() && self.post.eligible && last_rejection(subject, self.post).is_some();
        if looping { Reason::KubeletRejected } else { self.reason }
    }

    pub fn shortfalls(&self) -> impl Iterator<Item = Amount<'_>> {
        self.fit.iter().zip(&self.pod).flat_map(|(fit, member)| fit.headroom.shortfalls(&member.pod.shape.request))
    }

    /// The terminating pods that a nominated pod waits for.
    pub fn awaited(&self) -> impl Iterator<Item = &Pod> {
        let waiting = self.pod.filter(|_| self.reason == Reason::Preempting);
        let victim = move |pod: &&Pod| {
            waiting.is_some_and(|own| {
                pod.occupies() && pod.deletion.is_some() && pod.shape.priority < own.pod.shape.priority
            })
        };
        self.post.view.site.pods.iter().filter(victim)
    }

    /// The specifics, in words.
    pub fn details(&self, judge: &Judge) -> Vec<String> {
        let (subject, post, node) = (judge.subject, self.post, self.post.view.node);
        let trouble = self.pod.and_then(|member| member.daemon.trouble.as_deref());
        let mut details = Vec::new();
        match self.lasting_reason(subject) {
            Reason::Preempting => details.extend(self.awaited().map(|victim| {
                format!("waits for {}, whose grace period ends at {}", victim.key, victim.deletion.unwrap_or_default())
            })),
            Reason::NodeMismatch => details.extend(self.pod.and_then(|member| misplaced(member.pod, post))),
            Reason::Quota | Reason::Admission => match subject.refusal() {
                Some(refusal) => details.push(refusal.message.to_string()),
                None => details.extend(judge.objections()),
            },
            Reason::KubeletRejected => {
                details.extend(last_rejection(subject, post).map(|why| format!("the kubelet says {why}")))
            }
            Reason::NotEligible => details.extend(mismatch(&subject.placement, node).map(|why| why.to_string())),
            Reason::NotCreated if !post.pods.is_empty() => details.push("the previous pod is still there".into()),
            Reason::Gated => details.push("the pod has scheduling gates".into()),
            reason => match (trouble, self.fit.as_ref().zip(self.pod)) {
                (Some(Trouble::Waiting { reason }), _) => details.push(reason.to_string()),
                (Some(Trouble::Unschedulable { message, .. }), _) if reason == Reason::Unknown => {
                    details.push(format!("the scheduler says: {message}"));
                }
                (_, Some((fit, own))) => {
                    details.extend(obstacles(fit, &Incoming::of(own.pod, subject.survey.minor), node))
                }
                _ => {}
            },
        }
        if self.pod.is_some_and(|member| member.pod.bound) && node.labels.has("kubernetes.io/os", "windows") {
            details.push("this is a Windows node; a Linux DaemonSet needs the selector kubernetes.io/os=linux".into());
        }
        details
    }
}

/// Counts the pods about which the scheduler and we have disagreed for a while.
pub fn mismatches(judge: &Judge, absences: &[Absence], carried: &mut Carried) -> usize {
    let (subject, survey) = (judge.subject, judge.subject.survey);
    let refused = absences.iter().filter_map(|absence| {
        let member = absence.pod.filter(|member| !member.pod.bound)?;
        let Trouble::Unschedulable { since, .. } = member.daemon.trouble.as_deref()? else { return None };
        let can_preempt = || {
            let incoming = Incoming::of(member.pod, survey.minor);
            !member.daemon.origin.never_preempts
                && preemption::victims(survey.cluster, &absence.post.view.site, &incoming, &[member.pod]).is_some()
        };
        let placeable = match absence.reason {
            Reason::Unknown => true,
            Reason::Preempting | Reason::NodeMismatch => false,
            reason => reason.blocks() && can_preempt(),
        };
        let sure = || judge.next.pod.doubts.is_empty() && judge.outcome(absence.post).verdict != Verdict::Unknown;
        (placeable && sure()).then_some((member, *since))
    });
    let surprises = &survey.history.surprises;
    let posts = if surprises.is_empty() { &[] } else { &subject.posts[..] };
    let placed = posts.iter().flat_map(|post| {
        let overfull = move |member: &Member| {
            let incoming = Incoming::of(member.pod, survey.minor);
            !post.view.site.fit(&incoming, &[member.pod]).succeeds(incoming.request)
        };
        post.live()
            .filter(|member| surprises.contains(&member.daemon.uid))
            .filter(overfull)
            .map(|member| (member, survey.now))
    });
    let lasting = refused.chain(placed).filter(|(member, recorded)| {
        let uid = member.daemon.uid;
        let since =
            survey.carried().map_or(*recorded, |last| last.contradicted.get(&uid).copied().unwrap_or(survey.now));
        carried.contradicted.insert(uid, since);
        survey.has_passed(since + SETTLING)
    });
    lasting.count()
}

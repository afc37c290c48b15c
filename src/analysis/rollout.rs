//! How far a rollout is, what holds it, and how a proposed one would go.

use std::time::Duration;

use serde::Serialize;

use super::{
    absence::Absence,
    reason::Verdict,
    subject::{Post, Subject},
    verdict::Outcome,
};
use crate::{
    history::{Carried, RolloutMemory},
    model::*,
    scheduling::rolling::{Standing, Tally},
};

/// How long past `minReadySeconds` a pod may take to become available.
const PATIENCE: Duration = Duration::from_secs(600);

/// From this many restarts on, a pod's moments of readiness do not count.
const CRASH_LOOP: u32 = 3;

named_enum!(RolloutState {
    Complete = "complete",
    Progressing = "progressing",
    Stalled = "stalled",
    OnDelete = "on_delete",
});

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Rollout {
    pub state: RolloutState,
    pub in_flight: usize,
    pub budget: usize,
    pub next_burst: usize,
    /// Eligible nodes with an available pod of the current revision.
    pub updated: usize,
    /// Nodes with a pod of an earlier revision.
    pub outdated: usize,
    /// Nodes that use up the budget with no prospect of giving it back.
    pub holders: Vec<Holder>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Holder {
    pub node: Text,
    pub why: &'static str,
}

/// Of several pods the controller keeps a bound one, then the oldest.
fn kept<'a>(pods: impl Iterator<Item = Member<'a>>) -> Option<Member<'a>> {
    pods.min_by_key(|member| (!member.pod.bound, member.daemon.created))
}

fn standing(subject: &Subject, post: &Post) -> Standing {
    let of = |current| kept(post.live().filter(|member| subject.is_current(*member) == current));
    let available = |member| subject.is_available(member);
    Standing { old: of(false).map(available), new: of(true).map(available) }
}

/// Whether the controller counts the node as unavailable for good although it wants no pod there. A dead node is
/// such a one: its taints make it ineligible, and no kubelet finishes its pod's deletion.
fn is_stranded(subject: &Subject, post: &Post) -> bool {
    let lingers = |member: &Member| {
        !member.pod.is_terminal() && (member.pod.deletion.is_some() || !subject.is_available(*member))
    };
    !post.eligible && !post.view.state.is_real() && !subject.ds.strategy.surges() && post.pods.iter().any(lingers)
}

fn stranded<'a>(subject: &'a Subject) -> impl Iterator<Item = Standing> + 'a {
    subject.posts.iter().filter(|post| is_stranded(subject, post)).map(|post| standing(subject, post))
}

/// How many pods the controller starts at once to bring `subject` about.
pub fn burst(subject: &Subject) -> usize {
    let mut tally = Tally::default();
    subject.posts.iter().filter(|post| post.eligible).for_each(|post| tally.add(standing(subject, post)));
    stranded(subject).for_each(|standing| tally.add_stranded(standing));
    tally.burst(subject.ds.strategy, subject.survey.minor)
}

impl Rollout {
    pub fn of(subject: &Subject, absences: &[Absence], carried: &mut Carried) -> Rollout {
        let (strategy, budget) = (subject.ds.strategy, subject.budget());
        let mut after_edit = Tally::default();
        let (mut updated, mut outdated) = (0, 0);
        let mut unsettled = Vec::new();
        for post in subject.posts.iter().filter(|post| post.eligible || !post.pods.is_empty()) {
            let Standing { old, new } = standing(subject, post);
            let leaving = || post.pods.iter().any(|member| !member.pod.is_terminal() && !subject.is_current(*member));
            outdated += usize::from(old.is_some() || post.eligible && new.is_none() && leaving());
            if post.eligible {
                after_edit.add(Standing { old: old.or(new), new: None });
                updated += usize::from(new == Some(true));
            } else if is_stranded(subject, post) {
                after_edit.add_stranded(Standing { old: old.or(new), new: None });
            }
            let counted = post.eligible || !strategy.surges() && post.pods.iter().any(|it| !it.pod.is_terminal());
            if new == Some(false) || counted && new.is_none() && old.is_none() {
                unsettled.push((post, old.is_some()));
            }
        }

        let rolling = !is_complete(subject, outdated, updated, &unsettled, carried);
        let holding = unsettled.iter().filter(|(_, beside_old)| outdated > 0 && (*beside_old || !strategy.surges()));
        let holders: Vec<_> = holding
            .filter_map(|(post, _)| Some(Holder { node: post.name().clone(), why: stuck(subject, post, absences)? }))
            .collect();
        Rollout {
            state: match strategy {
                Strategy::OnDelete => RolloutState::OnDelete,
                _ if !rolling => RolloutState::Complete,
                _ if holders.len() >= budget => RolloutState::Stalled,
                _ => RolloutState::Progressing,
            },
            in_flight: if rolling { unsettled.len() } else { 0 },
            budget,
            next_burst: after_edit.burst(strategy, subject.survey.minor),
            updated,
            outdated,
            holders,
        }
    }
}

/// Once a revision has reached every node it stays complete, whatever happens to single pods afterwards.
fn is_complete(
    subject: &Subject,
    outdated: usize,
    updated: usize,
    unsettled: &[(&Post, bool)],
    carried: &mut Carried,
) -> bool {
    let (survey, ds) = (subject.survey, subject.ds);
    let patience = ds.min_ready + PATIENCE;
    let mut memory = match survey.carried().map(|last| last.rollouts.get(&ds.uid)) {
        Some(Some(memory)) if memory.digest == ds.template.digest => memory.clone(),
        Some(_) => RolloutMemory { digest: ds.template.digest.clone(), began: survey.now, complete: false },
        None => {
            let began = subject.revisions.current.map_or(ds.created, |revision| revision.created);
            RolloutMemory {
                digest: ds.template.digest.clone(),
                began,
                complete: updated > 0 && began + patience <= survey.now,
            }
        }
    };
    // Nodes that joined later are scale-out, and a pod that runs but never becomes ready has been rolled out.
    let awaited = |post: &Post| {
        let given_up =
            |member: Member| member.pod.phase == Phase::Running && survey.has_passed(member.daemon.created + patience);
        post.counts() && (post.view.node.created <= memory.began || updated == 0) && !post.live().any(given_up)
    };
    let paced = || subject.posts.iter().any(|post| post.paced && post.view.node.created <= memory.began);
    let complete = outdated == 0 && (memory.complete || !unsettled.iter().any(|(post, _)| awaited(post)) && !paced());
    memory.complete = complete;
    carried.rollouts.insert(ds.uid, memory);
    complete
}

fn stuck(subject: &Subject, post: &Post, absences: &[Absence]) -> Option<&'static str> {
    match post.view.state {
        NodeState::Dead => return Some("node_not_ready"),
        NodeState::Virtual => return Some("virtual_node"),
        _ => {}
    }
    let at = absences.partition_point(|absence| absence.post.name() < post.name());
    let absence = absences.get(at).filter(|absence| absence.post.name() == post.name());
    let reason = absence.map(|absence| absence.lasting_reason(subject));
    if let Some(reason) = reason.filter(|reason| reason.blocks()) {
        return Some(reason.name());
    }
    let unavailable =
        post.pods.iter().filter(|member| !subject.is_available(**member) || member.pod.deletion.is_some());
    let of_pods = unavailable.map(|Member { pod, daemon }| match pod.deletion {
        Some(deadline) => deadline,
        // Each turn of a crash loop would start the time anew.
        None if pod.phase == Phase::Running && daemon.restarts < CRASH_LOOP => daemon.created.max(daemon.ready_changed),
        None => daemon.created,
    });
    let since = of_pods.max().into_iter().chain(absence.and_then(|absence| absence.uncovered_since)).min()?;
    let why = match reason {
        _ if post.pods.iter().any(|member| member.pod.deletion.is_some()) && post.live().next().is_none() => {
            "terminating"
        }
        Some(reason) => reason.name(),
        None => "not_ready",
    };
    subject.survey.has_passed(since + subject.ds.min_ready + PATIENCE).then_some(why)
}

named_enum!(Outlook {
    Completes = "completes",
    /// It reaches every node that it can, and some never get a working new pod.
    Incomplete = "incomplete",
    /// It stalls unless the controller happens to take the blocked nodes last.
    MayStall = "may_stall",
    Stalls = "stalls",
    OnDelete = "on_delete",
});

/// How the rollout of `subject` would end, and how many nodes it would leave without a running pod.
pub fn outlook(subject: &Subject, outcomes: &[(&Post, Outcome)]) -> (Outlook, usize) {
    let (strategy, budget) = (subject.ds.strategy, subject.budget());
    // Nodes where the new pod never starts: those tried at once, and those that wait for the budget.
    let (mut at_once, mut bare, mut later, mut waiting) = (0, 0, 0, 0);
    for (post, outcome) in outcomes {
        let Standing { old, new } = standing(subject, post);
        let waits = old == Some(true) && new.is_none();
        waiting += usize::from(waits);
        if new != Some(true) && matches!(outcome.verdict, Verdict::Blocked | Verdict::Excluded) {
            at_once += usize::from(!waits);
            later += usize::from(waits);
            let untouched = strategy == Strategy::OnDelete && post.is_covered();
            bare += usize::from(outcome.verdict == Verdict::Blocked && old != Some(true) && !untouched);
        }
    }
    let spare = if strategy.surges() { budget } else { budget.saturating_sub(at_once + stranded(subject).count()) };
    let outlook = match strategy {
        Strategy::OnDelete => return (Outlook::OnDelete, bare),
        _ if later > spare || spare == 0 && waiting > 0 => Outlook::Stalls,
        _ if later == spare && waiting > spare => Outlook::MayStall,
        _ if at_once + later > 0 => Outlook::Incomplete,
        _ => Outlook::Completes,
    };
    (outlook, bare + if strategy.surges() { 0 } else { later.min(spare) })
}

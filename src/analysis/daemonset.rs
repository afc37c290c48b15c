//! Everything that the Report says about one DaemonSet.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{
    absence::{self, Absence},
    drift::{Drift, is_running},
    next::Requests,
    reason::{Reason, Verdict},
    rollout::Rollout,
    subject::Post,
    verdict::{Judge, NodeVerdict, Outcome},
};
use crate::{
    history::{Carried, StartCounts},
    model::*,
};

const WORST_NODES: usize = 20;
const NAMED_NODES: usize = 10;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct DaemonSetReport {
    pub namespace: Text,
    pub name: Text,
    pub strategy: &'static str,
    pub priority_class: Text,
    pub priority: i32,
    pub severity_override: Option<Severity>,
    /// Only those on the allow-list.
    pub labels: Labels,
    pub eligible: usize,
    pub verdicts: BTreeMap<Verdict, usize>,
    /// `None` where there is no node to measure, or one whose free room is not known.
    pub headroom: Option<Resources>,
    pub headroom_by_nodepool: BTreeMap<Text, Resources>,
    /// The worst nodes on which the next pod does not simply fit.
    pub worst_nodes: Vec<NodeVerdict>,
    #[serde(skip)]
    pub pod_headroom: Vec<(Text, Resources)>,
    pub pending: BTreeMap<Reason, usize>,
    pub missing: BTreeMap<Reason, usize>,
    pub uncovered: BTreeMap<Reason, Affected>,
    /// Nodes whose running pod could not be replaced.
    pub next_pod_blocked: BTreeMap<Reason, Affected>,
    pub outranked_nodes: usize,
    pub prediction_mismatches: usize,
    pub requests: Requests,
    pub drift: Option<Drift>,
    pub vpa: Option<Key>,
    pub rollout: Rollout,
    #[serde(skip)]
    pub starts: StartCounts,
}

/// Nodes that share a problem.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Affected {
    pub count: usize,
    /// The first few.
    pub nodes: Vec<Text>,
    pub victims: Vec<Key>,
    /// The largest on any of them.
    pub shortfall: Resources,
    /// For the one that has had it longest.
    pub since: Option<Time>,
}

impl Affected {
    fn add<'a>(&mut self, node: &Text, shortfalls: impl Iterator<Item = Amount<'a>>) {
        self.count += 1;
        if self.nodes.len() < NAMED_NODES {
            self.nodes.push(node.clone());
        }
        for Amount(resource, short) in shortfalls {
            self.shortfall.set(resource, short.max(self.shortfall.get(resource)));
        }
    }
}

impl DaemonSetReport {
    pub fn key(&self) -> Key {
        Key { namespace: self.namespace.clone(), name: self.name.clone() }
    }

    pub fn nodes(&self, verdict: Verdict) -> usize {
        self.verdicts.get(&verdict).copied().unwrap_or(0)
    }

    pub(super) fn new(
        judge: &Judge,
        outcomes: &[(&Post, Outcome)],
        absences: &[Absence],
        carried: &mut Carried,
    ) -> Self {
        let (subject, next) = (judge.subject, judge.next);
        let (survey, ds) = (subject.survey, subject.ds);
        let observed = subject.newest(is_running);
        let requests = Requests::new(subject, next, observed.map(|member| &member.pod.shape.request));
        let few = survey.settings.thresholds.herd_min_pods - 1;
        let starts = survey.history.starts.of(ds.uid, subject.budget(), few, survey.now);
        starts.expires.into_iter().for_each(|time| survey.wake_at(time));
        let (headroom, headroom_by_nodepool) = headroom(judge, outcomes);
        let outranks = |post: &Post| post.counts() && post.view.top_workload_priority > Some(next.pod.priority);
        let mut report = DaemonSetReport {
            namespace: ds.key.namespace.clone(),
            name: ds.key.name.clone(),
            strategy: ds.strategy.name(),
            priority_class: next.pod.priority_class.clone(),
            priority: next.pod.priority,
            severity_override: ds.severity,
            labels: ds.labels.filtered(|key| survey.settings.daemonset_labels.iter().any(|allowed| allowed == key)),
            eligible: subject.eligible,
            verdicts: count_verdicts(judge, outcomes),
            headroom,
            headroom_by_nodepool,
            worst_nodes: Vec::new(),
            pod_headroom: Vec::new(),
            pending: BTreeMap::new(),
            missing: BTreeMap::new(),
            uncovered: BTreeMap::new(),
            next_pod_blocked: BTreeMap::new(),
            outranked_nodes: outcomes.iter().filter(|(post, _)| outranks(post)).count(),
            prediction_mismatches: absence::mismatches(judge, absences, carried),
            drift: observed.map(|member| Drift::of(subject, next, member, &requests.planning)),
            requests,
            vpa: next.vpa.clone(),
            rollout: Rollout::of(subject, absences, carried),
            starts,
        };
        report.add_outcomes(judge, outcomes);
        report.add_absences(judge, absences);
        report
    }

    fn add_outcomes<'a>(&mut self, judge: &Judge<'a>, outcomes: &[(&Post<'a>, Outcome)]) {
        let mut troubled: Vec<_> = outcomes.iter().filter(|(_, outcome)| outcome.verdict < Verdict::Fits).collect();
        troubled.sort_by_cached_key(|(post, outcome)| judge.rank(post, outcome));
        for (post, outcome) in
            troubled.iter().filter(|(post, outcome)| outcome.verdict == Verdict::Blocked && post.is_covered())
        {
            let alerts = |reason: &Reason| match post.view.state {
                NodeState::Unready => reason.is_lack_of_room(),
                state => state == NodeState::Healthy,
            };
            if let Some(reason) = outcome.reasons.first().filter(alerts) {
                let shortfalls = outcome.fit.headroom.shortfalls(&judge.next.request);
                self.next_pod_blocked.entry(reason).or_default().add(post.name(), shortfalls);
            }
        }
        troubled.truncate(WORST_NODES);
        self.worst_nodes = troubled.iter().map(|(post, outcome)| judge.describe(post, outcome)).collect();
        let exported =
            if judge.subject.survey.settings.all_pod_headroom { outcomes.iter().collect() } else { troubled };
        let known = exported.into_iter().filter(|(post, _)| post.counts() && !post.view.uncertain);
        self.pod_headroom = known.map(|(post, outcome)| (post.name().clone(), outcome.fit.headroom.clone())).collect();
    }

    fn add_absences(&mut self, judge: &Judge, absences: &[Absence]) {
        for absence in absences {
            let counts = if absence.pod.is_some() { &mut self.pending } else { &mut self.missing };
            *counts.entry(absence.reason).or_default() += 1;
            if let Some(since) = absence.uncovered_since {
                let affected = self.uncovered.entry(absence.lasting_reason(judge.subject)).or_default();
                affected.add(absence.post.name(), absence.shortfalls());
                affected.since = Some(affected.since.map_or(since, |longest| longest.min(since)));
                let room = NAMED_NODES - affected.victims.len();
                affected.victims.extend(absence.awaited().take(room).map(|victim| victim.key.clone()));
            }
        }
        let unreadable =
            |node: &Text| judge.subject.survey.cluster.unreadable.contains_key(&(Kind::Node, Key::new("", node)));
        for stray in
            judge.subject.strays.iter().filter(|stray| stray.pod.is_live() && stray.pod.phase == Phase::Pending)
        {
            let reason = if unreadable(&stray.pod.node) { Reason::Unknown } else { Reason::NodeMismatch };
            *self.pending.entry(reason).or_default() += 1;
        }
    }
}

pub fn count_verdicts(judge: &Judge, outcomes: &[(&Post, Outcome)]) -> BTreeMap<Verdict, usize> {
    let mut counts = [0; Verdict::ALL.len()];
    outcomes.iter().for_each(|(_, outcome)| counts[outcome.verdict as usize] += 1);
    counts[Verdict::NotEligible as usize] = judge.subject.posts.len() - outcomes.len();
    counts[Verdict::Unknown as usize] += judge.subject.survey.cluster.unreadable_of(Kind::Node).count();
    Verdict::ALL.iter().copied().zip(counts).collect()
}

/// The smallest pod headroom overall and by pool.
fn headroom(judge: &Judge, outcomes: &[(&Post, Outcome)]) -> (Option<Resources>, BTreeMap<Text, Resources>) {
    let pools = &judge.subject.survey.pools;
    let mut smallest: Vec<Option<Resources>> = vec![None; pools.len()];
    let mut uncertain = vec![false; pools.len()];
    for (post, outcome) in outcomes.iter().filter(|(post, _)| post.counts()) {
        let headroom = &outcome.fit.headroom;
        smallest[post.view.pool].get_or_insert_with(|| headroom.clone()).merge(headroom, i64::min);
        uncertain[post.view.pool] |= post.view.uncertain;
    }
    let known = pools.iter().zip(smallest).zip(&uncertain).filter(|(_, uncertain)| !**uncertain);
    let by_pool: BTreeMap<_, _> = known.filter_map(|((pool, headroom), _)| Some((pool.clone(), headroom?))).collect();
    let overall = by_pool.values().cloned().reduce(|mut overall, pool| {
        overall.merge(&pool, i64::min);
        overall
    });
    (overall.filter(|_| !uncertain.contains(&true)), by_pool)
}

//! Which nodes are still to do, and which of them may be done. It is worked out from the cluster alone, which is
//! what lets a run resume.

use std::{sync::Arc, time::Duration};

use super::{Mode, Options, gate};
use crate::{
    analysis::{NodeVerdict, Survey, Verdict, plan},
    model::*,
    scheduling::{
        eligibility::{Mismatch, controller_placement, mismatch},
        rolling::Revisions,
    },
};

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    Delete(Vec<(Key, Uid)>),
    /// Sets the label, or with `false` removes it.
    Label(Text, bool),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Step {
    pub node: Text,
    pub action: Action,
    /// Its pod is not available, so nothing is lost by going first.
    pub broken: bool,
    /// Why it must not be taken.
    pub refusal: Option<String>,
    /// Why the pod that it starts is not worth waiting for.
    pub hopeless: Option<String>,
}

pub struct Pacer<'a> {
    pub survey: &'a Survey<'a>,
    pub ds: &'a DaemonSet,
    pub mode: Mode,
    pub options: &'a Options,
    /// Its owner has chosen never to be without a pod.
    pub surges: bool,
}

pub fn own_pods<'a>(cluster: &'a Cluster, owner: Uid, node: &str) -> impl Iterator<Item = Member<'a>> + use<'a> {
    cluster.pods_on(node).iter().filter_map(Pod::member).filter(move |it| it.daemon.owner == owner && it.pod.is_live())
}

fn why(next: &NodeVerdict) -> String {
    if next.details.is_empty() { all_of(next.reasons.iter()) } else { all_of(&next.details) }
}

/// Why a pod on that node is not worth waiting for, if it is not.
pub fn hopeless(next: &NodeVerdict) -> Option<String> {
    (next.verdict == Verdict::Blocked && next.reasons.are_about_room())
        .then(|| format!("its pod is blocked: {}", why(next)))
}

impl Pacer<'_> {
    /// Broken ones first, then by name. `only` narrows it to one node.
    pub fn steps(&self, only: Option<&str>) -> Vec<Step> {
        let (cluster, ds) = (self.survey.cluster, self.ds);
        let revisions = Revisions::of(cluster, ds);
        let (hold, open) = (gate::hold(&ds.key), gate::open(&ds.key));
        let to_create = !cluster.daemonsets.contains_key(&ds.key);
        let action = |node: &Node| match self.mode {
            Mode::Create => (to_create || !hold.matches(&node.labels)).then(|| Action::Label(hold.key.clone(), false)),
            Mode::ScaleOut => (!open.matches(&node.labels)).then(|| Action::Label(open.key.clone(), true)),
            Mode::Replace => {
                let outdated = own_pods(cluster, ds.uid, &node.name).filter(|it| !revisions.is_current(it.daemon));
                let pods: Vec<_> = outdated.map(|it| (it.pod.key.clone(), it.daemon.uid)).collect();
                (!pods.is_empty()).then_some(Action::Delete(pods))
            }
        };
        let nodes = cluster.nodes().filter(|node| only.is_none_or(|only| *node.name == *only));
        let mut actions: HashMap<_, _> = nodes.filter_map(|node| Some((node.name.clone(), action(node)?))).collect();
        if actions.is_empty() {
            return vec![];
        }
        let placement =
            if self.mode == Mode::Replace { ds.template.placement.clone() } else { ds.template.placement.ungated() };
        let template = Arc::new(Template { placement, ..Template::clone(&ds.template) });
        let released = DaemonSet { template, strategy: Strategy::OnDelete, ..ds.clone() };
        let verdicts = plan::verdicts(self.survey, &released, |node| actions.contains_key(node));
        let step = |verdict: NodeVerdict| self.step(actions.remove(&verdict.node)?, verdict, to_create);
        let mut steps: Vec<_> = verdicts.into_iter().filter_map(step).collect();
        steps.sort_by_key(|step| (!step.broken, step.node.clone()));
        steps
    }

    fn step(&self, action: Action, next: NodeVerdict, to_create: bool) -> Option<Step> {
        let (Survey { cluster, now, .. }, allow) = (self.survey, self.options);
        let pods = || own_pods(cluster, self.ds.uid, &next.node);
        let running = pods().any(|it| it.pod.phase == Phase::Running);
        let available = pods().any(|it| it.daemon.is_available(self.ds.min_ready, *now));
        let why = why(&next);
        let is_evicted = || {
            let placement = controller_placement(&self.ds.template);
            cluster.node(&next.node).and_then(|node| mismatch(&placement, node)).is_some_and(Mismatch::evicts)
        };
        let (mut refusal, hopeless) = (None, hopeless(&next).filter(|_| !running && self.mode != Mode::Create));
        match next.verdict {
            Verdict::NotEligible if self.mode == Mode::ScaleOut || to_create => return None,
            // The controller deletes that pod by itself.
            Verdict::NotEligible if self.mode == Mode::Replace && is_evicted() => return None,
            Verdict::NotEligible if running => refusal = Some(format!("no new pod would follow: {why}")),
            // The node may only be cut off, and then its pod is still at work.
            Verdict::Excluded if running && !allow.allow_unknown => {
                refusal = Some(format!("{why}, so the new pod cannot be judged; pass --allow-unknown"));
            }
            Verdict::NotEligible | Verdict::Excluded => {}
            // Once Pending, the pod takes the first gap that opens, and pages if none does. Pods that admission
            // refuses would all start together when it relents.
            Verdict::Blocked if hopeless.is_some() => {}
            Verdict::Blocked => refusal = Some(format!("the new pod would be blocked: {why}")),
            Verdict::Unknown if !allow.allow_unknown => refusal = Some(format!("{why}; pass --allow-unknown")),
            _ if !next.victims.is_empty() && !allow.allow_preemption => {
                refusal =
                    Some(format!("the new pod would evict {}; pass --allow-preemption", some_of(&next.victims, 3)));
            }
            _ if self.surges && available && !allow.allow_surge_gap => {
                refusal =
                    Some("the DaemonSet surges, and pace deletes before it creates; pass --allow-surge-gap".into());
            }
            _ => {}
        }
        Some(Step {
            node: next.node.clone(),
            action,
            broken: self.mode == Mode::Replace && !available,
            refusal,
            hopeless,
        })
    }
}

/// Where a node stands that should have the new pod.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Standing {
    /// It is gone, dead or leaving, or the DaemonSet does not want it.
    Irrelevant,
    Outdated,
    /// With when its pod was created, if it has one.
    Unavailable(Option<Time>),
    Available(Time),
}

pub fn standings<'a>(cluster: &'a Cluster, ds: &'a DaemonSet, mode: Mode, now: Time) -> impl Fn(&str) -> Standing + 'a {
    let (revisions, placement) = (Revisions::of(cluster, ds), controller_placement(&ds.template));
    move |name| {
        let working = |node: &&Node| node.state(now, Duration::ZERO) < NodeState::Draining;
        if cluster.node(name).filter(working).is_none_or(|node| mismatch(&placement, node).is_some()) {
            return Standing::Irrelevant;
        }
        let mut new =
            own_pods(cluster, ds.uid, name).filter(|it| mode != Mode::Replace || revisions.is_current(it.daemon));
        match new.next() {
            Some(it) if it.daemon.is_available(ds.min_ready, now) => Standing::Available(it.daemon.created),
            None if own_pods(cluster, ds.uid, name).next().is_some() => Standing::Outdated,
            pod => Standing::Unavailable(pod.map(|it| it.daemon.created)),
        }
    }
}

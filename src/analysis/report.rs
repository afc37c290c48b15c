//! The standing analysis of a whole cluster.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{
    absence::absences,
    alerts::{self, Alert},
    daemonset::DaemonSetReport,
    next::NextPod,
    notices::{self, Notice},
    pools::{self, Pool, Sizing},
    reason::Verdict,
    subject::{Post, Subject},
    survey::Survey,
    verdict::Judge,
};
use crate::{
    history::{Carried, StartCounts},
    model::*,
};

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Report {
    pub time: Time,
    /// Worst first. Those still within their hold time are included.
    pub alerts: Vec<Alert>,
    pub notices: Vec<Notice>,
    pub daemonsets: Vec<DaemonSetReport>,
    pub nodepools: Vec<Pool>,
    pub nodes: Vec<NodeReport>,
    pub skipped_objects: BTreeMap<Kind, usize>,
    #[serde(skip)]
    pub pool_templates: Vec<PoolTemplate>,
    #[serde(skip)]
    pub starts: StartCounts,
    /// When the passing of time alone changes something in here.
    #[serde(skip)]
    pub due: Option<Time>,
}

impl Report {
    pub fn findings(&self) -> impl Iterator<Item = &Alert> {
        self.alerts.iter().filter(|alert| alert.needs_attention())
    }

    /// Whether every object could be read, so that having no findings means something.
    pub fn is_complete(&self) -> bool {
        self.skipped_objects.values().all(|objects| *objects == 0)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct NodeReport {
    pub node: Text,
    pub nodepool: Text,
    pub state: NodeState,
    /// `None` for dead and virtual nodes, and where it is not known.
    pub headroom: Option<Resources>,
    /// The smaller of CPU and memory headroom, as a share of allocatable.
    pub headroom_ratio: Option<f64>,
    /// How many DaemonSets' next pods would be blocked here.
    pub blocked_daemonsets: usize,
}

/// How much more than its present pod a DaemonSet's next pod takes on a node.
pub fn growth(post: &Post, next: &Resources) -> Resources {
    let mut growth = next.clone();
    for member in post.pods.iter().filter(|member| member.pod.occupies()) {
        growth.merge(&(next - &member.pod.shape.request).only(next), |least, more| least.min(more).max(0));
    }
    growth
}

pub fn analyze(survey: &Survey) -> (Report, Carried) {
    let mut carried = Carried::default();
    let (mut daemonsets, mut sizings, mut notices) = (Vec::new(), Vec::new(), Vec::new());
    let mut growths = vec![Resources::default(); survey.nodes.len()];
    let mut blocked = vec![0; survey.nodes.len()];
    for ds in survey.daemonsets() {
        let subject = Subject::new(survey, ds);
        let next = NextPod::of(&subject);
        for (post, total) in subject.posts.iter().zip(&mut growths).filter(|(post, _)| post.eligible) {
            *total += &growth(post, &next.request);
        }
        sizings.push(Sizing::of(&subject, &next));
        if !survey.settings.reports(ds) {
            continue;
        }
        let judge = Judge::new(&subject, &next);
        let outcomes = judge.outcomes();
        let eligible = subject.posts.iter().zip(&mut blocked).filter(|(post, _)| post.eligible);
        eligible
            .zip(&outcomes)
            .for_each(|((_, total), (_, outcome))| *total += usize::from(outcome.verdict == Verdict::Blocked));
        let report = DaemonSetReport::new(&judge, &outcomes, &absences(&judge, &mut carried), &mut carried);
        notices.extend(notices::of_daemonset(&subject, &report));
        daemonsets.push(report);
    }

    let nodes = survey.nodes.iter().zip(growths).zip(blocked).map(|((view, growth), blocked_daemonsets)| {
        let headroom = (view.state.is_real() && !view.uncertain).then(|| &view.site.free.only(&growth) - &growth);
        let share = |left: &Resources, name| left.get(name) as f64 / view.node.allocatable.get(name).max(1) as f64;
        NodeReport {
            node: view.node.name.clone(),
            nodepool: survey.pool_of(view).clone(),
            state: view.state,
            headroom_ratio: headroom.as_ref().map(|left| share(left, CPU).min(share(left, MEMORY))),
            headroom,
            blocked_daemonsets,
        }
    });
    let nodes = nodes.collect();
    let nodepools = pools::pools(survey, &sizings, &mut carried);
    notices.extend(notices::of_cluster(survey, &nodepools));
    let alerts = alerts::evaluate(survey, &daemonsets, &nodepools, &mut carried);
    let skipped_objects = Kind::ALL.iter().map(|kind| (*kind, survey.cluster.unreadable_of(*kind).count())).collect();
    let starts = survey.history.starts.cluster_recent(survey.now);
    starts.expires.into_iter().for_each(|time| survey.wake_at(time));
    let pool_templates = survey.cluster.pool_templates.values().map(|template| (**template).clone()).collect();
    let (time, due) = (survey.now, survey.due());
    (
        Report { time, alerts, notices, daemonsets, nodepools, nodes, skipped_objects, pool_templates, starts, due },
        carried,
    )
}

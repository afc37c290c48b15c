//! What a new node of each pool will really hold.

mod beliefs;
mod shapes;

use serde::Serialize;
use std::collections::BTreeMap;

pub use beliefs::{Belief, beliefs};
pub use shapes::is_startup_taint;

use super::{
    drift::is_running,
    next::{NextPod, Requests},
    subject::Subject,
    survey::Survey,
};
use crate::{history::Carried, model::*, scheduling::eligibility::mismatch};

/// A DaemonSet as far as new nodes are concerned.
pub struct Sizing {
    pub key: Key,
    /// The controller's, without gates: held-back pods will come too.
    placement: Placement,
    /// With what admission adds.
    node_selector: Labels,
    planning: Resources,
}

impl Sizing {
    pub(super) fn of(subject: &Subject, next: &NextPod) -> Sizing {
        // Once an untried template has rolled out, none of today's pods is left to observe.
        let observed = subject.newest(is_running).filter(|_| !next.untried).map(|member| &member.pod.shape.request);
        Sizing {
            key: subject.ds.key.clone(),
            placement: subject.placement.ungated(),
            node_selector: next.pod.placement.node_selector.clone(),
            planning: Requests::new(subject, next, observed).planning,
        }
    }

    pub(super) fn all(survey: &Survey) -> Vec<Sizing> {
        let subjects = survey.daemonsets().map(|ds| Subject::new(survey, ds));
        subjects.map(|subject| Sizing::of(&subject, &NextPod::of(&subject))).collect()
    }

    fn lands_on(&self, node: &Node) -> bool {
        mismatch(&self.placement, node).is_none()
            && self.node_selector.iter().all(|(key, value)| node.labels.has(key, value))
    }
}

/// One instance type of one pool.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Pool {
    pub nodepool: Text,
    pub instance_type: Text,
    pub source: ShapeSource,
    pub nodes: usize,
    pub sample_node: Option<Text>,
    pub labels: Labels,
    pub taints: Vec<Taint>,
    pub allocatable: Resources,
    pub devices: BTreeMap<Text, u64>,
    pub static_pods: Resources,
    /// Largest first.
    pub daemonsets: Vec<Share>,
    /// What DaemonSets and static pods take.
    pub overhead: Resources,
    pub room: Resources,
    pub fits: bool,
    /// The shape before overrides, if it came from a real node.
    #[serde(skip)]
    pub sample: Option<Sample>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Share {
    pub daemonset: Key,
    pub request: Resources,
    /// Labels that it needs and that the pool's Karpenter NodePool does not declare.
    pub undeclared_labels: Vec<Text>,
}

impl Pool {
    /// The overhead as a share of allocatable.
    pub fn share(&self, resource: &str) -> Option<f64> {
        let allocatable = self.allocatable.get(resource);
        (allocatable > 0).then(|| self.overhead.get(resource) as f64 / allocatable as f64)
    }
}

/// A node that does not exist yet.
fn imagined(labels: &Labels, taints: &[Taint]) -> Node {
    let name = Text::from("new-node");
    let hostname = Labels::from_iter([(shapes::HOSTNAME.into(), name.clone())]);
    Node { name, labels: hostname.with(labels), taints: taints.to_vec(), ..Node::default() }
}

/// Sorted by pool, then instance type.
pub(super) fn pools(survey: &Survey, sizings: &[Sizing], carried: &mut Carried) -> Vec<Pool> {
    let fill = |template: shapes::NodeTemplate| {
        let NodeShape { labels, taints, allocatable, devices, static_pods } = template.shape;
        let node = imagined(&labels, &taints);
        let karpenter = beliefs::karpenter_node(survey, &template.pool, &labels);
        let share = |sizing: &Sizing| Share {
            daemonset: sizing.key.clone(),
            request: sizing.planning.clone(),
            undeclared_labels: karpenter
                .as_ref()
                .map_or(vec![], |known| beliefs::undeclared(&sizing.placement, &node, known)),
        };
        let mut daemonsets: Vec<Share> = sizings.iter().filter(|sizing| sizing.lands_on(&node)).map(share).collect();
        daemonsets.sort_by_key(|share| std::cmp::Reverse((share.request.cpu, share.request.memory)));
        let overhead: Resources = daemonsets.iter().map(|share| &share.request).chain([&static_pods]).sum();
        let room = &allocatable - &overhead;
        let fits = room.shortfalls(&overhead).next().is_none();
        Pool {
            nodepool: template.pool,
            instance_type: template.instance_type,
            source: template.source,
            nodes: template.nodes,
            sample_node: template.sample.as_ref().map(|sample| sample.node.clone()),
            labels,
            taints,
            allocatable,
            devices,
            static_pods,
            daemonsets,
            overhead: overhead.only(&room),
            room,
            fits,
            sample: template.sample,
        }
    };
    shapes::templates(survey, carried).into_iter().map(fill).collect()
}

//! One pass over every pod, after which questions about a DaemonSet cost one step per node.

use std::{cell::Cell, sync::Arc};

use super::Settings;
use crate::{
    history::{Carried, History},
    model::*,
    scheduling::fit::Site,
};

pub const INSTANCE_TYPE: &str = "node.kubernetes.io/instance-type";

pub struct Survey<'a> {
    pub cluster: &'a Cluster,
    pub history: &'a History,
    pub settings: &'a Settings,
    pub now: Time,
    pub(super) minor: u32,
    /// Sorted by name.
    pub(super) nodes: Vec<NodeView<'a>>,
    pub(super) pools: Vec<Text>,
    pub(super) rosters: HashMap<Uid, Roster<'a>>,
    /// Pods with required anti-affinity and their nodes, replicas together.
    pub(super) repellers: Vec<Vec<(&'a Pod, &'a Node)>>,
    due: Cell<Option<Time>>,
}

pub struct NodeView<'a> {
    pub node: &'a Node,
    pub site: Site<'a>,
    pub state: NodeState,
    /// An index into [`Survey::pools`].
    pub pool: usize,
    /// It holds a pod that we could not read, so its free room is not known.
    pub uncertain: bool,
    pub top_workload_priority: Option<i32>,
}

/// One DaemonSet's pods.
#[derive(Default)]
pub struct Roster<'a> {
    /// In the order of their nodes, which `nodes` gives as indexes.
    pub members: Vec<Member<'a>>,
    pub nodes: Vec<usize>,
    /// Pods whose node does not exist.
    pub strays: Vec<Member<'a>>,
}

impl<'a> Survey<'a> {
    pub fn new(cluster: &'a Cluster, history: &'a History, settings: &'a Settings, now: Time) -> Self {
        let mut survey = Survey {
            cluster,
            history,
            settings,
            now,
            minor: cluster.minor(),
            nodes: Vec::with_capacity(cluster.slots().size_hint().0),
            pools: Vec::new(),
            rosters: HashMap::default(),
            repellers: Vec::new(),
            due: Cell::new(None),
        };
        let uncertain: HashSet<&Text> = cluster.unreadable_of(Kind::Pod).map(|pod| &pod.node).collect();
        let mut replicas = HashMap::default();
        let mut pools = HashMap::default();
        let no_pool = Text::from("none");
        for (name, slot) in cluster.slots() {
            let Some(node) = &slot.node else {
                for member in slot.pods.iter().filter_map(Pod::member) {
                    survey.rosters.entry(member.daemon.owner).or_default().strays.push(member);
                }
                continue;
            };
            let mut top_workload_priority = None;
            for pod in &slot.pods {
                if let Some(daemon) = &pod.daemon {
                    let roster = survey.rosters.entry(daemon.owner).or_default();
                    roster.members.push(Member { pod, daemon });
                    roster.nodes.push(survey.nodes.len());
                } else if pod.occupies() && !pod.shape.per_node {
                    top_workload_priority = top_workload_priority.max(Some(pod.shape.priority));
                }
                if !pod.shape.anti_affinity.is_empty() && (pod.occupies() || pod.nominated) {
                    let group = *replicas.entry((Arc::as_ptr(&pod.shape), &pod.key.namespace)).or_insert_with(|| {
                        survey.repellers.push(Vec::new());
                        survey.repellers.len() - 1
                    });
                    survey.repellers[group].push((pod, node));
                }
            }
            let pool = settings.pool_labels.iter().find_map(|label| node.labels.get(label)).unwrap_or(&no_pool);
            let pool = *pools.entry(pool).or_insert_with(|| {
                survey.pools.push(pool.clone());
                survey.pools.len() - 1
            });
            let state = node.state(now, settings.node_grace);
            if state == NodeState::New {
                survey.wake_at(node.settles(settings.node_grace));
            }
            let (site, uncertain) = (Site::new(node, &slot.pods), uncertain.contains(name));
            survey.nodes.push(NodeView { node, site, state, pool, uncertain, top_workload_priority });
        }
        survey
    }

    /// What the last analysis left, or `None` if this is the first.
    pub(super) fn carried(&self) -> Option<&'a Carried> {
        self.history.carried.as_ref()
    }

    pub(super) fn pool_of(&self, view: &NodeView) -> &Text {
        &self.pools[view.pool]
    }

    /// Compares with the present. Going through here is what makes the analysis run again when the time comes.
    pub(super) fn has_passed(&self, time: Time) -> bool {
        self.wake_at(time);
        time <= self.now
    }

    pub(super) fn wake_at(&self, time: Time) {
        if time > self.now && self.due.get().is_none_or(|due| time < due) {
            self.due.set(Some(time));
        }
    }

    /// When an answer given so far changes by itself.
    pub(super) fn due(&self) -> Option<Time> {
        self.due.get()
    }

    pub(super) fn daemonsets(&self) -> impl Iterator<Item = &'a DaemonSet> + use<'a> {
        // The controller creates no pods for a DaemonSet that is being deleted.
        self.cluster.daemonsets.values().filter(|daemonset| !daemonset.deleting)
    }
}

//! Watches the new pods on the nodes where `pace` has taken its step. They must become available before the next batch
//! starts.

use std::{collections::BTreeMap, time::Duration};

use super::{
    options::Goal,
    steps::{own_pods, why_pod_is_blocked, with_judge},
};
use crate::{
    kubernetes::{
        controller::{eligibility::controller_placement, revisions::Revisions},
        node_matching::mismatch,
    },
    model::*,
    predict::Inputs,
};

pub struct SteppedNodes {
    ds: DaemonSet,
    goal: Goal,
    /// How long a pod may take to become available, on top of `minReadySeconds`.
    timeout: Duration,
    /// For each watched node, since when it has had no available pod. `None` while it has one.
    nodes: BTreeMap<Text, Option<Time>>,
    /// Nodes whose pod is blocked, each with the reason. The run does not wait for these pods.
    pub blocked_nodes: BTreeMap<Text, String>,
    pub last_batch: Time,
}

/// How far a node is on the way to its new pod.
#[derive(Clone, Copy, Debug, PartialEq)]
enum NodeProgress {
    /// The node is gone, dead or being removed, or the DaemonSet does not want a pod on it.
    Irrelevant,
    Outdated,
    NoPod,
    Unavailable {
        created: Time,
    },
    Available {
        created: Time,
    },
}

#[derive(Default)]
pub struct Review {
    /// How many pods are not available yet, and still have time.
    pub waiting: usize,
    /// The nodes whose pod has not become available in time.
    pub failed_nodes: Vec<Text>,
}

impl SteppedNodes {
    /// Works out from the pods on which nodes an earlier run has taken its step, and when it started its last batch.
    pub fn resume(inputs: &Inputs, ds: &DaemonSet, goal: &Goal, timeout: Duration) -> Self {
        let (cluster, now) = (inputs.cluster, inputs.clock.now);
        let mut stepped = SteppedNodes {
            ds: ds.clone(),
            goal: goal.clone(),
            timeout,
            nodes: BTreeMap::new(),
            blocked_nodes: BTreeMap::new(),
            last_batch: Time(0),
        };
        let progress_of = progress(cluster, ds, goal, now);
        for node in cluster.nodes() {
            let (created, unavailable_since) = match progress_of(&node.name) {
                NodeProgress::Irrelevant | NodeProgress::Outdated => continue,
                NodeProgress::NoPod => (Time(0), Some(now)),
                NodeProgress::Unavailable { created } => (created, Some(created)),
                NodeProgress::Available { created } => (created, None),
            };
            stepped.last_batch = stepped.last_batch.max(created.min(now));
            // A scale-out ignores pods that were already failing long before it began.
            if *goal != Goal::ScaleOut || unavailable_since.is_some_and(|since| now < since + timeout) {
                stepped.nodes.insert(node.name.clone(), unavailable_since);
            }
        }
        with_judge(inputs, ds, goal, |judge| {
            for node in judge.daemonset.nodes.iter().filter(|node| node.has_waiting_pod()) {
                if let Some(why) = why_pod_is_blocked(judge, node) {
                    stepped.add(node.name(), Some(why), now);
                }
            }
        });
        stepped
    }

    /// Records that the step has been taken on the node. The run waits for the pod unless `why_blocked` is set.
    pub fn add(&mut self, node: &Text, why_blocked: Option<String>, since: Time) {
        if let Some(why) = why_blocked {
            self.nodes.remove(node);
            self.blocked_nodes.insert(node.clone(), why);
        } else {
            self.blocked_nodes.remove(node);
            self.nodes.insert(node.clone(), Some(since));
        }
    }

    pub fn review(&mut self, cluster: &Cluster, now: Time) -> Review {
        let progress_of = progress(cluster, &self.ds, &self.goal, now);
        let is_unavailable =
            |node: &Text| matches!(progress_of(node), NodeProgress::NoPod | NodeProgress::Unavailable { .. });
        self.blocked_nodes.retain(|node, _| is_unavailable(node));

        let mut review = Review { waiting: 0, failed_nodes: Vec::new() };
        for (node, unavailable_since) in &mut self.nodes {
            if !is_unavailable(node) {
                *unavailable_since = None;
            } else if now < *unavailable_since.get_or_insert(now) + self.ds.min_ready + self.timeout {
                review.waiting += 1;
            } else {
                review.failed_nodes.push(node.clone());
            }
        }
        // A scale-out forgets a node once its pod is available. The other goals keep watching, since a new version
        // whose pods crash after they were Ready is failing too.
        if self.goal == Goal::ScaleOut {
            self.nodes.retain(|_, unavailable_since| unavailable_since.is_some());
        }
        review
    }
}

fn progress<'a>(
    cluster: &'a Cluster,
    ds: &'a DaemonSet,
    goal: &'a Goal,
    now: Time,
) -> impl Fn(&str) -> NodeProgress + 'a {
    let (revisions, placement) = (Revisions::of(&cluster.revisions, ds), controller_placement(&ds.template));
    move |name| {
        let wants_pod =
            |node: &Node| node.state(now, Duration::ZERO).is_in_service() && mismatch(&placement, node).is_none();
        if !cluster.node(name).is_some_and(wants_pod) {
            return NodeProgress::Irrelevant;
        }
        let pods = || own_pods(cluster, ds.uid, name);
        match pods().find(|pod| !goal.is_replace() || revisions.is_current(pod.daemon)) {
            Some(new) if new.daemon.is_available(ds.min_ready, now) => {
                NodeProgress::Available { created: new.daemon.created }
            }
            Some(new) => NodeProgress::Unavailable { created: new.daemon.created },
            None if pods().next().is_some() => NodeProgress::Outdated,
            None => NodeProgress::NoPod,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::*;

    #[test]
    fn a_resumed_run_waits_for_young_pods_fails_old_ones_and_gives_up_on_blocked_ones() {
        let agent = daemonset("agent", "cpu=1");
        let nodes = ["available", "young", "overdue", "blocked", "outdated"].map(node);
        let cluster = cluster(nodes.into_iter().chain([
            agent.clone(),
            running(&agent, "available"),
            running(&agent, "young").not_ready().created(10),
            running(&agent, "overdue").not_ready().created(300),
            pending(&agent, "blocked"),
            pod("web", "blocked", "cpu=4"),
            running(&agent, "outdated").not_ready().labels("pod-template-generation=0"),
        ]));
        let (ds, timeout) = (decoded_daemonset(agent), Duration::from_secs(300));
        let mut stepped = with_inputs(&cluster, |inputs| {
            SteppedNodes::resume(inputs, &ds, &Goal::Replace { surges: false }, timeout)
        });
        let review = stepped.review(&cluster, NOW);
        assert_eq!((review.waiting, all_of(review.failed_nodes)), (1, "overdue".into()));
        assert_eq!(
            (all_of(stepped.blocked_nodes.keys()), stepped.last_batch),
            ("blocked".into(), Time(NOW.0 - 10_000))
        );
    }
}

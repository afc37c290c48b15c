//! Shortcuts that run one layer, such as admission, the scheduler or an analysis, on a list of test objects.

use std::{sync::Arc, time::Duration};

use serde_json::Value;

use super::objects::{NOW, cluster, decoded, decoded_daemonset, decoded_pod, key};
use crate::{
    history::{History, Seen},
    kubernetes::{
        admission::{self, Admitted},
        releases::Release,
        scheduler::{Framework, preemption},
    },
    model::*,
    predict::{DEFAULT_POOL_LABELS, Inputs, Settings, Thresholds},
    report::{self, Report},
    simulate::{
        self,
        explain::DaemonSetExplanation,
        plan::{Changes, DaemonSetPlan},
        wait::{Progress, Waiter, check_all},
    },
};

/// The settings that the flags give by default.
pub fn settings() -> Settings {
    Settings {
        pool_labels: DEFAULT_POOL_LABELS.map(String::from).into(),
        node_grace: Duration::from_secs(300),
        scale_down_threshold: 0.5,
        namespaces: vec![],
        excluded_namespaces: vec![],
        daemonset_labels: vec![],
        all_pod_headroom: false,
        thresholds: Thresholds {
            critical_hold: Duration::from_secs(300),
            warning_hold: Duration::from_secs(900),
            drift_ratio: 0.2,
            drift_cpu: 50,
            drift_memory: 64 * MI,
            herd_pods: 100,
            herd_min_pods: 20,
            herd_ratio: 0.25,
            preempted_pods: 10,
            preemption_window: Duration::from_secs(600),
        },
    }
}

pub fn with_inputs<T>(cluster: &Cluster, question: impl FnOnce(&Inputs) -> T) -> T {
    question(&Inputs::new(cluster, &History::default(), &settings(), NOW))
}

pub fn admit(objects: impl IntoIterator<Item = Value>, daemonset: Value) -> Admitted {
    let (cluster, ds) = (cluster(objects), decoded_daemonset(daemonset));
    admission::admit(&cluster, Release::of(&cluster), &ds.key.namespace, ds.template.spec.clone())
}

/// The scheduler's result for one pod on one node. Lists are joined by commas, for easy comparison.
pub struct Filtered {
    pub reasons: String,
    pub obstacles: String,
    pub unknowns: String,
    pub headroom: Resources,
    /// The victims' names, in the order in which preemption chooses them. `None` if no eviction makes the pod fit.
    pub victims: Option<String>,
}

/// Runs the scheduler for `pod` on the first node by name. Pods whose name starts with `gone` are taken to have left.
pub fn filter(objects: impl IntoIterator<Item = Value>, pod: Value) -> Filtered {
    let (cluster, pod) = (cluster(objects), decoded_pod(pod));
    with_inputs(&cluster, |inputs| {
        let index = inputs.index();
        let node = &index.nodes[0].info;
        let gone: Vec<_> = node.pods.iter().filter(|pod| pod.key.name.starts_with("gone")).collect();
        let mut framework = Framework::new(&pod, &index.scheduler);
        let victims = preemption::select_victims(&mut framework, &index.scheduler, node, &gone);
        framework.set_node(node, &gone);
        let result = framework.run();
        assert_eq!(result.has_unknown, !framework.unknowns().is_empty());
        Filtered {
            reasons: all_of(result.reasons.iter()),
            obstacles: all_of(framework.obstacles()),
            unknowns: all_of(framework.unknowns()),
            headroom: framework.headroom().clone(),
            victims: victims.map(|victims| all_of(victims.iter().map(|victim| &victim.key.name))),
        }
    })
}

pub fn analyze(objects: impl IntoIterator<Item = Value>) -> Report {
    let mut once = Watched::of(objects);
    once.history.is_watching = false;
    once.analyze()
}

pub fn explain(objects: impl IntoIterator<Item = Value>, name: &str) -> DaemonSetExplanation {
    with_inputs(&cluster(objects), |inputs| simulate::explain::daemonset(inputs, &key(name)).unwrap())
}

pub fn plan(cluster: &Cluster, daemonsets: impl IntoIterator<Item = Value>) -> Vec<DaemonSetPlan> {
    let proposals = daemonsets.into_iter().map(|daemonset| decoded_daemonset(daemonset).into()).collect();
    with_inputs(cluster, |inputs| simulate::plan::plan(inputs, Changes { proposals, ..Changes::default() }).daemonsets)
}

/// A cluster whose changes are seen as they happen, at a time that the test sets.
pub struct Watched {
    store: Store,
    pub history: History,
    pub now: Time,
    previous: Option<Report>,
}

impl Watched {
    pub fn of(objects: impl IntoIterator<Item = Value>) -> Watched {
        let mut history = History::default();
        history.is_watching = true;
        Watched { store: cluster(objects).into(), history, now: NOW, previous: None }
    }

    pub fn put(&mut self, object: Value) {
        self.apply(Change::Put(decoded(object)));
    }

    pub fn remove(&mut self, object: Value) {
        let (kind, key) = decoded(object).identity();
        self.apply(Change::Remove(kind, key));
    }

    fn apply(&mut self, change: Change) {
        self.history.observe(&self.store, &change, Seen::Live, self.now);
        self.store.apply(change);
    }

    pub fn wait(&mut self, waiter: &mut Waiter) -> Progress {
        check_all(std::slice::from_mut(waiter), self.store.cluster(), &mut self.history, &settings(), self.now)
            .remove(0)
    }

    pub fn analyze(&mut self) -> Report {
        let (report, memory) = report::analyze(
            &Inputs::new(self.store.cluster(), &self.history, &settings(), self.now),
            self.previous.as_ref(),
        );
        self.history.remember(Arc::new(memory));
        self.previous = Some(report.clone());
        report
    }
}

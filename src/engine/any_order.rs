//! Tests that any sequence of watch events ends in the same Report as a fresh load of the final objects.
//!
//! Analyses also run between the events, so the last one inherits their timers, remembered refusals and samples, and
//! the history of pods that came and went. None of that may affect the figures about the present.

use std::collections::BTreeMap;

use proptest::{
    prelude::*,
    strategy::Strategy,
    test_runner::{Config, RngSeed},
};
use serde_json::{Value, json};

use super::{analysis::Analysis, analysis::ClusterCopy, mirror::Mirror};
use crate::{
    history::History,
    model::*,
    source::{decode::Decoder, demo},
    testing::settings,
};

const KINDS: [Kind; 6] = [Kind::Node, Kind::Pod, Kind::DaemonSet, Kind::Revision, Kind::PriorityClass, Kind::Vpa];

#[derive(Clone, Debug)]
enum Step {
    /// The object becomes one of its variants, or with `None` is deleted.
    Edit(Kind, usize, Option<usize>),
    /// The kind's watch reports its oldest change.
    Deliver(Kind),
    /// The kind's watch drops its undelivered changes, and lists again. The first attempt at the list fails after this
    /// many objects.
    Relist(Kind, usize),
    Analyze,
}

fn step() -> impl Strategy<Value = Step> {
    let kind = || prop::sample::select(&KINDS[..]);
    let variant = prop::option::weighted(0.7, 0..5usize);
    prop_oneof![
        12 => (kind(), 0..12usize, variant).prop_map(|(kind, at, to)| Step::Edit(kind, at, to)),
        8 => kind().prop_map(Step::Deliver),
        2 => (kind(), 0..12usize).prop_map(|(kind, cut)| Step::Relist(kind, cut)),
        1 => Just(Step::Analyze),
    ]
}

fn variant(kind: Kind, mut object: Value, which: usize) -> Object {
    match (kind, which) {
        (Kind::Pod, 1) => object["status"]["phase"] = "Pending".into(),
        (Kind::Pod, 2) => object["spec"]["nodeName"] = "elsewhere".into(),
        (Kind::Pod, 3) => {
            // Change the UID to make this a different pod, since the history rightly remembers a resize of the same
            // pod.
            object["metadata"]["uid"] = "recreated".into();
            object["spec"]["containers"][0]["resources"]["requests"]["cpu"] = "3".into();
        }
        (Kind::Node, 1) => object["spec"]["taints"] = json!([{"key": "a", "effect": "NoExecute"}]),
        (Kind::Node, 2) => object["metadata"]["labels"]["karpenter.sh/nodepool"] = "other".into(),
        (Kind::DaemonSet, 1) => object["metadata"]["uid"] = "recreated".into(),
        (Kind::DaemonSet, 2) => object["spec"]["template"]["spec"]["hostNetwork"] = true.into(),
        (_, 4) => object["metadata"]["creationTimestamp"] = "undecodable".into(),
        _ => {}
    }
    match Decoder::default().decode(kind, object.to_string().as_bytes()) {
        Change::Put(object) => object,
        Change::Remove(..) => unreachable!("every demo object is of use"),
    }
}

fn analyze(cluster: &Cluster, history: &History) -> Analysis {
    let copy = ClusterCopy::without_history(cluster.clone(), settings(), demo::NOW);
    ClusterCopy { history: history.clone(), ..copy }.analyze()
}

/// The Report's figures, without those that are meant to depend on the past: timers, the rollout's state, and pools
/// that have lost all their nodes.
fn present_figures(analysis: &Analysis) -> Value {
    let mut daemonsets = json!(analysis.report.daemonsets);
    for ds in daemonsets.as_array_mut().unwrap() {
        for timed in ["uncovered", "unhealthy"] {
            for affected in ds[timed].as_object_mut().unwrap().values_mut() {
                affected["since"].take();
            }
        }
        ds["nodes_not_ready"]["since"].take();
        for field in ["state", "in_flight", "holders"] {
            ds["rollout"][field].take();
        }
    }
    let live_pools: Vec<_> = analysis.report.nodepools.iter().filter(|pool| pool.nodes > 0).collect();
    json!([daemonsets, analysis.report.nodes, live_pools, analysis.report.skipped_objects])
}

/// The API server's objects, and the changes that its watches have yet to deliver to the mirror.
struct Simulation<'a> {
    variants: &'a BTreeMap<Kind, Vec<[Object; 5]>>,
    stored: BTreeMap<(Kind, Key), Object>,
    undelivered: BTreeMap<Kind, Vec<Change>>,
    mirror: Mirror,
}

impl Simulation<'_> {
    fn take(&mut self, event: Event) {
        self.mirror.take(event, demo::NOW);
    }

    fn play(&mut self, step: Step) {
        match step {
            Step::Edit(kind, at, to) => {
                let forms = &self.variants[&kind][at % self.variants[&kind].len()];
                let identity = forms[0].identity();
                self.stored.remove(&identity);
                let change = match to {
                    Some(which) => Change::Put(self.stored.entry(identity).or_insert(forms[which].clone()).clone()),
                    None => Change::Remove(kind, identity.1),
                };
                self.undelivered.entry(kind).or_default().push(change);
            }
            Step::Deliver(kind) => {
                if let Some(changes) = self.undelivered.get_mut(&kind).filter(|changes| !changes.is_empty()) {
                    let oldest = changes.remove(0);
                    self.take(Event::Change(oldest));
                }
            }
            Step::Relist(kind, cut) => {
                self.undelivered.remove(&kind);
                self.take(Event::Listing(kind));
                self.take(Event::Page(
                    kind,
                    self.variants[&kind].iter().take(cut).map(|forms| forms[1].clone()).collect(),
                ));
                self.take(Event::Failed(kind, Degradation::Error, "broken off".into()));
                self.take(Event::Listing(kind));
                let all: Vec<_> =
                    self.stored.iter().filter(|(id, _)| id.0 == kind).map(|(_, object)| object.clone()).collect();
                for page in all.chunks(50) {
                    self.take(Event::Page(kind, page.to_vec()));
                }
                self.take(Event::Listed(kind));
            }
            Step::Analyze => {
                let memory = analyze(self.mirror.cluster(), &self.mirror.history).memory;
                self.mirror.history.remember(memory);
            }
        }
    }
}

#[test]
fn any_sequence_of_events_ends_in_the_figures_of_a_fresh_load() {
    let mut variants = BTreeMap::<Kind, Vec<[Object; 5]>>::new();
    for (kind, json) in demo::objects() {
        variants.entry(kind).or_default().push(std::array::from_fn(|which| variant(kind, json.clone(), which)));
    }
    let config = Config { cases: 64, rng_seed: RngSeed::Fixed(8), failure_persistence: None, ..Config::default() };
    proptest!(config, |(steps in prop::collection::vec(step(), 0..80), order in Just(KINDS).prop_shuffle())| {
        let stored = variants.values().flatten().map(|forms| (forms[0].identity(), forms[0].clone())).collect();
        let mut simulation = Simulation { variants: &variants, stored, undelivered: BTreeMap::new(), mirror: Mirror::default() };
        for step in order.map(|kind| Step::Relist(kind, 3)).into_iter().chain(steps) {
            simulation.play(step);
        }
        for kind in order {
            for change in simulation.undelivered.remove(&kind).unwrap_or_default() {
                simulation.take(Event::Change(change));
            }
        }

        let mut fresh = Cluster::default();
        for object in simulation.stored.into_values().rev() {
            fresh.put(object);
        }
        let mirror = simulation.mirror;
        prop_assert!(*mirror.cluster() == fresh);
        let (watched, loaded) = (analyze(mirror.cluster(), &mirror.history), analyze(&fresh, &History::default()));
        prop_assert!(present_figures(&watched) == present_figures(&loaded));
    });
}

//! Whatever the watches report, and in whatever order, the Report ends up as that of a fresh load.

use std::collections::BTreeMap;

use clap::Parser;
use proptest::{
    prelude::*,
    strategy::Strategy,
    test_runner::{Config, RngSeed},
};
use serde_json::{Value, json};

use crate::{
    analysis::{Report, Survey, analyze},
    cli::{Cli, Context},
    history::{History, Mirror},
    model::*,
    source::{decode::Decoder, demo},
};

const KINDS: [Kind; 6] = [Kind::Node, Kind::Pod, Kind::DaemonSet, Kind::Revision, Kind::PriorityClass, Kind::Vpa];

#[derive(Clone, Debug)]
enum Step {
    /// The object becomes one of its variants, or with `None` is deleted.
    Edit(Kind, usize, Option<usize>),
    /// The kind's watch reports its oldest change.
    Deliver(Kind),
    /// The kind's watch loses its changes, and lists again. The first attempt breaks off after this many objects.
    Relist(Kind, usize),
}

fn step() -> impl Strategy<Value = Step> {
    let kind = || prop::sample::select(&KINDS[..]);
    prop_oneof![
        6 => (kind(), 0..12usize, prop::option::weighted(0.7, 0..5usize)).prop_map(|(k, at, to)| Step::Edit(k, at, to)),
        4 => kind().prop_map(Step::Deliver),
        1 => (kind(), 0..12usize).prop_map(|(kind, cut)| Step::Relist(kind, cut)),
    ]
}

fn variant(kind: Kind, mut object: Value, which: usize) -> Object {
    match (kind, which) {
        (Kind::Pod, 1) => object["status"]["phase"] = "Pending".into(),
        (Kind::Pod, 2) => object["spec"]["nodeName"] = "elsewhere".into(),
        (Kind::Pod, 3) => object["spec"]["containers"][0]["resources"]["requests"]["cpu"] = "3".into(),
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

fn report(cluster: &Cluster) -> Report {
    let Cli { source, analysis, thresholds, .. } = Cli::parse_from(["test"]);
    let settings = Context { program: "test", source, analysis, thresholds }.settings(None);
    analyze(&Survey::new(cluster, &History::default(), &settings, demo::NOW)).0
}

#[test]
fn any_sequence_of_events_ends_in_the_report_of_a_fresh_load() {
    let mut variants = BTreeMap::<Kind, Vec<[Object; 5]>>::new();
    for (kind, json) in demo::objects() {
        variants.entry(kind).or_default().push(std::array::from_fn(|which| variant(kind, json.clone(), which)));
    }
    let config = Config { cases: 64, rng_seed: RngSeed::Fixed(8), failure_persistence: None, ..Config::default() };
    proptest!(config, |(steps in prop::collection::vec(step(), 0..80), order in Just(KINDS).prop_shuffle())| {
        let originals = variants.values().flatten().map(|forms| forms[0].clone());
        let mut truth: BTreeMap<_, _> = originals.map(|object| (object.identity(), object)).collect();
        let (mut mirror, mut queues) = (Mirror::default(), BTreeMap::<Kind, Vec<Change>>::new());
        let mut take = |event| mirror.take(event, demo::NOW);
        for step in order.map(|kind| Step::Relist(kind, 3)).into_iter().chain(steps) {
            match step {
                Step::Edit(kind, at, to) => {
                    let forms = &variants[&kind][at % variants[&kind].len()];
                    let (identity, new) = (forms[0].identity(), to.map(|which| forms[which].clone()));
                    truth.remove(&identity);
                    truth.extend(new.clone().map(|object| (identity.clone(), object)));
                    queues.entry(kind).or_default().push(new.map_or(Change::Remove(kind, identity.1), Change::Put));
                }
                Step::Deliver(kind) => {
                    let queue = queues.entry(kind).or_default();
                    queue.drain(..queue.len().min(1)).map(Event::Change).for_each(&mut take);
                }
                Step::Relist(kind, cut) => {
                    queues.remove(&kind);
                    let all: Vec<_> = truth.iter().filter(|(id, _)| id.0 == kind).map(|(_, it)| it.clone()).collect();
                    let doomed = variants[&kind].iter().take(cut).map(|forms| forms[1].clone()).collect();
                    let failed = Event::Failed(kind, Degradation::Error, "broken off".into());
                    let broken = [Event::Listing(kind), Event::Page(kind, doomed), failed, Event::Listing(kind)];
                    broken.into_iter().for_each(&mut take);
                    all.chunks(50).for_each(|page| take(Event::Page(kind, page.to_vec())));
                    take(Event::Listed(kind));
                }
            }
        }
        order.iter().filter_map(|kind| queues.remove(kind)).flatten().map(Event::Change).for_each(&mut take);
        let mut fresh = Cluster::default();
        truth.into_values().rev().for_each(|object| fresh.put(object));
        prop_assert!(mirror.cluster == fresh);
        prop_assert!(report(&mirror.cluster) == report(&fresh));
    });
}

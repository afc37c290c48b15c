//! Random changes to random clusters, predicted by `plan` and then applied.
//!
//! `DIFFERENTIAL_TRIALS` sets how many node trials to run, and `DIFFERENTIAL_SEED` where to begin.

use std::collections::BTreeMap;

use serde_json::Value;

use super::trial::{Trial, classes};
use crate::support::api::{DAEMONSET, key};
use crate::support::cluster::Cluster;
use crate::support::pod_watch::{daemonset_of, node_of};
use crate::support::rollout::is_unschedulable;
use crate::support::wait::wait_for;

/// Nothing is cleaned up between rounds, so a control plane is replaced before it slows down.
const ROUNDS_PER_CLUSTER: u64 = 8;

/// The verdict and the victims, by eligible node.
type Outcomes = BTreeMap<String, (String, Vec<String>)>;

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().expect("a number"))
}

fn predicted(plan: &Value) -> Outcomes {
    let eligible = plan["nodes"].as_array().unwrap().iter().filter(|node| node["verdict"] != "not_eligible");
    let outcome = |node: &Value| serde_json::json!([node["node"], [node["verdict"], node["victims"]]]);
    eligible.map(|node| serde_json::from_value(outcome(node)).unwrap()).collect()
}

fn apply(cluster: &Cluster, daemonset: &Value) -> Outcomes {
    let (name, watch) = (key(daemonset), &cluster.kubelet.watch);
    let file = cluster.manifest(daemonset);
    let exists = cluster.api.try_get(DAEMONSET, &name).is_ok();
    cluster.kubectl(&[if exists { "replace" } else { "create" }, "--validate=false", "-f", &file]).success();
    let wanted = wait_for("the controller", || {
        let live = cluster.api.get(DAEMONSET, &name);
        let seen = live["status"]["observedGeneration"] == live["metadata"]["generation"];
        live["status"]["desiredNumberScheduled"].as_u64().filter(|_| seen)
    });
    let pods = wait_for("the scheduler's last word on every pod", || {
        let mut pods = watch.pods();
        pods.retain(|pod| pod["metadata"]["labels"]["version"] == "new" && daemonset_of(pod).as_ref() == Some(&name));
        let refused = |pod: &Value| is_unschedulable(pod) && pod["status"]["nominatedNodeName"].is_null();
        let open: Vec<_> = pods.iter().filter(|pod| pod["spec"]["nodeName"].is_null() && !refused(pod)).collect();
        if open.is_empty() && pods.len() as u64 == wanted { Ok(pods) } else { Err(format!("{}: {open:?}", pods.len())) }
    });
    let victims = watch.victims();
    let outcome = |pod: &Value| {
        let node = node_of(pod).unwrap();
        let victims: Vec<_> = victims.iter().filter(|(_, on)| *on == node).map(|(key, _)| key.clone()).collect();
        let verdict = match pod["spec"]["nodeName"].is_string() {
            true if victims.is_empty() => "fits",
            true => "preempts",
            false => "blocked",
        };
        (node.to_owned(), (verdict.to_owned(), victims))
    };
    pods.iter().map(|pod| outcome(pod)).collect()
}

#[test]
fn verdicts_and_victims_are_the_schedulers() {
    let (trials, mut seed) = (setting("DIFFERENTIAL_TRIALS", 500) as usize, setting("DIFFERENTIAL_SEED", 0));
    let (mut verdicts, mut victims) = (BTreeMap::<String, usize>::new(), 0);
    while verdicts.values().sum::<usize>() < trials {
        let cluster = Cluster::start();
        cluster.add(classes());
        for _ in 0..ROUNDS_PER_CLUSTER {
            let rng = fastrand::Rng::with_seed(seed);
            let daemonset = Trial { cluster: &cluster, group: format!("seed-{seed}"), rng }.arrange();
            let predicted = predicted(&cluster.plan(&daemonset, &[]));
            let real = apply(&cluster, &daemonset);
            if let Some(node) = predicted.keys().chain(real.keys()).find(|it| predicted.get(*it) != real.get(*it)) {
                let pods = cluster.run(&["explain", "node", node]).stdout;
                let (predicted, real) = (predicted.get(node), real.get(node));
                panic!("seed {seed}, {node}: predicted {predicted:?}, but saw {real:?}\n{daemonset}\n{pods}");
            }
            for (verdict, evicted) in real.into_values() {
                *verdicts.entry(verdict).or_default() += 1;
                victims += evicted.len();
            }
            seed += 1;
            if verdicts.values().sum::<usize>() >= trials {
                break;
            }
        }
    }
    println!("agreed on {verdicts:?} and {victims} victims, up to seed {seed}");
    assert!(verdicts.len() == 3 && verdicts.values().all(|count| *count > trials / 10), "one-sided: {verdicts:?}");
}

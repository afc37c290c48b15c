//! Random changes to random clusters, predicted by `plan` and then applied.
//!
//! `DIFFERENTIAL_TRIALS` sets how many node trials to run, `DIFFERENTIAL_NODES` how many of them one change has, and
//! `DIFFERENTIAL_SEED` where to begin.

use std::collections::BTreeMap;

use serde_json::Value;

use super::trial::{Trial, classes};
use crate::support::api::{DAEMONSET, key};
use crate::support::applier::Applier;
use crate::support::cluster::Cluster;
use crate::support::pod_status::is_ready;
use crate::support::pod_watch::{daemonset_of, node_of};
use crate::support::process::setting;
use crate::support::rollout::is_unschedulable;
use crate::support::wait::wait_for;

/// Nothing is cleaned up between rounds, so a control plane is replaced before it slows down.
const ROUNDS_PER_CLUSTER: u64 = 8;

/// The verdict and the victims, by eligible node.
type Outcomes = BTreeMap<String, (String, Vec<String>)>;

fn predicted(plan: &Value) -> Outcomes {
    let eligible = plan["nodes"].as_array().unwrap().iter().filter(|node| node["verdict"] != "not_eligible");
    let outcome = |node: &Value| serde_json::json!([node["node"], [node["verdict"], node["victims"]]]);
    eligible.map(|node| serde_json::from_value(outcome(node)).unwrap()).collect()
}

/// What applying did.
#[derive(Debug)]
struct Seen {
    change: &'static str,
    /// Of the nodes that the rollout reached.
    outcomes: Outcomes,
    /// The outlooks that this end agrees with.
    rollout: &'static [&'static str],
}

fn template_generation(daemonset: &Value) -> &Value {
    &daemonset["metadata"]["annotations"]["deprecated.daemonset.template.generation"]
}

fn apply(trial: &Trial, daemonset: &Value, eligible: &Outcomes) -> Seen {
    let (cluster, name) = (trial.cluster, key(daemonset));
    let all_blocked = || eligible.keys().map(|node| (node.clone(), ("blocked".into(), vec![]))).collect();
    let before = cluster.api.try_get(DAEMONSET, &name).ok();
    let mut change = if before.is_some() { "update" } else { "create" };
    let applied = trial.applier.apply(cluster, &trial.group, std::slice::from_ref(daemonset));
    if applied.stderr.contains("is invalid") {
        return Seen { change, outcomes: all_blocked(), rollout: &["refused"] };
    }
    applied.success();
    let live = wait_for("the controller", || {
        let live = cluster.api.get(DAEMONSET, &name);
        if live["status"]["observedGeneration"] == live["metadata"]["generation"] { Some(live) } else { None }
    });
    if let Some(before) = before.filter(|before| template_generation(before) == template_generation(&live)) {
        if before["spec"] == live["spec"] {
            change = "unchanged";
        }
        return Seen { change, outcomes: Outcomes::new(), rollout: &["completes"] };
    }
    assert_eq!(live["status"]["desiredNumberScheduled"], eligible.len());

    let refusals = format!("fieldSelector=reason=FailedCreate,involvedObject.namespace={}", trial.group);
    wait_for("the end of the rollout", || {
        let events = cluster.api.list(("v1", "Event"), &refusals);
        if events.iter().any(|event| event["involvedObject"]["name"] == "subject") {
            return Some(Seen { change, outcomes: all_blocked(), rollout: &["incomplete", "stalls"] });
        }
        let (outcomes, rollout) = end_of_rollout(cluster, &live)?;
        Some(Seen { change, outcomes, rollout })
    })
}

/// `None` while the controller or the scheduler has more to do.
fn end_of_rollout(cluster: &Cluster, daemonset: &Value) -> Option<(Outcomes, &'static [&'static str])> {
    let mut pods = cluster.kubelet.watch.pods();
    pods.retain(|pod| daemonset_of(pod) == Some(key(daemonset)));
    let is_new = |pod: &Value| pod["metadata"]["labels"]["pod-template-generation"] == *template_generation(daemonset);
    let is_refused = |pod: &Value| is_unschedulable(pod) && pod["status"]["nominatedNodeName"].is_null();
    let is_settled = |pod: &Value| pod["metadata"]["deletionTimestamp"].is_null() && (is_ready(pod) || is_refused(pod));
    let (new, blocked) =
        (pods.iter().filter(|pod| is_new(pod)).count(), pods.iter().filter(|pod| is_refused(pod)).count());
    let wanted = daemonset["status"]["desiredNumberScheduled"].as_u64()? as usize;
    let budget =
        daemonset["spec"]["updateStrategy"]["rollingUpdate"]["maxUnavailable"].as_u64().filter(|limit| *limit > 0);
    let rollout: &[&str] = if !pods.iter().all(|pod| is_settled(pod)) {
        return None;
    } else if new == wanted {
        if blocked == 0 { &["completes"] } else { &["incomplete", "may_stall"] }
    } else if new > 0 && pods.len() == wanted && blocked as u64 >= budget? && pods.len() > new {
        &["stalls", "may_stall"]
    } else {
        return None;
    };

    let victims = cluster.kubelet.watch.victims();
    let outcome = |pod: &Value| {
        let node = node_of(pod).unwrap();
        let victims: Vec<_> = victims.iter().filter(|(_, on)| *on == node).map(|(key, _)| key.clone()).collect();
        let verdict = if is_refused(pod) {
            "blocked"
        } else if victims.is_empty() {
            "fits"
        } else {
            "preempts"
        };
        (node.to_owned(), (verdict.to_owned(), victims))
    };
    Some((pods.iter().filter(|pod| is_new(pod)).map(|pod| outcome(pod)).collect(), rollout))
}

#[test]
fn changes_verdicts_victims_and_rollouts_are_the_control_planes() {
    let (trials, mut seed) = (setting("DIFFERENTIAL_TRIALS", 300) as usize, setting("DIFFERENTIAL_SEED", 0));
    let (mut verdicts, mut victims) = (BTreeMap::<String, usize>::new(), 0);
    let nodes = setting("DIFFERENTIAL_NODES", 24) as usize;
    let mut rounds = BTreeMap::<String, usize>::new();
    while verdicts.values().sum::<usize>() < trials {
        let cluster = Cluster::lifelike();
        cluster.add(classes());
        for _ in 0..ROUNDS_PER_CLUSTER {
            let (rng, applier) = (fastrand::Rng::with_seed(seed), Applier::ALL[seed as usize % Applier::ALL.len()]);
            let mut trial = Trial { cluster: &cluster, group: format!("seed-{seed}"), rng, applier, nodes };
            let daemonset = trial.arrange();
            let plan = cluster.plan(&daemonset, &[]);
            let predicted = predicted(&plan);
            let seen = apply(&trial, &daemonset, &predicted);

            let context =
                format!("seed {seed}, {applier:?}, {}, {}\n{daemonset}", plan["differences"], plan["warnings"]);
            assert_eq!(plan["change"], seen.change, "{context}");
            if let Some((node, real)) = seen.outcomes.iter().find(|(node, real)| predicted.get(*node) != Some(real)) {
                let pods = cluster.run(&["explain", "node", node]).stdout;
                panic!("{node}: predicted {:?}, but saw {real:?}; {context}\n{pods}", predicted.get(node));
            }
            let rollout = plan["rollout"].as_str().unwrap();
            assert!(seen.rollout.contains(&rollout), "predicted {rollout}, but saw {:?}; {context}", seen.rollout);

            *rounds.entry(format!("{} {rollout}", seen.change)).or_default() += 1;
            for (verdict, evicted) in seen.outcomes.into_values() {
                *verdicts.entry(verdict).or_default() += 1;
                victims += evicted.len();
            }
            seed += 1;
            if verdicts.values().sum::<usize>() >= trials {
                break;
            }
        }
    }
    println!("agreed on {verdicts:?}, {victims} victims and {rounds:?}, up to seed {seed}");
    assert!(verdicts.len() == 3 && verdicts.values().all(|count| *count > trials / 20), "one-sided: {verdicts:?}");
}

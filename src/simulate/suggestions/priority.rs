//! Suggests one PriorityClass for all the DaemonSets whose pods can lose their room to workloads.

use serde_json::json;

use super::suggestion::{Suggestion, with_judge};
use crate::{
    kubernetes::admission::priority::set_class,
    model::*,
    predict::{ClusterIndex, Inputs, Judge},
    report::{Topic, Weakness, is_contested},
    simulate::remedies::{Remedy, next_burst, removed_by_any_edit, use_class},
};

const NAME: &str = "daemonset-agents";
/// The lowest value that is suggested for the class. It is high enough for workloads' classes to be added below it.
const USUAL_VALUE: i32 = 1_000_000;

/// The result of simulating the class on one DaemonSet.
struct Trial {
    key: Key,
    evidence: String,
    /// Set if the DaemonSet should not get the class. It says why, or what to do instead.
    exception: Option<String>,
    remedy: Remedy,
    /// On how many nodes a workload could still displace the pod once it has the class.
    contested_afterwards: usize,
    evictions: usize,
    removed_for_good: usize,
    herd: Option<usize>,
    is_on_delete: bool,
}

pub(super) fn one_class_for_all(inputs: &Inputs, index: &ClusterIndex, weaknesses: &[Weakness]) -> Option<Suggestion> {
    let (class, exists) = class_above_the_workloads(inputs.cluster);
    let try_class = |weakness| with_judge(inputs, index, weakness, |judge| trial(judge, &class));
    let trials = Vec::from_iter(weaknesses.iter().filter_map(try_class));
    if trials.is_empty() {
        return None;
    }
    let own = Vec::from_iter(trials.iter().filter(|trial| trial.exception.is_none()));

    let title = format!("Workloads can take the room of {}", count(trials.len(), "DaemonSet"));
    let evidence = Vec::from_iter(trials.iter().take(5).map(|trial| &*trial.evidence)).join(" ")
        + &if trials.len() > 5 { format!(" It is alike for {} more.", trials.len() - 5) } else { String::new() };
    let (mut change, mut effect) = (Vec::new(), Vec::new());
    if !own.is_empty() {
        let (name, value, names) = (&class.key.name, class.value, some_of(own.iter().map(|trial| &trial.key), 5));
        let rank = if value == HIGHEST_USER_PRIORITY { "the highest" } else { "above the workloads', and" };
        change.push(format!(
            "Give {names} the PriorityClass {name}. Its value, {value}, is {rank} below the system classes."
        ));
        effect.extend(effects(&own));
    }
    change.extend(trials.iter().filter_map(|trial| trial.exception.clone()));
    if own.len() < trials.len() {
        effect.push("A DaemonSet without the class can still lose its room, and stays on this list.".into());
    }
    let manifest = json!({
        "apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": class.key.name}, "value": class.value,
    });
    Some(Suggestion {
        daemonsets: trials.iter().map(|trial| trial.key.clone()).collect(),
        manifest: Some(manifest).filter(|_| !exists && !own.is_empty()),
        remedies: own.iter().map(|trial| (trial.key.clone(), trial.remedy.clone())).collect(),
        ..Suggestion::new(Topic::Priority, [title, evidence, change.join(" "), effect.join(" ")])
    })
}

fn effects(trials: &[&Trial]) -> Vec<String> {
    let sum = |of: fn(&Trial) -> usize| trials.iter().map(|trial| of(trial)).sum::<usize>();
    let mut sentences = vec![match sum(|trial| trial.contested_afterwards) {
        0 => "No workload can then keep these pods off a node: the scheduler evicts one that is in the way, even against \
              its PodDisruptionBudget."
            .into(),
        pods => format!("{} can still be displaced then, by workloads of the highest priorities.", count(pods, "pod")),
    }];
    sentences.push(match sum(|trial| trial.evictions) {
        0 => "Adopting it restarts each pod, and evicts nothing unless a queued pod gets into a gap first.".into(),
        pods => format!("Adopting it restarts each pod, and evicts {}.", count(pods, "other pod")),
    });
    let removed = sum(|trial| trial.removed_for_good);
    if removed > 0 {
        sentences.push(format!("It removes {} for good, where the node is no longer eligible.", count(removed, "pod")));
    }
    let herds = all_of(trials.iter().filter_map(|trial| Some(format!("{} pods of {}", trial.herd?, trial.key))));
    sentences.push(if herds.is_empty() {
        "Few pods start at once.".into()
    } else {
        format!("It starts {herds} at once, a herd that \"pace replace -f\" avoids.")
    });
    let on_delete = all_of(trials.iter().filter(|trial| trial.is_on_delete).map(|trial| &trial.key));
    if !on_delete.is_empty() {
        sentences.push(format!("Under OnDelete, the pods of {on_delete} keep their priority until you replace them."));
    }
    sentences
}

/// A PriorityClass that outranks the workloads, and whether the cluster has it already.
fn class_above_the_workloads(cluster: &Cluster) -> (PriorityClass, bool) {
    let priorities = cluster.pods().filter(|pod| pod.is_workload()).map(|pod| pod.info.priority);
    // A class that no DaemonSet uses is for workloads, even if none of them runs just now.
    let is_for_agents = |class: &PriorityClass| {
        let name = &class.key.name;
        name.starts_with(NAME) || cluster.daemonsets.values().any(|ds| ds.template.spec.priority_class == *name)
    };
    let unused = cluster.priority_classes.values().filter(|class| !is_for_agents(class)).map(|class| class.value);
    let highest = priorities.chain(unused).filter(|priority| *priority < CRITICAL_PRIORITY).max().unwrap_or(0);
    let value = highest.saturating_add(1000).clamp(USUAL_VALUE, HIGHEST_USER_PRIORITY);
    let name = match cluster.priority_classes.named(NAME) {
        Some(class)
            if (class.value > highest || class.value == value)
                && class.preemption_policy != PreemptionPolicy::Never =>
        {
            return (class.clone(), true);
        }
        // The existing class is too low or cannot preempt. Both fields are immutable, so a new name is needed.
        Some(_) => format!("{NAME}-{value}"),
        None => NAME.into(),
    };
    let exists = cluster.priority_classes.named(&name).is_some();
    (PriorityClass { key: Key::new("", &name), value, ..PriorityClass::default() }, exists)
}

fn trial(judge: &Judge, class: &PriorityClass) -> Trial {
    let (daemonset, priority) = (judge.daemonset, judge.next.priority());
    let contested = Vec::from_iter(
        judge.outcomes().iter().filter(|outcome| is_contested(judge, outcome)).map(|outcome| outcome.node),
    );
    let queued = contested.iter().filter(|node| judge.has_queued_rival(node)).count();
    let outranked = contested.iter().filter(|node| node.highest_ordinary_priority > Some(priority)).count();
    let of = |nodes| format!("{nodes} of {}", count(daemonset.eligible, "node"));
    let risks = [
        (queued > 0).then(|| format!("a queued pod can take its room at its next restart on {}", of(queued))),
        (outranked > 0).then(|| format!("workloads that outrank it run on {}", of(outranked))),
    ];
    let risks = Vec::from_iter(risks.into_iter().flatten()).join(", and ");
    let (contested_afterwards, evictions, blocked) = judge.with_edit(
        |spec| set_class(spec, class),
        |edited| {
            let outcomes = edited.outcomes();
            let victims = outcomes.iter().flat_map(|outcome| edited.victims(outcome));
            let evictions = victims.filter(|victim| victim.owner() != Some(daemonset.uid)).count();
            (
                outcomes.iter().filter(|outcome| is_contested(edited, outcome)).count(),
                evictions,
                edited.count_verdicts()[&Verdict::Blocked],
            )
        },
    );
    let (key, burst) = (&daemonset.key, next_burst(judge));
    let exception = if Manager::of(daemonset) == Some(Manager::Addons) {
        Some(format!("Your provider manages {key}, so let make-room --follow win its room back."))
    } else if blocked > judge.count_verdicts()[&Verdict::Blocked] {
        let (name, nodes) = (&class.key.name, count(blocked, "node"));
        Some(format!("Do not give {key} the class {name} yet: its pod would be blocked on {nodes}, as by a quota."))
    } else {
        None
    };
    Trial {
        key: key.clone(),
        evidence: format!("{key} has the priority {priority}: {risks}."),
        exception,
        remedy: use_class(judge, &class.key.name),
        contested_afterwards,
        evictions,
        removed_for_good: removed_by_any_edit(judge),
        herd: Some(burst).filter(|burst| judge.inputs.settings.thresholds.is_herd(*burst, daemonset.eligible)),
        is_on_delete: daemonset.strategy == Strategy::OnDelete,
    }
}

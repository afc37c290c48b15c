//! Suggestions for a DaemonSet whose next edit would evict pods, start a herd, or cannot be predicted.

use super::suggestion::Suggestion;
use crate::{
    model::*,
    predict::Judge,
    report::Topic,
    simulate::remedies::{RemedyKind, ceilings, next_burst, remedies_for_fit, set_rollout_limit},
};

fn about(judge: &Judge, topic: Topic, words: [String; 4]) -> Suggestion {
    Suggestion { daemonsets: vec![judge.daemonset.key.clone()], ..Suggestion::new(topic, words) }
}

pub(super) fn against_evictions(judge: &Judge) -> Suggestion {
    let key = &judge.daemonset.key;
    let preempting = Vec::from_iter(judge.outcomes().iter().filter(|outcome| outcome.verdict == Verdict::Preempts));
    let pods = count(preempting.iter().map(|outcome| judge.victims(outcome).len()).sum(), "pod");
    let title = format!("The next rollout of {key} would evict other pods");
    let evicts = format!("It would evict {pods} on {}.", count(preempting.len(), "node"));

    let remedies = remedies_for_fit(judge, &ceilings(judge));
    let of_kind = |kind| remedies.iter().find(|remedy| remedy.kind == kind).cloned();
    let too_large = "Those nodes have less room than its next pod requests.";
    let (cause, change, effect, remedy) = if let Some(remedy) = of_kind(RemedyKind::StopSurging) {
        let cause = "maxSurge is the cause: the new pod needs room beside the old one.";
        (cause, "Use maxUnavailable in place of maxSurge.", remedy.summary.clone(), Some(remedy))
    } else if let Some(remedy) = of_kind(RemedyKind::LowerRequests) {
        (too_large, "Lower its requests, if it can do with less.", remedy.summary.clone(), Some(remedy))
    } else {
        let effect = "It evicts only pods that their workloads can spare, and keeps every PodDisruptionBudget.";
        (too_large, "Roll the next change out with \"pace replace --make-room\".", effect.into(), None)
    };
    let suggestion = about(judge, Topic::RolloutEvicts, [title, format!("{evicts} {cause}"), change.into(), effect]);
    Suggestion { remedies: Vec::from_iter(remedy.map(|remedy| (key.clone(), remedy))), ..suggestion }
}

pub(super) fn against_a_herd(judge: &Judge) -> Suggestion {
    let (daemonset, thresholds) = (judge.daemonset, &judge.inputs.settings.thresholds);
    let (key, field, nodes) = (&daemonset.key, daemonset.strategy.limiting_field(), daemonset.eligible);
    let limit = thresholds.herd_free_limit(nodes);
    let words = [
        format!("The next rollout of {key} would start too many pods at once"),
        format!(
            "{field} lets {} of its {nodes} pods start together. Such a herd can overload a registry or a backend.",
            next_burst(judge)
        ),
        format!("Set {field} to {limit}."),
        format!("That restarts no pod. A rollout then takes about {}.", count(nodes.div_ceil(limit), "round")),
    ];
    Suggestion {
        remedies: vec![(key.clone(), set_rollout_limit(judge, limit))],
        ..about(judge, Topic::RolloutHerd, words)
    }
}

pub(super) fn against_the_unknown(judge: &Judge) -> Suggestion {
    let key = &judge.daemonset.key;
    let first = judge.outcomes().iter().find(|outcome| outcome.verdict == Verdict::Unknown);
    let why = first.map_or("a node cannot be read".into(), |outcome| all_of(judge.describe(outcome).details));
    let nodes = count(judge.count_verdicts()[&Verdict::Unknown], "node");
    let words = [
        format!("The next rollout of {key} cannot be predicted"),
        format!("Whether its next pod would start is not known for {nodes} ({why})."),
        "Remove that from the template, if the agent can do without it.".into(),
        "Plans and alerts then cover its next pod again. Until then, follow each of its rollouts with \"wait\".".into(),
    ];
    about(judge, Topic::RolloutUnknown, words)
}

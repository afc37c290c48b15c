//! Turns the Report's weaknesses into suggestions.

use super::{
    pools, priority, rollouts,
    suggestion::{Suggestion, with_judge},
};
use crate::{
    predict::{Inputs, Judge},
    report::{Report, Topic},
};

/// The suggestions for the Report's weaknesses, most urgent first.
pub fn suggestions(inputs: &Inputs, report: &Report) -> Vec<Suggestion> {
    if report.weaknesses.is_empty() {
        return Vec::new();
    }
    let index = inputs.index();
    let mut all = Vec::new();
    for alike in report.weaknesses.chunk_by(|a, b| a.topic == b.topic) {
        let of_daemonsets = |suggest: fn(&Judge) -> Suggestion| {
            Vec::from_iter(alike.iter().filter_map(|weakness| with_judge(inputs, &index, weakness, suggest)))
        };
        let pools = alike.iter().filter_map(|weakness| {
            let (name, instance_type) = &weakness.subject;
            report.nodepools.iter().find(|pool| pool.nodepool == *name && pool.instance_type == *instance_type)
        });
        match alike[0].topic {
            Topic::Priority => all.extend(priority::one_class_for_all(inputs, &index, alike)),
            Topic::RolloutEvicts => all.extend(of_daemonsets(rollouts::against_evictions)),
            Topic::RolloutHerd => all.extend(of_daemonsets(rollouts::against_a_herd)),
            Topic::RolloutUnknown => all.extend(of_daemonsets(rollouts::against_the_unknown)),
            Topic::NeverScalesDown => {
                all.push(pools::ignore_daemonsets(&Vec::from_iter(pools), inputs.settings.scale_down_threshold))
            }
            Topic::SmallNodes => {
                all.extend(pools.map(|pool| pools::larger_nodes(inputs, &index, pool, &report.nodepools)))
            }
        }
    }
    all
}

//! Answers as JSON. They serialise themselves, except for the commands, which are added here.

use std::time::Duration;

use serde::Serialize;
use serde_json::{Value, json};

use super::{
    commands::{self, Target},
    wait::Waited,
};
use crate::{
    model::*,
    report::Report,
    simulate::{
        explain::DaemonSetExplanation,
        plan::{Harm, Plan, PoolEffect},
        remedies::Remedy,
        suggestions::Suggestion,
    },
};

#[derive(Serialize)]
struct WithCommand<'a, T> {
    #[serde(flatten)]
    item: &'a T,
    command: Option<String>,
}

#[derive(Serialize)]
struct WithRemedies<'a, T> {
    #[serde(flatten)]
    answer: &'a T,
    remedies: Vec<WithCommand<'a, Remedy>>,
}

fn with_remedies<'a, T>(
    answer: &'a T,
    daemonset: &Key,
    remedies: &'a [Remedy],
    target: &Target,
) -> WithRemedies<'a, T> {
    let with_command = |remedy| WithCommand { item: remedy, command: commands::for_remedy(daemonset, remedy, target) };
    WithRemedies { answer, remedies: remedies.iter().map(with_command).collect() }
}

/// The commands in it name no kubeconfig or snapshot file, since JSON is often read on another machine.
pub fn report<'a>(report: &'a Report, suggestions: &[Suggestion], context: Option<String>) -> impl Serialize + use<'a> {
    #[derive(Serialize)]
    struct ReportJson<'a, A> {
        alerts: Vec<A>,
        worth_changing: Vec<Value>,
        #[serde(flatten)]
        report: &'a Report,
    }
    let target = &Target { context, ..Target::default() };
    let with_command = |alert| WithCommand { item: alert, command: Some(commands::for_alert(alert, target)) };
    let with_patches = |suggestion: &Suggestion| {
        let patch = |(key, remedy): &(Key, Remedy)| {
            let command = commands::for_remedy(key, remedy, target);
            json!({"daemonset": key, "patch": remedy.patch, "managed_by": remedy.managed_by, "command": command})
        };
        let mut json = json!(suggestion);
        json["patches"] = suggestion.remedies.iter().map(patch).collect();
        json
    };
    let worth_changing = suggestions.iter().map(with_patches).collect();
    ReportJson { alerts: report.alerts.iter().map(with_command).collect(), worth_changing, report }
}

pub fn daemonset<'a>(explanation: &'a DaemonSetExplanation, target: &Target) -> impl Serialize + use<'a> {
    with_remedies(explanation, &explanation.report.key(), &explanation.remedies, target)
}

/// `failing` are the harms that fail the plan.
pub fn plan<'a>(plan: &'a Plan, failing: &[Harm], target: &Target) -> impl Serialize + use<'a> {
    #[derive(Serialize)]
    struct PlanJson<'p, D> {
        passed: bool,
        harms: Vec<Harm>,
        refusals: &'p [String],
        daemonsets: Vec<D>,
        nodepools: &'p [PoolEffect],
    }
    let daemonsets = plan.daemonsets.iter().map(|ds| with_remedies(ds, &ds.key(), &ds.remedies, target)).collect();
    PlanJson {
        passed: !plan.has_any(failing),
        harms: plan.harms(),
        refusals: &plan.refusals,
        daemonsets,
        nodepools: &plan.nodepools,
    }
}

pub fn wait(all: &[Waited], took: Duration, target: &Target) -> Value {
    let one = |Waited { progress, explanation }: &Waited| {
        let remedies = explanation.as_ref().map_or(&[][..], |explanation| &explanation.remedies);
        let mut json = json!(with_remedies(progress, &progress.key(), remedies, target));
        json["absent"] = explanation.iter().flat_map(|explanation| &explanation.absent).map(|pod| json!(pod)).collect();
        json["not_working"] =
            explanation.iter().flat_map(|explanation| &explanation.not_working).map(|pod| json!(pod)).collect();
        json
    };
    json!({
        "passed": !all.iter().any(|waited| waited.progress.has_failed()),
        "seconds": took.as_secs(),
        "daemonsets": Vec::from_iter(all.iter().map(one)),
    })
}

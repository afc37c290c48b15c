//! The remedy of a smaller request. It is offered only if the agent can plausibly run with it: the request keeps at
//! least half of its size, or is no smaller than the previous revision's.

use serde_json::json;

use super::{
    remedy::{Remedy, RemedyKind, fit_sentence},
    roll_back::previous_revision,
    shrink::{requests_patch, shrink},
};
use crate::{
    model::*,
    predict::{Judge, Sizer},
};

/// `ceiling` is the largest request that fits on every node.
pub(super) fn lower_requests(judge: &Judge, ceiling: &Resources) -> Option<Remedy> {
    let next = judge.next;
    let is_exceeded =
        |most: &Amount| matches!(most.0, CPU | MEMORY | "ephemeral-storage") && most.1 < next.request().get(most.0);
    let targets: Vec<Amount> = ceiling.iter().filter(is_exceeded).collect();
    if targets.is_empty() {
        return None;
    }
    if let Some(sizer) = next.sizer.as_ref().filter(|sizer| sizer.depends_on_node()) {
        let advice = Remedy::advice(format!("{sizer} sets the requests. Lower them there, not in the template."));
        return Some(advice.ranked_as(RemedyKind::LowerRequests));
    }
    let previous = previous_request(judge);
    let is_modest = |Amount(resource, target): &Amount| {
        let has_run_with = previous.as_ref().is_some_and(|previous| (1..=*target).contains(&previous.get(resource)));
        has_run_with || target.saturating_mul(2) >= next.request().get(resource)
    };
    if !targets.iter().all(is_modest) {
        return None;
    }

    let most = all_of(&targets);
    let present = &next.spec.resources;
    let shrunk = targets.iter().try_fold(present.clone(), |so_far, target| shrink(&so_far, &next.admitted, *target));
    let Some(shrunk) = shrunk else {
        let advice = Remedy::advice(match &next.sizer {
            Some(vpa @ Sizer::Vpa(_)) => {
                format!("{vpa} sets the requests. Use its maxAllowed to keep the pod at {most}.")
            }
            Some(sizer) => format!("{sizer} sets the requests. Set a maximum there that keeps the pod at {most}."),
            None => format!(
                "The pod would fit with {most}, which the template alone cannot bring about: admission adds more."
            ),
        });
        return Some(if next.sizer.is_some() { advice.ranked_as(RemedyKind::LowerRequests) } else { advice });
    };
    let patch = json!({"template": {"spec": requests_patch(present, &shrunk)}});
    let containers = all_of(changes_by_container(present, &shrunk));
    let (smaller, tally) =
        judge.with_edit(|spec| spec.resources = shrunk, |edited| (edited.next.request().clone(), edited.tally()));
    if tally.obstructed > 0 {
        return Some(Remedy::advice(format!(
            "Lowering the request to {most} ends the shortfall, but something else still blocks the pod."
        )));
    }
    let total = |request: &Resources| all_of(targets.iter().map(|target| Amount(target.0, request.get(target.0))));
    let containers = if containers.is_empty() { containers } else { format!(" ({containers})") };
    let summary = format!(
        "Lower the pod's total request from {} to {}{containers}. {}",
        total(next.request()),
        total(&smaller),
        fit_sentence(tally)
    );
    Some(Remedy::new(RemedyKind::LowerRequests, summary).patching_spec(patch))
}

/// The pod's request before the change: that of the stored template for a plan, and otherwise of the previous revision.
fn previous_request(judge: &Judge) -> Option<Resources> {
    let template = match judge.inputs.cluster.daemonsets.get(&judge.daemonset.key) {
        Some(stored) if judge.next.is_of_new_template => &stored.template,
        _ => &previous_revision(judge.daemonset)?.template,
    };
    Some(judge.with_template(template.clone(), |earlier| earlier.next.request().clone()))
}

/// Describes each changed request, such as "container agent: 200m → 105m CPU".
fn changes_by_container(before: &PodResources, after: &PodResources) -> Vec<String> {
    let mut changes = Vec::new();
    for (old, new) in before.containers.iter().zip(&after.containers) {
        let (was, is) = (Resources::rounded(&old.resources.requests), Resources::rounded(&new.resources.requests));
        for amount in is.iter().filter(|amount| amount.1 != was.get(amount.0)) {
            changes.push(format!("container {}: {} → {amount}", old.name, Amount(amount.0, was.get(amount.0)).human()));
        }
    }
    changes
}

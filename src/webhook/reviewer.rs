//! Decides whether to admit a change to a DaemonSet silently, to warn of it, or to deny it.

use std::{sync::Arc, time::Duration};

use serde_json::value::RawValue;
use tokio::{sync::Semaphore, time::sleep};

use super::{
    protocol::{Decision, Request},
    reviews::ReviewResult,
    wording,
};
use crate::{
    engine::{View, Views, Worker},
    model::*,
    reconcile::FollowOptions,
    simulate::{
        plan::{Harm, Review, lacks_an_object},
        room::EvictionPolicy,
    },
    source::{decode::Decoder, now},
};

/// The most reviews in progress: the Worker runs one, and the others wait. Any further change is admitted unjudged.
const MAX_AT_ONCE: usize = 8;
/// We assume that a new object reaches us through its watch within this time.
const WATCH_DELAY: Duration = Duration::from_millis(100);

/// The user names under which kube-addon-manager, EKS and AKS apply their add-ons.
const ADDON_MANAGERS: [&str; 3] = ["system:addon-manager", "eks:addon-manager", "aksService"];

pub struct Reviewer {
    views: Views,
    deny_on: Arc<[Harm]>,
    /// The options of `make-room --follow`, or `None` if `--webhook.make-room` does not say that it runs.
    follower: Option<FollowOptions>,
    worker: Worker,
    /// Each review in progress holds one of these [`MAX_AT_ONCE`] permits.
    slots: Semaphore,
}

struct Objects {
    stored: Option<DaemonSet>,
    proposed: DaemonSet,
}

impl Reviewer {
    pub fn new(views: Views, deny_on: Vec<Harm>, follower: Option<FollowOptions>) -> Reviewer {
        Reviewer { views, deny_on: deny_on.into(), follower, worker: Worker::new(), slots: Semaphore::new(MAX_AT_ONCE) }
    }

    pub(super) async fn review(&self, request: Request) -> Decision {
        self.try_review(request).await.unwrap_or_else(Decision::from)
    }

    /// Judges the change. An `Err` admits it without a warning, and says why.
    async fn try_review(&self, request: Request) -> Result<Decision, ReviewResult> {
        let arrived = now();
        if !request.changes_spec() {
            return Err(ReviewResult::Harmless);
        }
        let mut view = self.trusted_view()?;
        let _slot = self.slots.try_acquire().map_err(|_| ReviewResult::Overloaded)?;
        let Request { user_info, dry_run, object, old_object, .. } = request;
        let objects =
            self.worker.run(move || Objects::decode(old_object, object)).await.ok_or(ReviewResult::Undecodable)?;

        // A chart creates its ServiceAccount a moment before its DaemonSet, and the View may be two seconds old. So if
        // the template names an object that the View lacks, wait for a View from after this request arrived. The
        // server's deadline ends the wait.
        let is_too_old = |view: &View| {
            view.as_of() < Some(arrived + WATCH_DELAY)
                && view.inputs().is_some_and(|inputs| lacks_an_object(inputs.cluster, &objects.proposed))
        };
        while is_too_old(&view) {
            sleep(WATCH_DELAY / 4).await;
            view = self.trusted_view()?;
        }

        // Never deny the provider's add-ons. Nobody would read the message, and it would hold up a cluster upgrade.
        let is_provider_addon =
            ADDON_MANAGERS.contains(&&*user_info.username) || Manager::of(&objects.proposed) == Some(Manager::Addons);
        let deny_on = if is_provider_addon { Arc::default() } else { self.deny_on.clone() };
        let key = objects.proposed.key.clone();
        let follower = self.follower.as_ref().filter(|follower| follower.covers(&key));
        let make_room = follower.map(|follower| follower.policy(HashMap::default()));
        let decision =
            self.worker.run(move || decide(&view, objects, &deny_on, make_room)).await.ok_or(ReviewResult::Harmless)?;
        let (user, result) = (printable(&user_info.username), decision.result);
        // Log the warnings too, since a GitOps controller may drop those in the response.
        tracing::warn!(daemonset = %key, %user, dry_run, %result, "{}", decision.warnings.join("; "));
        Ok(decision)
    }

    /// Returns the latest View, unless there is no analysis yet or it is stale.
    fn trusted_view(&self) -> Result<Arc<View>, ReviewResult> {
        let view = self.views.borrow().clone();
        if view.analysis.is_none() {
            Err(ReviewResult::NotReady)
        } else if view.is_stale(now()) {
            Err(ReviewResult::Stale)
        } else {
            Ok(view)
        }
    }
}

impl Objects {
    fn decode(stored: Option<Box<RawValue>>, proposed: Option<Box<RawValue>>) -> Option<Objects> {
        let decode = |json: Box<RawValue>| match Decoder::default().decode(Kind::DaemonSet, json.get().as_bytes()) {
            Change::Put(Object::DaemonSet(daemonset)) => Some(daemonset),
            _ => None,
        };
        let stored = match stored {
            Some(json) => Some(decode(json)?),
            None => None,
        };
        Some(Objects { stored, proposed: decode(proposed?)? })
    }
}

/// Predicts the change's impact, and words the warnings and any denial. Returns `None` if there is nothing to warn of,
/// which includes a DaemonSet that is being deleted or that the exporter does not report on.
fn decide(
    view: &View,
    Objects { stored, proposed }: Objects,
    deny_on: &[Harm],
    make_room: Option<EvictionPolicy>,
) -> Option<Decision> {
    let inputs = view.inputs().filter(|inputs| inputs.settings.reports(&proposed) && !proposed.deleting)?;
    let key = proposed.key.clone();
    let denied = if proposed.allows_harm { &[] } else { deny_on };
    let (impact, worsened) = Review::new(&inputs, stored, proposed).judge(denied, make_room.as_ref())?;
    let warnings = wording::warnings(&key, &impact, deny_on.contains(&Harm::Unknown));
    if !worsened.is_empty() {
        let refusal = Some(wording::refusal(&warnings, &worsened));
        return Some(Decision { result: ReviewResult::Denied, warnings, refusal });
    }
    if warnings.is_empty() { None } else { Some(Decision { result: ReviewResult::Warned, warnings, refusal: None }) }
}

#[cfg(test)]
mod tests;

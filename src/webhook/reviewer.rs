//! Decides on one change.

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

/// One is worked on, and the others wait for their turn.
const MOST_AT_ONCE: usize = 8;
/// How long after its creation an object has reached us, on a sound cluster.
const WATCH_DELAY: Duration = Duration::from_millis(100);

/// The users as which kube-addon-manager, EKS and AKS apply their add-ons.
const ADDON_MANAGERS: [&str; 3] = ["system:addon-manager", "eks:addon-manager", "aksService"];

pub struct Reviewer {
    views: Views,
    deny_on: Arc<[Harm]>,
    /// How `make-room --follow` runs, if it does.
    follower: Option<FollowOptions>,
    worker: Worker,
    places: Semaphore,
}

struct Objects {
    stored: Option<DaemonSet>,
    proposed: DaemonSet,
}

impl Reviewer {
    pub fn new(views: Views, deny_on: Vec<Harm>, follower: Option<FollowOptions>) -> Reviewer {
        Reviewer {
            views,
            deny_on: deny_on.into(),
            follower,
            worker: Worker::new(),
            places: Semaphore::new(MOST_AT_ONCE),
        }
    }

    pub(super) async fn review(&self, request: Request) -> Decision {
        self.try_review(request).await.unwrap_or_else(Decision::from)
    }

    /// The error says why the change is admitted without a word.
    async fn try_review(&self, request: Request) -> Result<Decision, ReviewResult> {
        let arrived = now();
        if !request.changes_spec() {
            return Err(ReviewResult::Harmless);
        }
        let mut view = self.trusted_view()?;
        let _place = self.places.try_acquire().map_err(|_| ReviewResult::Overloaded)?;
        let Request { user_info, dry_run, object, old_object, .. } = request;
        let objects =
            self.worker.run(move || Objects::decode(old_object, object)).await.ok_or(ReviewResult::Undecodable)?;

        // A chart creates its ServiceAccount a moment before its DaemonSet, and the View is up to two seconds old.
        let is_too_old = |view: &View| {
            view.as_of() < Some(arrived + WATCH_DELAY)
                && view.inputs().is_some_and(|it| lacks_an_object(it.cluster, &objects.proposed))
        };
        while is_too_old(&view) {
            sleep(WATCH_DELAY / 4).await;
            view = self.trusted_view()?;
        }

        // Nobody reads a refusal to the provider's add-on manager, and it would hold up the cluster's upgrade.
        let is_of_provider =
            ADDON_MANAGERS.contains(&&*user_info.username) || Manager::of(&objects.proposed) == Some(Manager::Addons);
        let deny_on = if is_of_provider { Arc::default() } else { self.deny_on.clone() };
        let key = objects.proposed.key.clone();
        let follower = self.follower.as_ref().filter(|follower| follower.covers(&key));
        let make_room = follower.map(|follower| follower.policy(HashMap::default()));
        let decision =
            self.worker.run(move || decide(&view, objects, &deny_on, make_room)).await.ok_or(ReviewResult::Harmless)?;
        let (user, result) = (printable(&user_info.username), decision.result);
        // A GitOps controller may drop the warnings.
        tracing::warn!(daemonset = %key, %user, dry_run, %result, "{}", decision.warnings.join("; "));
        Ok(decision)
    }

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

/// `None` if there is nothing to say.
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

//! `make-room --follow`: stands by until it holds its Lease, and then drives the [`Follower`].

use std::{cell::Cell, time::Duration};

use anyhow::{Result, anyhow};
use tokio::{sync::watch, time::sleep};

use super::{
    lease::Lease,
    session::{RunContext, Session},
};
use crate::{
    model::*,
    reconcile::{Failure, FollowOptions, FollowStatus, Follower},
    source::{api::is_authorized, now},
};

/// Runs until the process is asked to stop. `check` is called once, when the first lists are complete.
pub async fn run(
    context: &RunContext<'_>,
    options: &FollowOptions,
    status: &watch::Sender<FollowStatus>,
    check: impl Fn(&Cluster),
) -> Result<()> {
    let key = options.run.follower_lease.clone().unwrap_or_default();
    let lease = Lease::new(context.api, key, "this cluster".into(), options.run.lease_duration);
    let work = async |session: &Session| {
        let following = Following { session, status, is_refused: Cell::new(false), is_unauthorized: Cell::new(false) };
        tokio::select! {
            result = following.follow(options, check) => result,
            never = following.report_health() => never,
            never = following.check_permissions(), if !options.is_dry_run => never,
        }
    };
    context.watching(&lease, String::new(), work).await
}

struct Following<'a> {
    session: &'a Session<'a>,
    status: &'a watch::Sender<FollowStatus>,
    /// A request for the Lease, or a request of a run, has been refused in a way that a retry does not fix.
    is_refused: Cell<bool>,
    /// The API server says that we may not cordon or evict.
    is_unauthorized: Cell<bool>,
}

impl Following<'_> {
    async fn follow(&self, options: &FollowOptions, check: impl Fn(&Cluster)) -> Result<()> {
        let (session, context) = (self.session, self.session.context);
        if context.unless_interrupted(1, self.wait_for_first_lists()).await.is_none() {
            return Ok(());
        }
        check(&session.cluster());
        self.status.send_modify(|status| status.is_ready = true);
        let mut follower = Follower::new(options.clone(), &session.lease.holder);
        let observe = |follower: &Follower| {
            self.is_refused.set(follower.was_refused());
            self.status.send_modify(|status| follower.report(status, now()));
        };
        if options.is_dry_run {
            session.say("This is a dry run: it writes nothing, and says what it would do with --yes.");
            session.drive(follower, observe).await;
            return Ok(());
        }

        while let Some(ledger) = context.unless_interrupted(1, self.stand_by()).await {
            let key = &session.lease.key;
            follower.resume(&ledger, now()).map_err(|error| {
                anyhow!("the evictions in the Lease {key} cannot be read ({error}); deleting it resets the limits")
            })?;
            session.say(&format!("Holding the Lease {key}, and watching for pods that lack room."));
            self.status.send_modify(|status| status.is_leader = true);
            follower = session.lease.renewed_during(session.drive(follower, observe)).await;
            context.release(session.lease, Some(&follower.ledger())).await;
            self.status.send_modify(|status| {
                status.is_leader = false;
                for daemonset in &mut status.daemonsets {
                    (daemonset.waiting_nodes, daemonset.unhelped_nodes) = Default::default();
                }
            });
        }
        Ok(())
    }

    /// Keeps waiting even if a permission is missing, since it may yet be granted. The metrics report the problem
    /// meanwhile.
    async fn wait_for_first_lists(&self) {
        let mut said = String::new();
        while let Err(error) = self.session.wait_for_first_lists().await {
            self.say_if_new(&mut said, format!("Halted: {error}"));
            sleep(Duration::from_secs(1)).await;
        }
    }

    /// Waits until we have acquired the Lease, and returns the ledger stored in it.
    async fn stand_by(&self) -> String {
        let (session, mut said) = (self.session, String::new());
        loop {
            let error = match session.lease.acquire(&|_| {}).await {
                Ok(ledger) => return ledger,
                Err(error) => error,
            };
            let failure = error.downcast_ref::<Failure>();
            self.is_refused.set(matches!(failure, Some(Failure::Fatal(_) | Failure::Refused(_))));
            let line = match failure {
                Some(failure) => format!("Trying again: {failure}"),
                None => format!("Standing by, since another replica holds the Lease {}.", session.lease.key),
            };
            self.say_if_new(&mut said, line);
            sleep(session.api.timeout / 15).await;
        }
    }

    fn say_if_new(&self, said: &mut String, line: String) {
        if line != *said {
            self.session.say(&line);
            *said = line;
        }
    }

    async fn report_health<T>(&self) -> T {
        loop {
            let sync_state = self.session.is_in_sync();
            let is_forbidden = sync_state.is_err() && self.session.is_required_kind_forbidden();
            self.status.send_modify(|status| {
                status.is_blind = sync_state.is_err() && !is_forbidden;
                status.lacks_permission = is_forbidden || self.is_refused.get() || self.is_unauthorized.get();
            });
            sleep(Duration::from_secs(1)).await;
        }
    }

    /// Regularly asks whether we may cordon and evict, so that a missing permission is noticed before the first pod is
    /// stranded.
    async fn check_permissions<T>(&self) -> T {
        let api = self.session.api;
        loop {
            let needed =
                [("patch", Kind::Node, "", "patch nodes"), ("create", Kind::Pod, "eviction", "create pods/eviction")];
            let mut lacking = Vec::new();
            for (verb, kind, subresource, name) in needed {
                if is_authorized(api, verb, kind, subresource, "").await.is_ok_and(|is_allowed| !is_allowed) {
                    lacking.push(name);
                }
            }
            let was_unauthorized = self.is_unauthorized.replace(!lacking.is_empty());
            if !was_unauthorized && !lacking.is_empty() {
                self.session
                    .say(&format!("It lacks the permission to {} in all namespaces.", lacking.join(" and to ")));
            }
            sleep(api.timeout * 2).await;
        }
    }
}

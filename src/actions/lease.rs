//! The Lease that keeps two runs from working on one DaemonSet, and that stores the ledger of open evictions. A run
//! never compares its clock with the holder's: it takes a Lease over once it has watched it go unrenewed for its whole
//! duration.

use std::{cell::Cell, time::Duration};

use anyhow::{Result, bail};
use http::Method;
use serde_json::{Value, json};
use tokio::{
    sync::Mutex,
    time::{Instant, sleep},
};

use super::failure::failure;
use crate::{
    model::*,
    reconcile::{Failure, LeaseSeen},
    source::{
        Endpoint,
        api::{Api, ApiError},
        now,
    },
};

const LEASES: Endpoint = Endpoint { group: "coordination.k8s.io", version: "v1", plural: "leases" };
pub const SHORTEST_LEASE: Duration = Duration::from_secs(2);
/// The longest duration of our own Lease, and the longest that we wait for another holder, whatever its Lease states.
pub const LONGEST_LEASE: Duration = Duration::from_secs(600);
const LEDGER: &str = "daemonset-exporter.io/evictions";

pub struct Lease<'a> {
    api: &'a Api,
    pub key: Key,
    /// What the Lease guards, such as a DaemonSet's name. It is used only in messages.
    subject: String,
    pub holder: String,
    duration: Duration,
    /// Until when we may write without renewing first. It is wall-clock time, since a monotonic clock can stand still
    /// while a laptop sleeps.
    valid_until: Cell<Time>,
    is_lost: Cell<bool>,
    /// Held during a renewal, since two of our own renewals at once would conflict on the resourceVersion.
    writing: Mutex<()>,
}

fn key_for(daemonset: &Key) -> Key {
    let hash = Uid::of(&daemonset.namespace, &daemonset.name, "lease").0 >> 32;
    let name: String = daemonset.name.chars().filter(|c| *c != '.').take(40).collect();
    Key::new(&daemonset.namespace, &format!("pace-{name}-{hash:08x}"))
}

fn seen(lease: &Value) -> LeaseSeen {
    let text = |field: &str| lease["spec"][field].as_str().unwrap_or_default().to_owned();
    let seconds = lease["spec"]["leaseDurationSeconds"].as_u64().unwrap_or(15).min(LONGEST_LEASE.as_secs());
    LeaseSeen { holder: text("holderIdentity"), renewed: text("renewTime"), duration: Duration::from_secs(seconds) }
}

fn ledger_in(lease: &Value) -> String {
    lease["metadata"]["annotations"][LEDGER].as_str().unwrap_or_default().to_owned()
}

/// Reads the ledger for a preview. A preview must work without permission on Leases, so any error gives an empty
/// ledger.
pub async fn ledger(api: &Api, daemonset: &Key) -> String {
    let lease = api.get(&LEASES.path(&key_for(daemonset))).await.unwrap_or_default();
    lease.as_ref().map(ledger_in).unwrap_or_default()
}

/// Whether a run holds the DaemonSet's Lease. This goes by `renewTime`, for callers that cannot wait to see a renewal.
/// It is false if the Lease cannot be read.
pub async fn is_leased(api: &Api, daemonset: &Key) -> bool {
    let Ok(Some(lease)) = read(api, &key_for(daemonset)).await else { return false };
    let renewed = lease.renewed.parse::<jiff::Timestamp>().map(|time| Time(time.as_millisecond()));
    // Allow twice the duration, in case the holder's clock is behind ours.
    !lease.holder.is_empty() && renewed.is_ok_and(|renewed| now() < renewed + lease.duration * 2)
}

/// Reads the Lease of the run that has made the claim.
pub async fn of_claim(api: &Api, claim: &NodeClaim) -> Result<Option<LeaseSeen>, ApiError> {
    read(api, &claim.follower_lease().unwrap_or_else(|| key_for(&claim.daemonset_key()))).await
}

async fn read(api: &Api, lease: &Key) -> Result<Option<LeaseSeen>, ApiError> {
    Ok(api.get(&LEASES.path(lease)).await?.as_ref().map(seen))
}

impl<'a> Lease<'a> {
    pub fn of_daemonset(api: &'a Api, daemonset: &Key, duration: Duration) -> Lease<'a> {
        Lease::new(api, key_for(daemonset), daemonset.to_string(), duration)
    }

    /// Chooses a holder identity and writes nothing. [`Lease::acquire`] takes the Lease.
    pub fn new(api: &'a Api, key: Key, subject: String, duration: Duration) -> Lease<'a> {
        let holder = format!("pid {} ({:08x})", std::process::id(), fastrand::u32(..));
        Lease {
            api,
            key,
            subject,
            holder,
            // A Lease states its duration in whole seconds.
            duration: Duration::from_secs(duration.as_secs()),
            valid_until: Cell::default(),
            is_lost: Cell::new(false),
            writing: Mutex::new(()),
        }
    }

    fn path(&self) -> String {
        LEASES.path(&self.key)
    }

    /// Takes the Lease, and returns the ledger that an earlier run has left in it. Fails if another holder turns out to
    /// be alive. It is safe to retry. `say` prints a progress message.
    pub async fn acquire(&self, say: &dyn Fn(&str)) -> Result<String> {
        let key = &self.key;
        let cannot = |error: ApiError| failure(&format!("cannot take the Lease {key}"), &error);
        let mut existing = self.api.get(&self.path()).await.map_err(cannot)?;
        let is_of_another = |lease: &LeaseSeen| !lease.holder.is_empty() && lease.holder != self.holder;
        if let Some(first) = existing.as_ref().map(seen).filter(is_of_another) {
            let span = first.duration;
            say(&format!(
                "An earlier run holds the Lease {key}. Waiting up to {} to see whether it is alive.",
                age(span)
            ));
            let free_at = Instant::now() + span;
            while Instant::now() < free_at {
                sleep(span / 10).await;
                existing = self.api.get(&self.path()).await.map_err(cannot)?;
                // A run that ends deletes its Lease, or leaves it without a holder.
                let Some(held) = existing.as_ref().map(seen).filter(is_of_another) else { break };
                if held != first {
                    let daemonset = &self.subject;
                    bail!(
                        "another run of pace or make-room is working on {daemonset} (Lease {key}); let it finish, or stop it"
                    );
                }
            }
        }
        let (method, path, lease) = match existing {
            Some(abandoned) => (Method::PUT, self.path(), abandoned),
            None => (Method::POST, LEASES.path(&Key::new(&key.namespace, "")), json!({"metadata": {"name": key.name}})),
        };
        let ledger = ledger_in(&lease);
        self.write(method, &path, lease).await.map_err(cannot)?;
        self.is_lost.set(false);
        Ok(ledger)
    }

    async fn write(&self, method: Method, path: &str, mut lease: Value) -> Result<(), ApiError> {
        let began = now();
        lease["spec"] = json!({
            "holderIdentity": self.holder,
            "leaseDurationSeconds": self.duration.as_secs(),
            "renewTime": format!("{:.6}", jiff::Timestamp::now()),
        });
        self.api.call(method, path, Some(&lease)).await?;
        self.valid_until.set(began + self.duration * 3 / 4);
        Ok(())
    }

    /// Renews the Lease, and stores `ledger` if one is given. The Lease is read first for its resourceVersion, since an
    /// earlier renewal may have gone through although its reply was lost.
    pub async fn renew(&self, ledger: Option<&str>) -> Result<(), Failure> {
        let _only_writer = self.writing.lock().await;
        let cannot = |error: ApiError| failure("cannot renew the Lease", &error);
        let stored = self.api.get(&self.path()).await.map_err(cannot)?;
        let Some(mut lease) = stored.filter(|lease| seen(lease).holder == self.holder) else {
            self.is_lost.set(true);
            return self.ensure_not_lost();
        };
        if let Some(ledger) = ledger {
            lease["metadata"]["annotations"][LEDGER] = ledger.into();
        }
        self.write(Method::PUT, &self.path(), lease).await.map_err(cannot)
    }

    /// Keeps renewing the Lease while `work` runs. A failed renewal is ignored here, since [`Lease::ensure_held`]
    /// renews again before a write if the Lease is about to expire.
    pub async fn renewed_during<T>(&self, work: impl Future<Output = T>) -> T {
        let keep_renewing = async {
            loop {
                sleep(self.duration / 4).await;
                self.renew(None).await.ok();
            }
        };
        tokio::select! {
            result = work => result,
            never = keep_renewing => never,
        }
    }

    pub fn ensure_not_lost(&self) -> Result<(), Failure> {
        if self.is_lost.get() {
            return Err(Failure::Fatal("another run has taken over the Lease, so this one stops".into()));
        }
        Ok(())
    }

    /// Renews the Lease if it is about to expire, and fails if it is lost. It is called before writes, so that a run
    /// that was suspended learns that another has taken over.
    pub async fn ensure_held(&self) -> Result<(), Failure> {
        self.ensure_not_lost()?;
        if now() < self.valid_until.get() { Ok(()) } else { self.renew(None).await }
    }

    /// Deletes the Lease if the ledger is empty. Otherwise the Lease stays without a holder, to keep the ledger for the
    /// next run. A `ledger` of `None` means the one that is stored already.
    pub async fn release(&self, ledger: Option<&str>) -> Result<(), Failure> {
        let cannot = |error: ApiError| failure("cannot release the Lease", &error);
        let stored = self.api.get(&self.path()).await.map_err(cannot)?;
        let Some(mut lease) = stored.filter(|lease| seen(lease).holder == self.holder) else { return Ok(()) };
        let ledger = ledger.map_or_else(|| ledger_in(&lease), str::to_owned);
        if ledger.is_empty() {
            let options = json!({"preconditions": {"resourceVersion": lease["metadata"]["resourceVersion"]}});
            self.api.call(Method::DELETE, &self.path(), Some(&options)).await.map_err(cannot)?;
        } else {
            lease["metadata"]["annotations"][LEDGER] = ledger.into();
            lease["spec"] = json!({});
            self.api.call(Method::PUT, &self.path(), Some(&lease)).await.map_err(cannot)?;
        }
        Ok(())
    }
}

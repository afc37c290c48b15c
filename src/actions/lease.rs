//! Keeps two runs on one DaemonSet apart, and holds the evictions that a run still answers for. A run compares no
//! clocks: a Lease is free once it has been seen not to be renewed for its duration.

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
/// Also the longest that we wait for another holder, whatever its Lease says.
pub const LONGEST_LEASE: Duration = Duration::from_secs(600);
const LEDGER: &str = "daemonset-exporter.io/evictions";

pub struct Lease<'a> {
    api: &'a Api,
    pub key: Key,
    /// What it guards, for messages.
    subject: String,
    pub holder: String,
    duration: Duration,
    /// By the wall clock, which goes on while a laptop sleeps.
    valid_until: Cell<Time>,
    is_lost: Cell<bool>,
    /// Our own writes would conflict with each other.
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

/// For a preview, which needs no permission on Leases and does without the ledger if it cannot be read.
pub async fn ledger(api: &Api, daemonset: &Key) -> String {
    let lease = api.get(&LEASES.path(&key_for(daemonset))).await.unwrap_or_default();
    lease.as_ref().map(ledger_in).unwrap_or_default()
}

/// Whether a run holds the DaemonSet's Lease, for a reader that cannot wait to see it renewed. False if it cannot be read.
pub async fn is_leased(api: &Api, daemonset: &Key) -> bool {
    let Ok(Some(lease)) = read(api, &key_for(daemonset)).await else { return false };
    let renewed = lease.renewed.parse::<jiff::Timestamp>().map(|time| Time(time.as_millisecond()));
    // Twice the duration allows for the holder's clock.
    !lease.holder.is_empty() && renewed.is_ok_and(|renewed| now() < renewed + lease.duration * 2)
}

/// The Lease of the run that has made the claim.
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

    /// Not yet acquired.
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

    /// Returns the ledger that an earlier run has left. It may be tried again. `say` takes a line of progress.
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
            while existing.is_some() && Instant::now() < free_at {
                sleep(span / 10).await;
                existing = self.api.get(&self.path()).await.map_err(cannot)?;
                if existing.as_ref().is_some_and(|lease| seen(lease) != first) {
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

    /// It reads first, since an earlier renewal may have gone through without a reply.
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

    /// A failed renewal shows at the next write, which then renews by itself.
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

    /// Called before every write, so that a run which was suspended learns that it has been taken over.
    pub async fn ensure_held(&self) -> Result<(), Failure> {
        self.ensure_not_lost()?;
        if now() < self.valid_until.get() { Ok(()) } else { self.renew(None).await }
    }

    /// While it has evictions for the next run, the Lease stays, without a holder. `None` keeps those that it has.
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

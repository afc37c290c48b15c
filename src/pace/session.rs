//! A run's hold on the cluster: the lease, a mirror that watches keep current, and the writes to nodes and pods.

use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use http::Method;
use serde_json::json;
use tokio::{
    sync::mpsc,
    task::JoinSet,
    time::{Instant, timeout_at},
};

use super::{Say, gate, lease::Lease, steps::Action};
use crate::{
    history::{Health, Mirror},
    model::*,
    source::{
        Endpoint,
        api::{Api, spawn_watches},
        now,
    },
};

/// How often a condition is looked at.
pub const TICK: Duration = Duration::from_millis(100);

pub struct Session<'a> {
    pub api: &'a Api,
    pub say: Say<'a>,
    pub mirror: Mirror,
    pub lease: Lease,
    events: mpsc::Receiver<Event>,
    _watches: JoinSet<()>,
}

impl<'a> Session<'a> {
    pub async fn open(api: &'a Api, daemonset: &Key, say: Say<'a>) -> Result<Session<'a>> {
        let lease = Lease::acquire(api, daemonset, say).await?;
        let mut watches = JoinSet::new();
        let events = spawn_watches(api, &mut watches);
        let mirror = Mirror::new(Cluster::default(), Health::watching(api.timeout));
        Ok(Session { api, say, mirror, lease, events, _watches: watches })
    }

    /// Lets time pass, and returns only with a mirror that is in sync.
    pub async fn pause(&mut self, time: Duration) -> Result<()> {
        let until = Instant::now() + time;
        loop {
            self.lease.keep().await?;
            let health = &self.mirror.health;
            if health.stale_from().is_some_and(|from| from <= now()) {
                bail!(
                    "cannot see the cluster: {}. The same command resumes",
                    health.problem.as_deref().unwrap_or_default()
                );
            }
            let in_sync = health.is_loaded() && health.stale_from().is_none();
            if in_sync && Instant::now() >= until && self.events.is_empty() {
                return Ok(());
            }
            let wake = if Instant::now() < until { until } else { Instant::now() + TICK };
            if let Ok(Some(event)) = timeout_at(wake.min(self.lease.renew_at), self.events.recv()).await {
                self.mirror.take(event, now());
            }
        }
    }

    /// Waits for a write of ours to come back through the watches.
    pub async fn until(&mut self, what: &str, seen: impl Fn(&Cluster) -> bool) -> Result<()> {
        let deadline = Instant::now() + self.api.timeout;
        while !seen(&self.mirror.cluster) {
            if Instant::now() > deadline {
                bail!("{what} did not show in the cluster; something may have undone it. The same command resumes");
            }
            self.pause(TICK / 10).await?;
        }
        Ok(())
    }

    /// Writes the label, and leaves every other alone.
    pub async fn label(&mut self, node: &str, key: &str, set: bool) -> Result<()> {
        self.lease.keep().await?;
        let patch = json!({"metadata": {"labels": {key: set.then_some(gate::VALUE)}}});
        match self.api.call(Method::PATCH, &Endpoint::of(Kind::Node).path(&Key::new("", node)), Some(&patch)).await {
            Err(error) if error.code() != Some(404) => bail!("cannot label the node {node}: {error}"),
            _ => Ok(()),
        }
    }

    /// Deletes that very pod, and not a later one of its name.
    async fn delete(&mut self, key: &Key, uid: Uid) -> Result<()> {
        self.lease.keep().await?;
        let path = Endpoint::of(Kind::Pod).path(key);
        let Some(pod) = self.api.get(&path).await? else { return Ok(()) };
        let real_uid = pod["metadata"]["uid"].as_str().unwrap_or_default();
        if Uid::of(&key.namespace, &key.name, real_uid) != uid {
            return Ok(());
        }
        match self.api.call(Method::DELETE, &path, Some(&json!({"preconditions": {"uid": real_uid}}))).await {
            Err(error) if !matches!(error.code(), Some(404 | 409)) => {
                Err(anyhow!("cannot delete the pod {key}: {error}"))
            }
            _ => Ok(()),
        }
    }

    /// Returns once the mirror shows it.
    pub async fn act(&mut self, node: &str, action: &Action) -> Result<()> {
        match action {
            Action::Label(key, set) => {
                self.label(node, key, *set).await?;
                let done =
                    |cluster: &Cluster| cluster.node(node).is_none_or(|node| node.labels.has(key, gate::VALUE) == *set);
                self.until(&format!("the change to the node {node}"), done).await
            }
            Action::Delete(pods) => {
                for (key, uid) in pods {
                    self.delete(key, *uid).await?;
                    let is_it = |it: Member| it.daemon.uid == *uid && it.pod.is_live();
                    let done = |cluster: &Cluster| !cluster.pod(key).and_then(Pod::member).is_some_and(is_it);
                    self.until(&format!("the deletion of {key}"), done).await?;
                }
                Ok(())
            }
        }
    }
}

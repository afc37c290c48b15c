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

use super::{gate, job::PaceOptions, steps::Action};
use crate::{
    actions::lease::HeldLease,
    engine::{Health, Mirror},
    model::*,
    predict::{Inputs, Settings},
    source::{
        Endpoint,
        api::{Api, spawn_watches},
        now,
    },
};

/// How often a condition is looked at.
pub const TICK: Duration = Duration::from_millis(100);

/// Takes a line of progress.
pub type Say<'a> = &'a dyn Fn(&str);

pub struct Session<'a> {
    pub api: &'a Api,
    pub options: &'a PaceOptions,
    pub say: Say<'a>,
    pub lease: HeldLease,
    settings: &'a Settings,
    last_said: String,
    mirror: Mirror,
    events: mpsc::Receiver<Event>,
    _watches: JoinSet<()>,
}

impl<'a> Session<'a> {
    pub async fn open(
        api: &'a Api,
        daemonset: &Key,
        settings: &'a Settings,
        options: &'a PaceOptions,
        say: Say<'a>,
    ) -> Result<Session<'a>> {
        let lease = HeldLease::acquire(api, daemonset, say).await?;
        let mut watches = JoinSet::new();
        let events = spawn_watches(api, &mut watches).events;
        let mirror = Mirror::new(Cluster::default(), Health::watching(api.timeout));
        Ok(Session { api, options, say, lease, settings, last_said: String::new(), mirror, events, _watches: watches })
    }

    pub fn cluster(&self) -> &Cluster {
        self.mirror.cluster()
    }

    pub fn inputs(&self) -> Inputs<'_> {
        Inputs::new(self.cluster(), &self.mirror.history, self.settings, now())
    }

    /// For a line that a loop would repeat.
    pub fn say_once(&mut self, line: String) {
        if line != self.last_said {
            (self.say)(&line);
            self.last_said = line;
        }
    }

    pub async fn wait_for_first_lists(&mut self) -> Result<()> {
        self.pause(Duration::ZERO).await?;
        for (kind, health) in self.mirror.health.kinds.iter().filter(|(kind, _)| kind.is_built_in()) {
            if let Some(how) = health.degraded {
                (self.say)(&format!("Cannot read {kind}s ({how}), so verdicts leave them out."));
            }
        }
        Ok(())
    }

    /// Lets time pass, and returns only with a mirror that is in sync.
    pub async fn pause(&mut self, time: Duration) -> Result<()> {
        let until = Instant::now() + time;
        // A run that follows new nodes may last for months.
        self.mirror.expire_history(Duration::ZERO, now());
        loop {
            self.lease.keep().await?;
            let health = &self.mirror.health;
            if health.is_blind(now()) {
                bail!(
                    "cannot see the cluster: {}. The same command resumes",
                    health.problem.as_deref().unwrap_or_default()
                );
            }
            let in_sync = health.is_loaded() && health.behind_since().is_none();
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
        while !seen(self.cluster()) {
            if Instant::now() > deadline {
                bail!("{what} did not show in the cluster; something may have undone it. The same command resumes");
            }
            self.pause(TICK / 10).await?;
        }
        Ok(())
    }

    /// Writes the label, or with `None` removes it, and leaves every other alone.
    pub async fn label(&mut self, node: &str, key: &str, value: Option<&str>) -> Result<()> {
        self.lease.keep().await?;
        let patch = json!({"metadata": {"labels": {key: value}}});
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
        let (key, value) = match action {
            Action::AddLabel(key) => (key, Some(gate::VALUE)),
            Action::RemoveLabel(key) => (key, None),
            Action::DeletePods(pods) => return self.delete_pods(node, pods).await,
        };
        self.label(node, key, value).await?;
        let shows =
            |cluster: &Cluster| cluster.node(node).is_none_or(|node| node.labels.get(key).map(|it| &**it) == value);
        self.until(&format!("the change to the node {node}"), shows).await
    }

    async fn delete_pods(&mut self, node: &str, pods: &[(Key, Uid)]) -> Result<()> {
        for (key, uid) in pods {
            self.delete(key, *uid).await?;
            let is_still_live = |pod: DaemonPod| pod.daemon.uid == *uid && pod.is_live();
            let shows =
                |cluster: &Cluster| !cluster.pod(node, key).and_then(Pod::as_daemon_pod).is_some_and(is_still_live);
            self.until(&format!("the deletion of {key}"), shows).await?;
        }
        Ok(())
    }
}

//! Finds the objects that a command's arguments name.

use std::collections::BTreeSet;

use anyhow::{Result, bail, ensure};

use crate::{model::*, source::api::Api};

/// The values of `--namespace`.
#[derive(Clone, Copy)]
pub struct Scope<'s>(pub &'s [String]);

impl<'s> Scope<'s> {
    /// Returns the namespace for manifests and names that state none. As in kubectl, that is `--namespace`, or else the
    /// kubeconfig's namespace, or else `default`.
    pub fn namespace(self, api: Option<&'s Api>) -> Result<&'s str> {
        match self.0 {
            [] => Ok(api.map_or("default", Api::default_namespace)),
            [only] => Ok(only),
            _ => bail!("this command takes only one --namespace"),
        }
    }

    /// Parses `NS/NAME`. A bare name gets the namespace of [`Self::namespace`].
    pub fn key(self, api: Option<&'s Api>, name: &str) -> Result<Key> {
        match name.split_once('/') {
            Some((namespace, name)) => Ok(Key::new(namespace, name)),
            None => Ok(Key::new(self.namespace(api)?, name)),
        }
    }

    /// Warns if `planned` would be a new DaemonSet in the default namespace, while another namespace has one of the
    /// same name. A chart that is rendered without `--namespace` leaves the namespace out or writes `default`, so an
    /// update would be mistaken for a second DaemonSet.
    pub fn wrong_namespace_warning(self, cluster: &Cluster, planned: &Key, default_namespace: &str) -> Option<String> {
        let defaulted = self.0.is_empty() && *planned.namespace == *default_namespace;
        let is_new = (defaulted || planned.namespace == "default") && !cluster.daemonsets.contains_key(planned);
        let other = cluster.daemonsets.keys().find(|key| is_new && key.name == planned.name)?;
        Some(format!(
            "{planned} would be new, but {other} exists; if you mean that, render the chart with \
             helm template --namespace {0}, and pass -n {0}",
            other.namespace
        ))
    }

    /// Fails if `--namespace` names a namespace that does not exist. A misspelt one would give an empty report, which
    /// looks as if all is well.
    pub fn ensure_namespaces_exist(self, cluster: &Cluster) -> Result<()> {
        let of_daemonsets = cluster.daemonsets.keys().map(|key| &key.namespace);
        let known: BTreeSet<_> =
            cluster.namespaces.keys().map(|key| &key.name).chain(of_daemonsets).map(|name| name.to_string()).collect();
        match self.0.iter().find(|wanted| !known.contains(*wanted)) {
            Some(unknown) => Err(not_found("namespace", unknown, known.into_iter().collect())),
            None => Ok(()),
        }
    }

    /// Finds the DaemonSet `NS/NAME`. A bare name must be unique in the namespaces of `-n`, or in the cluster without
    /// `-n`.
    pub fn daemonset<'a>(self, cluster: &'a Cluster, name: &str) -> Result<&'a DaemonSet> {
        let Ok(wanted) = name.parse::<Key>();
        let in_scope = |namespace: &str| match &*wanted.namespace {
            "" => self.0.is_empty() || self.0.iter().any(|given| given == namespace),
            stated => stated == namespace,
        };
        let is_wanted = |key: &Key| key.name == wanted.name && in_scope(&key.namespace);
        if let Some(broken) = cluster.unreadable_of(Kind::DaemonSet).find(|unreadable| is_wanted(&unreadable.key)) {
            bail!("DaemonSet {} cannot be read: {}", broken.key, broken.error);
        }
        match cluster.daemonsets.values().filter(|ds| is_wanted(&ds.key)).collect::<Vec<_>>()[..] {
            [only] => Ok(only),
            [] => Err(not_found("DaemonSet", name, cluster.daemonsets.keys().map(Key::to_string).collect())),
            ref several => bail!("{name} is ambiguous; write one of: {}", all_of(several.iter().map(|ds| &ds.key))),
        }
    }

    /// Finds `[NS/]NAME` among the Helm releases that have a DaemonSet.
    pub fn helm_release<'a>(self, cluster: &'a Cluster, name: &str) -> Result<Option<&'a Key>> {
        let Ok(mut wanted) = name.parse::<Key>();
        if let ("", [only]) = (&*wanted.namespace, self.0) {
            wanted.namespace = only.into();
        }
        let mut releases = helm_releases(cluster);
        releases.retain(|release| {
            release.name == wanted.name && (wanted.namespace.is_empty() || release.namespace == wanted.namespace)
        });
        ensure!(releases.len() < 2, "the release {name} is ambiguous; write one of: {}", all_of(releases));
        Ok(releases.pop_first())
    }
}

pub fn helm_releases(cluster: &Cluster) -> BTreeSet<&Key> {
    cluster.active_daemonsets().filter_map(|ds| ds.helm_release.as_ref()).collect()
}

/// Builds the error for an unknown name. It suggests the closest of the `known` names, or else lists a few of them.
pub fn not_found(kind: &str, name: &str, known: Vec<String>) -> anyhow::Error {
    let without_namespace = |name: &str| name.rsplit('/').next().unwrap_or_default().to_owned();
    let similar = |candidate: &&String| closest(&without_namespace(name), [&*without_namespace(candidate)]).is_some();
    let meant =
        closest(name, known.iter().map(String::as_str)).or_else(|| known.iter().find(similar).map(String::as_str));
    let help = match meant {
        Some(meant) => format!("did you mean {meant}?"),
        None if known.is_empty() => "the cluster has none".into(),
        None => format!("there are: {}", some_of(&known, 8)),
    };
    anyhow::anyhow!("there is no {kind} {name:?}; {help}")
}

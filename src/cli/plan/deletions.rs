//! The DaemonSets that a change deletes.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use clap::Args;
use serde::{Deserialize, Serialize};

use crate::{cli::answer::Asking, model::*};

#[derive(Args, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct DeletionFlags {
    /// A DaemonSet that the change deletes. Repeatable
    #[arg(long, value_name = "NS/NAME")]
    delete: Vec<String>,
    /// The manifests are all of this Helm release, so its other DaemonSets are deleted
    #[arg(long, value_name = "[NS/]NAME", requires = "filename")]
    helm_release: Option<String>,
}

impl DeletionFlags {
    pub fn are_given(&self) -> bool {
        !self.delete.is_empty() || self.helm_release.is_some()
    }

    /// `planned` are the DaemonSets of the manifests.
    pub fn resolve(&self, asking: &mut Asking, planned: &[Key]) -> Result<Vec<Key>> {
        let cluster = asking.inputs.cluster;
        let mut deleted = BTreeSet::new();
        for name in &self.delete {
            deleted.insert(asking.scope.daemonset(cluster, name)?.key.clone());
        }
        let Some(name) = &self.helm_release else { return Ok(Vec::from_iter(deleted)) };

        let Ok(mut wanted) = name.parse::<Key>();
        if let ("", [only]) = (&*wanted.namespace, asking.scope.0) {
            wanted.namespace = only.into();
        }
        let all: BTreeSet<&Key> = cluster.active_daemonsets().filter_map(|ds| ds.helm_release.as_ref()).collect();
        let is_it = |release: &&&Key| {
            release.name == wanted.name && (wanted.namespace.is_empty() || release.namespace == wanted.namespace)
        };
        let releases: Vec<_> = all.iter().filter(is_it).collect();
        ensure!(releases.len() < 2, "the release {name} is ambiguous; write one of: {}", all_of(releases));
        let Some(release) = releases.first() else {
            let known = if all.is_empty() { "none".into() } else { some_of(&all, 8) };
            asking.warn(format!(
                "no DaemonSet is of the release {wanted}, so none is taken as deleted; releases with one: {known}"
            ));
            return Ok(Vec::from_iter(deleted));
        };
        let of_release = cluster.active_daemonsets().filter(|ds| ds.helm_release.as_ref() == Some(release));
        deleted
            .extend(of_release.filter(|ds| !ds.is_kept_by_helm && !planned.contains(&ds.key)).map(|ds| ds.key.clone()));
        Ok(Vec::from_iter(deleted))
    }
}

//! The DaemonSets that a change deletes.

use std::collections::BTreeSet;

use anyhow::Result;
use clap::Args;
use serde::{Deserialize, Serialize};

use crate::{
    cli::{answer::Asking, scope::helm_releases},
    model::*,
};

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

    /// Returns the DaemonSets of `--delete`, and those of `--helm-release` that Helm would delete because the manifests
    /// leave them out. `planned` lists the DaemonSets that the manifests hold.
    pub fn resolve(&self, asking: &mut Asking, planned: &[Key]) -> Result<Vec<Key>> {
        let cluster = asking.inputs.cluster;
        let mut deleted = BTreeSet::new();
        for name in &self.delete {
            deleted.insert(asking.scope.daemonset(cluster, name)?.key.clone());
        }
        let Some(name) = &self.helm_release else { return Ok(Vec::from_iter(deleted)) };

        let Some(release) = asking.scope.helm_release(cluster, name)? else {
            let all = helm_releases(cluster);
            let known = if all.is_empty() { "none".into() } else { some_of(&all, 8) };
            asking.warn(format!(
                "no DaemonSet is of the release {name}, so none is taken as deleted; releases with one: {known}"
            ));
            return Ok(Vec::from_iter(deleted));
        };
        let of_release = cluster.active_daemonsets().filter(|ds| ds.helm_release.as_ref() == Some(release));
        deleted
            .extend(of_release.filter(|ds| !ds.is_kept_by_helm && !planned.contains(&ds.key)).map(|ds| ds.key.clone()));
        Ok(Vec::from_iter(deleted))
    }
}

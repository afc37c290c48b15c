//! The flags of `wait`, and the DaemonSets that they name.

use std::{collections::BTreeMap, time::Duration};

use anyhow::{Result, bail};
use clap::{ArgGroup, Args};

use crate::{
    cli::{
        output::OutputFlags,
        scope::{Scope, helm_releases, not_found},
        values::{duration, positive_duration},
    },
    model::*,
    simulate::wait::WaitOptions,
};

#[derive(Args)]
#[command(group = ArgGroup::new("what").required(true).multiple(true).args(["daemonsets", "helm_release"]))]
pub struct WaitFlags {
    /// The DaemonSets. A name is enough if no other namespace has one of that name
    #[arg(value_name = "NS/NAME")]
    daemonsets: Vec<String>,
    /// Every DaemonSet of this Helm release
    #[arg(long, value_name = "[NS/]NAME")]
    helm_release: Option<String>,
    /// How long to wait in all. A pod that shows no error gets half of this to become Ready
    #[arg(id = "wait_timeout", long = "timeout", value_name = "DURATION", default_value = "15m")]
    #[arg(value_parser = positive_duration)]
    timeout: Duration,
    /// How long each new pod must be available without a restart, and how long a failure must last
    #[arg(long, value_name = "DURATION", default_value = "1m", value_parser = duration)]
    soak: Duration,
    /// The least share of the eligible nodes that must have the new pod, where 0.9 means 90%
    #[arg(long, value_name = "RATIO", default_value = "0.9", value_parser = share)]
    min_coverage: f64,
    #[command(flatten)]
    pub output: OutputFlags,
}

fn share(text: &str) -> Result<f64, String> {
    text.parse().ok().filter(|share| (0.0..=1.0).contains(share)).ok_or("write a share from 0 to 1, such as 0.9".into())
}

impl WaitFlags {
    pub fn options(&self) -> WaitOptions {
        WaitOptions { timeout: self.timeout, soak: self.soak, min_coverage: self.min_coverage }
    }

    /// Returns the DaemonSets that were named or belong to `--helm-release`, sorted by key and without repeats.
    pub fn resolve(&self, scope: Scope, cluster: &Cluster) -> Result<Vec<DaemonSet>> {
        let mut chosen = Vec::new();
        for name in &self.daemonsets {
            chosen.push(scope.daemonset(cluster, name)?);
        }
        if let Some(name) = &self.helm_release {
            if let Some(broken) = cluster.unreadable_of(Kind::DaemonSet).next() {
                bail!("DaemonSet {} cannot be read, and may be of the release: {}", broken.key, broken.error);
            }
            let Some(release) = scope.helm_release(cluster, name)? else {
                let known = helm_releases(cluster).into_iter().map(Key::to_string).collect();
                bail!(not_found("DaemonSet of the Helm release", name, known));
            };
            chosen.extend(cluster.active_daemonsets().filter(|ds| ds.helm_release.as_ref() == Some(release)));
        }
        let by_key: BTreeMap<&Key, &DaemonSet> = chosen.into_iter().map(|ds| (&ds.key, ds)).collect();
        Ok(by_key.into_values().cloned().collect())
    }
}

//! Runs `make-room --yes` for one DaemonSet.

use anyhow::{Result, anyhow};

use super::{executor::Start, session::RunContext};
use crate::{
    model::*,
    reconcile::{Goal, Summary},
};

/// `check` is called once the cluster has been read, and can refuse the run by returning an error.
pub async fn run(
    context: &RunContext<'_>,
    key: &Key,
    goal: Goal,
    check: impl Fn(&Cluster) -> Result<()>,
) -> Result<Summary> {
    context
        .in_session(key, async |session| {
            let prepare = async || {
                let cluster = session.cluster();
                let daemonset = cluster.daemonsets.get(key).ok_or_else(|| anyhow!("there is no DaemonSet {key}"))?;
                check(&cluster)?;
                Ok(Start::Run(daemonset.clone().into(), goal.clone()))
            };
            session.prepare_and_run(key, prepare).await
        })
        .await
}

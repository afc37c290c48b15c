//! The flags that `pace` and `make-room` share.

use std::{num::NonZeroUsize, time::Duration};

use anyhow::{Result, anyhow};
use clap::{Args, ValueEnum};
use serde::{Deserialize, Serialize};

use super::values::{duration, selector};
use crate::{
    actions::{LONGEST_LEASE, SHORTEST_LEASE},
    reconcile::RunOptions,
    simulate::room::EvictionPolicy,
};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Form {
    Text,
    Json,
}

#[derive(Args)]
#[command(next_help_heading = "Running")]
pub struct RunFlags {
    /// Do it. Without this, only print what would be done
    #[arg(short, long)]
    pub yes: bool,
    /// How many nodes are done together
    #[arg(long, value_name = "N", default_value = "10")]
    batch: NonZeroUsize,
    /// The least time between two batches [default: 10s, or none for make-room --follow]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    pub interval: Option<Duration>,
    /// How long to wait for a pod to end, or to become available on top of minReadySeconds
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = duration)]
    batch_timeout: Duration,
    /// Stop once --batch-timeout has run out on more nodes than this
    #[arg(long, value_name = "N", default_value = "0")]
    max_failures: usize,
    /// Also take nodes for which it is not known whether the pod would start
    #[arg(long)]
    allow_unknown: bool,
    /// How long a run that has died keeps its Lease, from 2s to 10m [default: half of --kube.timeout]
    #[arg(long, value_name = "DURATION", value_parser = lease_duration, hide_short_help = true)]
    lease_duration: Option<Duration>,
    /// The form of the preview, or of the result. With json, progress goes to standard error
    #[arg(short, long, value_name = "FORM", default_value = "text")]
    output: Form,
}

fn lease_duration(text: &str) -> Result<Duration, String> {
    let asked = duration(text)?;
    if !(SHORTEST_LEASE..=LONGEST_LEASE).contains(&asked) {
        return Err("write a duration from 2s to 10m".into());
    }
    Ok(asked)
}

impl RunFlags {
    pub fn options(&self, api_timeout: Duration) -> RunOptions {
        let RunFlags { batch, interval, batch_timeout, max_failures, allow_unknown, .. } = *self;
        let (batch, interval) = (batch.get(), interval.unwrap_or(Duration::from_secs(10)));
        // A slower API server needs a longer Lease, or the Lease would run out between two renewals.
        let lease_duration = self.lease_duration.unwrap_or((api_timeout / 2).clamp(SHORTEST_LEASE, LONGEST_LEASE));
        RunOptions {
            batch,
            interval,
            batch_timeout,
            api_timeout,
            lease_duration,
            max_failures,
            allow_unknown,
            ..RunOptions::default()
        }
    }

    pub fn wants_json(&self) -> bool {
        self.output == Form::Json
    }
}

#[derive(Args, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, deny_unknown_fields)]
#[group(id = "eviction")]
#[command(next_help_heading = "Which pods may be evicted")]
pub struct EvictionFlags {
    /// Never the pods with these labels, such as app=db. Repeatable
    #[arg(long, value_name = "SELECTOR", value_parser = |text: &str| selector(text).map(|_| text.to_owned()))]
    exclude_pods: Vec<String>,
    /// Never the pods of this namespace. Repeatable
    #[arg(long, value_name = "NS")]
    exclude_pods_in: Vec<String>,
    /// No more pods than this in all [default: twice what the preview lists]
    #[arg(long, value_name = "N")]
    max_evictions: Option<usize>,
    /// Also a workload's only pod or its last Ready one, which takes the workload down
    #[arg(long)]
    evict_last_replica: bool,
    /// Also stateful pods that no PodDisruptionBudget covers, one at a time
    #[arg(long)]
    evict_stateful: bool,
    /// Also pods that run once, such as those of Jobs, whose work is lost
    #[arg(long)]
    evict_jobs: bool,
    /// Also pods with an emptyDir or a hostPath, whose data stays behind
    #[arg(long)]
    delete_emptydir_data: bool,
    /// Also pods that are marked do-not-disrupt, or not safe-to-evict
    #[arg(long)]
    ignore_do_not_disrupt: bool,
    /// Also pods without a controller, which nothing recreates
    #[arg(long)]
    force: bool,
    /// Also cordon the node of a database's primary, which makes CloudNativePG and Zalando's operator switch over
    #[arg(long)]
    allow_switchover: bool,
}

impl EvictionFlags {
    pub fn are_given(&self) -> bool {
        *self != EvictionFlags::default()
    }

    pub fn policy(&self, allow_unknown: bool) -> Result<EvictionPolicy> {
        let excluded_pods = self.exclude_pods.iter().map(|text| selector(text).map_err(|error| anyhow!(error)));
        Ok(EvictionPolicy {
            without_controller: self.force,
            run_once: self.evict_jobs,
            with_local_data: self.delete_emptydir_data,
            marked_do_not_disrupt: self.ignore_do_not_disrupt,
            last_replica: self.evict_last_replica,
            stateful_without_budget: self.evict_stateful,
            switchover: self.allow_switchover,
            allow_unknown,
            excluded_pods: excluded_pods.collect::<Result<_>>()?,
            excluded_namespaces: self.exclude_pods_in.clone(),
            max_evictions: self.max_evictions,
            unattended: None,
        })
    }
}

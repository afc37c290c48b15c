//! The `make-room` command, which previews or performs the evictions that let a DaemonSet's Pending pods fit.

use std::{num::NonZeroUsize, path::PathBuf, time::Duration};

use anyhow::{Result, bail};
use clap::{Args, value_parser};

use super::{
    context::{Context, Finding},
    logging::LogFlags,
    run_flags::{EvictionFlags, RunFlags},
    runs,
    scope::not_found,
    values::duration,
};
use crate::{
    actions::make_room,
    model::*,
    present,
    reconcile::{Goal, RunOptions},
    source::Loaded,
};

#[derive(Args)]
pub struct MakeRoomFlags {
    /// The DaemonSet whose pods lack room. With --follow, any number of NS/NAME, 'NS/*' and '*/*'
    #[arg(value_name = "NS/NAME", required = true)]
    pub daemonsets: Vec<String>,
    /// Only this node. Repeatable
    #[arg(long, value_name = "NAME", conflicts_with = "follow")]
    node: Vec<String>,
    /// How old a revision's first pod must be before --follow acts for it. Without --follow, only evictions that
    /// make Karpenter add a node wait for this
    #[arg(long, value_name = "DURATION", default_value = "1m", value_parser = duration)]
    revision_delay: Duration,
    #[command(flatten)]
    pub run: RunFlags,
    #[command(flatten)]
    eviction: EvictionFlags,
    #[command(flatten)]
    pub follow: FollowFlags,
}

#[derive(Args)]
#[command(next_help_heading = "Following")]
pub struct FollowFlags {
    /// Keep running, and make room whenever one of those DaemonSets' pods lacks it
    #[arg(long, conflicts_with_all = ["max_evictions", "output", "max_failures"])]
    pub follow: bool,
    /// No more pods than this from one node within an hour
    #[arg(long, value_name = "N", default_value = "3", requires = "follow")]
    pub max_evictions_per_node: NonZeroUsize,
    /// No more pods than this within an hour, up to 1000
    #[arg(long, value_name = "N", default_value = "60", requires = "follow", value_parser = value_parser!(u16).range(1..=1000))]
    pub max_evictions_per_hour: u16,
    /// Where its Lease is, which also keeps those counts [default: the kubeconfig's namespace, or the pod's]
    #[arg(long, value_name = "NS", requires = "follow")]
    pub lease_namespace: Option<String>,
    /// Serve metrics and probes on HOST:PORT, or on :PORT for every address
    #[arg(long = "web.listen-address", value_name = "ADDRESS", requires = "follow")]
    pub listen_address: Option<String>,
    /// Also serve /livez and /readyz here, in plain HTTP
    #[arg(long = "web.probe-listen-address", value_name = "ADDRESS", requires = "listen_address")]
    pub probe_listen_address: Option<String>,
    /// TLS and basic authentication, in the format of Prometheus' exporter-toolkit
    #[arg(long = "web.config.file", value_name = "FILE", requires = "listen_address")]
    pub config_file: Option<PathBuf>,
    #[command(flatten)]
    pub log: LogFlags,
}

impl MakeRoomFlags {
    pub fn options(&self, context: &Context) -> Result<RunOptions> {
        let options = self.run.options(context.source.timeout);
        let make_room = Some(self.eviction.policy(options.allow_unknown)?);
        Ok(RunOptions { make_room, revision_delay: self.revision_delay, ..options })
    }
}

pub async fn run(context: &Context, flags: MakeRoomFlags) -> Result<Finding> {
    let name = match &flags.daemonsets[..] {
        [name] if !name.contains('*') => name,
        _ => bail!("make-room takes one DaemonSet; several, and patterns, need --follow"),
    };
    let (api, options) = (context.source.connect().await?, flags.options(context)?);
    let key = context.scope().key(api.as_ref(), name)?;
    let goal = Goal::MakeRoom { only: flags.node.iter().map(Text::from).collect() };
    let place = if flags.node.is_empty() { "" } else { " on the named nodes" };
    if flags.run.yes {
        let check = |cluster: &Cluster| {
            ensure_nodes_exist(cluster, &flags.node)?;
            runs::check_options(cluster, &options)
        };
        let summary =
            make_room::run(&runs::run_context(context, api.as_ref(), &options, &flags.run)?, &key, goal, check).await?;
        return runs::show_summary(&flags.run, &summary, &format!("Done: no pod is waiting for room{place}."));
    }

    let Loaded { cluster, now, demo, notes } = context.source.load(api.as_ref()).await?;
    // Never free the cluster. The process is about to end, and freeing half a million pods takes a tenth of a second.
    let cluster = std::mem::ManuallyDrop::new(cluster);
    let ds = context.scope().daemonset(&cluster, &key.to_string())?;
    ensure_nodes_exist(&cluster, &flags.node)?;
    let preview = runs::preview(context, api.as_ref(), (&cluster, now), (ds, &goal), &options).await?;
    let has_work =
        !preview.room.clearings.is_empty() || present::run::claimed_nodes(&cluster, &ds.key).next().is_some();
    runs::show_preview(context, &flags.run, (demo, &notes), present::run::preview_json(&preview), has_work, |doc| {
        if preview.steps.is_empty() {
            doc.say(format!("No pod is waiting for room{place}, and no rollout is about to strand one."));
        }
        present::run::write_room(doc, &preview, &options);
        present::run::write_claims(doc, &cluster, &ds.key);
    })?;
    Ok(!preview.room.unhelped.is_empty())
}

fn ensure_nodes_exist(cluster: &Cluster, names: &[String]) -> Result<()> {
    match names.iter().find(|name| cluster.node(name).is_none()) {
        Some(name) => Err(not_found("node", name, cluster.nodes().map(|node| node.name.to_string()).collect())),
        None => Ok(()),
    }
}

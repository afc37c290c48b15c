//! The `make-room --follow` command, which keeps running, makes room for Pending pods, and serves its own metrics.

use std::sync::Arc;

use anyhow::{Result, anyhow, bail};
use clap::Parser;
use futures_util::future::try_join_all;
use tokio::sync::watch;

use super::{
    context::Context, input::SourceFlags, make_room::MakeRoomFlags, runs::check_exclusions, runtime::interrupts,
    settings::SettingsFlags,
};
use crate::{
    actions::{RunContext, follow},
    metrics::FollowerScraper,
    model::*,
    net::{Listener, bind},
    reconcile::{FollowOptions, FollowStatus, RunOptions},
    source::api::Api,
    web::{Port, Reloading, Router},
};

const LEASE: &str = "daemonset-exporter-make-room";

pub async fn run(context: &Context, flags: MakeRoomFlags) -> Result<()> {
    let api = context.source.connect().await?;
    let api = api.ok_or_else(|| anyhow!("--follow needs a live cluster, not a snapshot or the demo"))?;
    let options = options(context, Some(&api), &flags)?;
    // Each socket is paired with whether it serves only the probes.
    let mut sockets = Vec::new();
    if let Some(address) = &flags.follow.listen_address {
        sockets.push((bind(address, "--web.listen-address")?, false));
    }
    if let Some(address) = &flags.follow.probe_listen_address {
        sockets.push((bind(address, "--web.probe-listen-address")?, true));
    }
    let config = Reloading::open(flags.follow.config_file.clone())?;
    flags.follow.log.start();

    let initial_status =
        FollowStatus { is_dry_run: options.is_dry_run, hourly_limit: options.per_hour, ..Default::default() };
    let (status, status_receiver) = watch::channel(initial_status);
    let router = Arc::new(Router::new(None, "/metrics".into(), Box::new(FollowerScraper(status_receiver)), config));
    let (_never_stops, stopping) = watch::channel(false);
    let listen = |(socket, probes_only)| {
        Listener { service: Arc::new(Port { router: router.clone(), probes_only }), stopping: stopping.clone() }
            .serve(socket)
    };
    let say = |line: &str| tracing::info!("{}", printable(line));
    let settings = Arc::new(context.settings(None));
    let run_context = RunContext { api: &api, settings, options: &options.run, say: &say, interrupts: interrupts()? };
    tokio::select! {
        result = follow::run(&run_context, &options, &status, |cluster| warn_if_unmatched(cluster, &options)) => result,
        Err(error) = try_join_all(sockets.into_iter().map(listen)) => Err(error),
    }
}

/// Parses the values of `--webhook.make-room`, which repeat the arguments of `make-room --follow` so that the webhook
/// can predict its evictions. Returns `None` if there are no `arguments`.
pub fn parse_webhook_arguments(context: &Context, arguments: &[String]) -> Result<Option<FollowOptions>> {
    #[derive(Parser)]
    struct Arguments {
        #[command(flatten)]
        flags: MakeRoomFlags,
        // `make-room --follow` accepts these flags too, so they must parse. The webhook does not use them.
        #[command(flatten)]
        _source: SourceFlags,
        #[command(flatten)]
        _settings: SettingsFlags,
    }
    if arguments.is_empty() {
        return Ok(None);
    }
    let words = ["make-room", "--follow"].into_iter().chain(arguments.iter().map(String::as_str));
    let parsed = Arguments::try_parse_from(words).map_err(|error| {
        let message = error.to_string();
        anyhow!("--webhook.make-room: {}", message.lines().next().unwrap_or_default().trim_start_matches("error: "))
    })?;
    options(context, None, &parsed.flags).map(Some)
}

fn options(context: &Context, api: Option<&Api>, flags: &MakeRoomFlags) -> Result<FollowOptions> {
    let pattern = |text: &String| pattern(context.scope().key(api, text)?);
    let namespace = flags.follow.lease_namespace.as_deref().unwrap_or(api.map_or("default", Api::default_namespace));
    let run = RunOptions {
        follow: true,
        follower_lease: Some(Key::new(namespace, LEASE)),
        interval: flags.run.interval.unwrap_or_default(),
        // The follower backs off from each failing node separately, so failures must not stop the whole run.
        max_failures: usize::MAX,
        ..flags.options(context)?
    };
    Ok(FollowOptions {
        patterns: flags.daemonsets.iter().map(pattern).collect::<Result<_>>()?,
        per_node: flags.follow.max_evictions_per_node.get(),
        per_hour: flags.follow.max_evictions_per_hour.into(),
        is_dry_run: !flags.run.yes,
        run,
    })
}

/// Accepts `NS/NAME`, `NS/*` and `*/*`. `*/NAME` is refused because it looks like one DaemonSet, yet anybody could
/// create another of that name in their own namespace, and have pods evicted for it.
fn pattern(key: Key) -> Result<KeyPattern> {
    let is_allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || matches!(c, '-' | '.');
    let is_name = |part: &str| !part.is_empty() && part.chars().all(is_allowed);
    match (&*key.namespace, &*key.name) {
        ("*", "*") => {}
        (namespace, name) if is_name(namespace) && (name == "*" || is_name(name)) => {}
        _ => bail!("{:?} is no pattern; write NS/NAME, 'NS/*' or '*/*'", key.to_string()),
    }
    Ok(KeyPattern(key))
}

/// Logs exclusions and patterns that match nothing. They are not errors, since namespaces come and go while the
/// follower runs, and it must still be able to restart.
fn warn_if_unmatched(cluster: &Cluster, options: &FollowOptions) {
    let checked = check_exclusions(cluster, options.run.make_room.as_ref());
    for warning in checked.unwrap_or_else(|error| vec![error.to_string()]) {
        tracing::warn!("{warning}");
    }
    for pattern in options.patterns.iter().filter(|pattern| !cluster.daemonsets.keys().any(|key| pattern.matches(key)))
    {
        tracing::warn!("no DaemonSet matches {} so far", pattern.0);
    }
}

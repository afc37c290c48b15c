//! `serve`. One thread follows the cluster and another faces the clients, so neither waits for the other.

#[cfg(test)]
mod any_order;
mod engine;
mod flags;
pub mod nap;

use std::{io::IsTerminal, net::TcpListener, sync::Arc};

use anyhow::{Result, anyhow, bail};
pub use flags::ServeFlags;
use tokio::{
    sync::{mpsc, oneshot, watch},
    task::JoinSet,
};
use tracing_subscriber::{filter::Targets, prelude::*};

use self::{
    engine::Engine,
    flags::{LogFormat, WebFlags},
};
use super::{Context, interrupted, runtime};
use crate::{
    history::{Health, Mirror},
    metrics::Scraper,
    model::*,
    notify,
    source::api,
    status,
    terminal::{DEMO_NOTICE, note},
    web::{self, Door, Reloading, Site},
};

pub async fn run(context: &Context, ServeFlags { web, metrics, alerting }: ServeFlags) -> Result<()> {
    let (senders, mut config) = (alerting.senders()?, Reloading::open(web.config_file.clone())?);
    let api = context.source.connect().await?;
    let mut listeners = vec![(web::bind(&web.listen_address, "--web.listen-address")?, false)];
    if let Some(address) = &web.probe_listen_address {
        listeners.push((web::bind(address, "--web.probe-listen-address")?, true));
    }
    let (mirror, frozen_at, demo) = match &api {
        Some(api) => {
            let mut cluster = Cluster::default();
            context.source.pool_templates()?.into_iter().for_each(|template| cluster.put(template.object));
            (Mirror::new(cluster, Health::watching(api.timeout)), None, false)
        }
        None => {
            let loaded = context.source.load(None).await?;
            (Mirror::new(loaded.cluster, Health::default()), Some(loaded.now), loaded.demo)
        }
    };
    let stop = interrupted()?;
    start_logging(&web);
    let settings = context.settings(Some(&metrics));
    let alerting = alerting.options(settings.thresholds.warning_hold);
    let (engine, feed) = Engine::new(mirror, settings, frozen_at, demo);
    announce(&listeners[0].0, config.current().tls.is_some(), &web.telemetry_path, demo)?;

    let mut tasks = JoinSet::new();
    let events = api.as_ref().map_or_else(|| mpsc::channel(1).1, |api| api::spawn_watches(api, &mut tasks));
    tasks.spawn(engine.run(events));
    if let Some(api) = api.filter(|_| web.write_nodepool_status) {
        tasks.spawn(status::keep_current(api, feed.views.clone()));
    }

    let scraper = Scraper::new(metrics.per_node(), senders.iter().map(|sender| sender.delivery.clone()).collect());
    let site = Arc::new(Site::new(feed.clone(), web.telemetry_path, scraper, config));
    let ((stop_doors, stopping), (ended, mut front)) = (watch::channel(false), oneshot::channel());
    let clients = async move {
        let mut tasks = JoinSet::new();
        notify::spawn(feed, senders, alerting, &mut tasks);
        let door = |(listener, probes_only)| {
            Door { site: site.clone(), probes_only, stopping: stopping.clone() }.serve(listener)
        };
        supervise(&mut tasks, futures_util::future::try_join_all(listeners.into_iter().map(door))).await?
    };
    std::thread::Builder::new()
        .name("web".into())
        .spawn(move || ended.send(runtime().and_then(|it| it.block_on(clients))))?;

    let serving = async {
        tokio::select! {
            () = stop => {}
            ended = &mut front => return ended?.and(Err(anyhow!("the web server has stopped"))),
        }
        tracing::info!("stopping");
        stop_doors.send_replace(true);
        front.await?.map(drop)
    };
    supervise(&mut tasks, serving).await?
}

/// Runs `work`, unless one of the endless `tasks` ends first. Figures that look current and are not would be worse
/// than a restart.
async fn supervise<T>(tasks: &mut JoinSet<()>, work: impl Future<Output = T>) -> Result<T> {
    tokio::select! {
        Some(_) = tasks.join_next() => bail!("an internal task has ended, so the figures would freeze; exiting"),
        done = work => Ok(done),
    }
}

fn start_logging(flags: &WebFlags) {
    // Libraries log requests and objects, which may hold a pod's environment.
    let only_ours =
        tracing_subscriber::registry().with(Targets::new().with_target(env!("CARGO_CRATE_NAME"), flags.log_level));
    let lines =
        tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false).log_internal_errors(false);
    match flags.log_format {
        LogFormat::Text => only_ours.with(lines.with_ansi(std::io::stderr().is_terminal())).init(),
        LogFormat::Json => only_ours.with(lines.json().flatten_event(true)).init(),
    }
}

fn announce(listener: &TcpListener, tls: bool, metrics_path: &str, demo: bool) -> Result<()> {
    let address = listener.local_addr()?;
    let host =
        if address.ip().is_unspecified() { format!("localhost:{}", address.port()) } else { address.to_string() };
    let url = format!("http{}://{host}", if tls { "s" } else { "" });
    tracing::info!(demo, "listening on {address}");
    if demo {
        let lines = [DEMO_NOTICE, &format!("  Status page  {url}/"), &format!("  Metrics      {url}{metrics_path}")];
        lines
            .into_iter()
            .chain(["Ctrl-C stops it. For the terminal's view, run the same with: --demo report"])
            .for_each(note);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_task_that_dies_ends_the_work() {
        let supervised = runtime().unwrap().block_on(async {
            let mut tasks = JoinSet::new();
            tasks.spawn(std::future::pending());
            tasks.spawn(async { panic!("a watch has died") });
            supervise(&mut tasks, std::future::pending::<()>()).await
        });
        assert!(supervised.unwrap_err().to_string().contains("an internal task has ended"));
    }
}

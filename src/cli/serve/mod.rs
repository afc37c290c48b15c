//! `serve`. One thread follows the cluster, another faces the clients and a third the API server's reviews, so none
//! waits for another.

mod answerer;
mod flags;

use std::{net::TcpListener, sync::Arc};

use anyhow::{Result, anyhow, bail};
pub use flags::ServeFlags;
use futures_util::future::{select_all, try_join_all};
use tokio::{
    sync::{oneshot, watch},
    task::JoinSet,
};

use self::answerer::ExporterAnswerer;
use super::{
    context::Context,
    fail_on::FailOn,
    follow,
    runtime::{block_on, interrupted},
    stderr::note,
};
use crate::{
    actions::nodepool_status,
    engine::{ClusterCopy, Engine, Health, Mirror, View, Views},
    metrics::Scraper,
    model::*,
    net::{Listener, bind},
    notify,
    predict::Settings,
    present::DEMO_NOTICE,
    source::api::{self, Api},
    web::{Port, Questions, Reloading, Router, Site},
    webhook::{Certificate, Reviewer, Reviews, Webhook},
};

pub async fn run(context: &Context, ServeFlags { web, metrics, alerting, webhook }: ServeFlags) -> Result<()> {
    let (senders, mut config) = (alerting.senders()?, Reloading::open(web.config_file.clone())?);
    let follower = follow::parse_webhook_arguments(context, &webhook.make_room)?;
    let api = context.source.connect().await?;
    let mut sockets = vec![(bind(&web.listen_address, "--web.listen-address")?, false)];
    if let Some(address) = &web.probe_listen_address {
        sockets.push((bind(address, "--web.probe-listen-address")?, true));
    }
    let mut webhook_port = None;
    if let (Some(address), Some(cert_file), Some(key_file)) =
        (&webhook.listen_address, webhook.cert_file, webhook.key_file)
    {
        webhook_port = Some((Certificate::open(cert_file, key_file)?, bind(address, "--webhook.listen-address")?));
    }
    web.log.start();
    let settings = context.settings(Some(&metrics));
    let pages = alerting.page_options(web.telemetry_path.clone());
    let alerting = alerting.options(settings.thresholds.warning_hold);
    let mut tasks = JoinSet::new();
    let (views, notes) = match &api {
        Some(api) => (follow_cluster(context, api, settings, &mut tasks)?, Vec::new()),
        None => analyze_once(context, settings).await?,
    };
    if let Some(api) = api
        && web.write_nodepool_status
    {
        tasks.spawn(nodepool_status::keep_current(api, views.clone()));
    }
    let stop = interrupted()?;
    announce(&sockets[0].0, config.current().tls.is_some(), &web.telemetry_path, views.borrow().demo)?;

    let (stop_listening, stopping) = watch::channel(false);
    let (mut threads, mut reviews) = (Vec::new(), None);
    if let Some((certificate, socket)) = webhook_port {
        let reviewer = Reviewer::new(views.clone(), FailOn::harms(&webhook.deny_on), follower);
        let service = Arc::new(Webhook::new(reviewer, certificate, reviews.insert(Arc::<Reviews>::default()).clone()));
        tracing::info!("the webhook listens on {}", socket.local_addr()?);
        threads.push(on_own_thread("webhook", Listener { service, stopping: stopping.clone() }.serve(socket))?);
    }

    let deliveries = senders.iter().map(|sender| sender.delivery.clone()).collect();
    let scraper = Scraper::new(views.clone(), metrics.per_node(), deliveries, reviews);
    let answerer = ExporterAnswerer { flags: context.given_flags.clone(), cluster: pages.cluster.clone(), notes };
    let questions = Questions::new(views.clone(), Arc::new(answerer), web.enable_plan);
    let site = Site::new(views.clone(), pages, questions);
    let router = Arc::new(Router::new(Some(site), web.telemetry_path, Box::new(scraper), config));
    let serve_clients = async move {
        let mut tasks = JoinSet::new();
        notify::spawn(views, senders, alerting, &mut tasks);
        let listen = |(socket, probes_only)| {
            Listener { service: Arc::new(Port { router: router.clone(), probes_only }), stopping: stopping.clone() }
                .serve(socket)
        };
        supervise(&mut tasks, try_join_all(sockets.into_iter().map(listen))).await?.map(drop)
    };
    threads.push(on_own_thread("web", serve_clients)?);

    let serving = async {
        tokio::select! {
            () = stop => {}
            (ended, ..) = select_all(threads.iter_mut()) => return ended?.and(Err(anyhow!("a server has stopped"))),
        }
        tracing::info!("stopping");
        stop_listening.send_replace(true);
        try_join_all(threads).await?.into_iter().collect()
    };
    supervise(&mut tasks, serving).await?
}

fn on_own_thread(
    name: &str,
    work: impl Future<Output = Result<()>> + Send + 'static,
) -> Result<oneshot::Receiver<Result<()>>> {
    let (report_end, ended) = oneshot::channel();
    std::thread::Builder::new().name(name.into()).spawn(move || report_end.send(block_on(work)))?;
    Ok(ended)
}

/// Starts the watches and the engine.
fn follow_cluster(context: &Context, api: &Api, settings: Settings, tasks: &mut JoinSet<()>) -> Result<Views> {
    let mut cluster = Cluster::default();
    for template in context.source.pool_templates()?.items {
        cluster.put(template.object);
    }
    let (engine, views) = Engine::new(Mirror::new(cluster, Health::watching(api.timeout)), settings);
    let watches = api::spawn_watches(api, tasks);
    tasks.spawn(engine.run(watches, ClusterCopy::analyze));
    Ok(views)
}

/// Analyses a snapshot or the demo, which never change. Also returns the notes that arose from loading it.
async fn analyze_once(context: &Context, settings: Settings) -> Result<(Views, Vec<String>)> {
    let loaded = context.source.load(None).await?;
    let analysis = ClusterCopy::without_history(loaded.cluster, settings, loaded.now).analyze();
    let (_, views) = watch::channel(Arc::new(View::frozen(analysis, loaded.demo)));
    Ok((views, loaded.notes))
}

/// Runs `work`, unless one of the endless `tasks` ends first. Figures that look current and are not would be worse
/// than a restart.
async fn supervise<T>(tasks: &mut JoinSet<()>, work: impl Future<Output = T>) -> Result<T> {
    tokio::select! {
        Some(_) = tasks.join_next() => bail!("an internal task has ended, so the figures would freeze; exiting"),
        done = work => Ok(done),
    }
}

fn announce(listener: &TcpListener, tls: bool, metrics_path: &str, demo: bool) -> Result<()> {
    let address = listener.local_addr()?;
    let host =
        if address.ip().is_unspecified() { format!("localhost:{}", address.port()) } else { address.to_string() };
    let url = format!("http{}://{host}", if tls { "s" } else { "" });
    tracing::info!(demo, "listening on {address}");
    if demo {
        note(DEMO_NOTICE);
        note(&format!("  Status page  {url}/"));
        note(&format!("  Metrics      {url}{metrics_path}"));
        note("Ctrl-C stops it. For the terminal's view, run the same with: --demo report");
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_task_that_dies_ends_the_work() {
        let supervised = block_on(async {
            let mut tasks = JoinSet::new();
            tasks.spawn(std::future::pending());
            tasks.spawn(async { panic!("a watch has died") });
            supervise(&mut tasks, std::future::pending::<()>()).await
        });
        assert!(supervised.unwrap_err().to_string().contains("an internal task has ended"));
    }
}

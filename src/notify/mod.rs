//! Sends a Report's alerts to Alertmanager, with what a Prometheus rule cannot know: names and remedies.

mod ledger;
mod sender;

use std::{collections::BTreeMap, time::Duration};

pub use sender::{Credentials, Sender};
use tokio::{sync::watch, task::JoinSet, time::sleep};

use self::ledger::{Ledger, Pairs, Posted};
use crate::{
    analysis::{
        View,
        alerts::{Alert, AlertName},
        explain,
        remedies::{Remedy, RemedyKind},
    },
    metrics::daemonset_labels,
    model::*,
    source::now,
    terminal::DEMO_NOTICE,
    web::Feed,
};

pub struct Options {
    pub labels: Pairs,
    pub runbook_url: String,
    pub resend_interval: Duration,
    pub keep_firing: Duration,
    pub stale_hold: Duration,
}

/// Starts the tasks, none of which ever ends.
pub fn spawn(feed: Feed, senders: Vec<Sender>, options: Options, tasks: &mut JoinSet<()>) {
    if senders.is_empty() {
        return;
    }
    let (outbox, alerts) = watch::channel(Vec::new());
    for sender in senders {
        tasks.spawn(sender.run(alerts.clone(), options.resend_interval));
    }
    tasks.spawn(Notifier { feed, options, started: now(), advice: HashMap::default() }.run(outbox));
}

struct Notifier {
    feed: Feed,
    options: Options,
    started: Time,
    /// By DaemonSet, with when it was worked out.
    advice: HashMap<Key, (Time, Vec<Remedy>)>,
}

impl Notifier {
    async fn run(mut self, outbox: watch::Sender<Vec<Posted>>) {
        let mut ledger = Ledger::default();
        loop {
            let view = self.feed.view();
            let mut firing = BTreeMap::new();
            let stale = self.stale_alert(&view);
            for alert in view.report.iter().flat_map(|report| &report.alerts).filter(|alert| alert.firing).chain(&stale)
            {
                let annotations = self.annotations(alert, view.demo).await;
                firing.insert(self.labels(alert, view.demo), annotations);
            }
            ledger.update(firing, view.is_stale(), self.options.keep_firing, now());
            let posted = ledger.posted();
            outbox.send_if_modified(|sent| {
                // Changed annotations can wait for the next resend.
                let states = |all: &[Posted]| Vec::from_iter(all.iter().map(|it| (it.labels.clone(), it.ends_at)));
                states(&std::mem::replace(sent, posted)) != states(sent)
            });
            self.advice.retain(|_, (at, _)| now() < *at + self.options.resend_interval);
            sleep(Duration::from_secs(1)).await;
        }
    }

    fn stale_alert(&self, view: &View) -> Option<Alert> {
        let since = view.stale_since.or(view.is_stale().then_some(self.started))?;
        let problem = view.health.problem.as_deref().unwrap_or("the first lists are not complete");
        let text = format!("The cluster has not been seen since {since}, so silence means nothing: {problem}");
        let command = "kubectl get pods -A -l app.kubernetes.io/name=daemonset-exporter".into();
        (now() >= since + self.options.stale_hold).then(|| Alert::new(AlertName::ExporterStale, text, command, since))
    }

    fn labels(&self, alert: &Alert, demo: bool) -> Pairs {
        let own = [
            ("alertname", Some(alert.name.name())),
            ("severity", Some(alert.severity.name())),
            ("namespace", alert.daemonset.as_ref().map(|key| &*key.namespace)),
            ("daemonset", alert.daemonset.as_ref().map(|key| &*key.name)),
            ("reason", alert.reason.map(|reason| reason.name())),
            ("nodepool", alert.nodepool.as_deref()),
            ("demo", demo.then_some("true")),
        ];
        let mut labels = self.options.labels.clone();
        labels.extend(daemonset_labels(&alert.labels).into_iter().map(|(name, value)| (name, value.to_string())));
        labels.extend(own.into_iter().filter_map(|(name, value)| Some((name.into(), value?.into()))));
        labels
    }

    async fn annotations(&mut self, alert: &Alert, demo: bool) -> Pairs {
        let remedies = self.remedies(alert).await;
        let patch = remedies.iter().find(|remedy| remedy.kind != RemedyKind::Advice);
        let demo = if demo { format!(" {DEMO_NOTICE}") } else { String::new() };
        let annotations = [
            ("summary", alert.name.summary().into()),
            ("description", format!("{}{demo} Run: {}", alert.description, alert.command)),
            ("runbook_url", format!("{}#{}", self.options.runbook_url, alert.name.name().to_lowercase())),
            ("nodes", all_of(&alert.nodes)),
            ("victims", all_of(&alert.victims)),
            ("remedy", remedies.iter().map(|remedy| &*remedy.summary).collect::<Vec<_>>().join(" ")),
            ("remedy_command", patch.and_then(|remedy| remedy.command.clone()).unwrap_or_default()),
            ("remedy_victims", some_of(patch.iter().flat_map(|remedy| &remedy.victims), 10)),
        ];
        annotations.into_iter().filter(|(_, text)| !text.is_empty()).map(|(name, text)| (name.into(), text)).collect()
    }

    async fn remedies(&mut self, alert: &Alert) -> Vec<Remedy> {
        let about_fit = alert.reason.is_some_and(|it| it.blocks() || it.is_lack_of_room())
            || alert.name == AlertName::RolloutStalled;
        let Some(key) = alert.daemonset.as_ref().filter(|_| about_fit) else { return vec![] };
        if !self.advice.contains_key(key) {
            let asked = key.clone();
            let answer = self.feed.ask(move |survey| explain::daemonset(survey, &asked).map(|it| it.remedies)).await;
            self.advice.insert(key.clone(), (now(), answer.flatten().unwrap_or_default()));
        }
        self.advice[key].1.clone()
    }
}

//! Decides what the senders post. An alert leaves at once, and its remedies follow when they have been worked out.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use tokio::{sync::watch, task::JoinSet, time::sleep};

use super::{
    ledger::{Ledger, Posted},
    message::{self, NotifyOptions},
    sender::Sender,
};
use crate::{
    engine::{View, Views},
    model::*,
    report::{Alert, AlertName, RemedySearch},
    simulate::remedies::{self, Remedies},
    source::now,
};

/// How often to look again without a new View, since time alone can end an alert or make the View stale.
const TICK: Duration = Duration::from_secs(1);

/// Starts the tasks, none of which ever ends.
pub fn spawn(views: Views, senders: Vec<Sender>, options: NotifyOptions, tasks: &mut JoinSet<()>) {
    if senders.is_empty() {
        return;
    }
    let (outbox, alerts) = watch::channel(Vec::new());
    for sender in senders {
        tasks.spawn(sender.run(alerts.clone(), options.resend_interval));
    }
    tasks.spawn(Notifier::new(options, outbox).run(views, find_remedies));
}

fn find_remedies(view: &View, daemonset: &Key) -> Remedies {
    view.inputs().map(|inputs| remedies::for_daemonset(&inputs, daemonset)).unwrap_or_default()
}

struct Notifier {
    options: NotifyOptions,
    started: Time,
    /// Since when some object has been undecodable.
    incomplete_since: Option<Time>,
    ledger: Ledger,
    outbox: watch::Sender<Vec<Posted>>,
    /// The remedies of each DaemonSet that has a firing alert, and the time at which they were worked out.
    remedies: HashMap<Key, (Time, Remedies)>,
}

impl Notifier {
    fn new(options: NotifyOptions, outbox: watch::Sender<Vec<Posted>>) -> Notifier {
        Notifier {
            options,
            started: now(),
            incomplete_since: None,
            ledger: Ledger::default(),
            outbox,
            remedies: HashMap::default(),
        }
    }

    async fn run(mut self, mut views: Views, find: impl Fn(&View, &Key) -> Remedies + Clone + Send + 'static) {
        let mut search = JoinSet::new();
        loop {
            let view: Arc<View> = views.borrow_and_update().clone();
            self.post(&view, now());
            if search.is_empty()
                && let Some(daemonset) = self.most_in_need_of_remedies(&view, now())
            {
                let find = find.clone();
                search.spawn_blocking(move || (find(&view, &daemonset), daemonset));
            }
            tokio::select! {
                Ok(()) = views.changed() => {}
                Some(found) = search.join_next() => {
                    let (remedies, daemonset) = found.expect("a search for remedies does not panic");
                    self.remedies.insert(daemonset, (now(), remedies));
                }
                () = sleep(TICK) => {}
            }
        }
    }

    fn post(&mut self, view: &View, now: Time) {
        let wanted: HashSet<&Key> = firing(view).filter_map(daemonset_to_remedy).collect();
        self.remedies.retain(|daemonset, _| wanted.contains(daemonset));

        let mut messages = BTreeMap::new();
        let about_ourselves = [self.stale_alert(view, now), self.incomplete_alert(view, now)];
        for alert in firing(view).chain(about_ourselves.iter().flatten()) {
            let known = daemonset_to_remedy(alert).and_then(|daemonset| self.remedies.get(daemonset));
            let remedies = known.map(|(_, remedies)| remedies.for_alert(alert)).unwrap_or_default();
            let annotations = message::annotations(alert, &remedies, &self.options, view.demo);
            messages.insert(message::labels(alert, &self.options, view.demo), annotations);
        }
        self.ledger.update(messages, view.is_stale(now), self.options.keep_firing, now);

        let posted = self.ledger.posted();
        self.outbox.send_if_modified(|sent| {
            let is_news = sent.len() != posted.len() || sent.iter().zip(&posted).any(|(old, new)| is_news(old, new));
            *sent = posted;
            is_news
        });
    }

    /// The worst alert's DaemonSet that has no remedies yet, or else one whose remedies are a resend interval old.
    fn most_in_need_of_remedies(&self, view: &View, now: Time) -> Option<Key> {
        let found_at = |daemonset: &Key| self.remedies.get(daemonset).map(|(at, _)| *at);
        let oldest = firing(view).filter_map(daemonset_to_remedy).min_by_key(|daemonset| found_at(daemonset))?;
        let are_fresh = found_at(oldest).is_some_and(|at| now < at + self.options.resend_interval);
        if are_fresh { None } else { Some(oldest.clone()) }
    }

    fn stale_alert(&self, view: &View, now: Time) -> Option<Alert> {
        let since = if view.analysis.is_none() { self.started } else { view.stale_since(now)? };
        if now < since + self.options.stale_hold {
            return None;
        }
        let text = format!(
            "The exporter has not seen the cluster since {since}, so it cannot warn of anything new: {}",
            view.problem()
        );
        Some(Alert::new(AlertName::ExporterStale, text, since))
    }

    fn incomplete_alert(&mut self, view: &View, now: Time) -> Option<Alert> {
        let objects = view.report().map_or(0, |report| report.unreadable_objects());
        if objects == 0 {
            self.incomplete_since = None;
            return None;
        }
        let since = *self.incomplete_since.get_or_insert(now);
        if now < since + self.options.stale_hold {
            return None;
        }
        let text = format!(
            "The exporter cannot decode {}, so it withholds the figures that may be wrong.",
            count(objects, "object")
        );
        Some(Alert::new(AlertName::ExporterIncomplete, text, since))
    }
}

fn firing(view: &View) -> impl Iterator<Item = &Alert> {
    view.report().into_iter().flat_map(|report| &report.alerts).filter(|alert| alert.firing)
}

fn daemonset_to_remedy(alert: &Alert) -> Option<&Key> {
    alert.daemonset.as_ref().filter(|_| alert.remedy_search() != RemedySearch::Nothing)
}

/// Whether the change is sent at once. Changed figures wait for the next resend. A first remedy does not, so that it
/// arrives before Alertmanager notifies anybody.
fn is_news(old: &Posted, new: &Posted) -> bool {
    let has_remedy = |alert: &Posted| alert.annotations.contains_key("remedy");
    old.labels != new.labels || old.ends_at != new.ends_at || (has_remedy(new) && !has_remedy(old))
}

#[cfg(test)]
mod tests {
    use std::sync::Mutex;

    use super::*;
    use crate::{engine::ClusterCopy, testing::*};

    #[tokio::test]
    async fn an_alert_is_posted_before_its_remedies_are_known_and_again_with_them() {
        let agent = daemonset("agent", "cpu=2");
        let cluster = cluster([node("a"), pod("web", "a", "cpu=3"), pending(&agent, "a"), agent]);
        let copy = ClusterCopy::without_history(cluster, settings(), NOW);
        let (_engine, views) = watch::channel(Arc::new(View::frozen(copy.analyze(), false)));
        let hour = Duration::from_secs(3600);
        let options = NotifyOptions {
            labels: BTreeMap::new(),
            runbook_url: String::new(),
            resend_interval: hour,
            keep_firing: hour,
            stale_hold: hour,
        };
        let (outbox, mut posted) = watch::channel(Vec::new());
        let (release, released) = std::sync::mpsc::channel();
        let released = Arc::new(Mutex::new(released));
        tokio::spawn(Notifier::new(options, outbox).run(views, move |view, daemonset| {
            released.lock().unwrap().recv().ok();
            find_remedies(view, daemonset)
        }));

        let mut next_post = async || {
            tokio::time::timeout(Duration::from_secs(60), posted.changed()).await.expect("a post").unwrap();
            posted.borrow_and_update()[0].clone()
        };
        let first = next_post().await;
        assert_eq!((&*first.labels["severity"], first.annotations.get("remedy")), ("critical", None));
        release.send(()).unwrap();
        let second = next_post().await;
        assert_eq!((&second.labels, second.starts_at), (&first.labels, first.starts_at));
        assert!(second.annotations["remedy_command"].starts_with("kubectl -n default patch daemonset agent"));
    }
}

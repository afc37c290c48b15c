//! Keeps the mirror current, has it analysed when something has changed or a timer is due, and publishes the result.

use std::{sync::Arc, time::Duration};

use tokio::{
    sync::watch,
    task::JoinSet,
    time::{Instant, sleep_until},
};

use super::{
    analysis::{Analysis, ClusterCopy},
    batching,
    mirror::Mirror,
    view::{LONGEST_LAG, View, Views},
};
use crate::{
    model::*,
    predict::Settings,
    source::{api::Watches, now},
};

/// The bounds on the time from the start of one analysis to the start of the next. Within them, the gap is 30 times the
/// duration of the analysis, which uses a thirtieth of a core: 40 ms gives 1.2 s.
const SHORTEST_GAP: Duration = Duration::from_secs(1);
const LONGEST_GAP: Duration = Duration::from_millis(1500);

/// How often the engine republishes the View to show that it is alive, and expires old history.
const HEARTBEAT: Duration = Duration::from_secs(1);

pub struct Engine {
    mirror: Mirror,
    settings: Arc<Settings>,
    view: View,
    views: watch::Sender<Arc<View>>,
    /// Since when no analysis could begin, because we cannot see the cluster. That time is left out of the history's
    /// timers, such as how long a node has had no pod.
    blind_since: Option<Time>,
    next_analysis: Instant,
    next_heartbeat: Instant,
}

impl Engine {
    pub fn new(mirror: Mirror, settings: Settings) -> (Engine, Views) {
        let view = View { health: mirror.health.clone(), ..View::default() };
        let (views, receiver) = watch::channel(Arc::new(view.clone()));
        let (settings, now) = (Arc::new(settings), Instant::now());
        let engine =
            Engine { mirror, settings, view, views, blind_since: None, next_analysis: now, next_heartbeat: now };
        (engine, receiver)
    }

    /// Never ends. `analyze` is [`ClusterCopy::analyze`], except in tests.
    pub async fn run(
        mut self,
        mut watches: Watches,
        analyze: impl Fn(ClusterCopy) -> Analysis + Clone + Send + 'static,
    ) {
        let mut running = JoinSet::new();
        loop {
            self.check(now());
            let mut wake = self.next_heartbeat;
            if running.is_empty() && self.wants_analysis(now()) {
                if Instant::now() < self.next_analysis {
                    wake = wake.min(self.next_analysis);
                } else {
                    let (copy, analyze) = (self.begin_analysis(now()), analyze.clone());
                    running.spawn_blocking(move || analyze(copy));
                }
            }
            let (mut event, mut finished) = (None, None);
            tokio::select! {
                Some(received) = watches.events.recv() => event = Some(received),
                Some(done) = running.join_next() => finished = Some(done.expect("an analysis does not panic")),
                () = sleep_until(wake) => {}
            }
            if self.was_paused(now()) {
                self.distrust_watches(now());
                watches.reconnect();
            }
            if let Some(event) = event {
                self.take(event, now());
            }
            if let Some(analysis) = finished {
                self.finish_analysis(analysis, now());
            }
        }
    }

    /// Whether the process has been stopped, frozen or suspended, so that many heartbeats were missed.
    fn was_paused(&self, now: Time) -> bool {
        self.view.analysis.is_some() && now - self.view.checked_at > LONGEST_LAG
    }

    /// Marks the data as stale after a pause. The connections may have died meanwhile, and a dead connection looks just
    /// like a quiet cluster.
    fn distrust_watches(&mut self, now: Time) {
        let since = self.view.checked_at;
        tracing::warn!(
            "the process stood still for {}; the figures are stale until it has caught up",
            age(now - since)
        );
        self.mirror.health.fall_behind(since);
        self.blind_since.get_or_insert(since);
        self.view.blind_since.get_or_insert(since);
        self.publish(now, true);
    }

    fn take(&mut self, event: Event, now: Time) {
        if matches!(event, Event::Change(_)) {
            batching::note_event();
        }
        self.mirror.take(event, now);
    }

    /// Updates the published View with the health of the watches, and with the oldest change that the Report lacks.
    fn check(&mut self, now: Time) {
        let mut is_news = false;
        if self.view.analysis.is_some() && self.blind_since.is_none() && self.mirror.health.is_blind(now) {
            tracing::warn!("the figures are stale until the cluster can be seen again");
            self.blind_since = Some(now);
            self.view.blind_since.get_or_insert(now);
            is_news = true;
        }
        if self.view.health != self.mirror.health {
            self.view.health = self.mirror.health.clone();
            is_news = true;
        }
        let has_first_unreported_change = self.view.unreported_since.is_none() && self.mirror.changed_since.is_some();
        if has_first_unreported_change {
            self.view.unreported_since = self.mirror.changed_since;
        }
        let is_heartbeat = Instant::now() >= self.next_heartbeat;
        if is_heartbeat {
            self.next_heartbeat = Instant::now() + HEARTBEAT;
            self.mirror.expire_history(self.settings.thresholds.preemption_window, now);
        }
        if is_news || has_first_unreported_change || is_heartbeat {
            self.publish(now, is_news);
        }
    }

    /// Publishes the View. Readers always get the latest one, but those waiting for a change are woken only if
    /// `is_news` is set.
    fn publish(&mut self, now: Time, is_news: bool) {
        self.view.checked_at = now;
        self.views.send_if_modified(|published| {
            *published = Arc::new(self.view.clone());
            is_news
        });
    }

    fn wants_analysis(&self, now: Time) -> bool {
        let is_due = self.view.report().and_then(|report| report.due).is_some_and(|due| due <= now);
        let is_outdated =
            self.view.analysis.is_none() || self.mirror.changed_since.is_some() || self.blind_since.is_some();
        (is_due || is_outdated) && self.mirror.health.is_loaded() && !self.mirror.health.is_blind(now)
    }

    fn begin_analysis(&mut self, now: Time) -> ClusterCopy {
        if let Some(since) = self.blind_since.take() {
            self.mirror.history.skip(now - since);
        }
        self.mirror.changed_since = None;
        self.next_analysis = Instant::now();
        ClusterCopy {
            cluster: self.mirror.cluster().clone(),
            history: self.mirror.history.clone(),
            settings: self.settings.clone(),
            taken_at: now,
            previous: self.view.report().cloned(),
        }
    }

    fn finish_analysis(&mut self, analysis: Analysis, now: Time) {
        self.log_news(&analysis);
        self.mirror.history.remember(analysis.memory.clone());
        self.next_analysis += (analysis.took * 30).clamp(SHORTEST_GAP, LONGEST_GAP);
        // The View stays stale until the new Report is in place. Otherwise readers would measure the old Report's
        // timers against the present time, and so count the outage.
        self.view.blind_since = self.blind_since;
        self.view.unreported_since = self.mirror.changed_since;
        self.view.analysis = Some(Arc::new(analysis));
        self.publish(now, true);
    }

    fn log_news(&self, analysis: &Analysis) {
        let (report, previous) = (&analysis.report, self.view.report());
        if report.unreadable_objects() > previous.map_or(0, |previous| previous.unreadable_objects())
            && let Some(Unreadable { kind, key, error, .. }) = analysis.cluster().all_unreadable().next()
        {
            let objects = count(report.unreadable_objects(), "object");
            tracing::warn!("{objects} cannot be read, such as {kind} {key}: {error}");
        }
        if previous.is_none() {
            let (nodes, daemonsets) = (count(report.nodes.len(), "node"), count(report.daemonsets.len(), "DaemonSet"));
            tracing::info!("ready, with {nodes} and {daemonsets}");
        } else if self.view.blind_since.is_some() && self.blind_since.is_none() {
            tracing::info!("the figures are current again");
        }
    }
}

#[cfg(test)]
mod tests;

//! Keeps the mirror current, analyses it when something has changed or a timer is due, and publishes the result.

use std::{sync::Arc, time::Duration};

use tokio::{
    sync::{mpsc, watch},
    time::{Instant, sleep_until},
};

use super::nap;
use crate::{
    analysis::{Settings, Survey, View, analyze},
    history::Mirror,
    model::*,
    source::now,
    web::{Feed, Question},
};

/// Between these bounds, analyses are spaced to take a thirtieth of a core.
const SHORTEST_GAP: Duration = Duration::from_secs(1);
const LONGEST_GAP: Duration = Duration::from_millis(1600);

pub struct Engine {
    mirror: Mirror,
    settings: Settings,
    /// The present of a snapshot or the demo.
    frozen_at: Option<Time>,
    view: View,
    views: watch::Sender<Arc<View>>,
    questions: mpsc::Receiver<Question>,
    next_analysis: Instant,
    next_question: Instant,
}

impl Engine {
    pub fn new(mirror: Mirror, settings: Settings, frozen_at: Option<Time>, demo: bool) -> (Engine, Feed) {
        let view = View { demo, frozen: frozen_at.is_some(), health: mirror.health.clone(), ..View::default() };
        let ((views, receiver), (asker, questions)) = (watch::channel(view.clone().into()), mpsc::channel(8));
        let (next_analysis, next_question) = (Instant::now(), Instant::now());
        let mut engine = Engine { mirror, settings, frozen_at, view, views, questions, next_analysis, next_question };
        engine.refresh();
        (engine, Feed { views: receiver, questions: asker })
    }

    /// Never ends.
    pub async fn run(mut self, mut events: mpsc::Receiver<Event>) {
        loop {
            let may_answer = self.next_question <= Instant::now();
            let wake = self.refresh().into_iter().chain((!may_answer).then_some(self.next_question)).min();
            tokio::select! {
                Some(event) = events.recv() => self.take(event),
                Some(question) = self.questions.recv(), if may_answer => self.answer(question),
                () = sleep_until(wake.unwrap_or_else(|| Instant::now() + Duration::from_secs(3600))) => {}
            }
        }
    }

    fn take(&mut self, event: Event) {
        if matches!(event, Event::Change(_)) {
            nap::when_idle();
        }
        self.mirror.take(event, now());
    }

    fn answer(&mut self, question: Question) {
        let (began, present) = (Instant::now(), self.view.as_of(now()).unwrap_or_else(now));
        question(&Survey::new(&self.mirror.cluster, &self.mirror.history, &self.settings, present));
        // However many pages are asked for, the watches keep most of the time.
        self.next_question = Instant::now() + began.elapsed() * 2;
    }

    /// Does what is due, and says when to look again.
    fn refresh(&mut self) -> Option<Instant> {
        let present = self.frozen_at.unwrap_or_else(now);
        let stale_from = self.mirror.health.stale_from();
        let mut changed = self.note_staleness(stale_from.is_some_and(|from| from <= present), present);
        if self.view.health != self.mirror.health {
            (self.view.health, changed) = (self.mirror.health.clone(), true);
        }
        let due = self.view.report.as_ref().and_then(|report| report.due).filter(|_| self.frozen_at.is_none());
        let sighted = self.mirror.health.is_loaded() && stale_from.is_none_or(|from| present < from);
        let wanted = sighted && (self.mirror.dirty || due.is_some_and(|due| due <= present));
        let analyse = wanted && self.next_analysis <= Instant::now();
        if analyse {
            self.analyse(present);
        }
        if changed || analyse {
            self.views.send_replace(self.view.clone().into());
        }
        let timers = [due, stale_from].into_iter().flatten().filter(|time| *time > present);
        timers.map(|time| Instant::now() + (time - present)).chain(wanted.then_some(self.next_analysis)).min()
    }

    /// Says whether that is news.
    fn note_staleness(&mut self, stale: bool, present: Time) -> bool {
        match (self.view.stale_since, stale && self.view.report.is_some()) {
            (None, true) => {
                tracing::warn!("the figures are stale until the cluster can be seen again");
                self.view.stale_since = Some(present);
            }
            (Some(since), false) => {
                tracing::info!("the figures are current again");
                self.mirror.history.skip(present - since);
                // The old Report's timers must not be seen together with the new time.
                (self.view.stale_since, self.mirror.dirty, self.next_analysis) = (None, true, Instant::now());
            }
            _ => return false,
        }
        true
    }

    fn analyse(&mut self, present: Time) {
        let (began, Mirror { cluster, history, dirty, .. }) = (Instant::now(), &mut self.mirror);
        let (report, carried) = analyze(&Survey::new(cluster, history, &self.settings, present));
        history.advance(cluster, carried, present);
        *dirty = false;
        let skipped = |report: &crate::analysis::Report| report.skipped_objects.values().sum::<usize>();
        if let Some(it) = cluster
            .unreadable
            .values()
            .next()
            .filter(|_| skipped(&report) > self.view.report.as_deref().map_or(0, skipped))
        {
            tracing::warn!(
                "{} cannot be read, such as {} {}: {}",
                count(skipped(&report), "object"),
                it.kind,
                it.key,
                it.error
            );
        }
        if self.view.report.is_none() {
            tracing::info!(
                "ready, with {} and {}",
                count(report.nodes.len(), "node"),
                count(report.daemonsets.len(), "DaemonSet")
            );
        }
        (self.view.report, self.view.analysed_at, self.view.analysis_took) =
            (Some(report.into()), now(), began.elapsed());
        self.next_analysis = began + (began.elapsed() * 30).clamp(SHORTEST_GAP, LONGEST_GAP);
    }
}

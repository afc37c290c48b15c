//! Tests when the engine analyses, and when its View counts as stale.

use std::sync::Mutex;

use serde_json::Value;
use tokio::sync::mpsc;

use super::*;
use crate::{engine::Health, testing::*};

fn engine(objects: impl IntoIterator<Item = Value>) -> (Engine, Views) {
    Engine::new(Mirror::new(cluster(objects), Health::default()), settings())
}

fn put(object: Value) -> Event {
    Event::Change(Change::Put(decoded(object)))
}

fn after(seconds: u64) -> Time {
    NOW + Duration::from_secs(seconds)
}

impl Engine {
    fn analyze_at(&mut self, now: Time) {
        assert!(self.wants_analysis(now));
        let analysis = self.begin_analysis(now).analyze();
        self.finish_analysis(analysis, now);
    }

    fn heartbeat_at(&mut self, now: Time) {
        self.next_heartbeat = Instant::now();
        self.check(now);
    }
}

#[tokio::test]
async fn events_are_taken_while_an_analysis_runs_and_the_next_report_has_them_all() {
    let (engine, mut views) = engine([node("first")]);
    let (events, receiver) = mpsc::channel(1);
    let (began, mut beginnings) = mpsc::unbounded_channel();
    let (release, released) = std::sync::mpsc::channel();
    let released = Arc::new(Mutex::new(released));
    tokio::spawn(engine.run(Watches::of(receiver), move |copy| {
        began.send(()).ok();
        released.lock().unwrap().recv().ok();
        copy.analyze()
    }));
    let scenario = async move {
        beginnings.recv().await;
        // The channel holds one event, so this ends only if the engine keeps taking them.
        for number in 0..50 {
            events.send(put(node(&format!("node-{number}")))).await.unwrap();
        }
        let _room_for_another = events.reserve().await.unwrap();
        let mut nodes_in_next_report = async |than: usize| {
            release.send(()).unwrap();
            let nodes = |view: &Arc<View>| view.report().map_or(0, |report| report.nodes.len());
            nodes(&views.wait_for(|view| nodes(view) > than).await.unwrap())
        };
        assert_eq!(nodes_in_next_report(0).await, 1);
        assert_eq!(nodes_in_next_report(1).await, 51);
    };
    tokio::time::timeout(Duration::from_secs(60), scenario).await.expect("the engine does not wait for the analysis");
}

#[test]
fn a_report_holds_up_to_the_first_change_that_it_lacks_and_is_stale_once_that_is_long_ago() {
    let (mut engine, views) = engine([node("a")]);
    engine.analyze_at(NOW);
    engine.heartbeat_at(after(100));
    assert_eq!((views.borrow().as_of(), views.borrow().is_stale(after(100))), (Some(after(100)), false));

    engine.take(put(node("b")), after(101));
    engine.check(after(101));
    let slow = engine.begin_analysis(after(101));
    engine.take(put(node("c")), after(102));
    let late = after(102) + LONGEST_LAG;
    engine.heartbeat_at(late);
    assert_eq!((views.borrow().as_of(), views.borrow().stale_since(late)), (Some(after(101)), Some(after(101))));

    engine.finish_analysis(slow.analyze(), late);
    assert_eq!(views.borrow().as_of(), Some(after(102)));
    engine.analyze_at(late);
    assert_eq!((views.borrow().as_of(), views.borrow().is_stale(late)), (Some(late), false));
}

#[test]
fn a_report_holds_only_until_one_of_its_timers_runs_out() {
    let (mut engine, views) = engine([node("a").created(0)]);
    engine.analyze_at(NOW);
    assert!(!engine.wants_analysis(after(299)));
    engine.heartbeat_at(after(400));
    assert_eq!((views.borrow().as_of(), views.borrow().is_stale(after(400))), (Some(after(300)), true));
    assert!(engine.wants_analysis(after(400)));
}

#[test]
fn a_view_whose_engine_has_stopped_goes_stale_by_itself() {
    let (mut engine, views) = engine([node("a")]);
    engine.analyze_at(NOW);
    assert_eq!(views.borrow().stale_since(after(60)), Some(NOW));
}

#[test]
fn timers_stand_still_while_the_cluster_cannot_be_seen_and_old_starts_still_expire() {
    let agent = daemonset("agent", "");
    let (mut engine, views) = engine([node("a"), agent.clone()]);
    engine.take(put(pending(&agent, "a").created(0)), NOW);
    engine.analyze_at(NOW);
    engine.take(Event::Unreachable("down".into()), after(10));
    engine.heartbeat_at(after(10));
    assert_eq!(engine.mirror.history.starts.held(), 1);
    engine.heartbeat_at(after(1000));
    assert_eq!(engine.mirror.history.starts.held(), 0);
    assert!(!engine.wants_analysis(after(1000)));

    engine.take(Event::Reachable(None), after(1010));
    engine.check(after(1010));
    assert_eq!(views.borrow().stale_since(after(1010)), Some(after(10)));
    engine.analyze_at(after(1010));
    let view = views.borrow();
    assert_eq!((view.report().unwrap().alerts[0].since, view.is_stale(after(1010))), (after(1000), false));
}

#[test]
fn a_pause_is_stale_until_every_watch_has_caught_up_and_is_no_uncovered_time() {
    let agent = daemonset("agent", "");
    let mut mirror = Mirror::new(
        cluster([node("a"), pending(&agent, "a").created(0), agent]),
        Health::watching(Duration::from_secs(30)),
    );
    for kind in Kind::ALL {
        mirror.health.observe(&Event::Listed(*kind), NOW);
    }
    let (mut engine, views) = Engine::new(mirror, settings());
    engine.analyze_at(NOW);
    assert_eq!((engine.was_paused(after(2)), engine.was_paused(after(1000))), (false, true));

    engine.distrust_watches(after(1000));
    engine.heartbeat_at(after(1000));
    assert_eq!((views.borrow().stale_since(after(1000)), engine.wants_analysis(after(1000))), (Some(NOW), false));
    for kind in Kind::ALL {
        engine.take(Event::Synced(*kind), after(1001));
    }
    engine.analyze_at(after(1001));
    let view = views.borrow();
    assert_eq!((view.report().unwrap().alerts[0].since, view.is_stale(after(1001))), (after(1001), false));
}

//! Tests of watches: throttling, relists and reconnects.

use std::time::Duration;

use serde_json::json;
use tokio::{task::JoinSet, time::timeout};

use super::mock::{Mock, json_list, lines, protobuf_list, protobuf_reply, reply};
use crate::{
    model::*,
    source::api::watches::{Watches, spawn_consistent_watches, spawn_watches},
};

/// Collects events until each of `kinds` has sent `Event::Synced`.
async fn until_synced(watches: &mut Watches, kinds: &[Kind]) -> Vec<Event> {
    let (mut waiting, mut events) = (kinds.to_vec(), Vec::new());
    let all_synced = async {
        while !waiting.is_empty() {
            let event = watches.events.recv().await.unwrap();
            waiting.retain(|kind| !matches!(event, Event::Synced(synced) if synced == *kind));
            events.push(event);
        }
    };
    timeout(Duration::from_secs(60), all_synced).await.expect("every kind to be synced");
    events
}

fn pod_lists(events: &[Event]) -> usize {
    events.iter().filter(|event| matches!(event, Event::Listing(Kind::Pod))).count()
}

#[tokio::test]
async fn throttling_of_a_page_or_of_the_probe_is_no_outage() {
    let mock = Mock::start(|request| match (&*request.target, request.repeats) {
        ("/api/v1/pods?limit=500", _) => Some(json_list(&["a"], "7", "2")),
        ("/api/v1/pods?limit=500&continue=2", 0 | 1) | ("/version", _) => Some(reply(429, &json!({}))),
        _ => None,
    });
    let (mock, mut tasks) = (mock.await, JoinSet::new());
    let events = until_synced(&mut spawn_watches(&mock.api(), &mut tasks), Kind::ALL).await;
    assert_eq!(pod_lists(&events), 1);
    assert!(!events.iter().any(|event| matches!(event, Event::Unreachable(_) | Event::Failed(..))), "{events:?}");
}

#[tokio::test]
async fn a_relist_asks_for_nothing_older_than_the_last_event() {
    let mock = Mock::start(|request| match request.pod_query()? {
        "limit=500" => Some(protobuf_reply(protobuf_list(&["a"], "20", "2"))),
        query if query.ends_with("Than&resourceVersion=0") => Some(protobuf_reply(protobuf_list(&["a"], "7", ""))),
        query if query.ends_with("Than&resourceVersion=9") => Some(protobuf_reply(protobuf_list(&["b"], "12", ""))),
        query if query.ends_with("resourceVersion=7") => {
            let bookmark = json!({"type": "BOOKMARK", "object": {"metadata": {"resourceVersion": "9"}}});
            let expiry = json!({"type": "ERROR", "object": {"code": 410}});
            Some(lines(&[bookmark, expiry]))
        }
        _ => None,
    });
    let (mock, mut tasks) = (mock.await, JoinSet::new());
    let mut watches = spawn_watches(&mock.api(), &mut tasks);
    let mut lists = 0;
    while lists < 2 {
        lists += pod_lists(&until_synced(&mut watches, &[Kind::Pod]).await);
    }
    let queries = mock.pod_queries();
    let versions: Vec<_> = queries.iter().filter_map(|query| Some(query.split_once("resourceVersion=")?.1)).collect();
    // The first list asks for 0 and its watch for 7. The relist asks for the bookmark's 9, and its watch for 12.
    assert_eq!(versions, ["0", "7", "9", "12"]);
}

#[tokio::test]
async fn a_command_that_writes_takes_no_pods_from_a_lagging_cache() {
    let mock = Mock::start(|request| match request.pod_query()? {
        "limit=500" => Some(protobuf_reply(protobuf_list(&["new"], "20", "2"))),
        query if query.ends_with("Than&resourceVersion=0") => Some(protobuf_reply(protobuf_list(&["old"], "7", ""))),
        query if query.ends_with("Than&resourceVersion=20") => Some(protobuf_reply(protobuf_list(&["new"], "20", ""))),
        _ => None,
    });
    let (mock, mut tasks) = (mock.await, JoinSet::new());
    let mut names = Vec::new();
    for event in until_synced(&mut spawn_consistent_watches(&mock.api(), &mut tasks), &[Kind::Pod]).await {
        if let Event::Page(Kind::Pod, pods) = event {
            names.extend(pods.iter().map(|pod| pod.identity().1.name));
        }
    }
    assert_eq!(names, ["new"]);
}

#[tokio::test]
async fn reconnecting_resumes_every_watch_and_confirms_it() {
    let (mock, mut tasks) = (Mock::start(|_| None).await, JoinSet::new());
    let mut watches = spawn_watches(&mock.api(), &mut tasks);
    until_synced(&mut watches, Kind::ALL).await;
    watches.reconnect();
    let events = until_synced(&mut watches, Kind::ALL).await;
    assert!(events.iter().all(|event| matches!(event, Event::Synced(_))), "{events:?}");
    let is_watch = |query: &&String| query.starts_with("watch=true") && query.ends_with("resourceVersion=7");
    assert_eq!(mock.pod_queries().iter().filter(is_watch).count(), 2);
}

//! Tests of lists: paging, streaming from the watch cache, and falling back from one to the other.

use serde_json::json;

use super::mock::{Mock, Reply, json_list, protobuf_list, protobuf_reply, reply};
use crate::{
    model::Kind,
    source::{
        api::load::{list_all, load},
        decode::Encoded,
    },
};

const FIRST: &str = "limit=500";
const SECOND: &str = "limit=500&continue=2";
const CACHED: &str = "resourceVersionMatch=NotOlderThan&resourceVersion=7";

async fn loaded_pods(mock: &Mock) -> Vec<String> {
    let loaded = load(&mock.api(), &|_, _| {}).await.unwrap();
    let mut names: Vec<_> = loaded.cluster.keys(Kind::Pod).map(|key| key.to_string()).collect();
    names.sort();
    names
}

/// A server that lists the pods `a` and `b` on two pages, and answers a list from the watch cache with `cached`.
async fn protobuf_server(cached: fn() -> Reply) -> Mock {
    Mock::start(move |request| match request.pod_query()? {
        FIRST => Some(protobuf_reply(protobuf_list(&["a"], "7", "2"))),
        SECOND => Some(protobuf_reply(protobuf_list(&["b"], "7", ""))),
        _ => Some(cached()),
    })
    .await
}

#[tokio::test]
async fn json_is_read_in_pages_and_a_failed_page_is_asked_for_again() {
    let mock = Mock::start(|request| match (request.pod_query(), request.repeats) {
        (Some(FIRST), _) => Some(json_list(&["a"], "7", "2")),
        (Some(_), 1) => Some(reply(503, &json!({}))),
        (Some(_), 2) => Some(json_list(&["b"], "7", "")),
        // Throttle the first attempt at the second page, at every other kind, and at `/version`.
        (_, 0) => Some(reply(429, &json!({}))),
        _ => None,
    });
    let mock = mock.await;
    assert_eq!(loaded_pods(&mock).await, ["a", "b"]);
    assert_eq!(mock.pod_queries(), [FIRST, SECOND, SECOND, SECOND]);
}

#[tokio::test]
async fn protobuf_is_read_from_a_cache_that_is_as_new_as_the_first_page() {
    let mock = protobuf_server(|| protobuf_reply(protobuf_list(&["b", "c"], "9", ""))).await;
    assert_eq!(loaded_pods(&mock).await, ["b", "c"]);
    assert_eq!(mock.pod_queries(), [FIRST, CACHED]);
}

#[tokio::test]
async fn pages_take_over_from_a_cache_that_lags_or_speaks_json() {
    let lagging = || reply(504, &json!({"details": {"causes": [{"reason": "ResourceVersionTooLarge"}]}}));
    for cached in [lagging, || json_list(&["c"], "9", "")] {
        let mock = protobuf_server(cached).await;
        assert_eq!(loaded_pods(&mock).await, ["a", "b"]);
        assert_eq!(mock.pod_queries(), [FIRST, CACHED, SECOND]);
    }
}

#[tokio::test]
async fn a_stream_that_breaks_off_leaves_nothing_behind() {
    let cut_short = || {
        let mut body = protobuf_list(&["deleted-since"; 500], "9", "");
        body.truncate(body.len() - 100);
        protobuf_reply(body)
    };
    let mock = protobuf_server(cut_short).await;
    assert_eq!(loaded_pods(&mock).await, ["a", "b"]);
    assert_eq!(mock.pod_queries(), [FIRST, CACHED, FIRST, SECOND]);
}

#[tokio::test]
async fn a_snapshot_is_read_in_pages_since_it_cannot_start_over() {
    let mock = protobuf_server(|| reply(500, &json!({}))).await;
    let mut objects = 0;
    let count = |_, _: Encoded| {
        objects += 1;
        Ok(())
    };
    list_all(&mock.api(), &|_, _| {}, count).await.unwrap();
    assert_eq!(objects, 2);
    assert_eq!(mock.pod_queries(), [FIRST, SECOND]);
}

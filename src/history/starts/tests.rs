use std::time::Duration;

use serde_json::{Value, json};

use super::StartCounts;
use crate::testing::*;

fn agent_pod(node: &str, revision: &str) -> Value {
    let pod = running(&daemonset("agent", ""), node).labels(&format!("controller-revision-hash={revision}"));
    pod.with("/metadata/name", format!("agent-{node}-{revision}"))
}

fn counts(watched: &Watched, budget: usize) -> StartCounts {
    let uid = decoded_daemonset(daemonset("agent", "")).uid;
    watched.history.starts.of_daemonset(uid, budget, 1, watched.now)
}

#[test]
fn each_start_is_counted_under_its_cause() {
    let mut watched = Watched::of([node("a")]);
    watched.put(daemonset("agent", ""));
    watched.put(agent_pod("a", "1"));
    assert_eq!(counts(&watched, 1).total, [1, 0, 0, 0]);

    watched.now = watched.now + Duration::from_secs(1);
    watched.put(node("b"));
    watched.put(agent_pod("b", "1"));
    assert_eq!(counts(&watched, 1).total, [1, 1, 0, 0]);

    // A surge: the old pod is still there.
    watched.put(agent_pod("a", "2"));
    assert_eq!(counts(&watched, 1).total, [1, 1, 1, 0]);

    watched.remove(agent_pod("b", "1"));
    watched.put(agent_pod("b", "1"));
    assert_eq!(counts(&watched, 1).total, [1, 1, 1, 1]);
}

#[test]
fn updates_are_a_herd_only_when_more_overlap_than_the_budget() {
    for (become_ready, budget, herd) in [(true, 1, 0), (false, 1, 3), (false, 3, 0)] {
        let names = ["a", "b", "c"];
        let before = names.iter().flat_map(|name| [node(name), agent_pod(name, "1")]);
        let mut watched = Watched::of(before.chain([daemonset("agent", "")]));
        for name in names {
            watched.remove(agent_pod(name, "1"));
            watched.put(agent_pod(name, "2").not_ready());
            if become_ready {
                watched.put(agent_pod(name, "2"));
            }
        }
        assert_eq!(counts(&watched, budget).herd, herd, "ready {become_ready}, budget {budget}");
    }
}

#[test]
fn a_crash_loop_on_one_node_counts_once_and_for_a_minute() {
    let mut watched = Watched::of([node("a"), daemonset("agent", ""), agent_pod("a", "1")]);
    for restarts in 1..=3 {
        watched.put(agent_pod("a", "1").with("/status/containerStatuses", json!([{"restartCount": restarts}])));
    }
    let now = counts(&watched, 1);
    assert_eq!((now.restarts, now.recent_restarts, now.herd), (3, 3, 1));
    watched.now = now.expires.unwrap();
    let later = counts(&watched, 1);
    assert_eq!((later.restarts, later.recent_restarts, later.herd), (3, 0, 0));
}

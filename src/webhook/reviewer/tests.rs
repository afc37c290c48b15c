//! Tests which changes the webhook warns of, denies and admits.

use serde_json::{Value, json};
use tokio::sync::watch;

use super::*;
use crate::{engine::ClusterCopy, testing::*};

fn reviewer(objects: impl IntoIterator<Item = Value>, deny_on: &[Harm]) -> Reviewer {
    let view = View::frozen(ClusterCopy::without_history(cluster(objects), settings(), NOW).analyze(), false);
    Reviewer::new(watch::channel(Arc::new(view)).1, deny_on.to_vec(), None)
}

fn request(stored: Option<&Value>, proposed: &Value) -> Request {
    serde_json::from_str(&json!({"uid": "1", "oldObject": stored, "object": proposed}).to_string()).unwrap()
}

/// A cluster of two nodes that run the agent. Node `a` has 300m CPU for the agent's pod, since a workload requests
/// 3700m of its 4 cores. Node `b` is otherwise empty.
fn packed(agent: &Value) -> Vec<Value> {
    vec![
        node("a"),
        node("b"),
        pod("secret/web", "a", "cpu=3700m"),
        running(agent, "a"),
        running(agent, "b"),
        agent.clone(),
    ]
}

#[tokio::test]
async fn it_warns_in_counts_and_amounts_and_is_silent_on_a_harmless_change() {
    let agent = daemonset("agent", "cpu=100m");
    let reviewer = reviewer(packed(&agent), &[]);
    for (proposed, expected) in [
        (daemonset("agent", "cpu=300m"), &[][..]),
        (
            daemonset("agent", "cpu=400m"),
            &[
                "default/agent: the new pod would stay Pending on 1 of 2 nodes (short by up to 100m CPU)",
                "default/agent: at most 300m CPU fits everywhere; see daemonset-exporter plan",
                "default/agent: the rollout may stall",
            ],
        ),
        (
            daemonset("agent", "cpu=400m").priority_class(NODE_CRITICAL),
            &["default/agent: the scheduler would evict 1 pod for it"],
        ),
        (agent.clone().on("kubernetes.io/hostname=b"), &["default/agent: 1 pod would be removed, and not replaced"]),
        (
            daemonset("agent", "cpu=9").with("/metadata/annotations", json!({"daemonset-exporter.io/ignore": "true"})),
            &[],
        ),
    ] {
        let decision = reviewer.review(request(Some(&agent), &proposed)).await;
        assert_eq!(
            (decision.warnings, decision.refusal),
            (expected.iter().map(|line| line.to_string()).collect(), None)
        );
    }
    let long = daemonset(&format!("{}/{}", "n".repeat(63), "d".repeat(63)), "cpu=9,memory=99Gi,ephemeral-storage=1Ti");
    let warnings = reviewer.review(request(None, &long)).await.warnings;
    assert!(!warnings.is_empty() && warnings.iter().all(|line| line.chars().count() <= 120), "{warnings:?}");
}

#[tokio::test]
async fn it_denies_only_a_change_that_makes_things_worse_and_lacks_the_override() {
    let (small, large) = (daemonset("agent", "cpu=100m"), daemonset("agent", "cpu=400m"));
    let healthy = reviewer(packed(&small), Harm::ALL);
    let denied = healthy.review(request(Some(&small), &large)).await;
    assert!(denied.refusal.unwrap().contains("daemonset-exporter.io/allow-harm"));
    let overridden = large.clone().with("/metadata/annotations", json!({"daemonset-exporter.io/allow-harm": "true"}));
    assert_eq!(healthy.review(request(Some(&small), &overridden)).await.result, ReviewResult::Warned);
    assert_eq!(healthy.review(request(Some(&small), &large.clone().on_delete())).await.result, ReviewResult::Harmless);

    // A workload has taken the old pod's room on `a`, so even the rollback is blocked there.
    let stranded =
        [node("a"), node("b"), pod("web", "a", "cpu=4"), pending(&large, "a"), running(&large, "b"), large.clone()];
    let stranded = reviewer(stranded, Harm::ALL);
    assert_eq!(stranded.review(request(Some(&large), &small)).await.result, ReviewResult::Warned);
    assert_eq!(stranded.review(request(Some(&large), &daemonset("agent", "cpu=5"))).await.result, ReviewResult::Denied);

    let crashing = |name: &str| [node(name), running(&small, name).not_ready().crashed("Error", 5)];
    let broken = reviewer((0..30).flat_map(|n| crashing(&format!("n{n}"))).chain([small.clone()]), Harm::ALL);
    assert_eq!(
        broken.review(request(Some(&small), &small.clone().version("fixed"))).await.result,
        ReviewResult::Warned
    );
}

#[tokio::test]
async fn it_never_denies_a_return_to_an_earlier_revision_or_the_providers_change() {
    let (first, broken) = (daemonset("agent", "cpu=400m"), daemonset("agent", "cpu=100m"));
    let revisions = [revision(&first, "first", 1), revision(&first.clone().version("second"), "second", 2)];
    let reviewer = reviewer(packed(&broken).into_iter().chain(revisions), Harm::ALL);
    assert_eq!(reviewer.review(request(Some(&broken), &first)).await.result, ReviewResult::Warned);

    let new = first.version("third");
    assert_eq!(reviewer.review(request(Some(&broken), &new)).await.result, ReviewResult::Denied);
    let mut of_provider = request(Some(&broken), &new);
    of_provider.user_info.username = "eks:addon-manager".into();
    assert_eq!(reviewer.review(of_provider).await.result, ReviewResult::Warned);
    let addon = new.labels("addonmanager.kubernetes.io/mode=Reconcile");
    assert_eq!(reviewer.review(request(Some(&broken), &addon)).await.result, ReviewResult::Warned);
}

#[tokio::test]
async fn it_warns_of_the_followers_evictions_and_denies_only_where_no_room_will_be_made() {
    let (small, large) = (daemonset("agent", "cpu=100m"), daemonset("agent", "cpu=400m"));
    let web = |name: &str, node: &str, requests| pod(name, node, requests).member_of("ReplicaSet", "web");
    let objects = [node("a"), node("b"), web("web-1", "a", "cpu=3700m"), web("web-2", "b", "cpu=1")];
    let objects = objects.into_iter().chain([running(&small, "a"), running(&small, "b"), small.clone()]);
    for (pattern, proposed, result, first_warning) in [
        ("agent", &large, ReviewResult::Warned, "make-room will evict about 1 pod from 1 node for it"),
        ("agent", &large, ReviewResult::Warned, "1 of those need a new node"),
        ("other", &large, ReviewResult::Denied, "would stay Pending on 1 of 2 nodes"),
        ("agent", &daemonset("agent", "cpu=4"), ReviewResult::Denied, "would stay Pending on 2 of 2 nodes"),
    ] {
        let mut reviewer = reviewer(objects.clone(), &[Harm::Blocked]);
        let (patterns, run) = (vec![KeyPattern(key(pattern))], crate::reconcile::RunOptions::default());
        reviewer.follower = Some(FollowOptions { patterns, per_node: 3, per_hour: 60, is_dry_run: false, run });
        let decision = reviewer.review(request(Some(&small), proposed)).await;
        let said = decision.refusal.unwrap_or_else(|| decision.warnings.join("\n"));
        assert!(decision.result == result && said.contains(first_warning), "{said}");
    }
}

#[tokio::test]
async fn it_admits_what_it_cannot_judge() {
    let huge = daemonset("agent", "cpu=9");
    let not_ready = Reviewer::new(watch::channel(Arc::default()).1, Harm::ALL.to_vec(), None);
    assert_eq!(not_ready.review(request(None, &huge)).await.result, ReviewResult::NotReady);

    let ready = reviewer([node("a")], Harm::ALL);
    assert_eq!(ready.review(request(None, &daemonset("agent", "cpu=lots"))).await.result, ReviewResult::Undecodable);
    let _taken = ready.slots.acquire_many(MAX_AT_ONCE as u32).await;
    assert_eq!(ready.review(request(None, &huge)).await.result, ReviewResult::Overloaded);
    assert_eq!(ready.review(request(Some(&huge), &huge.clone().labels("team=a"))).await.result, ReviewResult::Harmless);
}

//! Fetches the Events of a few objects. A large cluster has far too many to watch.

use std::time::Duration;

use http::Method;
use serde::Deserialize;
use serde_json::Value;

use super::{client::Api, error::ApiError};
use crate::{
    model::*,
    source::{
        clock::now,
        endpoint::{Endpoint, escape},
    },
};

/// Each pod costs the API server a scan of its namespace's Events. A few pods are enough, since pods that fail in the
/// same way have the same Events.
const MAX_PODS: usize = 20;
const MAX_EVENTS: usize = 5000;

/// While a failure continues, the kubelet updates its Event about every five minutes. After twice that without an
/// update, we take the failure to have ended.
const MAX_EVENT_GAP: Duration = Duration::from_secs(600);

/// Lists the namespace's Events that match the field selector. `extra_query` is appended to the URL, as in `&limit=10`.
async fn list_events(api: &Api, namespace: &str, selector: &str, extra_query: &str) -> Result<Value, ApiError> {
    let collection = Endpoint::of(Kind::Event).path(&Key::new(namespace, ""));
    api.call(Method::GET, &format!("{collection}?fieldSelector={}{extra_query}", escape(selector)), None).await
}

/// Fetches the Warning Events of the first [`MAX_PODS`] of `pods`, each as JSON.
pub async fn pod_warnings(api: &Api, pods: impl IntoIterator<Item = Key>) -> Result<Vec<Vec<u8>>, ApiError> {
    let mut events = Vec::new();
    for pod in pods.into_iter().take(MAX_PODS) {
        let selector = format!("type=Warning,involvedObject.kind=Pod,involvedObject.name={}", pod.name);
        let list = list_events(api, &pod.namespace, &selector, "").await?;
        events.extend(list["items"].as_array().into_iter().flatten().map(|event| event.to_string().into_bytes()));
    }
    Ok(events)
}

/// Finds the nodes on which a pod of the DaemonSet was backing off from a crash or a failed image pull just before
/// `change`. Events outlive their pod by an hour, so this works even after the pods have been replaced.
pub async fn nodes_failing_before(api: &Api, daemonset: &Key, change: Time) -> Result<HashSet<Text>, ApiError> {
    let selector = "type=Warning,involvedObject.kind=Pod,reason=BackOff";
    let list = list_events(api, &daemonset.namespace, selector, &format!("&limit={MAX_EVENTS}")).await?;
    let node_of = |event: &Value| {
        let time = |field: &str| Time::deserialize(&event[field]).ok();
        let is_own = is_generated_from(&daemonset.name, event["involvedObject"]["name"].as_str()?);
        let is_just_before = time("firstTimestamp")? < change && change < time("lastTimestamp")? + MAX_EVENT_GAP;
        if is_own && is_just_before { event["source"]["host"].as_str().map(Text::from) } else { None }
    };
    Ok(items(&list["items"]).iter().filter_map(node_of).collect())
}

/// Whether the DaemonSet controller could have given a pod this name. The API server cuts the prefix `NAME-` to 58
/// characters, and adds five random ones.
fn is_generated_from(daemonset: &str, pod: &str) -> bool {
    let prefix: String = format!("{daemonset}-").chars().take(58).collect();
    pod.strip_prefix(&prefix).is_some_and(|suffix| suffix.len() == 5 && !suffix.contains('-'))
}

/// Whether `make-room --follow` is making room for the DaemonSet. It is if its latest Event on the DaemonSet is recent,
/// and does not say that it cannot help.
pub async fn is_followed(api: &Api, daemonset: &Key) -> Result<bool, ApiError> {
    let selector = format!("involvedObject.kind=DaemonSet,involvedObject.name={}", daemonset.name);
    let list = list_events(api, &daemonset.namespace, &selector, "").await?;
    let is_of_follower = |event: &&Value| EventReason::ALL.iter().any(|reason| event["reason"] == reason.name());
    // The follower ends the name of each Event with the time in nanoseconds, so the greatest name is the latest.
    let latest =
        items(&list["items"]).iter().filter(is_of_follower).max_by_key(|event| event["metadata"]["name"].as_str());
    Ok(latest.is_some_and(|event| {
        let is_recent = |time: Time| now() < time + EventReason::REPEATED_EVERY * 3 / 2;
        event["reason"] != EventReason::CannotHelp.name()
            && Time::deserialize(&event["lastTimestamp"]).is_ok_and(is_recent)
    }))
}

#[cfg(test)]
mod tests {
    use super::is_generated_from;

    #[test]
    fn a_pod_is_recognised_by_its_generated_name() {
        assert!(is_generated_from("agent", "agent-x7k2p"));
        assert!(!is_generated_from("agent", "agent-gpu-x7k2p"));
        assert!(is_generated_from(&"a".repeat(60), &format!("{}x7k2p", "a".repeat(58))));
    }
}

//! Fetches the warning events of a few pods. A large cluster has far too many to watch.

use http::Method;

use super::{client::Api, error::ApiError};
use crate::{
    model::*,
    source::endpoint::{Endpoint, escape},
};

/// Pods that fail alike have alike events, and each pod costs the API server a scan of its namespace's events.
const MOST_PODS: usize = 20;

/// The events as JSON, for the first few of `pods`.
pub async fn pod_warnings(api: &Api, pods: impl IntoIterator<Item = Key>) -> Result<Vec<Vec<u8>>, ApiError> {
    let mut events = Vec::new();
    for pod in pods.into_iter().take(MOST_PODS) {
        let selector = escape(&format!("type=Warning,involvedObject.kind=Pod,involvedObject.name={}", pod.name));
        let collection = Endpoint::of(Kind::Refusal).path(&Key::new(&pod.namespace, ""));
        let list = api.call(Method::GET, &format!("{collection}?fieldSelector={selector}"), None).await?;
        events.extend(list["items"].as_array().into_iter().flatten().map(|event| event.to_string().into_bytes()));
    }
    Ok(events)
}

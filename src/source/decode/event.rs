//! Decodes Events: the DaemonSet controller's `FailedCreate` and `FailedDaemonPod`, and warnings about existing pods.

use std::time::Duration;

use super::{
    intern::Interner,
    redact::{Author, code, on_one_line, redact},
    slim::{DecodeResult, Wire},
    wire,
};
use crate::model::*;

/// The `count` of a `FailedDaemonPod` Event is used only if the Event spans more than this. A shorter series may
/// combine many nodes that each failed once.
const LONG_SERIES: Duration = Duration::from_secs(600);

impl Wire for wire::Event {
    fn meta(&self) -> &wire::Meta {
        &self.metadata
    }

    fn slim(&self, key: Key, interner: &mut Interner) -> DecodeResult<Option<Object>> {
        let (about, namespace) = (&self.involved_object, &self.metadata.namespace);
        let mut message = || interner.text(&redact(&self.message, Author::Kubernetes));
        if self.reason == "FailedCreate" && about.is_daemonset() {
            let message = message();
            return Ok(Some(Object::Refusal(Refusal {
                owner: Uid::of(namespace, &about.name, &about.uid),
                key,
                first: if self.first_timestamp == Time(0) { self.latest() } else { self.first_timestamp },
                last: self.latest(),
                cause: RefusalCause::of_message(&message),
                message,
            })));
        }
        if self.reason == "FailedDaemonPod" && about.is_daemonset() {
            let Some((pod, node)) = failed_pod(&self.message) else { return Ok(None) };
            return Ok(Some(Object::FailedPod(FailedPod {
                key,
                owner: Uid::of(namespace, &about.name, &about.uid),
                pod: interner.key(namespace, pod),
                node: interner.text(node),
                times: if self.latest() > self.first_timestamp + LONG_SERIES { self.count.max(1) } else { 1 },
                last: self.latest(),
            })));
        }
        // `FailedScheduling` is ignored, since we work out for ourselves why a pod is not scheduled.
        if self.kind_of_event == "Warning" && about.kind == "Pod" && self.reason != "FailedScheduling" {
            return Ok(Some(Object::PodWarning(PodWarning {
                key,
                message: message(),
                pod: interner.key(namespace, &about.name),
                last: self.latest(),
                reason: interner.text(code(&self.reason)),
            })));
        }
        Ok(None)
    }

    fn latest(&self) -> Time {
        self.last_timestamp.max(self.metadata.creation_timestamp)
    }

    fn redact(&mut self) {
        self.message = redact(&self.message, Author::Kubernetes);
    }
}

/// Extracts the pod's and the node's name from "Found failed daemon pod NS/NAME on node NODE, will try to kill it".
fn failed_pod(message: &str) -> Option<(&str, &str)> {
    let (pod, rest) = message.split_once("daemon pod ")?.1.split_once(" on node ")?;
    Some((pod.split_once('/')?.1, rest.split_once(',')?.0))
}

/// Returns an Event's message on one line, without redaction. It may hold secrets, so it is only for the user's
/// terminal.
pub fn unredacted_message(event: &[u8]) -> String {
    on_one_line(&serde_json::from_slice::<wire::Event>(event).unwrap_or_default().message)
}

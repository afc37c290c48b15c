//! The `Suggestion` type, and a helper that builds a Judge for the DaemonSet that one is about.

use serde::Serialize;
use serde_json::Value;

use crate::{
    model::*,
    predict::{ClusterIndex, Inputs, Judge},
    report::{Topic, Weakness},
    simulate::remedies::Remedy,
};

#[derive(Debug, Serialize)]
pub struct Suggestion {
    pub topic: Topic,
    pub daemonsets: Vec<Key>,
    pub nodepool: Option<Text>,
    pub title: String,
    pub evidence: String,
    pub change: String,
    pub effect: String,
    /// An object to create before the patches are applied, such as a PriorityClass.
    pub manifest: Option<Value>,
    /// The patch for each DaemonSet that is to change. serde skips these because `present` writes them to the JSON
    /// itself, with their commands.
    #[serde(skip)]
    pub remedies: Vec<(Key, Remedy)>,
}

impl Suggestion {
    pub(super) fn new(topic: Topic, [title, evidence, change, effect]: [String; 4]) -> Suggestion {
        let (daemonsets, nodepool, manifest, remedies) = Default::default();
        Suggestion { topic, daemonsets, nodepool, title, evidence, change, effect, manifest, remedies }
    }
}

/// Calls `question` with a Judge for the DaemonSet that has the weakness. `None` if that DaemonSet has been deleted.
pub(super) fn with_judge<T>(
    inputs: &Inputs,
    index: &ClusterIndex,
    weakness: &Weakness,
    question: impl FnOnce(&Judge) -> T,
) -> Option<T> {
    let (namespace, name) = &weakness.subject;
    let daemonset = inputs.daemonset(index, inputs.cluster.daemonsets.get(&Key::new(namespace, name))?);
    Some(question(&Judge::new(inputs, index, &daemonset, &inputs.next_pod(&daemonset))))
}

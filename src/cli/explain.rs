//! The `explain` command, which shows the detail behind one DaemonSet, node or pool.

use anyhow::{Result, anyhow, bail};
use clap::Subcommand;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{
    answer::{Answer, Asking},
    output::OutputFlags,
    scope::{Scope, not_found},
    stderr::note,
    values,
};
use crate::{
    model::*,
    present,
    simulate::explain,
    source::{
        Loaded,
        api::{Api, pod_warnings},
        decode::{Decoder, unredacted_message},
    },
};

#[derive(Subcommand, Deserialize, Serialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Topic {
    /// Show what is wrong with a DaemonSet and what to do, then its headroom, requests and rollout
    #[command(visible_alias = "ds")]
    Daemonset {
        /// The DaemonSet. Its name is enough if no other namespace has one of that name
        #[arg(value_name = "NS/NAME")]
        name: String,
        #[command(flatten)]
        #[serde(skip)]
        output: OutputFlags,
    },
    /// Show what takes a node's room, and whether each DaemonSet's next pod would fit on it
    Node {
        /// The node
        name: String,
        #[command(flatten)]
        #[serde(skip)]
        output: OutputFlags,
    },
    /// Show what a new node of a pool has left for workloads, and what autoscalers expect it to have
    #[command(visible_alias = "pool")]
    Nodepool {
        /// The pool, as report names it
        name: String,
        /// Say whether a workload of this size fits a new node, such as cpu=3400m,memory=8Gi
        #[arg(long, value_parser = values::requests)]
        requests: Option<Quantities>,
        /// Try a node of this size in the pool, such as cpu=3920m,memory=14Gi,pods=58; pods defaults to 110
        #[arg(long, value_parser = values::allocatable)]
        allocatable: Option<Quantities>,
        #[command(flatten)]
        #[serde(skip)]
        output: OutputFlags,
    },
}

impl Topic {
    pub fn output(&self) -> OutputFlags {
        let (Topic::Daemonset { output, .. } | Topic::Node { output, .. } | Topic::Nodepool { output, .. }) = self;
        *output
    }

    /// Returns the pods whose Events may show why the DaemonSet fails: those that may have warnings, and the 3 failed
    /// pods that the controller deleted last. The list is empty for a node or a pool.
    pub fn failing_pods(&self, scope: Scope, cluster: &Cluster) -> Vec<Key> {
        let Topic::Daemonset { name, .. } = self else { return Vec::new() };
        let Ok(daemonset) = scope.daemonset(cluster, name) else { return Vec::new() };
        let pods = cluster.pods().filter(|pod| pod.owner() == Some(daemonset.uid) && pod.may_have_warnings());
        let mut failed = Vec::from_iter(cluster.failed_pods.values().filter(|event| event.owner == daemonset.uid));
        failed.sort_by_key(|event| std::cmp::Reverse(event.last));
        pods.map(|pod| pod.key.clone()).chain(failed.iter().take(3).map(|event| event.pod.clone())).collect()
    }

    pub fn answer(&self, asking: &Asking) -> Result<Answer> {
        match self {
            Topic::Daemonset { name, .. } => daemonset(asking, name),
            Topic::Node { name, .. } => node(asking, name),
            Topic::Nodepool { name, requests, allocatable, .. } => nodepool(asking, name, requests, allocatable),
        }
    }
}

/// Fetches the warning Events of `pods`, and adds them to the loaded cluster. A failure only adds a note.
///
/// On a terminal the messages are not redacted, since the user has fetched them with their own credentials. Any other
/// output is redacted, because it may be stored where other people can read it.
pub async fn add_events_of(pods: Vec<Key>, api: &Api, loaded: &mut Loaded, is_for_terminal: bool) {
    match pod_warnings(api, pods).await {
        Ok(events) => {
            for event in events {
                let change = Decoder::default().decode(Kind::Event, &event);
                let Change::Put(Object::PodWarning(mut warning)) = change else { continue };
                if is_for_terminal {
                    warning.message = unredacted_message(&event).into();
                }
                loaded.cluster.put(Object::PodWarning(warning));
            }
        }
        Err(error) => {
            let text = format!("the pods' events are left out: {error}");
            note(&format!("note: {text}"));
            loaded.notes.push(text);
        }
    }
}

fn daemonset(asking: &Asking, name: &str) -> Result<Answer> {
    let inputs = asking.inputs;
    let key = &asking.scope.daemonset(inputs.cluster, name)?.key;
    let Some(explanation) = explain::daemonset(inputs, key) else { bail!("there is no DaemonSet {key}") };
    let is_finding =
        explanation.report.nodes(Verdict::Blocked) > 0 || (!explanation.findings.is_empty() && !explanation.is_ignored);
    let json = present::json::daemonset(&explanation, &asking.target);
    asking.answer(is_finding, &json, |doc| present::daemonset::write(doc, &explanation, inputs.clock.now))
}

fn node(asking: &Asking, name: &str) -> Result<Answer> {
    let cluster = asking.inputs.cluster;
    if let Some(broken) = cluster.unreadable(Kind::Node, &Key::new("", name)) {
        bail!("node {name} cannot be read: {}", broken.error);
    }
    let known = || cluster.nodes().map(|node| node.name.to_string()).collect();
    let explanation = explain::node(asking.inputs, name).ok_or_else(|| not_found("node", name, known()))?;
    let is_finding = explanation.daemonsets.iter().any(|ds| ds.next_pod.verdict == Verdict::Blocked);
    asking.answer(is_finding, &explanation, |doc| present::node::write(doc, &explanation))
}

fn nodepool(
    asking: &Asking,
    name: &str,
    requests: &Option<Quantities>,
    allocatable: &Option<Quantities>,
) -> Result<Answer> {
    let inputs = asking.inputs;
    let allocatable = allocatable.as_ref().map(values::node_size).transpose().map_err(|error| anyhow!(error))?;
    let workload = requests.clone().map(|requests| {
        let pod_level = ResourceRequirements { requests, ..ResourceRequirements::default() };
        PodResources { pod_level, ..PodResources::default() }.request()
    });
    let types = explain::nodepool(inputs, name, allocatable.as_ref(), workload.as_ref());
    if types.is_empty() {
        let pools = explain::all_pools(inputs, &inputs.index());
        let mut known: Vec<_> = pools.iter().map(|pool| pool.nodepool.to_string()).collect();
        known.dedup();
        return Err(not_found("pool", name, known));
    }
    if workload.is_some() && types.iter().all(|node_type| node_type.workload.is_none()) {
        bail!("pool {name} has no node to tell its size; add --allocatable cpu=…,memory=…");
    }
    let holds_workload = types.iter().any(|node_type| node_type.workload.as_ref().is_none_or(|workload| workload.fits));
    let fails_daemonsets = types.iter().any(|node_type| {
        node_type.pool.is_too_small() || node_type.pool.may_be_too_small() || !node_type.pool.port_conflicts.is_empty()
    });
    let json = json!({"nodepools": types});
    asking.answer(fails_daemonsets || !holds_workload, &json, |doc| present::nodepool::write(doc, &types))
}

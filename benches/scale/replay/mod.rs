//! A loopback stand-in for the API server, for sizes and event rates that the real one cannot reach on a small machine.
//!
//! It serves one client, once: lists give the workload as it began, and watches give what is queued afterwards.

mod pod_text;

use std::collections::HashMap;
use std::io::{self, Write};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, Receiver, SyncSender, TrySendError};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::kubeconfig;
use crate::support::process::free_port;
use crate::support::server::{Request, Server, chunk, failure, respond, start_stream};
use crate::workload::{PodId, Workload, controller_revision, with_managed_fields};
pub use pod_text::Phase;
use pod_text::PodText;

/// Resource, `apiVersion` and kind. Anything else is absent, as a CRD that is not installed.
const SERVED: [(&str, &str, &str); 12] = [
    ("nodes", "v1", "Node"),
    ("pods", "v1", "Pod"),
    ("limitranges", "v1", "LimitRange"),
    ("resourcequotas", "v1", "ResourceQuota"),
    ("events", "v1", "Event"),
    ("namespaces", "v1", "Namespace"),
    ("daemonsets", "apps/v1", "DaemonSet"),
    ("controllerrevisions", "apps/v1", "ControllerRevision"),
    ("priorityclasses", "scheduling.k8s.io/v1", "PriorityClass"),
    ("runtimeclasses", "node.k8s.io/v1", "RuntimeClass"),
    ("poddisruptionbudgets", "policy/v1", "PodDisruptionBudget"),
    ("resourceslices", "resource.k8s.io/v1", "ResourceSlice"),
];
const VERSION: &str = r#"{"major":"1","minor":"34","gitVersion":"v1.34.3"}"#;
const BOOKMARK_INTERVAL: Duration = Duration::from_secs(60);

/// Bounded, so that a producer goes no faster than the exporter reads.
type Queue = (SyncSender<String>, Mutex<Receiver<String>>);

struct State {
    workload: Workload,
    pod_text: PodText,
    /// Everything but nodes and pods.
    others: Vec<Value>,
    version: AtomicU64,
    queues: HashMap<&'static str, Queue>,
    requests: Mutex<Vec<Request>>,
}

pub struct Replay {
    pub kubeconfig: String,
    state: Arc<State>,
    _server: Server,
    _dir: TempDir,
}

impl Replay {
    pub fn start(nodes: usize) -> Self {
        let workload = Workload::new(nodes);
        let mut others = workload.policies();
        for (owner, daemonset) in workload.owners.iter().zip(workload.daemonsets()) {
            others.extend([controller_revision(owner, &daemonset), daemonset]);
        }
        let queue = |(resource, _, _)| {
            let (sender, receiver) = mpsc::sync_channel(256);
            (resource, (sender, Mutex::new(receiver)))
        };
        let state = Arc::new(State {
            pod_text: PodText::new(&workload),
            workload,
            others,
            version: AtomicU64::new(2),
            queues: SERVED.map(queue).into(),
            requests: Mutex::default(),
        });
        let (port, dir, served) = (free_port(), TempDir::new().unwrap(), state.clone());
        let server = Server::start(port, None, move |request, out| served.handle(request, out));
        let kubeconfig = kubeconfig::write(dir.path(), &format!("http://127.0.0.1:{port}"), None, &json!({}));
        Self { kubeconfig, state, _server: server, _dir: dir }
    }

    /// Whether the path is that of a kind that can be listed.
    pub fn serves(path: &str) -> bool {
        SERVED.iter().any(|(resource, _, _)| path.ends_with(resource))
    }

    /// The requests since the last call.
    pub fn take_requests(&self) -> Vec<Request> {
        std::mem::take(&mut self.state.requests.lock().unwrap())
    }

    /// `change` is `ADDED`, `MODIFIED` or `DELETED`.
    pub fn send_pod(&self, change: &str, pod: PodId, host: usize, phase: Phase) {
        let state = &self.state;
        self.send("pods", change, |out, version| state.pod_text.write(out, &state.workload, pod, host, phase, version));
    }

    pub fn send_node(&self, change: &str, node: usize) {
        self.send("nodes", change, |out, version| out.push_str(&self.state.node_text(node, version)));
    }

    fn send(&self, resource: &str, change: &str, write_object: impl FnOnce(&mut String, u64)) {
        let mut event = String::with_capacity(8192);
        event.extend([r#"{"type":""#, change, r#"","object":"#]);
        write_object(&mut event, self.state.version.fetch_add(1, Ordering::Relaxed));
        event.push_str("}\n");
        let start = Instant::now();
        while let Err(TrySendError::Full(unsent)) = self.state.queues[resource].0.try_send(event) {
            assert!(start.elapsed() < Duration::from_secs(60), "the exporter has stopped reading {resource}");
            event = unsent;
            std::thread::sleep(Duration::from_micros(500));
        }
    }
}

impl State {
    fn handle(&self, request: &Request, out: &mut dyn Write) -> io::Result<()> {
        self.requests.lock().unwrap().push(request.clone());
        match SERVED.iter().find(|(resource, _, _)| *resource == request.resource()) {
            Some((_, api_version, kind)) if request.is_watch() => self.watch(request, api_version, kind, out),
            Some((_, api_version, kind)) => respond(out, 200, &self.page(request, api_version, kind)),
            None if request.path() == "/version" => respond(out, 200, VERSION),
            None => respond(out, 404, &failure(404, "NotFound").to_string()),
        }
    }

    fn page(&self, request: &Request, api_version: &str, kind: &str) -> String {
        let others: Vec<_> = self.others.iter().filter(|object| object["kind"] == kind).collect();
        let nodes = self.workload.nodes;
        let total = match kind {
            "Pod" => self.workload.pod_count(),
            "Node" => nodes,
            _ => others.len(),
        };
        let first = number(request, "continue").unwrap_or(0);
        let end = number(request, "limit").map_or(total, |limit| total.min(first + limit));
        let more = if end < total { format!(r#","continue":"{end}""#) } else { String::new() };
        let metadata = format!(r#"{{"resourceVersion":"1"{more}}}"#);
        let mut page = format!(r#"{{"kind":"{kind}List","apiVersion":"{api_version}","metadata":{metadata},"items":["#);
        for index in first..end {
            if index > first {
                page.push(',');
            }
            match (kind, others.get(index)) {
                (_, Some(&object)) => page.push_str(&versioned(object.clone(), 1)),
                ("Node", _) => page.push_str(&self.node_text(index, 1)),
                _ => {
                    // Neighbours are on different nodes, as in a list by name.
                    let pod = PodId { node: index % nodes, slot: index / nodes, generation: 0 };
                    self.pod_text.write(&mut page, &self.workload, pod, pod.node, Phase::Running, 1);
                }
            }
        }
        page + "]}\n"
    }

    fn node_text(&self, node: usize, version: u64) -> String {
        versioned(with_managed_fields(self.workload.node(node)), version)
    }

    fn watch(&self, request: &Request, api_version: &str, kind: &str, out: &mut dyn Write) -> io::Result<()> {
        start_stream(out)?;
        let events = self.queues[request.resource()].1.lock().unwrap();
        let end = Instant::now() + Duration::from_secs(number(request, "timeoutSeconds").unwrap_or(1800) as u64);
        while let Some(left) = end.checked_duration_since(Instant::now()) {
            // One chunk an event, as the real server sends them.
            let event = events.recv_timeout(left.min(BOOKMARK_INTERVAL)).unwrap_or_else(|_| {
                let object = json!({"apiVersion": api_version, "kind": kind});
                let object = versioned(object, self.version.load(Ordering::Relaxed));
                format!("{{\"type\":\"BOOKMARK\",\"object\":{object}}}\n")
            });
            chunk(out, event.as_bytes())?;
        }
        chunk(out, b"")
    }
}

fn number(request: &Request, parameter: &str) -> Option<usize> {
    request.parameter(parameter)?.parse().ok()
}

fn versioned(mut object: Value, version: u64) -> String {
    object["metadata"]["resourceVersion"] = version.to_string().into();
    object.to_string()
}

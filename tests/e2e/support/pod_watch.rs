//! Records every pod event.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader};
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use serde_json::Value;

use super::api::{Api, key};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Change {
    Added,
    Modified,
    Deleted,
}

#[derive(Clone, Debug)]
pub struct PodEvent {
    pub at: Instant,
    pub change: Change,
    pub pod: Arc<Value>,
}

/// The key of the DaemonSet that owns the pod.
pub fn daemonset_of(pod: &Value) -> Option<String> {
    let owner = pod["metadata"]["ownerReferences"].as_array()?.iter().find(|owner| owner["kind"] == "DaemonSet")?;
    Some(format!("{}/{}", pod["metadata"]["namespace"].as_str()?, owner["name"].as_str()?))
}

/// The node that the pod is bound to, or that its DaemonSet has pinned it to.
pub fn node_of(pod: &Value) -> Option<&str> {
    let required = &pod["spec"]["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"];
    pod["spec"]["nodeName"].as_str().or(required["nodeSelectorTerms"][0]["matchFields"][0]["values"][0].as_str())
}

#[derive(Default)]
struct Record {
    events: Vec<PodEvent>,
    /// By UID.
    pods: BTreeMap<String, Arc<Value>>,
}

impl Record {
    fn note(&mut self, pod: Arc<Value>, deleted: bool) {
        let uid = pod["metadata"]["uid"].to_string();
        let change = match self.pods.insert(uid.clone(), pod.clone()) {
            _ if deleted => Change::Deleted,
            Some(old) if old["metadata"]["resourceVersion"] == pod["metadata"]["resourceVersion"] => return,
            Some(_) => Change::Modified,
            None => Change::Added,
        };
        if deleted {
            self.pods.remove(&uid);
        }
        self.events.push(PodEvent { at: Instant::now(), change, pod });
    }
}

/// Pods that exist at the start count as added. It outlives a restart of the API server.
#[derive(Clone)]
pub struct PodWatch {
    record: Arc<Mutex<Record>>,
}

impl PodWatch {
    pub fn start(api: &Api) -> Self {
        let watch = Self { record: Arc::default() };
        let (api, record) = (api.clone(), Arc::downgrade(&watch.record));
        let mut version = list(&api, &record);
        std::thread::spawn(move || {
            while record.strong_count() > 0 {
                version.and_then(|version| follow(&api, &record, &version));
                std::thread::sleep(Duration::from_millis(100));
                version = list(&api, &record);
            }
        });
        watch
    }

    /// The events so far, without the first `skip`.
    pub fn events(&self, skip: usize) -> Vec<PodEvent> {
        self.record.lock().unwrap().events[skip..].to_vec()
    }

    /// The pods that exist, as last seen.
    pub fn pods(&self) -> Vec<Arc<Value>> {
        self.record.lock().unwrap().pods.values().cloned().collect()
    }

    /// When each pod was created.
    pub fn creations(&self) -> Vec<Instant> {
        self.events(0).iter().filter(|event| event.change == Change::Added).map(|event| event.at).collect()
    }

    /// The key and the node of each pod that the scheduler has preempted.
    pub fn victims(&self) -> BTreeMap<String, String> {
        let preempted = |event: &PodEvent| {
            let mut conditions = event.pod["status"]["conditions"].as_array().into_iter().flatten();
            conditions.any(|condition| condition["reason"] == "PreemptionByScheduler")
        };
        let entry = |event: PodEvent| (key(&event.pod), node_of(&event.pod).unwrap_or_default().to_owned());
        self.events(0).into_iter().filter(preempted).map(entry).collect()
    }
}

/// Brings the record up to date, and gives the version to watch from.
fn list(api: &Api, record: &Weak<Mutex<Record>>) -> Option<String> {
    let list = api.try_request("GET", "/api/v1/pods", &Value::Null).ok()?;
    let (items, record) = (list["items"].as_array()?, record.upgrade()?);
    let mut record = record.lock().unwrap();
    for pod in record.pods.clone().into_values() {
        if !items.iter().any(|item| item["metadata"]["uid"] == pod["metadata"]["uid"]) {
            record.note(pod, true);
        }
    }
    for pod in items {
        record.note(Arc::new(pod.clone()), false);
    }
    list["metadata"]["resourceVersion"].as_str().map(str::to_owned)
}

fn follow(api: &Api, record: &Weak<Mutex<Record>>, version: &str) -> Option<()> {
    let path = format!("/api/v1/pods?watch=true&resourceVersion={version}");
    for line in BufReader::new(api.open("GET", &path, "application/json", "").ok()?).lines() {
        let mut event: Value = serde_json::from_str(&line.ok()?).ok()?;
        let mut pod = event["object"].take();
        // Only a pod has this, not an error. It is dropped because it is half of what a long test would keep.
        pod["metadata"].get("uid")?;
        pod["metadata"].as_object_mut()?.remove("managedFields");
        record.upgrade()?.lock().unwrap().note(Arc::new(pod), event["type"] == "DELETED");
    }
    None
}

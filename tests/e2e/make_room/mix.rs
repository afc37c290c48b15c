//! A seeded cluster of full nodes, with every kind of workload that the rules for evictions tell apart.
//!
//! The test binds the first pods itself, and then sizes each node to its pods, so a seed always gives the same cluster.

use std::collections::BTreeMap;

use fastrand::Rng;
use serde_json::{Value, json};

use super::BUDGET;
use crate::support::api::{POD, key};
use crate::support::cluster::Cluster;
use crate::support::objects::{Build, container, deployment, node, object, pod, priority_class};
use crate::support::pod_status::{Behaviour, is_ready};
use crate::support::wait::{wait_for, wait_for_eq};

/// The agent's request in millicores, before and after the change.
pub const OLD_AGENT: u64 = 100;
pub const NEW_AGENT: u64 = 400;
const FULL_NODES: usize = 6;
/// It holds the replicas that no full node has drawn, and has room for the new agent.
const REST: &str = "rest";

#[derive(Clone, Copy, Debug, PartialEq)]
enum Sort {
    Plain,
    /// One of its pods never becomes Ready.
    Limping,
    Stateful,
    Meshed,
    LocalData,
    HighPriority,
    TiedByName,
    TiedByVolume,
    RunOnce,
    /// Of CloudNativePG.
    Primary,
}

#[derive(Debug)]
pub struct Workload {
    /// Also the label `app` of its pods.
    pub name: &'static str,
    pub replicas: usize,
    /// How many pods its PodDisruptionBudget lets be unavailable.
    pub budget: Option<usize>,
    sort: Sort,
    millicores: u64,
    /// One for each pod.
    nodes: Vec<String>,
}

pub struct Mix {
    pub workloads: Vec<Workload>,
    /// The millicores that each node has free beside the old agent.
    pub free: BTreeMap<String, u64>,
}

impl Mix {
    /// As in real clusters, the pods that matter most are the small ones.
    fn workloads(web_replicas: usize, api_budget: usize) -> Vec<Workload> {
        let workloads = [
            ("web", Sort::Plain, web_replicas, None, 500),
            ("api", Sort::Plain, 4, Some(api_budget), 500),
            ("ingress", Sort::Plain, 2, None, 250),
            ("payments", Sort::Plain, 1, None, 250),
            ("login", Sort::Plain, 1, Some(1), 250),
            ("limping", Sort::Limping, 3, None, 250),
            ("zookeeper", Sort::Stateful, 3, None, 250),
            ("kafka", Sort::Stateful, 3, Some(2), 500),
            ("meshed", Sort::Meshed, 3, None, 500),
            ("cache", Sort::LocalData, 2, None, 250),
            ("urgent", Sort::HighPriority, 3, None, 500),
            ("pinned", Sort::TiedByName, 2, None, 250),
            ("volume", Sort::TiedByVolume, 2, Some(1), 250),
            ("task", Sort::RunOnce, 2, Some(1), 250),
            ("database", Sort::Primary, 1, None, 250),
        ];
        Vec::from(workloads.map(|(name, sort, replicas, budget, millicores)| Workload {
            name,
            replicas,
            budget,
            sort,
            millicores,
            nodes: if sort == Sort::Limping { vec![REST.into()] } else { Vec::new() },
        }))
    }

    /// Every full node has a pod of `web`, so the rules allow room to be made on all. No node has room for a replacement.
    pub fn packed(rng: &mut Rng, full_nodes: usize) -> Mix {
        let mut workloads = Mix::workloads(full_nodes + 10, 1);
        let mut free = BTreeMap::from([(REST.to_owned(), NEW_AGENT - OLD_AGENT)]);
        for name in (0..full_nodes).map(|number| format!("full-{number}")) {
            workloads[0].place_on(&name);
            let may_go_here =
                |workload: &&mut Workload| workload.nodes.len() < workload.replicas && workload.sort != Sort::Primary;
            let others: Vec<_> = workloads[1..].iter_mut().filter(may_go_here).collect();
            if let Some(other) = rng.choice(others) {
                other.place_on(&name);
            }
            free.insert(name, 100);
        }
        Mix::with_the_rest(workloads, free)
    }

    pub fn draw(rng: &mut Rng) -> Mix {
        let mut workloads = Mix::workloads(rng.choice([8, 20]).unwrap(), rng.usize(0..=2));
        let growth = NEW_AGENT - OLD_AGENT;
        let mut free = BTreeMap::from([(REST.to_owned(), growth)]);
        free.insert("spare".into(), growth + rng.choice([0, 0, 500, 1000, 4000]).unwrap());
        let has_web_everywhere = rng.bool();
        for name in (0..FULL_NODES).map(|number| format!("full-{number}")) {
            if has_web_everywhere {
                workloads[0].place_on(&name);
            }
            for _ in 0..rng.usize(2..=3) {
                let unplaced: Vec<_> =
                    workloads.iter_mut().filter(|workload| workload.nodes.len() < workload.replicas).collect();
                rng.choice(unplaced).unwrap().place_on(&name);
            }
            // With nothing free, it takes two of the small pods to make room.
            free.insert(name, rng.choice([0, 100, 100]).unwrap());
        }
        Mix::with_the_rest(workloads, free)
    }

    fn with_the_rest(mut workloads: Vec<Workload>, free: BTreeMap<String, u64>) -> Mix {
        for workload in &mut workloads {
            workload.nodes.resize(workload.replicas, REST.into());
        }
        Mix { workloads, free }
    }

    /// Returns once the pods are Ready and the budgets know it.
    pub fn create(&self, cluster: &Cluster) {
        cluster.add([priority_class("high", 1000)]);
        cluster.add(self.workloads.iter().flat_map(Workload::objects));
        for workload in &self.workloads {
            let pods = wait_for(&format!("the pods of {}", workload.name), || {
                let pods = cluster.api.list(POD, &format!("labelSelector=app={}", workload.name));
                Some(pods).filter(|pods| pods.len() == workload.replicas)
            });
            if workload.sort == Sort::Limping {
                let broken = key(&pods[0]);
                cluster.kubelet.set(move |pod| if key(pod) == broken { Behaviour::NotReady } else { Behaviour::Ready });
            }
            for (pod, node) in pods.iter().zip(&workload.nodes).filter(|(pod, _)| pod["spec"]["nodeName"].is_null()) {
                let binding = object(("v1", "Binding"), &key(pod), json!({"target": {"name": node}}));
                let path = format!("{}/binding", cluster.api.path(POD, &key(pod)));
                cluster.api.try_request("POST", &path, &binding).unwrap();
            }
        }
        cluster.add(self.free.iter().map(|(name, free)| {
            let here = |workload: &Workload| {
                workload.millicores * workload.nodes.iter().filter(|node| *node == name).count() as u64
            };
            let millicores = self.workloads.iter().map(here).sum::<u64>() + OLD_AGENT + free;
            node(name, &format!("cpu={millicores}m")).labels("group=mix")
        }));
        let healthy =
            self.workloads.iter().map(|workload| workload.replicas - usize::from(workload.sort == Sort::Limping)).sum();
        let ready = || cluster.kubelet.watch.pods().iter().filter(|pod| is_ready(pod)).count();
        wait_for_eq("the Ready pods", healthy, ready);
        for workload in self.workloads.iter().filter(|workload| workload.budget.is_some()) {
            wait_for("the budget", || {
                cluster.api.get(BUDGET, workload.name)["status"]["currentHealthy"] == workload.replicas
            });
        }
    }

    /// A line for each node, to show beside a failure.
    pub fn describe(&self) -> String {
        let line = |(name, free): (&String, &u64)| {
            let here = self
                .workloads
                .iter()
                .flat_map(|workload| workload.nodes.iter().filter(|node| *node == name).map(|_| workload.name));
            format!("{name}: {free}m free, {}\n", Vec::from_iter(here).join(" "))
        };
        self.free.iter().map(line).collect()
    }
}

impl Workload {
    fn place_on(&mut self, node: &str) {
        let is_tied = matches!(self.sort, Sort::TiedByName | Sort::TiedByVolume);
        self.nodes.resize(if is_tied { self.replicas } else { self.nodes.len() + 1 }, node.into());
    }

    fn objects(&self) -> Vec<Value> {
        let (name, requests) = (self.name, format!("cpu={}m", self.millicores));
        let plain = deployment(name, self.replicas, &requests);
        let owned_pods = |api_version: &str, kind: &str| {
            let owner = json!({"apiVersion": api_version, "kind": kind, "name": name, "uid": name, "controller": true});
            let pods = (0..self.replicas).map(|number| pod(&format!("{name}-{number}"), "", &requests));
            pods.map(move |pod| pod.labels(&format!("app={name}")).with("/metadata/ownerReferences", json!([owner])))
        };
        let mut objects = match self.sort {
            Sort::Plain | Sort::Limping => vec![plain],
            Sort::Stateful => vec![
                plain
                    .with("/kind", "StatefulSet")
                    .with("/spec", json!({"serviceName": name, "podManagementPolicy": "Parallel"})),
            ],
            Sort::Meshed => vec![with_istio(plain)],
            Sort::LocalData => vec![with_volume(plain, json!({"emptyDir": {}}))],
            Sort::HighPriority => vec![plain.priority_class("high")],
            Sort::TiedByName => vec![plain.with_pod_spec("/nodeName", &*self.nodes[0])],
            Sort::TiedByVolume => {
                let [volume, claim] = local_volume(name, &self.nodes[0]);
                vec![volume, claim, with_volume(plain, json!({"persistentVolumeClaim": {"claimName": name}}))]
            }
            Sort::RunOnce => {
                owned_pods("tekton.dev/v1", "TaskRun").map(|pod| pod.with_pod_spec("/restartPolicy", "Never")).collect()
            }
            Sort::Primary => {
                let labels = format!("cnpg.io/cluster={name},cnpg.io/instanceRole=primary,role=primary");
                owned_pods("postgresql.cnpg.io/v1", "Cluster").map(|pod| pod.labels(&labels)).collect()
            }
        };
        if let Some(unavailable) = self.budget {
            let spec = json!({"selector": {"matchLabels": {"app": name}}, "minAvailable": self.replicas - unavailable});
            objects.push(object(BUDGET, &format!("default/{name}"), json!({"spec": spec})));
        }
        objects
    }
}

fn with_volume(workload: Value, source: Value) -> Value {
    workload
        .with_pod_spec("/volumes", json!([source.with("/name", "data")]))
        .with_pod_spec("/containers/0/volumeMounts", json!([{"name": "data", "mountPath": "/data"}]))
}

/// The sidecar and the volumes that Istio injects.
fn with_istio(workload: Value) -> Value {
    let names = ["istio-envoy", "istio-data", "workload-socket", "credential-socket", "workload-certs"];
    let volumes = json!(names.map(|name| json!({"name": name, "emptyDir": {}}))).with("/0/emptyDir/medium", "Memory");
    let mounts = names.map(|name| json!({"name": name, "mountPath": format!("/var/run/{name}")}));
    let main = workload["spec"]["template"]["spec"]["containers"][0].clone();
    let proxy = container("istio-proxy", "").with("/volumeMounts", json!(mounts));
    workload.with_pod_spec("/containers", json!([main, proxy])).with_pod_spec("/volumes", volumes)
}

/// A volume and its claim, bound to each other.
fn local_volume(name: &str, node: &str) -> [Value; 2] {
    let term = json!({"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": [node]}]});
    let volume = json!({
        "capacity": {"storage": "1Gi"},
        "accessModes": ["ReadWriteOnce"],
        "local": {"path": "/mnt/data"},
        "claimRef": {"namespace": "default", "name": name},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}},
    });
    let claim =
        json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}, "volumeName": name});
    [
        object(("v1", "PersistentVolume"), name, json!({"spec": volume})),
        object(("v1", "PersistentVolumeClaim"), &format!("default/{name}"), json!({"spec": claim}))
            .with("/metadata/annotations", json!({"pv.kubernetes.io/bind-completed": "yes"})),
    ]
}

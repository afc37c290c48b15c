//! Makes up a group of nodes near their limit and a change to a DaemonSet on them.

use fastrand::Rng;
use serde_json::{Value, json};

use crate::support::api::{POD, key};
use crate::support::cluster::Cluster;
use crate::support::objects::{
    Build, container, daemonset, limit_range, namespace, node, object, pod, priority_class, runtime_class,
};
use crate::support::wait::wait_for;

const NODES: usize = 24;
const BUDGET: (&str, &str) = ("policy/v1", "PodDisruptionBudget");
/// Each resource with the largest request that a container gets, in the unit of [`text`].
const RESOURCES: [(&str, i64); 5] = [
    ("cpu", 900),
    ("memory", 900 << 20),
    ("ephemeral-storage", 1 << 30),
    ("example.com/widget", 2),
    ("hugepages-2Mi", 4),
];

pub fn classes() -> [Value; 8] {
    let patient = |name, value| priority_class(name, value).with("/preemptionPolicy", "Never");
    [
        priority_class("low", -5),
        priority_class("usual", 10).with("/globalDefault", true),
        priority_class("middle", 100),
        priority_class("high", 1000),
        // A bystander that preempted in its turn would add victims that are not the planned pod's.
        patient("bystander", 50),
        patient("patient", 5000),
        priority_class("top", 100_000),
        runtime_class("sandbox", "cpu=75m,memory=30Mi"),
    ]
}

fn text(resource: &str, amount: i64) -> String {
    match resource {
        "cpu" => format!("{amount}m"),
        "hugepages-2Mi" => format!("{}Mi", 2 * amount),
        _ => amount.to_string(),
    }
}

/// A request from a plan, in the unit of [`text`].
fn amount(request: &Value, resource: &str) -> i64 {
    let value = request[resource].as_f64().unwrap_or(0.0);
    match resource {
        "cpu" => (value * 1000.0).round() as i64,
        "hugepages-2Mi" => value as i64 >> 21,
        _ => value as i64,
    }
}

pub struct Trial<'a> {
    pub cluster: &'a Cluster,
    /// The namespace, and the value of the nodes' label `group`.
    pub group: String,
    pub rng: Rng,
}

impl Trial<'_> {
    fn chance(&mut self, percent: u32) -> bool {
        self.rng.u32(..100) < percent
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }

    fn container(&mut self, name: &str, may_be_vague: bool) -> (Value, [i64; 5]) {
        let (mut made, mut amounts) = (container(name, ""), [0; 5]);
        for (index, (resource, most)) in RESOURCES.into_iter().enumerate() {
            // Huge pages are refused without CPU or memory beside them.
            if self.chance(if index < 2 { 85 } else { 15 }) && (index < 4 || amounts[0] > 0)
                || index < 2 && !may_be_vague
            {
                amounts[index] = self.rng.i64(1..=most);
                let field = if index > 2 || may_be_vague && self.chance(20) { "limits" } else { "requests" };
                made["resources"][field][resource] = text(resource, amounts[index]).into();
            }
        }
        (made, amounts)
    }

    fn subject(&mut self, version: &str) -> Value {
        let count = self.rng.usize(1..=2);
        let containers: Vec<_> = (0..count).map(|n| self.container(&format!("c{n}"), true).0).collect();
        let mut ds =
            daemonset(&format!("{}/subject", self.group), "").version(version).on(&format!("group={}", self.group));
        ds = ds.with_pod_spec("/containers", containers);
        if self.chance(40) {
            let init = |n| {
                let made = self.container(&format!("i{n}"), true).0;
                if self.chance(50) { made.with("/restartPolicy", "Always") } else { made }
            };
            ds = ds.with_pod_spec("/initContainers", (0..3).map(init).collect::<Vec<_>>());
        } else if self.cluster.minor >= 34 && self.chance(20) {
            ds = ds.with_pod_spec("/resources/requests/cpu", format!("{}m", self.rng.u32(1800..2500)));
            // Beside huge pages and a LimitRange, the pod needs a memory request too. That has a test of its own.
            if self.cluster.plan(&ds, &[])["refusals"] != json!([]) {
                ds = ds.with_pod_spec("/resources/requests/memory", "2Gi");
            }
        }
        if self.chance(25) {
            ds = ds.with_pod_spec("/runtimeClassName", "sandbox");
        }
        if self.chance(30) {
            ds = ds.host_port(9100);
        }
        let class = self.pick(&["", "", "low", "middle", "high", "high", "patient", "system-cluster-critical"]);
        ds.priority_class(class)
    }

    /// Builds the cluster as it is before the change, and gives the changed DaemonSet.
    pub fn arrange(&mut self) -> Value {
        let (cluster, group) = (self.cluster, self.group.clone());
        cluster.add([namespace(&group)]);
        if self.chance(30) {
            cluster.add([limit_range(&group, "defaultRequest", "cpu=120m,memory=70Mi")]);
        }
        let before = self.chance(70).then(|| self.subject("old"));
        let surges = before.is_some() && self.chance(30);
        let mut after = self.subject("new");
        after = if surges { after.rolling_update(0, "100%") } else { after.rolling_update("100%", 0) };
        if self.chance(50) {
            after = after.with_pod_spec("/tolerations", json!([{"key": "special", "operator": "Exists"}]));
        }
        // Only to aim at the limit. If these figures are wrong, the verdicts at the limit will be too.
        let request = cluster.plan(&after, &[])["request"].take();
        let old_request = before.as_ref().map_or(Value::Null, |ds| cluster.plan(ds, &[])["request"].take());

        let (mut nodes, mut pods) = (Vec::new(), Vec::new());
        for number in 0..NODES {
            let name = format!("{group}-{number:02}");
            let (fillers, used) = self.fillers(&name, !json!(before).to_string().contains("hostPort"));
            let mut allocatable = Vec::new();
            for (index, (resource, most)) in RESOURCES.into_iter().enumerate() {
                let (bystander, old) = (if index < 2 { 200 } else { 0 }, amount(&old_request, resource));
                let exact = used[index] + bystander + amount(&request, resource) + if surges { old } else { 0 };
                let (less, more) = (-self.rng.i64(1..=2 * most), self.rng.i64(1..=most));
                let slack = if self.chance(55) { more } else { self.pick(&[0, 0, -1, less]) };
                allocatable.push(format!("{resource}={}", text(resource, (exact + slack).max(old + bystander))));
            }
            let slots = fillers.len() as i64 + 2 + i64::from(surges) + self.pick(&[9, 9, 9, 0, 0, -1]);
            allocatable.push(format!("pods={}", slots.max(2)));
            let made = node(&name, &allocatable.join(",")).labels(&format!("group={group}"));
            nodes.push(if self.chance(8) { made.taint("special", "", "NoSchedule") } else { made });
            pods.extend(fillers);
        }
        let untainted = nodes.iter().filter(|node| node["spec"]["taints"].is_null()).count();
        cluster.add(nodes);
        let bystander = daemonset(&format!("{group}/bystander"), "cpu=200m,memory=200")
            .on(&format!("group={group}"))
            .priority_class("bystander")
            .with_pod_spec("/tolerations", json!([{"operator": "Exists"}]));
        cluster.deploy(&bystander, NODES);
        if let Some(ds) = &before {
            cluster.deploy(ds, untainted);
        }
        cluster.add(pods.clone());
        self.disturb(&pods, after["spec"]["template"]["spec"]["priorityClassName"] != "system-cluster-critical");
        after
    }

    /// A node's workloads, and what they request together.
    fn fillers(&mut self, node: &str, mut port_is_free: bool) -> (Vec<Value>, [i64; 5]) {
        let (mut used, count) = ([0; 5], self.rng.usize(1..=5));
        let filler = |number| {
            let (container, amounts) = self.container("main", false);
            for (total, amount) in used.iter_mut().zip(amounts) {
                *total += amount;
            }
            let made = pod(&format!("{}/{node}-{number}", self.group), node, "")
                .with("/spec/containers", json!([container]))
                .priority_class(self.pick(&["low", "low", "", "", "middle", "high", "top"]));
            let made = if self.chance(30) { made.labels(&format!("guarded={node}")) } else { made };
            // A kubelet would reject a second holder of the port.
            if self.chance(15) && std::mem::take(&mut port_is_free) { made.host_port(9100) } else { made }
        };

        ((0..count).map(filler).collect(), used)
    }

    /// Adds disruption budgets, and makes some pods finish. Some that cannot be victims terminate for ever.
    fn disturb(&mut self, pods: &[Value], outranks_subject: bool) {
        let api = &self.cluster.api;
        let mut guarded = std::collections::BTreeMap::<_, u64>::new();
        for pod in pods {
            let key = key(pod);
            if let Some(node) = pod["metadata"]["labels"]["guarded"].as_str() {
                *guarded.entry(node).or_default() += 1;
            } else if self.chance(5) {
                api.patch_status(POD, &key, &json!({"phase": "Succeeded"}));
            } else if pod["spec"]["priorityClassName"] == "top" && outranks_subject && self.chance(30) {
                api.merge(POD, &key, &json!({"metadata": {"finalizers": ["example.com/hold"]}}));
                api.delete(POD, &key);
            }
        }
        // One budget a node, since a shared one would make the victims depend on which node goes first.
        for (node, pods) in &guarded {
            let spec =
                json!({"selector": {"matchLabels": {"guarded": node}}, "minAvailable": pods - self.rng.u64(..2)});
            api.create(&object(BUDGET, &format!("{}/{node}", self.group), json!({"spec": spec})));
        }
        for (node, pods) in guarded {
            let key = format!("{}/{node}", self.group);
            wait_for("the disruption controller", || api.get(BUDGET, &key)["status"]["currentHealthy"] == pods);
        }
    }
}

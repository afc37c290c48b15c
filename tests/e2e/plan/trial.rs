//! Makes up a group of nodes near their limit and a change to a DaemonSet on them.

use fastrand::Rng;
use serde_json::{Value, json};

use crate::support::api::{DAEMONSET, POD, key};
use crate::support::applier::Applier;
use crate::support::cluster::Cluster;
use crate::support::objects::{
    Build, container, daemonset, limit_range, namespace, node, object, pod, priority_class, runtime_class,
};
use crate::support::rollout::wait_for_rollout;
use crate::support::wait::wait_for;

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
    pub applier: Applier,
    pub nodes: usize,
}

impl Trial<'_> {
    pub fn chance(&mut self, percent: u32) -> bool {
        self.rng.u32(..100) < percent
    }

    pub(super) fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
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
            let alone = ds.clone().with("/metadata/name", "alone");
            if self.cluster.plan(&alone, &[])["refusals"] != json!([]) {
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

    /// Somebody other than the applier changes the DaemonSet.
    fn edit(&mut self, before: &Value) {
        let kubectl = |args: &[&str]| self.cluster.kubectl(&[&["-n", &self.group], args].concat());
        // Helm removes what its previous manifest had, whoever set it last, and no plan can see that manifest.
        let has_cpu = before["spec"]["template"]["spec"]["containers"][0].to_string().contains("cpu");
        let may_resize = !has_cpu || self.applier != Applier::HelmThreeWay;
        let cpu = format!("--requests=cpu={}m", self.rng.u32(1..400));
        let tolerations =
            json!({"spec": {"template": {"spec": {"tolerations": [{"operator": "Exists"}]}}}}).to_string();
        match self.rng.u32(..6) {
            0 => kubectl(&["rollout", "restart", "daemonset/subject"]).success(),
            1 => kubectl(&["set", "env", "daemonset/subject", "-c", "c0", "DEBUG=1"]).success(),
            2 => kubectl(&["patch", "daemonset/subject", "-p", &tolerations]).success(),
            // It is refused where it would go over a limit.
            3 | 4 if may_resize => kubectl(&["set", "resources", "daemonset/subject", "-c", "c0", &cpu]),
            _ => return,
        };
    }

    /// Installs the DaemonSet as it is before the change, if there is one, and gives the changed one.
    fn manifests(&mut self) -> Value {
        if self.chance(25) {
            let created = self.subject("new");
            return self.with_rules(created);
        }
        let strategy = match self.rng.u32(..4) {
            0 => json!({}).rolling_update(0, "100%"),
            1 => json!({}).rolling_update(self.pick(&[2, 5, 12]), 0),
            _ => json!({}).rolling_update("100%", 0),
        };
        let is_strategy_patched = self.chance(25);
        let written = if is_strategy_patched { json!({}) } else { strategy.clone() };
        let mut before = self.subject("old").with("", written.clone());
        if self.chance(20) {
            before = before.with("/spec/template/metadata/annotations", Value::Null);
        }
        self.applier.apply(self.cluster, &self.group, &[before.clone()]).success();
        if is_strategy_patched {
            self.cluster.api.patch(DAEMONSET, &key(&before), &strategy);
        }
        self.edit(&before);
        if self.chance(15) {
            return before;
        }
        let after = self.subject("new").with("", written);
        self.with_rules(after)
    }

    /// Builds the cluster as it is before the change, and gives the changed DaemonSet.
    pub fn arrange(&mut self) -> Value {
        let (cluster, group) = (self.cluster, self.group.clone());
        cluster.add([namespace(&group)]);
        if self.chance(30) {
            cluster.add([limit_range(&group, "defaultRequest", "cpu=120m,memory=70Mi")]);
        }
        let after = self.manifests();
        let before = cluster.api.try_get(DAEMONSET, &key(&after)).ok();
        let surges = before
            .as_ref()
            .is_some_and(|daemonset| daemonset["spec"]["updateStrategy"]["rollingUpdate"]["maxSurge"] != 0);
        // Only to aim at the limit. If these figures are wrong, the verdicts at the limit will be too.
        let mut plan = cluster.plan(&after, &[]);
        let (request, old_request) = (plan["request"].take(), plan["request_before"].take());

        let (mut nodes, mut pods) = (Vec::new(), Vec::new());
        for number in 0..self.nodes {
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
            let made = self.in_some_zone(node(&name, &allocatable.join(",")).labels(&format!("group={group}")));
            nodes.push(if self.chance(8) { made.taint("special", "", "NoSchedule") } else { made });
            pods.extend(fillers);
        }
        let untainted = nodes.iter().filter(|node| node["spec"]["taints"].is_null()).count();
        cluster.add(nodes);
        self.add_anchors();
        let bystander = daemonset(&format!("{group}/bystander"), "cpu=200m,memory=200")
            .on(&format!("group={group}"))
            .priority_class("bystander")
            .with_pod_spec("/tolerations", json!([{"operator": "Exists"}]));
        cluster.deploy(&bystander, self.nodes);
        if let Some(ds) = &before {
            let tolerates = ds["spec"]["template"]["spec"]["tolerations"].is_array();
            wait_for_rollout(&cluster.api, &key(ds), if tolerates { self.nodes } else { untainted });
        }
        cluster.add(pods.clone());
        self.disturb(&pods, after["spec"]["template"]["spec"]["priorityClassName"] != "system-cluster-critical");
        self.enforce_some_level();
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
            let made = self.with_some_relation(made);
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

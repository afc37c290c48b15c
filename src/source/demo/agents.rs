//! The demo's DaemonSets and their pods.

use serde_json::{Value, json};

use super::{
    hosts::Host,
    parts::{container, minutes_ago},
};
use crate::model::{CRITICAL_PRIORITY, Kind, NODE_CRITICAL};

/// The situation that a DaemonSet demonstrates. The documentation of the `demo` module describes the problems.
#[derive(Clone, Copy, PartialEq)]
enum Scenario {
    Critical,
    Network,
    Preempting,
    OutOfMemory,
    GpuOnly,
    Stranded,
    Inflated,
    Stalled,
    Unready,
}

pub struct Agent {
    namespace: &'static str,
    name: &'static str,
    /// The template's request, in millicores and mebibytes.
    request: (i64, i64),
    max_unavailable: &'static str,
    scenario: Scenario,
}

const fn agent(
    namespace: &'static str,
    name: &'static str,
    request: (i64, i64),
    max_unavailable: &'static str,
    scenario: Scenario,
) -> Agent {
    Agent { namespace, name, request, max_unavailable, scenario }
}

pub const AGENTS: [Agent; 9] = [
    agent("kube-system", "aws-node", (50, 64), "10%", Scenario::Network),
    agent("kube-system", "kube-proxy", (100, 64), "10%", Scenario::Critical),
    agent("kube-system", "ebs-csi-node", (30, 120), "10%", Scenario::Preempting),
    agent("kube-system", "nvidia-device-plugin", (50, 64), "1", Scenario::GpuOnly),
    agent("monitoring", "node-exporter", (20, 48), "1", Scenario::OutOfMemory),
    agent("logging", "fluent-bit", (250, 180), "25%", Scenario::Stranded),
    agent("monitoring", "datadog-agent", (200, 256), "10%", Scenario::Inflated),
    agent("security", "falco", (100, 512), "2", Scenario::Stalled),
    agent("tracing", "otel-collector", (100, 200), "1", Scenario::Unready),
];

impl Agent {
    fn is_critical(&self) -> bool {
        matches!(self.scenario, Scenario::Critical | Scenario::Network | Scenario::Preempting | Scenario::GpuOnly)
    }

    fn spec(&self, request: (i64, i64), revision: usize) -> Value {
        let mut spec = json!({"containers": [container(self.name, request)], "tolerations": [{"operator": "Exists"}]});
        spec["containers"][0]["image"] = format!("registry.example/{}:{revision}", self.name).into();
        if self.is_critical() {
            spec["priorityClassName"] = NODE_CRITICAL.into();
        }
        match self.scenario {
            Scenario::GpuOnly => spec["nodeSelector"] = json!({"nvidia.com/gpu.present": "true"}),
            Scenario::OutOfMemory => {
                spec["containers"][0]["ports"] = json!([{"containerPort": 9100, "hostPort": 9100}]);
                spec["containers"][0]["resources"]["limits"] = json!({"memory": "64Mi"});
            }
            Scenario::Network => {
                spec["hostNetwork"] = true.into();
                spec["volumes"] = json!([{"name": "cni", "hostPath": {"path": "/etc/cni/net.d"}}]);
                spec["containers"][0]["volumeMounts"] = json!([{"name": "cni", "mountPath": "/host/etc/cni/net.d"}]);
            }
            Scenario::Unready => spec["tolerations"] = json!([]),
            _ => {}
        }
        spec
    }

    fn metadata(&self, suffix: &str, revision: usize, age: usize) -> Value {
        json!({
            "namespace": self.namespace,
            "name": format!("{}-{suffix}", self.name),
            "creationTimestamp": minutes_ago(age),
            "labels": {"app": self.name, "controller-revision-hash": format!("r{revision}")},
            "ownerReferences": [{"apiVersion": "apps/v1", "kind": "DaemonSet", "name": self.name, "controller": true}],
        })
    }

    /// How many minutes ago the template last changed.
    fn edited(&self) -> usize {
        match self.scenario {
            Scenario::Stranded => 42,
            Scenario::Stalled => 95,
            _ => 1900,
        }
    }

    /// Returns the DaemonSet, its two ControllerRevisions, and its VPA if it has one.
    pub fn objects(&self) -> Vec<(Kind, Value)> {
        let template =
            |revision| json!({"metadata": {"labels": {"app": self.name}}, "spec": self.spec(self.request, revision)});
        let metadata =
            json!({"namespace": self.namespace, "name": self.name, "creationTimestamp": minutes_ago(200_000)});
        let strategy = json!({"rollingUpdate": {"maxUnavailable": self.max_unavailable}});
        let mut objects = vec![(
            Kind::DaemonSet,
            json!({"metadata": metadata, "spec": {"template": template(2), "updateStrategy": strategy}}),
        )];
        for (revision, age) in [(1, 200_000), (2, self.edited())] {
            let metadata = self.metadata(&format!("r{revision}"), revision, age);
            objects.push((
                Kind::Revision,
                json!({"metadata": metadata, "revision": revision, "data": {"spec": {"template": template(revision)}}}),
            ));
        }
        if self.scenario == Scenario::Inflated {
            let recommendation = json!({"containerName": self.name, "target": {"cpu": "350m", "memory": "700Mi"}});
            objects.push((
                Kind::Vpa,
                json!({
                    "metadata": metadata,
                    "spec": {"targetRef": {"apiVersion": "apps/v1", "kind": "DaemonSet", "name": self.name}},
                    "status": {"recommendation": {"containerRecommendations": [recommendation]}},
                }),
            ));
        }
        objects
    }

    /// Returns the DaemonSet's pod for `host`, and the millicores and mebibytes that the pod takes up there. Returns
    /// `None` if the node is not eligible.
    pub fn pod(&self, host: &Host) -> Option<(Value, (i64, i64))> {
        if self.scenario == Scenario::GpuOnly && !host.has_gpu() || self.scenario == Scenario::Unready && host.has_gpu()
        {
            return None;
        }
        let pulling = self.scenario == Scenario::Stalled && matches!(host.index, 2 | 26);
        let revision = if self.scenario == Scenario::Stalled && !pulling { 1 } else { 2 };
        let age = if revision == 1 { 1950 } else { self.edited() - host.index / 10 };
        let mut taken = if self.scenario == Scenario::Inflated { (350, 612) } else { self.request };
        let ready = self.scenario != Scenario::Unready || host.index.is_multiple_of(4);
        let mut pod = json!({
            "metadata": self.metadata(&host.suffix(self.name), revision, age),
            "spec": self.spec(taken, revision),
            "status": {"phase": "Running", "startTime": minutes_ago(age), "conditions": [
                {"type": "Ready", "status": if ready { "True" } else { "False" },
                 "lastTransitionTime": minutes_ago(age.min(25))},
            ]},
        });
        pod["spec"]["priority"] = if self.is_critical() { CRITICAL_PRIORITY + 1000 } else { 0 }.into();
        if self.scenario == Scenario::Unready {
            pod["spec"]["containers"] = json!([container(self.name, taken), container("istio-proxy", (100, 128))]);
            taken = (taken.0 + 100, taken.1 + 128);
        }
        let preempts = self.scenario == Scenario::Preempting && host.saw_preemption();
        if preempts || self.scenario == Scenario::Stranded && matches!(host.index, 4 | 11 | 17) {
            let pin = json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": [host.name]}]});
            pod["spec"]["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"] =
                json!({"nodeSelectorTerms": [pin]});
            pod["status"] = json!({"phase": "Pending"});
            if preempts {
                pod["metadata"]["creationTimestamp"] = minutes_ago(0).into();
                pod["status"]["nominatedNodeName"] = host.name.clone().into();
            }
            return Some((pod, (0, 0)));
        }
        pod["spec"]["nodeName"] = host.name.clone().into();
        if pulling {
            let container = json!({"name": self.name, "state": {"waiting": {"reason": "ImagePullBackOff"}}});
            pod["status"] = json!({"phase": "Pending", "containerStatuses": [container]});
        }
        match self.scenario {
            Scenario::OutOfMemory if host.has_gpu() => self.crash(&mut pod, 137, "OOMKilled", ""),
            Scenario::Network if host.lacks_network() => {
                self.crash(&mut pod, 1, "Error", "no IP addresses are available")
            }
            Scenario::Unready if host.saw_preemption() => {
                pod["metadata"]["deletionTimestamp"] = minutes_ago(0).into();
                let mark = json!({"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler"});
                pod["status"] = json!({"phase": "Failed", "conditions": [mark]});
            }
            _ => {}
        }
        Some((pod, taken))
    }

    fn crash(&self, pod: &mut Value, exit_code: i32, reason: &str, message: &str) {
        let exit = json!({"exitCode": exit_code, "reason": reason, "message": message, "finishedAt": minutes_ago(2)});
        pod["status"]["conditions"][0]["status"] = "False".into();
        pod["status"]["containerStatuses"] = json!([{
            "name": self.name,
            "restartCount": 9,
            "state": {"waiting": {"reason": "CrashLoopBackOff"}},
            "lastState": {"terminated": exit},
        }]);
    }
}

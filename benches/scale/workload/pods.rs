//! Running, Ready pods, with what controllers, admission and the kubelet add to a template.

use serde_json::{Value, json};

use super::{LONG_AGO, Owner, uid};

#[derive(Clone, Copy)]
pub struct PodId {
    pub node: usize,
    pub slot: usize,
    /// How many pods have held the slot before.
    pub generation: usize,
}

impl PodId {
    /// The end of the pod's name.
    pub fn suffix(self) -> String {
        format!("{:04x}g{:x}", self.node, self.generation)
    }

    pub fn uid(self) -> String {
        uid(&[self.node, self.slot, self.generation])
    }
}

impl Owner {
    pub fn pod(&self, suffix: &str, uid: &str, node: &str) -> Value {
        let mut pod = self.template();
        pod["apiVersion"] = "v1".into();
        pod["kind"] = "Pod".into();

        let (metadata, reference) = (&mut pod["metadata"], self.reference());
        let prefix = format!("{}-", reference["name"].as_str().unwrap());
        metadata["name"] = format!("{prefix}{suffix}").into();
        metadata["generateName"] = prefix.into();
        metadata["namespace"] = self.namespace.as_str().into();
        metadata["uid"] = uid.into();
        metadata["creationTimestamp"] = LONG_AGO.into();
        metadata["ownerReferences"] = json!([reference]);
        if self.daemonset.is_some() {
            metadata["labels"]["controller-revision-hash"] = self.revision.as_str().into();
            metadata["labels"]["pod-template-generation"] = "1".into();
        } else {
            metadata["labels"]["pod-template-hash"] = self.revision.as_str().into();
        }

        let spec = &mut pod["spec"];
        spec["nodeName"] = node.into();
        spec["priority"] = self.priority.map_or(0, |(_, value)| value).into();
        spec["preemptionPolicy"] = "PreemptLowerPriority".into();
        spec["enableServiceLinks"] = true.into();
        spec["tolerations"] = self.tolerations().into();
        if self.daemonset.is_some() {
            let term = json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]});
            spec["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"] =
                json!({"nodeSelectorTerms": [term]});
        }
        pod["status"] = status(&pod["spec"]["containers"][0], uid);
        pod
    }

    fn tolerations(&self) -> Vec<Value> {
        let tolerate = |taint: &str, effect: &str| {
            let key = format!("node.kubernetes.io/{taint}");
            json!({"key": key, "operator": "Exists", "effect": effect})
        };
        let mut tolerations = vec![tolerate("not-ready", "NoExecute"), tolerate("unreachable", "NoExecute")];
        if self.daemonset.is_some() {
            let taints = ["disk-pressure", "memory-pressure", "pid-pressure", "unschedulable"];
            tolerations.extend(taints.map(|taint| tolerate(taint, "NoSchedule")));
        } else {
            for toleration in &mut tolerations {
                toleration["tolerationSeconds"] = 300.into();
            }
        }
        tolerations
    }
}

fn status(container: &Value, uid: &str) -> Value {
    let conditions = ["PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled"]
        .map(|kind| json!({"type": kind, "status": "True", "lastProbeTime": null, "lastTransitionTime": LONG_AGO}));
    json!({
        "phase": "Running",
        "qosClass": "Burstable",
        "startTime": LONG_AGO,
        "conditions": conditions,
        "containerStatuses": [{
            "name": container["name"],
            "image": container["image"],
            "imageID": format!("images.example/service@sha256:{:064x}", 1),
            "containerID": format!("containerd://{uid}"),
            "ready": true,
            "started": true,
            "restartCount": 0,
            "state": {"running": {"startedAt": LONG_AGO}},
            "lastState": {},
            "allocatedResources": container["resources"]["requests"],
            "resources": container["resources"],
        }],
    })
}

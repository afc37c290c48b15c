//! The DaemonSets and applications that own the pods, and their pod templates.

use serde_json::{Value, json};

use super::{EVERYWHERE, LONG_AGO, POOLS, TEAMS, hash, uid};

pub const PRIORITY_CLASSES: [(&str, i32); 3] = [("batch", -10), ("service", 1000), ("node-agent", 100_000)];

pub struct Owner {
    pub name: String,
    pub namespace: String,
    pub uid: String,
    /// The hash of the current revision.
    pub revision: String,
    /// Which DaemonSet this is, if it is one.
    pub daemonset: Option<usize>,
    pub priority: Option<(&'static str, i32)>,
    pub millicores: u64,
    mebibytes: u64,
    anti_affinity: bool,
}

impl Owner {
    pub fn daemonset(index: usize) -> Self {
        Self {
            name: format!("agent-{index}"),
            namespace: "agents".to_owned(),
            uid: uid(&[index, 4]),
            revision: format!("{:010x}", hash(&[index, 5]) >> 24),
            daemonset: Some(index),
            // Half can preempt, so that a plan has victims to find.
            priority: index.is_multiple_of(2).then_some(PRIORITY_CLASSES[2]),
            millicores: [100, 50, 25, 200, 150][index % 5],
            mebibytes: [128, 64, 256][index % 3],
            anti_affinity: false,
        }
    }

    pub fn application(index: usize) -> Self {
        let pick = |salt: usize, count: usize| hash(&[index, salt]) % count;
        Self {
            name: format!("service-{index}"),
            namespace: format!("team-{}", pick(6, TEAMS)),
            uid: uid(&[index, 7]),
            revision: format!("{:010x}", hash(&[index, 8]) >> 24),
            daemonset: None,
            priority: PRIORITY_CLASSES[..2].get(pick(9, 4)).copied(),
            millicores: [100, 250, 500, 500, 750, 1000, 1000, 2000][pick(10, 8)] + 10 * pick(11, 4) as u64,
            mebibytes: 128 * (1 + pick(12, 22) as u64),
            anti_affinity: pick(13, 20) == 0,
        }
    }

    pub fn selector(&self) -> Value {
        json!({"matchLabels": {"app.kubernetes.io/name": self.name}})
    }

    /// Defaults are spelled out, so that the replay server sends what the real one does.
    pub fn template(&self) -> Value {
        let mut spec = json!({
            "containers": [self.container()],
            "volumes": [{"name": "config", "configMap": {"name": self.name, "defaultMode": 420}}],
            "dnsPolicy": "ClusterFirst",
            "restartPolicy": "Always",
            "schedulerName": "default-scheduler",
            "securityContext": {},
            "terminationGracePeriodSeconds": 30,
        });
        if let Some((class, _)) = self.priority {
            spec["priorityClassName"] = class.into();
        }
        if let Some(pool) = self.pool() {
            spec["nodeSelector"] = json!({"karpenter.sh/nodepool": format!("pool-{pool}")});
        }
        if self.anti_affinity {
            let term = json!({"labelSelector": self.selector(), "topologyKey": "kubernetes.io/hostname"});
            spec["affinity"] = json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}});
        }
        let labels = json!({"app.kubernetes.io/name": self.name, "team": self.namespace});
        json!({"metadata": {"labels": labels, "annotations": {"prometheus.io/scrape": "true"}}, "spec": spec})
    }

    fn container(&self) -> Value {
        let mut port = json!({"name": "http", "containerPort": 8080, "protocol": "TCP"});
        if let Some(index @ ..3) = self.daemonset {
            port["hostPort"] = (9100 + index).into();
        }
        let memory = format!("{}Mi", self.mebibytes);
        json!({
            "name": "main",
            "image": format!("images.example/{}:v1", self.name),
            "imagePullPolicy": "IfNotPresent",
            "env": [
                {"name": "SERVICE_NAME", "value": self.name},
                {"name": "LOG_LEVEL", "value": "info"},
                {"name": "POD_NAME", "valueFrom": {"fieldRef": {"apiVersion": "v1", "fieldPath": "metadata.name"}}},
            ],
            "ports": [port],
            "resources": {
                "requests": {"cpu": format!("{}m", self.millicores), "memory": memory},
                "limits": {"memory": memory},
            },
            "readinessProbe": {
                "httpGet": {"path": "/ready", "port": "http", "scheme": "HTTP"},
                "periodSeconds": 10, "timeoutSeconds": 1, "successThreshold": 1, "failureThreshold": 3,
            },
            "volumeMounts": [{"name": "config", "mountPath": "/etc/service"}],
            "terminationMessagePath": "/dev/termination-log",
            "terminationMessagePolicy": "File",
        })
    }

    fn pool(&self) -> Option<usize> {
        self.daemonset?.checked_sub(EVERYWHERE)
    }

    pub(super) fn daemonset_object(&self, nodes: usize) -> Value {
        let pods = if self.pool().is_some() { nodes / POOLS } else { nodes };
        json!({
            "apiVersion": "apps/v1",
            "kind": "DaemonSet",
            "metadata": {
                "name": self.name, "namespace": self.namespace, "uid": self.uid, "generation": 1,
                "creationTimestamp": LONG_AGO, "annotations": {"deprecated.daemonset.template.generation": "1"},
            },
            "spec": {
                "selector": self.selector(),
                "template": self.template(),
                "updateStrategy": {"type": "RollingUpdate", "rollingUpdate": {"maxUnavailable": 10, "maxSurge": 0}},
            },
            "status": {
                "observedGeneration": 1, "numberMisscheduled": 0, "desiredNumberScheduled": pods,
                "currentNumberScheduled": pods, "updatedNumberScheduled": pods, "numberReady": pods,
                "numberAvailable": pods,
            },
        })
    }

    pub fn reference(&self) -> Value {
        let (kind, name) = match self.daemonset {
            Some(_) => ("DaemonSet", self.name.clone()),
            None => ("ReplicaSet", format!("{}-{}", self.name, self.revision)),
        };
        json!({
            "apiVersion": "apps/v1", "kind": kind, "name": name, "uid": self.uid,
            "controller": true, "blockOwnerDeletion": true,
        })
    }
}

/// The revision that the controller would record for `daemonset` as the API server stores it.
pub fn controller_revision(owner: &Owner, daemonset: &Value) -> Value {
    let mut template = daemonset["spec"]["template"].clone();
    let mut labels = template["metadata"]["labels"].clone();
    template["$patch"] = "replace".into();
    labels["controller-revision-hash"] = owner.revision.as_str().into();
    json!({
        "apiVersion": "apps/v1",
        "kind": "ControllerRevision",
        "metadata": {
            "name": format!("{}-{}", owner.name, owner.revision), "namespace": owner.namespace,
            "creationTimestamp": LONG_AGO, "labels": labels, "ownerReferences": [owner.reference()],
        },
        "revision": 1,
        "data": {"spec": {"template": template}},
    })
}

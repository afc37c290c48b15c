//! Reads from a workload's pod the traits that decide whether we may evict it.

use super::{intern::Interner, wire};
use crate::model::*;

/// Each service mesh's sidecar, with the name prefixes of the volumes that the mesh injects. These volumes are not
/// local data: they hold sockets, certificates and generated configuration, which a new pod makes afresh.
const MESH_VOLUMES: [(&str, &[&str]); 4] = [
    ("istio-proxy", &["istio-", "workload-socket", "workload-certs", "credential-socket"]),
    ("linkerd-proxy", &["linkerd-"]),
    ("kuma-sidecar", &["kuma-"]),
    ("consul-dataplane", &["consul-connect-"]),
];

/// Pod labels whose value is the suffix of the ReplicaSet's name, each with the kind that owns such a ReplicaSet. With
/// `pod-template-hash: 5d4f`, the ReplicaSet `web-5d4f` belongs to the Deployment `web`.
const TEMPLATE_HASHES: [(&str, &str); 2] =
    [("pod-template-hash", "Deployment"), ("rollouts-pod-template-hash", "Rollout")];

impl wire::Pod {
    pub(super) fn eviction_traits(&self, interner: &mut Interner) -> EvictionTraits {
        let is_of_job = self.metadata.controller().is_some_and(|owner| owner.kind == "Job");
        EvictionTraits {
            workload: self.workload(interner),
            // A snapshot from an earlier release has no restartPolicy, so an empty one counts as Always.
            runs_once: is_of_job || !matches!(&*self.spec.restart_policy, "" | "Always"),
            has_local_data: self.spec.volumes.iter().any(|volume| self.holds_local_data(volume)),
            do_not_disrupt: self.do_not_disrupt(),
            // Binding by the scheduler leaves no managed field. So if a field manager owns nodeName, the pod was
            // created with it.
            is_tied_by_node_name: self
                .metadata
                .managed_fields
                .iter()
                .any(|manager| manager.fields_v1.spec.node_name.is_some()),
            never_preempts: self.spec.preemption_policy == "Never",
        }
    }

    fn workload(&self, interner: &mut Interner) -> Option<Workload> {
        let meta = &self.metadata;
        let owner = meta.controller()?;
        let above_replica_set = |(label, kind): &(&str, &'static str)| {
            Some((*kind, owner.name.strip_suffix(meta.labels.get(*label)?)?.strip_suffix('-')?))
        };
        let (kind, name) = match TEMPLATE_HASHES.iter().find_map(above_replica_set) {
            Some(above) if owner.kind == "ReplicaSet" => above,
            _ => (&*owner.kind, &*owner.name),
        };
        Some(Workload {
            namespace: interner.text(&meta.namespace),
            kind: interner.text(kind),
            name: interner.text(name),
        })
    }

    fn holds_local_data(&self, volume: &wire::Volume) -> bool {
        if !volume.is_local() || volume.empty_dir.as_ref().is_some_and(|dir| dir.medium == "Memory") {
            return false;
        }
        let annotations = &self.metadata.annotations;
        let is_listed = annotations.safe_to_evict_volumes.split(',').any(|name| name.trim() == volume.name);
        let is_waived = annotations.safe_to_evict == "true" || (is_listed && !volume.name.is_empty());
        !is_waived && !self.is_of_mesh(volume)
    }

    fn is_of_mesh(&self, volume: &wire::Volume) -> bool {
        let containers = || self.spec.init_containers.iter().chain(&self.spec.containers);
        MESH_VOLUMES.iter().any(|(sidecar, prefixes)| {
            prefixes.iter().any(|prefix| volume.name.starts_with(prefix))
                && containers().any(|container| container.name == *sidecar)
        })
    }

    fn do_not_disrupt(&self) -> DoNotDisrupt {
        let annotations = &self.metadata.annotations;
        if annotations.do_not_evict == "true"
            || annotations.safe_to_evict == "false"
            || annotations.removal_disabled == "true"
            || self.metadata.labels.get("autoscaling.cast.ai/removal-disabled").is_some_and(|value| value == "true")
        {
            return DoNotDisrupt::Always;
        }
        if matches!(&*annotations.do_not_disrupt, "" | "false") {
            return DoNotDisrupt::No;
        }
        // The value is `true` or a duration. Anything else also protects the pod for ever, since whoever mistyped a
        // duration still meant to protect it.
        match annotations.do_not_disrupt.parse::<jiff::SignedDuration>().map(|time| u32::try_from(time.as_secs())) {
            Ok(Ok(seconds)) => DoNotDisrupt::For(seconds),
            _ => DoNotDisrupt::Always,
        }
    }
}

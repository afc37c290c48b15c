//! Decodes a Pod. A DaemonSet's pod keeps its spec and the cause of any failure, and other pods keep much less.

use super::{
    intern::Interner,
    parts, pod_spec,
    slim::{DecodeResult, Wire},
    wire,
};
use crate::model::*;

impl Wire for wire::Pod {
    fn meta(&self) -> &wire::Meta {
        &self.metadata
    }

    fn slim(&self, key: Key, interner: &mut Interner) -> DecodeResult<Option<Object>> {
        let (meta, status) = (&self.metadata, &self.status);
        let phase = match &*status.phase {
            "Pending" | "" => Phase::Pending,
            // The phase Unknown is obsolete. It meant a running pod whose node had stopped reporting.
            "Running" | "Unknown" => Phase::Running,
            "Succeeded" => Phase::Succeeded,
            "Failed" => Phase::Failed,
            other => return parts::unknown("status.phase", other),
        };
        let owner = meta.daemonset();
        if owner.is_none() && matches!(phase, Phase::Succeeded | Phase::Failed) {
            return Ok(None);
        }
        let bound = !self.spec.node_name.is_empty();
        let (info, daemon) = match owner {
            Some(owner) => {
                let (info, daemon) = self.of_daemonset(owner, phase, interner)?;
                (info, Some(Box::new(daemon)))
            }
            None => (self.of_workload(interner)?, None),
        };
        let node = if bound {
            &self.spec.node_name
        } else if owner.is_some()
            && let Some(pinned) = self.spec.affinity.pin()
        {
            pinned
        } else {
            &status.nominated_node_name
        };
        let labels = interner.labels(&meta.labels);
        Ok(Some(Object::Pod(Pod {
            key,
            node: interner.text(node),
            bound,
            nominated: !bound && !status.nominated_node_name.is_empty(),
            preempted: self.is_preempted(),
            phase,
            health: self.health(phase),
            last_exit_second: self.last_exit_second(),
            started: status.start_time,
            deletion: meta.deletion_timestamp,
            labels: interner.label_sets.share(labels),
            info: interner.pod_infos.share(info),
            daemon,
        })))
    }

    fn latest(&self) -> Time {
        let conditions = self.status.conditions.iter().map(|condition| condition.last_transition_time);
        conditions.chain(self.status.start_time).fold(self.metadata.creation_timestamp, Time::max)
    }

    fn redact(&mut self) {
        self.redact_status();
        self.spec.volumes.retain(|volume| volume.is_local() || volume.persistent_volume_claim.is_some());
    }
}

impl wire::Pod {
    /// Returns the resources that the scheduler counts during an in-place resize: the largest of the spec's requests,
    /// the kubelet's allocation and the requests in force. The spec's are ignored if the resize is infeasible. Returns
    /// `None` if the spec can be used as it is.
    fn as_charged(&self, spec: &PodResources, interner: &mut Interner) -> DecodeResult<Option<PodResources>> {
        let infeasible = wire::condition(&self.status.conditions, "PodResizePending")
            .is_some_and(|condition| condition.reason == "Infeasible");
        let mut charge = |asked: &Quantities,
                          in_force: &wire::ResourceRequirements,
                          allocated|
         -> DecodeResult<Option<Quantities>> {
            let mut held = parts::quantities("status.resources.requests", &in_force.requests, interner)?;
            raise(&mut held, &parts::quantities("status.allocatedResources", allocated, interner)?);
            let agrees = held.iter().all(|(name, quantity)| asked.get(name).copied().unwrap_or_default() == *quantity);
            if !infeasible {
                raise(&mut held, asked);
            }
            Ok(if agrees && !infeasible { None } else { Some(held) })
        };
        let mut charged: Option<PodResources> = None;
        for (index, container) in
            spec.containers.iter().enumerate().filter(|(_, container)| container.role != Role::Init)
        {
            if let Some(status) = self.statuses().find(|status| *status.name == *container.name)
                && let Some(in_force) = &status.resources
                && let Some(held) = charge(&container.resources.requests, in_force, &status.allocated_resources)?
            {
                charged.get_or_insert_with(|| spec.clone()).containers[index].resources.requests = held;
            }
        }
        if !spec.pod_level.requests.is_empty()
            && let Some(in_force) = &self.status.resources
            && let Some(mut held) = charge(&spec.pod_level.requests, in_force, &self.status.allocated_resources)?
        {
            held.retain(|name, _| spec.pod_level.requests.contains_key(name));
            charged.get_or_insert_with(|| spec.clone()).pod_level.requests = held;
        }
        Ok(charged)
    }

    fn of_workload(&self, interner: &mut Interner) -> DecodeResult<PodInfo> {
        let meta = &self.metadata;
        // A workload's limits affect no prediction. They are not parsed, since an absurd limit would make the pod
        // unreadable, and leave us unable to judge its node.
        let resources = parts::pod_resources(&self.spec, false, interner)?;
        let is_static = meta.annotations.mirror.is_some();
        let has_daemonset_look_alike =
            meta.owner_references.iter().any(|owner| owner.controller && owner.kind == "DaemonSet");
        // Leave out the node's name, so that replicas can share one `Placement`. `is_tied_by_node_name` records whether
        // the pod was created with a `nodeName`.
        let placement = Placement { node_name: None, ..parts::placement(&self.spec, false, interner)? };
        let constraints = pod_spec::constraints(&self.spec, interner)?;
        Ok(PodInfo {
            request: self.as_charged(&resources, interner)?.unwrap_or(resources).request(),
            priority: self.spec.priority.unwrap_or(0),
            per_node: is_static || has_daemonset_look_alike || meta.annotations.daemon == "true",
            is_static,
            ports: parts::host_ports(&self.spec, interner),
            anti_affinity: pod_spec::affinity_terms(&self.spec.affinity.pod_anti_affinity, interner)?,
            placement: interner.placements.share(placement),
            constraints: if constraints == Constraints::default() { None } else { Some(Box::new(constraints)) },
            eviction: self.eviction_traits(interner),
        })
    }

    fn of_daemonset(
        &self,
        owner: &wire::Owner,
        phase: Phase,
        interner: &mut Interner,
    ) -> DecodeResult<(PodInfo, DaemonInfo)> {
        let meta = &self.metadata;
        let spec = pod_spec::pod_spec(&self.spec, true, interner)?;
        let charged = self.as_charged(&spec.resources, interner)?;
        let mut info = PodInfo::of(&spec);
        if let Some(charged) = &charged {
            info.request = charged.request();
        }
        let mut label = |key| interner.text(meta.labels.get(key).map_or("", |value| value));
        let daemon_meta = DaemonMeta {
            revision_hash: label("controller-revision-hash"),
            template_generation: label("pod-template-generation"),
            limit_ranged: limit_ranged(&meta.annotations.limit_ranger, interner),
            finalizers: interner.texts(&meta.finalizers),
            set_by_vpa: !meta.annotations.vpa_updates.is_empty(),
        };
        // A managed field of the `resize` subresource shows an in-place resize. kubectl strips managed fields, and then
        // the only sign is a generation above 1, or above 2 for a pod whose deletion has raised it.
        let edited = match &meta.managed_fields[..] {
            [] => meta.generation > 1 + i64::from(meta.deletion_timestamp.is_some()),
            writers => writers.iter().any(|writer| writer.subresource == "resize"),
        };
        let ready = wire::condition(&self.status.conditions, "Ready");
        let daemon = DaemonInfo {
            uid: Uid::of(&meta.namespace, &meta.name, &meta.uid),
            owner: Uid::of(&meta.namespace, &owner.name, &owner.uid),
            created: meta.creation_timestamp,
            ready: ready.is_some_and(|ready| ready.status == "True"),
            ready_changed: ready.map(|ready| ready.last_transition_time).unwrap_or_default(),
            restarts: self.statuses().map(|status| status.restart_count).fold(0, u32::saturating_add),
            resized: charged.is_some() || edited,
            spec: interner.pod_specs.share(spec),
            meta: interner.daemon_metas.share(daemon_meta),
            trouble: self.trouble(phase, interner).map(Box::new),
        };
        Ok((info, daemon))
    }
}

/// Returns the (container, resource) pairs whose requests a LimitRange filled in. The annotation reads like
/// "LimitRanger plugin set: cpu, memory request for container a; cpu limit for init container b".
fn limit_ranged(annotation: &str, interner: &mut Interner) -> Vec<(Text, Text)> {
    let mut set = Vec::new();
    let clauses = annotation.trim_start_matches("LimitRanger plugin set: ").split("; ");
    for (resources, target) in clauses.filter_map(|clause| clause.split_once(" request for ")) {
        let container = interner.text(target.rsplit(' ').next().unwrap_or(target));
        set.extend(resources.split(", ").map(|resource| (container.clone(), interner.text(resource))));
    }
    set
}

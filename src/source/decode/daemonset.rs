//! Decodes a DaemonSet and its ControllerRevisions.

use std::{sync::Arc, time::Duration};

use super::{
    intern::Interner,
    parts, pod_spec,
    slim::{DecodeResult, Wire},
    wire,
};
use crate::model::*;

impl Wire for wire::WholeDaemonSet {
    fn meta(&self) -> &wire::Meta {
        &self.0.metadata
    }

    fn slim(&self, key: Key, interner: &mut Interner) -> DecodeResult<Option<Object>> {
        let wire::DaemonSet { metadata: meta, spec, status, rollout_fields, ownership } = &self.0;
        let annotations = &meta.annotations;
        let fields = Fields::of(&spec.template.0.fields);
        let mut helm_release = None;
        if !annotations.helm_release.is_empty() {
            helm_release = Some(interner.key(&annotations.helm_namespace, &annotations.helm_release));
        }
        Ok(Some(Object::DaemonSet(DaemonSet {
            key,
            uid: Uid::of(&meta.namespace, &meta.name, &meta.uid),
            created: meta.creation_timestamp,
            deleting: meta.deletion_timestamp.is_some(),
            status: status.as_ref().map(|status| {
                Box::new(DaemonSetStatus {
                    unobserved_change: (status.observed_generation < meta.generation).then(|| meta.last_write()),
                    has_been_observed: status.observed_generation > 0,
                    desired: status.desired_number_scheduled,
                    scheduled: status.current_number_scheduled,
                })
            }),
            labels: interner.labels(&meta.labels),
            selector: parts::optional_selector(&spec.selector, interner)?,
            template: Arc::new(Template { fields, ..template(&spec.template.0, interner)? }),
            template_generation: interner.text(&annotations.template_generation),
            strategy: strategy(&spec.update_strategy)?,
            has_max_surge: spec
                .update_strategy
                .rolling_update
                .max_surge
                .as_ref()
                .is_some_and(|surge| !matches!(&*surge.0, "0" | "0%")),
            min_ready: Duration::from_secs(spec.min_ready_seconds.into()),
            rollout_fields: Fields::of(rollout_fields),
            ownership: Arc::new(ownership.clone()),
            owner: meta
                .controller()
                .or(meta.owner_references.first())
                .map(|owner| (interner.text(&owner.kind), interner.text(&owner.name))),
            argo_application: interner.text(annotations.argo_tracking.split(':').next().unwrap_or_default()),
            helm_release,
            has_pace_state: annotations.pace_state.is_some(),
            paced_rate: annotations.paced_rate.parse().ok(),
            is_kept_by_helm: annotations.helm_policy == "keep",
            allows_harm: annotations.allow_harm.eq_ignore_ascii_case("true"),
            ignored: annotations.ignore.eq_ignore_ascii_case("true"),
            severity: Severity::ALL
                .iter()
                .copied()
                .find(|level| annotations.severity.eq_ignore_ascii_case(level.name())),
            expects_all_nodes: annotations.expect_all_nodes.eq_ignore_ascii_case("true"),
        })))
    }
}

fn strategy(wire: &wire::UpdateStrategy) -> DecodeResult<Strategy> {
    let budget = |field: &str, text: &Option<pool_template::QuantityText>, default| {
        let Some(pool_template::QuantityText(text)) = text else { return Ok(IntOrPercent::Int(default)) };
        let parsed = match text.strip_suffix('%') {
            Some(percent) => percent.parse().ok().filter(|percent| *percent <= 100).map(IntOrPercent::Percent),
            None => text.parse::<u32>().ok().map(|pods| IntOrPercent::Int(pods as usize)),
        };
        parsed.ok_or(format!(
            "spec.updateStrategy.rollingUpdate.{field}: {text:?} is neither a count nor a percentage up to 100%"
        ))
    };
    match &*wire.kind {
        "OnDelete" => Ok(Strategy::OnDelete),
        "RollingUpdate" | "" => match budget("maxSurge", &wire.rolling_update.max_surge, 0)? {
            surge if !surge.is_zero() => Ok(Strategy::Surge(surge)),
            _ => budget("maxUnavailable", &wire.rolling_update.max_unavailable, 1).map(Strategy::Replace),
        },
        other => parts::unknown("spec.updateStrategy.type", other),
    }
}

/// Decodes a pod template, but leaves its `fields` empty. They are kept only for a DaemonSet, not for its revisions.
fn template(wire: &wire::Template, interner: &mut Interner) -> DecodeResult<Template> {
    let mut spec = pod_spec::pod_spec(&wire.spec, false, interner)?;
    // Only a snapshot of format 1 lacks this digest. Its affinity and spread are incomplete, so they are not used.
    if wire.fields_digest.is_empty() {
        spec.anti_affinity.clear();
        spec.constraints = Constraints::default();
    }
    Ok(Template {
        digest: interner.text(&wire.digest),
        fields_digest: interner.text(&wire.fields_digest),
        fields: Fields::default(),
        needs: wire.needs.clone(),
        labels: interner.labels(&wire.metadata.labels),
        spec,
        is_network_agent: wire.network_agent,
        unmodelled: unmodelled(wire),
    })
}

/// Lists the features of the template that affect scheduling in ways that we do not predict.
fn unmodelled(template: &wire::Template) -> Vec<&'static str> {
    let spec = &template.spec;
    let is_of_format_1 = template.fields_digest.is_empty();
    let has_constraints = !spec.affinity.pod_affinity.required.is_empty()
        || !spec.affinity.pod_anti_affinity.required.is_empty()
        || spec.topology_spread_constraints.iter().any(|constraint| constraint.when_unsatisfiable == "DoNotSchedule")
        || spec.volumes.iter().any(|volume| volume.persistent_volume_claim.is_some());
    let features = [
        ("affinity, spread or claims that a snapshot of format 1 leaves out", is_of_format_1 && has_constraints),
        ("ephemeral volumes and in-tree disks", spec.volumes.iter().any(wire::Volume::is_unmodelled)),
        (NAMED_DRA_CLAIM, spec.resource_claims.iter().any(|claim| claim.resource_claim_template_name.is_empty())),
        ("scheduling gates", !spec.scheduling_gates.is_empty()),
        ("a scheduling group", template.needs.scheduling_group),
        (OTHER_SCHEDULER, !matches!(&*spec.scheduler_name, "" | "default-scheduler")),
    ];
    features.into_iter().filter(|(_, used)| *used).map(|(feature, _)| feature).collect()
}

impl Wire for wire::Revision {
    fn meta(&self) -> &wire::Meta {
        &self.metadata
    }

    fn slim(&self, key: Key, interner: &mut Interner) -> DecodeResult<Option<Object>> {
        let meta = &self.metadata;
        let Some(owner) = meta.daemonset() else { return Ok(None) };
        Ok(Some(Object::Revision(Revision {
            key,
            owner: Uid::of(&meta.namespace, &owner.name, &owner.uid),
            hash: interner.text(meta.labels.get("controller-revision-hash").unwrap_or(&meta.name)),
            number: self.revision,
            created: meta.creation_timestamp,
            template: Arc::new(template(&self.data.spec.template.0, interner)?),
        })))
    }

    fn redact(&mut self) {
        self.data.spec.template.0.fields.take();
    }
}
